//! The planners, by table, by property, and in a simulated cluster.

#![cfg(test)]

mod admission;
mod agent;
mod agent_decisions;
mod answers;
mod classify;
mod late_pv;
mod ledger;
mod manifest;
mod mending;
mod misplaced;
mod model;
mod objects;
mod pattern;
mod placing;
mod releasing;
mod replacing;
mod restarts;
mod restorable;
mod simulation;
mod sizes;
mod strays;
