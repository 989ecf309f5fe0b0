//! Every decision that localpool makes, as pure functions: no I/O, no clock, no async.
//!
//! The controller feeds what it watches into a [`World`], which answers with the [`Work`] that each
//! change calls for. [`plan`] turns one piece of work into a [`Plan`], whose effects the executor
//! carries out in order without choosing anything. Planning again after a plan has been applied
//! yields no effects. The agent's decisions are in [`agent`].

pub mod admission;
pub mod agent;
mod claim;
mod effect;
pub mod fit;
pub mod invariants;
pub mod ledger;
mod node;
pub mod objects;
pub mod offer;
pub mod pattern;
pub mod request;
pub mod saved;
pub mod selector;
mod status;
pub mod view;
mod volume;
pub mod volume_type;
mod world;

pub use claim::{Verdict, explain, prospects};
pub use effect::{Check, Effect, Kind, Notice, Part, Plan, Target};
pub use k8s_openapi::jiff::Timestamp;
pub use world::{Install, Memo, Wakes, Work, World};

/// Decides what `work` needs now.
pub fn plan(world: &World, work: &Work, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    match work {
        Work::Claim(key) => claim::plan(world, key, now, &mut plan),
        Work::Volume(name) => volume::plan(world, name, now, &mut plan),
        Work::Node(name) => node::plan(world, name, now, &mut plan),
        Work::Pool(name) => status::plan_pool(world, name, now, &mut plan),
        Work::Config(name) => status::plan_config(world, name, now, &mut plan),
        Work::StatefulSet(key) => claim::check_sizes(world, key, &mut plan),
    }
    // A watch that is interrupted never hears of an object that came and went meanwhile.
    if plan.effects.iter().chain(&plan.reports).any(|effect| matches!(effect, Effect::Create(..))) {
        plan.look_again(std::time::Duration::from_secs(30), now);
    }
    plan
}

/// `time + delay`, saturating: both can come from users.
pub fn after(time: Timestamp, delay: std::time::Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// The first few items and a count of the rest, for a message.
pub fn first_few(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(4).collect::<Vec<_>>().join("; ");
    match items.count() {
        0 => shown,
        rest => format!("{shown}; and {rest} more"),
    }
}

/// Whether two directories are the same, or one lies in the other.
pub fn overlap(one: &str, other: &str) -> bool {
    std::path::Path::new(one).starts_with(other) || std::path::Path::new(other).starts_with(one)
}
