//! `test`, `demo`, `chaos` and `bench`. A test that needs root or a cluster is `#[ignore]`d, and is run from here.

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus};

use super::install;
use super::lease::Lease;
use super::start::{DEFAULT_NODES, Wish, start_cluster};
use crate::build::cargo::{self, Build, Executable};
use crate::cluster::TESTS;
use crate::host::error::{At, Error, Result};
use crate::host::process::{Run, interrupted, progress, watch};
use crate::sandbox::Sandbox;
use crate::state::{Step, root_in};
use crate::tools::{self, DEFAULT_KUBERNETES, Purpose};

pub(super) const END_TO_END: &str = "e2e";
const SCENES: &str = "reports::";
/// These start from an earlier release, so only `cargo sandbox upgrade` runs them.
pub(super) const UPGRADES: &str = "upgrade::";

pub fn test(sandbox: &Sandbox, filter: &str) -> Result {
    let build = Build::everything()?;
    let (mut has_plain_tests, mut privileged) = (false, Vec::new());
    for binary in build.tests() {
        let ignored = list(binary, &["--ignored", "--skip", UPGRADES, filter])?.len();
        has_plain_tests |= list(binary, &["--skip", UPGRADES, filter])?.len() > ignored;
        privileged.extend((ignored > 0).then_some(binary));
    }
    if !has_plain_tests && privileged.is_empty() {
        return Err(Error::NoSuchTest(filter.into()));
    }
    if !privileged.is_empty() {
        tools::install_packages(Purpose::Tests)?;
        tools::kernel::fetch()?;
    }
    if has_plain_tests {
        progress("Running the tests that need no privileges");
        let arguments = ["test", "--locked", "--workspace", "--no-fail-fast", "--", filter];
        verdict("cargo test", watch(cargo::command().args(arguments))?)?;
    }
    if !privileged.is_empty() {
        // The sandbox's own tests would otherwise fill the cache as root.
        tools::fetch(DEFAULT_KUBERNETES)?;
        Lease::hold(sandbox, |lease| run_privileged(lease, &build, privileged, filter))?;
    }
    progress("All tests passed");
    Ok(())
}

fn run_privileged(
    lease: &Lease,
    build: &Build,
    binaries: Vec<&Executable>,
    filter: &str,
) -> Result {
    let (end_to_end, standalone): (Vec<_>, Vec<_>) =
        binaries.into_iter().partition(|binary| binary.name() == END_TO_END);
    for binary in standalone {
        progress(format!("Running the root tests of {}", binary.name()));
        run_as_root(&lease.sandbox, binary, &[filter])?;
    }
    end_to_end.into_iter().try_for_each(|binary| {
        on_cluster(lease, build, false, || {
            progress("Running the end-to-end tests");
            run_as_root(&lease.sandbox, binary, &["--test-threads=6", "--skip", UPGRADES, filter])
        })
    })
}

pub fn demo(sandbox: &Sandbox) -> Result {
    tools::install_packages(Purpose::Cluster)?;
    let build = Build::product_and_test(END_TO_END)?;
    let binary = build.test(END_TO_END)?;
    let scenes = list(binary, &["--ignored", SCENES])?;
    if scenes.is_empty() {
        return Err(Error::NoSuchTest(SCENES.into()));
    }
    Lease::hold(sandbox, |lease| {
        on_cluster(lease, &build, false, || {
            println!();
            (1..).zip(&scenes).try_for_each(|(number, scene)| {
                let heading = format!("Scene {number} of {}: {}", scenes.len(), title(scene));
                println!("{heading}\n{}", "=".repeat(heading.len()));
                play(&lease.sandbox, binary, scene)
            })
        })
    })?;
    progress("Every scene passed. For a cluster of your own: cargo sandbox up");
    Ok(())
}

pub fn chaos(sandbox: &Sandbox, faults: u64, seed: u64) -> Result {
    tools::install_packages(Purpose::Cluster)?;
    let build = Build::product_and_test(END_TO_END)?;
    let settings = [format!("LOCALPOOL_FAULTS={faults}"), format!("LOCALPOOL_SEED={seed}")];
    Lease::hold(sandbox, |lease| {
        on_cluster(lease, &build, false, || {
            let mut command = confined(&lease.sandbox, build.test(END_TO_END)?, &settings)?;
            verdict("chaos", watch(command.args(["--ignored", "--nocapture", "chaos::"]))?)
        })
    })
}

/// Runs one test, and shows what it prints without the test runner's own lines.
fn play(sandbox: &Sandbox, binary: &Executable, scene: &str) -> Result {
    let (reader, writer) = std::io::pipe().at("pipe")?;
    let mut command = root_test(sandbox, binary)?;
    command.args(["--exact", scene, "--nocapture", "--quiet"]).stdout(writer);
    let printer = std::thread::spawn(move || {
        let lines = BufReader::new(reader).lines().map_while(std::io::Result::ok);
        let mut after_gap = false;
        for line in lines.filter(|line| !is_runner_line(line)) {
            if !(after_gap && line.is_empty()) {
                println!("{line}");
            }
            after_gap = line.is_empty();
        }
    });
    let status = watch(&mut command)?;
    // The printer ends when the last copy of the pipe's writing end is closed.
    drop(command);
    Step::RemoveTests.run_as_root(&sandbox.dir)?;
    let _ = printer.join();
    verdict(scene, status)
}

fn is_runner_line(line: &str) -> bool {
    line == "running 1 test" || line == "." || line.starts_with("test result: ok.")
}

/// A test's name as a sentence.
fn title(scene: &str) -> String {
    scene.rsplit("::").next().unwrap_or(scene).replace('_', " ")
}

pub(super) fn on_cluster(
    lease: &Lease,
    build: &Build,
    for_scale: bool,
    work: impl FnOnce() -> Result,
) -> Result {
    start_cluster(lease, &Wish { nodes: Some(DEFAULT_NODES), kubernetes: None, for_scale })?;
    with_evidence(&lease.sandbox, || install::install(&lease.sandbox, build).and_then(|()| work()))
}

/// Saves the cluster's logs, events and objects if `work` fails.
pub(super) fn with_evidence(sandbox: &Sandbox, work: impl FnOnce() -> Result) -> Result {
    let outcome = work();
    if outcome.is_err() && !interrupted() {
        install::save_evidence(sandbox)?;
    }
    outcome
}

pub(super) fn list(binary: &Executable, selection: &[&str]) -> Result<Vec<String>> {
    let listing = Command::new(&binary.path).arg("--list").args(selection).run()?;
    Ok(listing.lines().filter_map(|line| line.strip_suffix(": test")).map(Into::into).collect())
}

fn run_as_root(sandbox: &Sandbox, binary: &Executable, arguments: &[&str]) -> Result {
    verdict(binary.name(), watch(root_test(sandbox, binary)?.args(arguments))?)
}

fn root_test(sandbox: &Sandbox, binary: &Executable) -> Result<Command> {
    let kernel = format!("LOCALPOOL_GUEST_KERNEL={}", tools::kernel::dir().display());
    let mut command = confined(sandbox, binary, &[kernel])?;
    command.arg("--ignored");
    Ok(command)
}

/// Runs as root, so that a sweep finds whatever it leaves: processes in a cgroup, mounts in a
/// namespace, and loop devices by their files in `TMPDIR`.
pub(super) fn confined(
    sandbox: &Sandbox,
    binary: &Executable,
    variables: &[String],
) -> Result<Command> {
    Step::PrepareTests.run_as_root(&sandbox.dir)?;
    let path: Vec<_> = tools::search_path().iter().map(|dir| dir.display().to_string()).collect();
    let mut command = root_in(&sandbox.dir);
    command.current_dir(binary.package_dir());
    command.arg(format!("PATH={}", path.join(":")));
    command.arg(format!("TMPDIR={}", sandbox.dir.scratch_dir().display()));
    command.args(variables);
    command.args(Step::Enter(TESTS.into()).words(&sandbox.dir)?);
    command.args(["unshare", "--mount"]).arg(&binary.path);
    Ok(command)
}

pub(super) fn verdict(what: &str, status: ExitStatus) -> Result {
    if status.success() { Ok(()) } else { Err(Error::TestsFailed { what: what.into(), status }) }
}
