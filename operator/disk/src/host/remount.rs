//! Follows the node when it makes a mount writable again.
//!
//! A container gets a copy of each of the node's mounts, and a later change of flags does not reach
//! that copy. So an agent that starts while a disk is mounted read-only would see it so for ever.

use std::{os::fd::OwnedFd, path::Path};

use rustix::{fs::StatVfsMountFlags, mount::MountFlags};

use crate::{
    Host, Result,
    error::Context,
    mount::{MountTable, detached::current_flags},
};

/// The root directory of the node's first process, which leads into the node's own mounts.
const NODES_OWN_ROOT: &str = "proc/1/root";

impl Host {
    /// Makes our copy of the mount that holds `directory`, which is `path` opened, writable if the
    /// node's own mount is. Returns whether it did. The node's mounts are not changed.
    pub(crate) fn follow_remount(&self, path: &Path, directory: &OwnedFd) -> Result<bool> {
        let resolved = self.resolve(path)?;
        let on_node =
            self.root.join(NODES_OWN_ROOT).join(resolved.strip_prefix("/").unwrap_or(path));
        if !is_writable_at(&on_node, directory).unwrap_or(false) {
            return Ok(false);
        }
        let mounts = MountTable::read()?;
        let remount = || {
            let flags = (current_flags(directory)? - MountFlags::RDONLY) | MountFlags::BIND;
            let point = &mounts.holding(directory)?.point;
            std::io::Result::Ok(rustix::mount::mount_remount(point, flags, "")?)
        };
        remount().map(|()| true).context(|| format!("make {} writable again", path.display()))
    }
}

/// Whether `other` leads to `directory` through a mount that can be written to.
fn is_writable_at(other: &Path, directory: &OwnedFd) -> rustix::io::Result<bool> {
    let (theirs, ours) = (rustix::fs::stat(other)?, rustix::fs::fstat(directory)?);
    Ok((theirs.st_dev, theirs.st_ino) == (ours.st_dev, ours.st_ino)
        && !rustix::fs::statvfs(other)?.f_flag.contains(StatVfsMountFlags::RDONLY))
}
