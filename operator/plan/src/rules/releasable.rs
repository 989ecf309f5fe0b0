//! The volumes that `release` may give up.

use localpool_api::{NodeName, Phase, Reason, ReclaimPolicy};

use super::{
    lineage::{check_not_switching, data_of},
    place::Place,
};
use crate::model::{Claim, Key, Pod, Pv, World};

/// The PVs with data in `place`, of the namespaces that `includes` picks, whose data cannot be reached
/// or whose release was interrupted. Fails if there are only intact ones, or one of which nothing is
/// known. Volumes of other paths and namespaces play no part.
pub fn lost_volumes<'a>(
    world: &'a World,
    place: &Place,
    includes: impl Fn(&str) -> bool,
) -> Result<Vec<&'a Pv>, String> {
    let node = &place.node;
    // A move may be between two PVs, and its volume would be passed over in silence.
    let without_pv = place.copies(world).filter(|it| world.pv(&it.name.volume()).is_none());
    for copy in without_pv.filter(|it| includes(&it.spec.volume.claim.namespace)) {
        check_not_switching(world, &copy.name.volume())?;
    }
    let is_lost =
        |pv: &&Pv| is_dead(world, node) || is_half_released(world, pv) || is_unavailable(world, pv);
    let in_place = world.pvs().filter(|pv| place.has_data_of(pv));
    let chosen = in_place.filter(|pv| includes(&pv.claim.namespace) && !is_released(world, pv));
    let chosen = chosen.filter(|pv| !is_being_erased(world, pv) || is_dead(world, node));
    let (lost, intact): (Vec<&Pv>, Vec<&Pv>) = chosen.partition(is_lost);
    if let Some(pv) = intact.iter().find(|pv| is_unreported(world, pv)) {
        return Err(unreported(node, &pv.claim_key()));
    }
    if lost.is_empty() && !intact.is_empty() {
        return Err(format!(
            "{node} is Ready and its volumes are intact; to give one up, delete its claim"
        ));
    }
    Ok(lost)
}

/// The PVs that a move is bringing into `place`. Until it is committed, their data counts as being
/// at the source.
pub fn arriving_volumes<'a>(world: &'a World, place: &Place) -> impl Iterator<Item = &'a Pv> {
    let names_place =
        |pv: &Pv| pv.ours.as_deref().is_some_and(|it| place.includes(&it.node, &it.record.path));
    world.pvs_on(&place.node).filter(move |pv| names_place(pv) && !place.has_data_of(pv))
}

/// Like [`lost_volumes`], for one claim.
pub fn lost_volume_of<'a>(world: &'a World, key: &Key) -> Result<&'a Pv, String> {
    let interrupted =
        world.pvs_with_saved(key).find(|pv| is_half_released(world, pv) && !is_released(world, pv));
    if let Some(pv) = interrupted.filter(|pv| !pv.is_being_replaced()) {
        return Ok(pv);
    }
    let claim = world.claim(key).ok_or(format!("claim {key} does not exist"))?;
    let volume = claim.volume_name();
    check_not_switching(world, &volume)?;
    let pv = world.pv(&volume).filter(|pv| pv.claim.uid == claim.meta.uid);
    let Some((pv, (node, _))) = pv.and_then(|pv| Some((pv, data_of(pv)?))) else {
        return Err(format!(
            "claim {key} has no PV of localpool's, so there is nothing to release"
        ));
    };
    if is_dead(world, node) || is_unavailable(world, pv) {
        Ok(pv)
    } else if is_unreported(world, pv) {
        Err(unreported(node, key))
    } else {
        Err(format!(
            "the volume of claim {key} is intact, and {node} is Ready; to give it up, delete the claim"
        ))
    }
}

fn unreported(node: &NodeName, claim: &Key) -> String {
    format!(
        "the agent on {node} has not said yet whether the volume of claim {claim} is intact; see that it and the controller run, and run release again"
    )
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

/// The pods that keep a claim from being deleted.
pub(crate) fn pods_holding<'a>(world: &'a World, claim: &Claim) -> impl Iterator<Item = &'a Pod> {
    let pods = world.pods_naming(&claim.meta.key);
    pods.filter(|pod| pod.node.is_some() || !pod.ephemeral.is_empty())
}

/// Fails if another controller could keep the claim or one of the pods from going. The message
/// continues "the claim is not released, since".
pub(crate) fn check_finalizers<'a>(
    claim: &Claim,
    pods: impl Iterator<Item = &'a Pod>,
) -> Result<(), String> {
    let of_pods = pods.map(|pod| (format!("its pod {}", pod.meta.name()), &pod.foreign_finalizer));
    for (holder, finalizer) in [("it".into(), &claim.foreign_finalizer)].into_iter().chain(of_pods)
    {
        if let Some(finalizer) = finalizer {
            return Err(format!(
                "{holder} has another controller's finalizer {finalizer}; let that controller \
                 finish, or remove the finalizer"
            ));
        }
    }
    Ok(())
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
