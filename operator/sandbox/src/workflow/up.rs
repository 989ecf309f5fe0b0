//! `up` and `down`.

use super::install;
use super::lock::SandboxLock;
use super::start::{ClusterOptions, start_cluster};
use crate::build::cargo::Build;
use crate::host::error::Result;
use crate::host::process::{check_interrupt, progress};
use crate::sandbox::Sandbox;
use crate::tools::{self, Purpose};

/// Starts a cluster that outlives the command, and installs localpool on it unless `bare` is set.
pub fn up(sandbox: &Sandbox, options: &ClusterOptions, release: bool, bare: bool) -> Result {
    tools::install_packages(Purpose::Cluster)?;
    let build = (!bare).then(|| Build::product(release)).transpose()?;
    SandboxLock::hold(sandbox, |lock| {
        start_cluster(lock, options)?;
        let installed = build.map_or(Ok(()), |build| install::install(&lock.sandbox, &build));
        check_interrupt()?;
        // Keep the cluster even if the install failed, so that the user can find out why.
        lock.keep_cluster()?;
        progress("The cluster stays up until `cargo sandbox down`. To use it:");
        let (kubeconfig, bin) = (sandbox.kubeconfig(), sandbox.bin_dir());
        println!("export KUBECONFIG=\"{}\" PATH=\"{}:$PATH\"", kubeconfig.display(), bin.display());
        installed
    })
}

/// Removes the cluster.
pub fn down(sandbox: &Sandbox) -> Result {
    SandboxLock::hold(sandbox, SandboxLock::discard_cluster)
}
