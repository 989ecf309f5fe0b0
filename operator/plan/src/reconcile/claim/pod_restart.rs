//! Recreates the pods of a claim whose filesystem cannot grow under them.

use std::time::Duration;

use localpool_api::names;
use serde_json::json;

use crate::{
    effect::{Effect, Plan, transition},
    model::{Claim, Memo, Owner, Pod, Restart},
    procedure::{evict::evict_together, rebind::pod_dry_run},
    rules::claim::{
        facts::ClaimFacts,
        pod_restart::{PodRestart, try_deadline},
    },
};

pub(super) fn plan(facts: &ClaimFacts, state: &PodRestart, plan: &mut Plan) {
    let claim = facts.claim;
    if !state.is_try_under_way() {
        hold_mounts_while_pods_leave(facts, plan);
    }
    match state {
        PodRestart::Waiting | PodRestart::Forbidden | PodRestart::Queued | PodRestart::Paused => {}
        PodRestart::Resting | PodRestart::Exhausted => pass_turn_on(facts, plan),
        PodRestart::Irreplaceable(pods) => {
            retry_dry_runs(facts, pods, plan);
            pass_turn_on(facts, plan);
        }
        PodRestart::Starting(pods, restart) => {
            for uid in &restart.workloads {
                let (workload, claim) = (claim.meta.key.sibling(uid), claim.meta.key.clone());
                plan.remember(Memo::Turn { workload, claim });
            }
            let bare = pods.iter().filter(|pod| pod.owner == Owner::None);
            plan.effects.extend(bare.map(|pod| pod_dry_run(pod)));
            plan.push(record_tries(claim, Some(restart)));
        }
        PodRestart::Evicting { pods, deadline } => {
            let (name, size) = (claim.meta.name(), facts.wanted_size());
            let why = format!("so that the filesystem of claim {name} can grow to {size}");
            evict_together(facts, pods, *deadline, &why, plan);
        }
        PodRestart::CalledOff(pods) => {
            retry_dry_runs(facts, pods, plan);
            // The pods stay, so their volume must not hold off mounts.
            plan.effects.extend(facts.copy.and_then(transition::allow_mounts));
        }
    }
}

/// Passes the turn on and forgets finished tries, once the claim is no longer fs-resize-pending.
pub(super) fn clean_up(facts: &ClaimFacts, plan: &mut Plan) {
    let claim = facts.claim;
    match claim.restart() {
        Some(restart) if !restart.workloads.is_empty() => pass_turn_on(facts, plan),
        Some(restart) if claim.capacity < restart.size || claim.fs_resize_pending() => {}
        _ if claim.annotation(names::RESTART).is_some() => plan.push(record_tries(claim, None)),
        _ => {}
    }
}

/// Writes or removes the claim's [`names::RESTART`] annotation.
pub(super) fn record_tries(claim: &Claim, restart: Option<&Restart>) -> Effect {
    let text = restart.map(|restart| json!(restart).to_string());
    Effect::annotate(claim.meta.target(), json!({ names::RESTART: text }))
}

/// Holds off new mounts while somebody else deletes all the pods. That is a chance to grow too, if a
/// quick replacement is kept from mounting.
fn hold_mounts_while_pods_leave(facts: &ClaimFacts, plan: &mut Plan) {
    let mut started = facts.pods.iter().filter(|pod| pod.started).peekable();
    if started.peek().is_some()
        && started.all(|pod| pod.meta.terminating)
        && let Some(copy) =
            facts.copy.filter(|it| it.needs_unmount() && it.mounts_held_until().is_none())
    {
        plan.effects.extend(transition::hold_mounts(copy, try_deadline(facts, Duration::ZERO)));
    }
}

fn retry_dry_runs(facts: &ClaimFacts, pods: &[&Pod], plan: &mut Plan) {
    for pod in pods {
        plan.retry_if_denied(facts.world, &pod_dry_run(pod), facts.clock);
    }
}

/// Lets the workload's next claim have its pods recreated, once this one's are Ready again.
fn pass_turn_on(facts: &ClaimFacts, plan: &mut Plan) {
    let Some(restart) = facts.claim.restart().filter(|it| !it.workloads.is_empty()) else { return };
    let has_recovered = match facts.pods.as_slice() {
        // The workload may have been scaled down meanwhile.
        [] => facts.clock.reached(restart.deadline.0),
        pods => pods.iter().all(|pod| pod.ready && !pod.meta.terminating),
    };
    if has_recovered {
        plan.push(record_tries(facts.claim, Some(&Restart { workloads: Vec::new(), ..restart })));
    }
}
