//! Where a copy's data is: at its directory, or set aside next to its record.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    fs::{FileType, OFlags},
    io::Errno,
};

use super::VOLUMES;
use crate::{
    Backend, Error, Record, Result, Store, durable, error::Context, names::METADATA, walk,
};

/// An entry in a directory.
pub(crate) struct Entry {
    pub(crate) parent: OwnedFd,
    pub(crate) name: String,
    pub(crate) is_aside: bool,
}

/// The name of a copy's data while it is being made or is in the trash.
pub(crate) fn aside(name: &str) -> String {
    format!("{name}.data")
}

/// The same, relative to the path.
pub(crate) fn in_trash(name: &str) -> String {
    format!("{METADATA}/{VOLUMES}/{}", aside(name))
}

/// A directory's parents and its own name.
pub(crate) fn split(directory: &str) -> (&str, &str) {
    directory.rsplit_once('/').unwrap_or((".", directory))
}

impl Store {
    /// The copy's entry and its data, unless that is gone.
    pub(super) fn locate(&self, record: &Record) -> Result<Option<(Entry, OwnedFd)>> {
        let open = || {
            let entry =
                if record.may_be_aside() && durable::exists(&self.volumes, &aside(&record.name))? {
                    Entry {
                        parent: self.volumes.try_clone()?,
                        name: aside(&record.name),
                        is_aside: true,
                    }
                } else if record.holds_directory {
                    let (parents, name) = split(&record.directory);
                    let parent = durable::open_directory(&self.root, parents)?;
                    Entry { parent, name: name.to_owned(), is_aside: false }
                } else {
                    return Err(Errno::NOENT.into());
                };
            let flags = if record.backend.is_image() { OFlags::RDWR } else { OFlags::DIRECTORY };
            let data = durable::open(&entry.parent, entry.name.as_str(), flags)?;
            io::Result::Ok((entry, data))
        };
        let outcome = open();
        match outcome.as_ref().err().and_then(Errno::from_io_error) {
            // A symlink, or a file of the wrong kind, is not our data.
            Some(Errno::NOENT | Errno::LOOP | Errno::NOTDIR | Errno::ISDIR) => Ok(None),
            Some(Errno::XDEV) => Err(Error::InUse {
                name: record.name.clone(),
                why: format!("a mount covers {}", self.path.join(&record.directory).display()),
            }),
            _ => outcome.map(Some).context(|| self.describe("open", &record.name)),
        }
    }

    /// Whether the data that a record describes is there. It needs no writable disk.
    pub fn has_data(&self, record: &Record) -> Result<bool> {
        let Record { name, directory, backend, .. } = record;
        Ok((record.holds_directory && self.has_data_in(name, directory, *backend)?)
            || (record.may_be_aside() && self.has_data_in(name, &in_trash(name), *backend)?))
    }

    /// Whether `entry`, relative to the path, is what a copy of `backend` consists of.
    pub(crate) fn has_data_in(&self, name: &str, entry: &str, backend: Backend) -> Result<bool> {
        let wanted = if backend.is_image() { FileType::RegularFile } else { FileType::Directory };
        match kind_of(&self.root, entry) {
            Ok(kind) => Ok(kind == wanted),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::LOOP | Errno::NOTDIR) => Ok(false),
                // A mount covers it, and the data may lie beneath.
                Some(Errno::XDEV) => Ok(true),
                _ => Err(error).context(|| self.describe("find the data of", name)),
            },
        }
    }

    pub(crate) fn holds_anything(&self, directory: &str) -> bool {
        holds_anything(&self.root, directory)
    }

    pub(crate) fn data_missing(&self, record: &Record) -> Error {
        Error::DataMissing { name: record.name.clone(), path: self.path.join(&record.directory) }
    }

    pub(crate) fn conflict(&self, record: &Record, why: impl Into<String>) -> Error {
        let path = self.path.join(&record.directory);
        Error::Conflict { name: record.name.clone(), path, why: why.into() }
    }

    pub(super) fn require_vacant(&self, record: &Record) -> Result<()> {
        let found = durable::open(&self.root, record.directory.as_str(), OFlags::PATH);
        match found.err().map(|error| (Errno::from_io_error(&error), error)) {
            Some((Some(Errno::NOENT), _)) => Ok(()),
            None => Err(self.conflict(record, "it exists already; move it away, or adopt it")),
            Some((Some(Errno::LOOP | Errno::NOTDIR | Errno::XDEV), _)) => {
                Err(self.conflict(record, "a symlink, file or mount is in the way; remove it"))
            }
            Some((_, error)) => Err(error).context(|| self.describe("find room for", &record.name)),
        }
    }
}

/// Whether `entry` is a file or a directory that is not empty.
pub(crate) fn holds_anything(parent: &OwnedFd, entry: &str) -> bool {
    let Ok(opened) = durable::open(parent, entry, OFlags::PATH) else { return false };
    rustix::fs::fstat(&opened).is_ok_and(|stat| match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => stat.st_size > 0,
        FileType::Directory => {
            durable::open_directory(&opened, ".").and_then(walk::is_empty).is_ok_and(|empty| !empty)
        }
        _ => false,
    })
}

fn kind_of(parent: impl AsFd, entry: &str) -> io::Result<FileType> {
    let stat = rustix::fs::fstat(durable::open(parent, entry, OFlags::PATH)?)?;
    Ok(FileType::from_raw_mode(stat.st_mode))
}
