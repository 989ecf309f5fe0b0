//! Completion: of `kubectl localpool` through kubectl, and of `kubectl-localpool` by a script.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::{Shell, engine};

use crate::{cli::Cli, error::Result, output::say};

/// Tells kubectl not to offer file names as well.
const NO_FILES: &str = ":4";

/// The program `kubectl_complete-localpool`, which kubectl calls with the words typed so far.
pub fn complete() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let (last, here) = (words.len().saturating_sub(1), std::env::current_dir().ok());
    let found = engine::complete(&mut Cli::command(), words, last, here.as_deref());
    let lines = found.unwrap_or_default().into_iter().map(|candidate| {
        let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
        format!("{}\t{help}\n", candidate.get_value().display())
    });
    say(lines.collect::<String>() + NO_FILES).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn script(shell: Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubectl-localpool", &mut script);
    say(String::from_utf8_lossy(&script))
}
