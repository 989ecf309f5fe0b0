//! StorageClasses, PersistentVolumes and CSIStorageCapacities.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{NodeSelector, PersistentVolume},
    storage::v1::{CSIStorageCapacity, StorageClass},
};
use localpool_api::{Bytes, ClaimRecord, NodeName, ReclaimPolicy, VolumeRecord, names};

use super::{Key, Meta, bytes, storage};
use crate::{Kind, Timestamp, objects};

/// Classes are few, and ours are compared field by field, so they are kept whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    pub meta: Meta,
    pub object: StorageClass,
}

impl Class {
    pub fn is_ours(&self) -> bool {
        self.object.provisioner == names::DRIVER
    }

    /// The pool that its claims come from.
    pub fn pool(&self) -> Option<&str> {
        self.parameter(names::POOL_PARAMETER).filter(|_| self.is_ours())
    }

    /// The one path of the pool that its volumes go to.
    pub fn node_path(&self) -> Option<&str> {
        self.parameter(names::NODE_PATH_PARAMETER).map(crate::node::normal_path)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.object.parameters.as_ref()?.get(name).map(String::as_str)
    }

    /// Whether the controller made it for the pool of the same name.
    pub fn is_pools_own(&self) -> bool {
        let owners = self.object.metadata.owner_references.as_deref().unwrap_or_default();
        self.is_ours()
            && owners.iter().any(|o| o.kind == "LocalStoragePool" && o.name == self.meta.name())
    }

    pub fn annotations(&self) -> &BTreeMap<String, String> {
        const NONE: &BTreeMap<String, String> = &BTreeMap::new();
        self.object.metadata.annotations.as_ref().unwrap_or(NONE)
    }
}

impl From<StorageClass> for Class {
    fn from(mut object: StorageClass) -> Self {
        object.metadata.managed_fields = None;
        Self { meta: Meta::of(Kind::Class, &object.metadata), object }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pv {
    pub meta: Meta,
    pub created: Timestamp,
    pub finalizers: Vec<String>,
    pub phase: PvPhase,
    pub reclaim_policy: ReclaimPolicy,
    pub capacity: Bytes,
    /// Its claimRef. The UID is empty in a PV that waits for a claim of that name.
    pub claim: ClaimRecord,
    /// Its node and volume, if it is ours.
    pub ours: Option<Box<(NodeName, VolumeRecord)>>,
    /// Whether another provisioner made its directory.
    pub adopted: bool,
    /// Kept for other drivers' PVs only.
    pub node_affinity: Option<NodeSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PvPhase {
    Unbound,
    Bound,
    Released,
}

impl Pv {
    pub fn claim_key(&self) -> Key {
        Key::new(&self.claim.namespace, &self.claim.name)
    }

    /// Whether Kubernetes says that its data is to go.
    pub fn is_deletable(&self) -> bool {
        self.phase == PvPhase::Released && self.reclaim_policy == ReclaimPolicy::Delete
    }
}

impl From<PersistentVolume> for Pv {
    fn from(pv: PersistentVolume) -> Self {
        let ours = objects::read_pv(&pv).map(Box::new);
        let spec = pv.spec.unwrap_or_default();
        Self {
            meta: Meta::of(Kind::Pv, &pv.metadata),
            created: pv.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            adopted: pv
                .metadata
                .annotations
                .is_some_and(|all| all.contains_key(names::ADOPTED_FROM)),
            finalizers: pv.metadata.finalizers.unwrap_or_default(),
            phase: match pv.status.and_then(|status| status.phase).as_deref() {
                Some("Bound") => PvPhase::Bound,
                Some("Released" | "Failed") => PvPhase::Released,
                _ => PvPhase::Unbound,
            },
            reclaim_policy: match spec.persistent_volume_reclaim_policy.as_deref() {
                Some("Delete") => ReclaimPolicy::Delete,
                _ => ReclaimPolicy::Retain,
            },
            capacity: storage(spec.capacity.as_ref()),
            claim: objects::read_claim_ref(&spec),
            node_affinity: spec.node_affinity.and_then(|a| a.required).filter(|_| ours.is_none()),
            ours,
        }
    }
}

/// One that the controller published.
#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    pub meta: Meta,
    pub node: NodeName,
    pub class: String,
    pub free: Bytes,
    pub largest: Bytes,
}

impl From<CSIStorageCapacity> for Capacity {
    fn from(capacity: CSIStorageCapacity) -> Self {
        let meta = Meta::of(Kind::Capacity, &capacity.metadata);
        let node = capacity.metadata.annotations.and_then(|mut all| all.remove(names::NODE_NAME));
        Self {
            meta,
            node: node.unwrap_or_default().into(),
            class: capacity.storage_class_name,
            free: bytes(capacity.capacity.as_ref()),
            largest: bytes(capacity.maximum_volume_size.as_ref()),
        }
    }
}
