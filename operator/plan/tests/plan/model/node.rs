//! A node: one disk, and the real agent planners driven as the agent drives them.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Backend, Bytes, Cause, NodeName, Phase, Reason, VolumeRecord};
use localpool_plan::{
    agent::{holds_mounts, is_needed, next, sweep, *},
    model::{Kind, Object, Timestamp, VolumeCopy},
};
use serde_json::json;

use super::{
    api::{Api, Watch},
    oracle::Oracle,
};
use crate::objects::PATH;

pub const DISK_SIZE: Bytes = Bytes(10 << 30);

pub struct OnDisk {
    pub found: Found,
    /// The UID of the claim whose data it holds.
    pub data: Option<String>,
    /// The UIDs of the pods that have it mounted.
    pub mounts: BTreeSet<String>,
}

/// What is wrong with a disk that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sickness {
    /// No call to it returns, and the agent has noticed that.
    Hung,
    ReadOnly,
}

#[derive(Default)]
pub struct Node {
    pub name: NodeName,
    pub disk: BTreeMap<String, OnDisk>,
    pub disk_is_away: bool,
    /// It has no effect while the disk is away.
    pub sickness: Option<Sickness>,
    /// What things other than volumes take on the disk.
    used_by_others: Bytes,
    pub inventory: Inventory,
    watch: Watch,
}

impl Node {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Something else on the disk now takes `bytes`, in place of what it took before.
    pub fn use_space(&mut self, bytes: Bytes) {
        self.used_by_others = bytes.min(DISK_SIZE);
    }

    fn is(&self, sickness: Sickness) -> bool {
        self.sickness == Some(sickness) && !self.disk_is_away
    }

    pub fn restart_agent(&mut self, api: &Api) {
        (self.inventory, self.watch) = Default::default();
        self.catch_up(api);
    }

    pub fn catch_up(&mut self, api: &Api) {
        [Kind::PoolNode, Kind::PoolVolume]
            .into_iter()
            .for_each(|it| self.hear(api, it, usize::MAX));
    }

    pub fn hear(&mut self, api: &Api, kind: Kind, limit: usize) {
        for (key, object) in self.watch.advance(api, kind, limit) {
            match object.as_deref() {
                Some(Object::Copy(volume)) if volume.spec.node == self.name => {
                    self.inventory.volumes.insert(key.name, (**volume).clone());
                }
                _ if kind == Kind::PoolVolume => drop(self.inventory.volumes.remove(&key.name)),
                _ if key.name != self.name.as_str() => {}
                Some(Object::PoolNode(pool_node)) => {
                    self.inventory.pool_node = Some((**pool_node).clone())
                }
                _ => self.inventory.pool_node = None,
            }
        }
        self.probe();
    }

    fn probe(&mut self) {
        let generation =
            self.inventory.pool_node.as_ref().map_or(0, |pool_node| pool_node.generation);
        let (is_hung, is_read_only) = (self.is(Sickness::Hung), self.is(Sickness::ReadOnly));
        let state = self.inventory.paths.entry(PATH.into()).or_default();
        state.hang = is_hung.then(|| Cause::new(Reason::DiskNotAnswering, "it hangs"));
        if is_hung {
            return;
        }
        state.write_failure =
            is_read_only.then(|| Cause::new(Reason::DiskReadOnly, "it is read-only"));
        (state.generation, state.disk) = (generation, Some(format!("disk-of-{}", self.name)));
        state.fault = self.disk_is_away.then(|| Cause::new(Reason::DiskMissing, "it is away"));
        if self.disk_is_away {
            return state.filesystem = None;
        }
        let entry = |(name, it): (&String, &OnDisk)| (name.clone(), Entry::new(it.found.clone()));
        state.entries = self.disk.iter().map(entry).collect();
        let (total, available) = (DISK_SIZE, DISK_SIZE - self.used_by_others);
        self.inventory
            .note_space(PATH, Space { id: "fs".into(), total, available, holds_kubelet: false });
    }

    pub fn report(&mut self, api: &mut Api) {
        self.probe();
        if let (Some(pool_node), Some(news)) =
            (&self.inventory.pool_node, self.inventory.news(true, api.now))
        {
            api.update(&pool_node.meta.unchanged(), |pool_node| pool_node["status"] = json!(news))
                .ok();
        }
    }

    pub fn volume_names(&self) -> BTreeSet<String> {
        self.inventory.volumes.keys().chain(self.disk.keys()).cloned().collect()
    }

    /// The agent dies in the middle of step number `fatal_step`, if there are that many.
    pub fn tend(&mut self, name: &str, fatal_step: usize, api: &mut Api, oracle: &Oracle) {
        self.probe();
        let Some(volume) = self.inventory.volumes.get(name).cloned() else {
            return self.sweep(name, api);
        };
        let write_failure = self.inventory.paths[PATH].write_failure.clone();
        let mut progress = Progress { write_failure, ..Progress::default() };
        for count in 0..12 {
            let lookup = match (&self.inventory.paths[PATH].fault, self.disk.get(name)) {
                _ if let Some(hang) = &self.inventory.paths[PATH].hang => {
                    Lookup::NotAnswering(hang.clone())
                }
                (Some(fault), _) => Lookup::Fault(fault.clone()),
                (None, Some(stored)) => Lookup::Found(Box::new(stored.found.clone())),
                (None, None) => Lookup::Absent,
            };
            let step = match next(&volume, &lookup, &progress, api.now) {
                Next::Do(step) => step,
                Next::Report(None) => return,
                Next::Report(Some(_)) if count == fatal_step => return self.restart_agent(api),
                Next::Report(Some(status)) => {
                    if status.phase == Phase::Refused {
                        self.report(api);
                    }
                    api.update(&volume.meta.unchanged(), |it| it["status"] = json!(status)).ok();
                    return;
                }
            };
            if api.verbose {
                println!("{}: {name} {step:?}, dies: {}", self.name, count == fatal_step);
            }
            if matches!(step, Step::Erase | Step::Trash { .. })
                && let Some(stored) =
                    self.disk.get(name).filter(|it| it.found.state != Stored::Erasing)
            {
                oracle.agent_deletes(&api.truth, name, stored.data.as_ref());
            }
            match step {
                Step::ReadPv => progress.pv = Some(api.truth.pv(&name.into()).cloned()),
                _ => {
                    progress.failure =
                        self.apply(&volume, step, count == fatal_step, &mut progress, api.now).err()
                }
            }
            self.inventory.underway.clear();
            self.probe();
            if count == fatal_step {
                return self.restart_agent(api);
            }
        }
        panic!("volume {name} does not settle");
    }

    fn apply(
        &mut self,
        volume: &VolumeCopy,
        step: Step,
        halfway: bool,
        progress: &mut Progress,
        now: Timestamp,
    ) -> Result<(), Cause> {
        let (name, record) = (volume.meta.name(), &volume.spec.volume);
        if matches!(step, Step::Create | Step::Grow(_)) {
            self.inventory.admit(name, record, now)?;
        }
        let is_used = self.disk.get(name).is_some_and(|it| it.found.mounted_once);
        let only_reads =
            step == Step::Hold || (is_used && matches!(step, Step::Fence | Step::Discard));
        if self.is(Sickness::ReadOnly) && !only_reads {
            let reason = match step {
                Step::Create => Reason::ProvisioningFailed,
                Step::Grow(_) => Reason::GrowthFailed,
                Step::Discard | Step::Trash { .. } | Step::Erase => Reason::DeleteFailed,
                Step::Adopt | Step::Untrash => Reason::DataMissing,
                _ => Reason::PathUnusable,
            };
            return Err(Cause::new(reason, "Read-only file system"));
        }
        let before = self.promised();
        if step == Step::Create {
            self.create(name, record, halfway);
        }
        let stored = self.disk.get_mut(name).unwrap();
        match step {
            Step::ReadPv | Step::Create | Step::Adopt => {}
            Step::Hold => progress.holds_directory = true,
            Step::Record(manifest) => stored.found.manifest = *manifest,
            Step::Fence | Step::Discard if is_used => progress.used = true,
            Step::Fence => stored.found.state = Stored::Fenced,
            Step::Unfence | Step::Untrash => stored.found.state = Stored::Ready,
            Step::Grow(size) => progress.needs_unmount = !stored.grow(size),
            Step::Trash { .. } | Step::Erase if !stored.mounts.is_empty() => {
                return Err(Cause::new(Reason::DeleteFailed, "it is mounted"));
            }
            Step::Trash { expires } => stored.found.state = Stored::Trashed { expires },
            Step::Erase if halfway => stored.found.state = Stored::Erasing,
            Step::Erase | Step::Discard => drop(self.disk.remove(name)),
        }
        let capacity = self.inventory.spec().paths.first().and_then(|path| path.capacity);
        let limit = capacity.unwrap_or(DISK_SIZE).min(DISK_SIZE - self.used_by_others).max(before);
        assert!(self.promised() <= limit, "{} of {limit} are handed out", self.promised());
        Ok(())
    }

    fn create(&mut self, name: &str, record: &VolumeRecord, halfway: bool) {
        let is_meant = |name: &&String| self.inventory.volumes.contains_key(*name);
        let (taken, slots) =
            (self.disk.keys().filter(is_meant).count(), self.inventory.spec().slots);
        let has_slot = self.disk.contains_key(name) || slots.is_none_or(|it| taken < it as usize);
        assert!(has_slot, "a volume is made with {taken} of {slots:?} slots taken");
        let manifest = Manifest { volume: record.clone(), released: false };
        let found =
            Found { manifest, state: Stored::Creating, usable: record.size, mounted_once: false };
        let fresh = OnDisk { found, data: None, mounts: BTreeSet::new() };
        let stored = self.disk.entry(name.into()).or_insert(fresh);
        if !halfway && stored.found.state == Stored::Creating {
            stored.found.state = Stored::Ready;
        }
    }

    fn promised(&self) -> Bytes {
        self.disk.values().map(|stored| stored.found.manifest.volume.size).sum()
    }

    fn sweep(&mut self, name: &str, api: &Api) {
        let Some(stored) =
            self.disk.get(name).filter(|_| !self.disk_is_away && self.sickness.is_none())
        else {
            return;
        };
        let in_api = (api.truth.copy(&name.into()), api.truth.pv(&name.into()));
        let is_meant = is_needed(&self.name, &stored.found, in_api, Remover::Agent);
        if !is_meant && sweep(&stored.found, api.now).is_some() {
            let was_deleted =
                matches!(stored.found.state, Stored::Trashed { .. } | Stored::Erasing);
            assert!(was_deleted || stored.data.is_none(), "an orphan's data is swept");
            self.disk.remove(name);
        }
    }

    /// The volume, if the agent lets a new pod mount it.
    pub fn mount(&mut self, name: &str, now: Timestamp) -> Option<&mut OnDisk> {
        self.inventory.locate(name).filter(|_| !self.disk_is_away && !self.is(Sickness::Hung))?;
        if self.is(Sickness::ReadOnly) {
            // The first mount has to write to the record.
            let can_mount =
                |it: &&mut OnDisk| it.found.state == Stored::Ready && it.found.mounted_once;
            return self.disk.get_mut(name).filter(can_mount);
        }
        let stored = self.disk.get_mut(name).filter(|it| it.found.state == Stored::Ready)?;
        let is_held = self.inventory.volumes.get(name).is_some_and(|it| holds_mounts(it, now));
        (stored.grow(Bytes::ZERO) || !is_held).then_some(stored)
    }
}

impl OnDisk {
    /// An Image here is one that cannot grow while mounted. Returns whether growth is finished.
    fn grow(&mut self, size: Bytes) -> bool {
        let record = &mut self.found.manifest.volume;
        record.size = record.size.max(size);
        if record.backend != Backend::Image || self.mounts.is_empty() {
            self.found.usable = record.size;
        }
        self.found.usable == record.size
    }
}
