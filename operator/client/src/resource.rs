//! The API type of each kind that a plan can name.

use k8s_openapi::api::{
    apps::v1 as apps, core::v1 as core, policy::v1 as policy, storage::v1 as storage,
};
use kube::api::ApiResource;
use localpool_api as api;
use localpool_plan::model::{Kind, Object, snapshot_api};
use serde_json::Value;

macro_rules! kinds {
    ($($kind:ident: $type_:ty,)+) => {
        pub(crate) fn resource_of(kind: Kind) -> ApiResource {
            match kind {
                $(Kind::$kind => ApiResource::erase::<$type_>(&()),)+
            }
        }

        /// Decodes an object of any kind into its view.
        pub fn view_of(kind: Kind, object: &Value) -> serde_json::Result<Object> {
            match kind {
                $(Kind::$kind => <$type_ as serde::Deserialize>::deserialize(object).map(Object::from),)+
            }
        }
    };
}

kinds! {
    Pool: api::LocalStoragePool,
    Config: api::NodePathConfig,
    PoolNode: api::PoolNode,
    PoolVolume: api::PoolVolume,
    Class: storage::StorageClass,
    Capacity: storage::CSIStorageCapacity,
    Claim: core::PersistentVolumeClaim,
    Pv: core::PersistentVolume,
    Node: core::Node,
    Pod: core::Pod,
    Budget: policy::PodDisruptionBudget,
    StatefulSet: apps::StatefulSet,
    Move: api::VolumeMove,
    PoolMove: api::PoolMove,
    Snapshot: snapshot_api::VolumeSnapshot,
    Content: snapshot_api::VolumeSnapshotContent,
    SnapshotClass: snapshot_api::VolumeSnapshotClass,
}
