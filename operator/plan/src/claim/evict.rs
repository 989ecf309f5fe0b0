//! Whether a claim's pods may be evicted, and the steps of doing so.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Cause, Reason, RestartPods};

use super::Subject;
use crate::{
    Check, Effect, Plan, Timestamp, admission, fit, selector,
    view::{Owner, Pod},
};

pub(super) fn needs_unmount(subject: &Subject) -> bool {
    let growth = subject.volume.and_then(|volume| volume.status.as_ref()?.growth.as_ref());
    growth.is_some_and(|growth| growth.fault.is_none())
}

pub(super) fn evict(
    subject: &Subject,
    pods: &[&Pod],
    deadline: Timestamp,
    plan: &mut Plan,
) -> Result<(), Cause> {
    if pods.is_empty() {
        return Ok(());
    }
    if let Err(cause) = may_delete(subject, pods, plan) {
        // The pods stay, so their volume must not hold off mounts.
        let lift = subject.volume.and_then(|it| it.edit(|spec| spec.hold_mounts_until = None));
        plan.effects.extend(lift);
        return Err(cause);
    }
    may_evict(subject, pods)?;
    if let Some(volume) = subject.volume {
        // The agent must hold new mounts before the first replacement can arrive.
        let hold = volume.edit(|spec| spec.hold_mounts_until = Some(Time(deadline)));
        let unsaved = (pods.iter()).find(|pod| {
            pod.owner == Owner::None && !volume.spec.saved_pods.contains_key(&pod.meta.uid)
        });
        let save = unsaved
            .map(|pod| Effect::Save { source: pod.meta.target(), volume: volume.meta.unchanged() });
        if let Some(step) = hold.or(save) {
            plan.push(step);
            return Ok(());
        }
        if volume.answer().is_none() || !needs_unmount(subject) {
            return Ok(());
        }
        if pods.iter().any(|pod| pod.owner == Owner::None) {
            plan.effects.extend(dry_runs(pods));
            // The copies must still be there.
            plan.confirm(Check::Present(volume.meta.unchanged()));
        }
    }
    for pod in pods {
        plan.push(Effect::Evict(pod.meta.target()));
        let message = format!(
            "evicted pod {} so that the filesystem of claim {} can grow to {}",
            pod.meta.name(),
            subject.claim.meta.name(),
            subject.claim.request
        );
        plan.tell(&subject.claim.meta, Reason::PodEvicted, message.clone());
        plan.tell(&pod.meta, Reason::PodEvicted, message);
    }
    Ok(())
}

/// One for each pod that localpool itself would have to create again.
pub(super) fn dry_runs(pods: &[&Pod]) -> impl Iterator<Item = Effect> {
    let bare = pods.iter().filter(|pod| pod.owner == Owner::None);
    bare.map(|pod| Effect::DryRun(pod.meta.target()))
}

/// Whether each pod would really go, and could come back as far as dry runs have shown.
pub(super) fn may_delete(subject: &Subject, pods: &[&Pod], plan: &mut Plan) -> Result<(), Cause> {
    for pod in pods {
        let (name, dry_run) = (pod.meta.name(), Effect::DryRun(pod.meta.target()));
        let message = if let Some(finalizer) = &pod.foreign_finalizer {
            format!(
                "the filesystem grows once pod {name} is stopped; it is not evicted until another controller's finalizer {finalizer} is gone"
            )
        } else if let Some(refusal) = plan.denial(subject.world, &dry_run, subject.now) {
            format!(
                "the filesystem grows once pod {name} is stopped; it could not be created again, so stop it yourself, or {}",
                admission::advice(refusal)
            )
        } else {
            continue;
        };
        return Err(Cause::new(Reason::RestartNotAllowed, message));
    }
    Ok(())
}

/// All of the pods or none: with one left, the held-off replacement would block its eviction.
pub(super) fn may_evict(subject: &Subject, pods: &[&Pod]) -> Result<(), Cause> {
    let Subject { world, claim, .. } = *subject;
    let policy = match subject.volume {
        Some(_) => subject.pool().map_or(RestartPods::Never, |pool| pool.spec.resize.restart_pods),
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
        if let Some((node, barrier)) = node.and_then(|node| Some((node, fit::barrier(pod, node)?)))
        {
            let message = format!(
                "pod {name} is not evicted, since it could not return: {} {}",
                node.name, barrier.message
            );
            return Err(Cause::new(barrier.reason, message));
        }
    }
    for budget in world.budgets_in(&claim.meta.key.namespace) {
        let selects = |pod: &&&Pod| {
            pod.started
                && budget
                    .selector
                    .as_ref()
                    .is_some_and(|s| selector::matches_labels(s, &pod.labels))
        };
        let needed =
            pods.iter().filter(selects).filter(|pod| pod.ready || !budget.allows_unready).count();
        if needed > budget.allowed {
            let message = format!(
                "PodDisruptionBudget {} allows {} evictions, and the filesystem needs {needed} to grow",
                budget.meta.name(),
                budget.allowed
            );
            return Err(Cause::new(Reason::DisruptionBudget, message));
        }
    }
    Ok(())
}
