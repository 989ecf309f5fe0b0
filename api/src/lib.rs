//! The resources, states, reasons and names of localpool, a Kubernetes operator for node-local
//! storage.
//!
//! Users write [`LocalStoragePool`], [`NodePathConfig`] and [`VolumeMove`]. [`PoolVolume`] and
//! [`PoolNode`] carry messages between the controller and the agents, and a [`PoolMove`] is the
//! controller's record of a move.
//!
//! Later releases add fields to structs. Build them with `..Default::default()`.

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

mod auto_growth;
mod bytes;
mod config;
pub mod names;
mod node_name;
mod pool;
mod pool_move;
mod pool_node;
mod pool_volume;
mod reason;
mod reserve;
mod schema;
mod span;
mod state;
mod transfer;
mod volume_move;

pub use auto_growth::{AutoGrowth, AutoGrowthError, GrowthStep, Threshold};
pub use bytes::{Bytes, QuantityError, parse_scaled};
pub use config::{
    ConfigStatus, NodePathConfig, NodePathConfigSpec, PathConfig, VolumeLimit, system_directory,
};
pub use node_name::NodeName;
pub use pool::{
    Backend, DirectoryAccess, FsType, LocalStoragePool, LocalStoragePoolSpec, Mode, PoolStatus,
    ReclaimPolicy, RecoveryPolicy, ResizePolicy, RestartPods, SnapshotPolicy, StrandedPolicy,
    VolumeType,
};
pub use pool_move::{
    AfterCancel, Cancel, MoveStage, MovedCopy, MovedVolume, OldPod, PoolMove, PoolMoveSpec,
};
pub use pool_node::{
    CommandAnswer, FilesystemStatus, KnownDisk, NodeAction, NodeCommand, PathStatus, PathUse,
    PoolNode, PoolNodeSpec, PoolNodeStatus, Repair, Stray, StrayKind, WantedPath, ZpoolStatus,
};
pub use pool_volume::{
    ClaimRecord, ErasedFor, GrowthStatus, Intent, Phase, PoolVolume, PoolVolumeSpec,
    PoolVolumeStatus, SnapshotRecord, TypeSource, VolumeRecord,
};
pub use reason::{Cause, Reason};
pub use reserve::{Reserve, ReserveError};
pub use schema::crds;
pub use span::{Span, SpanError};
pub use state::ClaimState;
pub use transfer::{
    CopyPlace, FillStatus, Incoming, Outgoing, OutgoingStep, PauseLimit, Reader, TransferEndpoint,
};
pub use volume_move::{MovePhase, VolumeMove, VolumeMoveSpec, VolumeMoveStatus};

/// The release that these types belong to.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
