//! The right to make and remove a sandbox's cluster, and the promise to clean up afterwards.
//!
//! A cluster outlives the lease only if it was marked to stay. The holder sweeps when it ends,
//! after Ctrl-C too. If it is killed, a watcher that waits for the lease sweeps in its place; and
//! if that is killed as well, the next holder does.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::cluster::{self, control_plane};
use crate::host::error::{At, Error, Result};
use crate::host::files;
use crate::host::process::{catch_interrupt, interrupted, progress, show};
use crate::sandbox::Sandbox;
use crate::state::{SandboxDir, Step, root_in};

const WATCHER_LOCK: &str = "watcher.lock";
/// Also the sign that a directory is a sandbox's.
const LEASE_LOCK: &str = "sandbox.lock";

pub struct Lease {
    pub sandbox: Sandbox,
}

impl Lease {
    pub fn hold(sandbox: &Sandbox, work: impl FnOnce(&Self) -> Result) -> Result {
        let lock = acquire(&sandbox.dir)?;
        // Tests call this copy, and cargo may replace the original at any time.
        let lease = Self { sandbox: Sandbox::at(sandbox.dir())? };
        let sandbox = &lease.sandbox.dir;
        files::copy("/proc/self/exe", &sandbox.program)?;
        files::append_to(&sandbox.path().join(WATCHER_LOCK))?;
        let mut watcher = root_in(sandbox);
        watcher.args(["setsid", "--fork"]).args(Step::SweepAfterLease.words(sandbox)?);
        show(watcher.stdout(Stdio::null()).stderr(Stdio::null()))?;
        catch_interrupt()?;

        let outcome = work(&lease);
        if !lease.has_cluster() && sandbox.cluster_dir().exists() {
            progress(format!(
                "Removing the cluster; its logs stay in {}",
                sandbox.logs_dir().display()
            ));
        }
        let swept = Step::Sweep.run_as_root(sandbox);
        drop(lock);
        await_watcher(sandbox)?;
        match (outcome, swept) {
            (Err(error), Err(also)) => {
                progress(format!("The clean-up failed: {also}"));
                Err(error)
            }
            (Err(_), Ok(())) if interrupted() => Err(Error::Interrupted),
            (outcome, swept) => outcome.and(swept),
        }
    }

    /// Whether a cluster is up that an earlier command left on purpose.
    pub fn has_cluster(&self) -> bool {
        stays(&self.sandbox.dir)
    }

    pub fn keep_cluster(&self) -> Result {
        files::write(stay_marker(&self.sandbox.dir), "")
    }

    pub fn give_up_cluster(&self) -> Result {
        files::remove(&stay_marker(&self.sandbox.dir))
    }
}

fn acquire(sandbox: &SandboxDir) -> Result<File> {
    let path = sandbox.path().join(LEASE_LOCK);
    // A sweep deletes directories with names as common as `tmp`.
    if !path.exists() && !files::entries(sandbox.path()).is_empty() {
        return Err(Error::ForeignDirectory(sandbox.path().into()));
    }
    let lock = files::append_to(&path)?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        progress("Waiting for another `cargo sandbox` command that uses this sandbox");
    }
    lock.lock().at(path)?;
    Ok(lock)
}

/// Lets the watcher end first, so that no process outlasts the command. It may be stuck behind the
/// next holder of the lease, which is no failure.
fn await_watcher(sandbox: &SandboxDir) -> Result {
    let lock = files::append_to(&sandbox.path().join(WATCHER_LOCK))?;
    // Not `wait_until`, which gives up at once after Ctrl-C.
    let start = Instant::now();
    while lock.try_lock().is_err() && start.elapsed() < Duration::from_secs(5) {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn stay_marker(sandbox: &SandboxDir) -> PathBuf {
    sandbox.state_dir().join("stay")
}

fn stays(sandbox: &SandboxDir) -> bool {
    stay_marker(sandbox).exists() && control_plane::exists(sandbox)
}

/// Keeps building and sweeping apart: a step can outlive the holder that started it.
pub fn exclusively(sandbox: &SandboxDir, step: impl FnOnce() -> Result) -> Result {
    let lock = File::open(sandbox.path()).at(sandbox.path())?;
    lock.lock().at(sandbox.path())?;
    step()
}

pub fn sweep(sandbox: &SandboxDir) -> Result {
    exclusively(sandbox, || sweep_now(sandbox))
}

fn sweep_now(sandbox: &SandboxDir) -> Result {
    cluster::remove_tests(sandbox)?;
    if stays(sandbox) {
        return Ok(());
    }
    files::remove(&stay_marker(sandbox))?;
    cluster::remove(sandbox)?;
    files::remove(&sandbox.state_dir())
}

pub fn sweep_when_free(sandbox: &SandboxDir) -> Result {
    let open = |name| File::open(sandbox.path().join(name)).at(name);
    let (alive, lease) = (open(WATCHER_LOCK)?, open(LEASE_LOCK)?);
    alive.lock_shared().at(WATCHER_LOCK)?;
    // Held until this process is gone, since that is what the holder waits for.
    std::mem::forget(alive);
    lease.lock().at(LEASE_LOCK)?;
    sweep(sandbox)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_with_other_files_is_never_taken_over() {
        let temp = tempfile::tempdir().unwrap();
        files::write(temp.path().join("logs/diary"), "precious").unwrap();

        let refusal = acquire(&SandboxDir::at(temp.path()).unwrap()).unwrap_err();

        assert!(matches!(refusal, Error::ForeignDirectory(_)), "{refusal}");
        assert_eq!(files::entries(temp.path()), [temp.path().join("logs")]);
    }
}
