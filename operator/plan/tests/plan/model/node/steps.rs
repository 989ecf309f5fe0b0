//! What the agent's steps and its sweep do to the disk.

use std::{collections::BTreeSet, time::Duration};

use localpool_api::{Bytes, Cause, Reason, VolumeRecord};
use localpool_plan::{
    agent::*,
    model::{CopyName, VolumeCopy, after},
};

use super::{DISK_SIZE, Node, OnDisk, SNAPSHOT_SIZE, Sickness};
use crate::model::api::Api;

const MARKER_LIFETIME: Duration = Duration::from_secs(600);

impl Node {
    pub(super) fn take_step(
        &mut self,
        copy: &VolumeCopy,
        step: Step,
        halfway: bool,
        findings: &mut Findings,
    ) -> Result<(), Cause> {
        let (name, record) = (&copy.name, &copy.spec.volume);
        if matches!(step, Step::Create(_) | Step::CreateIncoming | Step::Grow(_)) {
            self.inventory.admit(name, record)?;
        }
        let is_used = self.disk.get(name).is_some_and(|it| it.found.mounted_once);
        let only_reads = step == Step::CheckDirectory
            || (is_used && matches!(step, Step::Fence | Step::Discard));
        if self.is(Sickness::ReadOnly) && !only_reads {
            let reason = match step {
                Step::Create(_) | Step::CreateIncoming => Reason::ProvisioningFailed,
                Step::Grow(_) => Reason::GrowthFailed,
                Step::Discard | Step::Trash { .. } | Step::Erase => Reason::DeleteFailed,
                Step::Adopt | Step::Untrash => Reason::DataMissing,
                Step::SetAside(_) => Reason::PathUnusable,
                _ => Reason::DiskReadOnly,
            };
            return Err(Cause::new(reason, "Read-only file system"));
        }
        if step == Step::Adopt {
            self.adopt(name, record.clone());
        }
        // Its rounds have admitted that much.
        if let (Step::MarkFilled(_), true) = (&step, copy.is_snapshot()) {
            self.disk.get_mut(name.as_str()).unwrap().found.manifest.volume.size = SNAPSHOT_SIZE;
        }
        let before = self.promised();
        if let Step::Create(access) = step {
            self.create(name, VolumeRecord { access, ..record.clone() }, halfway, Stored::Ready);
        }
        if step == Step::CreateIncoming {
            self.fills.remove(name);
            self.create(
                name,
                VolumeRecord { pv_uid: None, ..record.clone() },
                halfway,
                Stored::Filling,
            );
        }
        let Some(stored) = self.disk.get_mut(name.as_str()) else {
            return Err(Cause::new(Reason::DataMissing, "there is no directory to adopt"));
        };
        match step {
            Step::Create(_) | Step::CreateIncoming | Step::Adopt => {}
            Step::CheckDirectory => findings.holds_directory = true,
            Step::Record(manifest) => stored.found.manifest = *manifest,
            Step::Fence | Step::Discard if is_used => findings.used = true,
            Step::Fence => stored.set_state(Stored::Fenced),
            Step::Unfence => stored.set_state(Stored::Ready),
            Step::Untrash => {
                stored.set_state(Stored::Ready);
                stored.found.superseded = None;
                self.deleted.remove(&name.volume());
            }
            Step::Grow(size) => findings.needs_unmount = !stored.grow(size),
            Step::Trash { .. } | Step::Erase if !stored.mounts.is_empty() => {
                return Err(Cause::new(Reason::DeleteFailed, "it is mounted"));
            }
            Step::Trash { expires } => stored.set_state(Stored::Trashed { expires }),
            Step::Erase if halfway => stored.set_state(Stored::Erasing),
            // Files take a long job, which has ended by the next reconcile.
            Step::Erase if stored.data.is_some() && stored.found.state != Stored::Erasing => {
                stored.set_state(Stored::Erasing);
                findings.is_erase_job_running = true;
            }
            Step::Erase | Step::Discard => drop(self.disk.remove(name)),
            step => {
                self.move_steps += 1;
                let token = format!("{}-{}", self.name, self.move_steps);
                stored.take_move_step(step, token, findings)?;
            }
        }
        let capacity = self.inventory.spec().paths.first().and_then(|path| path.capacity);
        let limit = capacity.unwrap_or(DISK_SIZE).min(DISK_SIZE - self.used_by_others).max(before);
        assert!(self.promised() <= limit, "{} of {limit} are handed out", self.promised());
        Ok(())
    }

    fn create(&mut self, name: &CopyName, volume: VolumeRecord, halfway: bool, made: Stored) {
        let is_meant = |name: &&CopyName| {
            self.inventory.pool_volumes.get(name).is_some_and(|it| !it.is_snapshot())
        };
        let (taken, slots) =
            (self.disk.keys().filter(is_meant).count(), self.inventory.spec().slots);
        let has_slot = volume.snapshot.is_some()
            || self.disk.contains_key(name.as_str())
            || slots.is_none_or(|it| taken < it as usize);
        assert!(has_slot, "a volume is made with {taken} of {slots:?} slots taken");
        let found = Found {
            usable: volume.size,
            manifest: Manifest { volume, released: false },
            state: Stored::Creating,
            mounted_once: false,
            holds_directory: true,
            superseded: None,
            filled_from: None,
        };
        let fresh = OnDisk { found, data: None, mounts: BTreeSet::new(), occupied: Bytes::ZERO };
        let stored = self.disk.entry(name.clone()).or_insert(fresh);
        if !halfway && stored.found.state == Stored::Creating {
            self.markers.remove(name);
            stored.set_state(made);
        }
    }

    /// Records a directory that is there. It counts as used, and needs no room.
    fn adopt(&mut self, name: &CopyName, volume: VolumeRecord) {
        let Some(data) = self.foreign_directories.remove(&volume.directory.as_str().into()) else {
            return;
        };
        let found = Found {
            usable: volume.size,
            manifest: Manifest { volume, released: false },
            state: Stored::Ready,
            mounted_once: true,
            holds_directory: true,
            superseded: None,
            filled_from: None,
        };
        self.disk.insert(
            name.clone(),
            OnDisk { found, data, mounts: BTreeSet::new(), occupied: Bytes::ZERO },
        );
    }

    fn promised(&self) -> Bytes {
        self.disk.values().map(|stored| stored.found.manifest.volume.size).sum()
    }

    pub(super) fn sweep(&mut self, at: &CopyOnPath, api: &Api) {
        if self.inventory.disk_to_sweep(at).is_none() || self.is(Sickness::Hung) {
            return;
        }
        let (name, is_read_only) = (&at.name, self.is(Sickness::ReadOnly));
        let Some(entry) = self.inventory.entry_mut(at) else { return };
        let (truth, pv) = (&api.truth, api.truth.pv(&name.volume()));
        let successor =
            successor_to_read(&entry.found, pv).filter(|_| entry.found.superseded.is_some());
        let successor = successor.map(|(name, node)| LiveSuccessor {
            pool_volume: truth.copy(&name).cloned(),
            node: truth.node(&node).cloned(),
            pool_node: truth.pool_node(&node).cloned(),
        });
        let live = LiveObjects {
            pool_volume: truth.copy(name).or(truth.snapshot_copy(name)).cloned(),
            pv: pv.cloned(),
            successor,
        };
        match next_sweep_step(&self.name, name, entry, Some(&live), api.now) {
            SweepStep::ReadObjects | SweepStep::ReadSuccessor => {
                panic!("the objects are asked for again")
            }
            SweepStep::Leave | SweepStep::Wait(_) => {}
            SweepStep::ListAsOrphan => entry.undiscardable = true,
            SweepStep::Discard | SweepStep::Erase if is_read_only => {}
            step @ (SweepStep::Discard | SweepStep::Erase) => {
                let OnDisk { found, data, .. } = self.disk.remove(name).unwrap();
                let was_deleted = matches!(found.state, Stored::Trashed { .. } | Stored::Erasing);
                assert!(
                    was_deleted || found.is_uncommitted() || data.is_none(),
                    "an orphan's data is swept"
                );
                if step == SweepStep::Discard && found.is_whole() {
                    let expires = after(api.now, MARKER_LIFETIME);
                    self.markers.insert(name.clone(), (found.manifest.volume, expires));
                }
            }
        }
    }
}
