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
    Backend, Error, Record, Result, State, Store, durable, error::Context, names::METADATA, walk,
};

/// An entry in a directory.
pub(crate) struct Entry {
    pub(crate) parent: OwnedFd,
    pub(crate) name: String,
    pub(crate) is_aside: bool,
}

/// Why a copy's data lies next to its record. Each reason has its own file name, so that the data
/// still tells what it is when the record is lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aside {
    /// It is being made, or is in the trash.
    Plain,
    /// It is a source that was set aside, and perhaps put in the trash since.
    Superseded,
    /// It is a target that was never committed.
    Incoming,
    /// It is a snapshot.
    Snapshot,
}

impl Aside {
    pub(crate) const ALL: [Self; 4] =
        [Self::Superseded, Self::Plain, Self::Incoming, Self::Snapshot];

    pub(crate) fn entry(self, name: &str) -> String {
        match self {
            Self::Plain => format!("{name}.data"),
            Self::Superseded => format!("{name}.old"),
            Self::Incoming => format!("{name}.part"),
            Self::Snapshot => format!("{name}.snap"),
        }
    }

    /// The entry, relative to the path.
    pub(crate) fn in_path(self, name: &str) -> String {
        format!("{METADATA}/{VOLUMES}/{}", self.entry(name))
    }
}

impl Record {
    /// Where the data may lie, other than at its directory. Data next to the record of a live copy
    /// is a leftover, as from copying a disk twice, and must never stand in for it.
    pub(crate) fn asides(&self) -> &'static [Aside] {
        match self.state {
            State::Ready | State::Fenced => &[],
            State::Filling | State::Filled => &[Aside::Incoming],
            State::Snapshot => &[Aside::Snapshot],
            _ if self.snapshot.is_some() => &[Aside::Snapshot, Aside::Incoming],
            _ if self.superseded.is_some() => &[Aside::Superseded],
            State::SetAside => &[Aside::Superseded],
            State::Erasing if !self.holds_directory => &[Aside::Plain, Aside::Incoming],
            State::Creating | State::Trashed { .. } | State::Erasing => &[Aside::Plain],
        }
    }

    /// Whether what is at the directory may be the data. A target and a source that is set aside
    /// only reserve theirs, and a container runtime may have made an empty one there.
    fn may_be_in_place(&self) -> bool {
        self.holds_directory
            && !matches!(self.state, State::Filling | State::Filled | State::SetAside)
    }
}

/// Where a copy's data is in the trash, relative to the path.
pub(crate) fn in_trash(name: &str) -> String {
    Aside::Plain.in_path(name)
}

/// A directory's parents and its own name.
pub(crate) fn split(directory: &str) -> (&str, &str) {
    directory.rsplit_once('/').unwrap_or((".", directory))
}

impl Store {
    /// The copy's entry and its data, unless that is gone.
    pub(super) fn locate(&self, record: &Record) -> Result<Option<(Entry, OwnedFd)>> {
        let open = || {
            let entry = if let Some(aside) = self.first_present(&record.name, record.asides())? {
                let name = aside.entry(&record.name);
                Entry { parent: self.volumes.try_clone()?, name, is_aside: true }
            } else if record.may_be_in_place() {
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
        let had_files =
            record.snapshot.as_ref().and_then(|it| it.tree).is_some_and(|it| it.entries > 1);
        if had_files
            && record.state == State::Snapshot
            && !self.holds_anything(&Aside::Snapshot.in_path(name))
        {
            return Ok(false);
        }
        Ok((record.may_be_in_place() && self.has_data_in(name, directory, *backend)?)
            || self.data_aside(name, record.asides(), *backend)?.is_some())
    }

    /// The first of `asides` that has what a copy of `backend` consists of.
    pub(crate) fn data_aside(
        &self,
        name: &str,
        asides: &[Aside],
        backend: Backend,
    ) -> Result<Option<Aside>> {
        for aside in asides {
            if self.has_data_in(name, &aside.in_path(name), backend)? {
                return Ok(Some(*aside));
            }
        }
        Ok(None)
    }

    /// The first of `asides` that has an entry of any kind.
    pub(super) fn first_present(&self, name: &str, asides: &[Aside]) -> io::Result<Option<Aside>> {
        for aside in asides {
            if durable::exists(&self.volumes, &aside.entry(name))? {
                return Ok(Some(*aside));
            }
        }
        Ok(None)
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
        self.require_vacant_or(record, "it exists already; move those files away")
    }

    /// For a copy of a move, whose data lies aside and whose directory is only reserved.
    pub(crate) fn require_still_vacant(&self, record: &Record) -> Result<()> {
        if record.snapshot.is_some() {
            return Ok(());
        }
        self.require_vacant_or(record, "something else was put there; move those files away")
    }

    fn require_vacant_or(&self, record: &Record, why: &str) -> Result<()> {
        let found = durable::open(&self.root, record.directory.as_str(), OFlags::PATH);
        match found.err().map(|error| (Errno::from_io_error(&error), error)) {
            Some((Some(Errno::NOENT), _)) => Ok(()),
            None => Err(self.conflict(record, why)),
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
