//! Whether a claim's pods may be evicted, so that its filesystem can grow.

use localpool_api::{Cause, Reason, RestartPods};

use super::facts::ClaimFacts;
use crate::{
    model::{AdmissionRequest, Owner, Pod, World, admission_advice},
    rules::{budget, fit},
};

/// Fails unless each pod would really go, and could come back as far as dry runs have shown.
pub(super) fn may_delete(world: &World, pods: &[&Pod]) -> Result<(), Cause> {
    for pod in pods {
        let name = pod.meta.name();
        let message = if let Some(finalizer) = &pod.foreign_finalizer {
            format!(
                "the filesystem grows once pod {name} is stopped; it is not evicted until another controller's finalizer {finalizer} is gone"
            )
        } else if let Some(denial) = world.denial(&pod.meta.uid, AdmissionRequest::Recreate) {
            format!(
                "the filesystem grows once pod {name} is stopped; it could not be created again, so stop it yourself, or {}",
                admission_advice(&denial.message)
            )
        } else {
            continue;
        };
        return Err(Cause::new(Reason::RestartNotAllowed, message));
    }
    Ok(())
}

/// Fails unless the pool's policy and the disruption budgets allow evicting all of the pods at once.
/// With one of them left, the replacements could not mount, and would block its eviction.
pub(super) fn may_evict(facts: &ClaimFacts, pods: &[&Pod]) -> Result<(), Cause> {
    let ClaimFacts { world, claim, .. } = *facts;
    let policy = match facts.copy {
        Some(_) => facts.pool().map_or(RestartPods::Never, |pool| pool.spec.resize.restart_pods),
        None => RestartPods::Owned,
    };
    for pod in pods {
        let name = pod.meta.name();
        let objection = match (&pod.owner, policy) {
            _ if pod.ephemeral.iter().any(|own| own == claim.meta.name()) => {
                Some("would take this ephemeral volume with it")
            }
            (Owner::Job, _) => Some("runs to completion, and an eviction would lose its work"),
            (_, RestartPods::Never) => {
                Some("is left alone, as the pool's resize.restartPods is Never")
            }
            (Owner::None, RestartPods::Owned) => Some(
                "has no controller to replace it, and only resize.restartPods: Any recreates such pods",
            ),
            _ => None,
        };
        if let Some(objection) = objection {
            let message =
                format!("the filesystem grows once pod {name} is stopped; it {objection}");
            return Err(Cause::new(Reason::RestartNotAllowed, message));
        }
        let node = pod.node.as_ref().and_then(|node| world.node(node));
        if let Some((node, obstacle)) =
            node.and_then(|node| Some((node, fit::permanent_obstacle(pod, node)?)))
        {
            let message = format!(
                "pod {name} is not evicted, since it could not return: {} {}",
                node.name, obstacle.message
            );
            return Err(Cause::new(obstacle.reason, message));
        }
    }
    budget::exceeded(world, pods).map_or(Ok(()), |(budget, needed)| {
        let message = format!(
            "PodDisruptionBudget {} allows {} evictions, and the filesystem needs {needed} to grow",
            budget.meta.name(),
            budget.allowed
        );
        Err(Cause::new(Reason::DisruptionBudget, message))
    })
}
