//! Answers with no effects: how much room there is, what a claim asks for, where it can go, and what
//! state it is in and why.

pub mod admission;
pub mod agent_health;
pub mod agent_version;
pub mod annotations;
pub(crate) mod budget;
pub mod claim;
pub mod configs;
pub mod data_source;
pub mod fit;
pub mod growth_policy;
pub mod invariants;
pub mod ledger;
pub mod lineage;
pub mod moves;
pub mod offer;
pub mod pattern;
pub mod place;
pub mod reclaim;
pub mod releasable;
pub mod release_policy;
pub mod replica;
pub mod request;
pub mod restorable;
pub(crate) mod restore_checks;
pub mod restore_choice;
pub mod selector;
pub mod stateful_size;
mod trash;
pub mod volume_type;
