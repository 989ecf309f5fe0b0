//! Erases a copy, once a PV, the end of its time in the trash or a person has called for that.
//!
//! The callers check that under the copy's lock, and the record turns to Erasing right after. A small
//! copy goes at once. A large one is emptied by a long job, whose end has the copy reconciled again.
//! So the checks are made once more before the directory and the record go, as after a restart.

use std::{sync::Arc, time::Duration};

use localpool_disk::{Ending, Error, Progress};
use localpool_plan::agent::CopyOnPath;

use super::{
    Agent, Job,
    long_jobs::{LongJob, Operation, Outcome, Polled},
    records::OpenPath,
};

/// How long files are erased under the copy's lock, before the rest is left to a long job. In the
/// tests, any file is.
const QUICK_ERASE: Duration = Duration::from_millis(if cfg!(test) { 0 } else { 250 });

pub(super) enum Erasure {
    Gone,
    Underway(Arc<LongJob>),
}

impl Agent {
    /// Takes the erasing of a copy further, or reports how its long job has failed. The caller holds
    /// the copy's lock.
    pub(super) fn erase(&self, path: &OpenPath, at: &CopyOnPath) -> Result<Erasure, Arc<Error>> {
        match self.long_jobs.poll(at, Operation::Erase) {
            Some(Polled::Running(job)) => return Ok(Erasure::Underway(job)),
            Some(Polled::Ended(Outcome::Failed(error))) => return Err(error),
            Some(Polled::Ended(Outcome::Finished | Outcome::Cancelled)) | None => {}
        }
        self.long_jobs.cancel(at, Operation::Measure);
        self.end_transfers(at)?;
        let quick = Progress::cancelled_after(QUICK_ERASE);
        if path.store.erase_until_cancelled(at.name.as_str(), &quick)? == Ending::Finished {
            return Ok(Erasure::Gone);
        }
        self.reread(path, &at.name)?;
        tracing::info!(volume = %at.name, path = at.path, "erasing the rest as a long job");
        let (host, disk, copy) = (self.host.clone(), path.disk.clone(), at.clone());
        let empty = move |progress: &Progress| {
            host.open(&copy.path, &disk.into())?.empty(copy.name.as_str(), progress)
        };
        let (queue, reconcile) = (self.queue.clone(), Job::Volume(at.clone()));
        let (disk, on_end) = (self.disks.of(&at.path), move || queue.wake(reconcile));
        Ok(Erasure::Underway(self.long_jobs.start(at, Operation::Erase, disk, empty, on_end)))
    }

    /// Cancels a copy's erase job and waits for it, so that the record can be removed or replaced.
    /// The caller holds the copy's lock.
    pub(super) fn stop_erasing(&self, at: &CopyOnPath) {
        if let Some(job) = self.long_jobs.cancel(at, Operation::Erase) {
            self.wait_for(job.ended());
        }
    }
}
