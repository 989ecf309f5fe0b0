//! What admission control would say to an object that is created again, or to a larger claim.

pub mod dry_run;
pub mod growth;
pub mod quota;
pub mod refusal;
