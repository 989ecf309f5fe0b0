//! Copies of claims and pods, kept in their PoolVolume while they are deleted and created again.
//!
//! The copy is not kept on the claim: whoever could edit it there could have the controller create
//! any pod.

use localpool_api::names;
use serde_json::{Value, json};

use crate::Kind;

/// The merge patch that stores `live`, a claim or a pod, in a PoolVolume.
pub fn patch(kind: Kind, live: &Value) -> Value {
    let text = copy(kind, live).to_string();
    if kind == Kind::Pod {
        let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
        return json!({ "spec": { "savedPods": { uid: text } } });
    }
    json!({ "spec": { "savedClaim": text } })
}

/// What the controller creates in place of `live`, a claim or a pod.
pub fn copy(kind: Kind, live: &Value) -> Value {
    if kind == Kind::Pod {
        let mut copy = as_new(live);
        remove(&mut copy, "/spec", &["nodeName", "ephemeralContainers"]);
        return copy;
    }
    let mut copy = unbound_claim(live);
    let before: Option<u32> = replaced(live).as_str().and_then(|count| count.parse().ok());
    let count = before.unwrap_or(0).saturating_add(1);
    if let Some(metadata) = copy.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.entry("annotations").or_insert(json!({}))[names::REPLACED] =
            count.to_string().into();
    }
    copy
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
        names::HANDED_BACK,
        names::NOT_REPLACED,
        names::RESTART,
        "pv.kubernetes.io/bind-completed",
        "pv.kubernetes.io/bound-by-controller",
    ];
    remove(&mut copy, "/metadata/annotations", &of_binding);
    copy
}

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
