//! The planners, by table, by property, and in a simulated cluster.

#![cfg(test)]

mod agent;
mod classify;
mod ledger;
mod model;
mod objects;
mod pattern;
mod placing;
mod releasing;
mod replacing;
mod restarts;
mod simulation;
mod strays;
