//! [`Case`], the fixture of one test. `fixture` defines it, and the other files add methods.

mod commands;
mod data;
mod fixture;
mod moves;
mod observe;
mod old_copies;
mod panics;
mod pools;
mod runbook;
mod turn;

pub use fixture::Case;
pub use observe::*;
pub use runbook::procedures;
