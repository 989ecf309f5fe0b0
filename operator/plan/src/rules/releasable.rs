//! The volumes that `release` may give up.

use localpool_api::{NodeName, Phase, Reason, ReclaimPolicy};

use super::lineage::{check_not_switching, data_of};
use crate::model::{Pv, World};

/// The PVs with data on a node that `is_chosen` picks, and whose data cannot be reached or whose
/// release was interrupted. Fails if there are only intact ones, or one of which nothing is known.
pub fn lost_volumes<'a>(
    world: &'a World,
    node: &NodeName,
    is_chosen: impl Fn(&Pv) -> bool,
) -> Result<Vec<&'a Pv>, String> {
    // A move may be between two PVs, and its volume would be passed over in silence.
    for copy in world.copies_on(node).filter(|it| world.pv(&it.name.volume()).is_none()) {
        check_not_switching(world, &copy.name.volume())?;
    }
    let is_lost =
        |pv: &&Pv| is_dead(world, node) || is_half_released(world, pv) || is_unavailable(world, pv);
    let on_node = world.pvs().filter(|pv| data_of(pv).is_some_and(|(on, _)| on == node));
    let chosen = on_node.filter(|pv| is_chosen(pv) && !is_released(world, pv));
    let chosen = chosen.filter(|pv| !is_being_erased(world, pv) || is_dead(world, node));
    let (lost, intact): (Vec<&Pv>, Vec<&Pv>) = chosen.partition(is_lost);
    if let Some(pv) = intact.iter().find(|pv| is_unreported(world, pv)) {
        return Err(format!(
            "the agent on {node} has not said yet whether the volume of claim {} is intact; see that it and the controller run, and run release again",
            pv.claim_key()
        ));
    }
    if lost.is_empty() && !intact.is_empty() {
        return Err(format!(
            "{node} is Ready and its volumes are intact; to give one up, delete its claim"
        ));
    }
    Ok(lost)
}

/// The target of a move is not lost for the moment in which its agent has yet to see the commit.
fn is_unavailable(world: &World, pv: &Pv) -> bool {
    world.active_copy(&pv.name).is_some_and(|copy| {
        copy.in_phase(Phase::Unavailable)
            && copy.fault().is_none_or(|fault| fault.reason != Reason::Switching)
    })
}

/// Whether a claim's PoolVolume has yet to be rebuilt, or to get its first status.
fn is_unreported(world: &World, pv: &Pv) -> bool {
    world.claim_bound_to(pv).is_some()
        && world.active_copy(&pv.name).is_none_or(|copy| copy.status.is_none())
        && world.decoding_error(&world.active_copy_name(&pv.name).target()).is_none()
}

fn is_being_erased(world: &World, pv: &Pv) -> bool {
    pv.is_deletable() && world.active_copy(&pv.name).is_some_and(|it| it.partly_erased().is_some())
}

pub(crate) fn is_dead(world: &World, node: &NodeName) -> bool {
    !world.is_node_ready(node)
}

/// Whether a run has saved the claim and begun to delete it. That has to be finished even if the
/// node has come back, or the claim would stay away.
fn is_half_released(world: &World, pv: &Pv) -> bool {
    pv.saved_claim.is_some() && world.claim_bound_to(pv).is_none_or(|claim| claim.meta.terminating)
}

/// Whether only the controller's part is left, which is to let the PV go.
fn is_released(world: &World, pv: &Pv) -> bool {
    pv.meta.terminating
        && pv.reclaim_policy == ReclaimPolicy::Retain
        && world.claim(&pv.claim_key()).is_some_and(|claim| claim.meta.uid != pv.claim.uid)
}
