//! Keeps the PoolVolumes of a volume in step with its PV. Start at [`planner::plan_volume`].

mod misplaced;
mod moved;
mod node_loss;
pub(super) mod planner;
mod recreate;
mod with_pv;
mod without_pv;
