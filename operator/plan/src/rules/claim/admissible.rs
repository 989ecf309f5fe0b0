//! Which claims localpool may make a volume for.

use localpool_api::{Cause, NodeName, Reason};

use super::{earlier_data, released};
use crate::{
    model::{Claim, Pod, Source, VolumeCopy, World},
    rules::{data_source, request::Request},
};

/// The claim's request, if it is ours to serve and nothing forbids it.
pub(crate) fn admissible<'a>(world: &'a World, claim: &'a Claim) -> Result<Request<'a>, Cause> {
    let waiting = |message| Cause::new(Reason::WaitingForVolume, message);
    if let Some(name) = &claim.volume {
        return Err(waiting(format!("the claim names PV {name}, and waits to be bound to it")));
    }
    let class = world.class(&claim.class).filter(|class| class.is_ours()).ok_or_else(|| {
        Cause::new(Reason::InvalidClass, format!("class {} is not one of localpool's", claim.class))
    })?;
    if let Some(cause) = released::stale_source(world, claim) {
        return Err(cause);
    }
    let request = Request::of(world, claim, class)?;
    if claim.source == Some(Source::Populator) {
        return Err(waiting("the claim is left to the populator of its dataSourceRef".into()));
    }
    if !claim.is_released_replica() {
        earlier_data::holds_name(world, &claim.meta.key).map_or(Ok(()), Err)?;
    }
    earlier_data::awaits_replacement(world, claim).map_or(Ok(()), Err)?;
    let copy = world.active_copy(&claim.volume_name());
    // Once its copy is complete, the source may go.
    if copy.is_some_and(VolumeCopy::is_complete) {
        return Ok(request);
    }
    Ok(match data_source::of_claim(world, claim, copy.is_some_and(VolumeCopy::is_reading))? {
        Some(source) => request.filled_from(source),
        None => request,
    })
}

/// The pod's claims that still need a PV on `node`. The scheduler annotates them one at a time, so
/// one without a choice counts as chosen.
pub(crate) fn unprovisioned_on<'a>(
    world: &'a World,
    pod: &Pod,
    node: &NodeName,
) -> Vec<Request<'a>> {
    (pod.claim_keys().filter_map(|key| world.claim(&key)))
        .filter(|claim| !claim.meta.terminating && world.pv(&claim.volume_name()).is_none())
        .filter(|claim| pod.node.is_some() || claim.selected_node().is_none_or(|n| n == *node))
        .filter_map(|claim| admissible(world, claim).ok())
        .collect()
}

/// All of the pod's claims that still need a PV, whatever has been chosen for them.
pub(crate) fn unprovisioned<'a>(world: &'a World, pod: &Pod) -> Vec<Request<'a>> {
    (pod.claim_keys().filter_map(|key| world.claim(&key)))
        .filter(|claim| world.pv(&claim.volume_name()).is_none())
        .filter_map(|claim| admissible(world, claim).ok())
        .collect()
}
