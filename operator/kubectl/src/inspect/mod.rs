//! The commands that only read.

mod access;
mod doctor;
mod moves;
mod snapshots;
mod status;
mod strays;
mod version;
mod volumes;
mod why;

pub use doctor::doctor;
pub use status::status;
pub use version::version;
pub use volumes::volumes;
pub use why::why;
