//! The objects that tests apply, each the smallest that works.

use serde_json::{Value, json};

use super::api::*;

/// Adds fields to an object.
pub trait With {
    /// Merges `more` into the object. Maps merge by key and lists by position. A `null` removes its
    /// key.
    fn with(self, more: Value) -> Value;
    /// Merges `more` into the object's `spec`.
    fn spec(self, more: Value) -> Value;
    fn annotated(self, name: &str, value: &str) -> Value;
}

impl With for Value {
    fn with(self, more: Value) -> Value {
        match (self, more) {
            (Value::Object(mut map), Value::Object(more)) => {
                for (key, value) in more {
                    let merged = map.remove(&key).unwrap_or_default().with(value);
                    map.extend((!merged.is_null()).then_some((key, merged)));
                }
                map.into()
            }
            (Value::Array(list), Value::Array(more)) => {
                let mut list = list.into_iter();
                let merged = more.into_iter().map(|it| list.next().unwrap_or_default().with(it));
                let merged: Vec<_> = merged.collect();
                merged.into_iter().chain(list).collect()
            }
            (_, more) => more,
        }
    }

    fn spec(self, more: Value) -> Value {
        self.with(json!({"spec": more}))
    }

    fn annotated(self, name: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {name: value}}}))
    }
}

pub fn object(kind: Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}})
}

pub fn class(name: &str, parameters: Value) -> Value {
    object(CLASS, name).with(json!({
        "provisioner": "localpool.dev",
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": true,
        "parameters": parameters,
    }))
}

pub fn claim(name: &str, class: &str, size: &str) -> Value {
    object(CLAIM, name).spec(json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
    }))
}

/// Adds the selected-node annotation to a claim, as the scheduler does once it has chosen a node.
pub fn placed(claim: Value, node: &str) -> Value {
    claim.annotated(localpool_api::names::SELECTED_NODE, node)
}

/// A pod that idles, with each claim mounted at `/<claim>`.
pub fn pod(name: &str, claims: &[&str]) -> Value {
    let mount = |claim| json!({"name": claim, "mountPath": format!("/{claim}")});
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    object(POD, name).spec(json!({
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 5,
        "containers": [{
            "name": "main",
            "image": "busybox:stable",
            "command": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"],
            "volumeMounts": claims.iter().map(mount).collect::<Vec<_>>(),
        }],
        "volumes": claims.iter().map(volume).collect::<Vec<_>>(),
    }))
}

/// A pod that outlasts its deletion, until its claim has a file named `stop`.
pub fn slow_pod(name: &str, claim: &str) -> Value {
    let script = format!("until [ -e /{claim}/stop ]; do sleep 0.1; done");
    let command = container(json!({"command": ["sh", "-c", script]}));
    pod(name, &[claim]).spec(command).spec(json!({"terminationGracePeriodSeconds": 300}))
}

/// Returns a pod spec that merges `more` into the first container.
pub fn container(more: Value) -> Value {
    json!({"containers": [more]})
}

/// A pod's spec that allows these nodes only.
pub fn only_on(nodes: &[&str]) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
        "nodeSelectorTerms": [{"matchExpressions": [named(nodes)]}],
    }}}})
}

/// A pod's spec that makes the scheduler try this node first.
pub fn preferring(node: &str) -> Value {
    json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
        {"weight": 100, "preference": {"matchExpressions": [named(&[node])]}},
    ]}}})
}

/// Returns a node selector requirement that matches these nodes.
pub fn named(nodes: &[&str]) -> Value {
    json!({"key": "kubernetes.io/hostname", "operator": "In", "values": nodes})
}

/// A Deployment or StatefulSet of such pods, named like the pod and labelled `app=<name>`.
pub fn workload(kind: Kind, replicas: u32, pod: &Value) -> Value {
    let labels = json!({"app": name_of(pod)});
    object(kind, name_of(pod)).spec(json!({
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
    }))
}

/// A StatefulSet whose pods each get a copy of `claim`, mounted at `/<claim>`.
pub fn stateful_set(replicas: u32, pod: &Value, claim: &Value) -> Value {
    let name = name_of(claim);
    let mount = json!({"volumeMounts": [{"name": name, "mountPath": format!("/{name}")}]});
    workload(STATEFUL_SET, replicas, &pod.clone().spec(container(mount))).spec(json!({
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": claim["metadata"], "spec": claim["spec"]}],
    }))
}

/// Returns a patch that sets a claim's storage request.
pub fn requesting(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}
