//! The ways back, for what no program should decide alone.

mod accept;
mod agent;
mod mend;
mod purge;
mod release;
pub mod replace_pv;
mod restore;

pub use accept::accept;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use localpool_api::names;
use localpool_plan::view::{Binding, Claim, Key, Meta};
pub use mend::mend;
pub use purge::purge;
pub use release::release;
pub use restore::restore;
use serde_json::json;

use crate::{cluster::Cluster, error::Result};

/// After this, no deletion of the PV or its claim erases anything.
pub fn retain(cluster: &Cluster, pv: &Meta) -> Result {
    let patch = json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } });
    cluster.patch::<PersistentVolume>(pv, patch).map(drop)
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
