//! Erases a tree, asking the index about each directory before it removes anything in it.

use std::{
    ffi::CStr,
    io,
    os::fd::{AsFd, BorrowedFd},
};

use rustix::{
    fs::{AtFlags, FileType, StatxFlags},
    io::Errno,
};

use super::{Change, index::Owner, inode::Inode};
use crate::{Progress, durable, step, sys::btrfs, walk::Visitor};

pub(super) struct Eraser<'a> {
    change: &'a Change<'a>,
    progress: &'a Progress,
    /// The count in `progress` at which it stops.
    stop_at: u64,
    /// The path or copy at which it stopped.
    pub(super) met: Option<Owner>,
}

impl<'a> Eraser<'a> {
    /// Makes an eraser that removes at most `limit` entries.
    pub(super) fn new(change: &'a Change<'a>, progress: &'a Progress, limit: u64) -> Self {
        Self { change, progress, stop_at: progress.entries().saturating_add(limit), met: None }
    }

    /// Fails with `ECANCELED` if the walk is to stop here.
    fn check_may_go_on(&self) -> io::Result<()> {
        if self.progress.is_cancelled() || self.progress.entries() >= self.stop_at {
            return Err(Errno::CANCELED.into());
        }
        Ok(())
    }

    fn owner_of(&self, directory: BorrowedFd<'_>) -> io::Result<Option<Owner>> {
        let Change { store, place, name } = self.change;
        let inode = Inode::of(directory)?;
        let indexed = store.host.gate().index().owner_of(inode, place, name);
        // A path that was moved here before the agent started is known by its identity alone.
        Ok(indexed.or_else(|| store.host.misplaced_path(directory).map(Owner::Path)))
    }
}

impl Visitor for Eraser<'_> {
    fn enter(&mut self, directory: BorrowedFd<'_>) -> io::Result<()> {
        self.met = self.owner_of(directory)?;
        if self.met.is_some() {
            return Err(Errno::CANCELED.into());
        }
        if btrfs::is_subvolume(directory)? { btrfs::unlock(directory) } else { Ok(()) }
    }

    fn visit(&mut self, parent: BorrowedFd<'_>, name: &CStr, kind: FileType) -> io::Result<bool> {
        self.check_may_go_on()?;
        if kind.is_dir() {
            return Ok(true);
        }
        let bytes = freed_by_unlinking(parent, name);
        match rustix::fs::unlinkat(parent, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {
                self.progress.add(bytes);
                step::done("unlink");
            }
            Err(Errno::ISDIR) => return Ok(true),
            Err(error) => return Err(naming(name, error.into())),
        }
        Ok(false)
    }

    fn leave(&mut self, parent: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
        self.check_may_go_on()?;
        remove_empty_directory(parent, name)?;
        self.progress.add(0);
        Ok(())
    }

    fn blocked(&mut self, name: &CStr, error: io::Error) -> io::Result<()> {
        match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => Ok(()),
            Some(Errno::XDEV) => Err(io::Error::other(format!("{name:?} in it is a mount point"))),
            _ => Err(naming(name, error)),
        }
    }
}

/// The space that a file takes, if this is its last name. It only feeds a figure, so errors count as 0.
fn freed_by_unlinking(parent: BorrowedFd<'_>, name: &CStr) -> u64 {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    match rustix::fs::statx(parent, name, flags, StatxFlags::BLOCKS | StatxFlags::NLINK) {
        Ok(stat) if stat.stx_nlink == 1 => stat.stx_blocks.saturating_mul(512),
        _ => 0,
    }
}

/// Removes an empty directory or subvolume.
pub(crate) fn remove_empty_directory(parent: impl AsFd, name: &CStr) -> io::Result<()> {
    let directory = durable::open_directory(&parent, name)?;
    if btrfs::is_subvolume(&directory)? {
        btrfs::remove_qgroup(&directory)?;
    }
    rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
        .map_err(|error| naming(name, error.into()))
}

fn naming(name: &CStr, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{name:?} in it: {error}"))
}
