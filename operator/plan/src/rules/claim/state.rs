//! A claim's state. The first that matches wins, so a new state goes into [`classify`] by its rank.

use localpool_api::{Cause, ClaimState, Reason};

use super::{degraded, facts::ClaimFacts, moving, stranded};
use crate::{
    model::{Binding, salvage_advice},
    rules::{lineage::data_of, request},
};

/// A claim's state, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: ClaimState,
    pub cause: Cause,
}

pub(super) fn classify(facts: &ClaimFacts) -> Verdict {
    let ClaimFacts { claim, pods, .. } = facts;
    let verdict =
        |state, reason, message: String| Verdict { state, cause: Cause::new(reason, message) };
    let (request, storage, capacity) =
        (facts.wanted_size(), facts.size_of_storage(), claim.capacity);

    if let Some(error) = facts.decoding_error() {
        let message = format!(
            "the claim is left alone, since this release cannot read its PoolVolume ({error}); if a later release wrote that, upgrade localpool"
        );
        let state = match claim.binding {
            Binding::Pending => ClaimState::Pending,
            Binding::Bound => ClaimState::Degraded,
            Binding::Lost => ClaimState::Lost,
        };
        verdict(state, Reason::Undecodable, message)
    } else if let Some(cause) = moving::cause(facts) {
        Verdict { state: ClaimState::Moving, cause }
    } else if let Some(cause) = lost(facts) {
        Verdict { state: ClaimState::Lost, cause }
    } else if claim.binding != Binding::Bound {
        let reason =
            if pods.is_empty() { Reason::WaitingForConsumer } else { Reason::WaitingForVolume };
        verdict(ClaimState::Pending, reason, "the claim is not bound".into())
    } else if let Some(cause) = stranded::cause(facts) {
        Verdict { state: ClaimState::Stranded, cause }
    } else if claim.fs_resize_pending() && pods.is_empty() {
        let message =
            format!("the filesystem grows to {storage} when a pod mounts it, and none does");
        verdict(ClaimState::Dangling, Reason::ResizeNeedsPod, message)
    } else if claim.fs_resize_pending() {
        let message = format!("the storage has grown to {storage}, and the filesystem has not");
        verdict(ClaimState::FsResizePending, Reason::WaitingForKubelet, message)
    } else if request > capacity || claim.condition("Resizing").is_some() {
        match claim.is_infeasible() {
            true => {
                let message =
                    format!("growing from {capacity} to {request} was refused; lower the request");
                verdict(ClaimState::Resizing, Reason::Infeasible, message)
            }
            // Nothing grows on a disk that hangs.
            false if let Some(cause) = degraded::sick_disk(facts) => {
                Verdict { state: ClaimState::Resizing, cause }
            }
            false => {
                let message =
                    format!("growing from {capacity} to {}", request.max(claim.allocated));
                verdict(ClaimState::Resizing, Reason::Growing, message)
            }
        }
    } else if let Some(cause) = degraded::cause(facts) {
        Verdict { state: ClaimState::Degraded, cause }
    } else if pods.is_empty() {
        verdict(ClaimState::Dangling, Reason::Idle, format!("no pod uses {}", describe(facts)))
    } else {
        verdict(ClaimState::Healthy, Reason::InUse, format!("a pod uses {}", describe(facts)))
    }
}

fn describe(facts: &ClaimFacts) -> String {
    let Some(copy) = facts.copy else {
        return format!("the volume of {}", facts.claim.capacity);
    };
    let (record, claim) = (&copy.spec.volume, facts.claim);
    let smallest = request::rounded(record.backend, record.fs_type, claim.request);
    let rounded =
        match claim.capacity == smallest && smallest > claim.request && record.fs_type.is_some() {
            true => {
                format!(" (rounded up from {} to a size that its filesystem allows)", claim.request)
            }
            false => String::new(),
        };
    let (kind, node) = (record.volume_type, &copy.spec.node);
    format!("the {kind} volume of {}{rounded} at {node}:{}", claim.capacity, record.location())
}

/// Why the claim's data cannot be reached, if it cannot.
fn lost(facts: &ClaimFacts) -> Option<Cause> {
    let ClaimFacts { world, claim, .. } = facts;
    if claim.binding == Binding::Lost {
        let way_out = match facts.copy {
            Some(copy) => format!(
                "; its data is still at {}:{}, and `kubectl localpool restore {}` brings the PV back",
                copy.spec.node,
                copy.spec.volume.location(),
                copy.name
            ),
            None => String::new(),
        };
        let message = format!("PV {} is gone{way_out}", claim.volume_name());
        return Some(Cause::new(Reason::VolumeGone, message));
    }
    if claim.binding != Binding::Bound {
        return None;
    }
    // Its PoolVolume may be missing for a moment.
    let node = facts
        .copy
        .map(|copy| &copy.spec.node)
        .or(facts.pv.and_then(data_of).map(|(node, _)| node))?;
    if world.node(node).is_none() {
        let volume = claim.volume_name();
        let moved = world.pool_move_of(&volume).and_then(|it| it.volume(&volume));
        let target = moved.map(|it| &it.target).filter(|target| target.node != *node);
        let salvage = target.map(|it| format!("; {}", salvage_advice(it))).unwrap_or_default();
        let message = format!(
            "{node}, which holds the volume, has been deleted; it is intact if the node rejoins \
             with its disks, or else `kubectl localpool release {node}` starts its workloads on \
             empty volumes, without that data{salvage}"
        );
        return Some(Cause::new(Reason::NodeDeleted, message));
    }
    let fault = facts.copy?.why_unavailable()?;
    Some(Cause::new(fault.reason, format!("on {node}: {}", fault.message)))
}
