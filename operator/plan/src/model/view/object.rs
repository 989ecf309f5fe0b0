//! A view of an object of any watched kind.

use super::{
    capacity::Capacity,
    claim::Claim,
    class::Class,
    copy::VolumeCopy,
    custom::{Config, Pool, PoolNode},
    moves::{Move, PoolMove},
    node::Node,
    pod::Pod,
    pv::Pv,
    snapshot::{Content, Snapshot, SnapshotClass},
    snapshot_api,
    workload::{Budget, StatefulSet},
};
use crate::model::object::Meta;

/// A view of any watched kind. Each converts from its API type.
#[derive(Clone, Debug)]
pub enum Object {
    Pool(Box<Pool>),
    Config(Box<Config>),
    PoolNode(Box<PoolNode>),
    Copy(Box<VolumeCopy>),
    Class(Box<Class>),
    Capacity(Box<Capacity>),
    Claim(Box<Claim>),
    Pv(Box<Pv>),
    Node(Box<Node>),
    Pod(Box<Pod>),
    Budget(Box<Budget>),
    StatefulSet(Box<StatefulSet>),
    Move(Box<Move>),
    PoolMove(Box<PoolMove>),
    Snapshot(Box<Snapshot>),
    Content(Box<Content>),
    SnapshotClass(Box<SnapshotClass>),
}

/// Converts each API type to its view.
macro_rules! views {
    ($($variant:ident from $source:ty),+ $(,)?) => {
        impl Object {
            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$variant(view) => &view.meta,)+
                }
            }
        }
        $(
        impl From<$source> for Object {
            fn from(source: $source) -> Self {
                Self::$variant(Box::new(source.into()))
            }
        }
    )+
    };
}

views! {
    Pool from localpool_api::LocalStoragePool,
    Config from localpool_api::NodePathConfig,
    PoolNode from localpool_api::PoolNode,
    Copy from localpool_api::PoolVolume,
    Class from k8s_openapi::api::storage::v1::StorageClass,
    Capacity from k8s_openapi::api::storage::v1::CSIStorageCapacity,
    Claim from k8s_openapi::api::core::v1::PersistentVolumeClaim,
    Pv from k8s_openapi::api::core::v1::PersistentVolume,
    Node from k8s_openapi::api::core::v1::Node,
    Pod from k8s_openapi::api::core::v1::Pod,
    Budget from k8s_openapi::api::policy::v1::PodDisruptionBudget,
    StatefulSet from k8s_openapi::api::apps::v1::StatefulSet,
    Move from localpool_api::VolumeMove,
    PoolMove from localpool_api::PoolMove,
    Snapshot from snapshot_api::VolumeSnapshot,
    Content from snapshot_api::VolumeSnapshotContent,
    SnapshotClass from snapshot_api::VolumeSnapshotClass,
}
