//! The cluster as the controller or the plugin sees it, indexed for the planners' questions.

mod index;
pub(super) mod memory;
mod moves;
mod observe;
pub(super) mod published;
mod queries;
mod releases;
pub(super) mod remember;
mod snapshots;
mod store;
pub(super) mod tables;
mod wake;
pub(super) mod work;
