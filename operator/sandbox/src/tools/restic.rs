//! The distribution's restic, unpacked for the image that the backup sample is tested with.

use std::path::PathBuf;

use super::cache::{cache_dir, ensure_cached};
use super::packages;
use crate::host::error::Result;
use crate::host::process::progress;

/// Returns the program's path.
pub fn fetch() -> Result<PathBuf> {
    let root = cache_dir().join("restic");
    ensure_cached(&root, |dir| {
        progress("Fetching restic");
        packages::update_index()?;
        packages::unpack("restic", dir)
    })?;
    Ok(root.join("usr/bin/restic"))
}
