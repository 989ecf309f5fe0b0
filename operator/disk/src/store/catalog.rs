//! Reading and writing a path's records.

use std::{io, os::fd::OwnedFd, path::PathBuf};

use rustix::{
    fs::{AtFlags, Dir},
    io::Errno,
};

use super::{Aside, VOLUMES};
use crate::{
    Error, Record, Result, State, Store, Unreadable, durable,
    error::{Context, Tolerate},
    names,
};

impl Store {
    /// Every record, by name, and those that cannot be read and are left alone.
    pub fn records(&self) -> Result<(Vec<Record>, Vec<Unreadable>)> {
        let mut records = Vec::new();
        let unreadable = self.visit_records(|_| true, |record| records.push(record))?;
        Ok((records, unreadable))
    }

    /// Reads the records whose names `is_wanted` accepts, one at a time, so that they are never all
    /// in memory. Returns those that cannot be read.
    pub fn visit_records(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(Record),
    ) -> Result<Vec<Unreadable>> {
        let mut unreadable = Vec::new();
        let action = || format!("list the records in {}", self.path.display());
        let names = record_names(&self.volumes).context(action)?;
        for name in names.into_iter().filter(|name| is_wanted(name)) {
            let (why, is_damaged) = match self.record(&name) {
                Ok(record) => {
                    record.into_iter().for_each(&mut visit);
                    continue;
                }
                Err(Error::Damaged { why, .. }) => (why, true),
                Err(Error::Unreadable { why, .. }) => (why, false),
                Err(error) => (error.to_string(), false),
            };
            unreadable.push(Unreadable { name, why, is_damaged });
        }
        Ok(unreadable)
    }

    pub fn record(&self, name: &str) -> Result<Option<Record>> {
        names::check_name(name)?;
        let action = || self.describe("read the record of", name);
        let file = format!("{name}.json");
        let Some(bytes) = durable::read(&self.volumes, &file).context(action)? else {
            return Ok(None);
        };
        let in_full = || self.path.join(names::METADATA).join(VOLUMES).join(&file);
        let mut record = decode(name, &bytes, in_full)?;
        self.follow_renames(&mut record).context(action)?;
        Ok(Some(record))
    }

    /// Tells on which side of a rename a call has stopped.
    ///
    /// kubelet mounts a directory as soon as it is there, so the rename itself must be the change
    /// of state. The record that is written before it reads as the old state until it has happened.
    fn follow_renames(&self, record: &mut Record) -> io::Result<()> {
        let has = |aside: Aside| durable::exists(&self.volumes, &aside.entry(&record.name));
        match record.state {
            State::Creating if !has(Aside::Plain)? => record.state = State::Ready,
            State::Filling if !has(Aside::Incoming)? && has(Aside::Plain)? => {
                record.state = State::Creating;
            }
            State::Snapshot if has(Aside::Incoming)? && !has(Aside::Snapshot)? => {
                record.state = State::Filled;
            }
            State::Ready if record.superseded.is_some() => match has(Aside::Superseded)? {
                true => record.state = State::SetAside,
                false => record.superseded = None,
            },
            State::Ready if record.filled_from.is_some() => match has(Aside::Incoming)? {
                true => (record.state, record.used) = (State::Filled, false),
                false => record.filled_from = None,
            },
            _ => {}
        }
        Ok(())
    }

    /// Replaces the caller's part of a record. Works on a full disk.
    pub fn set_manifest(&self, name: &str, manifest: serde_json::Value) -> Result<()> {
        self.update(&mut self.require(name)?, |record| record.manifest = manifest)
    }

    pub(crate) fn require(&self, name: &str) -> Result<Record> {
        self.record(name)?
            .ok_or_else(|| Error::NoSuchCopy { name: name.to_owned(), path: self.path.clone() })
    }

    /// Changes a record durably.
    pub(super) fn update(
        &self,
        record: &mut Record,
        change: impl FnOnce(&mut Record),
    ) -> Result<()> {
        let before = record.clone();
        change(record);
        let action = || self.describe("write the record of", &record.name);
        if *record == before {
            // A call that crashed may have renamed the record and not synced it.
            return durable::sync(&self.volumes).context(action);
        }
        if before.state == State::Fenced && record.state != State::Fenced {
            // A discard that was cut short may have left one.
            self.remove_marker(&record.name)?;
        }
        self.write(record)
    }

    /// Writes a record durably, whatever the disk has.
    pub(super) fn write(&self, record: &mut Record) -> Result<()> {
        record.choose_version();
        let action = || self.describe("write the record of", &record.name);
        self.even_if_full(|| durable::replace(&self.volumes, &record.name, record).context(action))
    }

    /// Removes a copy's record and lists, and any record of its name that `mend` has set aside.
    pub(crate) fn remove_record(&self, name: &str) -> Result<()> {
        self.remove_lists(name)?;
        let remove = || {
            for suffix in ["bad", "tmp", "json"] {
                rustix::fs::unlinkat(&self.volumes, format!("{name}.{suffix}"), AtFlags::empty())
                    .tolerate(Errno::NOENT)?;
            }
            durable::sync(&self.volumes)
        };
        self.even_if_full(|| remove().context(|| self.describe("remove the record of", name)))
    }
}

/// The names of the copies that have a record in `records`, in order.
pub(crate) fn record_names(records: &OwnedFd) -> io::Result<Vec<String>> {
    names_with_suffix(records, ".json")
}

pub(crate) fn names_with_suffix(directory: &OwnedFd, suffix: &str) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(directory)? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(suffix).map(String::from));
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// A record steers deletion, so it is checked like any other input.
fn decode(name: &str, bytes: &[u8], file: impl Fn() -> PathBuf) -> Result<Record> {
    let record = Record::decode(bytes, &file)?;
    let why = match names::check_directory(&record.directory) {
        Err(error) => error.to_string(),
        Ok(()) if record.name != name => format!("it is the record of volume {}", record.name),
        Ok(()) => return Ok(record),
    };
    Err(Error::Damaged { file: file(), why })
}
