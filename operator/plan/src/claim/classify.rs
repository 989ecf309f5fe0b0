//! A claim's state: the first that matches.

use std::time::Duration;

use localpool_api::{Cause, ClaimState, Phase, Reason};

use super::{Subject, Verdict, pending_set};
use crate::{
    Plan, after, fit, offer,
    view::{Binding, Node, Pod},
};

/// Longer than a reboot, so that one strands nothing.
const LONG_NOT_READY: Duration = Duration::from_secs(120);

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
    } else if let Some(cause) = stranded(subject, plan) {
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

fn stranded(subject: &Subject, plan: &mut Plan) -> Option<Cause> {
    let node = subject.world.node(&subject.volume?.spec.node)?;
    let long_gone = (node.not_ready_since)
        .is_some_and(|since| plan.reached(after(since, LONG_NOT_READY), subject.now));
    let obstacle = if long_gone {
        Cause::new(Reason::NodeNotReady, "is NotReady")
    } else {
        // One pod that has a node, or could get one, and the claim is not stranded.
        let obstacles = subject.pods.iter().map(|pod| obstacle(subject, pod, node));
        obstacles.collect::<Option<Vec<Cause>>>()?.into_iter().next()?
    };
    let way_out = match obstacle.reason {
        Reason::NodeNotReady => "bring the node back",
        Reason::NodeCordoned => "uncordon it",
        Reason::NodeTainted => "remove the taint or tolerate it",
        Reason::NodeAffinity => "change the node's labels or the pod's affinity",
        Reason::InsufficientResources => {
            "lower the pod's requests, move other pods away, or raise its priority"
        }
        _ => "make way for the pod there",
    };
    let message = format!(
        "the volume is on {}, which {}; {way_out}, or delete the claim to start afresh without its data",
        node.name, obstacle.message
    );
    Some(Cause::new(obstacle.reason, message))
}

fn obstacle(subject: &Subject, pod: &Pod, node: &Node) -> Option<Cause> {
    let world = subject.world;
    // The scheduler has the last word: it may yet preempt, or be waiting for another claim.
    let refusal = pod.unschedulable.as_ref().filter(|_| pod.node.is_none());
    let unplaced = pending_set(world, pod, &node.name);
    let unplaced: Vec<_> = (unplaced.iter())
        .filter(|request| world.volume(&request.claim.volume_name()).is_none())
        .collect();
    if pod.node.is_none() && !unplaced.is_empty() {
        match offer::places(world, node, &unplaced, subject.now) {
            Err(cause)
                if matches!(cause.reason, Reason::NoRoom | Reason::NoSlot | Reason::NoPath) =>
            {
                let message = format!(
                    "{}, too little for the other claims of pod {}",
                    cause.message, pod.meta.key
                );
                return Some(Cause::new(cause.reason, message));
            }
            _ => {}
        }
    }
    let refusal = refusal?;
    fit::obstacle(world, pod, node).or_else(|| {
        let for_this_node = ["affinity rules", "topology spread", "free ports", "volume count"];
        for_this_node.iter().any(|words| refusal.contains(words)).then(|| {
            let message = format!("the scheduler refuses to pod {} ({refusal})", pod.meta.key);
            Cause::new(Reason::Unschedulable, message)
        })
    })
}
