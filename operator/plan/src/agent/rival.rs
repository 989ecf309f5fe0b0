//! Finds another copy that may own the files in a directory that no record accounts for.
//!
//! A `pathPattern` gives one directory to several volumes in turn. Once the present one's record is
//! damaged or lost, an earlier one's PV, applied from saved YAML, looks just as much like its owner.

use std::collections::BTreeSet;

use localpool_api::{Intent, Phase};

use super::inventory::{Inventory, is_expected};
use crate::model::{CopyName, VolumeCopy, origin, overlap};

/// The names of a path's records.
#[derive(Clone, Debug, Default)]
pub struct RecordNames {
    pub readable: BTreeSet<CopyName>,
    /// Those that are damaged, and whose data lies neither in the trash nor in a directory that is
    /// named after them.
    pub damaged_and_unlocated: Vec<CopyName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rival {
    /// Its PoolVolume names the directory too, and it has no readable record either.
    PoolVolume(CopyName),
    /// Its record is damaged, and no PoolVolume shows which directory it has.
    DamagedRecord(CopyName),
}

/// Whether the copy's directory has the copy's name in it, so that it was never another's.
pub(super) fn has_own_directory(copy: &VolumeCopy) -> bool {
    origin(&copy.spec.volume.directory).is_some_and(|it| it.name == copy.name.as_str())
}

impl Inventory {
    /// The rival of a copy that has no record, if there is one.
    pub(super) fn rival(&self, copy: &VolumeCopy, records: &RecordNames) -> Option<Rival> {
        let wanted = &copy.spec.volume;
        let is_rival = |other: &&VolumeCopy| {
            has_had_directory(other)
                && other.name != copy.name
                && overlap(&other.spec.volume.directory, &wanted.directory)
                && !records.readable.contains(&other.name)
        };
        if let Some(other) = self.pool_volumes_on(&wanted.path, &wanted.disk).find(is_rival) {
            return Some(Rival::PoolVolume(other.name.clone()));
        }
        let is_located = |name| self.pool_volumes.get(name).is_some_and(has_had_directory);
        let damaged = records.damaged_and_unlocated.iter().find(|name| !is_located(name))?;
        Some(Rival::DamagedRecord(damaged.clone()))
    }
}

/// Whether a PoolVolume shows where its copy's files are. A request that was never served does not.
fn has_had_directory(copy: &VolumeCopy) -> bool {
    let was_served = copy.was_served() && copy.spec.intent != Intent::Fill;
    is_expected(copy) || (was_served && !copy.in_phase(Phase::Done))
}
