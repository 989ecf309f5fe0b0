//! What must be true of moves once nothing is left to do.
//!
//! Like `obstacles`, this goes by the model's disks and machines, and calls none of the planners' rules.

use std::collections::BTreeSet;

use localpool_api::{Bytes, MovePhase, MoveStage, NodeName, Reason, RestartPods};
use localpool_plan::{
    agent::Stored,
    model::{Binding, Claim, Kind, Move, Object, Owner, Pod, VolumeName},
};

use crate::{
    model::{
        Cluster, Command, Milestone,
        obstacles::{Reasons, those_that_hold},
    },
    objects::PATH,
};

impl Cluster {
    /// For a cluster whose hardware works. Returns what the checks have come across.
    pub(in crate::model) fn assert_moves_are_at_rest(&self) -> Vec<Milestone> {
        let truth = &self.api.truth;
        for record in truth.pool_moves() {
            let (name, stage) = (record.meta.name(), record.spec.stage);
            let is_broken = record.volume_names().any(|it| self.was_damaged(&it));
            assert!(stage == MoveStage::Copying || is_broken, "{name} rests in {stage}");
            let is_wanted = truth.move_behind(record).is_some_and(|it| !it.phase().is_final());
            assert!(is_wanted || is_broken, "{name} has outlived its VolumeMove");
        }
        self.assert_moves_left_nothing();
        let mut reached = Vec::new();
        for volume_move in truth.unfinished_moves() {
            let (key, status) = (&volume_move.meta.key, &volume_move.status);
            let true_reasons = self.obstacles_to_moving(volume_move);
            assert!(
                status.reason.is_some_and(|it| true_reasons.contains(&it)),
                "VolumeMove {key} is {:?} ({:?}: {}), and in truth {true_reasons:?}",
                status.phase,
                status.reason,
                status.message
            );
            reached.extend(status.reason.map(Milestone::MoveWaitsAtRest));
        }
        for claim in truth.claims().filter(|claim| !claim.meta.terminating) {
            let home = self.home_of(claim).filter(|_| {
                self.stored(claim).is_some()
                    && self.pv_of(claim).is_some_and(|pv| pv.ours.is_some())
            });
            let has_move = self.group_of([claim]).iter().any(|member| {
                let mut moves = truth.volume_moves().filter(|it| it.phase() != MovePhase::Done);
                moves.any(|it| it.claim_keys().any(|it| it == member.meta.key))
            });
            assert!(
                home.is_none_or(|home| !self.api.is_evacuated(&home))
                    || has_move
                    || self.was_damaged(&claim.volume_name()),
                "claim {} stays on an evacuated path, and no VolumeMove says why",
                claim.meta.key
            );
        }
        reached
    }

    /// Each pod runs, or it or one of its claims has a reason that calls for a person.
    pub fn assert_nothing_broken_is_called_healthy(&self) {
        for pod in self.api.truth.pods() {
            let runs = self.nodes.iter().any(|node| node.running.contains_key(&pod.meta.uid));
            let marks: Vec<_> =
                pod.claims.iter().filter_map(|it| self.api.claim(it)?.mark()).collect();
            let mut events = self.api.events.iter().filter(|it| it.about == pod.meta.target());
            let is_explained = marks.iter().any(|(_, reason)| reason.is_fault())
                || events.any(|it| it.cause.reason == Reason::PodOnWrongNode);
            assert!(
                runs || is_explained,
                "pod {} is down, and its claims are {marks:?}",
                pod.meta.key
            );
        }
    }

    /// Whether a disk has destroyed a copy of the volume that could not be made again.
    pub(in crate::model) fn was_damaged(&self, volume: &VolumeName) -> bool {
        self.executor.oracle.destroyed.contains(volume)
    }

    /// Without its PoolMove, a move has left no target, no mark and nothing set aside.
    fn assert_moves_left_nothing(&self) {
        let (truth, oracle) = (&self.api.truth, &self.executor.oracle);
        for pv in truth.pvs().filter(|pv| truth.pool_move_of(&pv.name).is_none()) {
            assert!(pv.uncommitted.is_none(), "PV {} stays uncommitted", pv.name);
        }
        for (name, stored) in self.nodes.iter().flat_map(|node| node.disk.iter()) {
            let volume = name.volume();
            let is_for_itself = truth.copy(name).is_some_and(|it| it.is_filled_for_itself());
            if is_for_itself || truth.pool_move_of(&volume).is_some() || self.was_damaged(&volume) {
                continue;
            }
            // No agent commits a target without its PV, and its claim is reported as lost.
            let has_lost_pv = oracle.deleted_pvs.contains(&volume)
                || oracle.pvs_deleted_by_plugin.contains(&volume);
            let awaits_pv = has_lost_pv && truth.copy(name).is_some();
            assert!(
                !stored.found.is_uncommitted() || awaits_pv,
                "the target {name} is left behind"
            );
            // Unless its successor is known to serve, it may be the only good copy, and is an orphan.
            let may_stay = oracle.lost_pool_moves.contains(&volume)
                || has_lost_pv
                || oracle.deleted_pool_volumes.contains(&volume)
                || oracle.released.contains(&volume)
                // A `restore` that began during a cancel has taken the PV that would put it back.
                || self.unfinished.iter().any(|it| matches!(it, Command::Restore(of, _) if *of == volume))
                || oracle.has_deleted_node;
            assert!(stored.found.state != Stored::SetAside || may_stay, "{name} stays set aside");
        }
    }

    /// The claims, and all that share a pod with them.
    fn group_of<'a>(&'a self, claims: impl IntoIterator<Item = &'a Claim>) -> Vec<&'a Claim> {
        let truth = &self.api.truth;
        let mut keys = BTreeSet::new();
        for claim in claims {
            keys.insert(claim.meta.key.clone());
            keys.extend(truth.pods_naming(&claim.meta.key).flat_map(Pod::claim_keys));
        }
        keys.iter().filter_map(|key| truth.claim(key)).collect()
    }

    /// Every reason that would be a true answer to why the move is not finished.
    fn obstacles_to_moving(&self, volume_move: &Move) -> Reasons {
        use Reason::*;
        let (truth, spec) = (&self.api.truth, &volume_move.spec);
        let named: Vec<_> = volume_move.claim_keys().map(|key| truth.claim(&key)).collect();
        let claims = self.group_of(named.iter().flatten().copied());
        let pods = claims.iter().flat_map(|claim| truth.pods_naming(&claim.meta.key));
        let pods: Vec<&Pod> = pods.collect();
        let running = || pods.iter().filter(|pod| pod.started);
        let is_unbound = |claim: &Claim| {
            claim.binding != Binding::Bound || self.pv_of(claim).is_none_or(|pv| pv.ours.is_none())
        };
        let is_leaving = |claim: &&Claim| {
            claim.meta.terminating
                || self
                    .pv_of(claim)
                    .is_some_and(|it| it.meta.terminating || it.saved_claim.is_some())
        };
        let own = volume_move.pool_move_name();
        let has_unready_peer = |pod: &&Pod| {
            let mut peers = truth.pods().filter(|it| it.owner == pod.owner);
            let lacks_lower = pod.meta.name().rsplit_once('-').is_some_and(|(set, ordinal)| {
                let mut lower = 0..ordinal.parse().unwrap_or(0_u32);
                lower.any(|ordinal| self.api.pod(&format!("{set}-{ordinal}")).is_none())
            });
            peers.any(|it| !it.ready) || lacks_lower
        };
        let homes: BTreeSet<NodeName> = claims.iter().filter_map(|it| self.home_of(it)).collect();
        let has_stranger = claims.iter().any(|it| it.volume.is_some() && is_unbound(it));
        let mut reasons = those_that_hold([
            (UnknownClaim, named.contains(&None) || claims.iter().any(|it| is_unbound(it))),
            (UnknownClaim, pods.iter().any(|pod| self.claims_of(pod).is_none())),
            (UnknownClaim, claims.iter().any(|it| it.meta.terminating)),
            (NotMovable, claims.iter().any(is_leaving)),
            (WaitingForTurn, truth.pool_moves().any(|it| it.meta.name() != own)),
            (DisruptionBudget, self.api.budget_needs_one_of(&pods)),
            (WaitingForPods, spec.restart_pods == RestartPods::Never && running().count() > 0),
            (WaitingForPods, pods.iter().any(has_unready_peer)),
            (
                RestartNotAllowed,
                spec.restart_pods == RestartPods::Owned
                    && running().any(|it| it.owner == Owner::None),
            ),
            (NodeAffinity, homes.len() > 1 || has_stranger),
            (NoPath, spec.path.as_ref().is_some_and(|path| path != PATH) || spec.leave_path),
        ]);
        for claim in &claims {
            reasons.extend(self.faults_of(claim));
            let is_small = self.stored(claim).is_some_and(|it| it.found.usable < claim.request);
            reasons.extend(is_small.then_some(Growing));
        }
        if claims.iter().any(|claim| self.was_damaged(&claim.volume_name())) {
            reasons.extend([DataMissing, CopyFailed, PeerUnreachable, MoveCancelled]);
        }
        if let Some(snapshot) = &spec.snapshot {
            let snapshot = volume_move.meta.key.sibling(snapshot);
            reasons.extend(self.obstacles_to_restoring(&snapshot));
            let size = self.size_of_snapshot(&snapshot);
            let is_being_copied = |claim: &&Claim| {
                let name = claim.meta.name();
                truth.snapshots().any(|it| it.claim.as_deref() == Some(name) && !it.is_ready)
                    || truth.claims().any(|it| {
                        it.volume.is_none() && it.source_key.as_deref() == Some(&claim.meta.key)
                    })
            };
            reasons.extend(claims.iter().any(is_being_copied).then_some(WaitingForTurn));
            reasons.extend(claims.iter().any(|it| Some(it.capacity) < size).then_some(DoesNotFit));
        }
        let may_stay = spec.leave_path
            || spec.snapshot.is_some()
            || spec.path.is_some()
            || spec.pool.is_some()
            || spec.volume_type.is_some();
        for node in self.nodes.iter().map(|node| &node.name) {
            let is_only_home = homes.len() == 1 && homes.contains(node);
            if spec.node.as_ref().map_or(may_stay || !is_only_home, |it| it == node) {
                reasons.extend(self.why_closed(node));
                reasons.extend(self.why_no_second_copies(node, &claims));
            }
        }
        // A node that the claims are spread over is no place for them to go.
        reasons.extend((homes.len() == self.nodes.len()).then_some(NoPath));
        reasons
    }

    /// Why the node cannot have one more copy of each of these claims.
    fn why_no_second_copies(&self, node: &NodeName, claims: &[&Claim]) -> Reasons {
        // A request can be lowered after the volume has begun to grow.
        let size = |claim: &&Claim| {
            let on_disk = self.stored(claim).map(|it| it.found.manifest.volume.size);
            self.room_for(claim).max(claim.capacity).max(on_disk.unwrap_or_default())
        };
        let needed: Bytes = claims.iter().map(size).sum();
        let taken = self.api.truth.copies_on(node).count();
        those_that_hold([
            (Reason::NoPath, self.api.is_evacuated(node)),
            (Reason::NoSlot, self.slots().is_some_and(|slots| taken + claims.len() > slots)),
            (Reason::NoRoom, needed > self.free_room(node, &[])),
        ])
    }

    /// Whether a move keeps the claim's pods down, and waits for broken hardware.
    pub(in crate::model) fn is_caught_in_switch(&self, claim: &Claim) -> bool {
        let record = self.api.truth.pool_move_of(&claim.volume_name());
        record.filter(|it| it.spec.stage != MoveStage::Copying).is_some_and(|record| {
            let is_broken = |name: &NodeName| {
                !self.disk_works(name)
                    || self.powered_off.contains(name)
                    || self.api.truth.node(name).is_none()
            };
            self.is_partitioned
                || self.nodes.iter().any(|node| record.is_on(&node.name) && is_broken(&node.name))
                || record.volume_names().any(|volume| self.was_damaged(&volume))
        })
    }

    /// How far the history's moves have got.
    pub(in crate::model) fn milestones_of_moves(&self) -> Vec<Milestone> {
        let mut reached = Vec::new();
        for object in self.api.history(Kind::PoolMove).chain(self.api.history(Kind::Move)) {
            match object {
                Object::PoolMove(record) => {
                    let spec = &record.spec;
                    reached.push(Milestone::MoveStage(format!("{}", spec.stage)));
                    if let Some(cancel) = &spec.cancel {
                        let (then, is_late) =
                            (format!("{:?}", cancel.then), spec.old_pods.is_some());
                        reached.push(Milestone::Cancelled { then, while_switching: is_late });
                    }
                    if spec.stage == MoveStage::Committed {
                        reached.extend(spec.volumes.iter().flat_map(|it| {
                            let (from, to) = (&it.source, &it.target);
                            let changes = [
                                ("node", from.node != to.node),
                                ("backend", from.volume.backend != to.volume.backend),
                                ("type", from.volume.volume_type != to.volume.volume_type),
                            ];
                            changes.into_iter().filter(|it| it.1).map(|it| Milestone::Changed(it.0))
                        }));
                    }
                }
                Object::Move(it) if it.phase() == MovePhase::Done => {
                    reached.push(Milestone::MoveDone(format!("{:?}", it.purpose)));
                }
                _ => {}
            }
        }
        reached
    }
}
