//! Between the disk crate's terms and the planner's.

use localpool_api::{Backend, Bytes, Cause, FsType, Reason, VolumeRecord};
use localpool_disk::{self as disk, Error, ImageFormat, NewCopy, Record, State, Store};
use localpool_plan::{
    agent::{Entry, Found, Manifest, Stored},
    model::Timestamp,
};
use serde::Deserialize;
use serde_json::json;

use super::Agent;

pub(super) fn backend(backend: Backend, fs_type: Option<FsType>) -> disk::Backend {
    match (backend, fs_type) {
        (Backend::Directory, _) => disk::Backend::Directory,
        (Backend::Quota, _) => disk::Backend::Quota,
        (Backend::Btrfs, _) => disk::Backend::Btrfs,
        (Backend::Image, Some(FsType::Xfs)) => disk::Backend::Image(ImageFormat::Xfs),
        (Backend::Image, Some(FsType::Ext4)) => disk::Backend::Image(ImageFormat::Ext4),
        (Backend::Image, None) => disk::Backend::Image(ImageFormat::Block),
    }
}

pub(super) fn api_backend(backend: disk::Backend) -> (Backend, Option<FsType>) {
    match backend {
        disk::Backend::Directory => (Backend::Directory, None),
        disk::Backend::Quota => (Backend::Quota, None),
        disk::Backend::Btrfs => (Backend::Btrfs, None),
        disk::Backend::Image(ImageFormat::Xfs) => (Backend::Image, Some(FsType::Xfs)),
        disk::Backend::Image(ImageFormat::Ext4) => (Backend::Image, Some(FsType::Ext4)),
        disk::Backend::Image(ImageFormat::Block) => (Backend::Image, None),
    }
}

pub(super) fn new_volume(name: &str, volume: &VolumeRecord) -> NewCopy {
    NewCopy {
        name: name.into(),
        directory: volume.directory.clone(),
        backend: backend(volume.backend, volume.fs_type),
        size: volume.size.0,
        mode: volume.access.mode.0,
        uid: volume.access.uid,
        gid: volume.access.gid,
        manifest: json!(Manifest { volume: volume.clone(), released: false }),
    }
}

/// `otherwise` is the reason for errors that say nothing about the disk or the data.
pub(super) fn cause(error: &Error, otherwise: Reason) -> Cause {
    let reason = match error {
        Error::DiskMissing { .. } => Reason::DiskMissing,
        Error::DiskChanged { .. } => Reason::DiskChanged,
        Error::NoSuchCopy { .. } | Error::DataMissing { .. } => Reason::DataMissing,
        Error::Unreadable { .. } | Error::Damaged { .. } => Reason::RecordUnreadable,
        Error::ReadOnly { .. } => Reason::DiskReadOnly,
        Error::Unsupported { .. } => Reason::BackendUnsupported,
        Error::NotMounted { .. } => Reason::PathUnusable,
        Error::NoSpace { .. } => Reason::NoRoom,
        _ => otherwise,
    };
    Cause::new(reason, error.to_string())
}

/// The disk may have moved to another path since the manifest was written, and the volume to
/// another directory.
pub(super) fn found(record: &Record, path: &str, disk: &str) -> Result<Found, Error> {
    let mut manifest =
        Manifest::deserialize(&record.manifest).map_err(|error| Error::Unreadable {
            file: format!("the record of {} in {path}", record.name).into(),
            why: format!("{error}; upgrade localpool"),
        })?;
    (manifest.volume.path, manifest.volume.disk) = (path.into(), disk.into());
    manifest.volume.size = Bytes(record.size);
    manifest.volume.directory.clone_from(&record.directory);
    let state = match record.state {
        State::Creating => Stored::Creating,
        State::Ready => Stored::Ready,
        State::Fenced => Stored::Fenced,
        State::Erasing => Stored::Erasing,
        State::Trashed { expires } => {
            let expires = i64::try_from(expires).ok().and_then(|s| Timestamp::from_second(s).ok());
            Stored::Trashed { expires: expires.unwrap_or(Timestamp::MAX) }
        }
    };
    Ok(Found { manifest, state, usable: Bytes(record.usable_size), mounted_once: record.used })
}

impl Agent {
    /// Brings the gate up to date with a path's records and the directories that PVs name there.
    pub(super) fn reindex(&self, store: &Store, path: &str, disk: &str) -> Result<(), Error> {
        let expected = self.inventory.lock().expected_volumes(path, disk);
        store.reindex(&expected)
    }

    /// Reads a volume's record, and brings the inventory in line. The caller holds the volume's lock.
    pub(super) fn reread(
        &self,
        store: &Store,
        path: &str,
        disk: &str,
        name: &str,
    ) -> Result<Option<Found>, Error> {
        self.note_record(store, (path, disk), name, store.record(name)?.as_ref())
    }

    /// As [`Self::reread`], with a record that was just read.
    pub(super) fn note_record(
        &self,
        store: &Store,
        (path, disk): (&str, &str),
        name: &str,
        record: Option<&Record>,
    ) -> Result<Option<Found>, Error> {
        let found = record.map(|record| found(record, path, disk)).transpose()?;
        // A volume that is half made or half gone has nothing to tell.
        let occupied = found.as_ref().and_then(|_| store.occupied(name).ok().flatten());
        let mut inventory = self.inventory.lock();
        let Some(state) = inventory.paths.get_mut(path) else { return Ok(found) };
        match found.clone() {
            None => drop(state.entries.remove(name)),
            Some(found) => {
                let entry =
                    state.entries.entry(name.into()).or_insert_with(|| Entry::new(found.clone()));
                entry.found = found;
                entry.occupied = occupied.map_or(entry.occupied, Bytes);
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_controller_promises_the_size_that_the_disk_makes() {
        let backends = [Backend::Directory, Backend::Quota, Backend::Btrfs, Backend::Image];
        for kind in backends {
            for fs_type in [None, Some(FsType::Xfs), Some(FsType::Ext4)] {
                for size in [1, 1_000_000, 16 << 20, (300 << 20) + 1, 1_000_000_000] {
                    let planned =
                        localpool_plan::rules::request::rounded(kind, fs_type, Bytes(size));
                    assert_eq!(
                        planned.0,
                        backend(kind, fs_type).rounded(size),
                        "{kind} {fs_type:?}"
                    );
                }
            }
        }
    }
}
