//! Making a copy, or taking over a directory as one.

use super::Aside;
use crate::{
    Backend, Error, FORMAT_VERSION, MAX_SIZE, Record, Result, State, Store, UnknownFields,
    backend::Ownership, durable, error::Context, gate::Taking, names, step,
};

#[derive(Clone, Debug, PartialEq)]
pub struct NewCopy {
    pub name: String,
    /// Orders the copies of one volume. The first has 0.
    pub epoch: u32,
    /// Relative to the path; it may have several components.
    pub directory: String,
    pub backend: Backend,
    pub size: u64,
    /// Of the copy's root, as are `uid` and `gid`.
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub manifest: serde_json::Value,
}

impl Store {
    /// Makes the copy out of sight and moves it to its directory when it is whole, so nothing
    /// that is there can be mistaken for it. A copy that exists is returned as it is; one that
    /// cannot be made leaves nothing behind.
    pub fn create(&self, new: NewCopy) -> Result<Record> {
        let ownership = Ownership { mode: new.mode, uid: new.uid, gid: new.gid };
        let wanted = new.into_record()?;
        let name = wanted.name.clone();
        let outcome = match self.matching_record(&wanted)? {
            Some(record) if record.state != State::Creating => return self.confirm(record),
            Some(record) => Taking::permit(self, record.clone())
                .and_then(|taking| self.finish(&taking, record, &ownership)),
            None => self
                .begin(wanted)
                .and_then(|(taking, record)| self.finish(&taking, record, &ownership)),
        };
        if outcome.is_err() && self.record(&name)?.is_none_or(|left| left.state == State::Creating)
        {
            // The first error is the one to report, and a later call can finish this.
            let _ = self.erase(&name);
        }
        outcome
    }

    /// Records an existing directory as a used Directory copy, and changes nothing in it.
    pub fn adopt(&self, new: NewCopy) -> Result<Record> {
        if new.backend != Backend::Directory {
            return Err(Error::invalid("backend", new.backend, "only a Directory can be adopted"));
        }
        let record = Record { state: State::Ready, used: true, ..new.into_record()? };
        if let Some(existing) = self.matching_record(&record)? {
            return self.confirm(existing);
        }
        self.clear_leftovers(&record.name)?;
        let record = self.open_copy(record)?.record;
        self.remove_marker(&record.name)?;
        let mut taking = Taking::permit(self, record)?;
        self.even_if_full(|| taking.write_record(0, None))
    }

    /// Fails unless the copy has its directory to itself. A record that was copied from another
    /// disk, or written by an earlier release, may name a directory that is not its own.
    pub fn check_directory_is_own(&self, name: &str) -> Result<()> {
        Taking::permit(self, self.require(name)?).map(drop)
    }

    pub(super) fn matching_record(&self, wanted: &Record) -> Result<Option<Record>> {
        match self.record(&wanted.name)? {
            Some(found)
                if (&found.directory, found.backend) != (&wanted.directory, wanted.backend) =>
            {
                let why =
                    format!("it is already a {} volume at {}", found.backend, found.directory);
                Err(self.conflict(wanted, why))
            }
            found => Ok(found),
        }
    }

    /// Repeats the last syncs, in case the call that made the copy died before them.
    pub(super) fn confirm(&self, record: Record) -> Result<Record> {
        record.require_live("create")?;
        let copy = self.open_copy(record)?;
        durable::sync(&copy.entry.parent).map_err(copy.failed("sync"))?;
        durable::sync(&self.volumes).map_err(copy.failed("sync"))?;
        Ok(copy.record)
    }

    pub(super) fn begin(&self, record: Record) -> Result<(Taking<'_>, Record)> {
        self.supports(record.backend)?;
        let mut taking = Taking::permit(self, record.clone())?;
        self.require_vacant(&record)?;
        self.clear_leftovers(&record.name)?;
        let reserved =
            record.backend.driver().reserve(&self.volumes, &Aside::Plain.entry(&record.name));
        let project_id = reserved.context(|| self.describe("make", &record.name))?;
        step::done("reserve");
        let record = taking.write_record(taking.count_made_parents(), project_id)?;
        Ok((taking, record))
    }

    fn finish(&self, taking: &Taking<'_>, record: Record, ownership: &Ownership) -> Result<Record> {
        let record = self.prepare(record, ownership)?;
        taking.move_into_place(Aside::Plain)?;
        Ok(Record { state: State::Ready, ..record })
    }

    /// Turns the reserved entry into an empty copy.
    pub(super) fn prepare(&self, record: Record, ownership: &Ownership) -> Result<Record> {
        let mut copy = self.open_copy(record)?;
        copy.record.backend.driver().prepare(&mut copy, ownership)?;
        step::done("prepare");
        durable::sync(&copy.data).map_err(copy.failed("sync"))?;
        // As late as possible, so that a creation which fails or is cut short can be tried again.
        self.remove_marker(&copy.record.name)?;
        Ok(copy.record)
    }
}

impl NewCopy {
    pub(super) fn into_record(self) -> Result<Record> {
        names::check_name(&self.name)?;
        names::check_directory(&self.directory)?;
        if self.mode > 0o7777 {
            return Err(Error::invalid(
                "mode",
                format!("{:o}", self.mode),
                "the highest mode is 7777",
            ));
        }
        if [self.uid, self.gid].contains(&Some(u32::MAX)) {
            return Err(Error::invalid("owner", u32::MAX, "no user or group has that ID"));
        }
        let size = checked_size(self.backend, self.size)?;
        Ok(Record {
            version: FORMAT_VERSION,
            name: self.name,
            directory: self.directory,
            backend: self.backend,
            size,
            usable_size: size,
            state: State::Creating,
            used: false,
            holds_directory: true,
            made_parents: 0,
            project_id: None,
            needs_repair: false,
            epoch: self.epoch,
            superseded: None,
            filled_from: None,
            snapshot: None,
            manifest: self.manifest,
            unknown: UnknownFields::new(),
        })
    }
}

pub(super) fn checked_size(backend: Backend, size: u64) -> Result<u64> {
    match size {
        ..=MAX_SIZE => Ok(backend.rounded(size)),
        _ => Err(Error::invalid("size", size, format!("the largest size is {MAX_SIZE} bytes"))),
    }
}
