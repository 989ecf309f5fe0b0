//! Decides to give up a stranded claim's never-used volume.
//!
//! The agent first fences the volume, which proves that it was never mounted and keeps it so. Saving
//! the claim in the PoolVolume is the point of no return; `volume::recreate` goes on from there.

use std::time::Duration;

use localpool_api::{Cause, ClaimState, Intent, Phase, Reason, StrandedPolicy, VolumeType, names};

use super::{Subject, pending_set};
use crate::{
    Check, Effect, Plan, after, offer,
    request::Request,
    view::{Binding, Claim, Pod, Volume},
};

const REPLACE_LIMIT: u32 = 3;

pub(super) fn plan(subject: &Subject, state: ClaimState, plan: &mut Plan) {
    let Subject { world, claim, .. } = *subject;
    let in_service = |volume: &&Volume| {
        matches!(volume.spec.intent, Intent::Keep | Intent::Fence)
            && volume.spec.saved_claim.is_none()
    };
    let Some(volume) = subject.volume.filter(in_service) else { return };
    let due = state == ClaimState::Stranded && is_due(subject, plan);
    let group = due.then(|| moving_together(subject, volume));
    if let Some(Err(why)) = &group {
        let message = format!("the claim stays on {}: {why}", volume.spec.node);
        plan.warn(world, &claim.meta, Cause::new(Reason::NotReplaced, message));
    }
    let Some(Ok(group)) = group else {
        plan.effects.extend(volume.edit(|spec| spec.intent = Intent::Keep));
        return;
    };
    plan.effects.extend(volume.edit(|spec| spec.intent = Intent::Fence));
    let fenced = |member: &&Volume| {
        member.spec.saved_claim.is_some()
            || (member.spec.intent == Intent::Fence && member.answered(Phase::Fenced))
    };
    if group.iter().all(fenced) {
        plan.confirm(Check::NoScheduledPod(claim.meta.key.clone()));
        plan.push(Effect::Save { source: claim.meta.target(), volume: volume.meta.unchanged() });
    } else {
        // Nothing wakes the claim when the room on the other node is taken.
        plan.look_again(Duration::from_secs(5), subject.now);
    }
}

fn is_due(subject: &Subject, plan: &mut Plan) -> bool {
    let Some(recovery) = subject.pool().map(|pool| pool.spec.recovery) else { return false };
    let seen = subject.world.seen(&subject.claim.meta.key);
    let since = seen.filter(|s| s.state == ClaimState::Stranded).map(|seen| seen.state_since);
    let due = after(since.unwrap_or(subject.now), recovery.stranded_after.duration());
    !subject.pods.is_empty()
        && recovery.stranded == StrandedPolicy::Reschedule
        && plan.reached(due, subject.now)
}

/// The volumes that hold the pod to the node, if all of them can go; else why not.
fn moving_together<'a>(subject: &Subject<'a>, volume: &Volume) -> Result<Vec<&'a Volume>, String> {
    let Subject { world, now, .. } = *subject;
    let node = &volume.spec.node;
    let pod: &Pod = subject.pods.first().ok_or("it has no pod")?;
    if world.node(node).is_none_or(|node| node.not_ready_since.is_some()) {
        return Err("only the node's agent can prove that the volume was never used".into());
    }
    let (mut volumes, mut requests) = (Vec::new(), pending_set(world, pod, node));
    let claims = pod.claim_keys().filter_map(|key| world.claim(&key));
    for claim in claims.filter(|claim| claim.binding == Binding::Bound) {
        let Some(volume) = world.volume(&claim.volume_name()).filter(|v| v.spec.node == *node)
        else {
            continue;
        };
        requests.push(
            movable(subject, claim, volume).map_err(|why| format!("{} {why}", claim.meta.key))?,
        );
        volumes.push(volume);
    }
    match offer::elsewhere(world, pod, &requests.iter().collect::<Vec<_>>(), node, now) {
        true => Ok(volumes),
        false => Err(format!("no other node could take pod {} with its claims", pod.meta.key)),
    }
}

/// The request that the claim would make afresh, if it may be deleted; else why not.
fn movable<'a>(
    subject: &Subject<'a>,
    claim: &'a Claim,
    volume: &Volume,
) -> Result<Request<'a>, String> {
    let world = subject.world;
    let record = &volume.spec.volume;
    let policy = world.pool(&record.pool).map(|pool| pool.spec.recovery.stranded);
    if volume.in_phase(Phase::Used) || claim.source.is_some() {
        Err("holds data, or has been mounted".into())
    } else if record.volume_type != VolumeType::Csi {
        Err(format!(
            "is a {} volume, which mounts without the agent and may hold data",
            record.volume_type
        ))
    } else if world.pods_naming(&claim.meta.key).any(|pod| pod.node.is_some()) {
        Err("is named by a pod that has a node".into())
    } else if policy != Some(StrandedPolicy::Reschedule) {
        Err("is in a pool that does not reschedule".into())
    } else if world.pv(volume.meta.name()).is_none() {
        Err("has lost its PV".into())
    } else if claim.foreign_finalizer {
        Err("has another controller's finalizer".into())
    } else if claim.count(names::REPLACED) >= REPLACE_LIMIT {
        Err(format!("has been re-placed {REPLACE_LIMIT} times"))
    } else {
        let class = world.class(&claim.class).ok_or("has no class any more")?;
        Request::of(world, claim, class)
            .map_err(|cause| format!("could not be served again: {}", cause.message))
    }
}
