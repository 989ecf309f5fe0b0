//! What must be true of a cluster. The simulation, the fault run and `doctor` share this checker.

mod audit;
pub mod breach;
pub mod check;
mod nodes;
mod volumes;
