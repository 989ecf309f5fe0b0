//! The privileged half. The tool runs as its user and calls itself, as root, for each step.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::dir::{DIR_VARIABLE, SandboxDir};
use crate::host::error::{Error, Result};
use crate::host::process::{Run, root_env};

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    StartControlPlane,
    StartNodes,
    StartNode(String),
    StopNode(String),
    StartApiserver,
    StopApiserver,
    RestartControllers,
    Load(PathBuf),
    PrepareTests,
    RemoveTests,
    /// Removes what root tests left, and the cluster too unless it was asked to stay.
    Sweep,
    /// Sweeps once the lease is free, in case its holder was killed.
    SweepAfterLease,
    /// Joins a cgroup of the sandbox, then becomes the command that follows.
    Enter(String),
    /// The first process of a node, which cannot see the control plane's processes to find its network.
    Boot {
        node: String,
        network: PathBuf,
    },
    /// Serves the API on the listening socket that is its stdin.
    Relay,
}

impl Step {
    /// The command line that performs this step.
    pub fn words(&self, sandbox: &SandboxDir) -> Result<[std::ffi::OsString; 3]> {
        Ok([sandbox.program.clone().into(), "step".into(), serde_json::to_string(self)?.into()])
    }

    pub fn run_as_root(&self, sandbox: &SandboxDir) -> Result {
        match root_in(sandbox).args(self.words(sandbox)?).run() {
            Err(Error::Command { stderr, .. }) if !stderr.is_empty() => {
                Err(Error::Step(stderr.trim_start_matches("error: ").into()))
            }
            outcome => outcome.map(drop),
        }
    }
}

/// Like [`root_env`], and tells the command which sandbox is meant, which sudo would not.
pub fn root_in(sandbox: &SandboxDir) -> Command {
    let mut command = root_env();
    command.arg(format!("{DIR_VARIABLE}={}", sandbox.path().display()));
    command
}
