//! Decides to give up a stranded claim's never-used volume.
//!
//! Dry runs show that all of the pod's claims could be created again. The agent then fences the
//! volume, which proves that it was never mounted and keeps it so. Last, the claim is saved in the
//! PoolVolume; `volume::recreate` goes on from there.

use std::time::Duration;

use localpool_api::{Cause, ClaimState, Intent, Phase, Reason, StrandedPolicy, VolumeType, names};

use super::{Subject, pending_set};
use crate::{
    Check, Effect, Plan, admission, after, offer,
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
    let group = due.then(|| {
        let group = moving_together(subject, volume)?;
        check_denials(subject, &group, plan).map(|()| group)
    });
    if let Some(Err(why)) = &group {
        let message = format!("the claim stays on {}: {why}", volume.spec.node);
        plan.warn(world, &claim.meta, Cause::new(Reason::NotReplaced, message));
    }
    let Some(Ok(group)) = group else {
        plan.effects.extend(volume.edit(|spec| spec.intent = Intent::Keep));
        return;
    };
    let dry_runs = to_delete(subject, &group).map(|claim| Effect::DryRun(claim.meta.target()));
    let fenced = |member: &&Volume| {
        member.spec.saved_claim.is_some()
            || (member.spec.intent == Intent::Fence && member.answered(Phase::Fenced))
    };
    if let Some(fence) = volume.edit(|spec| spec.intent = Intent::Fence) {
        plan.effects.extend(dry_runs);
        plan.push(fence);
    } else if group.iter().all(fenced) {
        plan.effects.extend(dry_runs);
        plan.confirm(Check::NoScheduledPod(claim.meta.key.clone()));
        plan.push(Effect::Save { source: claim.meta.target(), volume: volume.meta.unchanged() });
    } else {
        // Nothing wakes the claim when the room on the other node is taken.
        plan.look_again(Duration::from_secs(5), subject.now);
    }
}

/// The group's claims whose deletion has not begun.
fn to_delete<'a>(subject: &Subject<'a>, group: &[&Volume]) -> impl Iterator<Item = &'a Claim> {
    let unsaved = group.iter().filter(|volume| volume.spec.saved_claim.is_none());
    let claims = unsaved.filter_map(|volume| subject.world.claim(&volume.claim_key()));
    claims.filter(|claim| !claim.meta.terminating)
}

fn check_denials(subject: &Subject, group: &[&Volume], plan: &mut Plan) -> Result<(), String> {
    for claim in to_delete(subject, group) {
        let dry_run = Effect::DryRun(claim.meta.target());
        if let Some(refusal) = plan.denial(subject.world, &dry_run, subject.now) {
            let (key, advice) = (&claim.meta.key, admission::advice(refusal));
            return Err(format!("{key} could not be created again; {advice}"));
        }
    }
    Ok(())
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
    } else if let Some(finalizer) = &claim.foreign_finalizer {
        Err(format!("has another controller's finalizer {finalizer}, which must go first"))
    } else if claim.count(names::REPLACED) >= REPLACE_LIMIT {
        Err(format!("has been re-placed {REPLACE_LIMIT} times"))
    } else {
        let class = world.class(&claim.class).ok_or("has no class any more")?;
        Request::of(world, claim, class)
            .map_err(|cause| format!("could not be served again: {}", cause.message))
    }
}
