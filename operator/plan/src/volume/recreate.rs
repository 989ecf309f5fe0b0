//! Brings back the claim or the pods that a PoolVolume has saved. Each step can be repeated.

use localpool_api::{Cause, Intent, Reason, names};
use serde_json::{Value, json};

use super::claim_of;
use crate::{
    Check, Effect, Kind, Plan, Target, Timestamp, World, saved,
    view::{Claim, Owner, Pod, Volume},
};

/// Deletes the claim of a fenced volume, creates it again unbound, and discards the volume.
pub(super) fn claim(world: &World, volume: &Volume, now: Timestamp, plan: &mut Plan) {
    let key = volume.claim_key();
    let Some(old) = claim_of(world, volume) else {
        let by_uid = Target {
            uid: Some(volume.spec.volume.claim.uid.clone()),
            ..Target::named(Kind::Claim, key.clone())
        };
        plan.confirm(Check::Absent(by_uid));
        if let Some(copy) = volume.spec.saved_claim.as_deref().and_then(parse) {
            // Its StatefulSet may have been quicker, and knows nothing of the count.
            let count = json!({ names::REPLACED: saved::replaced(&copy) });
            plan.reports
                .extend(world.claim(&key).map(|new| Effect::annotate(new.meta.target(), count)));
            plan.push(Effect::Recreate(Kind::Claim, copy));
        }
        plan.effects
            .extend(volume.edit(|spec| (spec.saved_claim, spec.intent) = (None, Intent::Discard)));
        return;
    };
    if !old.meta.terminating {
        return delete_or_keep(world, volume, old, now, plan);
    }
    // A pod that was scheduled meanwhile cannot mount the fenced volume, yet keeps the claim alive.
    for pod in world.pods_naming(&key).filter(|pod| pod.node.is_some() && !pod.meta.terminating) {
        if pod.owner == Owner::None {
            let message = format!(
                "claim {} is being created again, and this pod was scheduled in between; delete the pod and create it again",
                key.name
            );
            plan.warn(world, &pod.meta, Cause::new(Reason::NotReplaced, message));
        } else if let Some(finalizer) = &pod.foreign_finalizer {
            let message = format!(
                "claim {} is being created again, and this pod was scheduled in between; it is deleted once another controller's finalizer {finalizer} is gone",
                key.name
            );
            plan.warn(world, &pod.meta, Cause::new(Reason::NotReplaced, message));
        } else {
            plan.push(Effect::Delete(pod.meta.target()));
        }
    }
}

/// Deletes the saved claim, unless a finalizer or a refusal has come up since it was saved.
///
/// Calling it off is first written on the claim. That makes a deletion fail which is still on its
/// way, and which must not arrive once the fence is lifted.
fn delete_or_keep(world: &World, volume: &Volume, claim: &Claim, now: Timestamp, plan: &mut Plan) {
    let (attempt, dry_run) = (volume.generation.to_string(), Effect::DryRun(claim.meta.target()));
    if claim.annotation(names::NOT_REPLACED) == Some(&attempt) {
        plan.confirm(Check::NotTerminating(claim.meta.target()));
        plan.effects
            .extend(volume.edit(|spec| (spec.saved_claim, spec.intent) = (None, Intent::Keep)));
    } else if claim.foreign_finalizer.is_some() || plan.denial(world, &dry_run, now).is_some() {
        let called_off = json!({ names::NOT_REPLACED: attempt });
        plan.confirm(Check::Present(volume.meta.unchanged()));
        plan.push(Effect::annotate(claim.meta.unchanged(), called_off));
    } else {
        plan.push(dry_run);
        plan.confirm(Check::Present(volume.meta.unchanged()));
        plan.push(Effect::Delete(claim.meta.unchanged()));
        let message = format!(
            "the volume on {} was never used and its pod cannot run there; creating the claim again so that the scheduler chooses afresh",
            volume.spec.node
        );
        plan.tell(&claim.meta, Reason::Replacing, message);
    }
}

/// Creates deleted bare pods again, and forgets those that stay. The `misplaced` ones are about to go.
/// Returns whether it planned anything.
pub(super) fn pods(
    world: &World,
    volume: &Volume,
    misplaced: &[&Pod],
    now: Timestamp,
    plan: &mut Plan,
) -> bool {
    let evicting = volume.spec.hold_mounts_until.as_ref().is_some_and(|until| now < until.0);
    for (uid, text) in &volume.spec.saved_pods {
        let copy = parse(text).unwrap_or_default();
        let key = volume.claim_key().sibling(copy["metadata"]["name"].as_str().unwrap_or_default());
        let target = Target { uid: Some(uid.clone()), ..Target::named(Kind::Pod, key.clone()) };
        match world.pod(&key).filter(|pod| pod.meta.uid == *uid) {
            Some(pod) if pod.meta.terminating || evicting || misplaced.contains(&pod) => continue,
            Some(_) => plan.confirm(Check::NotTerminating(target)),
            None => {
                plan.confirm(Check::Absent(target));
                plan.push(Effect::Recreate(Kind::Pod, copy));
            }
        }
        plan.effects.extend(volume.edit(|spec| drop(spec.saved_pods.remove(uid))));
        return true;
    }
    false
}

fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok()
}
