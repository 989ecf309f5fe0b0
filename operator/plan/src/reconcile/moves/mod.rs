//! Carries moves out. [`queue::plan_queue`] begins one by writing its PoolMove, and
//! [`planner::plan_move`] takes that through its stages.

mod cancelling;
mod committed;
mod copying;
mod facts;
pub(super) mod own;
pub(super) mod planner;
mod pods;
mod pv;
pub(super) mod queue;
mod stand_in;
mod status;
mod switching;
