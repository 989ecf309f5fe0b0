//! A record together with its open data.

use std::{io, os::fd::OwnedFd};

use super::placement::Entry;
use crate::{Error, Record, Result, State, Store};

pub(crate) struct OpenCopy<'a> {
    pub(crate) store: &'a Store,
    pub(crate) record: Record,
    /// Its directory, or its image.
    pub(crate) data: OwnedFd,
    pub(crate) entry: Entry,
}

impl Store {
    pub(crate) fn open_copy(&self, record: Record) -> Result<OpenCopy<'_>> {
        self.find_copy(&record)?.ok_or_else(|| self.data_missing(&record))
    }

    pub(crate) fn find_copy(&self, record: &Record) -> Result<Option<OpenCopy<'_>>> {
        let found = self.locate(record)?;
        Ok(found.map(|(entry, data)| OpenCopy { store: self, record: record.clone(), data, entry }))
    }
}

impl Record {
    pub(crate) fn wrong_state(&self, action: &'static str) -> Error {
        Error::WrongState { name: self.name.clone(), action, state: self.state }
    }

    /// Whether it is a target that has not been committed.
    pub(crate) fn is_incoming(&self) -> bool {
        matches!(self.state, State::Filling | State::Filled)
    }

    /// Fails unless the copy is complete and has not been deleted.
    pub(super) fn require_live(&self, action: &'static str) -> Result<()> {
        match self.state {
            State::Ready | State::Fenced => Ok(()),
            _ => Err(self.wrong_state(action)),
        }
    }
}

impl OpenCopy<'_> {
    /// The same copy, read from a snapshot or a reflink of its data.
    pub(crate) fn with_data(&self, data: OwnedFd) -> Result<Self> {
        let parent = self.entry.parent.try_clone().map_err(self.failed("open"))?;
        let entry = Entry { parent, name: self.entry.name.clone(), is_aside: self.entry.is_aside };
        Ok(Self { store: self.store, record: self.record.clone(), data, entry })
    }

    pub(crate) fn update(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        self.store.update(&mut self.record, change)
    }

    pub(crate) fn require_idle(&self) -> Result<()> {
        match self.record.backend.driver().user(self)? {
            Some(why) => Err(Error::InUse { name: self.record.name.clone(), why }),
            None => Ok(()),
        }
    }

    /// Makes the error "cannot `verb` copy ...".
    pub(crate) fn failed<E: Into<io::Error>>(&self, verb: &'static str) -> impl Fn(E) -> Error {
        move |error| Error::io(self.store.describe(verb, &self.record.name), error.into())
    }
}
