//! End-to-end tests on the sandbox's cluster. `cargo sandbox test` runs them.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backends;
mod foreign;
mod growth;
mod hardware;
mod harness;
mod lifecycle;
mod migration;
mod mistakes;
mod plugin;
mod security;
mod placement;
mod pools;
mod provisioning;
mod reports;
mod restarts;
mod stranded;
