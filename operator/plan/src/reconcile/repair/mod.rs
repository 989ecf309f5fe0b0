//! The plugin's commands that replace a claim or a PV. Start at [`planner::RepairPlanner`].

pub mod adopt;
pub mod adopt_directory;
pub mod planner;
pub mod release;
pub mod replace;
pub mod restore;
mod steps;
