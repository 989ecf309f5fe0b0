//! Does the planner's steps for one volume, and reports the outcome.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{Backend, Cause, Phase, PoolVolumeStatus, Reason, VolumeRecord};
use localpool_disk::{DiskId, Error, Fence, Growth, Store};
use localpool_plan::{
    Kind, Timestamp,
    agent::{Lookup, Next, Progress, Step, Stored, next},
    view::{Pv, Volume},
};
use serde_json::json;

use super::{Agent, Job, records};
use crate::{client::ApiError, metrics, queue::Again};

/// More steps than any intent needs, so that a disk which undoes them cannot hold a thread for ever.
const STEP_LIMIT: usize = 12;
const RETRY_FAULT: Again =
    Again::Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };

impl Agent {
    pub(super) fn tend(&self, name: &str) -> Result<Again, ApiError> {
        if !self.has_heard() {
            return Ok(Again::After(Duration::from_millis(200)));
        }
        let guard = self.volume_locks.lock(name);
        let again = self.sweep_strays(name)?;
        let Some(volume) = self.inventory.lock().volumes.get(name).cloned() else {
            return Ok(again);
        };
        let mut progress = Progress::default();
        let status = self.converge(&volume, &mut progress)?;
        drop(guard);

        if let Some(status) = status {
            if status.phase == Phase::Refused {
                // So that the controller's sums agree with the refusal when it reads it.
                self.report(true).ok();
            }
            if let Some(fault) = status.fault.as_ref().or(progress.failure.as_ref()) {
                tracing::warn!(volume = name, reason = %fault.reason, "{}", fault.message);
            }
            self.runtime.block_on(self.client.set(
                &volume.meta.unchanged(),
                "status",
                &json!(status),
            ))?;
        }
        Ok(match progress.failure {
            // Room that appears is to be used within seconds.
            Some(failure) if failure.reason == Reason::NoRoom => {
                Again::After(Duration::from_secs(3))
            }
            Some(_) => RETRY_FAULT,
            None if progress.needs_unmount => RETRY_FAULT,
            None => again,
        })
    }

    fn converge(
        &self,
        volume: &Volume,
        progress: &mut Progress,
    ) -> Result<Option<PoolVolumeStatus>, ApiError> {
        let (name, record) = (volume.meta.name(), &volume.spec.volume);
        let expected = self
            .inventory
            .lock()
            .paths
            .get(&record.path)
            .filter(|s| s.probes > 0)
            .map(|s| s.disk.clone());
        let Some(expected) = expected else {
            // The first probe wakes this volume again.
            self.queue.wake(Job::Path(record.path.clone()));
            return Ok(None);
        };
        let store = self
            .host
            .open(&record.path, &DiskId::from(expected.clone().unwrap_or(record.disk.clone())));
        for _ in 0..STEP_LIMIT {
            let lookup = match &store {
                Err(error) => Lookup::Fault(records::cause(error, Reason::DiskMissing)),
                Ok(_) if expected.as_ref().is_some_and(|disk| *disk != record.disk) => {
                    Lookup::Replaced
                }
                Ok(store) => self.look_up(store, volume, progress),
            };
            match (next(volume, &lookup, progress, Timestamp::now()), &store) {
                (Next::Report(status), _) => return Ok(status),
                (Next::Do(Step::ReadPv), _) => progress.pv = Some(self.live_pv(name)?),
                (Next::Do(step), Ok(store)) => {
                    progress.failure = self.step(store, name, record, &step, progress).err();
                }
                (Next::Do(_), Err(_)) => break,
            }
        }
        Err(ApiError::Unavailable(format!("volume {name} does not settle")))
    }

    fn look_up(&self, store: &Store, volume: &Volume, progress: &mut Progress) -> Lookup {
        let (name, record) = (volume.meta.name(), &volume.spec.volume);
        let found = match self.reread(store, &record.path, &record.disk, name) {
            Ok(Some(found)) => found,
            Ok(None) => return Lookup::Absent,
            Err(error) => return Lookup::Fault(records::cause(&error, Reason::RecordUnreadable)),
        };
        let entry = |inventory: &localpool_plan::agent::Inventory| {
            Some(inventory.paths.get(&record.path)?.entries.get(name)?.occupied)
        };
        progress.occupied = entry(&self.inventory.lock()).unwrap_or_default();
        let location = found.manifest.volume.location();
        let present =
            || self.host.local_path(&location).is_ok_and(|local| local.symlink_metadata().is_ok());
        match matches!(found.state, Stored::Ready | Stored::Fenced) && !present() {
            true => Lookup::Hollow(Box::new(found)),
            false => Lookup::Found(Box::new(found)),
        }
    }

    pub(super) fn live_pv(&self, name: &str) -> Result<Option<Pv>, ApiError> {
        let key = localpool_plan::view::Key::global(name);
        Ok(self
            .runtime
            .block_on(self.client.get::<PersistentVolume>(Kind::Pv, &key))?
            .map(Pv::from))
    }

    fn step(
        &self,
        store: &Store,
        name: &str,
        record: &VolumeRecord,
        step: &Step,
        progress: &mut Progress,
    ) -> Result<(), Cause> {
        let failed = |reason| move |error: Error| records::cause(&error, reason);
        let begun = Instant::now();
        let outcome = match step {
            Step::ReadPv => Ok(()),
            Step::Create => self.with_room(store, name, record, || {
                store
                    .create(records::new_volume(name, record))
                    .map(drop)
                    .map_err(failed(Reason::ProvisioningFailed))
            }),
            Step::Grow(size) => self.with_room(store, name, record, || {
                let growth = store.grow(name, size.0).map_err(failed(Reason::GrowthFailed))?;
                progress.needs_unmount = growth == Growth::NeedsUnmount;
                Ok(())
            }),
            Step::Adopt => store
                .adopt(records::new_volume(name, record))
                .map(drop)
                .map_err(failed(Reason::DataMissing)),
            Step::Record(manifest) => {
                store.set_manifest(name, json!(manifest)).map_err(failed(Reason::PathUnusable))
            }
            Step::Fence => store
                .fence(name)
                .map(|fence| progress.used = fence == Fence::Used)
                .map_err(failed(Reason::PathUnusable)),
            Step::Unfence => store.unfence(name).map_err(failed(Reason::PathUnusable)),
            Step::Untrash => store.untrash(name).map_err(failed(Reason::DataMissing)),
            Step::Discard => match store.discard(name) {
                Err(Error::Used { .. }) => {
                    progress.used = true;
                    Ok(())
                }
                other => other.map_err(failed(Reason::DeleteFailed)),
            },
            Step::Trash { expires } => store
                .trash(name, expires.as_second().unsigned_abs())
                .map_err(failed(Reason::DeleteFailed)),
            Step::Erase => self.erase(store, name).map_err(failed(Reason::DeleteFailed)),
        };
        let is_refusal = |cause: &Cause| matches!(cause.reason, Reason::NoRoom | Reason::NoSlot);
        metrics::count_operation(
            step.name(),
            begun,
            outcome.as_ref().is_err_and(|it| !is_refusal(it)),
        );
        if outcome.is_ok() && !progress.needs_unmount && !matches!(step, Step::Record(_)) {
            tracing::info!(volume = name, location = record.location(), ?step, "done");
        }
        outcome
    }

    /// Runs `work` with the volume's room reserved, against free space as it is this moment.
    fn with_room(
        &self,
        store: &Store,
        name: &str,
        record: &VolumeRecord,
        work: impl FnOnce() -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let allocating = (record.backend == Backend::Image).then(|| self.allocation.write());
        if allocating.is_some() || !self.allocation.is_locked_exclusive() {
            self.read_space(store, &record.path)
                .map_err(|error| records::cause(&error, Reason::PathUnusable))?;
        }
        self.inventory.lock().admit(name, record, Timestamp::now())?;
        let outcome = work();
        // The record takes over from the reservation. If it cannot be read, the next step says so.
        self.reread(store, &record.path, &record.disk, name).ok();
        self.inventory.lock().underway.remove(name);
        outcome
    }

    pub(super) fn erase(&self, store: &Store, name: &str) -> Result<(), Error> {
        self.measurer.abandon(name);
        let protected: Vec<PathBuf> = {
            let inventory = self.inventory.lock();
            let wanted = inventory.spec().paths.iter().map(|wanted| &wanted.path);
            wanted.chain(inventory.paths.keys()).map(PathBuf::from).collect()
        };
        store.erase(name, &protected)
    }
}
