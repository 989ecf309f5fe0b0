//! Asks the agent to grow a volume, and reports through Kubernetes' own claim status protocol.

use k8s_openapi::{
    api::core::v1::PersistentVolumeClaimCondition, apimachinery::pkg::apis::meta::v1::Time,
};
use localpool_api::{Bytes, Reason, VolumeRecord, names};
use serde_json::json;

use crate::{
    effect::{Effect, Part, Plan, transition},
    model::Memo,
    rules::{
        claim::{facts::ClaimFacts, growth::Growth},
        request::rounded,
    },
};

const CONDITIONS: [&str; 4] =
    ["Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError"];

pub(super) fn plan(facts: &ClaimFacts, growth: &Growth, plan: &mut Plan) {
    let (Growth::Unasked(size), Some(copy)) = (growth, facts.copy) else {
        raise_pv(facts, growth, plan);
        return report(facts, growth, plan);
    };
    let grown = VolumeRecord { size: *size, ..copy.spec.volume.clone() };
    plan.remember(Memo::Promise(copy.name.clone(), copy.spec.node.clone(), Box::new(grown)));
    if copy.status.as_ref().is_some_and(|status| *size > status.size) {
        report(facts, growth, plan);
    }
    plan.effects.extend(transition::resize(copy, *size));
}

/// Raises the PV's capacity once the storage has grown.
fn raise_pv(facts: &ClaimFacts, growth: &Growth, plan: &mut Plan) {
    if let (Growth::NeedsUnmount(size) | Growth::Finished(size), Some(pv)) = (growth, facts.pv)
        && pv.capacity < *size
    {
        let patch = json!({ "spec": { "capacity": { "storage": size } } });
        plan.push(Effect::Merge(pv.meta.target(), Part::Object, patch));
    }
}

/// Writes the claim's status, unless it shows this already.
pub(super) fn report(facts: &ClaimFacts, growth: &Growth, plan: &mut Plan) {
    let claim = facts.claim;
    let (condition, resize_status, allocated) = match growth {
        Growth::Unasked(size) | Growth::InProgress(size) => {
            (Some("Resizing"), Some("ControllerResizeInProgress"), Some(size))
        }
        // No `Resizing=True` is left: database operators wait on it.
        Growth::Refused(_) => {
            (Some("ControllerResizeError"), Some("ControllerResizeInfeasible"), None)
        }
        Growth::NeedsUnmount(size) => {
            (Some("FileSystemResizePending"), Some("NodeResizePending"), Some(size))
        }
        Growth::Finished(size) => (None, None, Some(size)),
    };
    let is_about_resizing =
        |it: &PersistentVolumeClaimCondition| CONDITIONS.contains(&it.type_.as_str());
    let has_resize_status = claim.resize_status.as_deref() == resize_status;
    let is_shown = match growth {
        Growth::Unasked(size) | Growth::InProgress(size) => {
            claim.allocated == *size && has_resize_status
        }
        Growth::Refused(_) => has_resize_status,
        // kubelet adds to this status when it tries the volume; that is not undone.
        Growth::NeedsUnmount(_) => claim.fs_resize_pending(),
        Growth::Finished(size) => {
            // A quota counts a volume that began above its request only by this field.
            let is_uncounted = (claim.is_copied() || claim.annotation(names::GROWN_TO).is_some())
                && claim.request.max(claim.allocated) < *size
                && !is_only_rounded(facts, *size);
            claim.capacity >= *size
                && !claim.conditions.iter().any(is_about_resizing)
                && !is_uncounted
        }
    };
    if is_shown {
        return;
    }

    let added = condition.map(|type_| PersistentVolumeClaimCondition {
        type_: type_.into(),
        status: "True".into(),
        last_transition_time: Some(Time(facts.clock.now)),
        message: if let Growth::Refused(cause) = growth {
            Some(cause.message.clone())
        } else {
            None
        },
        ..PersistentVolumeClaimCondition::default()
    });
    let others = claim.conditions.iter().filter(|it| !is_about_resizing(it)).cloned();
    let mut status = json!({
        "conditions": others.chain(added).collect::<Vec<_>>(),
        "allocatedResourceStatuses": resize_status.map(|status| json!({ "storage": status })),
    });
    if let Some(size) = allocated {
        status["allocatedResources"] = json!({ "storage": size });
    }
    if let Growth::Finished(size) = growth {
        status["capacity"] = json!({ "storage": size });
    }
    plan.push(Effect::Merge(claim.meta.unchanged(), Part::Status, json!({ "status": status })));
    if let Growth::Finished(size) = growth
        && *size > claim.capacity
    {
        plan.tell(&claim.meta, Reason::Resized, format!("grew from {} to {size}", claim.capacity));
    }
}

/// Whether `size` is what the backend makes of the claim's request.
fn is_only_rounded(facts: &ClaimFacts, size: Bytes) -> bool {
    let record = facts.copy.map(|copy| &copy.spec.volume);
    record.is_some_and(|it| rounded(it.backend, it.fs_type, facts.claim.request) == size)
}
