//! A copy that no PV names. Its PoolVolume is deleted once nobody needs it, which deletes no data.

use localpool_api::Phase;

use crate::{
    effect::{Check, Plan, copy_transition, transition},
    model::{Stage, VolumeCopy, World},
    rules::lineage::is_superseded,
};

pub(super) fn plan(world: &World, copy: &VolumeCopy, plan: &mut Plan) {
    let (claim, volume) = (world.claim_of(copy), copy.name.volume());
    let is_active = world.active_copy_name(&volume) == copy.name;
    let was_bound = is_active && claim.is_some_and(|claim| claim.volume.as_ref() == Some(&volume));
    // A restore that was interrupted is over once the copy that the PV names is back.
    let is_served_elsewhere = || world.active_copy(&volume).is_some_and(|it| world.is_intact(it));
    let is_needed = match copy.stage() {
        // Its PV went before that was recorded. It may hold data, so it must never count as refused.
        stage if stage.is_new() && was_bound => {
            return plan.effects.extend(transition::serve(copy));
        }
        Stage::Filling if copy.is_new() && was_bound => {
            return plan.effects.extend(copy_transition::serve_clone(copy, None));
        }
        // The request to make it has arrived late, after a move had replaced it.
        _ if copy.is_new() && is_superseded(copy) => false,
        _ if copy.is_new() => {
            claim.is_some_and(|claim| !claim.meta.terminating && claim.volume_name() == volume)
        }
        Stage::Retaining => is_disk_expected(world, copy),
        Stage::Retained => false,
        // The PV names another copy, as after a restore. This one is listed as a stray from now on.
        stage
            if !is_active
                && (!stage.is_in_adoption() || is_served_elsewhere())
                && let Some(pv) = world.pv(&volume) =>
        {
            plan.confirm(Check::Present(pv.meta.unchanged()));
            false
        }
        // While its claim lives, it tells where the data is.
        _ => claim.is_some(),
    };
    if !is_needed {
        if is_active {
            // An adoption that was given up leaves the other provisioner's PV under this name.
            plan.confirm(match world.pv(&volume) {
                Some(foreign) => Check::Present(foreign.meta.target()),
                None => Check::Absent(volume.target()),
            });
        }
        plan.push(transition::forget(copy));
    }
}

/// Whether the copy's disk may yet answer. Nobody waits for a deleted node, or for a missing disk
/// whose path has left the configs.
pub(super) fn is_disk_expected(world: &World, copy: &VolumeCopy) -> bool {
    let (node, path) = (&copy.spec.node, &copy.spec.volume.path);
    let is_retired = world
        .pool_node(node)
        .is_some_and(|it| it.spec.paths.iter().all(|wanted| wanted.path != *path));
    world.node(node).is_some() && !(is_retired && copy.answered(Phase::Unavailable))
}
