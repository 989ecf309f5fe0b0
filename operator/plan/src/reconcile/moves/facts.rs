//! A move that is under way, with the objects that belong to it.

use std::time::Duration;

use localpool_api::{
    AfterCancel, Bytes, Cause, FillStatus, Incoming, MovedVolume, NodeName, Outgoing, OutgoingStep,
    PauseLimit, Phase, Reason, ReclaimPolicy, VolumeRecord,
};

use crate::{
    effect::{Check, Effect, Plan, move_transition},
    model::{
        Claim, Clock, CopyName, Key, Memo, Move, Pod, PoolMove, Pv, Stage, VolumeCopy, VolumeName,
        World, after,
    },
    rules::{
        lineage::is_superseded,
        moves::group::pods_of,
        reclaim::{governing_pools, policy_of},
        request::rounded,
    },
};

/// Why a move is cancelled, and what follows.
pub(super) type Cancellation = (Cause, AfterCancel);

pub(super) struct MoveFacts<'a> {
    pub world: &'a World,
    pub clock: &'a Clock,
    pub record: &'a PoolMove,
    pub volume_move: Option<&'a Move>,
    pub volumes: Vec<Volume<'a>>,
    /// The unfinished pods of all of its claims.
    pub pods: Vec<&'a Pod>,
}

/// One volume of the move. An object is `None` if it is gone, or is no longer this move's.
pub(super) struct Volume<'a> {
    pub moved: &'a MovedVolume,
    pub name: VolumeName,
    pub claim_key: Key,
    pub claim: Option<&'a Claim>,
    pub pv: Option<&'a Pv>,
    pub source: Option<&'a VolumeCopy>,
    pub target: Option<&'a VolumeCopy>,
}

impl<'a> MoveFacts<'a> {
    pub fn gather(world: &'a World, record: &'a PoolMove, clock: &'a Clock) -> Self {
        // Two moves of one volume that begin in the same second choose the same name for their target.
        let is_own = |target: &&VolumeCopy| {
            target.spec.incoming.as_ref().is_none_or(|it| it.pool_move == record.meta.name())
        };
        let volumes = record.spec.volumes.iter().zip(record.volume_names()).map(|(moved, name)| {
            let claim = &moved.source.volume.claim;
            let claim_key = Key::of_claim(claim);
            Volume {
                moved,
                claim: world.claim(&claim_key).filter(|it| it.meta.uid == claim.uid),
                pv: world.pv(&name),
                source: world.copy(&moved.source.name.as_str().into()),
                target: world.copy(&moved.target.name.as_str().into()).filter(is_own),
                name,
                claim_key,
            }
        });
        let volumes: Vec<Volume> = volumes.collect();
        // The pods of a later claim of the same name are none of this move's.
        let own =
            volumes.iter().filter(|it| it.claim.is_some() || world.claim(&it.claim_key).is_none());
        let pods = pods_of(world, own.map(|it| it.claim_key.clone()));
        Self { world, clock, record, volume_move: world.move_behind(record), volumes, pods }
    }

    pub fn name(&self) -> &'a str {
        self.record.meta.name()
    }

    /// All targets are on one node.
    pub fn target_node(&self) -> NodeName {
        self.volumes.first().map(|it| it.moved.target.node.clone()).unwrap_or_default()
    }

    /// Whether it is this long since the stage began, or last made progress.
    pub fn has_stood_for(&self, time: Duration) -> bool {
        let since = self.record.spec.progressed.as_ref().map_or(self.record.created, |it| it.0);
        self.clock.reached(after(since, time))
    }

    /// Why the move must end whatever stage it is in, short of the commit. What the cache lacks is
    /// confirmed to be gone.
    pub fn reason_to_give_up(&self, plan: &mut Plan) -> Option<Cancellation> {
        let failure =
            |reason, message: String| Some((Cause::new(reason, message), AfterCancel::Fail));
        match self.volume_move {
            _ if self.record.meta.terminating => {
                return failure(
                    Reason::MoveCancelled,
                    format!("PoolMove {} was deleted", self.name()),
                );
            }
            Some(it) if !it.meta.terminating && !it.phase().is_final() => {}
            other => {
                plan.effects.extend(
                    other
                        .is_none()
                        .then(|| Effect::Confirm(Check::Absent(self.record.volume_move()))),
                );
                return failure(Reason::MoveCancelled, "the VolumeMove was deleted".into());
            }
        }
        for volume in &self.volumes {
            let key = &volume.claim_key;
            if volume.claim.is_none_or(|claim| claim.meta.terminating) {
                return failure(Reason::UnknownClaim, format!("claim {key} was deleted"));
            }
            let is_saved = self.record.spec.saved_pvs.contains_key(volume.name.as_str());
            let is_intact = match volume.pv {
                None => is_saved,
                Some(pv) => {
                    (is_saved || !pv.meta.terminating)
                        && (pv.is_committed_to(&volume.source_name()) || self.has_marked(pv))
                        && pv.saved_claim.is_none()
                }
            };
            if !is_intact {
                plan.confirm(volume.pv_is_as_seen());
                let message = format!("the PV of claim {key} was deleted, replaced or released");
                return failure(Reason::VolumeGone, message);
            }
            if let Some(refusal) = volume.refusal().or_else(|| self.lost_snapshot(volume)) {
                return Some(refusal);
            }
        }
        None
    }

    /// Has a rollback look for its snapshot again, if that has gone before it was read.
    fn lost_snapshot(&self, volume: &Volume) -> Option<Cancellation> {
        let name = volume.moved.snapshot.as_ref()?.name.as_str().into();
        let is_there = self.world.snapshot_copy(&name).is_some_and(|it| it.stage().is_in_service());
        let cause = Cause::new(
            Reason::SourceUnavailable,
            format!("snapshot {name} has been deleted or moved"),
        );
        (!is_there && !volume.target.is_some_and(VolumeCopy::is_complete))
            .then_some((cause, AfterCancel::Wait))
    }

    /// Whether this move has pointed the PV at its target, and has yet to remove its mark.
    pub fn has_marked(&self, pv: &Pv) -> bool {
        pv.uncommitted.as_ref().is_some_and(|mark| mark.pool_move == self.name())
    }

    /// Whether a target's agent has recorded a commit that the cluster knows nothing of, as after an
    /// etcd restore. The target may have taken writes, so the move can only go forward.
    pub fn is_committed_on_disk(&self) -> bool {
        self.volumes.iter().any(Volume::is_committed_on_disk)
    }

    pub fn outgoing(&self, volume: &Volume, step: OutgoingStep) -> Outgoing {
        Outgoing { pool_move: self.name().into(), to: volume.moved.target.place(), step }
    }

    /// The step that this move has asked of the source.
    pub fn step_of(&self, volume: &Volume) -> Option<OutgoingStep> {
        let outgoing = volume.source?.spec.outgoing.as_ref()?;
        // A record that arrives late has the name of one that has ended, and another target.
        let is_own =
            outgoing.pool_move == self.name() && outgoing.to.name == volume.moved.target.name;
        is_own.then_some(outgoing.step)
    }

    pub fn belongs_to_another_move(&self, source: &VolumeCopy) -> bool {
        let owner = source.spec.outgoing.as_ref().map(|outgoing| &outgoing.pool_move);
        owner.is_some_and(|name| name != self.name() && self.world.pool_move(name).is_some())
    }

    /// The write that asks the source for `step`, unless it has been asked.
    pub fn ask_source(&self, volume: &Volume, step: OutgoingStep) -> Option<Effect> {
        let outgoing = self.outgoing(volume, step);
        match volume.source {
            Some(source) => move_transition::set_outgoing(source, Some(outgoing)),
            None => Some(move_transition::rebuild_source(&volume.moved.source, outgoing)),
        }
    }

    /// Has the target made, and keeps its size and bandwidth up to date.
    pub fn ask_target(&self, volume: &Volume, last_round: Option<String>, plan: &mut Plan) {
        let MovedVolume { source, target: wanted, snapshot } = volume.moved;
        let incoming = Incoming {
            pool_move: self.name().into(),
            from: snapshot.clone().unwrap_or_else(|| source.place()),
            bandwidth: self.volume_move.and_then(|it| it.spec.bandwidth),
            // A snapshot never changes, so one round of it is all that a rollback needs.
            last_round: last_round.filter(|_| snapshot.is_none()),
            instant: snapshot.as_ref().map(|_| PauseLimit::default()),
        };
        let Some(target) = volume.target else {
            let policy = self.known_policy(volume);
            let record = Box::new(wanted.volume.clone());
            plan.remember(Memo::Promise(volume.target_name(), wanted.node.clone(), record));
            return plan.push(move_transition::create_target(wanted, incoming, policy));
        };
        if target.stage() == Stage::Filling {
            plan.effects.extend(move_transition::fill(target, incoming, volume.size_to_reach()));
        }
    }

    /// The reclaim policy that the target begins with. The PV keeps its own, unless a change to Retain
    /// has yet to reach it.
    fn known_policy(&self, volume: &Volume) -> Option<ReclaimPolicy> {
        let policy = |name: &CopyName, record: &VolumeRecord| {
            policy_of(&governing_pools(self.world, name, record))
        };
        let is_due = volume.source.is_some_and(|source| {
            source.spec.pool_reclaim_policy != policy(&source.name, &source.spec.volume)
        });
        policy(&volume.target_name(), &volume.moved.target.volume).filter(|_| !is_due)
    }

    /// The sum of one of the targets' figures.
    pub fn sum(&self, figure: fn(&FillStatus) -> Bytes) -> Bytes {
        let statuses =
            self.volumes.iter().filter_map(|it| it.target?.status.as_ref()?.fill.as_ref());
        statuses.map(figure).sum()
    }

    /// The first fault that an agent reports of a source or a target. A move waits for no volume whose
    /// claim has gone, so those are left out.
    pub fn fault(&self) -> Option<Cause> {
        let needed = self.volumes.iter().filter(|it| it.claim.is_some());
        let mut copies = needed.flat_map(|it| [it.source, it.target]).flatten();
        copies.find_map(|copy| {
            let Cause { reason, message } = copy.fault()?;
            Some(Cause::new(*reason, format!("on {}: {message}", copy.spec.node)))
        })
    }
}

impl<'a> Volume<'a> {
    pub fn source_name(&self) -> CopyName {
        self.moved.source.name.as_str().into()
    }

    pub fn target_name(&self) -> CopyName {
        self.moved.target.name.as_str().into()
    }

    /// The target, for as long as it is being filled.
    pub fn filling(&self) -> Option<&'a VolumeCopy> {
        self.target.filter(|target| target.stage() == Stage::Filling)
    }

    /// Whether the target has been the volume. A later move may have superseded it since.
    pub fn is_committed_on_disk(&self) -> bool {
        self.filling().is_some_and(|target| target.is_mountable() || is_superseded(target))
    }

    /// How far the target has got, if that answers all that is asked of it, its size included.
    pub fn answered_fill(&self) -> Option<&'a FillStatus> {
        let target = self.filling()?;
        let answer = target.answer().filter(|answer| answer.size >= self.size_to_reach())?;
        answer.fill.as_ref()
    }

    /// Fails unless the PV is still the one that the cache shows, or is still missing.
    pub fn pv_is_as_seen(&self) -> Check {
        self.pv.map_or(Check::Absent(self.name.target()), |pv| Check::Present(pv.meta.unchanged()))
    }

    /// The target follows the source's growth, and never shrinks.
    fn size_to_reach(&self) -> Bytes {
        let wanted = self.target.map_or(&self.moved.target.volume, |it| &it.spec.volume);
        let of_source = self.source.and_then(VolumeCopy::reached_size).unwrap_or_default();
        rounded(wanted.backend, wanted.fs_type, of_source).max(wanted.size)
    }

    /// The target's refusal of the copy, or of its growth.
    fn refusal(&self) -> Option<Cancellation> {
        let target = self.filling()?;
        let of_growth = target.answer().and_then(|it| it.growth.as_ref()?.fault.as_ref());
        let of_growth = of_growth.filter(|fault| fault.reason == Reason::NoRoom);
        let fault = target.fault().filter(|_| target.in_phase(Phase::Refused)).or(of_growth)?;
        // Another path or node may do, or this one once it has room.
        let then = match fault.reason {
            Reason::NoRoom | Reason::NoSlot | Reason::NoPath => AfterCancel::Wait,
            // The next choice passes a sick disk over.
            Reason::DiskMissing
            | Reason::DiskChanged
            | Reason::DiskReadOnly
            | Reason::DiskNotAnswering => AfterCancel::Wait,
            _ => AfterCancel::Fail,
        };
        let (node, key) = (&target.spec.node, &self.claim_key);
        let message = format!("{node} refused the copy of claim {key}: {}", fault.message);
        Some((Cause::new(fault.reason, message), then))
    }
}
