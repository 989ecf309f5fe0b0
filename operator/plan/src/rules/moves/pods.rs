//! Whether the pods of a move may be stopped, and could run on its target.

use std::{collections::BTreeSet, time::Duration};

use localpool_api::{Cause, NodeName, Reason, RestartPods};

use crate::{
    model::{
        AdmissionRequest, Binding, Clock, Node, Owner, Pin, Pod, World, admission_advice, after,
    },
    rules::{budget, fit, selector},
};

/// Another pod of the workload that is not Ready holds a move up for this long after its creation.
const STARTING_PATIENCE: Duration = Duration::from_secs(300);

/// The pods that have a node and that nobody has begun to delete.
pub fn in_the_way<'a>(pods: &[&'a Pod]) -> Vec<&'a Pod> {
    pods.iter().copied().filter(|pod| pod.node.is_some() && !pod.meta.terminating).collect()
}

/// The UIDs of the pods' owners.
pub fn workloads(pods: &[&Pod]) -> BTreeSet<String> {
    let owners = pods.iter().filter_map(|pod| match &pod.owner {
        Owner::Controller(uid) => Some(uid.clone()),
        Owner::None | Owner::Job => None,
    });
    owners.collect()
}

/// Fails unless `policy` would let each pod be stopped, and each could come back on `target`. Under
/// Never that is left to whoever stops them.
pub fn check_replaceable(
    world: &World,
    pods: &[&Pod],
    policy: RestartPods,
    target: &NodeName,
) -> Result<(), Cause> {
    pods.iter().try_for_each(|pod| check_has_claims(world, pod))?;
    for pod in in_the_way(pods) {
        let pin = pod.pin.filter(|_| pod.node.as_ref() != Some(target));
        let denial = world.denial(&pod.meta.uid, AdmissionRequest::Recreate);
        let is_running = !pod.is_waiting();
        let objection = match (&pod.owner, pin) {
            (_, Some(Pin::DaemonSet)) => {
                "belongs to a DaemonSet, which keeps it on its node".into()
            }
            (_, Some(Pin::NodeName)) => "asks for its node with spec.nodeName".into(),
            _ if policy == RestartPods::Never && is_running => continue,
            (Owner::Job, _) if is_running => {
                "runs to completion, and an eviction would lose its work".into()
            }
            (Owner::None, _) if is_running && policy != RestartPods::Any => {
                "has no controller to replace it, and only restartPods: Any recreates such pods"
                    .into()
            }
            _ if let Some(finalizer) = &pod.foreign_finalizer => {
                format!("has another controller's finalizer {finalizer}")
            }
            (Owner::None, _) if let Some(denial) = denial => {
                format!("could not be created again; {}", admission_advice(&denial.message))
            }
            _ => continue,
        };
        let message =
            format!("the move waits for pod {} to end, since it {objection}", pod.meta.key);
        return Err(Cause::new(Reason::RestartNotAllowed, message));
    }
    Ok(())
}

/// Fails if one of the pod's claims would keep it, or its replacement, off every node.
fn check_has_claims(world: &World, pod: &Pod) -> Result<(), Cause> {
    let keys = pod.claim_keys().filter(|key| !pod.ephemeral.contains(&key.name));
    for key in keys.filter(|_| !pod.meta.terminating) {
        let problem = match world.claim(&key) {
            None => "does not exist",
            Some(claim) if claim.meta.terminating => "is being deleted",
            // A move takes its own claims' PVs away for a moment.
            Some(claim) if world.pool_move_of(&claim.volume_name()).is_some() => continue,
            Some(claim) if claim.volume.is_some() && claim.binding != Binding::Bound => {
                "is not bound to its PV"
            }
            Some(claim) if claim.mark().is_some_and(|(_, why)| why == Reason::OrphanHoldsName) => {
                "gets no volume while an orphan holds the data of an earlier claim of that name"
            }
            Some(_) => continue,
        };
        let message = format!(
            "pod {} could not run on any node, since its claim {key} {problem}; fix that claim, or \
             delete the pod",
            pod.meta.key
        );
        return Err(Cause::new(Reason::UnknownClaim, message));
    }
    Ok(())
}

/// Fails unless all of the pods may be evicted now, and would be replaced at once.
pub fn check_evictable(world: &World, pods: &[&Pod], policy: RestartPods) -> Result<(), Cause> {
    let pods = in_the_way(pods);
    if policy == RestartPods::Never
        && let Some(pod) = pods.iter().find(|pod| !pod.is_waiting())
    {
        let message = format!(
            "restartPods is Never, so the move goes on copying until pod {} is stopped",
            pod.meta.key
        );
        return Err(Cause::new(Reason::WaitingForPods, message));
    }
    if let Some((budget, needed)) = budget::exceeded(world, &pods) {
        let message = format!(
            "PodDisruptionBudget {} allows {} evictions, and the move needs {needed} at once",
            budget.meta.name(),
            budget.allowed
        );
        return Err(Cause::new(Reason::DisruptionBudget, message));
    }
    for pod in pods.iter().filter(|pod| !pod.is_waiting()) {
        if let [one, other, ..] = budget::covering(world, pod)[..] {
            let message = format!(
                "Kubernetes evicts no pod that two budgets cover, and PodDisruptionBudgets {} and {} both cover pod {}",
                one.meta.name(),
                other.meta.name(),
                pod.meta.key
            );
            return Err(Cause::new(Reason::DisruptionBudget, message));
        }
        if let Some(lower) = unready_lower_ordinal(world, pod, &pods) {
            let message = format!(
                "pod {} is not evicted while {lower} is not Ready, since its StatefulSet would not replace it",
                pod.meta.key
            );
            return Err(Cause::new(Reason::WaitingForPods, message));
        }
    }
    Ok(())
}

/// A pod that an ordered StatefulSet would wait for, before it replaces `pod`.
fn unready_lower_ordinal(world: &World, pod: &Pod, moving: &[&Pod]) -> Option<String> {
    let (set, ordinal) = pod.meta.name().rsplit_once('-')?;
    let set = world.stateful_set(&pod.meta.key.sibling(set))?;
    if !set.is_ordered || pod.owner != Owner::Controller(set.meta.uid.clone()) {
        return None;
    }
    let mut lower =
        (set.first_ordinal..ordinal.parse().ok()?).map(|it| format!("{}-{it}", set.meta.name()));
    lower.find(|name| {
        let other = world.pod(&pod.meta.key.sibling(name));
        other.is_none_or(|it| (!it.ready || it.meta.terminating) && !moving.contains(&it))
    })
}

/// Fails while another pod of the same workload is starting, as after its own move. Two replicas
/// would otherwise be down at once.
pub fn check_workload_is_calm(world: &World, pods: &[&Pod], clock: &Clock) -> Result<(), Cause> {
    for pod in in_the_way(pods).into_iter().filter(|pod| pod.ready && pod.owner != Owner::None) {
        let starting = world.pods_in(&pod.meta.key.namespace).find(|other| {
            other.owner == pod.owner
                && !other.ready
                && !other.finished
                && !pods.contains(other)
                && !clock.reached(after(other.created, STARTING_PATIENCE))
        });
        if let Some(other) = starting {
            let message = format!("pod {} of the same workload is not Ready yet", other.meta.key);
            return Err(Cause::new(Reason::WaitingForTurn, message));
        }
    }
    Ok(())
}

/// What would keep the pods' replacements off the node. Messages follow the node's name.
pub fn obstacle_on(world: &World, pods: &[&Pod], node: &Node) -> Option<Cause> {
    let staying: Vec<&Pod> = pods.iter().copied().filter(|pod| !pod.meta.terminating).collect();
    let arriving: Vec<&Pod> =
        staying.iter().copied().filter(|pod| pod.node.as_ref() != Some(&node.name)).collect();
    (staying.iter().find_map(|pod| fit::permanent_obstacle(pod, node)))
        .or_else(|| fit::shortage_for_all(world, &arriving, node))
        .or_else(|| arriving.iter().find_map(|pod| anti_affinity(world, pod, pods, node)))
}

/// A pod of the same namespace that `pod` may not be near, or that may not be near `pod`.
fn anti_affinity(world: &World, pod: &Pod, moving: &[&Pod], node: &Node) -> Option<Cause> {
    let repels = |one: &Pod, other: &Pod, other_node: &Node| {
        one.anti_affinity.iter().any(|(selector, key)| {
            node.labels.get(key).is_some_and(|value| other_node.labels.get(key) == Some(value))
                && selector::matches_labels(selector, &other.labels)
        })
    };
    let rival = world.pods_in(&pod.meta.key.namespace).find(|other| {
        let on = other.node.as_ref().and_then(|name| world.node(name));
        on.is_some_and(|on| repels(pod, other, on) || repels(other, pod, on))
            && !other.finished
            && !moving.contains(other)
    })?;
    let message =
        format!("is too near pod {} for the anti-affinity of pod {}", rival.meta.key, pod.meta.key);
    Some(Cause::new(Reason::Unschedulable, message))
}
