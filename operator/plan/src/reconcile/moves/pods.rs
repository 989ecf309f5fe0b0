//! Stops a move's pods, and brings back those that no controller replaces.

use localpool_api::{OldPod, Reason};

use super::facts::MoveFacts;
use crate::{
    effect::{Check, Effect, Plan, move_transition},
    model::{Key, Kind, Owner, Pod, Target},
    procedure::{
        rebind::{Rebind, RebindStage, moved_pods},
        saved_pod,
    },
};

/// Lists the pods that may have seen a PV which named a source. kubelet reads a PV from the API
/// server itself, so a pod that gets its node after this check sees the new one.
pub(super) fn list_old(facts: &MoveFacts, plan: &mut Plan) {
    let mut old: Vec<&Pod> = Vec::new();
    for volume in &facts.volumes {
        let (claim, node) = (volume.claim_key.clone(), volume.moved.source.node.clone());
        let users = facts.pods.iter().copied();
        let users: Vec<&Pod> = users
            .filter(|pod| pod.node.as_ref() == Some(&node) && pod.claims.contains(&claim.name))
            .collect();
        let uids = users.iter().map(|pod| pod.meta.uid.clone()).collect();
        plan.confirm(volume.pv_is_as_seen());
        plan.confirm(Check::NoOtherPod { claim, node, uids });
        old.extend(users);
    }
    let listed = facts.pods.iter().filter(|pod| old.contains(pod)).map(|pod| OldPod {
        name: pod.meta.name().into(),
        uid: pod.meta.uid.clone(),
        is_replaced: !pod.meta.terminating && pod.owner != Owner::Job,
        grace: pod.grace.as_secs().try_into().unwrap_or(u32::MAX),
    });
    plan.push(move_transition::list_old_pods(facts.record, listed.collect()));
}

pub(super) fn is_old(facts: &MoveFacts, pod: &Pod) -> bool {
    facts.record.spec.old_pods.iter().flatten().any(|old| old.uid == pod.meta.uid)
}

/// The old pods that have neither gone nor finished.
pub(super) fn remaining_old<'a>(facts: &MoveFacts<'a>) -> Vec<&'a Pod> {
    facts.pods.iter().copied().filter(|pod| is_old(facts, pod)).collect()
}

/// Confirms that the old pods which the cache lacks have gone.
pub(super) fn confirm_old_are_gone(facts: &MoveFacts, plan: &mut Plan) {
    for old in facts.record.spec.old_pods.iter().flatten() {
        let key = Key::new(&facts.record.spec.claim_namespace, &old.name);
        if facts.world.pod(&key).is_none_or(|pod| pod.meta.uid != old.uid) {
            plan.confirm(Check::Absent(Target::with_uid(Kind::Pod, key, &old.uid)));
        }
    }
}

/// The next step towards evicting all of `pods`. None goes until every bare one is saved, and
/// could be created again.
pub(super) fn evict(facts: &MoveFacts, pods: &[&Pod], why: &str, plan: &mut Plan) {
    let bare = pods.iter().filter(|pod| pod.owner == Owner::None);
    let rebinds: Vec<Rebind> = bare
        .map(|pod| Rebind::moved_pod(facts.world, facts.record, pod.meta.name(), &pod.meta.uid))
        .collect();
    let is_denied =
        |it: &Rebind| plan.retry_if_denied(facts.world, &it.dry_run(), facts.clock).is_some();
    if rebinds.iter().any(is_denied) {
        return;
    }
    if let Some(unsaved) = rebinds.iter().find(|it| it.stage() == RebindStage::Unsaved) {
        return plan.effects.extend(unsaved.next([]));
    }
    plan.effects.extend(rebinds.iter().map(Rebind::dry_run));
    // No policy protects a pod that has yet to start, so that must still be true of it.
    let waiting = pods.iter().filter(|pod| pod.is_waiting());
    plan.effects.extend(waiting.map(|pod| Effect::Confirm(Check::PodWaiting(pod.meta.target()))));
    plan.effects.extend(pods.iter().map(|pod| Effect::Evict(pod.meta.target())));
    for pod in pods {
        let reason = if pod.is_waiting() { Reason::PodRecreated } else { Reason::PodEvicted };
        plan.tell(&pod.meta, reason, format!("evicted pod {} {why}", pod.meta.name()));
    }
}

/// Creates a saved pod again once it has gone, or forgets one that stays.
pub(super) fn bring_back_saved(facts: &MoveFacts, plan: &mut Plan) {
    let MoveFacts { world, clock, record, .. } = *facts;
    for (uid, rebind) in moved_pods(world, record) {
        if saved_pod::finish(world, (uid, &rebind), false, clock, plan) {
            return plan.push(move_transition::forget_pod(record, uid));
        }
    }
}
