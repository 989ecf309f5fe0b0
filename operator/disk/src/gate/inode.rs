//! Directories as the kernel knows them, whatever name leads there.

use std::{io, os::fd::AsFd, path::Path};

use rustix::fs::{AtFlags, OFlags, Statx, StatxFlags};

use crate::durable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
        stat_at(directory, path).map(|stat| Self::from(&stat))
    }

    /// What is at `directory` in a path, unless that is missing or behind a symlink or a mount.
    pub(super) fn below(root: impl AsFd, directory: &Path) -> Option<Self> {
        stat_below(root, directory).map(|stat| Self::from(&stat))
    }

    /// Whether it still names the same file after that file has been lost from sight.
    pub(super) fn is_never_reused(self) -> bool {
        self.birth.is_some()
    }
}

impl From<&Statx> for Inode {
    fn from(stat: &Statx) -> Self {
        let has_birth = StatxFlags::from_bits_retain(stat.stx_mask).contains(StatxFlags::BTIME);
        Self {
            device: (stat.stx_dev_major, stat.stx_dev_minor),
            number: stat.stx_ino,
            birth: has_birth.then_some((stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec)),
        }
    }
}

/// The attributes of what [`Inode::below`] finds.
pub(super) fn stat_below(root: impl AsFd, directory: &Path) -> Option<Statx> {
    stat_at(durable::open(root, directory, OFlags::PATH).ok()?, Path::new("")).ok()
}

fn stat_at(directory: impl AsFd, path: &Path) -> io::Result<Statx> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
    Ok(rustix::fs::statx(directory, path, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?)
}
