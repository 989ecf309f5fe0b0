//! Does the planner's steps for one volume, and reports the outcome.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{Backend, Cause, Intent, Phase, PoolVolumeStatus, Reason, VolumeRecord};
use localpool_client::ApiError;
use localpool_disk::{DiskId, Error, Fence, Growth, Store, unwatched};
use localpool_plan::{
    agent::{Lookup, Next, Progress, Step, next},
    effect::Effect,
    model::{Key, Kind, Pv, Timestamp, VolumeCopy},
};
use serde_json::json;

use super::{
    Agent, Job, RETRY,
    disks::{Lane, Unfinished, not_answering},
    records,
};
use crate::{metrics, queue::Again};

/// More steps than any intent needs, so that a disk which undoes them cannot hold a thread for ever.
const STEP_LIMIT: usize = 12;
const RETRY_FAULT: Again =
    Again::Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };

/// What a job's work on the disk has led to.
struct Tended {
    /// The status to write, and the PoolVolume that it answers.
    report: Option<(VolumeCopy, PoolVolumeStatus)>,
    failure: Option<Cause>,
    again: Again,
}

impl Agent {
    pub(super) async fn tend_on_disk(
        self: &Arc<Self>,
        path: String,
        name: String,
    ) -> Result<Again, ApiError> {
        if !self.has_heard() {
            return Ok(Again::After(Duration::from_millis(200)));
        }
        let (at, of) = (path.clone(), name.clone());
        let tended = match self.on_disk(&path, Lane::Job, move |it| it.tend(&at, &of)).await {
            Ok(tended) => tended?,
            Err(Unfinished::Hung(_)) => self.without_disk(&path, &name),
            Err(Unfinished::Stopped(_)) => return Ok(RETRY),
        };
        if let Some((volume, status)) = tended.report {
            if status.phase == Phase::Refused {
                // So that the controller's sums agree with the refusal when it reads it.
                self.report(true).await.ok();
            }
            if let Some(fault) = status.fault.as_ref().or(tended.failure.as_ref()) {
                tracing::warn!(volume = name, reason = %fault.reason, "{}", fault.message);
            }
            let write = Effect::set_status(&volume.meta, volume.status.as_ref(), &status);
            self.client.execute(&write).await?;
        }
        Ok(tended.again)
    }

    /// The PoolVolume of this name, if it is meant to be on this path.
    fn volume_at(&self, path: &str, name: &str) -> Option<VolumeCopy> {
        self.inventory.lock().volumes.get(name).filter(|it| it.spec.volume.path == path).cloned()
    }

    /// Answers for a volume whose disk hangs. It is woken again when the disk answers.
    fn without_disk(&self, path: &str, name: &str) -> Tended {
        let lookup = Lookup::NotAnswering(not_answering(path));
        let report = self.volume_at(path, name).and_then(|volume| {
            match next(&volume, &lookup, &Progress::default(), Timestamp::now()) {
                Next::Report(status) => Some((volume, status?)),
                Next::Do(_) => None,
            }
        });
        Tended { report, failure: None, again: Again::WhenWoken }
    }

    fn tend(&self, path: &str, name: &str) -> Result<Tended, ApiError> {
        let _guard = self.lock_volume(path, name);
        let again = self.sweep_stray(path, name)?;
        let Some(volume) = self.volume_at(path, name) else {
            return Ok(Tended { report: None, failure: None, again });
        };
        let mut progress = Progress::default();
        let status = self.converge(&volume, &mut progress)?;
        let again = match &progress.failure {
            // Room that appears is to be used within seconds.
            Some(failure) if failure.reason == Reason::NoRoom => {
                Again::After(Duration::from_secs(3))
            }
            Some(_) => RETRY_FAULT,
            None if progress.needs_unmount => RETRY_FAULT,
            None => again,
        };
        let report = status.map(|status| (volume, status));
        Ok(Tended { report, failure: progress.failure, again })
    }

    fn converge(
        &self,
        volume: &VolumeCopy,
        progress: &mut Progress,
    ) -> Result<Option<PoolVolumeStatus>, ApiError> {
        let (name, record) = (volume.meta.name(), &volume.spec.volume);
        let probed = (self.inventory.lock().paths.get(&record.path))
            .filter(|state| state.probes > 0)
            .map(|state| (state.disk.clone(), state.fault.clone(), state.write_failure.clone()));
        let Some((expected, path_fault, write_failure)) = probed else {
            // The first probe wakes this volume again.
            self.queue.wake(Job::Path(record.path.clone()));
            return Ok(None);
        };
        progress.write_failure = write_failure;
        // Only the path's probe can tell a damaged identity from a missing disk.
        let damage = path_fault.filter(|fault| fault.reason == Reason::IdentityDamaged);
        let store = self
            .host
            .open(&record.path, &DiskId::from(expected.clone().unwrap_or(record.disk.clone())));
        for _ in 0..STEP_LIMIT {
            let lookup = match &store {
                Err(error) => Lookup::Fault(damage.clone().unwrap_or_else(|| match error {
                    Error::Damaged { .. } => {
                        self.damage(&record.path, error, Reason::IdentityDamaged)
                    }
                    _ => records::cause(error, Reason::DiskMissing),
                })),
                Ok(_) if expected.as_ref().is_some_and(|disk| *disk != record.disk) => {
                    Lookup::Replaced
                }
                Ok(store) => self.look_up(store, volume, progress),
            };
            match (next(volume, &lookup, progress, Timestamp::now()), &store) {
                (Next::Report(status), _) => return Ok(status),
                (Next::Do(Step::ReadPv), store) => {
                    if let (Intent::Erase, Ok(store)) = (volume.spec.intent, store) {
                        // If the disk hangs, it must do so before the PV is read: somebody may take
                        // the deletion back meanwhile. The step itself reports any failure.
                        store.check_writable().ok();
                    }
                    progress.pv = Some(self.live_pv(name)?);
                }
                (Next::Do(step), Ok(store)) => {
                    progress.failure = self.step(store, name, record, &step, progress).err();
                }
                (Next::Do(_), Err(_)) => break,
            }
        }
        Err(ApiError::Unavailable(format!("volume {name} does not settle")))
    }

    pub(super) fn live_pv(&self, name: &str) -> Result<Option<Pv>, ApiError> {
        let key = Key::global(name);
        Ok(self.ask(self.client.get::<PersistentVolume>(Kind::Pv, &key))?.map(Pv::from))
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
        let not_held = |error: Error| match error {
            Error::Conflict { .. } => Cause::new(Reason::DirectoryTaken, error.to_string()),
            _ => records::cause(&error, Reason::DataMissing),
        };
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
            Step::Adopt => {
                store.adopt(records::new_volume(name, record)).map(drop).map_err(not_held)
            }
            Step::Hold => store
                .check_directory_is_own(name)
                .or_else(|_| {
                    // A PV that stood in the way may have gone since the gate last heard of it.
                    self.reindex(store, &record.path, &record.disk)?;
                    store.check_directory_is_own(name)
                })
                .map(|()| progress.holds_directory = true)
                .map_err(not_held),
            Step::Record(manifest) => {
                store.set_manifest(name, json!(manifest)).map_err(failed(Reason::PathUnusable))
            }
            Step::Fence => store
                .fence(name)
                .map(|fence| progress.used = fence == Fence::Used)
                .map_err(failed(Reason::PathUnusable)),
            Step::Unfence => store.unfence(name).map_err(failed(Reason::PathUnusable)),
            Step::Untrash => store.untrash(name, &record.directory).map_err(not_held),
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
        if outcome.as_ref().is_err_and(|it| !is_refusal(it)) && *step == Step::Create {
            // So that the refusal reaches the controller with the news that the path takes no writes.
            self.try_a_write(store, &record.path);
        }
        if outcome.is_ok()
            && !progress.needs_unmount
            && !matches!(step, Step::Record(_) | Step::Hold)
        {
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
        let disk = self.disks.of(&record.path);
        let allocating =
            (record.backend == Backend::Image).then(|| unwatched(|| disk.allocation.write()));
        if allocating.is_some() || !disk.allocation.is_locked_exclusive() {
            self.read_space(store, &record.path)
                .map_err(|error| records::cause(&error, Reason::PathUnusable))?;
        }
        self.inventory.lock().admit(name, record, Timestamp::now())?;
        let outcome = work();
        // The record takes over from the reservation. If it cannot be read, the next step says so.
        self.reread(store, &record.path, &record.disk, name).ok();
        self.inventory.lock().underway.remove(&(record.path.clone(), name.into()));
        outcome
    }

    pub(super) fn erase(&self, store: &Store, name: &str) -> Result<(), Error> {
        self.measurer.abandon(name);
        store.erase(name)
    }
}
