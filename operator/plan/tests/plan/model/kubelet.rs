//! kubelet, and the node lifecycle controller, which notices when a kubelet falls silent.

use localpool_api::NodeName;
use localpool_plan::model::{Binding, Kind, Pod};
use serde_json::{Value, json};

use super::{Api, Cluster, scheduler::node_of};

fn running(is_ready: bool) -> Value {
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    json!({"status": {"phase": "Running", "conditions": [ready]}})
}

impl Cluster {
    /// Stops a node's agent and kubelet. Its Node stays Ready until Kubernetes notices.
    pub fn power_off(&mut self, name: &NodeName) {
        self.powered_off.insert(name.clone());
        self.stale_conditions.insert(name.clone());
    }

    pub fn power_on(&mut self, name: &NodeName) {
        if self.powered_off.remove(name) {
            self.stale_conditions.insert(name.clone());
            self.nodes.iter_mut().find(|it| it.name == *name).unwrap().restart_agent(&self.api);
        }
    }

    pub(super) fn sync_node(&mut self, name: &NodeName) {
        let is_up = !self.powered_off.contains(name);
        if self.stale_conditions.remove(name) {
            let status = if is_up { "True" } else { "Unknown" };
            let ready =
                json!({"type": "Ready", "status": status, "lastTransitionTime": self.api.now});
            self.api.edit(Kind::Node, name.as_str(), json!({"status": {"conditions": [ready]}}));
            let started = self.api.truth.pods_on(name).filter(|pod| pod.started);
            for pod in started.map(|pod| pod.meta.name().to_owned()).collect::<Vec<_>>() {
                self.api.merge(&Api::target(Kind::Pod, &pod), &running(is_up)).unwrap();
            }
        }
        // kubelet unmounts the volumes of pods that have gone without it.
        for node in self.nodes.iter_mut().filter(|node| is_up && node.name == *name) {
            for stored in node.disk.values_mut() {
                stored.mounts.retain(|pod| !self.api.force_deleted.contains(pod));
            }
        }
    }

    pub(super) fn sync_scheduled_pod(&mut self, pod: &Pod) {
        let Self { api, nodes, executor, powered_off, .. } = self;
        let node = nodes.iter_mut().find(|it| Some(&it.name) == pod.node.as_ref()).unwrap();
        if powered_off.contains(&node.name) {
            return;
        }
        if pod.meta.terminating {
            node.disk.values_mut().for_each(|it| it.mounts.retain(|uid| *uid != pod.meta.uid));
            return api.force(&pod.meta.target());
        }
        if pod.started {
            return;
        }
        let mut mounted = Vec::new();
        for key in pod.claim_keys() {
            let Some(claim) = api.truth.claim(&key).filter(|it| it.binding == Binding::Bound)
            else {
                return;
            };
            let pv = api.truth.pv(&claim.volume_name());
            let Some(pv) =
                pv.filter(|pv| pv.claim.uid == claim.meta.uid && node_of(pv) == node.name)
            else {
                return;
            };
            let name = pv.name.as_str();
            if pv.ours.is_some() {
                let Some(stored) = node.mount(name, api.now) else { return };
                stored.found.mounted_once = true;
                stored.mounts.insert(pod.meta.uid.clone());
            } else if node.disk_is_away || node.sickness.is_some() {
                return;
            }
            mounted.push((claim, pv));
        }
        for (claim, pv) in mounted {
            // Another provisioner's directory has a record once `adopt` has begun.
            let data = match node.disk.get_mut(pv.name.as_str()) {
                Some(stored) => &mut stored.data,
                None => node.foreign_directories.get_mut(&pv.copy_name()).unwrap(),
            };
            executor.oracle.pod_starts(&pod.meta.uid, claim, pv, data);
        }
        api.merge(&pod.meta.target(), &running(true)).unwrap();
    }
}
