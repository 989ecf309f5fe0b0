//! A claim's state, why it is in that state, and what it needs. Start at [`assess::assess`].

pub mod admissible;
pub mod assess;
pub(crate) mod auto_growth;
mod degraded;
pub mod earlier_data;
pub(crate) mod eviction;
pub mod facts;
mod filling;
pub(crate) mod growth;
mod moving;
pub mod node_verdicts;
pub(crate) mod other_drivers;
pub(crate) mod pending;
pub(crate) mod placement;
pub(crate) mod pod_restart;
pub(crate) mod released;
pub(crate) mod replaceable;
pub mod state;
mod stranded;
pub mod terminating;
pub mod warnings;
