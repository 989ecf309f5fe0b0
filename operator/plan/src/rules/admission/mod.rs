//! What admission control would say to an object that is created again.

pub mod dry_run;
pub mod quota;
pub mod refusal;
