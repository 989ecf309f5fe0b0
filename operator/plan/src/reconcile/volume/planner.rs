//! Chooses what a volume needs, by the stage of its active copy and by whether it has a PV.

use std::time::Duration;

use super::{misplaced, moved, node_loss, recreate, with_pv, without_pv};
use crate::{
    effect::{Check, Plan, copy_transition, transition},
    model::{Binding, Clock, Pv, Stage, VolumeCopy, VolumeName, World, after},
    rules::data_source,
};

/// Recording a new PV can wait this long. It would compete with the binding that a pod waits for.
const BINDING_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn plan_volume(world: &World, name: &VolumeName, clock: &Clock, plan: &mut Plan) {
    let pv = world.pv(name).filter(|pv| pv.ours.is_some());
    let active = world.active_copy_name(name);
    if world.decoding_error(&active.target()).is_some() {
        return;
    }
    if let Some((pv, mark)) = pv.and_then(|pv| Some((pv, pv.uncommitted.as_deref()?))) {
        return moved::rebuild_pool_move(world, pv, &mark.pool_move, clock, plan);
    }
    if moved::is_switching(world, name) {
        return;
    }
    pv.into_iter().for_each(|pv| node_loss::plan(world, pv, clock, plan));
    match world.copy(&active) {
        Some(copy) if moved::plan(world, copy, true, plan) => {}
        Some(copy) if copy.stage() == Stage::ReplacingClaim => {
            recreate::claim(world, copy, clock, plan)
        }
        Some(copy) => plan_active_copy(world, pv, copy, clock, plan),
        None => pv.into_iter().for_each(|pv| rebuild_pool_volume(pv, plan)),
    }
    // The PV says nothing about the other copies, so it can have none of them erased.
    for other in world.copies_of(name).filter(|copy| copy.name != active) {
        if !moved::plan(world, other, false, plan) {
            without_pv::plan(world, other, plan);
        }
    }
}

fn plan_active_copy(
    world: &World,
    pv: Option<&Pv>,
    copy: &VolumeCopy,
    clock: &Clock,
    plan: &mut Plan,
) {
    if let Some(change) = copy_transition::set_readers(copy, data_source::readers(world, copy)) {
        return plan.push(change);
    }
    let misplaced = match pv {
        Some(pv) if copy.is_named_by(pv) => misplaced::pods(world, pv, copy, clock, plan),
        _ => Vec::new(),
    };
    if !recreate::pods(world, copy, &misplaced, clock, plan) {
        keep_in_step(world, pv, copy, clock, plan);
    }
    // Last, so that a pod which cannot be deleted holds up nothing else.
    if let Some(pv) = pv.filter(|_| plan.effects.is_empty()) {
        misplaced::delete(world, pv, copy, &misplaced, plan);
    }
}

fn keep_in_step(world: &World, pv: Option<&Pv>, copy: &VolumeCopy, clock: &Clock, plan: &mut Plan) {
    let has_grown = copy.status.is_some() && copy.stalled_growth().is_none();
    if copy.mounts_held_until().is_some_and(|until| clock.reached(until) || has_grown) {
        return plan.effects.extend(transition::allow_mounts(copy));
    }
    match pv {
        // The PV has the copy in another place, as after a restore. The PoolVolume is rebuilt from it.
        Some(pv) if !copy.is_named_by(pv) => {
            plan.confirm(Check::Present(pv.meta.unchanged()));
            plan.push(transition::forget(copy));
        }
        Some(pv) if copy.is_filled_for_itself() => {
            plan.effects.extend(copy_transition::serve_clone(copy, Some(pv)))
        }
        Some(_) if is_being_bound(world, copy, clock) => {}
        Some(pv) => with_pv::plan(world, pv, copy, plan),
        None => without_pv::plan(world, copy, plan),
    }
}

fn is_being_bound(world: &World, copy: &VolumeCopy, clock: &Clock) -> bool {
    copy.stage().is_new()
        && world.claim_of(copy).is_some_and(|claim| claim.binding == Binding::Pending)
        && !clock.reached(after(copy.created, BINDING_PATIENCE))
}

fn rebuild_pool_volume(pv: &Pv, plan: &mut Plan) {
    let is_finished_with = pv.meta.terminating && !pv.has_our_finalizer();
    if let Some(rebuild) = transition::rebuild(pv).filter(|_| !is_finished_with) {
        plan.confirm(Check::Present(pv.meta.target()));
        plan.push(rebuild);
    }
}
