//! The planners, by table, by property, and in a simulated cluster.

#![cfg(test)]

mod admission;
mod agent;
mod answers;
mod classify;
mod ledger;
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
