//! The status of pools and configs, and the pool's StorageClass.

mod class;
mod conditions;
mod config;
mod pool;
mod survey;

pub(crate) use config::plan_config;
pub(crate) use pool::plan_pool;
