//! What users apply.

use serde_json::{Value, json};

pub const POOL: &str = "fast";
pub const PATH: &str = "/mnt/disk";
pub const NAMESPACE: &str = "shop";

pub fn pool(spec: Value) -> Value {
    json!({"metadata": {"name": POOL}, "spec": spec})
}

pub fn config() -> Value {
    let spec = json!({"pool": POOL, "paths": [{"path": PATH, "reserved": "0"}]});
    json!({"metadata": {"name": POOL}, "spec": spec})
}

pub fn node(name: &str) -> Value {
    let ready = json!([{"type": "Ready", "status": "True"}]);
    json!({"metadata": {"name": name}, "status": {"conditions": ready, "allocatable": {"pods": "99"}}})
}

pub fn requesting(gib: u64) -> Value {
    json!({"requests": {"storage": format!("{gib}Gi")}})
}

pub fn claim(name: &str, gib: u64) -> Value {
    json!({
        "metadata": {
            "namespace": NAMESPACE,
            "name": name,
            "finalizers": ["kubernetes.io/pvc-protection"],
        },
        "spec": {
            "storageClassName": POOL,
            "accessModes": ["ReadWriteOnce"],
            "resources": requesting(gib),
        },
    })
}

/// A pod of a StatefulSet of the same name.
pub fn pod(name: &str, claims: &[String]) -> Value {
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": name, "controller": true,
    });
    json!({
        "metadata": {"namespace": NAMESPACE, "name": name, "ownerReferences": [owner]},
        "spec": {"containers": [], "volumes": claims.iter().map(volume).collect::<Vec<_>>()},
    })
}
