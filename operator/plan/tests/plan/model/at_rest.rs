//! What must be true once the faults have stopped and nothing is left to do.

use localpool_api::{ClaimState, Reason};
use localpool_plan::{
    model::{Claim, CopyName, Kind, Object, Owner, Pod, PublishedFacts, Work},
    reconcile::dispatch,
    rules::{
        claim::assess::explain,
        invariants::{
            breach::{Breach, Holds, Violation},
            check::check,
        },
    },
};

use super::{Cluster, NODES, milestone::Milestone, obstacles::Reasons};
use crate::objects::POOL;

impl Cluster {
    /// Runs the invariant checker that `doctor` uses.
    pub fn assert_holds(&self, is_due: impl Fn(&Violation) -> bool) {
        let mut violations = check(&self.api.truth, self.api.now);
        violations.retain(is_due);
        let each: Vec<_> = violations.iter().map(|it| format!("{:?}: {it}", it.kind)).collect();
        assert!(each.is_empty(), "{}", each.join("\n"));
    }

    /// Every check, for a cluster whose hardware works. `is_disturbed` says that a person or a disk
    /// may have left something for a person to mend. Returns what the checks have come across.
    pub fn assert_at_rest(&self, is_disturbed: bool) -> Vec<Milestone> {
        self.assert_holds(|violation| !self.is_expected(violation, is_disturbed));
        self.assert_planning_again_yields_nothing();
        self.assert_nothing_is_leaked();
        self.assert_nothing_is_half_released();
        let came_back = self.executor.oracle.assert_deleted_objects_came_back(&self.api);
        [
            came_back,
            self.assert_moves_are_at_rest(),
            self.assert_snapshots_are_at_rest(),
            self.assert_labels_match_the_plugin(),
            self.assert_reasons_are_true(),
        ]
        .concat()
    }

    /// Whether `doctor` is right to report this, since people or hardware have caused it.
    fn is_expected(&self, violation: &Violation, is_disturbed: bool) -> bool {
        use Breach::*;
        let (oracle, message) = (&self.executor.oracle, &violation.message);
        let volume = CopyName::from(violation.object.key.name.as_str()).volume();
        let claim = self.api.truth.claim(&violation.object.key);
        let has_refused_repair = !self.unfinished.is_empty();
        match violation.kind {
            // Users lower limits and ask for too much in every history.
            Unplaceable | SlotsExceeded | RoomExceeded => true,
            // Whether its reason is true is checked separately.
            BadSnapshot | BlockedClaim | Degraded => true,
            BlockedMove if message.contains("the snapshot needs") => true,
            BlockedMove if violation.object.kind == Kind::Move => true,
            // A PV that arrives after its volume went to the trash is not the one that it was bound
            // through. As documented, the data is then kept, and `doctor` says what to do.
            NotDeleted if oracle.late_pvs.contains(&volume) => true,
            // The same goes for an adopted PV whose claim is deleted before the agent has recorded it.
            NotDeleted if oracle.foreign.contains(&volume) => true,
            // A PV has arrived late, after its volume was erased.
            Lost if oracle.late_pvs.contains(&volume) && claim.is_none() => true,
            // An adoption that stops because its claim is deleted leaves the data as an orphan.
            Orphan
                if oracle.foreign.iter().any(|it| message.contains(&format!("restore {it} "))) =>
            {
                true
            }
            // Retain came after the claim had gone and the data with it. The oracle saw that erasure.
            Lost if oracle.retained.contains(&volume) => true,
            // A PV came after its empty copy was discarded, and there is no room to make that again.
            Lost if claim.is_some_and(|it| !oracle.has_data(&it.volume_name())) => true,
            // A repair that has refused keeps its PoolVolume, and `doctor` says to run it again. So it
            // does if a person removes the new PV before the controller has seen it.
            Leftover if message.contains("run that command again") => {
                has_refused_repair || oracle.deleted_pvs.contains(&volume)
            }
            kind => kind.holds() == Holds::UnlessDisturbed && (is_disturbed || has_refused_repair),
        }
    }

    fn assert_planning_again_yields_nothing(&self) {
        let world = &self.controllers[0].world;
        let volumes = [Kind::Pv, Kind::PoolVolume].map(|kind| world.keys(kind)).concat();
        let all_work = (world.keys(Kind::Claim).into_iter().map(Work::Claim))
            .chain(volumes.into_iter().map(|key| Work::Volume(CopyName::from(key.name).volume())))
            .chain(world.keys(Kind::PoolMove).into_iter().map(|key| Work::Move(key.name)))
            .chain(world.keys(Kind::Config).into_iter().map(|key| Work::Config(key.name)))
            .chain(world.keys(Kind::StatefulSet).into_iter().map(Work::StatefulSet))
            .chain(world.contents().filter_map(|it| it.handle.clone()).map(Work::Snapshot))
            .chain(world.snapshot_copies().map(|it| Work::Snapshot(it.name.volume())))
            .chain(world.pods().filter_map(|pod| match &pod.owner {
                Owner::Controller(uid) => Some(Work::Release(pod.meta.key.sibling(uid))),
                _ => None,
            }))
            .chain(NODES.map(|name| Work::Node(name.into())))
            .chain([Work::Pool(POOL.into()), Work::MoveQueue, Work::OwnMoves]);
        for work in all_work {
            let plan = dispatch::plan(world, &work, self.api.now);
            assert!(plan.is_quiet(), "planning again yields something for {work:?}: {plan:#?}");
        }
    }

    fn assert_nothing_is_half_released(&self) {
        let marked =
            self.api.truth.pvs().find(|pv| pv.releasing.is_some() || pv.node_lost_at.is_some());
        assert_eq!(marked, None, "every node is back");
    }

    fn assert_nothing_is_leaked(&self) {
        let truth = &self.api.truth;
        for node in &self.nodes {
            for (name, stored) in node.disk.into_iter().filter(|(_, it)| !it.found.is_snapshot()) {
                let is_known = truth.copies_on(&node.name).any(|it| it.meta.name() == name)
                    || truth.strays().any(|(_, stray)| stray.name == *name);
                assert!(is_known, "{name} is leaked on {}: {:?}", node.name, stored.found);
            }
        }
    }

    /// `kubectl get pvc` and `kubectl localpool why` must agree.
    pub fn assert_labels_match_the_plugin(&self) -> Vec<Milestone> {
        let world = self.snapshot();
        let mut reached = Vec::new();
        for claim in world.claims().filter(|claim| !claim.meta.terminating) {
            let verdict =
                explain(&world, claim, self.api.now).map(|it| (it.state, it.cause.reason));
            assert_eq!(
                claim.mark(),
                verdict,
                "the label and the plugin differ on {}",
                claim.meta.key
            );
            if PublishedFacts::on(claim) != PublishedFacts::default() {
                reached.push(Milestone::FactsRecalled);
            }
        }
        reached
    }

    /// Each claim's reason is true, each pod that could run does, and each other pod is explained.
    /// This holds while hardware is broken too.
    pub fn assert_reasons_are_true(&self) -> Vec<Milestone> {
        self.assert_everybody_is_told_the_same();
        let mut reached = Vec::new();
        for claim in self.api.truth.claims().filter(|claim| !claim.meta.terminating) {
            let Some((state, reason)) = claim.mark() else { continue };
            if self.is_caught_in_switch(claim) {
                continue;
            }
            let (key, true_reasons) = (&claim.meta.key, self.true_reasons(claim));
            assert!(
                true_reasons.contains(&reason),
                "claim {key} is {state} ({reason}), and in truth {true_reasons:?}"
            );
            reached.push(Milestone::ReasonAtRest(reason));
        }
        for pod in self.api.truth.pods().filter(|pod| !pod.started && !pod.meta.terminating) {
            if self.claims_of(pod).into_iter().flatten().any(|it| self.is_caught_in_switch(it)) {
                continue;
            }
            assert!(!self.could_run(pod), "pod {} could run, and does not", pod.meta.key);
            let marks: Vec<_> =
                pod.claims.iter().map(|name| self.api.claim(name)?.mark()).collect();
            assert!(
                self.is_explained(pod),
                "pod {} is stuck, and {marks:?} is not why",
                pod.meta.key
            );
        }
        reached
    }

    fn true_reasons(&self, claim: &Claim) -> Reasons {
        let has_pod = self.api.truth.pods_naming(&claim.meta.key).next().is_some();
        let mut reasons = self.obstacles_to_starting(claim);
        if claim.volume.is_none() {
            reasons.insert(if has_pod {
                Reason::WaitingForScheduler
            } else {
                Reason::WaitingForConsumer
            });
        }
        if self.home_of(claim).is_none() {
            return reasons;
        }

        let size = self.wanted_size(claim).max(claim.capacity);
        // Storage that has grown stays so, even if the target of that growth is lost.
        let is_full_size = (self.stored(claim))
            .is_some_and(|it| it.found.usable >= size.max(it.found.manifest.volume.size));
        if !is_full_size || claim.capacity < size {
            reasons.extend(self.obstacles_to_growing(claim));
        } else if reasons.is_empty() || self.is_only_held_up_by_sibling(claim, &reasons) {
            let is_full = self.stored(claim).is_some_and(|it| it.data.is_some())
                && self.nodes.iter().any(|node| {
                    node.volumes_fill_up && self.home_of(claim) == Some(node.name.clone())
                });
            reasons.insert(match (is_full, has_pod) {
                (true, _) => Reason::VolumeFull,
                (false, true) => Reason::InUse,
                (false, false) => Reason::Idle,
            });
        }
        reasons
    }

    /// A claim is healthy if all that is wrong is that a broken claim of its pod could not join it.
    fn is_only_held_up_by_sibling(&self, claim: &Claim, obstacles: &Reasons) -> bool {
        use Reason::*;
        self.has_broken_sibling(claim)
            && self.stored(claim).is_some()
            && obstacles.iter().all(|it| matches!(it, NoRoom | NoSlot | NoPath | NodeAffinity))
    }

    fn is_explained(&self, pod: &Pod) -> bool {
        // Kubernetes itself names a claim that is missing or is being deleted.
        let Some(claims) = self.claims_of(pod) else { return true };
        let is_every_node_closed =
            self.nodes.iter().all(|it| !self.why_closed(&it.name).is_empty());
        claims.iter().any(|claim| match claim.mark() {
            _ if claim.meta.terminating => true,
            // It is another provisioner's.
            None => true,
            Some((_, Reason::WaitingForScheduler)) => is_every_node_closed,
            // The documented order puts a resize that is stuck ahead of a sick disk.
            Some((ClaimState::Resizing, reason)) if reason.is_fault() => {
                self.home_of(claim).is_some_and(|home| !self.disk_works(&home))
            }
            Some((_, reason)) => self.obstacles_to_starting(claim).contains(&reason),
        })
    }

    /// What the history has reached so far.
    pub fn milestones(&self) -> impl Iterator<Item = Milestone> {
        let events = self.api.events.iter().map(|event| Milestone::Event(event.cause.reason));
        let stages = self.api.history(Kind::PoolVolume).filter_map(|object| match object {
            Object::Copy(copy) => Some(Milestone::Stage(copy.stage())),
            _ => None,
        });
        events
            .chain(stages)
            .chain(self.milestones_of_moves())
            .chain(self.executor.oracle.reached.clone())
    }
}
