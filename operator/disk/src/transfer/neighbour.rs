//! Reads large files straight from a source on the same node, past the round's connection.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::OwnedFd,
    sync::Mutex,
};

use linux_raw_sys::general::{BTRFS_SUPER_MAGIC, XFS_SUPER_MAGIC};
use rustix::fs::OFlags;

use super::{
    chunks::{Chunks, WINDOW},
    list::Entry,
    lister::stat,
    tree::open_file_below,
    wire::Wire,
};
use crate::{locks::lock, store::OpenCopy};

/// Where a sender leaves the root of the tree that it lists. That may be a snapshot of the source,
/// so the receiver must not open the source for itself.
#[derive(Default)]
pub(super) struct Handover(Mutex<Option<Neighbour>>);

impl Handover {
    pub(super) fn offer(&self, source: &OpenCopy<'_>, root: &OwnedFd) {
        let filesystem = filesystem_with_reflinks(source);
        *lock(&self.0) = root.try_clone().ok().map(|root| Neighbour { root, filesystem });
    }

    pub(super) fn take(&self) -> Option<Neighbour> {
        lock(&self.0).take()
    }
}

pub(super) struct Neighbour {
    root: OwnedFd,
    filesystem: Option<String>,
}

impl Neighbour {
    pub(super) fn can_reflink_to(&self, target: &OpenCopy<'_>) -> bool {
        self.filesystem.is_some() && self.filesystem == filesystem_with_reflinks(target)
    }

    /// `None` if the filesystem would not do it, for whatever reason.
    pub(super) fn reflink(&self, entry: &Entry, target: &File) -> Option<()> {
        rustix::fs::ioctl_ficlone(target, self.open(entry)?).ok()
    }

    /// Copies a file that has no holes within the kernel. Returns whether it was still there.
    pub(super) fn copy(
        &self,
        entry: &Entry,
        size: u64,
        target: &Chunks,
        wire: &Wire<'_>,
    ) -> io::Result<bool> {
        let Some(source) = self.open(entry) else { return Ok(false) };
        for start in (0..size).step_by(WINDOW as usize) {
            wire.check().map_err(io::Error::other)?;
            let length =
                io::copy(&mut (&source).take(WINDOW.min(size - start)), &mut &target.file)?;
            target.write_out(&(start..start + length));
        }
        Ok(true)
    }

    fn open(&self, entry: &Entry) -> Option<File> {
        let file = open_file_below(&self.root, &entry.path, OFlags::RDONLY).ok()??;
        (stat(&file, c"").ok()?.stx_ino == entry.version.inode).then_some(file)
    }
}

/// Only plain files are reflinked. An image that shared its blocks would have none reserved.
fn filesystem_with_reflinks(copy: &OpenCopy<'_>) -> Option<String> {
    let kind = rustix::fs::fstatfs(&copy.data).ok()?.f_type as u32;
    let has_reflinks = [XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC].contains(&kind);
    let space = copy.store.space().ok()?;
    (has_reflinks && !copy.record.backend.is_image()).then_some(space.filesystem)
}
