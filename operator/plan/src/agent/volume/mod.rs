//! One PoolVolume, a step at a time: the agent asks, does the step, looks at the disk, and asks again.

mod dispatch;
mod record;
mod remove;
mod serve;
mod status;
mod step;

pub use self::{
    dispatch::next,
    status::changed_status,
    step::{Findings, Next, Retry, Step},
};
