//! What must be true of a cluster. The simulation, the fault run and `doctor` share this checker.

mod audit;
pub mod breach;
pub mod check;
mod moves;
mod nodes;
mod orphans;
mod snapshots;
mod volumes;
