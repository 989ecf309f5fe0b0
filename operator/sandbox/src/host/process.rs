//! Running commands, as root where needed, and waiting in a way that Ctrl-C can end.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::host::error::{At, Error, Result};

pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const POLL: Duration = Duration::from_millis(50);

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Runs a command to its end, and turns a failure into an error that carries its stderr.
pub trait Run {
    /// Returns stdout.
    fn run(&mut self) -> Result<String>;
    /// Feeds `input` to stdin and returns stdout.
    fn run_with_input(&mut self, input: &[u8]) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<String> {
        let output = self.output().at(self.get_program())?;
        if !output.status.success() {
            return Err(failure(self, output.status, &output.stderr));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn run_with_input(&mut self, input: &[u8]) -> Result<String> {
        // Unlike a pipe, a file cannot deadlock against the command's output.
        let spool = || {
            let mut file = tempfile::tempfile()?;
            file.write_all(input)?;
            file.rewind().map(|()| file)
        };
        self.stdin(spool().at(std::env::temp_dir())?).run()
    }
}

fn failure(command: &Command, status: ExitStatus, stderr: &[u8]) -> Error {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let telling = words.map(OsStr::to_string_lossy).filter(|word| !word.starts_with("PATH="));
    Error::Command {
        command: telling.collect::<Vec<_>>().join(" "),
        status,
        stderr: String::from_utf8_lossy(stderr).trim_end().into(),
    }
}

/// Runs a command whose output the user watches.
pub fn watch(command: &mut Command) -> Result<ExitStatus> {
    check_interrupt()?;
    let mut child = command.stdin(Stdio::null()).spawn().at(command.get_program())?;
    loop {
        if interrupted() {
            // A command under sudo refuses the signal; the terminal has already sent it one.
            if child.kill().is_ok() {
                child.wait().at(command.get_program())?;
            }
            return Err(Error::Interrupted);
        }
        match child.try_wait().at(command.get_program())? {
            Some(status) => return Ok(status),
            None => sleep(POLL),
        }
    }
}

/// As [`watch`], for a command that has to succeed.
pub fn show(command: &mut Command) -> Result {
    let status = watch(command)?;
    if status.success() { Ok(()) } else { Err(failure(command, status, b"")) }
}

/// `env`, run as root, ready for assignments and then a command.
pub fn root_env() -> Command {
    let mut command = if rustix::process::geteuid().is_root() {
        Command::new("env")
    } else {
        static NOTICE: Once = Once::new();
        NOTICE.call_once(|| progress("Using sudo: namespaces, mounts and packages need root"));
        let mut sudo = Command::new("sudo");
        sudo.arg("env");
        sudo
    };
    let inherited = std::env::var("PATH").unwrap_or_default();
    command.arg(format!("PATH={SYSTEM_PATH}:{inherited}"));
    command
}

pub fn wait_until(what: &str, seconds: u64, mut done: impl FnMut() -> Result<bool>) -> Result {
    let (start, limit) = (Instant::now(), Duration::from_secs(seconds));
    while !done()? {
        check_interrupt()?;
        if start.elapsed() > limit {
            return Err(Error::Timeout { what: what.into(), limit });
        }
        sleep((start.elapsed() / 10).clamp(POLL / 5, POLL * 10));
    }
    Ok(())
}

/// From now on Ctrl-C becomes [`Error::Interrupted`], so that the caller gets to clean up.
pub fn catch_interrupt() -> Result {
    let flag = Arc::clone(&INTERRUPTED);
    signal_hook::flag::register(signal_hook::consts::SIGINT, flag).map(drop).at("SIGINT")
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub fn check_interrupt() -> Result {
    if interrupted() { Err(Error::Interrupted) } else { Ok(()) }
}

pub fn progress(message: impl std::fmt::Display) {
    // A closed stderr must not stop a clean-up, as `eprintln!` would by panicking.
    let _ = writeln!(std::io::stderr(), "[{:>4}s] {message}", STARTED.elapsed().as_secs());
}
