//! The resources, states, reasons and names of localpool, a Kubernetes operator for node-local
//! storage.
//!
//! Users write [`LocalStoragePool`] and [`NodePathConfig`]. [`PoolVolume`] and [`PoolNode`] carry
//! messages between the controller and the agents.
//!
//! Later releases add fields to structs. Build them with `..Default::default()`.

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

mod bytes;
mod config;
pub mod names;
mod node_name;
mod pool;
mod pool_node;
mod pool_volume;
mod reason;
mod reserve;
mod schema;
mod span;
mod state;

pub use bytes::{Bytes, QuantityError, parse_scaled};
pub use config::{
    ConfigStatus, NodePathConfig, NodePathConfigSpec, PathConfig, VolumeLimit, system_directory,
};
pub use node_name::NodeName;
pub use pool::{
    Backend, DirectoryAccess, FsType, LocalStoragePool, LocalStoragePoolSpec, Mode, PoolStatus,
    ReclaimPolicy, RecoveryPolicy, ResizePolicy, RestartPods, StrandedPolicy, VolumeType,
};
pub use pool_node::{
    CommandAnswer, FilesystemStatus, KnownDisk, NodeAction, NodeCommand, PathStatus, PathUse,
    PoolNode, PoolNodeSpec, PoolNodeStatus, Repair, Stray, StrayKind, WantedPath,
};
pub use pool_volume::{
    ClaimRecord, GrowthStatus, Intent, Phase, PoolVolume, PoolVolumeSpec, PoolVolumeStatus,
    TypeSource, VolumeRecord,
};
pub use reason::{Cause, Reason};
pub use reserve::{Reserve, ReserveError};
pub use schema::crds;
pub use span::{Span, SpanError};
pub use state::ClaimState;

/// The release that these types belong to.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
