//! The file lock that lets one command at a time create or remove a sandbox's cluster.
//!
//! The command that holds the lock cleans up when it ends, also after Ctrl-C. That removes the
//! cluster, unless it is marked to be kept. If the command is killed, a watcher process that waits
//! for the lock cleans up instead. If the watcher is killed too, the next holder does.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::cluster::cgroup::Cgroup;
use crate::cluster::{self, control_plane};
use crate::host::error::{At, Error, Result};
use crate::host::files;
use crate::host::process::{catch_interrupt, interrupted, progress, run_attached_checked};
use crate::sandbox::Sandbox;
use crate::state::{SandboxDir, Step, root_env_for};

/// Each watcher holds a shared lock on this file for as long as it lives.
const WATCHER_LOCK: &str = "watcher.lock";
/// The file that commands lock. Its presence also marks a directory as a sandbox's.
const SANDBOX_LOCK: &str = "sandbox.lock";

/// Proof that this process holds the sandbox's lock.
pub struct SandboxLock {
    pub sandbox: Sandbox,
}

impl SandboxLock {
    /// Takes the lock, starts a watcher, runs `work`, and cleans up whether or not `work`
    /// succeeded.
    pub fn hold(sandbox: &Sandbox, work: impl FnOnce(&Self) -> Result) -> Result {
        let file = acquire(&sandbox.dir)?;
        // Steps and tests run a copy of this executable, since cargo may replace the original at
        // any time.
        let lock = Self { sandbox: Sandbox::at(sandbox.dir())? };
        let sandbox = &lock.sandbox.dir;
        files::copy("/proc/self/exe", &sandbox.program)?;
        files::append_to(&sandbox.path().join(WATCHER_LOCK))?;
        let mut watcher = root_env_for(sandbox);
        watcher.args(["setsid", "--fork"]).args(Step::CleanUpWhenUnlocked.command_line(sandbox)?);
        run_attached_checked(watcher.stdout(Stdio::null()).stderr(Stdio::null()))?;
        catch_interrupt()?;

        let outcome = work(&lock);
        if !lock.has_cluster() && sandbox.cluster_dir().exists() {
            progress(format!(
                "Removing the cluster; its logs stay in {}",
                sandbox.logs_dir().display()
            ));
        }
        let cleaned = Step::CleanUp.run_as_root(sandbox);
        drop(file);
        await_watcher(sandbox)?;
        match (outcome, cleaned) {
            (Err(error), Err(also)) => {
                progress(format!("The clean-up failed: {also}"));
                Err(error)
            }
            (Err(_), Ok(())) if interrupted() => Err(Error::Interrupted),
            (outcome, cleaned) => outcome.and(cleaned),
        }
    }

    /// Whether a cluster is up that an earlier command left on purpose.
    pub fn has_cluster(&self) -> bool {
        is_kept(&self.sandbox.dir)
    }

    /// Marks the cluster to be kept when this command and later ones clean up.
    pub fn keep_cluster(&self) -> Result {
        files::write(keep_marker(&self.sandbox.dir), "")
    }

    /// Removes that mark, so that this command's clean-up removes the cluster.
    pub fn discard_cluster(&self) -> Result {
        files::remove(&keep_marker(&self.sandbox.dir))
    }
}

fn acquire(sandbox: &SandboxDir) -> Result<File> {
    let path = sandbox.path().join(SANDBOX_LOCK);
    // Refuse a directory that has other files. The clean-up deletes directories with names as
    // common as `tmp`.
    if !path.exists() && has_foreign_files(sandbox) {
        return Err(Error::ForeignDirectory(sandbox.path().into()));
    }
    let file = files::append_to(&path)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        progress("Waiting for another `cargo sandbox` command that uses this sandbox");
    }
    file.lock().at(path)?;
    Ok(file)
}

/// Whether a directory without the lock file holds anything that is not the sandbox's. If it was
/// deleted under a running cluster, etcd and the API server may have made their directories again.
fn has_foreign_files(sandbox: &SandboxDir) -> bool {
    let has_cgroup = Cgroup::of(sandbox).dirs().next().is_some();
    let made_by_daemons = [sandbox.cluster_dir(), sandbox.logs_dir()];
    let is_ours = |entry: &PathBuf| has_cgroup && made_by_daemons.contains(entry);
    !files::entries(sandbox.path()).iter().all(is_ours)
}

/// Waits a few seconds for the watcher to exit, so that no process outlasts the command. A timeout
/// is no error: the watcher may be waiting for another command that took the lock first.
fn await_watcher(sandbox: &SandboxDir) -> Result {
    let file = files::append_to(&sandbox.path().join(WATCHER_LOCK))?;
    // Not `wait_until`, which gives up at once after Ctrl-C.
    let start = Instant::now();
    while file.try_lock().is_err() && start.elapsed() < Duration::from_secs(5) {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn keep_marker(sandbox: &SandboxDir) -> PathBuf {
    sandbox.state_dir().join("stay")
}

fn is_kept(sandbox: &SandboxDir) -> bool {
    keep_marker(sandbox).exists() && control_plane::exists(sandbox)
}

/// Runs `step` with a second lock, on the sandbox's directory. This keeps a clean-up from running
/// while the cluster is starting: a step that runs as root can outlive the command that began it.
pub fn with_dir_locked(sandbox: &SandboxDir, step: impl FnOnce() -> Result) -> Result {
    let file = File::open(sandbox.path()).at(sandbox.path())?;
    file.lock().at(sandbox.path())?;
    step()
}

/// Removes what tests left, and the cluster unless it is marked to be kept.
pub fn clean_up(sandbox: &SandboxDir) -> Result {
    with_dir_locked(sandbox, || clean_up_now(sandbox))
}

fn clean_up_now(sandbox: &SandboxDir) -> Result {
    cluster::remove_tests(sandbox)?;
    if is_kept(sandbox) {
        return Ok(());
    }
    files::remove(&keep_marker(sandbox))?;
    cluster::remove(sandbox)?;
    files::remove(&sandbox.state_dir())
}

/// Runs as the watcher: waits for the sandbox's lock, then cleans up.
pub fn clean_up_when_unlocked(sandbox: &SandboxDir) -> Result {
    let open = |name| File::open(sandbox.path().join(name)).at(name);
    let (alive, lock) = (open(WATCHER_LOCK)?, open(SANDBOX_LOCK)?);
    alive.lock_shared().at(WATCHER_LOCK)?;
    // Keep this lock until the process exits, since `await_watcher` takes its release to mean that.
    std::mem::forget(alive);
    lock.lock().at(SANDBOX_LOCK)?;
    clean_up(sandbox)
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
