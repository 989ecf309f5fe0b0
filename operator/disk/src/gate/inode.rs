//! Directories as the kernel knows them, whatever name leads there.

use std::{io, os::fd::AsFd, path::Path};

use rustix::fs::{AtFlags, OFlags, StatxFlags};

use crate::durable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Inode {
    device: (u32, u32),
    number: u64,
    /// Tells it from a later file that gets the same number. Not every filesystem keeps it.
    birth: Option<(i64, u32)>,
}

impl Inode {
    pub(super) fn of(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, Path::new(""))
    }

    pub(super) fn at(directory: impl AsFd, path: &Path) -> io::Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
        let stat = rustix::fs::statx(directory, path, flags, StatxFlags::INO | StatxFlags::BTIME)?;
        let has_birth = StatxFlags::from_bits_retain(stat.stx_mask).contains(StatxFlags::BTIME);
        Ok(Self {
            device: (stat.stx_dev_major, stat.stx_dev_minor),
            number: stat.stx_ino,
            birth: has_birth.then_some((stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec)),
        })
    }

    /// What is at `directory` in a path, unless that is missing or behind a symlink or a mount.
    pub(super) fn below(root: impl AsFd, directory: &Path) -> Option<Self> {
        durable::open(root, directory, OFlags::PATH).and_then(Self::of).ok()
    }

    /// Whether it still names the same file after that file has been lost from sight.
    pub(super) fn is_never_reused(self) -> bool {
        self.birth.is_some()
    }
}
