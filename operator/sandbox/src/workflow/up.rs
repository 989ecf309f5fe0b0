//! `up` and `down`.

use super::install;
use super::lease::Lease;
use super::start::{Wish, start_cluster};
use crate::build::cargo::Build;
use crate::host::error::Result;
use crate::host::process::{check_interrupt, progress};
use crate::sandbox::Sandbox;
use crate::tools::{self, Purpose};

pub fn up(sandbox: &Sandbox, wish: &Wish, release: bool, bare: bool) -> Result {
    tools::install_packages(Purpose::Cluster)?;
    let build = (!bare).then(|| Build::product(release)).transpose()?;
    Lease::hold(sandbox, |lease| {
        start_cluster(lease, wish)?;
        let installed = build.map_or(Ok(()), |build| install::install(&lease.sandbox, &build));
        check_interrupt()?;
        // A cluster on which the operator fails to start is the place to find out why.
        lease.keep_cluster()?;
        progress("The cluster stays up until `cargo sandbox down`. To use it:");
        let (kubeconfig, bin) = (sandbox.kubeconfig(), sandbox.bin_dir());
        println!("export KUBECONFIG=\"{}\" PATH=\"{}:$PATH\"", kubeconfig.display(), bin.display());
        installed
    })
}

pub fn down(sandbox: &Sandbox) -> Result {
    Lease::hold(sandbox, Lease::give_up_cluster)
}
