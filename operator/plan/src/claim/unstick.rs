//! Other drivers' claims: the opt-in, and the pod that finishes a dangling claim's resize.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};
use localpool_api::{Cause, ClaimState, Reason, Span, names};

use super::{Subject, Verdict, restart};
use crate::{
    Check, Effect, Kind, Plan, after, objects, selector,
    view::{Pod, Restart},
};

/// kubelet usually finishes within 90 s.
const DEFAULT_WAIT: Duration = Duration::from_secs(180);
const MOUNT_DEADLINE: Duration = Duration::from_secs(300);

/// How long to wait before stepping in, if the claim or its class asks for that.
pub(super) fn opted_in(subject: &Subject, plan: &mut Plan) -> Option<Duration> {
    let of_class = || subject.class?.annotations().get(names::UNSTICK_RESIZE).map(String::as_str);
    let value = subject.claim.annotation(names::UNSTICK_RESIZE).or_else(of_class)?;
    let word = value.trim().to_ascii_lowercase();
    match (word.as_str(), word.parse::<Span>()) {
        ("true", _) => Some(DEFAULT_WAIT),
        ("false", _) => None,
        (_, Ok(wait)) => Some(wait.duration()),
        (_, Err(_)) => {
            let message = format!(
                "{} is {value:.40}, which is ignored; write \"true\", \"false\" or a duration like 5m",
                names::UNSTICK_RESIZE
            );
            plan.warn(
                subject.world,
                &subject.claim.meta,
                Cause::new(Reason::InvalidAnnotation, message),
            );
            None
        }
    }
}

fn mount_pod<'a>(subject: &Subject<'a>) -> Option<&'a Pod> {
    subject.world.pod(&subject.claim.meta.key.sibling(&objects::mount_pod_name(subject.claim)))
}

/// Returns a cause only when it gives up.
pub(super) fn mount(subject: &Subject, wait: Duration, plan: &mut Plan) -> Option<Cause> {
    let Subject { world, claim, now, .. } = *subject;
    if mount_pod(subject).is_some()
        || !restart::has_waited(subject, ClaimState::Dangling, wait, plan)
    {
        return None;
    }
    let before = restart::tries(claim);
    let tried = before.as_ref().map_or(0, |restart| restart.tries);
    if tried >= restart::TRY_LIMIT {
        let message = format!(
            "mounting the claim {tried} times did not finish its resize; read its driver's log, then remove the annotation {} to try again",
            names::RESTART
        );
        return Some(Cause::new(Reason::TriesExhausted, message));
    }
    // The owner's own pod may be a step ahead of the cache.
    plan.confirm(Check::NoUnscheduledPod(claim.meta.key.clone()));
    let pod = objects::mount_pod(claim, &world.install.image, &taints(subject), MOUNT_DEADLINE);
    plan.push(Effect::Create(Kind::Pod, pod));
    let restart = Restart {
        size: claim.request,
        tries: tried + 1,
        deadline: Time(after(now, MOUNT_DEADLINE)),
        pods: Vec::new(),
        workloads: before.map(|restart| restart.workloads).unwrap_or_default(),
    };
    plan.push(restart::record(claim, Some(&restart)));
    let message = format!(
        "pod {} mounts the claim so that kubelet finishes its resize",
        objects::mount_pod_name(claim)
    );
    plan.tell(&claim.meta, Reason::MountPodCreated, message);
    None
}

/// The taints of the live nodes that can mount the volume.
fn taints<'a>(subject: &Subject<'a>) -> Vec<&'a Taint> {
    let affinity = subject.pv.and_then(|pv| pv.node_affinity.as_ref());
    let nodes = subject.world.nodes().filter(|node| {
        node.not_ready_since.is_none()
            && affinity.is_none_or(|terms| selector::matches_node(terms, node))
    });
    let mut taints: Vec<&Taint> = nodes.flat_map(|node| &node.taints).collect();
    taints.sort_by_key(|taint| (&taint.key, &taint.effect));
    taints.dedup_by_key(|taint| (taint.key.clone(), taint.effect.clone()));
    taints
}

/// The mount pod goes when its work is done, its time is up, or any other pod names the claim.
pub(super) fn remove_mount_pod(subject: &Subject, verdict: Option<&Verdict>, plan: &mut Plan) {
    let Some(pod) = mount_pod(subject).filter(|pod| !pod.meta.terminating) else { return };
    let needed = verdict.is_some_and(|verdict| verdict.cause.reason == Reason::ResizeNeedsPod);
    // kubelet's own deadline never starts for a pod that is not scheduled.
    let late = restart::tries(subject.claim)
        .is_some_and(|r| r.pods.is_empty() && plan.reached(r.deadline.0, subject.now));
    if pod.finished || !needed || late {
        plan.effects.insert(0, Effect::Delete(pod.meta.target()));
    }
}
