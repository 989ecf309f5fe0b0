//! The agent's decisions, by table.

mod at_rest;
mod commands;
mod health;
mod lookups;
mod mending;
mod moves;
mod paths;
mod scene;
mod threshold;
mod volumes;
