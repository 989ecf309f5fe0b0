//! kubelet, the pods that it runs, and the node lifecycle controller, which notices when a kubelet
//! falls silent.

use std::collections::BTreeSet;

use localpool_api::{NodeName, VolumeType};
use localpool_plan::model::{Binding, CopyName, Kind, Pod, Pv};
use serde_json::{Value, json};

use super::{Api, Backup, Cluster, Milestone, node::Node, scheduler::node_of};

/// A copy that a running pod writes to.
pub struct Use {
    copy: CopyName,
    /// The runtime looks this directory up again for each new container.
    host_path: Option<String>,
}

fn running(is_ready: bool) -> Value {
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    json!({"status": {"phase": "Running", "conditions": [ready]}})
}

impl Node {
    fn stop_pod(&mut self, uid: &str) {
        self.running.remove(uid);
        self.pvs_read.remove(uid);
        self.disk.values_mut().for_each(|it| it.mounts.retain(|other| other != uid));
    }

    /// The copy that a local or hostPath volume gets: whatever lies in its directory.
    fn copy_in(&self, directory: &str) -> Option<CopyName> {
        let (name, _) = self.disk.iter().find(|(_, stored)| stored.lies_in(directory))?;
        (!self.disk_is_away && !self.is_hung()).then(|| name.clone())
    }
}

impl Cluster {
    /// Stops a node's agent and kubelet. Its Node stays Ready until Kubernetes notices.
    pub fn power_off(&mut self, name: &NodeName) {
        self.powered_off.insert(name.clone());
        self.stale_conditions.insert(name.clone());
    }

    /// As `power_off`, but Kubernetes notices only when that is called too.
    pub fn power_off_unnoticed(&mut self, name: &NodeName) {
        self.powered_off.insert(name.clone());
    }

    pub fn power_on(&mut self, name: &NodeName) {
        if self.powered_off.remove(name) {
            self.stale_conditions.insert(name.clone());
            self.nodes.iter_mut().find(|it| it.name == *name).unwrap().restart_agent(&self.api);
        }
    }

    pub fn sync_node(&mut self, name: &NodeName) {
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
        // kubelet stops the pods that have gone without it, and unmounts their volumes.
        for node in self.nodes.iter_mut().filter(|node| is_up && node.name == *name) {
            self.api.force_deleted.iter().for_each(|uid| node.stop_pod(uid));
        }
    }

    /// Restores etcd. localpool restarts, and each kubelet finds that other pods run than it is told.
    pub fn restore_etcd(&mut self, backup: &Backup) {
        if self.api.verbose {
            println!("etcd is restored");
        }
        self.executor.drop_late_writes();
        self.api.restore(backup);
        let pods: Vec<Pod> = self.api.truth.pods().cloned().collect();
        let running: BTreeSet<String> =
            self.nodes.iter().flat_map(|it| it.running.keys().cloned()).collect();
        let is_forgotten = |uid: &&String| pods.iter().all(|pod| pod.meta.uid != **uid);
        self.executor.oracle.forgotten_pods.extend(running.iter().filter(is_forgotten).cloned());
        self.api.force_deleted.extend(running.iter().cloned());
        for pod in pods {
            self.api.force_deleted.remove(&pod.meta.uid);
            if pod.started && !running.contains(&pod.meta.uid) {
                let ended =
                    json!([{"name": "app", "lastState": {"terminated": {"exitCode": 137}}}]);
                let status =
                    json!({"phase": "Pending", "conditions": [], "containerStatuses": ended});
                self.api.merge(&pod.meta.target(), &json!({"status": status})).unwrap();
            }
        }
        self.stale_conditions.extend(self.nodes.iter().map(|node| node.name.clone()));
        self.restart_operator();
    }

    /// The PVs of a pod's claims, if those are all bound.
    fn read_pvs(&self, pod: &Pod) -> Option<Vec<Pv>> {
        let pv = |key| {
            let claim = self.api.truth.claim(&key).filter(|it| it.binding == Binding::Bound)?;
            self.pv_of(claim).cloned()
        };
        pod.claim_keys().map(pv).collect()
    }

    pub(super) fn sync_scheduled_pod(&mut self, pod: &Pod) {
        let index = self.nodes.iter().position(|it| Some(&it.name) == pod.node.as_ref()).unwrap();
        let node = &mut self.nodes[index];
        if self.powered_off.contains(&node.name) {
            return;
        }
        if pod.meta.terminating {
            node.stop_pod(&pod.meta.uid);
            return self.api.force(&pod.meta.target());
        }
        if pod.started {
            return;
        }
        // A move may have replaced the PVs since kubelet read them.
        let earlier = node.pvs_read.remove(&pod.meta.uid).filter(|pvs| {
            pvs.iter().all(|pv| self.api.truth.claim_bound_to(pv).is_some())
                && pvs.iter().any(|pv| self.api.truth.pool_move_of(&pv.name).is_some())
        });
        let is_running = node.running.contains_key(&pod.meta.uid);
        let mut readings = earlier.into_iter().chain(self.read_pvs(pod));
        if is_running || readings.any(|pvs| self.start_pod(index, pod, &pvs).is_some()) {
            self.api.merge(&pod.meta.target(), &running(true)).unwrap();
        }
    }

    fn start_pod(&mut self, index: usize, pod: &Pod, pvs: &[Pv]) -> Option<()> {
        let Self { api, nodes, executor, .. } = self;
        let node = &mut nodes[index];
        node.pvs_read.insert(pod.meta.uid.clone(), pvs.into());
        let mut uses = Vec::new();
        for pv in pvs {
            (node_of(pv) == node.name).then_some(())?;
            let Some(record) = pv.ours.as_ref().map(|ours| &ours.record) else {
                (!node.disk_is_away && node.sickness.is_none()).then_some(())?;
                uses.push(Use { copy: pv.copy_name(), host_path: None });
                continue;
            };
            let copy = match record.volume_type {
                VolumeType::Csi => node.mount(&pv.name, api.now)?,
                _ => node.copy_in(&record.directory)?,
            };
            let is_host_path = record.volume_type == VolumeType::HostPath;
            let stored = node.disk.get_mut(copy.as_str()).unwrap();
            stored.found.mounted_once = true;
            // Only a container has a hostPath volume mounted.
            stored.mounts.extend((!is_host_path).then(|| pod.meta.uid.clone()));
            uses.push(Use { copy, host_path: is_host_path.then(|| record.directory.clone()) });
        }
        for (pv, Use { copy, .. }) in pvs.iter().zip(&uses) {
            // Another provisioner's directory has a record once `adopt` has begun.
            let data = match node.disk.get_mut(copy.as_str()) {
                Some(stored) => {
                    stored.mounts.extend(pv.ours.is_some().then(|| pod.meta.uid.clone()));
                    &mut stored.data
                }
                None => node.foreign_directories.get_mut(copy).unwrap(),
            };
            if let Some(ours) = pv.ours.as_ref().filter(|_| copy.epoch() > 0 && data.is_some()) {
                let volume_type = ours.record.volume_type.to_string();
                executor.oracle.reached.insert(Milestone::PodReadMovedData(volume_type));
            }
            executor.oracle.pod_starts(&pod.meta.uid, api.truth.claim_bound_to(pv)?, pv, data);
        }
        node.running.insert(pod.meta.uid.clone(), uses);
        Some(())
    }

    /// Each pod that runs writes to each of its volumes, and has that acknowledged.
    pub fn pods_write(&mut self) {
        let Self { api, nodes, executor, powered_off, .. } = self;
        for node in nodes.iter_mut().filter(|it| !powered_off.contains(&it.name)) {
            if node.disk_is_away || node.sickness.is_some() {
                continue;
            }
            for (pod, uses) in &node.running {
                for Use { copy, host_path } in uses {
                    let Some(stored) = node.disk.get_mut(copy.as_str()) else { continue };
                    if let Some(directory) =
                        host_path.as_ref().filter(|_| !stored.mounts.contains(pod))
                    {
                        if !stored.lies_in(directory) {
                            // As documented, a move does not wait for the pods of an earlier
                            // claim, or for those that etcd has forgotten.
                            let owner = &stored.found.manifest.volume.claim.name;
                            let own = api.truth.pods().find(|it| it.meta.uid == *pod);
                            let is_given_away = own.is_some_and(|it| !it.claims.contains(owner));
                            let is_forgotten = executor.oracle.forgotten_pods.contains(pod);
                            assert!(
                                is_given_away || is_forgotten,
                                "a container gets an empty {directory}"
                            );
                            continue;
                        }
                        stored.mounts.insert(pod.clone());
                    }
                    // A copy that was destroyed may have been made again, unknown to the pod.
                    if stored.mounts.contains(pod) {
                        executor.oracle.pod_writes(&copy.volume(), &mut stored.data);
                    }
                }
            }
        }
    }

    /// kubelet or a pod does something that leaves no trace in the API, or is early with it.
    pub(super) fn disturb_any_pod(&mut self) -> Option<()> {
        let pod = self.rng.choice(self.api.truth.pods().collect::<Vec<_>>())?.clone();
        let pvs = self.read_pvs(&pod);
        let node = self.nodes.iter_mut().find(|it| Some(&it.name) == pod.node.as_ref())?;
        (!self.powered_off.contains(&node.name)).then_some(())?;
        let uid = &pod.meta.uid;
        match node.running.get(uid) {
            // Its object goes once its containers have stopped, and its volumes are unmounted later.
            _ if pod.meta.terminating => {
                node.running.remove(uid);
                self.api.force_deleted.insert(uid.clone());
                self.api.force(&pod.meta.target());
            }
            // A container ends, and the next has yet to start.
            Some(uses) => {
                for Use { copy, .. } in uses.iter().filter(|it| it.host_path.is_some()) {
                    node.disk.get_mut(copy.as_str())?.mounts.remove(uid);
                }
            }
            None => drop(node.pvs_read.insert(uid.clone(), pvs?)),
        }
        Some(())
    }
}
