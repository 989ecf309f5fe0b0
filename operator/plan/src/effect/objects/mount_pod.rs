//! The pod that makes kubelet mount a claim, and so finish its resize.

use std::time::Duration;

use k8s_openapi::api::core::v1::Taint;
use localpool_api::names;
use serde_json::{Value, json};

use super::metadata::owned_by;
use crate::model::Claim;

/// kubelet mounts and expands a pod's volumes before it starts any container. So an init container
/// waits for ever, and the one with the mount is never created: nothing sees the data, and the
/// runtime relabels nothing. Without fsGroup, kubelet changes no ownership either.
pub(crate) fn mount_pod(
    claim: &Claim,
    image: &str,
    taints: &[&Taint],
    deadline: Duration,
) -> Value {
    let resources = json!({ "cpu": "10m", "memory": "16Mi" });
    let container = |name: &str| {
        json!({
            "name": name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "args": ["wait"],
            "resources": { "requests": resources, "limits": resources },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
            },
        })
    };
    // Read-write: kubelet skips the expansion for a read-only mount.
    let mut mounting = container("mount");
    match claim.block {
        true => mounting["volumeDevices"] = json!([{ "name": "claim", "devicePath": "/claim" }]),
        false => mounting["volumeMounts"] = json!([{ "name": "claim", "mountPath": "/claim" }]),
    }
    let tolerations: Vec<Value> = (taints.iter())
        .map(|taint| json!({ "key": taint.key, "operator": "Exists", "effect": taint.effect }))
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": claim.meta.key.namespace,
            "name": claim.mount_pod_name(),
            "labels": { names::MOUNT_POD_FOR: claim.meta.uid },
            "ownerReferences": owned_by("v1", "PersistentVolumeClaim", &claim.meta),
        },
        "spec": {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": deadline.as_secs(),
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "tolerations": tolerations,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "initContainers": [container("wait")],
            "containers": [mounting],
            "volumes": [{
                "name": "claim",
                "persistentVolumeClaim": { "claimName": claim.meta.name() },
            }],
        },
    })
}
