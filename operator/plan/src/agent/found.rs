//! What a disk's records say of the copies on it.

use localpool_api::{Bytes, CopyPlace};

use super::manifest::Manifest;
use crate::model::{CopyName, Timestamp, VolumeCopy};

/// A copy's name on one configured path. One name can be on two paths, as after a creation that
/// failed on the first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CopyOnPath {
    pub path: String,
    pub name: CopyName,
}

impl CopyOnPath {
    pub fn new(path: &str, name: &CopyName) -> Self {
        Self { path: path.into(), name: name.clone() }
    }

    /// Where a PoolVolume says that its copy is.
    pub fn of(copy: &VolumeCopy) -> Self {
        Self::new(&copy.spec.volume.path, &copy.name)
    }
}

/// A copy as its record describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// With the path, disk and size that are true now.
    pub manifest: Manifest,
    pub state: Stored,
    /// The size that its filesystem has reached.
    pub usable: Bytes,
    /// Whether the agent ever mounted it.
    pub mounted_once: bool,
    /// False once it has given its directory up, as in the trash.
    pub holds_directory: bool,
    /// Set from when a move sets it aside, through its time in the trash.
    pub superseded: Option<Superseded>,
    /// While it is Filled: the token of the source that its last round has read.
    pub filled_from: Option<String>,
}

/// What a copy's record says of the move that has set it aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Superseded {
    /// New each time that the copy is set aside.
    pub token: String,
    /// `None` in a record that `mend` has written anew.
    pub successor: Option<CopyPlace>,
}

impl Superseded {
    /// Whether the copy of this name is known to be the successor.
    pub(super) fn is_for(&self, name: &str) -> bool {
        self.successor.as_ref().is_some_and(|successor| successor.name == name)
    }
}

/// The state in a copy's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Creating,
    Ready,
    Fenced,
    Trashed {
        expires: Timestamp,
    },
    Erasing,
    /// A copy that is being filled from another, out of sight and incomplete.
    Filling,
    /// The same, once its last round has finished. It is not committed yet.
    Filled,
    /// The source of a move, out of its directory.
    SetAside,
    /// A snapshot that is committed.
    Snapshot,
}

impl Found {
    /// Whether this is the copy that the PoolVolume describes.
    pub fn belongs_to(&self, copy: &VolumeCopy) -> bool {
        copy.is_same_copy(&self.manifest.volume)
    }

    pub fn is_snapshot(&self) -> bool {
        self.manifest.volume.snapshot.is_some()
    }

    /// Whether it is neither half made nor half erased.
    pub fn is_whole(&self) -> bool {
        !matches!(self.state, Stored::Creating | Stored::Erasing)
    }

    /// Whether it is filled from another copy, and is not the volume or a snapshot yet.
    pub fn is_uncommitted(&self) -> bool {
        matches!(self.state, Stored::Filling | Stored::Filled)
    }

    /// Whether a move keeps it from being the volume: it is not committed yet, or is superseded.
    pub fn is_out_of_sight(&self) -> bool {
        self.is_uncommitted() || self.superseded.is_some()
    }

    /// Whether its PV was deleted on purpose, and left it in the trash or retained.
    pub fn is_given_up(&self) -> bool {
        matches!(self.state, Stored::Trashed { .. }) || self.manifest.released
    }

    /// Whether it was only ever reserved: no PV was recorded for it, and nothing mounted or deleted it.
    pub fn is_only_reserved(&self) -> bool {
        matches!(self.state, Stored::Creating | Stored::Ready | Stored::Fenced)
            && self.manifest.volume.pv_uid.is_none()
            && !self.manifest.released
            && !self.mounted_once
    }
}
