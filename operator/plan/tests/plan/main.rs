//! The planners, by table, by property, and in a simulated cluster.

#![cfg(test)]

/// The simulation spends much of its time allocating small JSON values.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

mod admission;
mod adopting_directories;
mod advice;
mod agent;
mod agent_decisions;
mod answers;
mod auto_growth;
mod auto_release;
mod by_hand;
mod classify;
mod copies;
mod draining;
mod earlier_data;
mod late_pv;
mod later_release;
mod ledger;
mod lifecycle;
mod manifest;
mod mending;
mod misplaced;
mod model;
mod moved_copies;
mod moves;
mod objects;
mod partly_erased;
mod pattern;
mod placing;
mod published;
mod released_replicas;
mod releasing;
mod repairs;
mod replacing;
mod restarts;
mod restorable;
mod sharing;
mod simulation;
mod sizes;
mod snapshots;
mod strays;
mod unusable_nodes;
