//! The stage Copying: the targets are filled while the pods run, until it is time to switch.

use std::time::Duration;

use localpool_api::{AfterCancel, Cause, MovePhase, OutgoingStep, Phase, Reason};

use super::{
    facts::{Cancellation, MoveFacts, Volume},
    pv,
    status::Report,
};
use crate::{
    effect::{Effect, Plan, move_transition},
    model::{Owner, Stage, VolumeCopy, after, salvage_advice},
    procedure::rebind::pod_dry_run,
    rules::{
        lineage::is_superseded,
        moves::rollback,
        moves::{
            group::{check_no_foreign_finalizer, check_node, with_companions},
            pods,
        },
    },
};

/// Longer than a reboot. A target that has been away for this long is given up for another.
const TARGET_PATIENCE: Duration = Duration::from_secs(120);
/// After a cancel, the pods get to run for this long before the next try.
const REST_AFTER_RESTART: Duration = Duration::from_secs(60);
const REST_AFTER_CANCEL: Duration = Duration::from_secs(5);

pub(super) fn plan(facts: &MoveFacts, plan: &mut Plan) -> Option<Report> {
    let (record, now) = (facts.record, facts.clock.now);
    if is_behind_the_disks(facts) {
        plan.push(move_transition::begin_switching(record, now));
        return None;
    }
    if let Some(why) = facts.reason_to_give_up(plan).or_else(|| reason_to_start_over(facts)) {
        plan.push(move_transition::cancel(record, why, false, now));
        return None;
    }
    // A missing source is rebuilt from its PV, which may have changed since the move began.
    for volume in facts.volumes.iter().filter(|volume| volume.source.is_some()) {
        // A cancel does not wait for a node that was deleted, and only Resume puts its source back.
        if !volume.source.is_some_and(VolumeCopy::is_being_put_back) {
            plan.effects.extend(facts.ask_source(volume, OutgoingStep::Send));
        }
        facts.ask_target(volume, None, plan);
    }
    let cause = match check_caught_up(facts).and_then(|()| check_may_switch(facts, plan)) {
        Ok(()) if plan.effects.is_empty() => return switch_unless_target_is_unfit(facts, plan),
        Ok(()) => copying(),
        Err(cause) => cause,
    };
    Some(Report { phase: MovePhase::Copying, cause })
}

/// Whether the agents have switched already, as after an etcd restore. No pod can run until that
/// switch is finished or cancelled.
fn is_behind_the_disks(facts: &MoveFacts) -> bool {
    let is_given_up = |it: &Volume| it.source.is_some_and(is_superseded);
    // Under these steps it is known to be aside: a cancel has yet to get it back, or this record has
    // arrived late, after its own move.
    let is_known = |step| matches!(step, OutgoingStep::Resume | OutgoingStep::Retire);
    let is_set_aside = |it: &Volume| {
        facts.step_of(it).is_some_and(|step| !is_known(step))
            && it.source.is_some_and(|it| it.answered(Phase::SetAside))
    };
    facts.volumes.iter().any(is_set_aside)
        || (facts.is_committed_on_disk() && facts.volumes.iter().all(is_given_up))
}

fn copying() -> Cause {
    Cause::new(Reason::Copying, "copying, while the pods run on the source")
}

/// Why the targets are given up, and chosen anew.
fn reason_to_start_over(facts: &MoveFacts) -> Option<Cancellation> {
    let (world, target) = (facts.world, facts.target_node());
    let again = |reason, message: String| Some((Cause::new(reason, message), AfterCancel::Wait));
    let is_away = world.node(&target).is_none_or(|node| {
        node.not_ready_since.is_some_and(|it| facts.clock.reached(after(it, TARGET_PATIENCE)))
    });
    if is_away {
        return again(Reason::NodeNotReady, format!("{target} has been deleted, or is NotReady"));
    }
    facts.volumes.iter().find_map(|volume| {
        let key = &volume.claim_key;
        let is_taken = volume.source.is_some_and(|source| {
            !source.stage().is_in_service()
                || (source.spec.outgoing.is_some() && facts.step_of(volume).is_none())
        });
        if is_taken || volume.pv.is_none_or(|pv| pv.uncommitted.is_some()) {
            again(
                Reason::WaitingForTurn,
                format!("the volume of claim {key} is busy with another operation"),
            )
        } else {
            None
        }
    })
}

/// Fails until every target is so close behind its source that the last round will be short.
fn check_caught_up(facts: &MoveFacts) -> Result<(), Cause> {
    // The target may be all that is left of the data, so only a person gives it up.
    if let Some(volume) =
        facts.volumes.iter().find(|it| facts.world.node(&it.moved.source.node).is_none())
    {
        let message = format!(
            "{}, which holds claim {}, has been deleted; if it will not return, {}",
            volume.moved.source.node,
            volume.claim_key,
            salvage_advice(&volume.moved.target)
        );
        return Err(Cause::new(Reason::NodeDeleted, message));
    }
    let nodes = facts.volumes.iter().flat_map(|it| [&it.moved.source.node, &it.moved.target.node]);
    for node in nodes {
        check_node(facts.world, node)
            .map_err(|cause| Cause::new(cause.reason, format!("{node} {}", cause.message)))?;
    }
    // That includes a disk that has turned read-only, on which no source could be set aside.
    if let Some(mut fault) = facts.fault() {
        let is_rollback = facts.volumes.iter().any(|it| it.moved.snapshot.is_some());
        if is_rollback && fault.reason == Reason::DataMissing {
            fault.message += "; a lost volume cannot be rolled back, so delete this VolumeMove and restore the snapshot into a new claim";
        }
        return Err(fault);
    }
    let is_caught_up = facts.volumes.iter().all(|volume| {
        volume.answered_fill().is_some_and(|fill| {
            fill.caught_up && (volume.moved.snapshot.is_none() || fill.complete.is_some())
        }) && volume.source.is_some_and(|it| it.answer().is_some() && it.is_mountable())
    });
    if is_caught_up { Ok(()) } else { Err(copying()) }
}

/// Fails unless the PVs could be replaced and the pods stopped, all at once.
fn check_may_switch(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Cause> {
    let MoveFacts { world, clock, record, .. } = *facts;
    let policy = record.spec.restart_pods;
    for volume in &facts.volumes {
        let key = &volume.claim_key;
        let is_growing = volume.source.is_some_and(|source| {
            let has_reached_size = source.reached_size() >= Some(source.spec.volume.size);
            source.stage() != Stage::InService
                || !(has_reached_size || source.stalled_growth().is_some())
        });
        if is_growing {
            let message = format!("the move waits for claim {key} to finish its resize");
            return Err(Cause::new(Reason::Growing, message));
        }
        if let Some(source) = volume.source.filter(|_| volume.moved.snapshot.is_some()) {
            rollback::check_copies_are_made(world, source)?;
        }
        if let Some(pv) = volume.pv {
            check_no_foreign_finalizer(key, pv)?;
        }
    }
    pv::check_not_refused(world, &dry_runs(facts), clock, plan)?;
    pods::check_replaceable(world, &facts.pods, policy, &facts.target_node())?;
    pods::check_evictable(world, &facts.pods, policy)?;
    pods::check_workload_is_calm(world, &facts.pods, clock)?;
    let rest = if record.spec.cancels > 0 { REST_AFTER_RESTART } else { REST_AFTER_CANCEL };
    match record.spec.cancel.as_ref().filter(|_| !facts.has_stood_for(rest)) {
        Some(cancel) => {
            let message = format!(
                "switching is tried again soon; it was cancelled, since {}",
                cancel.cause.message
            );
            Err(Cause::new(Reason::MoveCancelled, message))
        }
        None => Ok(()),
    }
}

/// Whether the API server would take each new PV, and each bare pod that is to be created again.
fn dry_runs(facts: &MoveFacts) -> Vec<Effect> {
    let pvs = facts.volumes.iter().filter_map(|volume| {
        Some(Effect::DryRun(volume.pv?.meta.target(), pv::to_target(facts.name(), volume.moved)))
    });
    let pods = pods::in_the_way(&facts.pods).into_iter().filter(|pod| pod.owner == Owner::None);
    pvs.chain(pods.map(pod_dry_run)).collect()
}

/// Much can change during a long copy, so the choice of target is checked once more.
fn switch_unless_target_is_unfit(facts: &MoveFacts, plan: &mut Plan) -> Option<Report> {
    let MoveFacts { world, clock, record, .. } = *facts;
    let target = facts.target_node();
    let obstacle = world.node(&target).and_then(|node| pods::obstacle_on(world, &facts.pods, node));
    let obstacle = obstacle
        .map(|cause| Cause::new(cause.reason, format!("{target} {}", cause.message)))
        .or_else(|| claim_left_behind(facts));
    match obstacle {
        Some(cause) => {
            plan.push(move_transition::cancel(
                record,
                (cause, AfterCancel::Wait),
                false,
                clock.now,
            ));
        }
        None => {
            plan.effects.extend(dry_runs(facts));
            plan.push(move_transition::begin_switching(record, clock.now));
        }
    }
    None
}

/// A claim that a pod has begun to use together with the move's, and that is not on the target.
fn claim_left_behind(facts: &MoveFacts) -> Option<Cause> {
    let (world, target) = (facts.world, facts.target_node());
    if facts.volumes.iter().all(|volume| volume.moved.source.node == target) {
        return None;
    }
    let left = with_companions(world, facts.record.claim_keys()).into_iter().find(|key| {
        let copy = world.claim(key).and_then(|claim| world.active_copy(&claim.volume_name()));
        facts.volumes.iter().all(|volume| volume.claim_key != *key)
            && copy.is_some_and(|copy| copy.spec.node != target)
    })?;
    Some(Cause::new(
        Reason::NodeAffinity,
        format!("claim {left} now has to move too, since a pod needs it on the same node"),
    ))
}
