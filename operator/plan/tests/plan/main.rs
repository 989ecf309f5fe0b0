//! The planners, by table, by property, and in a simulated cluster.

#![cfg(test)]

mod classify;
mod ledger;
mod objects;
mod pattern;
mod simulation;
