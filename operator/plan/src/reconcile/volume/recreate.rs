//! Finishes the rebind of the claim or the pods that a PoolVolume has saved.

use localpool_api::{Cause, Reason, names};
use serde_json::json;

use crate::{
    effect::{Check, Effect, Plan, saved, transition},
    model::{Claim, Clock, Owner, Pod, VolumeCopy, World},
    procedure::{
        rebind::{Rebind, saved_pods},
        saved_pod,
    },
};

/// Deletes the claim of a fenced copy, creates it again unbound, and has the copy discarded.
pub(super) fn claim(world: &World, copy: &VolumeCopy, clock: &Clock, plan: &mut Plan) {
    let rebind = Rebind::replaced_claim(world, copy);
    match world.claim_of(copy) {
        Some(old) if old.meta.terminating => delete_pods_in_the_way(world, old, plan),
        Some(old) => delete_or_keep(world, copy, old, &rebind, clock, plan),
        None => {
            // Its StatefulSet may have been quicker, and knows nothing of the count.
            if let Some((new, saved)) = world.claim(&copy.claim_key()).zip(rebind.saved()) {
                let count = json!({ names::REPLACED: saved::replaced(&saved) });
                plan.reports.push(Effect::annotate(new.meta.target(), count));
            }
            plan.effects.extend(rebind.preconditions().into_iter().chain(rebind.writes()));
            plan.effects.extend(transition::discard(copy));
        }
    }
}

/// Deletes the saved claim, unless a finalizer or a refusal has come up since it was saved.
///
/// Calling it off is first written on the claim. That makes a deletion fail which is still on its
/// way, and which must not arrive once the fence is lifted.
fn delete_or_keep(
    world: &World,
    copy: &VolumeCopy,
    claim: &Claim,
    rebind: &Rebind,
    clock: &Clock,
    plan: &mut Plan,
) {
    let attempt = copy.generation.to_string();
    if claim.annotation(names::NOT_REPLACED) == Some(&attempt) {
        plan.confirm(Check::NotTerminating(claim.meta.target()));
        plan.effects.extend(transition::serve(copy));
    } else if claim.foreign_finalizer.is_some()
        || plan.retry_if_denied(world, &rebind.dry_run(), clock).is_some()
    {
        plan.confirm(Check::Present(copy.meta.unchanged()));
        plan.push(Effect::annotate(
            claim.meta.unchanged(),
            json!({ names::NOT_REPLACED: attempt }),
        ));
    } else {
        plan.effects.extend(rebind.next([]));
        let message = format!(
            "the volume on {} was never used and its pod cannot run there; creating the claim \
             again so that the scheduler can choose another node",
            copy.spec.node
        );
        plan.tell(&claim.meta, Reason::Replacing, message);
    }
}

/// Deletes pods that were scheduled meanwhile. They cannot mount the fenced copy, yet they keep the
/// old claim alive.
fn delete_pods_in_the_way(world: &World, claim: &Claim, plan: &mut Plan) {
    let key = &claim.meta.key;
    for pod in world.pods_naming(key).filter(|pod| pod.node.is_some() && !pod.meta.terminating) {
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

/// Creates a deleted bare pod again, or forgets one that stays. The `misplaced` ones are about to go.
/// Returns whether it planned anything.
pub(super) fn pods(
    world: &World,
    copy: &VolumeCopy,
    misplaced: &[&Pod],
    clock: &Clock,
    plan: &mut Plan,
) -> bool {
    let is_evicting = copy.mounts_held_until().is_some_and(|until| clock.now < until);
    for (uid, rebind) in saved_pods(world, copy) {
        let is_about_to_go = is_evicting || misplaced.iter().any(|pod| pod.meta.uid == uid);
        if saved_pod::finish(world, (uid, &rebind), is_about_to_go, clock, plan) {
            plan.effects.extend(transition::forget_pod(copy, uid));
            return true;
        }
    }
    false
}
