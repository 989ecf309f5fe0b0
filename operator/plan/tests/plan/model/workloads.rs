//! The controllers that keep pods alive.

use localpool_plan::model::Kind;

use super::{Api, Cluster, milestone::Milestone};
use crate::objects;

/// A StatefulSet has no higher ordinals than this.
pub const MAX_REPLICAS: usize = 3;

/// What the StatefulSet controller goes by.
#[derive(Clone, Copy)]
pub struct StatefulSet {
    pub replicas: usize,
    /// The size in its claim template.
    pub gib: u64,
    /// `podManagementPolicy: OrderedReady`: a pod waits until those below it are Ready.
    pub is_ordered: bool,
}

impl Cluster {
    /// Does what a ReplicaSet of one pod does. It creates no claims.
    pub(super) fn replace_pod(&mut self, name: &str) {
        if let Some(claims) = self.workloads.get(name) {
            self.api.create(Kind::Pod, objects::pod(name, claims)).unwrap();
        }
    }

    pub(super) fn sync_stateful_set(&mut self, name: &str) {
        let Some(set) = self.stateful_sets.get(name) else { return };
        let api = &mut self.api;
        for ordinal in 0..set.replicas {
            let pod_name = format!("{name}-{ordinal}");
            let claim_name = format!("data-{pod_name}");
            let (pod, claim) = (api.pod(&pod_name), api.claim(&claim_name));
            match (pod, claim) {
                // A missing claim is also made for a pod that exists and is Pending.
                (_, None) if pod.is_none_or(|pod| !pod.started) => {
                    if api.history(Kind::Claim).any(|old| old.meta().name() == claim_name) {
                        self.executor.oracle.reached.insert(Milestone::StatefulSetRecreatedClaim);
                    }
                    return api.create(Kind::Claim, objects::claim(&claim_name, set.gib)).unwrap();
                }
                (None, Some(claim)) if !claim.meta.terminating => {
                    let mut pod = objects::pod_of(name, &pod_name, &[claim_name]);
                    let owner =
                        &api.get(&Api::target(Kind::StatefulSet, name)).unwrap()["metadata"];
                    pod["metadata"]["ownerReferences"][0]["uid"] = owner["uid"].clone();
                    return api.create(Kind::Pod, pod).unwrap();
                }
                _ if set.is_ordered && pod.is_none_or(|it| !it.ready || it.meta.terminating) => {
                    return;
                }
                _ => {}
            }
        }
        let mut surplus =
            (set.replicas..MAX_REPLICAS).rev().map(|ordinal| format!("{name}-{ordinal}"));
        if let Some(pod) = surplus.find(|pod| api.pod(pod).is_some()) {
            api.delete(&Api::target(Kind::Pod, &pod)).unwrap();
        }
    }
}
