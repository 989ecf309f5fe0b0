//! Whether the target can store a time. A filesystem silently clamps one that is out of its range.

use std::io;

use rustix::fs::{AtFlags, StatxFlags, Timespec, Timestamps, UTIME_OMIT};

use super::{list::Entry, tree::Tree};
use crate::Result;

/// The earliest and the latest second that the target is known to store.
pub(super) struct StorableTimes(i64, i64);

impl StorableTimes {
    /// What every filesystem stores.
    pub(super) const COMMON: Self = Self(0, i32::MAX as i64);

    /// Fails with [`crate::Error::CannotKeep`] if the entry's mtime would be clamped.
    pub(super) fn check(&mut self, tree: &Tree<'_>, entry: &Entry) -> Result<()> {
        let wanted = entry.mtime.0;
        if (self.0..=self.1).contains(&wanted) {
            return Ok(());
        }
        let stored =
            try_on_root(tree, wanted).map_err(tree.copy.failed("test a modification time on"))?;
        if stored != wanted {
            let why = format!(
                "its modification time is {wanted} s from 1970, and the filesystem's times end at {stored} s"
            );
            return Err(tree.cannot_keep(&entry.path, why));
        }
        *self = Self(self.0.min(wanted), self.1.max(wanted));
        Ok(())
    }
}

/// Returns what the filesystem makes of `seconds`, and gives the root its mtime back.
fn try_on_root(tree: &Tree<'_>, seconds: i64) -> io::Result<i64> {
    let read = || rustix::fs::statx(&tree.root, "", AtFlags::EMPTY_PATH, StatxFlags::MTIME);
    let set = |tv_sec, nanoseconds: u32| {
        let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
        let last_modification = Timespec { tv_sec, tv_nsec: nanoseconds.into() };
        rustix::fs::futimens(&tree.root, &Timestamps { last_access, last_modification })
    };
    let before = read()?.stx_mtime;
    set(seconds, 0)?;
    let stored = read()?.stx_mtime.tv_sec;
    set(before.tv_sec, before.tv_nsec)?;
    Ok(stored)
}
