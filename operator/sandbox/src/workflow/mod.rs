//! The commands that take several steps.

pub mod bench;
mod install;
mod lock;
pub mod privileged;
mod start;
pub mod suite;
mod up;
pub mod upgrade;

pub use self::start::ClusterOptions;
pub use self::up::{down, up};
