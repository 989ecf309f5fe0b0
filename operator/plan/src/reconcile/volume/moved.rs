//! What a volume's planner leaves to a move, and what it does for one: it retires the source, and
//! clears up after a PoolMove that somebody has removed.

use std::time::Duration;

use localpool_api::{MoveStage, MovedCopy, MovedVolume, OutgoingStep, Phase, PoolMoveSpec};

use super::without_pv::is_disk_expected;
use crate::{
    effect::{Check, Effect, Plan, move_transition, objects, transition},
    model::{Clock, CopyName, Key, Kind, Pv, Stage, Target, VolumeCopy, VolumeName, World},
};

/// Whether a move is replacing the volume's PV, so that nothing else may act on it or on its copies.
pub(super) fn is_switching(world: &World, name: &VolumeName) -> bool {
    let Some((record, volume)) =
        world.pool_move_of(name).and_then(|it| Some((it, it.volume(name)?)))
    else {
        return false;
    };
    match record.spec.stage {
        MoveStage::Copying => false,
        MoveStage::Committed => {
            let target = world.copy(&volume.target.name.as_str().into());
            target.is_some_and(|target| target.stage() == Stage::Filling)
        }
        // A cancel may wait for a dead node or disk for ever, and `release` must work meanwhile.
        MoveStage::Cancelling => {
            let is_alive = world.is_node_ready(&volume.source.node)
                && world.active_copy(name).is_none_or(|it| !it.in_phase(Phase::Unavailable));
            record.is_switching_back()
                && (is_alive || record.spec.saved_pvs.contains_key(name.as_str()))
        }
        _ => true,
    }
}

/// Gives a PV that is marked as uncommitted a PoolMove again, if it has lost it. That one cancels.
pub(super) fn rebuild_pool_move(
    world: &World,
    pv: &Pv,
    name: &str,
    clock: &Clock,
    plan: &mut Plan,
) {
    if world.pool_move_of(&pv.name).is_some() {
        return;
    }
    // One of this name may have been rebuilt without this volume, and has to finish first.
    clock.look_again_in(Duration::from_secs(5));
    let volumes = world.pvs().filter_map(|pv| {
        let (mark, ours) = (pv.uncommitted.as_deref()?, pv.ours.as_deref()?.clone());
        let target =
            MovedCopy { name: pv.copy_name().to_string(), node: ours.node, volume: ours.record };
        let is_sound = CopyName::from(mark.source.name.as_str()).volume() == pv.name;
        (mark.pool_move == name && is_sound).then(|| MovedVolume {
            source: mark.source.clone(),
            target,
            snapshot: None,
        })
    });
    let volume_move = world.volume_moves().find(|it| it.pool_move_name() == name);
    let spec = PoolMoveSpec {
        claim_namespace: pv.claim.namespace.clone(),
        volume_move: volume_move.map(|it| it.meta.name().into()).unwrap_or_default(),
        stage: MoveStage::Cancelling,
        volumes: volumes.collect(),
        old_pods: Some(Vec::new()),
        ..PoolMoveSpec::default()
    };
    if world.pool_move(name).is_none() && !spec.volumes.is_empty() {
        plan.confirm(Check::Present(pv.meta.unchanged()));
        plan.push(Effect::create(Kind::PoolMove, &objects::pool_move(name, spec)));
    }
}

/// Plans for a copy that is the source or the target of a move. Returns whether that is all that is
/// to be done for it.
pub(super) fn plan(world: &World, copy: &VolumeCopy, is_active: bool, plan: &mut Plan) -> bool {
    let Some(name) = copy.pool_move() else { return false };
    let record = Target::named(Kind::PoolMove, Key::global(name));
    let stage = world
        .pool_move(name)
        .filter(|it| it.volume(&copy.name.volume()).is_some())
        .map(|it| it.spec.stage);
    if world.decoding_error(&record).is_some() {
        return true;
    }
    // A volume can be deleted while its old copy waits for a node, and that is then its only one.
    let is_left_over = copy.outgoing_step() == Some(OutgoingStep::Retire)
        && world.pv(&copy.name.volume()).is_none();
    match (stage, &copy.spec.outgoing) {
        // Whatever the stage, since a record that arrives late has the name of one that has ended.
        (_, Some(_)) if is_left_over => retire(world, copy, plan),
        (None | Some(MoveStage::Committed), Some(_)) if !is_active => retire(world, copy, plan),
        (Some(_), _) => return !is_active,
        (None, _) if world.pool_move(name).is_some() => {}
        (None, Some(_)) if copy.is_being_put_back() => return false,
        // A source that is set aside stays so: nothing says any more that its target was never used.
        (None, Some(_)) => {
            plan.confirm(Check::Absent(record));
            plan.effects.extend(move_transition::set_outgoing(copy, None));
        }
        (None, None) => {
            plan.confirm(Check::Absent(record));
            plan.push(transition::forget(copy));
        }
    }
    true
}

/// Has the source put in the trash once its successor has served, and then forgets it.
fn retire(world: &World, source: &VolumeCopy, plan: &mut Plan) {
    let volume = source.name.volume();
    let is_answered = source.outgoing_step() == Some(OutgoingStep::Retire)
        && source.answer().is_some_and(|answer| {
            answer.phase != Phase::Unavailable && answer.phase != Phase::SetAside
        });
    if is_answered || !is_disk_expected(world, source) {
        return plan.push(transition::forget(source));
    }
    let successor = world.active_copy(&volume).filter(|it| it.name.epoch() > source.name.epoch());
    match successor {
        Some(it) if it.is_mountable() || it.stage().is_in_removal() => {
            plan.effects.extend(move_transition::retire(source));
        }
        // The PV is back at an earlier copy, or has gone. The source is kept, as a stray.
        None if world.pool_move_of(&volume).is_none()
            && source.outgoing_step() != Some(OutgoingStep::Retire) =>
        {
            plan.effects.extend(
                world.pv(&volume).map(|pv| Effect::Confirm(Check::Present(pv.meta.unchanged()))),
            );
            plan.effects.extend(move_transition::set_outgoing(source, None));
        }
        _ => {}
    }
}
