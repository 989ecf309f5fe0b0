//! One planner for each kind of work. Start at [`dispatch::plan`].

mod auto_release;
mod capacity;
mod claim;
pub mod dispatch;
mod moves;
mod node;
pub mod repair;
pub mod snapshot;
mod stateful_set;
mod status;
mod volume;
