//! Hands each object to the part of Kubernetes that looks after it.

use localpool_plan::model::{Key, Kind};

use super::Cluster;
use crate::objects::NAMESPACE;

impl Cluster {
    /// The objects that Kubernetes looks after, and the pods that their owners want.
    pub(super) fn kubernetes_work(&self) -> Vec<(Kind, Key)> {
        use Kind::*;
        let of_kind = |kind| self.api.truth.keys(kind).into_iter().map(move |key| (kind, key));
        let existing =
            [Node, Pv, Claim, Pod, StatefulSet, Budget, Snapshot].into_iter().flat_map(of_kind);
        let wanted = self.workloads.keys().map(|name| Key::new(NAMESPACE, name));
        let missing = wanted.filter(|key| self.api.truth.pod(key).is_none());
        existing.chain(missing.map(|key| (Pod, key))).collect()
    }

    /// Makes one small move for one object.
    pub(super) fn kubernetes_syncs(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::Node => self.sync_node(&key.name.as_str().into()),
            Kind::Pv => self.sync_pv(&key.name.as_str().into()),
            Kind::Claim if self.api.sync_snapshot_source(key) => {}
            Kind::Snapshot => self.api.sync_snapshot(key),
            Kind::Claim => self.sync_claim(key),
            Kind::StatefulSet => self.sync_stateful_set(&key.name),
            Kind::Budget => self.api.sync_budget(&key.name),
            _ => match self.api.truth.pod(key) {
                Some(pod) if pod.started && pod.ready && !pod.meta.terminating => {}
                Some(pod) if pod.node.is_some() => self.sync_scheduled_pod(&pod.clone()),
                Some(pod) => self.schedule(&pod.clone()),
                None => self.replace_pod(&key.name),
            },
        }
    }
}
