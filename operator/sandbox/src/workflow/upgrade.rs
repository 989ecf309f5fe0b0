//! `upgrade`: runs each upgrade test on a new cluster that has an earlier release installed.

use super::install;
use super::lease::Lease;
use super::start::{Wish, start_cluster};
use super::suite::{END_TO_END, UPGRADES, confined, list, verdict, with_evidence};
use crate::build::cargo::Build;
use crate::build::earlier::EarlierRelease;
use crate::host::error::{Error, Result};
use crate::host::process::{progress, watch};
use crate::sandbox::Sandbox;
use crate::tools::{self, Purpose};

/// The commit of the release that the working tree is upgraded from.
const RELEASE: &str = "c47b4ae";

pub fn upgrade(sandbox: &Sandbox) -> Result {
    tools::install_packages(Purpose::Tests)?;
    let build = Build::product_and_test(END_TO_END)?;
    let release = EarlierRelease::build(RELEASE)?;
    let tests = list(build.test(END_TO_END)?, &["--ignored", UPGRADES])?;
    if tests.is_empty() {
        return Err(Error::NoSuchTest(UPGRADES.into()));
    }
    for test in &tests {
        Lease::hold(sandbox, |lease| run_on_new_cluster(lease, &release, &build, test))?;
    }
    progress(format!("Every upgrade from {RELEASE} passed"));
    Ok(())
}

/// A new cluster is the only one whose nodes and API hold nothing that a later version wrote.
fn run_on_new_cluster(
    lease: &Lease,
    release: &EarlierRelease,
    build: &Build,
    test: &str,
) -> Result {
    if lease.has_cluster() {
        return Err(Error::ClusterInTheWay);
    }
    let sandbox = &lease.sandbox;
    start_cluster(lease, &Wish::default())?;
    with_evidence(sandbox, || {
        install::install_earlier(sandbox, release)?;
        install::stage(sandbox, build)?;
        let mut command = confined(sandbox, build.test(END_TO_END)?, &[])?;
        verdict(test, watch(command.args(["--ignored", "--nocapture", "--exact", test]))?)
    })
}
