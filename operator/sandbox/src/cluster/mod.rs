//! The cluster's processes, namespaces and disks. All but the look-ups need root.
//!
//! Every process is in the sandbox's cgroup, every namespace is anonymous, and every mount is in
//! such a namespace. So emptying the cgroup removes everything but loop devices and files, and no
//! record has to survive a crash.

pub mod cgroup;
pub mod control_plane;
mod daemon;
mod loop_devices;
mod mounts;
mod network;
pub mod node;
mod pki;
pub mod relay;

use std::path::Path;
use std::process::Command;

use self::cgroup::Cgroup;
use crate::error::Result;
use crate::files;
use crate::process::Run;
use crate::sandbox::Sandbox;

/// The cgroup of tests that run as root.
pub const TESTS: &str = "tests";

pub fn prepare_tests(sandbox: &Sandbox) -> Result {
    files::make_dir(sandbox.scratch_dir())?;
    Cgroup::create_for(sandbox)?.child(TESTS).create()
}

/// Ends root tests and removes what they left in their `TMPDIR`.
pub fn remove_tests(sandbox: &Sandbox) -> Result {
    Cgroup::of(sandbox).child(TESTS).destroy()?;
    loop_devices::detach_within(&sandbox.scratch_dir(), Vec::new())?;
    files::remove(&sandbox.scratch_dir())
}

/// Removes the cluster, in whatever state it is. The logs stay.
pub fn remove(sandbox: &Sandbox) -> Result {
    node::stop_all(sandbox)?;
    Cgroup::of(sandbox).destroy()?;
    for path in [sandbox.kubeconfig(), sandbox.cluster_dir()] {
        files::remove(&path)?;
    }
    give_to_user(sandbox, &sandbox.logs_dir())
}

/// Makes root's files belong to the owner of the sandbox's directory.
fn give_to_user(sandbox: &Sandbox, path: &Path) -> Result {
    if path.exists() {
        Command::new("chown").args(["-hR", "--reference"]).args([sandbox.dir(), path]).run()?;
    }
    Ok(())
}
