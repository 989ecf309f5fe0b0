//! What the agent knows of its node, and the room that it hands out.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{
    Bytes, Cause, CommandAnswer, FilesystemStatus, Intent, Phase, PoolNodeSpec, PoolNodeStatus,
    Reason, Stray, StrayKind, VolumeRecord, VolumeType,
};

use super::{
    found::{Found, Stored},
    stray::{Sweep, sweep},
};
use crate::{
    model::{PoolNode, Timestamp, VolumeCopy, overlap},
    rules::ledger::{Ledger, Promise, weight},
};

#[derive(Debug, Default)]
pub struct Inventory {
    pub pool_node: Option<PoolNode>,
    pub volumes: BTreeMap<String, VolumeCopy>,
    pub paths: BTreeMap<String, PathState>,
    /// Volumes as they will be once the creation or growth under way is done, by path and name.
    pub underway: BTreeMap<(String, String), VolumeRecord>,
    /// Why `paths.json` cannot be read.
    pub fault: Option<Cause>,
    pub answers: BTreeMap<String, CommandAnswer>,
}

#[derive(Clone, Debug, Default)]
pub struct PathState {
    /// The generation of the PoolNode's spec that it was last probed for.
    pub generation: i64,
    /// How often it has been probed.
    pub probes: u32,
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
    /// By pool: why the path takes none of its volumes.
    pub refusals: BTreeMap<String, Cause>,
    pub entries: BTreeMap<String, Entry>,
    pub unreadable: Vec<String>,
    pub unrecorded: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub found: Found,
    /// What it takes on the filesystem, as last measured.
    pub occupied: Bytes,
    pub inodes: u64,
    /// It looked abandoned, and turned out not to be empty.
    pub undiscardable: bool,
}

impl Entry {
    pub fn new(found: Found) -> Self {
        Self { found, occupied: Bytes::ZERO, inodes: 0, undiscardable: false }
    }
}

/// A filesystem as the kernel reports it.
#[derive(Clone, Debug)]
pub struct Space {
    pub id: String,
    pub total: Bytes,
    pub available: Bytes,
    pub holds_kubelet: bool,
}

impl Inventory {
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

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.paths.values().flat_map(|path| &path.entries)
    }

    pub fn is_stray(&self, name: &str, found: &Found) -> bool {
        self.volumes.get(name).is_none_or(|volume| !found.belongs_to(volume))
    }

    /// The identities that the cluster expects at a path.
    pub fn disks_of_pvs(&self, path: &str) -> Vec<&str> {
        let of_pool_node = self.spec().known_disks.iter().map(|known| (&known.path, &known.disk));
        let of_volumes = self.volumes.values().map(|v| (&v.spec.volume.path, &v.spec.volume.disk));
        of_pool_node
            .chain(of_volumes)
            .filter(|(at, _)| *at == path)
            .map(|(_, disk)| disk.as_str())
            .collect()
    }

    /// The names and directories of the volumes that the cluster knows to have been made at a path.
    pub fn expected_volumes(&self, path: &str, disk: &str) -> Vec<(String, String)> {
        let expected = self.volumes.iter().filter(|(_, volume)| {
            let record = &volume.spec.volume;
            (record.path.as_str(), record.disk.as_str()) == (path, disk)
                && !matches!(volume.spec.intent, Intent::Create | Intent::Adopt)
                && !volume.in_phase(Phase::Done)
        });
        expected.map(|(name, it)| (name.clone(), it.spec.volume.directory.clone())).collect()
    }

    /// The names of the volumes that are on a path, or are meant to be.
    pub fn volumes_at(&self, path: &str) -> BTreeSet<&String> {
        let meant = self.volumes.iter().filter(|(_, volume)| volume.spec.volume.path == path);
        let recorded = self.paths.get(path).into_iter().flat_map(|state| state.entries.keys());
        meant.map(|(name, _)| name).chain(recorded).collect()
    }

    /// The path and disk to mount a volume from. Without a PoolVolume, a copy that never had a PV is
    /// not trusted: it could be an empty twin left from an abandoned attempt.
    pub fn locate(&self, name: &str) -> Option<&VolumeRecord> {
        self.volumes.get(name).map(|volume| &volume.spec.volume).or_else(|| {
            let copies = self.paths.values().filter_map(|path| path.entries.get(name));
            copies.map(|entry| &entry.found.manifest.volume).find(|record| record.pv_uid.is_some())
        })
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
        let within_promise = entries.map(|entry| {
            let record = &entry.found.manifest.volume;
            entry.occupied.min(weight(self.spec(), &record.pool, record.size))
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
        }
    }

    /// `status` is this inventory's own [`report`](Self::report).
    pub fn ledger<'a>(&'a self, status: &'a PoolNodeStatus) -> Ledger<'a> {
        let is_underway = |name: &str, path: &str| {
            self.underway.keys().any(|key| (key.0.as_str(), key.1.as_str()) == (path, name))
        };
        let recorded = (self.entries())
            .filter(|(name, entry)| !is_underway(name, &entry.found.manifest.volume.path))
            .map(|(name, Entry { found, .. })| {
                Promise::of(&found.manifest.volume, !self.is_stray(name, found))
            });
        // A creation that hangs on one path must not keep its slot from the next try on another.
        let underway = self.underway.iter().map(|((_, name), record)| {
            Promise::of(
                record,
                self.volumes.get(name).is_some_and(|volume| volume.is_same_copy(record)),
            )
        });
        let promises = recorded.chain(underway);
        Ledger::new(self.spec(), status, promises)
    }

    /// Reserves room and a slot for `record`, a new volume or a grown one.
    pub fn admit(
        &mut self,
        name: &str,
        record: &VolumeRecord,
        now: Timestamp,
    ) -> Result<(), Cause> {
        let status = self.report(now);
        let existing = self.paths.get(&record.path).and_then(|path| path.entries.get(name));
        let ledger = self.ledger(&status);
        match existing.map(|entry| entry.found.manifest.volume.size) {
            Some(size) if size >= record.size => return Ok(()),
            Some(size) => ledger.admit_growth(record, record.size - size)?,
            None => {
                self.check_name_is_free(record, now)?;
                self.check_no_pv_names(name, record)?;
                ledger.admit(record)?;
            }
        }
        self.underway.insert((record.path.clone(), name.into()), record.clone());
        Ok(())
    }

    /// kubelet mounts a local or hostPath PV's directory unchecked. So that directory stays taken even
    /// if the PV's data is gone, as after a swap of its disk, or its pods would see the new volume.
    fn check_no_pv_names(&self, name: &str, record: &VolumeRecord) -> Result<(), Cause> {
        let unchecked = self.volumes.iter().filter(|(other, volume)| {
            *other != name
                && volume.spec.volume.volume_type != VolumeType::Csi
                && volume.spec.intent == Intent::Keep
        });
        let own = record.location();
        for (other, volume) in unchecked {
            if overlap(&own, &volume.spec.volume.location()) {
                let message = format!(
                    "{own} overlaps the directory of PV {other}, of claim {}; release that claim or delete its PV first",
                    volume.claim_key()
                );
                return Err(Cause::new(Reason::ProvisioningFailed, message));
            }
        }
        Ok(())
    }

    fn check_name_is_free(&self, record: &VolumeRecord, now: Timestamp) -> Result<(), Cause> {
        let namesake = self.strays(now).find(|stray| {
            let (old, new) = (&stray.volume.claim, &record.claim);
            stray.kind == StrayKind::Orphan
                && (&old.namespace, &old.name) == (&new.namespace, &new.name)
        });
        namesake.map_or(Ok(()), |orphan| {
            let message = format!(
                "{} holds the data of an earlier claim of this name",
                orphan.volume.location()
            );
            Err(Cause::new(Reason::OrphanHoldsName, message))
        })
    }

    pub fn strays(&self, now: Timestamp) -> impl Iterator<Item = Stray> {
        self.entries().filter(|(name, entry)| self.is_stray(name, &entry.found)).filter_map(
            move |(name, entry)| {
                let (found, manifest) = (&entry.found, &entry.found.manifest);
                let (kind, expires) = match found.state {
                    Stored::Trashed { expires } => (StrayKind::Trash, Some(Time(expires))),
                    Stored::Erasing => (StrayKind::Trash, None),
                    _ if sweep(found, now) == Some(Sweep::Discard) && !entry.undiscardable => {
                        return None;
                    }
                    _ if manifest.released => (StrayKind::Released, None),
                    _ => (StrayKind::Orphan, None),
                };
                Some(Stray { name: name.clone(), kind, expires, volume: manifest.volume.clone() })
            },
        )
    }
}
