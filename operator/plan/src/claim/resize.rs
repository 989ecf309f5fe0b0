//! Grows one of our volumes, and reports through Kubernetes' own claim status protocol.

use k8s_openapi::{
    api::core::v1::PersistentVolumeClaimCondition, apimachinery::pkg::apis::meta::v1::Time,
};
use localpool_api::{Bytes, Cause, Intent, Phase, Reason};
use serde_json::json;

use super::Subject;
use crate::{Effect, Part, Plan, offer, request::rounded, view::Volume, world::Note};

const CONDITIONS: [&str; 4] =
    ["Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError"];

enum Stage<'a> {
    InProgress(Bytes),
    /// No `Resizing=True` is left: database operators wait on it.
    Refused(&'a Cause),
    NeedsUnmount(Bytes),
    Finished(Bytes),
}

/// Returns why the claim is not at its size, if it is not.
pub(super) fn plan(subject: &Subject, plan: &mut Plan) -> Option<Cause> {
    let claim = subject.claim;
    let volume = subject.volume.filter(|volume| volume.spec.intent == Intent::Keep)?;
    let status =
        volume.status.as_ref().filter(|s| matches!(s.phase, Phase::Ready | Phase::Used))?;
    let (record, node) = (&volume.spec.volume, &volume.spec.node);
    let storage = status.growth.as_ref().map_or(status.size, |growth| growth.storage);
    let wanted = match claim.request > status.size {
        true => rounded(record.backend, record.fs_type, claim.request).max(storage),
        false => storage,
    };
    let refused = |reason, why: &str| {
        let capacity = claim.capacity;
        Cause::new(reason, format!("cannot grow from {capacity} to {wanted}: {why}"))
    };
    let no_room = |why: &str| {
        refused(Reason::Infeasible, &format!("{node} {why}; lower the request, or free some room"))
    };

    if wanted != record.size {
        if let Err(cause) = admit(subject, volume, wanted) {
            let cause = no_room(&cause.message);
            report(subject, Stage::Refused(&cause), plan);
            return Some(cause);
        }
        let mut grown = record.clone();
        grown.size = wanted;
        plan.remember(Note::Promise(volume.meta.name().into(), node.clone(), Box::new(grown)));
        if wanted > status.size {
            report(subject, Stage::InProgress(wanted), plan);
        }
        plan.effects.extend(volume.edit(|spec| spec.volume.size = wanted));
        return None;
    }
    match status.growth.as_ref().filter(|growth| growth.target == wanted).map(|g| &g.fault) {
        Some(Some(fault)) => {
            let cause = match fault.reason {
                Reason::NoRoom => no_room(&fault.message),
                _ => refused(Reason::GrowthFailed, &fault.message),
            };
            report(subject, Stage::Refused(&cause), plan);
            return Some(cause);
        }
        Some(None) => report(subject, Stage::NeedsUnmount(wanted), plan),
        None if status.size >= wanted => report(subject, Stage::Finished(status.size), plan),
        None => report(subject, Stage::InProgress(wanted), plan),
    }
    None
}

fn admit(subject: &Subject, volume: &Volume, wanted: Bytes) -> Result<(), Cause> {
    let record = &volume.spec.volume;
    // Without a report there is nothing to check against, and the agent checks in any case.
    offer::ledger(subject.world, &volume.spec.node)
        .map_or(Ok(()), |ledger| ledger.admit_growth(record, wanted - volume.promised()))
}

fn report(subject: &Subject, stage: Stage, plan: &mut Plan) {
    let Subject { claim, now, .. } = *subject;
    let (types, resize_status, size): (&[&str], _, _) = match stage {
        Stage::InProgress(size) => (&["Resizing"], Some("ControllerResizeInProgress"), Some(size)),
        Stage::Refused(_) => (&["ControllerResizeError"], Some("ControllerResizeInfeasible"), None),
        Stage::NeedsUnmount(size) => {
            (&["FileSystemResizePending"], Some("NodeResizePending"), Some(size))
        }
        Stage::Finished(size) => (&[], None, Some(size)),
    };
    if let (Stage::NeedsUnmount(size) | Stage::Finished(size), Some(pv)) = (&stage, subject.pv)
        && pv.capacity < *size
    {
        let patch = json!({ "spec": { "capacity": { "storage": size } } });
        plan.push(Effect::Merge(pv.meta.target(), Part::Object, patch));
    }

    let ours = |found: &&PersistentVolumeClaimCondition| CONDITIONS.contains(&found.type_.as_str());
    let shown = match stage {
        // kubelet adds to this stage when it tries the volume; that is not undone.
        Stage::NeedsUnmount(_) => claim.fs_resize_pending(),
        Stage::Finished(size) => {
            claim.capacity >= size && !claim.conditions.iter().any(|c| ours(&c))
        }
        Stage::InProgress(size) => {
            claim.allocated == size && claim.resize_status.as_deref() == resize_status
        }
        Stage::Refused(_) => claim.resize_status.as_deref() == resize_status,
    };
    if shown {
        return;
    }
    let added = types.iter().map(|type_| PersistentVolumeClaimCondition {
        type_: (*type_).into(),
        status: "True".into(),
        last_transition_time: Some(Time(now)),
        message: if let Stage::Refused(cause) = stage { Some(cause.message.clone()) } else { None },
        ..PersistentVolumeClaimCondition::default()
    });
    let conditions: Vec<_> =
        claim.conditions.iter().filter(|c| !ours(c)).cloned().chain(added).collect();
    let mut status = json!({
        "conditions": conditions,
        "allocatedResourceStatuses": resize_status.map(|status| json!({ "storage": status })),
    });
    if let Some(size) = size {
        status["allocatedResources"] = json!({ "storage": size });
    }
    if let Stage::Finished(size) = stage {
        status["capacity"] = json!({ "storage": size });
    }
    plan.push(Effect::Merge(claim.meta.unchanged(), Part::Status, json!({ "status": status })));
    if let Stage::Finished(size) = stage
        && size > claim.capacity
    {
        plan.tell(&claim.meta, Reason::Resized, format!("grew from {} to {size}", claim.capacity));
    }
}
