//! The stage Cancelling: the pods get their sources back, and then the targets are kept for another
//! try or removed.

use std::time::Duration;

use localpool_api::{AfterCancel, Cancel, Cause, MovePhase, OutgoingStep, Reason, VolumeType};

use super::{
    facts::{MoveFacts, Volume},
    pods, pv, stand_in,
    status::{self, Report},
};
use crate::{
    effect::{Plan, move_transition, transition},
    model::{Pod, VolumeCopy, after},
    rules::moves::group::check_node,
};

/// A move that starts over does so no more often than this.
const SHORTEST_TRY: Duration = Duration::from_secs(10);

pub(super) fn plan(facts: &MoveFacts, plan: &mut Plan) -> Option<Report> {
    let MoveFacts { record, clock, .. } = *facts;
    let Cancel { cause, then } = record.spec.cancel.clone().unwrap_or(Cancel {
        cause: Cause::new(Reason::MoveCancelled, "its record was lost"),
        then: AfterCancel::Fail,
    });
    let is_still_aside = |it: &Volume| it.source.is_none_or(|source| !source.is_mountable());
    if facts.is_committed_on_disk() && facts.volumes.iter().all(is_still_aside) {
        plan.push(move_transition::begin_switching(record, clock.now));
        return None;
    }
    if record.is_switching_back() {
        let message = match switch_back(facts, plan) {
            Ok(()) => {
                facts.volumes.iter().for_each(|volume| plan.confirm(volume.pv_is_as_seen()));
                plan.push(move_transition::end_switching_back(record));
                return None;
            }
            Err(waiting) => format!("cancelled, since {}; {waiting}", cause.message),
        };
        let cause = Cause::new(Reason::MoveCancelled, message);
        return Some(Report { phase: MovePhase::Switching, cause });
    }
    // A write of an earlier controller may have arrived late.
    let is_marked = |volume: &Volume| volume.pv.is_some_and(|pv| facts.has_marked(pv));
    if facts.volumes.iter().any(is_marked) {
        plan.push(move_transition::list_old_pods(record, Vec::new()));
        return None;
    }
    if then == AfterCancel::Copy {
        plan.push(move_transition::copy_again(record, clock.now));
        return None;
    }
    remove_targets(facts, plan);
    // The next move must not get the same epoch, which is the time in seconds.
    let shortest = if then == AfterCancel::Wait { SHORTEST_TRY } else { Duration::from_secs(1) };
    let phase = if then == AfterCancel::Wait { MovePhase::Waiting } else { MovePhase::Failed };
    if !plan.effects.is_empty() || !clock.reached(after(record.created, shortest)) {
        return None;
    }
    status::finish(facts, Report { phase, cause }, plan)
}

/// Points the PVs back, and has the sources put back. Fails with what it waits for.
fn switch_back(facts: &MoveFacts, plan: &mut Plan) -> Result<(), String> {
    if !pv::point_at_sources(facts, plan) {
        return Err("pointing the PVs back at the source".into());
    }
    let are_bound = pv::bind_claims(facts, plan);
    for volume in &facts.volumes {
        let outgoing = facts.outgoing(volume, OutgoingStep::Resume);
        let pv = volume.pv.filter(|pv| pv.is_committed_to(&volume.source_name()));
        let resume = match volume.source {
            // `restore` has taken it over.
            Some(source) if source.stage().is_in_adoption() => None,
            // This record has arrived late, and a later move has the source by now.
            Some(source) if facts.belongs_to_another_move(source) => None,
            Some(source) => move_transition::resume(source, outgoing, pv),
            None => pv.and_then(|_| facts.ask_source(volume, OutgoingStep::Resume)),
        };
        if let Some(resume) = resume {
            plan.confirm(volume.pv_is_as_seen());
            plan.push(resume);
        }
    }
    // Their replacements could not be scheduled before the claims are bound.
    if are_bound {
        pods::evict(facts, &pods_of_targets(facts), "since its claims stay where they were", plan);
    }
    // What was asked of a source stands after the move, so one that no claim needs is not waited for.
    let is_needed = |it: &&Volume| {
        it.claim.is_some() && it.pv.is_none_or(|pv| pv.is_committed_to(&it.source_name()))
    };
    let mut sources = facts.volumes.iter().filter(is_needed).filter_map(|volume| volume.source);
    if let Some(source) = sources.find(|source| !is_back(facts, source)) {
        let node = &source.spec.node;
        let why = check_node(facts.world, node).err().or(source.fault().cloned());
        let why = why.map(|cause| format!(": {}", cause.message)).unwrap_or_default();
        return Err(format!("waiting for {node} to make the source usable again{why}"));
    }
    match are_bound && !stand_in::evict(facts, plan) && plan.effects.is_empty() {
        true => Ok(()),
        false => Err("giving the source back to the pods".into()),
    }
}

/// Whether the agent has put the source back, or never will.
fn is_back(facts: &MoveFacts, source: &VolumeCopy) -> bool {
    let has_answered = source.answer().is_some() && !source.is_being_put_back();
    has_answered || facts.world.node(&source.spec.node).is_none()
}

/// The pods that have yet to start, and that a PV which named a target has sent the wrong way. Only
/// from one csi volume to another on the same node does kubelet see no difference.
fn pods_of_targets<'a>(facts: &MoveFacts<'a>) -> Vec<&'a Pod> {
    let is_misled = |pod: &&Pod| {
        let mut volumes = facts
            .volumes
            .iter()
            .filter(|it| it.claim.is_some() && pod.claims.contains(&it.claim_key.name));
        volumes.any(|Volume { moved, pv, .. }| {
            let is_csi =
                [&moved.source, &moved.target].map(|it| it.volume.volume_type == VolumeType::Csi);
            match pod.node.as_ref() {
                None => false,
                Some(node) if *node != moved.source.node => pod.pin.is_none(),
                Some(node) => {
                    *node == moved.target.node
                        && is_csi != [true, true]
                        && pv.is_some_and(|pv| pod.created < pv.created)
                }
            }
        })
    };
    let waiting =
        facts.pods.iter().copied().filter(|pod| pod.is_waiting() && !pods::is_old(facts, pod));
    waiting.filter(|pod| pod.foreign_finalizer.is_none()).filter(is_misled).collect()
}

/// The agent erases a target that has neither a PoolVolume nor a commit.
fn remove_targets(facts: &MoveFacts, plan: &mut Plan) {
    for volume in &facts.volumes {
        // A deleted node may rejoin, and its agent then puts the source back.
        let source =
            volume.source.filter(|it| facts.step_of(volume).is_some() && !it.is_being_put_back());
        // A source that is set aside or retired belongs to a commit that this record knows nothing of.
        let is_spent =
            matches!(facts.step_of(volume), Some(OutgoingStep::SetAside | OutgoingStep::Retire));
        plan.effects.extend(
            source.filter(|_| !is_spent).and_then(|it| move_transition::set_outgoing(it, None)),
        );
        plan.effects.extend(volume.filling().map(transition::forget));
    }
}
