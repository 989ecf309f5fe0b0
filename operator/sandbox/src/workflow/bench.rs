//! `bench`: its options, which the benchmark program parses too, and how it is run.

use clap::{Parser, ValueEnum};

use super::lock::SandboxLock;
use super::suite::{isolated_command, on_cluster, require_success};
use crate::build::cargo::Build;
use crate::host::error::Result;
use crate::host::process::run_attached;
use crate::sandbox::Sandbox;
use crate::tools::{self, Purpose};

#[derive(Debug, Parser)]
pub struct Bench {
    #[arg(value_enum, default_values = ["speed", "io"])]
    pub benchmarks: Vec<Benchmark>,
    /// For speed: measure this class of the cluster that is up, in place of localpool's
    #[arg(long)]
    pub class: Option<String>,
    /// For scale: the numbers of simulated nodes to grow to, each with 20 volumes
    #[arg(long, value_delimiter = ',', default_value = "100,1000")]
    pub nodes: Vec<usize>,
    /// For density: up to three numbers of volumes, each on one path of its own node
    #[arg(long, value_delimiter = ',', default_value = "100,2000")]
    pub volumes: Vec<usize>,
    /// For density: the volumes' backend
    #[arg(long, value_parser = ["Directory", "Btrfs", "Image"], default_value = "Directory")]
    pub backend: String,
    /// For move: what to measure
    #[arg(long, value_enum, value_delimiter = ',', default_value = "rate,downtime,memory,claims")]
    pub parts: Vec<MovePart>,
    /// For move and snapshot: the share of the full sizes and numbers of files to use
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1000))]
    pub percent: u64,
    /// Use the debug build, to check that a benchmark works
    #[arg(long)]
    pub debug: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Benchmark {
    /// Provisioning and growth against the floor; memory and API writes
    Speed,
    /// fio in a pod against the disk itself
    Io,
    /// Claims and mounts beside a volume with a million files
    Files,
    /// Thousands of volumes, on a cluster of its own with raised rate limits
    Scale,
    /// A real agent's cost as its volumes grow in number, on such a cluster too
    Density,
    /// Moves between nodes: rate, downtime, memory, and new claims meanwhile
    Move,
    /// Snapshots and clones of a busy volume: the writer's stall, and the time against cp
    Snapshot,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum MovePart {
    /// Large files and small ones, against tar over TCP
    Rate,
    /// Of a pod that keeps writing, against deleting it in place
    Downtime,
    /// Of agent and rsync, while a million files move
    Memory,
    /// New claims while a million files move, against their usual time
    Claims,
}

pub fn bench(sandbox: &Sandbox, bench: &Bench) -> Result {
    tools::install_packages(Purpose::Benchmarks)?;
    let build = Build::benchmarks(!bench.debug)?;
    let list =
        |numbers: &[usize]| numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let parts: Vec<_> = bench.parts.iter().map(|it| format!("{it:?}").to_lowercase()).collect();
    bench.benchmarks.iter().try_for_each(|benchmark| {
        SandboxLock::hold(sandbox, |lock| {
            let has_raised_limits = matches!(benchmark, Benchmark::Scale | Benchmark::Density);
            on_cluster(lock, &build, has_raised_limits, || {
                let mut command = isolated_command(&lock.sandbox, build.binary("bench")?, &[])?;
                command.arg(format!("{benchmark:?}").to_lowercase());
                command.args(["--nodes", &list(&bench.nodes), "--volumes", &list(&bench.volumes)]);
                command.args([
                    "--parts",
                    &parts.join(","),
                    "--percent",
                    &bench.percent.to_string(),
                ]);
                command.args(["--backend", &bench.backend]);
                command.args(bench.class.iter().flat_map(|class| ["--class", class]));
                require_success("bench", run_attached(&mut command)?)
            })
        })
    })
}
