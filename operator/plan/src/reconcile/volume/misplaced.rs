//! Pods that were bound to a node before their claim's PV was replaced by one on another node.
//!
//! They can never start, and a pod's node cannot change. So they are recreated, whatever
//! `resize.restartPods` says.

use std::time::Duration;

use localpool_api::{Cause, Reason};

use crate::{
    effect::{Check, Effect, Plan},
    model::{Binding, Clock, Owner, Pod, Pv, VolumeCopy, World, admission_advice, after},
    procedure::rebind::{Rebind, RebindStage, pod_dry_run},
};

/// For this long the scheduler may still go by the old PV.
const SCHEDULER_LAG: Duration = Duration::from_secs(2);

/// The misplaced pods that may be deleted. Each of the others gets a warning.
pub(super) fn pods<'a>(
    world: &'a World,
    pv: &Pv,
    copy: &VolumeCopy,
    clock: &Clock,
    plan: &mut Plan,
) -> Vec<&'a Pod> {
    let claim = world.claim_of(copy).filter(|claim| {
        claim.binding == Binding::Bound
            && claim.volume.as_ref() == Some(&pv.name)
            && !claim.meta.terminating
    });
    let Some(claim) = claim else { return Vec::new() };
    let mut misplaced = Vec::new();
    for pod in world.pods_of(claim).into_iter().filter(|pod| !pod.started && !pod.meta.terminating)
    {
        let Some(node) = pod.node.as_ref().filter(|node| **node != copy.spec.node) else {
            continue;
        };
        let Some(objection) = objection(world, pv, pod, clock, plan) else {
            misplaced.push(pod);
            continue;
        };
        let message = format!(
            "pod {} cannot start on {node}, since claim {} is on {}, and it is not recreated: {objection}",
            pod.meta.name(),
            claim.meta.name(),
            copy.spec.node
        );
        plan.warn(world, &pod.meta, Cause::new(Reason::PodOnWrongNode, message));
    }
    misplaced
}

/// Why a pod on the wrong node may not be deleted, if there is a reason.
fn objection(world: &World, pv: &Pv, pod: &Pod, clock: &Clock, plan: &mut Plan) -> Option<String> {
    if pod.has_run {
        return Some("it has run there before; check what it wrote, then delete the pod".into());
    }
    if pod.created > after(pv.created, SCHEDULER_LAG) {
        // The scheduler would not have put it there, and its owner would do the same again.
        return Some("it asks for that node; create it without spec.nodeName".into());
    }
    if pod.ephemeral.contains(&pv.claim.name) {
        return Some(
            "the claim would be deleted with it; copy the data, then delete the pod, which also \
             deletes the claim"
                .into(),
        );
    }
    if let Some(finalizer) = &pod.foreign_finalizer {
        return Some(format!("another controller's finalizer {finalizer} must be removed first"));
    }
    let refusal = plan.retry_if_denied(world, &pod_dry_run(pod), clock)?;
    Some(format!("it could not be created again; {}", admission_advice(refusal)))
}

/// Deletes the pods. A bare one is saved first, and `recreate` brings it back.
pub(super) fn delete(world: &World, pv: &Pv, copy: &VolumeCopy, pods: &[&Pod], plan: &mut Plan) {
    for pod in pods {
        let checks = [Check::Present(pv.meta.target()), Check::PodWaiting(pod.meta.target())];
        if pod.owner == Owner::None {
            let rebind = Rebind::bare_pod(world, copy, pod.meta.name(), &pod.meta.uid);
            plan.effects.extend(rebind.next(checks));
            if rebind.stage() == RebindStage::Unsaved {
                return;
            }
        } else {
            plan.effects.extend(checks.map(Effect::Confirm));
            // No budget protects a Pending pod, but one does if the request is late and the pod has started.
            plan.push(Effect::Evict(pod.meta.target()));
        }
        let message = format!(
            "deleted pod {}, which had not started, so that it is created again on {} with claim {}",
            pod.meta.name(),
            copy.spec.node,
            pv.claim.name
        );
        plan.tell(&pod.meta, Reason::PodRecreated, message);
    }
}
