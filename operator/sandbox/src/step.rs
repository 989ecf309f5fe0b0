//! The privileged half. The tool runs as its user and calls itself, as root, for each step.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::cluster::cgroup::Cgroup;
use crate::cluster::node::{self, Node};
use crate::cluster::{self, control_plane, relay};
use crate::error::{At, Error, Result};
use crate::process::{Run, root_env};
use crate::sandbox::{DIR_VARIABLE, Sandbox};
use crate::workflow::lease;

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
    pub fn words(&self, sandbox: &Sandbox) -> Result<[std::ffi::OsString; 3]> {
        Ok([sandbox.program.clone().into(), "step".into(), serde_json::to_string(self)?.into()])
    }

    pub fn run_as_root(&self, sandbox: &Sandbox) -> Result {
        match root_in(sandbox).args(self.words(sandbox)?).run() {
            Err(Error::Command { stderr, .. }) if !stderr.is_empty() => {
                Err(Error::Step(stderr.trim_start_matches("error: ").into()))
            }
            outcome => outcome.map(drop),
        }
    }

    pub fn perform(self, sandbox: &Sandbox, command: &[String]) -> Result {
        match self {
            Self::StartControlPlane => {
                lease::exclusively(sandbox, || control_plane::start(sandbox))
            }
            Self::StartNodes => lease::exclusively(sandbox, || node::start(&Node::all(sandbox)?)),
            Self::StartNode(name) => node::start(&[Node::named(sandbox, &name)?]),
            Self::StopNode(name) => Node::named(sandbox, &name)?.stop(),
            Self::StartApiserver => control_plane::start_apiserver(sandbox),
            Self::StopApiserver => control_plane::stop_apiserver(sandbox),
            Self::RestartControllers => control_plane::restart_controllers(sandbox),
            Self::Load(archive) => node::load(&Node::all(sandbox)?, &archive),
            Self::PrepareTests => cluster::prepare_tests(sandbox),
            Self::RemoveTests => cluster::remove_tests(sandbox),
            Self::Sweep => lease::sweep(sandbox),
            Self::SweepAfterLease => lease::sweep_when_free(sandbox),
            Self::Enter(cgroup) => {
                Cgroup::of(sandbox).child(&cgroup).join()?;
                Err(Command::new("env").args(command).exec()).at("env")
            }
            Self::Boot { node, network } => node::boot(&Node::named(sandbox, &node)?, &network),
            Self::Relay => relay::serve(),
        }
    }
}

/// Like [`root_env`], and tells the command which sandbox is meant, which sudo would not.
pub fn root_in(sandbox: &Sandbox) -> Command {
    let mut command = root_env();
    command.arg(format!("{DIR_VARIABLE}={}", sandbox.dir().display()));
    command
}
