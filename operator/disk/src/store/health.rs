//! Whether a path can take a new copy.

use std::{fs::File, io, os::unix::fs::FileExt};

use rustix::fs::{Access, AtFlags, OFlags};

use crate::{Error, Result, Store, durable, error::Context};

const FILE: &str = "probe";

impl Store {
    /// Writes a few bytes through to the disk, and checks that a directory could be made. On a disk
    /// that hangs, this does not return.
    pub fn check_writable(&self) -> Result<()> {
        let write = || {
            for directory in [&self.root, &self.volumes] {
                rustix::fs::accessat(directory, ".", Access::WRITE_OK, AtFlags::empty())?;
            }
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NONBLOCK;
            let file = File::from(durable::open(&self.metadata, FILE, flags)?);
            // Overwriting in place spares the filesystem a commit of its journal.
            file.write_all_at(b"localpool writes this to see that the disk works.\n", 0)?;
            file.sync_data()
        };
        let action = || format!("write to {}", self.path.display());
        let is_read_only = |error: &io::Error| error.kind() == io::ErrorKind::ReadOnlyFilesystem;
        let mut outcome = write();
        if outcome.as_ref().is_err_and(is_read_only)
            && self.host.follow_remount(&self.path, &self.root)?
        {
            outcome = write();
        }
        match outcome {
            Err(error) if is_read_only(&error) => {
                return Err(Error::ReadOnly { path: self.path.clone() });
            }
            // The disk has answered, and the caller knows from its free space that it is full.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {}
            outcome => outcome.context(action)?,
        }
        let stat = rustix::fs::fstatvfs(&self.root).context(action)?;
        // A filesystem that does not count inodes reports a total of zero.
        if stat.f_files > 0 && stat.f_favail == 0 && stat.f_bavail > 0 {
            return Err(Error::NoSpace { action: action(), detail: "no inode is free".into() });
        }
        Ok(())
    }
}
