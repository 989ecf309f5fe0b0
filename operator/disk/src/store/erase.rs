//! Deleting a volume's data, and nothing else.

use std::{
    ffi::CStr,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
};

use rustix::{
    fs::{AtFlags, FileType},
    io::Errno,
};

use super::{Volume, ballast, placement::aside};
use crate::{
    Error, Record, Result, State, Store, durable,
    error::{Context, Tolerate},
    mount::MountTable,
    step,
    sys::btrfs,
    walk::{self, Visitor},
};

impl Store {
    /// Deletes a volume in any state, unless it is in use, overlaps another, or is or holds one of
    /// the `protected` paths of the node. Without a record there is nothing to delete.
    pub fn erase(&self, name: &str, protected: &[PathBuf]) -> Result<()> {
        let Some(mut record) = self.record(name)? else {
            self.clear_leftovers(name)?;
            return self.remove_record(name);
        };
        let volume = self.find_volume(&record)?;
        if let Some(volume) = &volume {
            if !volume.entry.is_aside {
                self.refuse_overlap(&record)?;
            }
            self.refuse_protected(volume, protected)?;
            volume.require_idle()?;
        }
        self.update(&mut record, |record| {
            record.state = State::Erasing;
            // Once the data is gone, a repeated call must not turn on what is at the directory.
            record.holds_directory = volume.as_ref().is_some_and(|volume| !volume.entry.is_aside);
        })?;
        if let Some(volume) = volume.as_ref().filter(|_| !record.backend.is_image()) {
            self.empty(volume)?;
        }
        self.remove_emptied(&record, volume.as_ref())?;
        // An image's space is freed when it is closed.
        drop(volume);
        self.forget(&record)
    }

    /// Removes the volume's limit and its entry: an image, or a directory that must be empty.
    pub(super) fn remove_emptied(
        &self,
        record: &Record,
        volume: Option<&Volume<'_>>,
    ) -> Result<()> {
        let remove = || {
            let data = volume.map(|volume| &volume.data);
            record.backend.driver().retire(self, record.project_id, data)?;
            step::done("retire");
            let Some(Volume { entry, .. }) = volume else { return Ok(()) };
            let flags =
                if record.backend.is_image() { AtFlags::empty() } else { AtFlags::REMOVEDIR };
            rustix::fs::unlinkat(&entry.parent, &entry.name, flags).tolerate(Errno::NOENT)?;
            step::done("remove the entry");
            durable::sync(&entry.parent)
        };
        self.even_if_full(|| remove().context(|| self.describe("remove", &record.name)))
    }

    /// Removes the last traces of a volume whose data is gone.
    pub(super) fn forget(&self, record: &Record) -> Result<()> {
        self.prune_parents(record)?;
        self.remove_record(&record.name)?;
        ballast::refill(&self.metadata);
        Ok(())
    }

    /// Removes the empty entry of a `create` that died before writing its record. An entry with
    /// anything in it is data whose record was lost, and stays.
    pub(super) fn clear_leftovers(&self, name: &str) -> Result<()> {
        let entry = aside(name);
        let clear = || {
            let stat = rustix::fs::statat(&self.volumes, &entry, AtFlags::SYMLINK_NOFOLLOW);
            let Some(stat) = stat.tolerate(Errno::NOENT)? else { return Ok(()) };
            if !FileType::from_raw_mode(stat.st_mode).is_dir() && stat.st_size == 0 {
                return Ok(rustix::fs::unlinkat(&self.volumes, &entry, AtFlags::empty())?);
            }
            if !walk::is_empty(durable::open_directory(&self.volumes, &entry)?)? {
                return Err(Errno::NOTEMPTY.into());
            }
            Eraser.leave(self.volumes.as_fd(), &std::ffi::CString::new(entry.as_str())?)
        };
        clear().context(|| self.describe(&format!("clear {entry}, which has no record, for"), name))
    }

    pub(super) fn refuse_overlap(&self, record: &Record) -> Result<()> {
        self.overlapping(record)?.map_or(Ok(()), |why| Err(self.protected(record, why)))
    }

    fn refuse_protected(&self, volume: &Volume<'_>, protected: &[PathBuf]) -> Result<()> {
        if protected.is_empty() {
            return Ok(());
        }
        let mounts = MountTable::read()?;
        let own = mounts.locate(&volume.data)?;
        for path in protected {
            // A path that cannot be opened, such as one on a failed disk, is not in this volume.
            let Ok(nearest) = self.host.open_nearest(path) else { continue };
            if own.holds(&mounts.locate(nearest)?) {
                let why = format!("is or holds the path {}", path.display());
                return Err(self.protected(&volume.record, why));
            }
        }
        Ok(())
    }

    fn protected(&self, record: &Record, why: String) -> Error {
        Error::Protected { name: record.name.clone(), path: self.path.join(&record.directory), why }
    }

    fn empty(&self, volume: &Volume<'_>) -> Result<()> {
        let empty = || walk::walk(volume.data.as_fd(), &mut Eraser).map_err(volume.failed("erase"));
        self.even_if_full(empty)
    }
}

struct Eraser;

impl Visitor for Eraser {
    fn enter(&mut self, directory: BorrowedFd<'_>) -> io::Result<()> {
        if btrfs::is_subvolume(directory)? { btrfs::unlock(directory) } else { Ok(()) }
    }

    fn visit(&mut self, parent: BorrowedFd<'_>, name: &CStr, kind: FileType) -> io::Result<bool> {
        if kind.is_dir() {
            return Ok(true);
        }
        match rustix::fs::unlinkat(parent, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => step::done("unlink"),
            Err(Errno::ISDIR) => return Ok(true),
            Err(error) => return Err(naming(name, error.into())),
        }
        Ok(false)
    }

    fn leave(&mut self, parent: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
        let directory = durable::open_directory(parent, name)?;
        if btrfs::is_subvolume(&directory)? {
            btrfs::remove_qgroup(&directory)?;
        }
        rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
            .map_err(|error| naming(name, error.into()))
    }

    fn blocked(&mut self, name: &CStr, error: io::Error) -> io::Result<()> {
        match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => Ok(()),
            Some(Errno::XDEV) => Err(io::Error::other(format!("{name:?} in it is a mount point"))),
            _ => Err(naming(name, error)),
        }
    }
}

fn naming(name: &CStr, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{name:?} in it: {error}"))
}
