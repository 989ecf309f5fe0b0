//! Runs filesystem tools, with no shell.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Error, Result, unwatched};

const DIRECTORIES: [&str; 4] = ["/usr/sbin", "/sbin", "/usr/bin", "/bin"];
/// The end of a tool's output says why it failed.
const REPORTED_LINES: usize = 5;

pub(crate) fn find(name: &str) -> Option<PathBuf> {
    DIRECTORIES.iter().map(|directory| Path::new(directory).join(name)).find(|path| path.exists())
}

/// Runs the words of `command` on `device`.
pub(super) fn run(command: &'static str, device: &Path, successes: &[i32]) -> Result<()> {
    let failed =
        |output| Error::Tool { command: format!("{command} {}", device.display()), output };
    let mut words = command.split_whitespace();
    let program = words.next().and_then(find);
    let program = program.ok_or_else(|| failed("it is missing from the agent's image".into()))?;
    // Checking a large filesystem takes minutes, and says nothing about the disk.
    let output = unwatched(|| Command::new(program).args(words).arg(device).env_clear().output());
    let output = output.map_err(|error| failed(error.to_string()))?;
    if output.status.code().is_some_and(|code| successes.contains(&code)) {
        return Ok(());
    }
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(REPORTED_LINES)..];
    Err(failed(format!("{}: {}", output.status, last.join("; "))))
}
