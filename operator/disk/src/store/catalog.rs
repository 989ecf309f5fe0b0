//! Reading and writing a path's records.

use std::{io, path::PathBuf};

use rustix::{
    fs::{AtFlags, Dir},
    io::Errno,
};
use serde::Deserialize;

use super::{VOLUMES, placement::aside};
use crate::{
    Error, Record, Result, State, Store, Unreadable, durable,
    error::{Context, Tolerate},
    names, record,
};

/// A record's hold on a directory. Read leniently, so that an unreadable record keeps its hold.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    #[serde(skip)]
    pub(super) name: String,
    pub(super) directory: PathBuf,
    #[serde(default)]
    pub(super) made_parents: usize,
    holds_directory: Option<bool>,
}

impl Store {
    /// Every record, by name, and those that cannot be read and are left alone.
    pub fn records(&self) -> Result<(Vec<Record>, Vec<Unreadable>)> {
        let (mut records, mut unreadable) = (Vec::new(), Vec::new());
        for name in
            self.names().context(|| format!("list the records in {}", self.path.display()))?
        {
            match self.record(&name) {
                Ok(record) => records.extend(record),
                Err(Error::Unreadable { why, .. }) => unreadable.push(Unreadable { name, why }),
                Err(error) => unreadable.push(Unreadable { name, why: error.to_string() }),
            }
        }
        Ok((records, unreadable))
    }

    pub fn record(&self, name: &str) -> Result<Option<Record>> {
        names::check_name(name)?;
        let action = || self.describe("read the record of", name);
        let file = format!("{name}.json");
        let Some(bytes) = durable::read(&self.volumes, &file).context(action)? else {
            return Ok(None);
        };
        let mut record = decode(name, &bytes).map_err(|why| Error::Unreadable {
            file: self.path.join(names::METADATA).join(VOLUMES).join(file),
            why,
        })?;
        // Moving the data into place is what completes a creation; it costs no second record.
        if record.state == State::Creating
            && !durable::exists(&self.volumes, &aside(name)).context(action)?
        {
            record.state = State::Ready;
        }
        Ok(Some(record))
    }

    /// Replaces the caller's part of a record. Works on a full disk.
    pub fn set_manifest(&self, name: &str, manifest: serde_json::Value) -> Result<()> {
        self.update(&mut self.require(name)?, |record| record.manifest = manifest)
    }

    pub(super) fn require(&self, name: &str) -> Result<Record> {
        self.record(name)?
            .ok_or_else(|| Error::NoSuchVolume { name: name.to_owned(), path: self.path.clone() })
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
        self.even_if_full(|| durable::replace(&self.volumes, &record.name, record).context(action))
    }

    pub(super) fn remove_record(&self, name: &str) -> Result<()> {
        let remove = || {
            for file in [format!("{name}.tmp"), format!("{name}.json")] {
                rustix::fs::unlinkat(&self.volumes, file, AtFlags::empty())
                    .tolerate(Errno::NOENT)?;
            }
            durable::sync(&self.volumes)
        };
        self.even_if_full(|| remove().context(|| self.describe("remove the record of", name)))
    }

    /// The directories held by volumes other than `except`.
    pub(super) fn claims(&self, except: &str) -> Result<Vec<Claim>> {
        let action = || format!("read the records in {}", self.path.display());
        let mut claims = Vec::new();
        for name in self.names().context(action)?.into_iter().filter(|name| name != except) {
            let bytes = durable::read(&self.volumes, &format!("{name}.json")).context(action)?;
            if let Some(claim) =
                bytes.and_then(|bytes| serde_json::from_slice::<Claim>(&bytes).ok())
                && claim.holds_directory != Some(false)
            {
                claims.push(Claim { name, ..claim });
            }
        }
        Ok(claims)
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.volumes)? {
            let entry = entry?;
            names.extend(
                entry.file_name().to_string_lossy().strip_suffix(".json").map(String::from),
            );
        }
        names.sort();
        names.dedup();
        Ok(names)
    }
}

/// A record steers deletion, so it is checked like any other input.
fn decode(name: &str, bytes: &[u8]) -> Result<Record, String> {
    let record: Record = record::decode(bytes)?;
    names::check_directory(&record.directory).map_err(|error| error.to_string())?;
    if record.name != name {
        return Err(format!("it describes volume {}; give it that name", record.name));
    }
    Ok(record)
}
