//! The steps that `restore` and `adopt` share.

use localpool_api::{Cause, Reason, VolumeRecord, names};
use serde_json::{Value, json};

use super::planner::RepairStep;
use crate::{
    effect::{Effect, transition},
    model::{ActiveCopy, Binding, Claim, CopyName, Pv, VolumeCopy, VolumeName, World},
};

/// Fails if removing the PV by force would cut another controller's work short.
pub(super) fn check_pv_finalizers(pv: &Pv) -> Result<(), String> {
    pv.foreign_finalizer().map_or(Ok(()), |other| {
        Err(format!(
            "PV {} has another controller's finalizer, {other}; let that controller finish, or remove its finalizer",
            pv.name
        ))
    })
}

/// The message for a refused effect, which for a dry run says that nothing has changed.
pub(super) fn explain_pv_refusal(name: &VolumeName, effect: &Effect, refusal: &str) -> String {
    match effect {
        Effect::DryRun(..) | Effect::DryRunNew(..) => format!(
            "PV {name} is left as it is, since the API server would refuse the new one: {refusal}"
        ),
        _ => refusal.into(),
    }
}

/// The claim that a record describes, for this volume only.
pub(super) fn claim_for(record: &VolumeRecord, volume: &VolumeName) -> Value {
    // It asks for what it did before the volume grew by itself, so that its manifest in git still applies.
    let request = record.claim.request.filter(|request| *request < record.size);
    let mut annotations = record.claim.annotations.clone();
    annotations.extend(request.map(|_| (names::GROWN_TO.into(), record.size.into())));
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "namespace": record.claim.namespace,
            "name": record.claim.name,
            "labels": record.claim.labels,
            "annotations": annotations,
        },
        "spec": {
            "storageClassName": record.storage_class,
            "accessModes": record.claim.access_modes,
            "volumeMode": if record.is_block() { "Block" } else { "Filesystem" },
            "resources": { "requests": { "storage": request.unwrap_or(record.size) } },
            "volumeName": volume,
        },
    })
}

pub(super) enum Holding<'a> {
    /// The agent holds the directory, so a PV may name it.
    Held(&'a VolumeCopy),
    NotYet(RepairStep),
    Refused(&'a VolumeCopy, Cause),
}

/// Has the agent take hold of a directory, through a PoolVolume in place of any other of that name.
pub(super) fn hold_directory<'a>(
    world: &'a World,
    name: &CopyName,
    ActiveCopy { node, record }: &ActiveCopy,
    saved_pv: Option<&Value>,
    even_if_superseded: bool,
) -> Holding<'a> {
    let not_yet = |effect: Option<Effect>| {
        Holding::NotYet(RepairStep::apply(effect, format!("the agent on {node} to hold {name}")))
    };
    let Some(copy) = world.copy(name) else {
        return not_yet(Some(transition::adopt(
            name,
            node.clone(),
            record.clone(),
            saved_pv,
            even_if_superseded,
        )));
    };
    // Only a PoolVolume that is created with its saved PV is certain to get another answer.
    let is_wanted = copy.stage().is_in_adoption()
        && copy.spec.even_if_superseded == even_if_superseded
        && copy.spec.node == *node
        && copy.is_same_copy(record)
        && copy.spec.volume.claim.uid == record.claim.uid;
    if !is_wanted && !copy.spec.saved_pods.is_empty() {
        // They would be lost with the PoolVolume.
        let waiting_for = format!("the controller to recreate the pods of {}", copy.claim_key());
        return Holding::NotYet(RepairStep::wait(waiting_for));
    }
    if !is_wanted {
        return not_yet(Some(transition::forget(copy)));
    }
    match copy.answer().map(|status| status.fault.clone()) {
        None => not_yet(None),
        Some(_) if copy.is_mountable() => Holding::Held(copy),
        Some(fault) => Holding::Refused(
            copy,
            fault.unwrap_or_else(|| Cause::new(Reason::Unknown, "the agent gave no reason")),
        ),
    }
}

/// Keeps writing to the claim until it is bound, and then removes that annotation. Kubernetes looks
/// at a claim when it is written to, and otherwise only every 15 s. `None` when done.
pub(super) fn await_bound(claim: &Claim) -> Option<RepairStep> {
    let nudge = claim.meta.version.as_ref().filter(|_| claim.binding != Binding::Bound);
    (nudge.is_some() || claim.annotation(names::NUDGE).is_some()).then(|| {
        let write = Effect::annotate(claim.meta.target(), json!({ names::NUDGE: nudge }));
        RepairStep::apply([write], format!("claim {} to be bound", claim.meta.key))
    })
}
