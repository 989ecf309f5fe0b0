//! Whether a stranded claim may give up its volume, so that the scheduler chooses a node afresh.

use localpool_api::{ClaimState, Phase, StrandedPolicy, VolumeType, names};

use super::{admissible::unprovisioned_on, facts::ClaimFacts};
use crate::{
    model::{Binding, Claim, Pod, VolumeCopy},
    rules::{offer, request::Request},
};

const REPLACE_LIMIT: u32 = 3;

/// Whether the pool asks for re-placing, and the claim has been stranded for long enough.
pub(crate) fn is_due(facts: &ClaimFacts) -> bool {
    facts.pool().map(|pool| pool.spec.recovery).is_some_and(|recovery| {
        !facts.pods.is_empty()
            && recovery.stranded != StrandedPolicy::Report
            && facts.has_been(ClaimState::Stranded, recovery.stranded_after.duration())
    })
}

/// The copies that hold the pod to the node, if all of them can go; else why not.
pub(crate) fn replaced_together<'a>(
    facts: &ClaimFacts<'a>,
    copy: &VolumeCopy,
) -> Result<Vec<&'a VolumeCopy>, String> {
    let (world, now) = (facts.world, facts.clock.now);
    let node = &copy.spec.node;
    let pod: &Pod = facts.pods.first().ok_or("it has no pod")?;
    if !world.is_node_ready(node) {
        return Err("only the node's agent can prove that the volume was never used".into());
    }
    let (mut copies, mut requests) = (Vec::new(), unprovisioned_on(world, pod, node));
    let claims = pod.claim_keys().filter_map(|key| world.claim(&key));
    for claim in claims.filter(|claim| claim.binding == Binding::Bound) {
        let Some(copy) = world.active_copy(&claim.volume_name()).filter(|v| v.spec.node == *node)
        else {
            continue;
        };
        requests
            .push(movable(facts, claim, copy).map_err(|why| format!("{} {why}", claim.meta.key))?);
        copies.push(copy);
    }
    match offer::fits_elsewhere(world, pod, &requests.iter().collect::<Vec<_>>(), node, now) {
        true => Ok(copies),
        false => Err(format!("no other node could take pod {} with its claims", pod.meta.key)),
    }
}

/// The request that the claim would make afresh, if it may be deleted; else why not.
fn movable<'a>(
    facts: &ClaimFacts<'a>,
    claim: &'a Claim,
    copy: &VolumeCopy,
) -> Result<Request<'a>, String> {
    let world = facts.world;
    let record = &copy.spec.volume;
    let policy = world.pool(&record.pool).map(|pool| pool.spec.recovery.stranded);
    if copy.in_phase(Phase::Used) || claim.source.is_some() || copy.name.epoch() > 0 {
        Err("holds data, or has been mounted, so it is not swapped for an empty one elsewhere"
            .into())
    } else if let Some(fault) = copy.why_unavailable() {
        Err(format!("cannot be proved empty, since {}", fault.message))
    } else if record.volume_type != VolumeType::Csi {
        Err(format!(
            "is a {} volume, which mounts without the agent and may hold data",
            record.volume_type
        ))
    } else if world.pods_naming(&claim.meta.key).any(|pod| pod.node.is_some()) {
        Err("is named by a pod that has a node".into())
    } else if policy.is_none_or(|policy| policy == StrandedPolicy::Report) {
        Err("is in a pool that does not reschedule".into())
    } else if world.pv(&copy.name.volume()).is_none() {
        Err("has lost its PV".into())
    } else if let Some(finalizer) = &claim.foreign_finalizer {
        Err(format!("has another controller's finalizer {finalizer}, which must go first"))
    } else if claim.count(names::REPLACED) >= REPLACE_LIMIT {
        Err(format!("has been created again for another node {REPLACE_LIMIT} times"))
    } else {
        let class = world.class(&claim.class).ok_or("has no class any more")?;
        Request::of(world, claim, class)
            .map_err(|cause| format!("could not be served again: {}", cause.message))
    }
}
