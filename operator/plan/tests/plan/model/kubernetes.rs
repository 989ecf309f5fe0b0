//! Kubernetes' own controllers, as far as volumes go. Each call makes a small move for one object.

use localpool_api::{NodeName, names};
use localpool_plan::model::{Binding, Claim, Key, Kind, Pod, PvPhase};
use serde_json::json;

use super::Cluster;
use crate::objects::{self, NAMESPACE, POOL};

impl Cluster {
    pub(super) fn kubernetes_tends(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::Pv => self.bind(&key.name),
            Kind::Claim => self.protect(key),
            _ => match self.api.truth.pod(key).cloned() {
                Some(pod) if pod.node.is_some() => self.kubelet(&pod),
                Some(pod) => self.schedule(&pod),
                None => {
                    if let Some(claims) = self.workloads.get(&key.name) {
                        self.api.create(Kind::Pod, objects::pod(&key.name, claims)).unwrap();
                    }
                }
            },
        }
    }

    pub(super) fn kubernetes_work(&self) -> Vec<(Kind, Key)> {
        let of_kind = |kind| self.api.truth.keys(kind).into_iter().map(move |key| (kind, key));
        let wanted = self.workloads.keys().map(|name| (Kind::Pod, Key::new(NAMESPACE, name)));
        [Kind::Pv, Kind::Claim, Kind::Pod].into_iter().flat_map(of_kind).chain(wanted).collect()
    }

    fn bind(&mut self, name: &str) {
        let Some(pv) = self.api.truth.pv(&name.into()).cloned() else { return };
        let claim = self.api.truth.claim(&pv.claim_key()).filter(|it| it.meta.uid == pv.claim.uid);
        let (target, patch) = match claim {
            None => (pv.meta.target(), json!({"status": {"phase": "Released"}})),
            Some(_) if pv.phase != PvPhase::Bound => {
                self.oracle.bound.insert(pv.meta.uid.clone());
                (pv.meta.target(), json!({"status": {"phase": "Bound"}}))
            }
            Some(claim) if claim.binding != Binding::Bound => {
                let status = json!({"phase": "Bound", "capacity": {"storage": pv.capacity}});
                (claim.meta.target(), json!({"spec": {"volumeName": name}, "status": status}))
            }
            Some(_) => return,
        };
        self.api.merge(&target, &patch).unwrap();
    }

    fn protect(&mut self, key: &Key) {
        let truth = &self.api.truth;
        let Some(claim) = truth.claim(key) else { return };
        let patch = if claim.meta.terminating && truth.pods_naming(key).all(|it| it.node.is_none())
        {
            json!({"metadata": {"finalizers": []}})
        } else if claim.binding == Binding::Bound && truth.pv(&claim.volume_name()).is_none() {
            json!({"status": {"phase": "Lost"}})
        } else {
            return;
        };
        self.api.merge(&claim.meta.target(), &patch).unwrap();
    }

    fn claims_of(&self, pod: &Pod) -> Option<Vec<Claim>> {
        pod.claim_keys().map(|key| self.api.truth.claim(&key).cloned()).collect()
    }

    /// Like the real one, it neither sums claims nor remembers a refusal, and has a favourite node.
    fn schedule(&mut self, pod: &Pod) {
        let truth = &self.api.truth;
        let Some(claims) = self.claims_of(pod) else { return };
        let suits = |claim: &Claim, node: &NodeName| match truth.pv(&claim.volume_name()) {
            _ if claim.meta.terminating || claim.binding == Binding::Lost => false,
            Some(pv) if claim.binding == Binding::Bound => pv.ours.as_ref().unwrap().node == *node,
            _ if claim.selected_node().is_some() => claim.selected_node().as_ref() == Some(node),
            _ => {
                truth.capacities_of(node).any(|it| it.class == POOL && it.largest >= claim.request)
            }
        };
        let chosen = (truth.nodes().filter(|node| !node.cordoned).map(|node| &node.name))
            .find(|node| claims.iter().all(|it| suits(it, node)));
        let (target, patch) = match chosen {
            None => {
                let refusal = json!({
                    "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no",
                });
                (pod.meta.target(), json!({"status": {"conditions": [refusal]}}))
            }
            Some(node) if claims.iter().all(|claim| claim.binding == Binding::Bound) => (
                pod.meta.target(),
                json!({"spec": {"nodeName": node}, "status": {"conditions": []}}),
            ),
            Some(node) => {
                let unchosen = |it: &&Claim| it.volume.is_none() && it.selected_node().is_none();
                let Some(claim) = claims.iter().find(unchosen) else { return };
                let annotations = json!({names::SELECTED_NODE: node});
                (claim.meta.target(), json!({"metadata": {"annotations": annotations}}))
            }
        };
        self.api.merge(&target, &patch).unwrap();
    }

    fn kubelet(&mut self, pod: &Pod) {
        let claims = self.claims_of(pod);
        let node = self.nodes.iter_mut().find(|it| Some(&it.name) == pod.node.as_ref()).unwrap();
        if pod.meta.terminating {
            node.disk.values_mut().for_each(|it| it.mounts.retain(|uid| *uid != pod.meta.uid));
            return self.api.force(&pod.meta.target());
        }
        let Some(claims) = claims.filter(|_| !pod.started) else { return };
        let mut mounted = Vec::new();
        for claim in &claims {
            let name = claim.volume_name();
            let stored =
                node.mount(name.as_str(), self.api.now).filter(|_| claim.binding == Binding::Bound);
            let Some(stored) = stored else { return };
            stored.found.mounted_once = true;
            stored.mounts.insert(pod.meta.uid.clone());
            mounted.push((name, &claim.meta.uid));
        }
        for (name, claim) in mounted {
            self.oracle.pod_starts(claim, &mut node.disk.get_mut(name.as_str()).unwrap().data);
        }
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.api.merge(&pod.meta.target(), &json!({"status": status})).unwrap();
    }
}
