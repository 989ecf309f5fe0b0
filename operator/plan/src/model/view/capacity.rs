//! The CSIStorageCapacities that the controller has published.

use k8s_openapi::api::storage::v1::CSIStorageCapacity;
use localpool_api::{Bytes, NodeName, names};

use super::fields::quantity_bytes;
use crate::model::object::{Kind, Meta};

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
            free: quantity_bytes(capacity.capacity.as_ref()),
            largest: quantity_bytes(capacity.maximum_volume_size.as_ref()),
        }
    }
}
