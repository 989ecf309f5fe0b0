//! A node: one disk, and the agent's real decisions, driven as the agent drives them.

mod disk;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{
    Bytes, Cause, ErasedFor, Intent, NodeName, Phase, Reason, TransferEndpoint, VolumeRecord,
};
use localpool_plan::{
    agent::*,
    model::{CopyName, Kind, Object, Pv, Timestamp, VolumeCopy, VolumeName, after},
};
use serde_json::json;

use super::{
    api::{Api, Watch},
    kubelet::Use,
    moves::rounds::Fill,
    oracle::Oracle,
};
use crate::objects::PATH;

pub use self::disk::{DISK_SIZE, Disk, OnDisk, SNAPSHOT_SIZE, Sickness};

#[derive(Default)]
pub struct Node {
    pub name: NodeName,
    pub disk: Disk,
    /// Another provisioner's directories that have no record, each with its data.
    pub foreign_directories: BTreeMap<CopyName, Option<String>>,
    /// The abandoned copies that were discarded, each with the time at which its marker expires.
    markers: BTreeMap<CopyName, (VolumeRecord, Timestamp)>,
    pub disk_is_away: bool,
    /// Each volume here is full once a pod has written to it.
    pub volumes_fill_up: bool,
    /// It has no effect while the disk is away.
    pub sickness: Option<Sickness>,
    /// What things other than volumes take on the disk.
    used_by_others: Bytes,
    pub inventory: Inventory,
    watch: Watch,
    /// Its agent is of a release that copies nothing.
    pub is_outdated: bool,
    /// How often its agent has restarted.
    pub starts: u32,
    /// How many steps of moves it has taken, which makes each token new.
    move_steps: u32,
    pub fills: BTreeMap<CopyName, Fill>,
    /// The volumes that its agent has deleted for their PVs, as the oracle has allowed.
    pub deleted: BTreeSet<VolumeName>,
    /// The pods that run, by UID.
    pub running: BTreeMap<String, Vec<Use>>,
    /// The PVs as kubelet last read them for each pod.
    pub pvs_read: BTreeMap<String, Vec<Pv>>,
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

    pub fn has_marker(&self, name: &CopyName, now: Timestamp) -> bool {
        self.markers.get(name).is_some_and(|(_, expires)| now < *expires)
    }

    pub fn is_hung(&self) -> bool {
        self.is(Sickness::Hung)
    }

    pub fn restart_agent(&mut self, api: &Api) {
        (self.inventory, self.watch, self.fills) = Default::default();
        self.starts += 1;
        self.catch_up(api);
    }

    pub fn catch_up(&mut self, api: &Api) {
        self.take_events(api, Kind::PoolNode, usize::MAX);
        self.receive_changes(api, Kind::PoolVolume, usize::MAX);
    }

    /// Delivers up to `limit` events of one watch.
    pub fn receive_changes(&mut self, api: &Api, kind: Kind, limit: usize) {
        self.take_events(api, kind, limit);
        self.probe();
    }

    /// A watch begins with a list, which is never cut short.
    fn take_events(&mut self, api: &Api, kind: Kind, limit: usize) {
        let (inventory, node) = (&mut self.inventory, &self.name);
        let synced = inventory.synced;
        let is_list = !if kind == Kind::PoolNode { synced.pool_node } else { synced.pool_volumes };
        for (key, object) in self.watch.advance(api, kind, if is_list { usize::MAX } else { limit })
        {
            match object.as_deref() {
                Some(Object::Copy(copy)) => {
                    inventory.note_pool_volume(node, Event::Put((**copy).clone()))
                }
                _ if kind == Kind::PoolVolume => {
                    inventory.note_pool_volume(node, Event::Removed(key))
                }
                _ if key.name != node.as_str() => continue,
                Some(Object::PoolNode(own)) => {
                    inventory.note_pool_node(Event::Put((**own).clone()))
                }
                _ => inventory.note_pool_node(Event::Removed(key)),
            };
        }
        if is_list {
            let keys = api.truth.keys(kind).into_iter();
            match kind {
                Kind::PoolNode => inventory.note_pool_node(Event::Listed(keys.collect())),
                _ => inventory.note_pool_volume(node, Event::Listed(keys.collect())),
            };
        }
    }

    /// Every probe here is thorough, since the model has no timers that would bring the next one.
    fn probe(&mut self) {
        let probe = self.inventory.plan_probe(PATH, true);
        let (is_hung, is_read_only) = (self.is(Sickness::Hung), self.is(Sickness::ReadOnly));
        let state = self.inventory.paths.entry(PATH.into()).or_default();
        state.hang = is_hung.then(|| Cause::new(Reason::DiskNotAnswering, "it hangs"));
        if is_hung {
            return;
        }
        if !self.disk_is_away {
            state.write_failure =
                is_read_only.then(|| Cause::new(Reason::DiskReadOnly, "it is read-only"));
            state.entries.retain(|name, _| self.disk.contains_key(name.as_str()));
            for (name, stored) in self.disk.iter() {
                let at = CopyOnPath::new(PATH, name);
                self.inventory.note_record(&at, Some(stored.found.clone()), None);
            }
            let (total, available) = (DISK_SIZE, DISK_SIZE - self.used_by_others);
            let space =
                Space { id: "fs".into(), total, available, holds_kubelet: false, zpool: None };
            self.inventory.note_space(PATH, space);
        }
        let disk = Some(format!("disk-of-{}", self.name));
        self.inventory.finish_probe(PATH, &probe, disk, self.open().err());
    }

    fn open(&self) -> Result<(), Cause> {
        if self.disk_is_away { Err(Cause::new(Reason::DiskMissing, "it is away")) } else { Ok(()) }
    }

    pub fn report(&mut self, api: &mut Api) {
        self.probe();
        self.inventory.transfer = (!self.is_outdated).then(TransferEndpoint::default);
        if let (Some(pool_node), Some(news)) =
            (&self.inventory.pool_node, self.inventory.news(true))
        {
            api.update(&pool_node.meta.unchanged(), |it| it["status"] = json!(news)).ok();
        }
    }

    /// The names of the copies that are on this node, or are meant to be.
    pub fn volume_names(&self) -> BTreeSet<String> {
        let names = self.inventory.pool_volumes.keys().chain(self.disk.keys());
        names.map(CopyName::to_string).collect()
    }

    /// Reconciles one copy. The agent dies in the middle of step number `fatal_step`, if there are
    /// that many.
    pub fn reconcile(&mut self, name: &str, fatal_step: usize, api: &mut Api, oracle: &Oracle) {
        self.probe();
        let at = CopyOnPath::new(PATH, &name.into());
        self.sweep(&at, api);
        let copy = self.inventory.pool_volume_at(&at).cloned();
        if copy.as_ref().is_none_or(|copy| copy.spec.intent != Intent::Fill) {
            self.fills.remove(&at.name);
        }
        let Some(copy) = copy else { return };
        let write_failure = self.inventory.probed_path(PATH).and_then(|path| path.write_failure);
        let occupied = self.disk.get(&at.name).map(|it| it.occupied).unwrap_or_default();
        let reserved = self.inventory.entry(&at).map(|it| it.reserved).unwrap_or_default();
        let mut findings = Findings { write_failure, occupied, reserved, ..Findings::default() };
        for count in 0..12 {
            let dies = count == fatal_step;
            findings.health.measured_at_size = self.disk.get(&at.name).map(|it| it.found.usable);
            findings.health.fullness = self.disk.get(&at.name).map(|stored| {
                let (size, is_full) =
                    (stored.found.usable, self.volumes_fill_up && stored.data.is_some());
                // In a story about Directory volumes, `occupied` may be above the size.
                let used = if is_full { size } else { stored.occupied.min(size.scaled(90, 100)) };
                Fullness {
                    bytes: Level { used: used.0, free: (size - used).0 },
                    inodes: None,
                    size,
                }
            });
            findings.rounds =
                self.fills.get(&at.name).map(|it| it.rounds.clone()).unwrap_or_default();
            let step = match next(&copy, &self.look_up(&copy, api.now), &findings, api.now) {
                Next::Do(step) => step,
                Next::Report(status) => {
                    if let Some(fill) = self.fills.get_mut(&at.name) {
                        fill.due = match next_retry(&copy, &status, &findings, api.now) {
                            Some(Retry::After(delay)) => Some(after(api.now, delay)),
                            _ => None,
                        };
                        if status.phase != Phase::Filling {
                            fill.end(RoundEnd::Cancelled, api.now);
                        }
                    }
                    let Some(status) = changed_status(&copy, status) else { return };
                    if dies {
                        return self.restart_agent(api);
                    }
                    if status.phase == Phase::Refused
                        || status.growth.as_ref().is_some_and(|it| it.fault.is_some())
                    {
                        self.report(api);
                    }
                    api.update(&copy.meta.unchanged(), |it| it["status"] = json!(status)).ok();
                    return;
                }
            };
            if api.verbose {
                println!("{}: {name} {step:?}, dies: {dies}", self.name);
            }
            if matches!(step, Step::Erase | Step::Trash { .. })
                && let Some(stored) =
                    self.disk.get(&at.name).filter(|it| it.found.state != Stored::Erasing)
                // For the other copies, the check that no write is lost has the last word.
                && !stored.found.is_out_of_sight()
            {
                match stored.found.is_snapshot() {
                    // The agent died while it made the directory, so nothing was copied into it.
                    true if stored.found.state == Stored::Creating => {}
                    true => oracle.instants.agent_erases(&api.truth, &at.name),
                    false => oracle.agent_deletes(&api.truth, &at.name, stored.data.as_ref()),
                }
                self.deleted.insert(at.name.volume());
            }
            match step {
                Step::ReadPv => findings.pv = Some(api.truth.pv(&at.name.volume()).cloned()),
                Step::StartRound { last } => {
                    self.fills.entry(at.name.clone()).or_default().start(&copy, last, api.now);
                }
                Step::StartInstantRound { may_pause } => {
                    self.fills
                        .entry(at.name.clone())
                        .or_default()
                        .start_instant(&copy, may_pause, api.now);
                }
                Step::ReadProof => {
                    let ErasedFor { content, successor } =
                        copy.spec.erased_for.clone().unwrap_or_default();
                    findings.proof = Some(Proof {
                        content: content.and_then(|it| api.truth.content(&it)).cloned(),
                        successor: successor
                            .and_then(|it| api.truth.snapshot_copy(&it.into()))
                            .cloned(),
                    });
                }
                Step::StopRound => {
                    self.fills.get_mut(&at.name).unwrap().end(RoundEnd::Cancelled, api.now)
                }
                _ => findings.failure = self.take_step(&copy, step, dies, &mut findings).err(),
            }
            self.probe();
            self.inventory.end_reservation(&at);
            if dies {
                return self.restart_agent(api);
            }
        }
        panic!("volume {name} does not settle");
    }

    /// Nobody damages this disk, so each record has its data, and there is no other data.
    fn look_up(&self, copy: &VolumeCopy, now: Timestamp) -> Lookup {
        if let Some(hang) = &self.inventory.paths[PATH].hang {
            return Lookup::NotAnswering(hang.clone());
        }
        let probed = self.inventory.probed_path(PATH).unwrap();
        if let Err(obstacle) = probed.check_opened(copy, self.open()) {
            return obstacle;
        }
        let marker = self.markers.get(&copy.name).filter(|(_, expires)| now < *expires);
        let answers = Answers {
            has_data: Some(true),
            has_unclaimed_data: Some(false),
            is_directory_unclaimed: Some(false),
            has_files: Some(self.disk.get(&copy.name).is_some_and(|it| it.found.mounted_once)),
            recorded_owner: Some(None),
            record_names: Some(RecordNames {
                readable: self.disk.keys().cloned().collect(),
                damaged_and_unlocated: Vec::new(),
            }),
            marker: Some(marker.map(|(record, _)| record.clone())),
        };
        match self.inventory.look_up(copy, self.disk.get(&copy.name).map(|it| &it.found), &answers)
        {
            Looking::Known(lookup) => lookup,
            Looking::Ask(question) => panic!("{question:?} is asked again"),
        }
    }

    /// Returns the copy of a volume, if the agent lets a new pod mount it.
    pub fn mount(&mut self, volume: &VolumeName, now: Timestamp) -> Option<CopyName> {
        let (name, _) = self.inventory.locate(volume)?;
        let (is_hung, is_read_only) = (self.is(Sickness::Hung), self.is(Sickness::ReadOnly));
        let stored = self.disk.get_mut(name.as_str()).filter(|_| !self.disk_is_away && !is_hung)?;
        // The first mount has to write to the record.
        if stored.found.state != Stored::Ready || (is_read_only && !stored.found.mounted_once) {
            return None;
        }
        let (sizes, mut attempt) = ((stored.found.usable, stored.found.manifest.volume.size), None);
        loop {
            attempt = Some(match self.inventory.next_mount_step(name, sizes, attempt, now) {
                MountStep::Mount => return Some(name.clone()),
                MountStep::Refuse(_) => return None,
                MountStep::Grow if is_read_only => GrowthAttempt::Failed,
                MountStep::Grow if stored.grow(Bytes::ZERO) => GrowthAttempt::Grown,
                MountStep::Grow => GrowthAttempt::NeedsUnmount,
            });
        }
    }
}
