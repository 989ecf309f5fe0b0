//! `move`, `rollback` and `drain`: they create VolumeMoves, and the controller does the rest.

mod claims;
mod describe;
mod drain;
mod follow;
mod progress;
mod request;
mod snapshots;

pub use claims::{move_claims, rollback};
pub use drain::drain;
