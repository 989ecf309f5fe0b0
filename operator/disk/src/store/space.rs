use std::{io, os::fd::OwnedFd};

use crate::{Result, Store, error::Context, sys::btrfs};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Space {
    /// Equal for paths that share free space. It may change when the node restarts.
    pub filesystem: String,
    pub total: u64,
    /// What a process without root's reserve can still write.
    pub available: u64,
    pub holds_kubelet: bool,
}

impl Store {
    pub fn space(&self) -> Result<Space> {
        let kubelet = self.host.open_nearest(self.host.kubelet_dir())?;
        let read = || {
            let (filesystem, stat) =
                (filesystem_of(&self.root)?, rustix::fs::fstatvfs(&self.root)?);
            io::Result::Ok(Space {
                holds_kubelet: filesystem == filesystem_of(&kubelet)?,
                filesystem,
                total: stat.f_blocks * stat.f_frsize,
                available: stat.f_bavail * stat.f_frsize,
            })
        };
        read().context(|| format!("read the free space of {}", self.path.display()))
    }
}

fn filesystem_of(directory: &OwnedFd) -> io::Result<String> {
    // Each btrfs subvolume has a device number of its own.
    if btrfs::is_btrfs(directory)? {
        return Ok(format!("btrfs-{}", btrfs::uuid(directory)?));
    }
    let device = rustix::fs::fstat(directory)?.st_dev;
    Ok(format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device)))
}
