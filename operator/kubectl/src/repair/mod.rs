//! The ways back, for what no program should decide alone.

mod disks;
mod release;
mod restore;

pub use disks::{accept, purge};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::DeleteParams;
use localpool_api::names;
use localpool_plan::view::{Binding, Claim, Key, Meta};
pub use release::release;
pub use restore::restore;
use serde_json::json;

use crate::{cluster::Cluster, error::Result};

/// After this, no deletion of the PV or its claim erases anything.
pub fn retain(cluster: &Cluster, pv: &Meta) -> Result {
    let patch = json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } });
    cluster.patch::<PersistentVolume>(pv, patch).map(drop)
}

/// Removes a PV from under its claim, which is Lost until a PV of that name is back.
pub fn pull_pv(cluster: &Cluster, pv: &Meta) -> Result {
    retain(cluster, pv)?;
    cluster.delete::<PersistentVolume>(pv, DeleteParams::default())?;
    match cluster.patch::<PersistentVolume>(pv, json!({ "metadata": { "finalizers": null } })) {
        Err(error) if !error.has_code(404) => Err(error),
        _ => cluster.await_gone::<PersistentVolume>(pv),
    }
}

/// Kubernetes looks at a claim when it is written to, and otherwise only every 15 s.
pub fn await_bound(cluster: &Cluster, claim: &Key) -> Result {
    cluster.wait(&format!("claim {claim} to be bound"), || {
        let Some(live) = cluster.get::<PersistentVolumeClaim>(claim)?.map(Claim::from) else {
            return Ok(None);
        };
        let bound = live.binding == Binding::Bound;
        let nudge = live.meta.version.as_ref().filter(|_| !bound);
        let patch = json!({ "metadata": { "annotations": { names::NUDGE: nudge } } });
        cluster.patch::<PersistentVolumeClaim>(&live.meta, patch)?;
        Ok(bound.then_some(()))
    })
}
