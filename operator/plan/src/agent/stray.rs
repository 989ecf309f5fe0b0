//! What becomes of a copy that no PoolVolume describes.
//!
//! The agent removes four kinds by itself: one that was only reserved, the target of a move that was
//! never committed, expired trash, and one that is half erased. Any other stays until a person restores or purges it.

use std::time::Duration;

use localpool_api::{NodeName, VolumeRecord};

use super::{
    found::{Found, Stored},
    inventory::Entry,
    successor::{LiveSuccessor, may_expire, successor_to_read},
};
use crate::model::{CopyName, Pv, Timestamp, VolumeCopy};

/// How soon an uncommitted copy is looked at again, while a PV or a PoolVolume names it.
const UNCOMMITTED_RECHECK: Duration = Duration::from_secs(5);
/// The same for a move's source that is past its time in the trash, and has to stay.
const SUPERSEDED_RECHECK: Duration = Duration::from_secs(300);

/// What the API server itself has for a copy's name. No stray is removed on the word of a cache.
#[derive(Clone, Debug, Default)]
pub struct LiveObjects {
    pub pool_volume: Option<VolumeCopy>,
    /// The PV of the copy's volume.
    pub pv: Option<Pv>,
    /// `None` until [`SweepStep::ReadSuccessor`] asks for it.
    pub successor: Option<LiveSuccessor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SweepStep {
    /// Read the [`LiveObjects`], and ask again.
    ReadObjects,
    /// Add the [`LiveSuccessor`] to them, and ask again.
    ReadSuccessor,
    Leave,
    /// It stays for now, and is looked at again after this long.
    Wait(Duration),
    /// Its PV names this disk at another place, so a person has to see it.
    ListAsOrphan,
    /// Remove it by `rmdir` alone, so that nothing can be lost, and leave a marker.
    Discard,
    Erase,
}

/// Decides what to do with the stray `name` on `node`.
pub fn next_sweep_step(
    node: &NodeName,
    name: &CopyName,
    entry: &Entry,
    live: Option<&LiveObjects>,
    now: Timestamp,
) -> SweepStep {
    let found = &entry.found;
    let removal = match found.state {
        Stored::Trashed { expires } if now < expires => {
            return SweepStep::Wait(expires.duration_since(now).unsigned_abs());
        }
        Stored::Trashed { .. } | Stored::Erasing | Stored::Filling | Stored::Filled => {
            SweepStep::Erase
        }
        _ if found.is_only_reserved() && !entry.undiscardable => SweepStep::Discard,
        _ => return SweepStep::Leave,
    };
    let Some(live) = live else { return SweepStep::ReadObjects };
    let is_free = !is_needed(node, name, found, live, Remover::Agent);
    if found.superseded.is_some() && found.state != Stored::Erasing {
        match &live.successor {
            None if is_free && successor_to_read(found, live.pv.as_ref()).is_some() => {
                SweepStep::ReadSuccessor
            }
            Some(it) if is_free && may_expire(name, found, live.pv.as_ref(), it) => removal,
            _ => SweepStep::Wait(SUPERSEDED_RECHECK),
        }
    } else if is_free {
        removal
    } else if found.is_uncommitted() {
        SweepStep::Wait(UNCOMMITTED_RECHECK)
    } else if removal == SweepStep::Discard && !is_needed(node, name, found, live, Remover::Person)
    {
        SweepStep::ListAsOrphan
    } else {
        SweepStep::Leave
    }
}

/// Who wants a copy to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remover {
    Agent,
    Person,
}

/// Whether a PoolVolume or a PV keeps the copy `name` on `node` from being removed.
///
/// A PV that names the same disk at another node or path may mean this copy, if the disk was moved,
/// or another, if it was cloned. Only a person can tell.
pub fn is_needed(
    node: &NodeName,
    name: &CopyName,
    found: &Found,
    live: &LiveObjects,
    remover: Remover,
) -> bool {
    let own = &found.manifest.volume;
    // The agent finishes a person's purge that was cut short.
    let place_counts = remover == Remover::Person || found.state == Stored::Erasing;
    let may_be_here = |on: &NodeName, record: &VolumeRecord| {
        record.disk == own.disk && (!place_counts || (on, &record.path) == (node, &own.path))
    };
    let by_pool_volume = live.pool_volume.as_ref().is_some_and(|copy| {
        may_be_here(&copy.spec.node, &copy.spec.volume) && copy.spec.volume.path == own.path
    });
    let by_pv = live.pv.as_ref().is_some_and(|pv| {
        // Another provisioner's PV does not say where its data is.
        pv.ours.as_deref().is_none_or(|active| {
            // Under a `pathPattern`, a volume that moves back gets the directory that it has given up.
            let has_moved_on = pv.copy.epoch() > name.epoch() && !found.holds_directory;
            let has_directory = active.record.directory == own.directory && !has_moved_on;
            (pv.copy == *name || has_directory) && may_be_here(&active.node, &active.record)
        })
    });
    // Until a move is committed, its source is the volume.
    let mark = live.pv.as_ref().and_then(|pv| pv.uncommitted.as_ref());
    by_pool_volume || by_pv || mark.is_some_and(|mark| mark.source.name == name.as_str())
}
