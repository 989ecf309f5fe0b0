//! Brings back the claim or the pods that a PoolVolume has saved. Each step can be repeated.

use localpool_api::{Cause, Intent, Reason, names};
use serde_json::{Value, json};

use super::claim_of;
use crate::{
    Check, Effect, Kind, Plan, Target, Timestamp, World, saved,
    view::{Owner, Volume},
};

/// Deletes the claim of a fenced volume, creates it again unbound, and discards the volume.
pub(super) fn claim(world: &World, volume: &Volume, plan: &mut Plan) {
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
        plan.confirm(Check::Present(volume.meta.unchanged()));
        plan.push(Effect::Delete(old.meta.target()));
        let message = format!(
            "the volume on {} was never used and its pod cannot run there; creating the claim again so that the scheduler chooses afresh",
            volume.spec.node
        );
        return plan.tell(&old.meta, Reason::Replacing, message);
    }
    // A pod that was scheduled meanwhile cannot mount the fenced volume, yet keeps the claim alive.
    for pod in world.pods_naming(&key).filter(|pod| pod.node.is_some() && !pod.meta.terminating) {
        if pod.owner == Owner::None {
            let message = format!(
                "claim {} is being created again, and this pod was scheduled in between; delete the pod and create it again",
                key.name
            );
            plan.warn(world, &pod.meta, Cause::new(Reason::NotReplaced, message));
        } else {
            plan.push(Effect::Delete(pod.meta.target()));
        }
    }
}

/// Creates evicted bare pods again. Returns whether it planned anything.
pub(super) fn pods(world: &World, volume: &Volume, now: Timestamp, plan: &mut Plan) -> bool {
    let evicting = volume.spec.hold_mounts_until.as_ref().is_some_and(|until| now < until.0);
    for (uid, text) in &volume.spec.saved_pods {
        let copy = parse(text).unwrap_or_default();
        let key = volume.claim_key().sibling(copy["metadata"]["name"].as_str().unwrap_or_default());
        let target = Target { uid: Some(uid.clone()), ..Target::named(Kind::Pod, key.clone()) };
        match world.pod(&key).filter(|pod| pod.meta.uid == *uid) {
            Some(pod) if pod.meta.terminating || evicting => continue,
            Some(_) => plan.confirm(Check::Present(target)),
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
