//! `upgrade`: runs each upgrade test on a new cluster that has an earlier release installed.

use super::install;
use super::lock::SandboxLock;
use super::start::{ClusterOptions, start_cluster};
use super::suite::{
    END_TO_END, UPGRADES, isolated_command, list, require_success, with_diagnostics,
};
use crate::build::cargo::Build;
use crate::build::earlier::EarlierRelease;
use crate::host::error::{Error, Result};
use crate::host::process::{progress, run_attached};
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
        SandboxLock::hold(sandbox, |lock| run_on_new_cluster(lock, &release, &build, test))?;
    }
    progress(format!("Every upgrade from {RELEASE} passed"));
    Ok(())
}

/// Runs one upgrade test. It needs a new cluster, since any other may hold objects and files that a
/// later version wrote.
fn run_on_new_cluster(
    lock: &SandboxLock,
    release: &EarlierRelease,
    build: &Build,
    test: &str,
) -> Result {
    if lock.has_cluster() {
        return Err(Error::ClusterInTheWay);
    }
    let sandbox = &lock.sandbox;
    start_cluster(lock, &ClusterOptions::default())?;
    with_diagnostics(sandbox, || {
        install::install_earlier(sandbox, release)?;
        install::stage(sandbox, build)?;
        let mut command = isolated_command(sandbox, build.test(END_TO_END)?, &[])?;
        require_success(
            test,
            run_attached(command.args(["--ignored", "--nocapture", "--exact", test]))?,
        )
    })
}
