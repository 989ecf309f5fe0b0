//! Where a volume's data is: at its directory, or set aside next to its record.

use std::{io, os::fd::OwnedFd, path::Path};

use rustix::{
    fs::{AtFlags, OFlags, RenameFlags},
    io::Errno,
};

use crate::{
    Error, Record, Result, Store, durable,
    error::{Context, Tolerate},
    step,
};

/// An entry in a directory.
pub(super) struct Entry {
    pub(super) parent: OwnedFd,
    pub(super) name: String,
    pub(super) is_aside: bool,
}

/// The name of a volume's data while it is being made or is in the trash.
pub(super) fn aside(name: &str) -> String {
    format!("{name}.data")
}

impl Store {
    /// The volume's entry and its data, unless that is gone.
    pub(super) fn locate(&self, record: &Record) -> Result<Option<(Entry, OwnedFd)>> {
        let open = || {
            let entry = if durable::exists(&self.volumes, &aside(&record.name))? {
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

    pub(crate) fn data_missing(&self, record: &Record) -> Error {
        Error::DataMissing { name: record.name.clone(), path: self.path.join(&record.directory) }
    }

    pub(super) fn conflict(&self, record: &Record, why: impl Into<String>) -> Error {
        let path = self.path.join(&record.directory);
        Error::Conflict { name: record.name.clone(), path, why: why.into() }
    }

    /// Another volume whose directory equals, holds or lies inside this one's.
    pub(super) fn overlapping(&self, record: &Record) -> Result<Option<String>> {
        let own = Path::new(&record.directory);
        let mut claims = self.claims(&record.name)?.into_iter();
        let other = claims
            .find(|other| other.directory.starts_with(own) || own.starts_with(&other.directory));
        Ok(other.map(|other| {
            format!("overlaps {}, which is volume {}", other.directory.display(), other.name)
        }))
    }

    /// Writes `record`, unless another holds its directory. Only the check and a rename are done
    /// under the lock, so that volumes made at once share their syncs.
    pub(super) fn claim_directory(&self, record: &Record) -> Result<()> {
        let action = || self.describe("write the record of", &record.name);
        durable::draft(&self.volumes, &record.name, record).context(action)?;
        let alone = durable::lock(&self.volumes).context(action)?;
        if let Some(why) = self.overlapping(record)? {
            return Err(self.conflict(record, format!("it {why}")));
        }
        durable::promote(&self.volumes, &record.name).context(action)?;
        drop(alone);
        durable::sync(&self.volumes).context(action)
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

    /// How many parents of the directory are missing, or were made for another volume. The last
    /// volume to leave such a parent removes it.
    pub(super) fn count_made_parents(&self, record: &Record) -> Result<usize> {
        let mut parents = parents(&record.directory).peekable();
        if parents.peek().is_none() {
            return Ok(0);
        }
        let claims = self.claims(&record.name)?;
        let is_ours = |parent: &&Path| {
            durable::open_directory(&self.root, *parent).is_err()
                || claims.iter().any(|claim| {
                    let mut made = claim.directory.ancestors().skip(1).take(claim.made_parents);
                    made.any(|made| made == *parent)
                })
        };
        Ok(parents.take_while(is_ours).count())
    }

    /// Moves data that was set aside to its directory, replacing nothing.
    pub(super) fn move_into_place(&self, record: &Record) -> Result<()> {
        let (parents, name) = split(&record.directory);
        let rename = || {
            // Or `prune_parents` could remove a parent between its making and the move.
            let alone = (parents != ".").then(|| durable::lock(&self.volumes)).transpose()?;
            let parent = parents.split('/').try_fold(self.root.try_clone()?, |parent, name| {
                durable::ensure_directory(parent, name, 0o755)
            })?;
            let flags = RenameFlags::NOREPLACE;
            rustix::fs::renameat_with(&self.volumes, aside(&record.name), &parent, name, flags)?;
            drop(alone);
            step::done("move into place");
            durable::sync(parent)
        };
        match rename().tolerate(Errno::EXIST).context(|| self.describe("place", &record.name))? {
            Some(()) => Ok(()),
            None => Err(self.conflict(record, "it exists already; move it away")),
        }
    }

    pub(super) fn move_aside(&self, record: &Record, entry: &Entry) -> Result<()> {
        let rename = || {
            let (to, flags) = (aside(&record.name), RenameFlags::NOREPLACE);
            rustix::fs::renameat_with(&entry.parent, &entry.name, &self.volumes, to, flags)?;
            step::done("move aside");
            durable::sync(&self.volumes)
        };
        self.even_if_full(|| rename().context(|| self.describe("move away", &record.name)))
    }

    /// Removes the parents that were made for volumes, as far as they are empty.
    pub(super) fn prune_parents(&self, record: &Record) -> Result<()> {
        for directory in parents(&record.directory).take(record.made_parents) {
            let action = || self.describe("remove the parents of", &record.name);
            let _alone = durable::lock(&self.volumes).context(action)?;
            let directory = directory.to_string_lossy();
            let (above, name) = split(&directory);
            // One that is gone, still holds something or is no longer a directory stays as it is.
            if let Ok(above) = durable::open_directory(&self.root, above)
                && rustix::fs::unlinkat(&above, name, AtFlags::REMOVEDIR).is_ok()
            {
                durable::sync(above).context(action)?;
            }
        }
        Ok(())
    }
}

fn split(directory: &str) -> (&str, &str) {
    directory.rsplit_once('/').unwrap_or((".", directory))
}

/// From the nearest up, without the path itself.
fn parents(directory: &str) -> impl Iterator<Item = &Path> {
    Path::new(directory).ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty())
}
