//! `kubectl localpool`: looks at pools and claims, moves volumes, mends what needs a person, and
//! migrates from local-path-provisioner.

mod cli;
mod cluster;
mod completion;
mod connection;
mod consent;
mod error;
mod foreign_pvs;
mod inspect;
mod migrate;
mod moving;
mod output;
mod repair;
mod snapshot;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    cli::{Cli, Command},
    cluster::Cluster,
    error::Result,
};

pub use completion::complete;

/// The program `kubectl-localpool`.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result {
    let cluster = || Cluster::connect(&cli.connection);
    match cli.command {
        Command::Status { pool, view } => inspect::status(&cluster()?, pool.as_deref(), view),
        Command::Volumes(options) => inspect::volumes(&cluster()?, &options),
        Command::Why { subject, view } => inspect::why(&cluster()?, &subject.join("/"), view),
        Command::Doctor { view } => inspect::doctor(&cluster()?, view),
        Command::Version { view } => inspect::version(&cluster()?, view),
        Command::Import { file: Some(file), provisioner, node, view } => {
            migrate::import_file(&file, provisioner.as_deref(), node.as_deref(), view)
        }
        Command::Import { provisioner, node, view, .. } => {
            migrate::import_cluster(&cluster()?, provisioner.as_deref(), node, view)
        }
        Command::Adopt(options) => migrate::adopt(&cluster()?, &options),
        Command::Move(options) => moving::move_claims(&cluster()?, &options),
        Command::Drain(options) => moving::drain(&cluster()?, &options),
        Command::Snapshot(options) => snapshot::snapshot(&cluster()?, &options),
        Command::Rollback(options) => moving::rollback(&cluster()?, &options),
        Command::Restore(options) if options.replace => repair::replace(&cluster()?, &options),
        Command::Restore(options) => repair::restore(&cluster()?, &options),
        Command::Release { subjects, consent } => repair::release(&cluster()?, &subjects, consent),
        Command::Accept { place, consent } => repair::accept(&cluster()?, &place, consent),
        Command::Purge(options) => repair::purge(&cluster()?, &options),
        Command::Mend(options) => repair::mend(&cluster()?, &options),
        Command::Completion { shell } => completion::script(shell),
    }
}
