//! One PoolVolume, a step at a time: the agent asks, does the step, looks at the disk, and asks again.

mod commit;
mod dispatch;
mod fill;
mod record;
mod remove;
mod serve;
mod snapshot;
mod source;
mod status;
mod step;

pub use self::{
    dispatch::{next, next_retry},
    status::changed_status,
    step::{Findings, Next, Proof, Retry, Step},
};
