//! Hard links. rsync would find only those within one batch, so they are made here.

use std::{io, path::Path};

use rustix::{
    fs::{AtFlags, FileType, Timespec, Timestamps, UTIME_OMIT},
    io::Errno,
};

use super::{lister::stat, tree::Tree};
use crate::{Result, error::Tolerate};

/// Gives the file at `first` the name `path` too, and leaves the directory's mtime as it is.
/// Does nothing if the file vanished or became a directory before it was copied. The next round
/// or the verification notices that.
pub(super) fn link(tree: &Tree<'_>, first: &Path, path: &Path) -> Result<()> {
    let link = || {
        let ((from, old), (to, new)) = (tree.parent(first)?, tree.parent(path)?);
        if FileType::from_raw_mode(
            rustix::fs::statat(&from, old, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
        )
        .is_dir()
        {
            return Ok(());
        }
        let mtime = stat(&to, c"")?.stx_mtime;
        rustix::fs::linkat(from, old, &to, new, AtFlags::empty())?;
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            last_modification: Timespec { tv_sec: mtime.tv_sec, tv_nsec: mtime.tv_nsec.into() },
        };
        io::Result::Ok(rustix::fs::futimens(to, &times)?)
    };
    let linked = link().tolerate(Errno::NOENT).tolerate(Errno::NOTDIR).tolerate(Errno::LOOP);
    linked.map(drop).map_err(tree.failed("link", path))
}
