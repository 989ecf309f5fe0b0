//! What is created in place of a claim, a PV or a bare pod that has to be deleted.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec};
use localpool_api::{Bytes, ReclaimPolicy, names};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Claim, Pv};

/// How the new object is made from the old one, as the API server has that.
#[derive(Clone, Debug, PartialEq)]
pub enum Replacement {
    /// The pod, without its node.
    Pod,
    /// The claim, unbound, with one more re-placement counted.
    ReplacedClaim,
    /// The claim, unbound. In place of its data source it has an annotation that names that, and
    /// another has the size that its volume had grown to.
    ReleasedClaim,
    /// The claim, with a larger request. It is only ever tried in a dry run.
    LargerClaim(Bytes),
    /// This PV, with what people and their tools have put on the old one.
    RestoredPv(Box<PersistentVolume>),
    /// The same, in place of another provisioner's PV. It keeps the data if either PV would.
    AdoptedPv(Box<PersistentVolume>),
    /// The old PV, with the place and the type of this one.
    MovedPv(Box<PersistentVolume>),
}

impl Replacement {
    /// Whether it may be made of an object that is being deleted. A claim or a pod that somebody
    /// else deletes must not be brought back. A PV is saved again before its finalizers are removed.
    pub fn allows_terminating(&self) -> bool {
        matches!(self, Self::RestoredPv(_) | Self::AdoptedPv(_) | Self::MovedPv(_))
    }

    pub fn build(&self, old: &Value) -> Value {
        match self {
            Self::Pod => {
                let mut pod = as_new(old);
                remove(&mut pod, "/spec", &["nodeName", "ephemeralContainers"]);
                pod
            }
            Self::ReplacedClaim => {
                let before: Option<u32> = replaced(old).as_str().and_then(|it| it.parse().ok());
                let count = before.unwrap_or(0).saturating_add(1);
                annotated(unbound_claim(old), names::REPLACED, count.to_string())
            }
            Self::ReleasedClaim => {
                let claim = PersistentVolumeClaim::deserialize(old).ok().map(Claim::from);
                let grown = claim.as_ref().and_then(Claim::grown_size).map(String::from);
                let source = claim.and_then(|claim| claim.source_name);
                let notes = [(names::GROWN_TO, grown), (names::RELEASED_SOURCE, source)];
                let notes = notes.into_iter().filter_map(|(name, value)| Some((name, value?)));
                notes.fold(unbound_claim(old), |claim, (name, value)| annotated(claim, name, value))
            }
            Self::LargerClaim(size) => {
                let mut claim = unbound_claim(old);
                claim
                    .pointer_mut("/spec/resources/requests/storage")
                    .into_iter()
                    .for_each(|it| *it = json!(size));
                claim
            }
            Self::RestoredPv(new) => json!(carry_over(&read(old), new)),
            Self::AdoptedPv(new) => json!(adopted(&read(old), new)),
            Self::MovedPv(new) => json!(moved(&read(old), new)),
        }
    }
}

/// A PV comes from the API server, or was saved from there, so it always decodes.
fn read(pv: &Value) -> PersistentVolume {
    PersistentVolume::deserialize(pv).unwrap_or_default()
}

/// `new`, with the labels, annotations and owners of `old`.
fn carry_over(old: &PersistentVolume, new: &PersistentVolume) -> PersistentVolume {
    let describes_the_old_pv = |key: &str| {
        key.starts_with("pv.kubernetes.io/")
            || [
                names::REPLACEMENT,
                names::REPLACED_BY,
                names::COPY,
                names::UNCOMMITTED,
                names::NUDGE,
                names::NODE_LOST_AT,
                names::RELEASING,
            ]
            .contains(&key)
            || key == "kubectl.kubernetes.io/last-applied-configuration"
    };
    let (old, mut new) = (&old.metadata, new.clone());
    for (key, value) in old.labels.iter().flatten() {
        new.metadata.labels.get_or_insert_default().entry(key.clone()).or_insert(value.clone());
    }
    for (key, value) in old.annotations.iter().flatten().filter(|it| !describes_the_old_pv(it.0)) {
        new.metadata
            .annotations
            .get_or_insert_default()
            .entry(key.clone())
            .or_insert(value.clone());
    }
    new.metadata.owner_references.clone_from(&old.owner_references);
    new
}

fn adopted(old: &PersistentVolume, new: &PersistentVolume) -> PersistentVolume {
    let mut new = carry_over(old, new);
    let maker = old.metadata.annotations.as_ref().and_then(|all| all.get(names::PROVISIONED_BY));
    let maker = maker.cloned().unwrap_or("an administrator".into());
    new.metadata.annotations.get_or_insert_default().insert(names::ADOPTED_FROM.into(), maker);
    if Pv::from(old.clone()).reclaim_policy == ReclaimPolicy::Retain {
        new.spec.get_or_insert_default().persistent_volume_reclaim_policy =
            Some(ReclaimPolicy::Retain.to_string());
    }
    new
}

/// Only where the data is and how it is mounted come from `new`.
fn moved(old: &PersistentVolume, new: &PersistentVolume) -> PersistentVolume {
    let mut moved = carry_over(old, new);
    let place = new.spec.clone().unwrap_or_default();
    moved.spec = Some(PersistentVolumeSpec {
        csi: place.csi,
        local: place.local,
        host_path: place.host_path,
        node_affinity: place.node_affinity,
        ..old.spec.clone().unwrap_or_default()
    });
    moved
}

/// The claim as it was, minus its binding and its data source, whose data is as old as the claim.
pub fn unbound_claim(live: &Value) -> Value {
    let mut copy = as_new(live);
    remove(&mut copy, "/spec", &["volumeName", "dataSource", "dataSourceRef"]);
    remove(&mut copy, "/metadata/labels", &[names::STATE]);
    let of_binding = [
        names::SELECTED_NODE,
        names::REASON,
        names::MESSAGE,
        names::FACTS,
        names::HANDED_BACK,
        names::NOT_REPLACED,
        names::RESTART,
        names::SOURCE_VOLUME,
        "pv.kubernetes.io/bind-completed",
        "pv.kubernetes.io/bound-by-controller",
    ];
    remove(&mut copy, "/metadata/annotations", &of_binding);
    copy
}

fn annotated(mut object: Value, name: &str, value: String) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut)
        && let Some(all) = metadata.entry("annotations").or_insert(json!({})).as_object_mut()
    {
        all.insert(name.into(), value.into());
    }
    object
}

/// The object without what the API server has added to it.
fn as_new(live: &Value) -> Value {
    let mut copy = live.clone();
    remove(&mut copy, "", &["status"]);
    let of_server = [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ];
    remove(&mut copy, "/metadata", &of_server);
    copy
}

/// A claim's [`names::REPLACED`] annotation.
pub(crate) fn replaced(claim: &Value) -> &Value {
    &claim["metadata"]["annotations"][names::REPLACED]
}

fn remove(object: &mut Value, parent: &str, fields: &[&str]) {
    if let Some(parent) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
        parent.retain(|field, _| !fields.contains(&field.as_str()));
    }
}
