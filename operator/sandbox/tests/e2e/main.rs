//! End-to-end tests on the sandbox's cluster. `cargo sandbox test` runs them.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod backends;
mod chaos;
mod foreign;
mod growth;
mod hardware;
mod harness;
mod leadership;
mod lifecycle;
mod metrics;
mod migration;
mod mistakes;
mod placement;
mod plugin;
mod pools;
mod provisioning;
mod reports;
mod restarts;
mod security;
mod stranded;
