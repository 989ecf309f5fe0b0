//! A claim's state: the first that matches.

use localpool_api::{Cause, ClaimState, Intent, Phase, Reason};

use super::{Subject, Verdict, stranded};
use crate::{Plan, view::Binding};

/// `plan` only learns when time changes the answer.
pub(super) fn classify(subject: &Subject, plan: &mut Plan) -> Verdict {
    let Subject { claim, pods, .. } = subject;
    let verdict =
        |state, reason, message: String| Verdict { state, cause: Cause::new(reason, message) };
    let (request, capacity) = (claim.request, claim.capacity);

    if let Some(cause) = lost(subject) {
        Verdict { state: ClaimState::Lost, cause }
    } else if claim.binding != Binding::Bound {
        let reason =
            if pods.is_empty() { Reason::WaitingForConsumer } else { Reason::WaitingForVolume };
        verdict(ClaimState::Pending, reason, "the claim is not bound".into())
    } else if let Some(cause) = stranded::cause(subject, plan) {
        Verdict { state: ClaimState::Stranded, cause }
    } else if claim.fs_resize_pending() && pods.is_empty() {
        let message =
            format!("the filesystem grows to {request} when a pod mounts it, and none does");
        verdict(ClaimState::Dangling, Reason::ResizeNeedsPod, message)
    } else if claim.fs_resize_pending() {
        let message = format!("the storage has grown to {request}, and the filesystem has not");
        verdict(ClaimState::FsResizePending, Reason::WaitingForKubelet, message)
    } else if request > capacity || claim.condition("Resizing").is_some() {
        match claim.resize_status.as_deref().is_some_and(|status| status.ends_with("Infeasible")) {
            true => {
                let message =
                    format!("growing from {capacity} to {request} was refused; lower the request");
                verdict(ClaimState::Resizing, Reason::Infeasible, message)
            }
            false => {
                let message = format!("growing from {capacity} to {request}");
                verdict(ClaimState::Resizing, Reason::Growing, message)
            }
        }
    } else if let Some(cause) = degraded(subject) {
        Verdict { state: ClaimState::Degraded, cause }
    } else if pods.is_empty() {
        verdict(ClaimState::Dangling, Reason::Idle, format!("no pod uses {}", describe(subject)))
    } else if let Some(held) = subject.volume.and_then(|volume| volume.status.as_ref()?.over_size) {
        let message = format!(
            "the volume holds {held}, more than its {capacity}, and the Directory backend enforces no size; raise the request or delete files"
        );
        verdict(ClaimState::Healthy, Reason::OverSize, message)
    } else {
        verdict(ClaimState::Healthy, Reason::InUse, format!("a pod uses {}", describe(subject)))
    }
}

fn describe(subject: &Subject) -> String {
    let Some(volume) = subject.volume else {
        return format!("the volume of {}", subject.claim.capacity);
    };
    let (record, claim) = (&volume.spec.volume, subject.claim);
    let rounded = match claim.capacity > claim.request && record.fs_type.is_some() {
        true => {
            format!(" (rounded up from {} to a size that its filesystem allows)", claim.request)
        }
        false => String::new(),
    };
    let (kind, node) = (record.volume_type, &volume.spec.node);
    format!("the {kind} volume of {}{rounded} at {node}:{}", claim.capacity, record.location())
}

/// The agent reports a sick disk as a fault of a volume that is otherwise ready.
fn degraded(subject: &Subject) -> Option<Cause> {
    let volume = subject.volume.filter(|volume| volume.spec.intent == Intent::Keep)?;
    let fault = volume.status.as_ref()?.fault.as_ref()?;
    (fault.reason != Reason::NotDeleted)
        .then(|| Cause::new(fault.reason, format!("on {}: {}", volume.spec.node, fault.message)))
}

fn lost(subject: &Subject) -> Option<Cause> {
    let Subject { world, claim, .. } = subject;
    if claim.binding == Binding::Lost {
        let way_out = match subject.volume {
            Some(volume) => format!(
                "; its data is still at {}:{}, and `kubectl localpool restore {}` brings the PV back",
                volume.spec.node,
                volume.spec.volume.location(),
                volume.meta.name()
            ),
            None => String::new(),
        };
        let message = format!("PV {} is gone{way_out}", claim.volume_name());
        return Some(Cause::new(Reason::VolumeGone, message));
    }
    let volume = subject.volume.filter(|_| claim.binding == Binding::Bound)?;
    let node = &volume.spec.node;
    if world.node(node).is_none() {
        let message = format!(
            "{node}, which holds the volume, has been deleted; it is intact if the node rejoins with its disks, or else `kubectl localpool release {node}` lets its workloads start afresh"
        );
        return Some(Cause::new(Reason::NodeDeleted, message));
    }
    let fault = volume.status.as_ref().filter(|s| s.phase == Phase::Unavailable)?.fault.as_ref()?;
    Some(Cause::new(fault.reason, format!("on {node}: {}", fault.message)))
}
