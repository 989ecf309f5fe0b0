//! What the agent knows of its node.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{
    Bytes, Cause, CommandAnswer, FilesystemStatus, Intent, Phase, PoolNodeSpec, Stray, StrayKind,
    TransferEndpoint, VolumeRecord,
};

use super::{
    Health,
    found::{CopyOnPath, Found, Stored},
};
use crate::{
    model::{CopyName, PoolNode, VolumeCopy},
    rules::ledger::weight,
};

#[derive(Debug, Default)]
pub struct Inventory {
    pub pool_node: Option<PoolNode>,
    /// This node's PoolVolumes.
    pub pool_volumes: BTreeMap<CopyName, VolumeCopy>,
    pub synced: Synced,
    pub paths: BTreeMap<String, PathState>,
    /// Copies as they will be once the creation or growth under way is done.
    pub(super) reservations: BTreeMap<CopyOnPath, VolumeRecord>,
    /// Why `paths.json` cannot be read.
    pub fault: Option<Cause>,
    /// Where this agent serves copies to others.
    pub transfer: Option<TransferEndpoint>,
    /// By the ID of the command or repair.
    pub answers: BTreeMap<String, CommandAnswer>,
}

/// What the watches have delivered so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    /// Whether the PoolNode has been listed.
    pub pool_node: bool,
    /// Whether the PoolVolumes have been listed.
    pub pool_volumes: bool,
    /// The slots in the last PoolNode that was seen.
    pub slots: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct PathState {
    /// The generation of the PoolNode's spec that it was last probed for.
    pub generation: i64,
    /// How often it has been probed.
    pub probes: u32,
    /// The identity that it must have.
    pub disk: Option<String>,
    /// Why it does not hold the expected disk, or cannot be read.
    pub fault: Option<Cause>,
    /// Set while a call to its disk does not return. All else here is then as it was last seen.
    pub hang: Option<Cause>,
    /// Why the last small write there failed.
    pub write_failure: Option<Cause>,
    pub filesystem: Option<FilesystemStatus>,
    /// The filesystem's free bytes at the last reading.
    pub available: Bytes,
    /// Its filesystem's zpool at the last reading.
    pub zpool: Option<Zpool>,
    /// By pool: why the path takes none of its volumes.
    pub refusals: BTreeMap<String, Cause>,
    /// The copies that have a record there.
    pub entries: BTreeMap<CopyName, Entry>,
    /// A message for each record that cannot be read.
    pub unreadable: Vec<String>,
    /// The directories and images there that no record accounts for.
    pub unrecorded: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub found: Found,
    /// What it takes on the filesystem, as last measured.
    pub occupied: Bytes,
    pub inodes: u64,
    /// The room that a snapshot has been given while it is filled, since its record has no size yet.
    pub reserved: Bytes,
    /// It looked abandoned and cannot be discarded, so it is listed as an orphan.
    pub undiscardable: bool,
    pub health: Health,
    pub(super) last_walk: Option<LastWalk>,
    /// The disk's fingerprint of its record and data, from a probe that found the record as here.
    pub(super) fingerprint: Option<u64>,
}

/// What decides when a Directory volume is measured again.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastWalk {
    pub ended: Instant,
    pub rests_until: Instant,
    /// Its filesystem's free bytes when the walk began.
    pub available: Bytes,
    /// Whether it counted the same as the walk before.
    pub found_no_change: bool,
}

impl Entry {
    pub fn new(found: Found) -> Self {
        let (occupied, reserved, health) = Default::default();
        Self {
            found,
            health,
            occupied,
            reserved,
            inodes: 0,
            undiscardable: false,
            last_walk: None,
            fingerprint: None,
        }
    }

    /// The bytes that count against room.
    pub fn promised(&self) -> Bytes {
        self.found.manifest.volume.size.max(self.reserved)
    }
}

/// A filesystem as the kernel reports it.
#[derive(Clone, Debug)]
pub struct Space {
    pub id: String,
    pub total: Bytes,
    pub available: Bytes,
    pub holds_kubelet: bool,
    pub zpool: Option<Zpool>,
}

/// The ZFS pool that a filesystem is a dataset of.
#[derive(Clone, Debug)]
pub struct Zpool {
    pub name: String,
    pub available: Bytes,
}

impl Inventory {
    /// The PoolNode's spec, or an empty one.
    pub fn spec(&self) -> &PoolNodeSpec {
        static NONE: PoolNodeSpec = PoolNodeSpec {
            paths: Vec::new(),
            slots: None,
            known_disks: Vec::new(),
            commands: Vec::new(),
            repairs: Vec::new(),
        };
        self.pool_node.as_ref().map_or(&NONE, |pool_node| &pool_node.spec)
    }

    /// Whether both lists have come. Until then, a copy without a PoolVolume only looks like a stray.
    pub fn is_synced(&self) -> bool {
        self.synced.pool_node && self.synced.pool_volumes
    }

    pub fn entries(&self) -> impl Iterator<Item = (&CopyName, &Entry)> {
        self.paths.values().flat_map(|path| &path.entries)
    }

    /// The entries of a path, each with the PoolVolume of its name. Both maps are walked side by
    /// side, which costs far less than a lookup for each entry.
    pub(super) fn with_pool_volumes<'a>(
        &'a self,
        state: &'a PathState,
    ) -> impl Iterator<Item = (&'a CopyName, &'a Entry, Option<&'a VolumeCopy>)> {
        let mut copies = self.pool_volumes.iter().peekable();
        state.entries.iter().map(move |(name, entry)| {
            while let Some((other, _)) = copies.peek() {
                match (*other).cmp(name) {
                    Ordering::Less => drop(copies.next()),
                    Ordering::Equal => return (name, entry, copies.next().map(|(_, it)| it)),
                    Ordering::Greater => break,
                }
            }
            (name, entry, None)
        })
    }

    pub fn entry(&self, at: &CopyOnPath) -> Option<&Entry> {
        self.paths.get(&at.path)?.entries.get(&at.name)
    }

    pub fn entry_mut(&mut self, at: &CopyOnPath) -> Option<&mut Entry> {
        self.paths.get_mut(&at.path)?.entries.get_mut(&at.name)
    }

    /// The PoolVolume of this name, if it names this path.
    pub fn pool_volume_at(&self, at: &CopyOnPath) -> Option<&VolumeCopy> {
        self.pool_volumes.get(&at.name).filter(|copy| copy.spec.volume.path == at.path)
    }

    /// Whether no PoolVolume describes this copy.
    pub fn is_stray(&self, name: &CopyName, found: &Found) -> bool {
        self.pool_volumes.get(name).is_none_or(|copy| !found.belongs_to(copy))
    }

    /// The identity of a path's disk, if what has this name there is to be treated as a stray.
    pub fn disk_to_sweep(&self, at: &CopyOnPath) -> Option<&str> {
        let state = self.paths.get(&at.path).filter(|state| state.fault.is_none())?;
        let disk = state.disk.as_deref()?;
        self.pool_volume_at(at).is_none_or(|copy| copy.spec.volume.disk != disk).then_some(disk)
    }

    /// The identities that the cluster expects at a path, each once.
    pub fn disks_of_pvs(&self, path: &str) -> Vec<&str> {
        let known = self.spec().known_disks.iter().map(|known| (&known.path, &known.disk));
        let records = self.pool_volumes.values().map(|copy| &copy.spec.volume);
        let all = known.chain(records.map(|record| (&record.path, &record.disk)));
        let mut disks = Vec::new();
        for (at, disk) in all {
            if !disks.contains(&disk.as_str()) && at == path {
                disks.push(disk.as_str());
            }
        }
        disks
    }

    /// The names and directories of the copies that the cluster knows to have been made at a path.
    pub fn expected_copies(&self, path: &str, disk: &str) -> Vec<(String, String)> {
        let expected = self.pool_volumes_on(path, disk).filter(|copy| is_expected(copy));
        expected.map(|copy| (copy.name.to_string(), copy.spec.volume.directory.clone())).collect()
    }

    /// The other PoolVolumes of that disk: they still ask for a copy to be made, filled or adopted, or
    /// are done with theirs. The files in their directories may be anyone's.
    pub fn unconfirmed_copies(&self, path: &str, disk: &str) -> Vec<VolumeCopy> {
        self.pool_volumes_on(path, disk).filter(|copy| !is_expected(copy)).cloned().collect()
    }

    pub(super) fn pool_volumes_on(
        &self,
        path: &str,
        disk: &str,
    ) -> impl Iterator<Item = &VolumeCopy> {
        let is_here = move |record: &VolumeRecord| record.path == path && record.disk == disk;
        self.pool_volumes.values().filter(move |copy| is_here(&copy.spec.volume))
    }

    /// The names of the copies that are on a path, or are meant to be.
    pub fn copies_at(&self, path: &str) -> BTreeSet<&CopyName> {
        let meant = self.pool_volumes.values().filter(|copy| copy.spec.volume.path == path);
        let recorded = self.paths.get(path).into_iter().flat_map(|state| state.entries.keys());
        meant.map(|copy| &copy.name).chain(recorded).collect()
    }

    /// Takes in a fresh reading of a copy's record, and of what it occupies if that could be told.
    pub fn note_record(&mut self, at: &CopyOnPath, found: Option<Found>, occupied: Option<Bytes>) {
        let Some(state) = self.paths.get_mut(&at.path) else { return };
        let Some(found) = found else { return drop(state.entries.remove(&at.name)) };
        match state.entries.get_mut(&at.name) {
            Some(entry) => {
                // Until a snapshot is complete, its rounds say what it holds.
                let is_unmeasured = found.is_snapshot() && found.state == Stored::Filling;
                if !is_unmeasured {
                    entry.reserved = Bytes::ZERO;
                }
                entry.occupied = occupied.filter(|_| !is_unmeasured).unwrap_or(entry.occupied);
                if entry.found != found {
                    (entry.found, entry.fingerprint) = (found, None);
                }
            }
            None => {
                let entry = Entry { occupied: occupied.unwrap_or_default(), ..Entry::new(found) };
                state.entries.insert(at.name.clone(), entry);
            }
        }
    }

    /// Takes in a fresh reading of a path's filesystem, for every path that shares it.
    pub fn note_space(&mut self, path: &str, space: Space) {
        let shares = |at: &str, state: &PathState| {
            at == path || state.filesystem.as_ref().is_some_and(|known| known.id == space.id)
        };
        let entries = self
            .paths
            .iter()
            .filter(|(at, state)| shares(at, state))
            .flat_map(|(_, s)| s.entries.values());
        let highest_overcommit =
            self.spec().paths.iter().map(|it| it.overcommit_percent).fold(100, u32::max);
        let within_promise = entries.map(|entry| {
            // A copy that is within its weight at the highest overcommit needs no look at its pool.
            let (occupied, promised) = (entry.occupied, entry.promised());
            match u128::from(occupied.0) * u128::from(highest_overcommit)
                <= u128::from(promised.0) * 100
            {
                true => occupied,
                false => {
                    occupied.min(weight(self.spec(), &entry.found.manifest.volume.pool, promised))
                }
            }
        });
        let filesystem = FilesystemStatus {
            id: space.id.clone(),
            total: space.total,
            usable: (space.available + within_promise.sum()).min(space.total),
            holds_kubelet: space.holds_kubelet,
        };
        for (_, state) in self.paths.iter_mut().filter(|(at, state)| shares(at, state)) {
            state.filesystem = Some(filesystem.clone());
            state.available = space.available;
            state.zpool.clone_from(&space.zpool);
        }
    }

    /// The snapshots that no PoolVolume describes. They stay until a person purges them.
    pub fn stray_snapshots(&self) -> impl Iterator<Item = Stray> {
        let snapshots = self.entries().filter(|(_, entry)| entry.found.state == Stored::Snapshot);
        snapshots.filter(|(name, entry)| self.is_stray(name, &entry.found)).map(|(name, entry)| {
            Stray {
                name: name.to_string(),
                kind: StrayKind::Released,
                volume: entry.found.manifest.volume.clone(),
                ..Stray::default()
            }
        })
    }

    /// The volumes that no PoolVolume describes, except those that the agent is about to remove.
    pub fn strays(&self) -> impl Iterator<Item = Stray> {
        let all = self.paths.values().flat_map(|state| self.with_pool_volumes(state));
        let strays =
            all.filter(|(_, entry, copy)| copy.is_none_or(|it| !entry.found.belongs_to(it)));
        strays.filter_map(|(name, entry, _)| as_stray(name, entry))
    }
}

/// How a volume that no PoolVolume describes is listed, if it is.
pub(super) fn as_stray(name: &CopyName, entry: &Entry) -> Option<Stray> {
    let (found, manifest) = (&entry.found, &entry.found.manifest);
    let (kind, expires) = match found.state {
        _ if found.is_snapshot() => return None,
        Stored::Trashed { expires } => (StrayKind::Trash, Some(Time(expires))),
        Stored::Erasing => (StrayKind::Trash, None),
        Stored::Filling | Stored::Filled => return None,
        // It may be the volume's only good copy.
        Stored::SetAside => (StrayKind::Orphan, None),
        _ if found.is_only_reserved() && !entry.undiscardable => return None,
        _ if manifest.released => (StrayKind::Released, None),
        _ => (StrayKind::Orphan, None),
    };
    Some(Stray {
        name: name.to_string(),
        kind,
        expires,
        volume: manifest.volume.clone(),
        // A record that `mend` has written knows only that it is superseded.
        superseded_by: (found.superseded.as_ref())
            .map(|it| it.successor.clone().unwrap_or_default()),
    })
}

pub(super) fn is_expected(copy: &VolumeCopy) -> bool {
    !matches!(copy.spec.intent, Intent::Create | Intent::Adopt | Intent::Fill)
        && !copy.in_phase(Phase::Done)
}
