//! Converts between the disk crate's terms and the planner's.

use std::time::Duration;

use localpool_api::{Backend, Bytes, Cause, FsType, PauseLimit, Reason, VolumeRecord};
use localpool_disk::{self as disk, Error, ImageFormat, NewCopy, Record, State};
use localpool_plan::{
    agent::{Found, Manifest, ManifestError, Stored, Superseded, decode_successor},
    model::{CopyName, Timestamp},
};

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

pub(super) fn new_copy(name: &CopyName, volume: &VolumeRecord) -> NewCopy {
    NewCopy {
        name: name.to_string(),
        epoch: name.epoch(),
        directory: volume.directory.clone(),
        backend: backend(volume.backend, volume.fs_type),
        size: volume.size.0,
        mode: volume.access.mode.0,
        uid: volume.access.uid,
        gid: volume.access.gid,
        manifest: Manifest { volume: volume.clone(), released: false }.encode(),
    }
}

pub(super) fn pause_limit(limit: &PauseLimit) -> disk::PauseLimit {
    disk::PauseLimit {
        longest: Duration::from_millis(limit.milliseconds.into()),
        rest: Duration::from_secs(limit.rest_seconds.into()),
    }
}

/// Gives an error its reason. `otherwise` is the reason for errors that say nothing about the disk or the data.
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

/// Describes a record as it is now. Since its manifest was written, the disk may have moved to
/// another path, and the copy to another directory.
pub(super) fn found(record: &Record, path: &str, disk: &str) -> Result<Found, Error> {
    let mut manifest =
        Manifest::decode(&record.manifest).map_err(|error| unreadable(record, path, &error))?;
    (manifest.volume.path, manifest.volume.disk) = (path.into(), disk.into());
    manifest.volume.size = Bytes(record.size);
    manifest.volume.directory.clone_from(&record.directory);
    let state = match record.state {
        State::Creating => Stored::Creating,
        State::Ready => Stored::Ready,
        State::Fenced => Stored::Fenced,
        State::Erasing => Stored::Erasing,
        State::Filling => Stored::Filling,
        State::Filled => Stored::Filled,
        State::SetAside => Stored::SetAside,
        State::Snapshot => Stored::Snapshot,
        State::Trashed { expires } => {
            let expires = i64::try_from(expires).ok().and_then(|s| Timestamp::from_second(s).ok());
            Stored::Trashed { expires: expires.unwrap_or(Timestamp::MAX) }
        }
    };
    Ok(Found {
        manifest,
        state,
        usable: Bytes(record.usable_size),
        mounted_once: record.used,
        holds_directory: record.holds_directory,
        superseded: record.superseded.as_ref().map(|mark| Superseded {
            token: mark.token.clone(),
            successor: decode_successor(&mark.successor),
        }),
        filled_from: record.filled_from.clone(),
    })
}

/// Reports a record whose manifest cannot be decoded. Nothing rewrites such a record.
pub(super) fn unreadable(record: &Record, path: &str, error: &ManifestError) -> Error {
    Error::Unreadable {
        file: format!("the record of {} in {path}", record.name).into(),
        why: format!("{error}; upgrade localpool"),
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
