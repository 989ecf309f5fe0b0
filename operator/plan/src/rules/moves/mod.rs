//! What a move would take along, where it would go, and what is in its way. Start at
//! [`proposal::propose`].

pub mod evacuation;
pub mod group;
pub mod obstacle;
pub mod pods;
pub mod proposal;
mod target;
pub mod turn;
