//! How users and administrators have volumes moved.

use localpool_api::{Backend, NodeName, StrandedPolicy};
use localpool_plan::model::{Binding, Kind, Pod, Target};
use serde_json::{Value, json};

use crate::{
    model::{Action, Api, Cluster},
    objects::{self, PATH, POOL},
};

/// The config that has one node's path evacuated.
pub const EVACUATION: &str = "evacuation";
/// Few, so that names are used again.
const NAMES: [&str; 3] = ["m1", "m2", "m3"];

/// The actions that begin a move.
pub const MOVES: [Action; 4] = [
    Cluster::move_any_claim,
    Cluster::move_any_claim,
    Cluster::toggle_evacuation,
    Cluster::strand_any_pod,
];

pub const AROUND_MOVES: [Action; 4] = [
    |cluster| cluster.delete_any(Kind::Move),
    Cluster::change_backend,
    Cluster::change_any_bandwidth,
    Cluster::move_any_claim,
];

/// They create and delete no claim, since a restore of etcd would undo that.
pub const AROUND_ETCD_RESTORE: [Action; 5] = [
    |cluster| cluster.delete_any(Kind::Move),
    |cluster| cluster.delete_any(Kind::Pod),
    Cluster::toggle_power,
    Cluster::move_any_claim,
    Cluster::change_any_bandwidth,
];

pub const MISTAKES_WITH_MOVES: [Action; 2] =
    [|cluster| cluster.delete_any(Kind::PoolMove), Cluster::force_away_any_pool_move];

impl Api {
    pub fn ask_move(&mut self, name: &str, spec: Value) {
        self.create(Kind::Move, objects::volume_move(name, spec)).unwrap();
    }

    /// Applies a config for one node that is the pool's own, with `evacuate`.
    pub fn evacuate(&mut self, node: &str) {
        let mut spec = self.get(&Self::target(Kind::Config, POOL)).unwrap()["spec"].clone();
        (spec["nodeName"], spec["paths"][0]["evacuate"]) = (json!(node), json!(true));
        self.create(Kind::Config, json!({"metadata": {"name": EVACUATION}, "spec": spec})).unwrap();
    }

    pub fn is_evacuated(&self, node: &NodeName) -> bool {
        self.truth.config(EVACUATION).is_some_and(|it| it.spec.node_name.as_ref() == Some(node))
    }

    /// Sets or removes a taint that no pod tolerates.
    pub fn taint(&mut self, node: &str, is_tainted: bool) {
        let taints = is_tainted.then(|| json!([{"key": "reserved", "effect": "NoSchedule"}]));
        self.merge(&Self::target(Kind::Node, node), &json!({"spec": {"taints": taints}})).ok();
    }
}

impl Cluster {
    /// Removes a PoolMove together with its finalizer.
    pub fn force_away_pool_move(&mut self, target: &Target) {
        let record = self.api.truth.pool_move(&target.key.name).unwrap();
        self.executor.oracle.lost_pool_moves.extend(record.volume_names());
        self.api.force(target);
    }

    /// Deletes each pod that still has a volume mounted which was restored for another claim. Until a
    /// person does, that claim's rescue fails with StillMounted, and is tried again every hour.
    pub(in crate::model) fn stop_pods_in_the_way_of_rescues(&mut self) {
        let truth = &self.api.truth;
        if truth.pool(POOL).is_none_or(|it| it.spec.recovery.stranded != StrandedPolicy::Move) {
            return;
        }
        let has_anothers = |pod: &&Pod| {
            self.executor.oracle.restores.iter().any(|(volume, claim)| {
                !pod.claims.contains(&claim.name)
                    && self.copies_on_disks(volume).any(|it| it.1.mounts.contains(&pod.meta.uid))
            })
        };
        let pods: Vec<_> = truth.pods().filter(has_anothers).map(|pod| pod.meta.target()).collect();
        pods.iter().for_each(|pod| self.api.delete(pod).unwrap());
    }

    fn force_away_any_pool_move(&mut self) -> Option<()> {
        let target = self.any(Kind::PoolMove)?;
        self.force_away_pool_move(&target);
        Some(())
    }

    fn move_any_claim(&mut self) -> Option<()> {
        let takes_any = self.rng.u8(..8) == 0;
        let claims = self.api.truth.claims().filter(|it| takes_any || it.binding == Binding::Bound);
        let claims: Vec<String> = claims.map(|it| it.meta.name().into()).collect();
        let mut named = vec![self.rng.choice(&claims)?];
        named
            .extend(self.rng.choice(&claims).filter(|it| *it != named[0] && self.rng.u8(..5) == 0));
        let volume_type = self.rng.choice(["csi", "local", "hostPath"]);
        let mut spec = match self.rng.u8(..16) {
            0..5 => json!({}),
            5..7 => json!({"node": self.any_node()}),
            7 => json!({"leavePath": true}),
            8 => json!({"node": self.any_node(), "path": self.rng.choice([PATH, "/mnt/other"])}),
            9..11 => json!({"pool": POOL}),
            11..14 => json!({"volumeType": volume_type}),
            _ => json!({"node": self.any_node(), "volumeType": volume_type}),
        };
        spec["claims"] = json!(named);
        spec["restartPods"] = json!(self.rng.choice(["Never", "Owned", "Owned", "Any", "Any"]));
        self.api.create(Kind::Move, objects::volume_move(self.rng.choice(NAMES)?, spec)).ok()
    }

    fn change_any_bandwidth(&mut self) -> Option<()> {
        let bandwidth = format!("{}Mi", self.rng.u8(1..9));
        self.edit_any(Kind::Move, json!({"bandwidth": bandwidth}))
    }

    fn toggle_evacuation(&mut self) -> Option<()> {
        if self.api.delete(&Api::target(Kind::Config, EVACUATION)).is_err() {
            let copy = self.rng.choice(self.api.truth.copies().collect::<Vec<_>>())?;
            self.api.evacuate(copy.spec.node.clone().as_str());
        }
        Some(())
    }

    fn change_backend(&mut self) -> Option<()> {
        let spec = match self.api.truth.pool(POOL)?.spec.backend {
            Backend::Image => json!({"backend": "Directory", "fsType": null}),
            _ => json!({"backend": "Image", "fsType": "ext4"}),
        };
        self.edit_any(Kind::Pool, spec)
    }

    /// Under `stranded: Move`, taints the node of a pod and deletes that. Or removes the taint.
    fn strand_any_pod(&mut self) -> Option<()> {
        let tainted = self.api.truth.nodes().find(|node| !node.taints.is_empty());
        if let Some(node) = tainted.map(|node| node.name.clone()) {
            self.api.taint(node.as_str(), false);
            return Some(());
        }
        let pod = self.rng.choice(self.api.truth.pods().collect::<Vec<_>>())?;
        let (node, pod) = (pod.node.clone()?, pod.meta.target());
        self.edit_any(Kind::Pool, json!({"recovery": {"stranded": "Move"}}))?;
        self.api.taint(node.as_str(), true);
        self.api.delete(&pod).ok()
    }
}
