//! The status of pools and configs, and the pool's StorageClass.

mod attention;
mod class;
pub(super) mod conditions;
pub(super) mod config;
pub(super) mod pool;
mod survey;
