//! The agent's decisions, by table.

mod commands;
mod lookups;
mod mending;
mod paths;
mod scene;
mod volumes;
