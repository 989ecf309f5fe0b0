//! The benchmarks behind `cargo sandbox bench`. Each prints what it measured.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod breakdown;
mod density;
mod figures;
mod files;
mod fio;
mod floor;
#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod moves;
mod scale;
mod snapshot;
mod speed;
mod watch;

use clap::Parser;
use localpool_sandbox::cli::{Bench, Benchmark};

fn main() {
    let Bench { benchmarks, class, nodes, volumes, backend, parts, percent, .. } = Bench::parse();
    for benchmark in benchmarks {
        match benchmark {
            Benchmark::Speed => speed::run(class.as_deref()),
            Benchmark::Io => fio::run(),
            Benchmark::Files => files::run(),
            Benchmark::Scale => scale::run(&nodes),
            Benchmark::Density => density::run(&volumes, &backend),
            Benchmark::Move => moves::run(&parts, percent),
            Benchmark::Snapshot => snapshot::run(percent),
        }
    }
}
