//! The pod that mounts another driver's dangling claim, so that kubelet finishes its resize.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};
use localpool_api::Reason;

use super::pod_restart::record_tries;
use crate::{
    effect::{Check, Effect, Plan, objects},
    model::{Kind, Restart, after},
    rules::{
        claim::{facts::ClaimFacts, other_drivers::running_mount_pod, state::Verdict},
        selector,
    },
};

const MOUNT_DEADLINE: Duration = Duration::from_secs(300);

pub(super) fn create(facts: &ClaimFacts, plan: &mut Plan) {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    // The owner's own pod may be a step ahead of the cache.
    plan.confirm(Check::NoUnscheduledPod(claim.meta.key.clone()));
    let pod = objects::mount_pod(claim, &world.install.image, &taints(facts), MOUNT_DEADLINE);
    plan.push(Effect::Create(Kind::Pod, pod));
    let before = facts.restart();
    let restart = Restart {
        size: claim.request,
        tries: before.as_ref().map_or(0, |restart| restart.tries) + 1,
        deadline: Time(after(clock.now, MOUNT_DEADLINE)),
        pods: Vec::new(),
        workloads: before.map(|restart| restart.workloads).unwrap_or_default(),
    };
    plan.push(record_tries(claim, Some(&restart)));
    let name = claim.mount_pod_name();
    let message = format!("pod {name} mounts the claim so that kubelet finishes its resize");
    plan.tell(&claim.meta, Reason::MountPodCreated, message);
}

/// The taints of the live nodes that can mount the volume.
fn taints<'a>(facts: &ClaimFacts<'a>) -> Vec<&'a Taint> {
    let affinity = facts.pv.and_then(|pv| pv.node_affinity.as_ref());
    let nodes = facts.world.nodes().filter(|node| {
        node.not_ready_since.is_none()
            && affinity.is_none_or(|terms| selector::matches_node(terms, node))
    });
    let mut taints: Vec<&Taint> = nodes.flat_map(|node| &node.taints).collect();
    taints.sort_by_key(|taint| (&taint.key, &taint.effect));
    taints.dedup_by_key(|taint| (taint.key.clone(), taint.effect.clone()));
    taints
}

/// Deletes the pod when its work is done, its time is up, or any other pod names the claim.
pub(super) fn delete_when_done(facts: &ClaimFacts, verdict: Option<&Verdict>, plan: &mut Plan) {
    let Some(pod) = running_mount_pod(facts).filter(|pod| !pod.meta.terminating) else { return };
    let is_needed = verdict.is_some_and(|verdict| verdict.cause.reason == Reason::ResizeNeedsPod);
    // kubelet's own deadline never starts for a pod that is not scheduled.
    let is_late = facts
        .restart()
        .is_some_and(|restart| restart.pods.is_empty() && facts.clock.reached(restart.deadline.0));
    if pod.finished || !is_needed || is_late {
        plan.push(Effect::Delete(pod.meta.target()));
    }
}
