//! The ways back, for what no program should decide alone.

mod accept;
mod agent;
pub mod drive;
mod mend;
mod purge;
mod release;
mod replace;
mod restore;
mod restore_snapshot;

pub use accept::accept;
pub use mend::mend;
pub use purge::purge;
pub use release::release;
pub use replace::replace;
pub use restore::restore;
