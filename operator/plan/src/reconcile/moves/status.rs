//! The status of a VolumeMove, and the events that tell of its changes.

use localpool_api::{Bytes, Cause, MovePhase, MoveStage, Reason, VolumeMoveStatus};

use super::facts::MoveFacts;
use crate::{
    effect::{Check, Effect, Plan, move_transition},
    model::{Event, Move, Timestamp, World},
    reconcile::status::conditions::{Health, conditions},
    rules::moves::proposal::describe_places,
};

const MESSAGE_LIMIT: usize = 900;

/// What a VolumeMove's status is to say.
pub(super) struct Report {
    pub phase: MovePhase,
    pub cause: Cause,
}

/// Ends the move. Its status must say so before its PoolMove goes, or it would be begun again.
pub(super) fn finish(facts: &MoveFacts, report: Report, plan: &mut Plan) -> Option<Report> {
    if !facts.record.spec.saved_pods.is_empty() {
        // The saved pods come first, and are planned only if nothing else is.
        plan.effects.clear();
        return None;
    }
    match facts.volume_move {
        Some(it) if it.phase() != report.phase && !it.phase().is_final() => {
            // The checks so far are for this write, so it is no mere report.
            let status = under_way(facts, it, &report);
            plan.effects.extend(write(facts.world, it, status, &report, facts.clock.now));
            if report.phase == MovePhase::Done {
                let claims = facts.volumes.iter().filter_map(|volume| volume.claim);
                claims.for_each(|it| plan.tell(&it.meta, Reason::Moved, &report.cause.message));
            }
            return None;
        }
        Some(_) => {}
        None => plan.confirm(Check::Absent(facts.record.volume_move())),
    }
    plan.effects.extend(move_transition::forget(facts.record));
    None
}

pub(super) fn show_under_way(facts: &MoveFacts, report: Report, plan: &mut Plan) {
    if let Some(volume_move) = facts.volume_move {
        let status = under_way(facts, volume_move, &report);
        plan.reports.extend(write(facts.world, volume_move, status, &report, facts.clock.now));
    }
}

/// For a move that has no PoolMove.
pub(super) fn show(
    world: &World,
    volume_move: &Move,
    report: Report,
    now: Timestamp,
    plan: &mut Plan,
) {
    plan.reports.extend(write(world, volume_move, VolumeMoveStatus::default(), &report, now));
}

/// The claims, places and figures of a move that has a PoolMove.
fn under_way(facts: &MoveFacts, volume_move: &Move, report: &Report) -> VolumeMoveStatus {
    let before = &volume_move.status;
    let volumes = &facts.record.spec.volumes;
    // A target reports no figures before its first listing, or once it is served or removed.
    let (copied, total) = match (facts.sum(|it| it.copied), facts.sum(|it| it.total)) {
        _ if report.phase == MovePhase::Waiting => return VolumeMoveStatus::default(),
        _ if report.phase == MovePhase::Done => (before.total, before.total),
        // The targets are served one by one, so the sum would lack some.
        _ if facts.record.spec.stage == MoveStage::Committed => (before.total, before.total),
        (_, Bytes::ZERO) => (before.copied, before.total),
        (copied, total) => (Some(copied.min(total)), Some(total)),
    };
    VolumeMoveStatus {
        claims: facts.record.claim_keys().map(|key| key.name).collect(),
        from: describe_places(volumes.iter().map(|volume| &volume.source)),
        to: describe_places(volumes.iter().map(|volume| &volume.target)),
        copied,
        total,
        progress: copied
            .zip(total)
            .map(|(copied, total)| format!("{copied}/{total}"))
            .unwrap_or_default(),
        ..VolumeMoveStatus::default()
    }
}

/// The write of the status, if it has changed, and an event if its phase or reason has.
fn write(
    world: &World,
    volume_move: &Move,
    figures: VolumeMoveStatus,
    Report { phase, cause }: &Report,
    now: Timestamp,
) -> Vec<Effect> {
    let before = &volume_move.status;
    if volume_move.phase().is_final() {
        return Vec::new();
    }
    let cause = Cause::new(
        cause.reason,
        &cause.message[..cause.message.floor_char_boundary(MESSAGE_LIMIT)],
    );
    let health = match phase {
        MovePhase::Done => Health::Ready(cause.clone()),
        MovePhase::Failed => Health::Stalled(cause.clone()),
        _ => Health::Reconciling(cause.clone()),
    };
    let problems = Vec::from_iter(cause.reason.is_fault().then(|| cause.clone()));
    let status = VolumeMoveStatus {
        observed_generation: volume_move.generation,
        conditions: conditions(&health, &problems, volume_move.generation, &before.conditions, now),
        phase: Some(*phase),
        reason: Some(cause.reason),
        message: cause.message.clone(),
        ..figures
    };
    if status == *before {
        return Vec::new();
    }
    let is_news = (before.phase, before.reason) != (status.phase, status.reason);
    let cause = Cause::new(cause.reason, format!("{phase}: {}", cause.message));
    let event = Event { about: volume_move.meta.target(), cause };
    let event = (is_news && !world.has_warned(&event)).then_some(Effect::Event(event));
    let stored = Some(before).filter(|before| before.phase.is_some());
    [Effect::set_status(&volume_move.meta, stored, &status)].into_iter().chain(event).collect()
}

/// Keeps the status of a finished move in step with a later change of its bandwidth, since kstatus
/// would call it unobserved.
pub(super) fn observe_finished(volume_move: &Move, plan: &mut Plan) {
    let mut status = volume_move.status.clone();
    status.observed_generation = volume_move.generation;
    if status != volume_move.status {
        plan.reports.push(Effect::set_status(
            &volume_move.meta,
            Some(&volume_move.status),
            &status,
        ));
    }
}
