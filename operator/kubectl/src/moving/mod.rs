//! `move` and `drain`: they create VolumeMoves, and the controller does the rest.

mod claims;
mod describe;
mod drain;
mod follow;
mod progress;
mod request;

pub use claims::move_claims;
pub use drain::drain;
