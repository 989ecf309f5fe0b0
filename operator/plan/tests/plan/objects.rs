//! What users apply.

use localpool_api::NodeName;
use localpool_plan::model::{Claim, Kind, snapshot_api};
use serde_json::{Value, json};

pub const POOL: &str = "fast";
pub const PATH: &str = "/mnt/disk";
pub const NAMESPACE: &str = "shop";
const HOSTNAME: &str = "kubernetes.io/hostname";
/// The class of another provisioner, which has been uninstalled together with it.
const FOREIGN_CLASS: &str = "local-path";

pub fn pool(spec: Value) -> Value {
    json!({"metadata": {"name": POOL}, "spec": spec})
}

pub fn config() -> Value {
    let spec = json!({"pool": POOL, "paths": [{"path": PATH, "reserved": "0"}]});
    json!({"metadata": {"name": POOL}, "spec": spec})
}

pub fn node(name: &str) -> Value {
    let ready = json!([{"type": "Ready", "status": "True"}]);
    json!({
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "status": {"conditions": ready, "allocatable": {"pods": "99"}},
    })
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

/// A pod whose controller has the same name.
pub fn pod(name: &str, claims: &[String]) -> Value {
    pod_of(name, name, claims)
}

pub fn pod_of(workload: &str, name: &str, claims: &[String]) -> Value {
    let mut pod = bare_pod(name, claims);
    pod["metadata"]["labels"]["app"] = json!(workload);
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": "StatefulSet", "name": workload, "uid": workload, "controller": true,
    }]);
    pod
}

/// A pod that no controller would replace.
pub fn bare_pod(name: &str, claims: &[String]) -> Value {
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    json!({
        "metadata": {"namespace": NAMESPACE, "name": name, "labels": {"app": name}},
        "spec": {"containers": [], "volumes": claims.iter().map(volume).collect::<Vec<_>>()},
    })
}

/// A StatefulSet with one claim template, which is named `data`.
pub fn stateful_set(name: &str, gib: u64, is_ordered: bool) -> Value {
    json!({
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {
            "selector": {},
            "template": {},
            "podManagementPolicy": if is_ordered { "OrderedReady" } else { "Parallel" },
            "volumeClaimTemplates": [claim("data", gib)],
        },
    })
}

pub fn volume_move(name: &str, spec: Value) -> Value {
    json!({"metadata": {"namespace": NAMESPACE, "name": name}, "spec": spec})
}

/// A PodDisruptionBudget for the pods of the workload of the same name.
pub fn budget(workload: &str, min_available: usize) -> Value {
    json!({
        "metadata": {"namespace": NAMESPACE, "name": workload},
        "spec": {"selector": {"matchLabels": {"app": workload}}, "minAvailable": min_available},
    })
}

/// A claim that another provisioner has served.
pub fn foreign_claim(name: &str, gib: u64) -> Value {
    let mut claim = claim(name, gib);
    claim["spec"]["storageClassName"] = json!(FOREIGN_CLASS);
    claim
}

/// That provisioner's PV for `claim`. Its directory has the PV's name.
pub fn foreign_pv(claim: &Claim, node: &NodeName) -> Value {
    let name = claim.volume_name();
    let on_node =
        json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    json!({
        "metadata": {"name": name},
        "spec": {
            "storageClassName": FOREIGN_CLASS,
            "capacity": {"storage": claim.request},
            "claimRef": {"namespace": NAMESPACE, "name": claim.meta.name(), "uid": claim.meta.uid},
            "persistentVolumeReclaimPolicy": "Delete",
            "local": {"path": format!("{PATH}/{name}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
        },
    })
}

/// A claim whose data source is a claim or a VolumeSnapshot.
pub fn claim_from(name: &str, gib: u64, kind: Kind, source: &str) -> Value {
    let mut claim = claim(name, gib);
    claim["spec"]["dataSource"] = match kind {
        Kind::Claim => json!({"kind": "PersistentVolumeClaim", "name": source}),
        _ => json!({"apiGroup": snapshot_api::GROUP, "kind": "VolumeSnapshot", "name": source}),
    };
    claim
}

pub fn snapshot(name: &str, source: Value) -> Value {
    json!({"metadata": {"namespace": NAMESPACE, "name": name}, "spec": {"source": source}})
}
