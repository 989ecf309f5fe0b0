//! One request to the API server.

use localpool_api::{Bytes, NodeName, names};
use serde::Serialize;
use serde_json::{Value, json};

use super::{patch, saved::Replacement};
use crate::{
    model::{AdmissionRequest, Event, Key, Kind, Meta, Pv, Target},
    rules::admission::growth::StorageUse,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Object,
    Status,
}

/// A fact that is read from the API server itself, because a cache may be behind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// No object meets the target's name and preconditions.
    Absent(Target),
    /// An object does.
    Present(Target),
    /// An object does, and nobody has begun to delete it.
    NotTerminating(Target),
    /// The pod is there, and [has yet to run anything](crate::model::Pod::is_waiting).
    PodWaiting(Target),
    /// The pod is there, and its node [serves](crate::model::Node::serves) it.
    PodServing(Target),
    /// The Node has been deleted, or is out of service.
    NodeLost(NodeName),
    /// No pod that waits for a node names the claim.
    NoUnscheduledPod(Key),
    /// No pod that has a node names the claim, in any phase.
    NoScheduledPod(Key),
    /// Of the unfinished pods on the node, only those with these UIDs name the claim.
    NoOtherPod { claim: Key, node: NodeName, uids: Vec<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Fails unless the check holds.
    Confirm(Check),
    Create(Kind, Value),
    /// Creates a namespace, unless it exists.
    CreateNamespace(String),
    /// Creates a saved object. A namesake, or a namespace that is going or gone, counts as done.
    Recreate(Kind, Value),
    /// Reads an object, and [judges](crate::rules::admission::dry_run::judge) a dry run of creating
    /// its replacement.
    DryRun(Target, Replacement),
    /// Judges a dry run of creating this object.
    DryRunNew(Kind, Value),
    /// Asks whether a claim could have this size: by a dry run of raising its request, and then by
    /// [checking](StorageUse::check) its namespace's quotas.
    DryRunGrowth(Target, Bytes, StorageUse),
    /// Reads `source`, and stores its replacement in the object `store`.
    Save {
        source: Target,
        replacement: Replacement,
        store: Target,
    },
    /// Sets a claim's request for its StatefulSet, with [`Effect::request_patch`].
    SetRequest(Target, Bytes),
    /// Applies a JSON merge patch.
    Merge(Target, Part, Value),
    /// Applies the operations of a JSON patch.
    Patch(Target, Part, Vec<Value>),
    Delete(Target),
    /// Deletes a pod without waiting for its kubelet.
    ForceDelete(Target),
    Evict(Target),
    Event(Event),
}

impl Effect {
    pub(crate) fn create(kind: Kind, object: &impl Serialize) -> Self {
        Self::Create(kind, json!(object))
    }

    /// Sets annotations, and removes those whose value is null.
    pub(crate) fn annotate(target: Target, annotations: Value) -> Self {
        Self::Merge(target, Part::Object, json!({ "metadata": { "annotations": annotations } }))
    }

    /// The annotation tells this request from one that the claim's owner has made.
    pub fn request_patch(size: Bytes) -> Value {
        json!({
            "metadata": { "annotations": { names::RAISED_TO: size } },
            "spec": { "resources": { "requests": { "storage": size } } },
        })
    }

    /// Sets a PV's reclaim policy to Retain. After this, no deletion of it or its claim erases data.
    pub(crate) fn retain(pv: &Pv) -> Self {
        let patch = json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } });
        Self::Merge(pv.meta.target(), Part::Object, patch)
    }

    /// Changes the spec of one of our objects, unless somebody has written to it since it was seen.
    /// Fields that this release does not know are kept.
    pub fn set_spec<T: Serialize>(object: &Meta, before: &T, after: &T) -> Self {
        let operations = patch::between("/spec", Some(&json!(before)), &json!(after));
        Self::Patch(object.unchanged(), Part::Object, operations)
    }

    /// The same for its status.
    pub fn set_status<T: Serialize>(object: &Meta, before: Option<&T>, after: &T) -> Self {
        let before = before.map(|before| json!(before));
        let operations = patch::between("/status", before.as_ref(), &json!(after));
        Self::Patch(object.unchanged(), Part::Status, operations)
    }

    /// The watched object that it changes, if any.
    pub fn written(&self) -> Option<Target> {
        match self {
            Self::Confirm(_) | Self::DryRun(..) | Self::DryRunNew(..) | Self::DryRunGrowth(..) => {
                None
            }
            Self::CreateNamespace(_) | Self::Event(_) => None,
            Self::Create(kind, object) | Self::Recreate(kind, object) => {
                Some(Target::named(*kind, Key::of_json(object)))
            }
            Self::Save { store: target, .. }
            | Self::SetRequest(target, _)
            | Self::Merge(target, ..)
            | Self::Patch(target, ..)
            | Self::Delete(target)
            | Self::ForceDelete(target)
            | Self::Evict(target) => Some(target.clone()),
        }
    }

    /// What it asks of admission control, if the world is to remember the answer.
    pub fn admission_request(&self) -> Option<(&Target, AdmissionRequest)> {
        match self {
            Self::DryRun(target, _) => Some((target, AdmissionRequest::Recreate)),
            Self::DryRunGrowth(target, size, _) => Some((target, AdmissionRequest::Grow(*size))),
            Self::SetRequest(target, size) => Some((target, AdmissionRequest::SetRequest(*size))),
            _ => None,
        }
    }
}
