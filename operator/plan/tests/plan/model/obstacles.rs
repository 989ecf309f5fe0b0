//! What really stands in the way of a pod or a claim.
//!
//! This goes by the model's disks and machines, and by what the docs promise. It calls none of the
//! planners' rules, or a mistake in those would be made here too.

use std::collections::BTreeSet;

use localpool_api::{Bytes, NodeName, Reason, RestartPods, names};
use localpool_plan::{
    agent::Stored,
    model::{Binding, Claim, CopyName, Kind, Owner, Pod, Pv, PvPhase, VolumeCopy, VolumeName},
};

use super::{
    Api, Cluster,
    node::{DISK_SIZE, OnDisk, Sickness},
    plugin::Command,
    scheduler::node_of,
};
use crate::objects::POOL;

pub type Reasons = BTreeSet<Reason>;

pub fn those_that_hold<const N: usize>(table: [(Reason, bool); N]) -> Reasons {
    table.into_iter().filter(|(_, holds)| *holds).map(|(reason, _)| reason).collect()
}

fn only_bars_new_pods(reason: &Reason) -> bool {
    matches!(reason, Reason::NodeCordoned | Reason::NodeTainted)
}

impl Cluster {
    /// Whether the pod could run on some node, if need be after re-placing claims that hold nothing.
    pub(super) fn could_run(&self, pod: &Pod) -> bool {
        let Some(claims) = self.claims_of(pod) else { return false };
        let is_sound = |claim: &&Claim| !claim.meta.terminating && self.faults_of(claim).is_empty();
        let will_do = |name: &NodeName| {
            let (here, new): (Vec<&Claim>, Vec<&Claim>) =
                claims.iter().partition(|claim| self.home_of(claim).as_ref() == Some(name));
            let can_come = |claim: &&Claim| match self.home_of(claim) {
                Some(_) => pod.node.is_none() && self.can_be_replaced(claim),
                None => true,
            };
            let is_open = match &pod.node {
                Some(own) => own == name && !self.powered_off.contains(name),
                None => self.why_closed(name).is_empty(),
            };
            is_open
                && (here.is_empty() || self.disk_works(name))
                && new.iter().all(can_come)
                && self.why_no_place(name, &new).is_empty()
        };
        claims.iter().all(is_sound) && self.nodes.iter().any(|node| will_do(&node.name))
    }

    /// Every reason that would be a true answer to why the claim keeps a pod from starting.
    pub(super) fn obstacles_to_starting(&self, claim: &Claim) -> Reasons {
        let pod = self.api.truth.pods_naming(&claim.meta.key).next();
        let siblings = pod.iter().flat_map(|pod| pod.claim_keys());
        let mut claims: Vec<&Claim> =
            siblings.filter_map(|key| self.api.truth.claim(&key)).collect();
        claims.extend(pod.is_none().then_some(claim));
        let homes: BTreeSet<NodeName> = claims
            .iter()
            .filter_map(|it| self.home_of(it).or_else(|| self.node_with_data_of(it)))
            .collect();
        let mut chosen: BTreeSet<NodeName> =
            claims.iter().filter_map(|it| it.selected_node()).collect();
        chosen.extend(pod.and_then(|pod| pod.node.clone()));
        claims.retain(|claim| claim.volume.is_none());

        let mut reasons = self.faults_of(claim);
        if let Some(home) = self.home_of(claim) {
            let is_unscheduled = pod.is_some_and(|pod| pod.node.is_none());
            let closed = self.why_closed(&home).into_iter();
            reasons.extend(closed.filter(|it| is_unscheduled || !only_bars_new_pods(it)));
            reasons.extend(self.sickness_of(&home));
            // The last report of an agent that is down stands, though its disk may be back.
            if self.powered_off.contains(&home) {
                let past = self.past_disk_faults.iter().filter(|(node, _)| *node == home);
                reasons.extend(past.map(|(_, reason)| *reason));
            }
            if is_unscheduled {
                reasons.extend(self.why_no_place(&home, &claims));
                reasons.extend((homes.len() > 1).then_some(Reason::NodeAffinity));
            }
        } else if claim.volume.is_none() {
            // The node that was chosen counts even if it has closed since.
            for name in self.nodes.iter().map(|node| &node.name) {
                let closed = self.why_closed(name);
                if chosen.contains(name) {
                    let is_silent = self.powered_off.contains(name);
                    reasons.extend(is_silent.then_some(Reason::AgentUnavailable));
                    reasons.extend(closed);
                } else if !closed.is_empty() || homes.iter().any(|home| home != name) {
                    continue;
                }
                reasons.extend(self.why_no_place(name, &claims));
            }
        }
        reasons
    }

    /// Every reason that would be a true answer to why the claim is smaller than its request.
    pub(super) fn obstacles_to_growing(&self, claim: &Claim) -> Reasons {
        let Some(home) = self.home_of(claim) else { return Reasons::new() };
        let stored = self.stored(claim);
        let lacking = self.wanted_size(claim)
            - stored.map_or(claim.capacity, |it| it.found.manifest.volume.size);
        let pods: Vec<&Pod> = self.api.truth.pods_naming(&claim.meta.key).collect();
        let policy = self.api.truth.pool(POOL).unwrap().spec.resize.restart_pods;
        let must_stay = |pod: &&Pod| match (policy, &pod.owner) {
            (RestartPods::Never, _) | (RestartPods::Owned, Owner::None) => true,
            (_, Owner::None) => self.api.forbidden.contains(pod.meta.name()),
            _ => false,
        };
        let has_another_the_turn = self.api.truth.claims().any(|other| {
            other.meta.key != claim.meta.key
                && other.restart().is_some_and(|it| !it.workloads.is_empty())
        });
        // While a disk is sick, growth that it was asked for holds room, and its last reading stands.
        let is_unanswered = |copy: &VolumeCopy| {
            copy.status.as_ref().is_some_and(|it| it.size < copy.spec.volume.size)
        };
        let is_unrecorded = |snapshot: &VolumeCopy| {
            let stored = self.node(&home).disk.get(&snapshot.name);
            let held = snapshot.status.as_ref().map(|status| status.size).unwrap_or_default();
            stored.is_some_and(|it| it.found.manifest.volume.size < held)
        };
        let had_less_room = !self.disk_works(&home)
            && (self.used_by_others.contains_key(&home)
                || self.api.truth.copies_on(&home).any(is_unanswered)
                || self.api.truth.snapshot_copies_on(&home).any(is_unrecorded));
        let mut reasons = those_that_hold([
            (Reason::Infeasible, lacking > self.free_room(&home, &[]) || had_less_room),
            (Reason::GrowthFailed, !self.disk_works(&home)),
        ]);
        let is_half_grown = |it: &OnDisk| it.found.usable < it.found.manifest.volume.size;
        if stored.is_some_and(|it| is_half_grown(it) && !it.mounts.is_empty()) {
            reasons.extend(self.why_closed(&home));
            reasons.extend(those_that_hold([
                (Reason::RestartNotAllowed, pods.iter().any(must_stay)),
                (Reason::DisruptionBudget, pods.iter().any(|pod| self.api.budget_needs(pod))),
                // The pod of the claim that had the volume before a restore still has it mounted.
                (Reason::ResizeNeedsPod, pods.is_empty()),
                (Reason::WaitingForKubelet, pods.first().is_some_and(|pod| pod.node.is_none())),
                (Reason::WaitingForTurn, has_another_the_turn),
                (Reason::TriesExhausted, claim.restart().is_some_and(|it| it.tries >= 3)),
            ]));
        }
        reasons
    }

    /// The request, or the target of an automatic growth.
    pub(super) fn wanted_size(&self, claim: &Claim) -> Bytes {
        let copy = self.api.truth.active_copy(&claim.volume_name());
        claim.request.max(copy.and_then(|it| it.spec.growth_target).unwrap_or_default())
    }

    /// Whether another claim of the same pod has a fault of its own, or is being deleted.
    pub(super) fn has_broken_sibling(&self, claim: &Claim) -> bool {
        let truth = &self.api.truth;
        let keys = truth.pods_naming(&claim.meta.key).flat_map(Pod::claim_keys);
        let mut siblings =
            keys.filter(|key| *key != claim.meta.key).filter_map(|key| truth.claim(&key));
        let awaits_dead_node = |it: &Claim| {
            it.volume.is_none()
                && it.selected_node().is_some_and(|it| self.powered_off.contains(&it))
        };
        siblings
            .any(|it| it.meta.terminating || awaits_dead_node(it) || !self.faults_of(it).is_empty())
    }

    /// What keeps a pod from the claim's data on any node. Only people and disks may cause these.
    pub(super) fn faults_of(&self, claim: &Claim) -> Reasons {
        let (volume, oracle) = (claim.volume_name(), &self.executor.oracle);
        if let Some(home) = self.home_of(claim) {
            // A copy that was destroyed before any write can be made again.
            let is_whole =
                self.stored(claim).is_some_and(|it| it.data.is_some() == oracle.has_data(&volume));
            let is_aside = self.stored(claim).is_some_and(|it| it.found.state == Stored::SetAside);
            // After a cancel that could not wait for a deleted node, only the PoolVolume tells.
            let is_cancel_forgotten = oracle.lost_pool_moves.contains(&volume)
                || (oracle.has_deleted_node && oracle.deleted_pool_volumes.contains(&volume));
            let mut faults = those_that_hold([
                // As documented, nothing then puts the source back.
                (Reason::Superseded, is_aside && is_cancel_forgotten),
                (Reason::DiskMissing, self.node(&home).disk_is_away),
                (Reason::PartlyErased, self.is_partly_erased(&volume)),
                (Reason::DataMissing, oracle.destroyed.contains(&volume) && !is_whole),
            ]);
            if let Some(OnDisk { found, .. }) = self.stored(claim) {
                let has_first_pv_again = oracle.has_first_pv_again(&volume);
                let is_refilled =
                    oracle.destroyed.contains(&volume) && found.state == Stored::Filling;
                faults.extend(those_that_hold([
                    // A moved volume's PV was removed by force, and a late write brought the first back.
                    (Reason::Superseded, has_first_pv_again && found.superseded.is_some()),
                    // A clone was destroyed just as it was bound, and the agent had begun it anew.
                    (Reason::CopyFailed, is_refilled),
                ]));
            }
            // A PV can arrive after its empty copy was discarded. The agent then makes that again,
            // and needs room, a slot and a name that no orphan holds, as for any other.
            if self.stored(claim).is_none() && !oracle.has_data(&volume) {
                faults.extend(self.why_no_place(&home, &[claim]));
                faults.extend(self.has_orphan(claim).then_some(Reason::OrphanHoldsName));
                // Only a PV from the controller has the copy made again, and not one from `restore`.
                let is_restored = oracle.restores.iter().any(|it| it.0 == volume);
                let is_late = oracle.late_pvs.contains(&volume);
                // Nor is it made again once the marker that proves it empty has expired.
                let has_marker = self.node(&home).has_marker(&volume.first_copy(), self.api.now);
                faults.extend(
                    (is_late && (is_restored || !has_marker)).then_some(Reason::DataMissing),
                );
            }
            // A person deleted the PoolVolume before the agent had recorded the directory to adopt.
            if self.node(&home).foreign_directories.contains_key(&volume.first_copy())
                && oracle.deleted_pool_volumes.contains(&volume)
            {
                faults.insert(Reason::DataMissing);
            }
            return faults;
        }
        let is_being_repaired = self.unfinished.iter().any(|command| match command {
            Command::Restore(restored, _) => *restored == volume,
            Command::Adopt(name) | Command::AdoptDirectory(_, name) | Command::Replace(name) => {
                name == claim.meta.name()
            }
            Command::Release(_) => false,
        });
        // A person may have restored the volume for two claims, and only one can have it.
        let is_given_away =
            (oracle.restores.iter()).any(|it| it.0 == volume && it.1 != claim.meta.key);
        // A claim that `restore` created can arrive after its namesake was restored and deleted.
        let is_anothers = self.api.truth.pv(&volume).is_some_and(|pv| {
            pv.phase == PvPhase::Released
                && oracle.restores.contains(&(volume.clone(), claim.meta.key.clone()))
        });
        let has_lost_pv = oracle.deleted_pvs.contains(&volume)
            // The PV was saved there, and has gone with it.
            || oracle.lost_pool_moves.contains(&volume)
            || is_being_repaired
            || is_given_away
            || is_anothers;
        let is_pending = claim.binding == Binding::Pending;
        let is_in_no_class = self.api.truth.class(&claim.class).is_none();
        let faults = those_that_hold([
            (Reason::VolumeGone, !is_pending && has_lost_pv),
            (Reason::WaitingForVolume, is_pending && claim.volume.is_some() && has_lost_pv),
            (Reason::OrphanHoldsName, claim.volume.is_none() && self.has_orphan(claim)),
            (Reason::InvalidClass, claim.volume.is_none() && is_in_no_class),
        ]);
        &faults | &self.obstacles_to_filling(claim)
    }

    /// Whether an earlier claim of this name has left data that no PV refers to.
    fn has_orphan(&self, claim: &Claim) -> bool {
        let is_on_a_disk =
            self.nodes.iter().flat_map(|node| node.disk.iter()).any(|(name, stored)| {
                let manifest = &stored.found.manifest;
                manifest.volume.claim.name == claim.meta.name()
                    && !manifest.released
                    && !stored.found.is_snapshot()
                    && !matches!(stored.found.state, Stored::Trashed { .. } | Stored::Erasing)
                    && !stored.found.is_uncommitted()
                    && self.api.truth.pv(&name.volume()).is_none_or(|pv| pv.copy != *name)
            });
        // An agent that cannot read its disk goes on listing an orphan that has been destroyed.
        is_on_a_disk
            || self.api.truth.strays().any(|(pool_node, stray)| {
                let node = NodeName::from(pool_node.meta.name());
                stray.volume.claim.name == claim.meta.name()
                    && self
                        .executor
                        .oracle
                        .destroyed
                        .contains(&CopyName::from(stray.name.as_str()).volume())
                    && (!self.disk_works(&node) || self.powered_off.contains(&node))
            })
    }

    pub(super) fn pv_of(&self, claim: &Claim) -> Option<&Pv> {
        self.api.truth.pv(claim.volume.as_ref()?).filter(|pv| pv.claim.uid == claim.meta.uid)
    }

    /// The node that the claim's PV ties it to.
    pub(super) fn home_of(&self, claim: &Claim) -> Option<NodeName> {
        self.pv_of(claim).map(node_of)
    }

    /// A claim that has lost its PV still ties its pod to the node that has its data.
    pub(super) fn node_with_data_of(&self, claim: &Claim) -> Option<NodeName> {
        let copy = self.api.truth.active_copy(claim.volume.as_ref()?)?;
        (copy.claim_key() == claim.meta.key).then(|| copy.spec.node.clone())
    }

    pub(super) fn stored(&self, claim: &Claim) -> Option<&OnDisk> {
        self.node(&self.home_of(claim)?).disk.get(&self.pv_of(claim)?.copy)
    }

    pub(super) fn is_partly_erased(&self, volume: &VolumeName) -> bool {
        self.copies_on_disks(volume).any(|(_, stored)| stored.found.state == Stored::Erasing)
    }

    fn can_be_replaced(&self, claim: &Claim) -> bool {
        let home = self.home_of(claim).unwrap();
        self.stored(claim).is_some_and(|stored| !stored.found.mounted_once)
            && self.why_closed(&home).iter().all(only_bars_new_pods)
            && self.disk_works(&home)
            && claim.count(names::REPLACED) < 3
            && claim.foreign_finalizer.is_none()
            // It goes where its VolumeMove says.
            && self.api.truth.pool_move_of(&claim.volume_name()).is_none()
            && !self.api.forbidden.contains(claim.meta.name())
    }

    /// Why the scheduler puts no pod on the node.
    pub(super) fn why_closed(&self, name: &NodeName) -> Reasons {
        let node = self.api.truth.node(name);
        those_that_hold([
            (Reason::NodeDeleted, node.is_none()),
            (Reason::NodeNotReady, self.powered_off.contains(name)),
            (Reason::NodeCordoned, node.is_some_and(|node| node.cordoned)),
            (Reason::NodeTainted, node.is_some_and(|node| !node.taints.is_empty())),
        ])
    }

    pub(super) fn disk_works(&self, name: &NodeName) -> bool {
        !self.node(name).disk_is_away && self.node(name).sickness.is_none()
    }

    pub(super) fn sickness_of(&self, name: &NodeName) -> Option<Reason> {
        self.node(name).sickness.map(|sickness| match sickness {
            Sickness::Hung => Reason::DiskNotAnswering,
            Sickness::ReadOnly => Reason::DiskReadOnly,
        })
    }

    /// Why the node cannot have new volumes for all of these claims.
    fn why_no_place(&self, name: &NodeName, claims: &[&Claim]) -> Reasons {
        if claims.is_empty() {
            return Reasons::new();
        }
        let needed: Bytes = claims.iter().map(|claim| self.room_for(claim)).sum();
        let taken = self.others_on(name, claims).count();
        let has_slots = self.slots().is_none_or(|slots| taken + claims.len() <= slots);
        those_that_hold([
            (Reason::NoPath, !self.disk_works(name) || self.api.is_evacuated(name)),
            (Reason::NoSlot, !has_slots),
            (Reason::NoRoom, needed > self.free_room(name, claims)),
        ])
    }

    /// How many volumes a node may have.
    pub(super) fn slots(&self) -> Option<usize> {
        let limit = self.api.truth.config(POOL).unwrap().spec.volume_limit?;
        Some((limit.max - limit.reserved_slots) as usize)
    }

    /// A StatefulSet's claim needs room for the size in that set's annotation.
    pub(super) fn room_for(&self, claim: &Claim) -> Bytes {
        let set = claim.meta.name().strip_prefix("data-").and_then(|it| it.rsplit_once('-'));
        let set = set.and_then(|(set, _)| {
            self.api.truth.stateful_set(&Api::target(Kind::StatefulSet, set).key)
        });
        let annotated = set.and_then(|set| {
            let size: Bytes = set.sizes.get("data")?.parse().ok()?;
            (size >= set.templates["data"]).then_some(size)
        });
        let of_source = self.size_of_source(claim).filter(|_| claim.volume.is_none());
        // An interrupted `release` has yet to pass on the size of the claim before it.
        let mut released = self.api.truth.pvs().filter(|pv| {
            pv.claim_key() == claim.meta.key && !pv.meta.terminating && pv.replaced_by.is_none()
        });
        let grown = claim.annotation(names::GROWN_TO).and_then(|size| size.parse().ok());
        let grown = grown.or_else(|| released.find_map(Pv::saved_size));
        claim.request.max(annotated.max(of_source).max(grown).unwrap_or_default())
    }

    /// The node's PoolVolumes, without those of `claims`.
    fn others_on(&self, name: &NodeName, claims: &[&Claim]) -> impl Iterator<Item = &VolumeCopy> {
        let own: Vec<_> = claims.iter().map(|claim| claim.volume_name()).collect();
        self.api.truth.copies_on(name).filter(move |copy| !own.contains(&copy.name.volume()))
    }

    /// The room that is left for `claims`. Each volume counts with its full size: trash and orphans too, and one whose files are gone.
    pub(super) fn free_room(&self, name: &NodeName, claims: &[&Claim]) -> Bytes {
        let disk = &self.node(name).disk;
        let on_disk = disk.values().map(|stored| stored.found.manifest.volume.size);
        let snapshots =
            self.api.truth.snapshot_copies_on(name).filter(|it| it.stage().is_in_service());
        let known = self.others_on(name, claims).chain(snapshots);
        let absent = known.filter(|it| !disk.contains_key(it.name.as_str()));
        let promised: Bytes = on_disk.chain(absent.map(|copy| copy.spec.volume.size)).sum();
        let usable = DISK_SIZE - self.used_by_others.get(name).copied().unwrap_or_default();
        let capacity = self.api.truth.config(POOL).unwrap().spec.paths[0].capacity;
        usable.min(capacity.unwrap_or(usable)) - promised
    }
}
