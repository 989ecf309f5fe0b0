//! What a move would take along, where it would go, and what is in its way. Start at
//! [`proposal::propose`].

pub mod drain;
pub mod evacuation;
pub mod group;
pub mod obstacle;
pub mod pods;
pub mod preview;
pub mod proposal;
pub mod remains;
pub(crate) mod rollback;
pub mod snapshots;
mod target;
pub mod turn;
