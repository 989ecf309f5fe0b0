//! Reads and writes the records of an open path, and keeps the inventory in line with them.

use localpool_api::Bytes;
use localpool_disk::{DiskId, Error, Fingerprints, Record, Store};
use localpool_plan::{
    agent::{CopyOnPath, Found, Manifest},
    model::CopyName,
};
use serde_json::Value;

use super::{Agent, convert};

/// A configured path that was found to hold the disk `disk`. It pins that disk, so drop it soon.
pub(super) struct OpenPath {
    pub store: Store,
    pub path: String,
    pub disk: String,
}

impl OpenPath {
    /// Encodes a copy's new manifest, with what a later release has put in its present one.
    pub fn encode_manifest(&self, name: &str, manifest: &Manifest) -> Result<Value, Error> {
        match self.store.record(name) {
            Ok(Some(old)) => manifest
                .encode_over(&old.manifest)
                .map_err(|error| convert::unreadable(&old, &self.path, &error)),
            Ok(None) | Err(Error::Damaged { .. }) => Ok(manifest.encode()),
            Err(error) => Err(error),
        }
    }
}

impl Agent {
    /// Opens a path, and fails unless it has this identity.
    pub(super) fn open_path(&self, path: &str, disk: &str) -> Result<OpenPath, Error> {
        let store = self.host.open(path, &DiskId::from(disk.to_owned()))?;
        Ok(OpenPath { store, path: path.into(), disk: disk.into() })
    }

    /// Brings the gate up to date with a path's records and the directories that PVs name there.
    pub(super) fn reindex(&self, path: &OpenPath) -> Result<Fingerprints, Error> {
        let expected = self.inventory.lock().expected_copies(&path.path, &path.disk);
        path.store.reindex(&expected)
    }

    /// Reads a copy's record into the inventory. The caller holds the copy's lock.
    pub(super) fn reread(&self, path: &OpenPath, name: &CopyName) -> Result<Option<Found>, Error> {
        self.note_record(path, name, path.store.record(name.as_str())?.as_ref())
    }

    /// Does what [`Self::reread`] does, with a record that was just read.
    pub(super) fn note_record(
        &self,
        path: &OpenPath,
        name: &CopyName,
        record: Option<&Record>,
    ) -> Result<Option<Found>, Error> {
        let found =
            record.map(|record| convert::found(record, &path.path, &path.disk)).transpose()?;
        // A copy that is half made or half gone has nothing to tell.
        let occupied =
            found.as_ref().and_then(|_| path.store.occupied(name.as_str()).ok().flatten());
        let at = CopyOnPath::new(&path.path, name);
        self.inventory.lock().note_record(&at, found.clone(), occupied.map(Bytes));
        Ok(found)
    }
}
