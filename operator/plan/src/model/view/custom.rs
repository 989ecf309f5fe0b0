//! LocalStoragePools, NodePathConfigs and PoolNodes, without most of their metadata.

use localpool_api::{
    ConfigStatus, LocalStoragePool, LocalStoragePoolSpec, NodePathConfig, NodePathConfigSpec,
    PathStatus, PoolNodeSpec, PoolNodeStatus, PoolStatus,
};

use super::annotations::our_keys;
use crate::model::{
    object::{Kind, Meta},
    time::Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct CustomResource<Spec, Status> {
    pub meta: Meta,
    pub generation: i64,
    pub created: Timestamp,
    /// The keys of its annotations in localpool's domain.
    pub our_annotations: Box<[Box<str>]>,
    pub spec: Spec,
    pub status: Option<Status>,
}

pub type Pool = CustomResource<LocalStoragePoolSpec, PoolStatus>;
pub type Config = CustomResource<NodePathConfigSpec, ConfigStatus>;

pub type PoolNode = CustomResource<PoolNodeSpec, PoolNodeStatus>;

/// Converts each API type to its view.
macro_rules! views {
    ($($source:ty => $view:ty, $kind:ident;)+) => {$(
        impl From<$source> for $view {
            fn from(object: $source) -> Self {
                Self {
                    meta: Meta::of(Kind::$kind, &object.metadata),
                    our_annotations: our_keys(&object.metadata),
                    generation: object.metadata.generation.unwrap_or_default(),
                    created: object.metadata.creation_timestamp.map(|t| t.0).unwrap_or_default(),
                    spec: object.spec,
                    status: object.status,
                }
            }
        }
    )+};
}

views! {
    LocalStoragePool => Pool, Pool;
    NodePathConfig => Config, Config;
    localpool_api::PoolNode => PoolNode, PoolNode;

}

impl PoolNode {
    /// What the node's agent found at this path, if it has reported on it.
    pub fn report_on(&self, path: &str) -> Option<&PathStatus> {
        self.status.as_ref()?.path(path)
    }
}
