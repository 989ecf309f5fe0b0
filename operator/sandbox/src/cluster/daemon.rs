//! A background process with a cgroup and a log of its own.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::cgroup::Cgroup;
use crate::host::error::{At, Error, Result};
use crate::host::files;
use crate::host::process::wait_until;
use crate::state::{DIR_VARIABLE, SandboxDir, Step};

pub struct Daemon<'a> {
    sandbox: &'a SandboxDir,
    name: String,
    pub cgroup: Cgroup,
}

impl<'a> Daemon<'a> {
    pub fn new(sandbox: &'a SandboxDir, name: &str) -> Self {
        Self { sandbox, name: name.into(), cgroup: Cgroup::of(sandbox).child(name) }
    }

    pub fn is_running(&self) -> bool {
        !self.cgroup.pids().is_empty()
    }

    /// Starts the program and arguments of `command` in a new session, so that Ctrl-C in the
    /// caller's terminal does not reach it.
    pub fn start(&self, command: &Command, stdin: Stdio) -> Result {
        self.cgroup.create()?;
        let log = files::append_to(&self.log())?;
        Command::new("setsid")
            .arg("--fork")
            .args(Step::Enter(self.name.clone()).command_line(self.sandbox)?)
            .arg(command.get_program())
            .args(command.get_args())
            // The caller's environment, such as a proxy setting, must not affect the cluster.
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env(DIR_VARIABLE, self.sandbox.path())
            .current_dir("/")
            .stdin(stdin)
            .stdout(log.try_clone().at(self.log())?)
            .stderr(log)
            .status()
            .at("setsid")?;
        wait_until(&self.name, 20, || Ok(self.is_running())).map_err(|_| self.exited())
    }

    /// Polls `ready` until it returns true. Fails at once if the daemon exits.
    pub fn wait_for(&self, what: &str, mut ready: impl FnMut() -> bool) -> Result {
        wait_until(what, 120, || if self.is_running() { Ok(ready()) } else { Err(self.exited()) })
    }

    /// Returns the error for a daemon that is not running, with the end of its log.
    pub fn exited(&self) -> Error {
        let log = files::read(self.log()).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(10)..].join("\n");
        Error::Exited { name: self.name.clone(), log: self.log(), tail }
    }

    fn log(&self) -> PathBuf {
        self.sandbox.logs_dir().join(format!("{}.log", self.name))
    }
}
