//! Acts on a claim's assessment. Start at [`planner::plan_claim`].

mod auto_growth;
mod growth;
mod mark;
mod mount_pod;
pub(super) mod planner;
mod pod_restart;
mod provision;
mod refusal;
mod replace;
mod rescue;
mod source;
mod stateful;
