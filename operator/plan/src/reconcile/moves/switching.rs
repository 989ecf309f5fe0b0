//! The stage Switching, from holding the sources' mounts to the commit.
//!
//! The sources are the volumes throughout, so any step can still end in a cancel. Each function is
//! one step: it plans what is missing, and the next is reached only once nothing is.

use std::time::Duration;

use localpool_api::{AfterCancel, Cause, MovePhase, OutgoingStep, Phase, Reason};

use super::{
    facts::{Cancellation, MoveFacts, Volume},
    pods, pv,
    status::Report,
};
use crate::{
    effect::{Check, Plan, move_transition},
    model::{Pod, after},
    rules::moves::{
        group::check_node,
        pods::{check_evictable, check_replaceable, in_the_way},
    },
};

/// With no progress for this long beyond the pods' grace period, the switch is cancelled.
const PATIENCE: Duration = Duration::from_secs(600);
const CANCEL_LIMIT: u32 = 3;
/// Progress is written to the PoolMove at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);
/// How long the scheduler may refuse a replacement pod, and how long one may take to appear.
const REPLACEMENT_PATIENCE: Duration = Duration::from_secs(30);
/// The scheduler gets at least this long after the old pods have gone.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(15);

/// Why a step is not done.
enum Halt {
    Wait(Cause),
    Cancel(Cancellation),
}

fn waiting(message: impl Into<String>) -> Halt {
    Halt::Wait(Cause::new(Reason::Switching, message))
}

pub(super) fn plan(facts: &MoveFacts, plan: &mut Plan) -> Option<Report> {
    let MoveFacts { record, clock, .. } = *facts;
    let outcome = match facts.is_committed_on_disk() {
        true => go_forward(facts, plan),
        false => hear_from_targets(facts, plan).and_then(|()| take_steps(facts, plan)),
    };
    match outcome {
        Ok(()) => plan.push(move_transition::commit(record, clock.now)),
        Err(Halt::Cancel(why)) => cancel(facts, why, plan),
        Err(Halt::Wait(cause)) => {
            let received = facts.sum(|fill| fill.received);
            // The rounds before the last go on for as long as something writes to the source.
            let is_last_round = facts
                .volumes
                .iter()
                .all(|it| it.source.is_some_and(|it| it.in_phase(Phase::SetAside)));
            if plan.effects.is_empty()
                && is_last_round
                && received != record.spec.received
                && facts.has_stood_for(PROGRESS_INTERVAL)
            {
                plan.push(move_transition::note_progress(record, received, clock.now));
            }
            return Some(Report { phase: MovePhase::Switching, cause });
        }
    }
    None
}

/// After an etcd restore, a target may be committed on its disk though no object says so. A cancel
/// would then put an outdated source back, so the target's agent is asked first.
fn hear_from_targets(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    let node = facts.target_node();
    let is_away = check_node(facts.world, &node).is_err();
    let mut is_in_doubt = false;
    for volume in &facts.volumes {
        if !volume.source.is_some_and(|source| source.in_phase(Phase::SetAside)) {
            continue;
        }
        let is_silent =
            facts.world.copy(&volume.target_name()).is_none_or(|it| it.status.is_none());
        let (token, waits) = if facts.step_of(volume) == Some(OutgoingStep::SetAside) {
            // A commit may be on its way, and a target without its token would be written to.
            let token = set_aside_token(volume);
            let can_answer = token.is_some() && !is_away && !has_timed_out(facts);
            (token, is_silent && can_answer)
        } else {
            // The disks are ahead of this record, so only deleting the Node ends the wait.
            (None, (is_silent || is_away) && facts.world.node(&node).is_some())
        };
        if waits && volume.target.is_none() {
            facts.ask_target(volume, token, plan);
        }
        is_in_doubt |= waits;
    }
    match is_in_doubt {
        true => Err(waiting(format!(
            "waiting for the agent on {node} to report on the new copy, which may have the latest data"
        ))),
        false => Ok(()),
    }
}

fn take_steps(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    if let Some(why) = facts.reason_to_give_up(plan).or_else(|| reason_to_go_back(facts)) {
        return Err(Halt::Cancel(why));
    }
    hold_mounts(facts, plan)?;
    replace_pvs(facts, plan)?;
    if !pv::bind_claims(facts, plan) {
        return Err(waiting("waiting for Kubernetes to bind the claims to their new PVs"));
    }
    stop_old_pods(facts, plan)?;
    check_scheduler(facts)?;
    set_sources_aside(facts, plan)?;
    finish_last_round(facts, plan)?;
    await_replacements(facts, plan)?;
    for volume in &facts.volumes {
        plan.confirm(volume.pv_is_as_seen());
        let copies = [volume.source, volume.target].into_iter().flatten();
        copies.for_each(|copy| plan.confirm(Check::Present(copy.meta.unchanged())));
    }
    Ok(())
}

/// After an etcd restore. A target that missed the commit gets its last round again.
fn go_forward(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    replace_pvs(facts, plan)?;
    set_sources_aside(facts, plan)?;
    finish_last_round(facts, plan)
}

fn reason_to_go_back(facts: &MoveFacts) -> Option<Cancellation> {
    let target = facts.target_node();
    let mut sources = facts.volumes.iter().map(|volume| &volume.moved.source.node);
    if let Some(node) = sources.find(|node| facts.world.node(node).is_none())
        && !facts
            .volumes
            .iter()
            .all(|it| it.answered_fill().is_some_and(|it| it.complete.is_some()))
    {
        let message = format!("{node} has been deleted");
        return Some((Cause::new(Reason::NodeDeleted, message), AfterCancel::Copy));
    }
    let is_elsewhere = facts.volumes.iter().any(|volume| volume.moved.source.node != target);
    if is_elsewhere && !facts.world.is_node_ready(&target) {
        let message = format!("{target} has been deleted, or is NotReady");
        return Some((Cause::new(Reason::NodeNotReady, message), AfterCancel::Copy));
    }
    has_timed_out(facts).then(|| {
        let why = facts.fault().map(|fault| format!(" ({})", fault.message)).unwrap_or_default();
        let message = format!("it made no progress for {} minutes{why}", PATIENCE.as_secs() / 60);
        (Cause::new(Reason::MoveCancelled, message), AfterCancel::Copy)
    })
}

fn has_timed_out(facts: &MoveFacts) -> bool {
    let grace = facts.record.spec.old_pods.iter().flatten().map(|pod| pod.grace).max();
    facts.has_stood_for(PATIENCE + Duration::from_secs(grace.unwrap_or_default().into()))
}

/// A cancel that has stopped no pod and was quick has cost nothing, and is not counted.
fn cancel(facts: &MoveFacts, (cause, then): Cancellation, plan: &mut Plan) {
    let replaced = facts.record.spec.old_pods.iter().flatten().filter(|old| old.is_replaced);
    let has_evicted = in_the_way(&pods::remaining_old(facts)).len() < replaced.count();
    let is_counted = has_evicted || has_timed_out(facts);
    let why = match then {
        AfterCancel::Copy if is_counted && facts.record.spec.cancels + 1 >= CANCEL_LIMIT => {
            let message = format!(
                "switching was cancelled {CANCEL_LIMIT} times, the last time because {}",
                cause.message
            );
            (Cause::new(Reason::TriesExhausted, message), AfterCancel::Fail)
        }
        _ => (cause, then),
    };
    plan.push(move_transition::cancel(facts.record, why, is_counted, facts.clock.now));
}

/// The agents must refuse new mounts before the first replacement pod can arrive.
fn hold_mounts(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    let is_asked = |volume: &Volume| {
        matches!(facts.step_of(volume), Some(OutgoingStep::Hold | OutgoingStep::SetAside))
    };
    for volume in &facts.volumes {
        if !is_asked(volume) {
            plan.effects.extend(facts.ask_source(volume, OutgoingStep::Hold));
        }
        // Later on a commit may be on its way, and a target without its token would be written to.
        if volume.target.is_none() && facts.record.spec.old_pods.is_none() {
            facts.ask_target(volume, None, plan);
        }
    }
    let is_held = |volume: &Volume| {
        facts.step_of(volume) == Some(OutgoingStep::SetAside)
            || volume.source.is_some_and(|source| source.answer().is_some())
    };
    match plan.effects.is_empty() && facts.volumes.iter().all(is_held) {
        true => Ok(()),
        false => Err(waiting("waiting for the agent to refuse new mounts of the source")),
    }
}

fn replace_pvs(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    match pv::point_at_targets(facts, plan) {
        true => Ok(()),
        false => Err(waiting("replacing the PVs")),
    }
}

fn stop_old_pods(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    let (world, policy) = (facts.world, facts.record.spec.restart_pods);
    if facts.record.spec.old_pods.is_none() {
        pods::list_old(facts, plan);
        return Err(waiting("stopping the pods"));
    }
    let remaining = pods::remaining_old(facts);
    let Some(first) = remaining.first() else { return Ok(()) };
    let running = in_the_way(&remaining);
    let allowed = check_replaceable(world, &running, policy, &facts.target_node())
        .and_then(|()| check_evictable(world, &running, policy));
    if let Err(cause) = allowed {
        // The cache may show a budget that this move's own eviction has used up, and not the eviction.
        running.iter().for_each(|pod| plan.confirm(Check::NotTerminating(pod.meta.target())));
        return Err(Halt::Cancel((cause, AfterCancel::Copy)));
    }
    let why = format!("so that its claims can move to {}", facts.target_node());
    pods::evict(facts, &running, &why, plan);
    Err(waiting(format!("waiting for pod {} to stop", first.meta.key)))
}

/// Gives the target up if the scheduler turns it down, which would leave the workload down for good.
fn check_scheduler(facts: &MoveFacts) -> Result<(), Halt> {
    let refused = facts.pods.iter().find_map(|pod| {
        let refusal = pod.unschedulable.as_ref().filter(|_| pod.node.is_none())?;
        let is_lasting =
            facts.volumes.iter().all(|it| facts.step_of(it) == Some(OutgoingStep::SetAside))
                && facts.clock.reached(after(pod.created, REPLACEMENT_PATIENCE))
                && facts.has_stood_for(SCHEDULER_PATIENCE);
        is_lasting.then_some((pod, refusal))
    });
    refused.map_or(Ok(()), |(pod, refusal)| {
        let (pod, target) = (&pod.meta.key, facts.target_node());
        let message = format!("the scheduler refuses to put pod {pod} on {target} ({refusal})");
        Err(Halt::Cancel((Cause::new(Reason::Unschedulable, message), AfterCancel::Fail)))
    })
}

fn set_sources_aside(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    let ask = |volume| facts.ask_source(volume, OutgoingStep::SetAside);
    let writes: Vec<_> =
        facts.volumes.iter().filter(|it| !it.is_committed_on_disk()).filter_map(ask).collect();
    if writes.is_empty() {
        return Ok(());
    }
    pods::confirm_old_are_gone(facts, plan);
    plan.effects.extend(writes);
    let received = facts.sum(|fill| fill.received);
    plan.push(move_transition::note_progress(facts.record, received, facts.clock.now));
    Err(waiting("copying the last changes"))
}

fn set_aside_token(volume: &Volume) -> Option<String> {
    let answer = volume.source?.answer()?;
    answer.set_aside.clone().filter(|_| answer.phase == Phase::SetAside)
}

/// A target is complete only if it was filled from the source as that is set aside now. The token
/// ties the two together, and is new each time that the source could have been written to.
fn finish_last_round(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    let mut is_complete = true;
    for volume in facts.volumes.iter().filter(|it| !it.is_committed_on_disk()) {
        let token = set_aside_token(volume);
        is_complete &= token.is_some()
            && volume.answered_fill().is_some_and(|it| match volume.moved.snapshot {
                Some(_) => it.complete.is_some(),
                None => it.complete == token,
            });
        // A token is never taken back here, since a commit that rests on it may be on its way.
        let asked = volume.target.and_then(|it| it.spec.incoming.as_ref()?.last_round.clone());
        let token = token.or(asked);
        if token.is_some() || volume.target.is_some() {
            facts.ask_target(volume, token, plan);
        }
    }
    if is_complete && plan.effects.is_empty() {
        return Ok(());
    }
    // kubelet unmounts a moment after a pod has gone, which is no fault.
    let is_lasting = |fault: &Cause| {
        fault.reason != Reason::StillMounted || facts.has_stood_for(SCHEDULER_PATIENCE)
    };
    Err(facts.fault().filter(is_lasting).map_or(waiting("copying the last changes"), Halt::Wait))
}

/// Waits until each pod that is expected has the target as its node.
fn await_replacements(facts: &MoveFacts, plan: &mut Plan) -> Result<(), Halt> {
    let target = facts.target_node();
    let is_misplaced = |pod: &&Pod| pod.node.as_ref() != Some(&target);
    let misplaced: Vec<&Pod> = in_the_way(&facts.pods).into_iter().filter(is_misplaced).collect();
    if !misplaced.is_empty() {
        // The scheduler may have gone by the old PV for a moment.
        check_replaceable(facts.world, &misplaced, facts.record.spec.restart_pods, &target)
            .map_err(|cause| Halt::Cancel((cause, AfterCancel::Copy)))?;
        pods::evict(facts, &misplaced, &format!("since its claims are moving to {target}"), plan);
    }
    let expected =
        facts.record.spec.old_pods.iter().flatten().filter(|old| old.is_replaced).count();
    let new: Vec<&Pod> = facts.pods.iter().copied().filter(|pod| !pod.meta.terminating).collect();
    // A workload that was scaled down meanwhile makes no replacement.
    let are_all_there = new.len() >= expected || facts.has_stood_for(REPLACEMENT_PATIENCE);
    match are_all_there && !new.iter().any(is_misplaced) {
        true => Ok(()),
        false => Err(waiting(format!("waiting for the pods to be scheduled to {target}"))),
    }
}
