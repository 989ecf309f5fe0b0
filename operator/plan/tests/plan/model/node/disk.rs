//! What lies on a node's disk.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
};

use localpool_api::{Backend, Bytes};
use localpool_plan::{
    agent::{Found, Stored},
    model::CopyName,
};

pub const DISK_SIZE: Bytes = Bytes(10 << 30);
/// What every snapshot holds.
pub const SNAPSHOT_SIZE: Bytes = Bytes(1 << 30);

pub struct OnDisk {
    pub found: Found,
    /// The UID of the claim whose data it holds.
    pub data: Option<String>,
    /// The UIDs of the pods that have it mounted.
    pub mounts: BTreeSet<String>,
    /// What its files take, where a story needs that.
    pub occupied: Bytes,
}

/// The copies on a node's disk. Those outside the node know a copy's name only as text.
#[derive(Default)]
pub struct Disk(BTreeMap<CopyName, OnDisk>);

/// What is wrong with a disk that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sickness {
    /// No call to it returns, and the agent has noticed that.
    Hung,
    ReadOnly,
}

impl OnDisk {
    pub(super) fn set_state(&mut self, state: Stored) {
        self.found.state = state;
        self.found.holds_directory = !matches!(state, Stored::Trashed { .. });
    }

    /// Returns whether growth is finished. An Image here is one that cannot grow while mounted.
    pub(super) fn grow(&mut self, size: Bytes) -> bool {
        let record = &mut self.found.manifest.volume;
        record.size = record.size.max(size);
        if record.backend != Backend::Image || self.mounts.is_empty() {
            self.found.usable = record.size;
        }
        self.found.usable == record.size
    }
}

impl Disk {
    pub fn contains_key(&self, name: &str) -> bool {
        self.0.contains_key(&name.into())
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut OnDisk> {
        self.0.get_mut(&name.into())
    }
}

impl<'a> IntoIterator for &'a Disk {
    type Item = (&'a str, &'a OnDisk);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.0.iter().map(|(name, stored)| (name.as_str(), stored))).into_iter()
    }
}

impl Deref for Disk {
    type Target = BTreeMap<CopyName, OnDisk>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Disk {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
