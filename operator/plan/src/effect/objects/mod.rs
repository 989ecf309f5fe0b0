//! The objects that the controller writes.

mod metadata;
mod mount_pod;
mod moves;
mod pool_volume;
mod pv;
mod storage;

pub(crate) use mount_pod::mount_pod;
pub(crate) use moves::{pool_move, volume_move};
pub(super) use pool_volume::pool_volume;
pub use pv::persistent_volume;
pub use storage::CAPACITY_SELECTOR;
pub(crate) use storage::{capacity, storage_class};
