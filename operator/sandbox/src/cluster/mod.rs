//! The cluster's processes, namespaces and disks. All but the look-ups need root.
//!
//! Every process is in the sandbox's cgroup, every namespace is anonymous, and every mount is in
//! such a namespace. So emptying the cgroup removes everything but loop devices and files, and no
//! record has to survive a crash.

mod addresses;
pub mod cgroup;
pub mod control_plane;
mod daemon;
mod loop_devices;
mod mounts;
mod network;
pub mod node;
mod pki;
pub mod relay;

use self::cgroup::Cgroup;
use crate::host::error::Result;
use crate::host::files;
use crate::state::SandboxDir;

/// The cgroup of tests that run as root.
pub const TESTS: &str = "tests";

pub fn prepare_tests(sandbox: &SandboxDir) -> Result {
    files::make_dir(sandbox.scratch_dir())?;
    Cgroup::create_for(sandbox)?.child(TESTS).create()
}

/// Ends root tests and removes what they left in their `TMPDIR`.
pub fn remove_tests(sandbox: &SandboxDir) -> Result {
    Cgroup::of(sandbox).child(TESTS).destroy()?;
    loop_devices::detach_within(&sandbox.scratch_dir(), Vec::new())?;
    files::remove(&sandbox.scratch_dir())
}

/// Removes the cluster, in whatever state it is. The logs stay.
pub fn remove(sandbox: &SandboxDir) -> Result {
    node::stop_all(sandbox)?;
    Cgroup::of(sandbox).destroy()?;
    for path in [sandbox.kubeconfig(), sandbox.cluster_dir()] {
        files::remove(&path)?;
    }
    sandbox.chown_to_user(&sandbox.logs_dir())
}
