//! End-to-end tests on the sandbox's cluster. `cargo sandbox test` runs them.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod admission;
mod adopted_directories;
mod advice;
mod auto_growth;
mod auto_release;
mod backends;
mod chaos;
mod chart;
mod damage;
mod database;
mod degraded;
mod directories;
mod earlier_data;
mod foreign;
mod growth;
mod guest;
mod hardware;
mod harness;
mod later_release;
mod leadership;
mod lifecycle;
mod metrics;
mod migration;
mod mistakes;
mod move_commands;
mod moves;
mod old_pvs;
mod old_records;
mod other_clusters;
mod placement;
mod plugin;
mod pools;
mod provisioning;
mod reports;
mod restarts;
mod runbook;
mod security;
mod sharing;
mod sick_disks;
mod snapshots;
mod stranded;
mod upgrade;
