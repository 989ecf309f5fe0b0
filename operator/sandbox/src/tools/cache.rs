//! The cache of downloads and builds, which every sandbox of a checkout shares.

use std::fs;
use std::path::{Path, PathBuf};

use crate::host::error::{At, Result};
use crate::host::{files, workspace};

pub fn cache_dir() -> PathBuf {
    workspace().join("target/sandbox-tools")
}

/// Creates `dir` with `download`, unless it exists.
///
/// `download` fills a temporary directory, which is then renamed. So a `dir` that exists is
/// complete.
pub fn ensure_cached(dir: &Path, download: impl FnOnce(&Path) -> Result) -> Result {
    if dir.exists() {
        return Ok(());
    }
    let lock_path = dir.with_added_extension("lock");
    let lock = files::append_to(&lock_path)?;
    lock.lock().at(lock_path)?;
    if dir.exists() {
        return Ok(());
    }
    let partial = dir.with_added_extension("partial");
    files::remove(&partial)?;
    files::make_dir(&partial)?;
    let outcome = download(&partial).and_then(|()| fs::rename(&partial, dir).at(dir));
    files::remove(&partial)?;
    outcome
}
