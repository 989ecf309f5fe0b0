//! What users and administrators do, mistakes included.
//!
//! Each action returns `None` if there was nothing to do it to.

use std::time::Duration;

use std::collections::BTreeSet;

use localpool_api::{Backend, NodeName, OutgoingStep, Reason, names};
use localpool_plan::{
    model::{Binding, CopyName, Kind, Owner, Target, VolumeCopy, VolumeName},
    rules::restorable::candidates,
};
use serde_json::{Value, json};

use super::{
    Api, Cluster, NODES,
    moves::people::EVACUATION,
    plugin::Command,
    workloads::{MAX_REPLICAS, StatefulSet},
};
use crate::objects::{self, PATH, POOL};

/// Few, so that names are used again.
const WORKLOADS: [&str; 3] = ["a", "b", "c"];
const STATEFUL_SET: &str = "db";
const BARE_POD: &str = "bare";
const BARE_CLAIM: &str = "bare0";
/// The workload whose one claim another provisioner has served.
const MIGRATED: &str = "old";
const MIGRATED_CLAIM: &str = "old0";

pub type Action = fn(&mut Cluster) -> Option<()>;

/// The actions that create pods and claims.
pub const DEPLOYMENTS: [Action; 5] = [
    Cluster::deploy_any,
    Cluster::deploy_any,
    Cluster::scale_stateful_set,
    Cluster::run_bare_pod,
    Cluster::migrate,
];

pub const ORDINARY_USE: [Action; 17] = [
    Cluster::undeploy_any,
    Cluster::reserve_volume,
    Cluster::deploy_on_split_claims,
    |cluster| cluster.delete_any(Kind::Pod),
    |cluster| cluster.delete_any(Kind::Claim),
    Cluster::raise_any_claim,
    Cluster::raise_any_claim,
    Cluster::annotate_stateful_set,
    Cluster::set_any_budget,
    Cluster::cordon_any_node,
    Cluster::cordon_any_node,
    Cluster::limit_room_and_slots,
    Cluster::retain_any_pv,
    Cluster::edit_pool,
    Cluster::release_any_node,
    Cluster::restore_any_volume,
    Cluster::rerun_any_command,
];

pub const MISTAKES: [Action; 9] = [
    |cluster| cluster.delete_any(Kind::PoolVolume),
    |cluster| cluster.delete_any(Kind::PoolNode),
    |cluster| cluster.delete_any(Kind::Pv),
    |cluster| cluster.delete_any(Kind::Node),
    |cluster| cluster.reapply(&Api::target(Kind::Pool, POOL)),
    Cluster::force_away_any_pv,
    Cluster::reapply_any_pv,
    Cluster::orphan_any_volume,
    Cluster::forbid_any_name,
];

impl Cluster {
    pub fn deploy(&mut self, name: &str, sizes: &[u64]) {
        let claims: Vec<_> = (0..sizes.len()).map(|index| format!("{name}{index}")).collect();
        for (claim, size) in claims.iter().zip(sizes) {
            self.api.create(Kind::Claim, objects::claim(claim, *size)).ok();
        }
        self.workloads.entry(name.into()).or_insert(claims);
    }

    /// Creates the ordered StatefulSet `db`, whose claims have 1 GiB.
    pub fn run_stateful_set(&mut self, replicas: usize) {
        self.stateful_sets
            .insert(STATEFUL_SET.into(), StatefulSet { replicas, gib: 1, is_ordered: true });
        self.api.create(Kind::StatefulSet, objects::stateful_set(STATEFUL_SET, 1, true)).unwrap();
    }

    /// Adds a replica, which does not wait for the others to be Ready.
    pub fn scale_up_in_parallel(&mut self) {
        let set = self.stateful_sets.get_mut(STATEFUL_SET).unwrap();
        (set.replicas, set.is_ordered) = (set.replicas + 1, false);
    }

    /// Deletes a workload and its pod. Returns the names of its claims, which stay.
    pub fn undeploy(&mut self, name: &str) -> Option<Vec<String>> {
        self.api.delete(&Api::target(Kind::Pod, name)).ok();
        self.workloads.remove(name)
    }

    /// Creates a claim with data, as another provisioner has left it. Returns its volume.
    pub fn create_foreign_volume(
        &mut self,
        name: &str,
        gib: u64,
        node: &NodeName,
    ) -> Option<VolumeName> {
        self.api.create(Kind::Claim, objects::foreign_claim(name, gib)).ok()?;
        let claim = self.api.claim(name)?.clone();
        self.api.create(Kind::Pv, objects::foreign_pv(&claim, node)).unwrap();
        let (volume, data) = (claim.volume_name(), format!("written for {}", claim.meta.uid));
        self.executor.oracle.note_write(&data, &claim);
        self.executor.oracle.foreign.insert(volume.clone());
        let node = self.nodes.iter_mut().find(|it| it.name == *node)?;
        node.foreign_directories.insert(volume.first_copy(), Some(data));
        // The PV's phase, and then the claim's.
        (0..2).for_each(|_| self.sync_claim(&claim.meta.key));
        Some(volume)
    }

    pub fn retain(&mut self, volume: &VolumeName) -> Option<()> {
        let patch = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        self.api.merge(&volume.target(), &patch).ok()?;
        self.executor.oracle.retained.insert(volume.clone());
        Some(())
    }

    /// Removes a PV together with its finalizers.
    pub fn force_away_pv(&mut self, volume: &VolumeName) {
        self.executor.oracle.deleted_pvs.insert(volume.clone());
        self.api.force(&volume.target());
    }

    /// Deletes and creates again each bare pod for which an event has asked that.
    pub(super) fn follow_advice(&mut self) -> Option<()> {
        let pod = self.api.pod(BARE_POD).filter(|pod| pod.owner == Owner::None)?;
        let (pod, claims) = (pod.meta.target(), pod.claims.clone());
        let mut about_pod = self.api.events.iter().filter(|event| event.about == pod);
        about_pod.find(|event| event.cause.reason == Reason::NotReplaced)?;
        self.api.force_deleted.extend(pod.uid.clone());
        self.api.force(&pod);
        self.api.create(Kind::Pod, objects::bare_pod(BARE_POD, &claims)).ok()
    }

    pub(super) fn any(&mut self, kind: Kind) -> Option<Target> {
        self.rng.choice(self.api.truth.keys(kind)).map(|key| Target::named(kind, key))
    }

    fn any_volume(&mut self) -> Option<VolumeName> {
        Some(self.any(Kind::Pv)?.key.name.into())
    }

    pub(super) fn any_node(&mut self) -> NodeName {
        NODES[self.rng.usize(..NODES.len())].into()
    }

    /// In GiB. Two of them may not fit on one disk.
    fn any_size(&mut self) -> u64 {
        let largest = if self.rng.bool() { 2 } else { 6 };
        self.rng.u64(1..=largest)
    }

    pub(super) fn delete_any(&mut self, kind: Kind) -> Option<()> {
        let target = self.any(kind)?;
        let (oracle, name) = (&mut self.executor.oracle, target.key.name.as_str());
        match kind {
            Kind::Pv => oracle.deleted_pvs.insert(name.into()),
            Kind::PoolVolume => oracle.deleted_pool_volumes.insert(CopyName::from(name).volume()),
            Kind::Node => {
                oracle.nodes_lost_at.entry(name.into()).or_insert(self.api.now);
                std::mem::replace(&mut oracle.has_deleted_node, true)
            }
            _ => false,
        };
        self.api.delete(&target).ok()
    }

    pub(super) fn edit_any(&mut self, kind: Kind, spec: Value) -> Option<()> {
        let target = self.any(kind)?;
        self.api.merge(&target, &json!({"spec": spec})).ok()
    }

    fn deploy_any(&mut self) -> Option<()> {
        let (name, sizes) = (self.rng.choice(WORKLOADS)?, [self.any_size(), self.any_size()]);
        let count = self.rng.usize(1..=2);
        self.deploy(name, &sizes[..count]);
        Some(())
    }

    fn undeploy_any(&mut self) -> Option<()> {
        let name = self.rng.choice(self.workloads.keys())?.clone();
        for claim in self.undeploy(&name)? {
            if self.rng.u8(..4) > 0 {
                self.api.delete(&Api::target(Kind::Claim, &claim)).ok();
            }
        }
        Some(())
    }

    /// Has a volume made before its pod exists. It stays unused, and so can be re-placed.
    fn reserve_volume(&mut self) -> Option<()> {
        let names: [&[&str]; 4] = [&["a0", "a1"], &["b0"], &[BARE_CLAIM], &["data-db-0"]];
        for name in self.rng.choice(names)? {
            let (gib, node) = (self.any_size(), self.any_node());
            self.api.claim(name).is_none().then(|| self.api.place(name, gib, node.as_str()))?;
        }
        Some(())
    }

    /// Deploys a workload whose two claims have been written to, each on another node.
    fn deploy_on_split_claims(&mut self) -> Option<()> {
        (self.plugin.is_none() && ["a0", "a1"].iter().all(|it| self.api.claim(it).is_none()))
            .then_some(())?;
        (!self.workloads.contains_key("a")).then_some(())?;
        for (claim, node) in ["a0", "a1"].into_iter().zip(NODES) {
            self.api.place(claim, 1, node);
            self.api.create(Kind::Pod, objects::pod(claim, &[claim.into()])).ok()?;
        }
        let end = self.api.writes + 60;
        self.run_until(Duration::ZERO, |api| api.writes >= end);
        ["a0", "a1"].iter().for_each(|pod| drop(self.api.delete(&Api::target(Kind::Pod, pod))));
        self.deploy("a", &[1, 1]);
        Some(())
    }

    fn run_bare_pod(&mut self) -> Option<()> {
        let (claim, gib) = (BARE_CLAIM.to_owned(), self.any_size());
        self.api.create(Kind::Claim, objects::claim(&claim, gib)).ok();
        self.api.create(Kind::Pod, objects::bare_pod(BARE_POD, &[claim])).ok()
    }

    fn scale_stateful_set(&mut self) -> Option<()> {
        let (gib, is_ordered) = (self.rng.u64(1..=2), self.rng.bool());
        let new = StatefulSet { replicas: 0, gib, is_ordered };
        let set = self.stateful_sets.entry(STATEFUL_SET.into()).or_insert(new);
        set.replicas = self.rng.usize(1..=MAX_REPLICAS);
        self.api
            .create(Kind::StatefulSet, objects::stateful_set(STATEFUL_SET, gib, is_ordered))
            .ok();
        Some(())
    }

    fn annotate_stateful_set(&mut self) -> Option<()> {
        let (set, size) = (self.any(Kind::StatefulSet)?, format!("{}Gi", self.rng.u8(1..=5)));
        let annotations = json!({format!("{}data", names::SIZE_PREFIX): size});
        self.api.merge(&set, &json!({"metadata": {"annotations": annotations}})).ok()
    }

    fn set_any_budget(&mut self) -> Option<()> {
        let workload =
            self.rng.choice(self.api.truth.pods().collect::<Vec<_>>())?.labels.get("app")?;
        let target = Api::target(Kind::Budget, workload);
        let budget = objects::budget(workload, self.rng.usize(..MAX_REPLICAS));
        self.api.merge(&target, &budget).or_else(|_| self.api.create(Kind::Budget, budget)).ok()
    }

    /// Forbids an eviction that localpool has already decided on.
    pub(super) fn close_budget_of_leaving_pod(&mut self) -> Option<()> {
        let truth = &self.api.truth;
        let is_held = |copy: &&VolumeCopy| {
            copy.mounts_held_until().is_some() || copy.outgoing_step() == Some(OutgoingStep::Hold)
        };
        let claim = truth.copies().find(is_held)?.claim_key();
        let pod = truth.pods_naming(&claim).find(|pod| pod.ready && !pod.meta.terminating)?;
        let budget = objects::budget(pod.labels.get("app")?, MAX_REPLICAS);
        self.api.create(Kind::Budget, budget).ok()
    }

    /// Starts a new pod on each claim that a repair was for, so that the oracle sees its data.
    pub fn read_repaired_claims(&mut self) {
        let restored = self.executor.oracle.restores.iter().map(|(_, claim)| claim.name.clone());
        let mut claims: BTreeSet<String> = restored.chain([MIGRATED_CLAIM.into()]).collect();
        claims.retain(|name| self.api.claim(name).is_some_and(|it| it.binding == Binding::Bound));
        for claim in &claims {
            let pod = objects::bare_pod(&format!("reader-{claim}"), std::slice::from_ref(claim));
            self.api.create(Kind::Pod, pod).unwrap();
        }
        // One to schedule them, and one to start them.
        for _ in 0..2 * usize::from(!claims.is_empty()) {
            self.round(&|_| false);
        }
    }

    /// The next step of a migration from another provisioner, whose volumes are directories.
    fn migrate(&mut self) -> Option<()> {
        let pool = self.api.truth.pool(POOL)?;
        (pool.spec.backend == Backend::Directory).then_some(())?;
        let (gib, node) = (self.rng.u64(1..=2), self.any_node());
        self.create_foreign_volume(MIGRATED_CLAIM, gib, &node);
        match self.rng.u8(..3) {
            0 => drop(self.workloads.insert(MIGRATED.into(), vec![MIGRATED_CLAIM.into()])),
            _ => self.start(Command::Adopt(MIGRATED_CLAIM.into())),
        }
        Some(())
    }

    fn raise_any_claim(&mut self) -> Option<()> {
        let claim = self.any(Kind::Claim)?.key;
        self.raise(&claim.name)
    }

    fn raise(&mut self, claim: &str) -> Option<()> {
        let (target, more) = (Api::target(Kind::Claim, claim), self.any_size());
        let claim = self.api.truth.claim(&target.key)?;
        // Kubernetes lets only a bound claim grow, and nobody would grow another provisioner's.
        self.api.truth.pv(claim.volume.as_ref()?)?.ours.as_ref()?;
        (claim.binding == Binding::Bound).then_some(())?;
        let resources = objects::requesting((claim.capacity.0 >> 30) + more);
        self.api.merge(&target, &json!({"spec": {"resources": resources}})).ok()
    }

    fn cordon_any_node(&mut self) -> Option<()> {
        let is_cordoned = self.rng.bool();
        self.edit_any(Kind::Node, json!({"unschedulable": is_cordoned}))
    }

    fn limit_room_and_slots(&mut self) -> Option<()> {
        let capacity = self.rng.bool().then(|| format!("{}Gi", self.rng.u8(4..10)));
        let path = json!({"path": PATH, "reserved": "0", "capacity": capacity});
        let limit = self.rng.bool().then(|| json!({"max": self.rng.u8(2..5), "reservedSlots": 1}));
        let mut spec = json!({"paths": [path], "volumeLimit": limit});
        self.api.edit(Kind::Config, POOL, json!({"spec": spec}));
        spec["paths"][0]["evacuate"] = json!(true);
        self.api.merge(&Api::target(Kind::Config, EVACUATION), &json!({"spec": spec})).ok();
        Some(())
    }

    /// Perhaps after its claim has gone, and so perhaps too late.
    pub(super) fn retain_any_pv(&mut self) -> Option<()> {
        let volume = self.any_volume()?;
        self.retain(&volume)
    }

    fn edit_pool(&mut self) -> Option<()> {
        let spec = match self.rng.u8(..4) {
            0 => json!({"resize": {"restartPods": self.rng.choice(["Never", "Owned", "Any"])}}),
            _ => json!({"trashRetention": self.rng.choice(["0s", "30s", "10m"])}),
        };
        self.edit_any(Kind::Pool, spec)
    }

    /// The command refuses a node whose volumes are intact.
    fn release_any_node(&mut self) -> Option<()> {
        let node = self.any_node();
        self.plugin.is_none().then(|| self.start(Command::Release(node)))
    }

    /// Gives data back to its claim, or to a workload that has none yet.
    pub(super) fn restore_any_volume(&mut self) -> Option<()> {
        let candidate = self.rng.choice(candidates(&self.api.truth))?;
        let claim = if self.rng.u8(..4) == 0 { "c0".into() } else { candidate.record.claim.name };
        self.plugin.is_none().then(|| self.start(Command::Restore(candidate.name.volume(), claim)))
    }

    fn rerun_any_command(&mut self) -> Option<()> {
        let command = self.rng.choice(&self.unfinished)?.clone();
        self.plugin.is_none().then(|| self.start(command))
    }

    fn force_away_any_pv(&mut self) -> Option<()> {
        let volume = self.any_volume()?;
        // The claim would be bound to that PV, and its data be an orphan. `docs/limitations.md` says so.
        (!self.executor.has_late_rival(self.api.truth.pv(&volume)?)).then_some(())?;
        self.force_away_pv(&volume);
        Some(())
    }

    /// Removes a PV by force, and deletes its claim and pods. A StatefulSet then wants the name again.
    fn orphan_any_volume(&mut self) -> Option<()> {
        let volume = self.any_volume()?;
        let claim = self.api.truth.pv(&volume)?.claim_key();
        self.force_away_pv(&volume);
        let pods: Vec<_> =
            self.api.truth.pods_naming(&claim).map(|pod| pod.meta.target()).collect();
        pods.iter().for_each(|pod| self.api.delete(pod).unwrap());
        self.api.delete(&Target::named(Kind::Claim, claim)).ok()
    }

    /// As when saved YAML is applied to a new cluster: the PV has a stale claim UID.
    fn reapply_any_pv(&mut self) -> Option<()> {
        let volume = self.any_volume()?;
        let claim = self.api.truth.pv(&volume)?.claim_key();
        self.api.truth.pods_naming(&claim).next().is_none().then_some(())?;
        self.api.force(&Target::named(Kind::Claim, claim));
        self.executor.oracle.deleted_pvs.insert(volume.clone());
        self.reapply(&volume.target())?;
        // As documented, it passes for a PV that a move has just written and not yet seen.
        let record = self.api.truth.pool_move_of(&volume);
        if record.is_some_and(|it| it.spec.saved_pvs.contains_key(volume.as_str())) {
            self.executor.oracle.bound.insert(self.api.truth.pv(&volume)?.meta.uid.clone());
        }
        Some(())
    }

    pub fn reapply(&mut self, target: &Target) -> Option<()> {
        let mut saved = self.api.get(target).ok()?.clone();
        let of_server = json!({"status": null, "metadata": {"deletionTimestamp": null}});
        json_patch::merge(&mut saved, &of_server);
        self.api.force(target);
        self.api.create(target.kind, saved).ok()
    }

    /// Has admission control refuse a claim or a pod from now on, or stop doing so.
    fn forbid_any_name(&mut self) -> Option<()> {
        let name = match self.api.runs_on(BARE_POD) {
            // A refusal matters only once localpool has cause to recreate the pod.
            Some(_) => self.raise(BARE_CLAIM).map(|()| BARE_POD.into())?,
            None => self.any(Kind::Claim)?.key.name,
        };
        if !self.api.forbidden.remove(&name) {
            self.api.forbidden.insert(name);
        }
        Some(())
    }
}
