//! Runs work that can take minutes, such as erasing, measuring or copying a tree.
//!
//! A long job belongs to one copy. It runs without that copy's lock, on threads of its disk that
//! nothing else uses, so it holds up no mount and no new volume. It must therefore write no record:
//! whoever starts it does that under the lock, before and after.
//!
//! Jobs are not stored. After a restart, whatever started one finds the same reason to start it
//! again: an erase goes on with the files that are left, because the record still says Erasing.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use localpool_disk::{Ending, Error, Progress};
use localpool_plan::agent::CopyOnPath;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use super::disks::{Disk, Lane};

const LOG_EVERY: Duration = Duration::from_secs(30);

/// A copy has at most one job of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Erase,
    Measure,
    /// One round of copying, at its source.
    Send,
    /// The same at its target.
    Receive,
}

impl Operation {
    /// Its name in the metrics and the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Erase => "erase",
            Self::Measure => "measure",
            Self::Send => "send",
            Self::Receive => "receive",
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Outcome {
    Finished,
    Cancelled,
    Failed(Arc<Error>),
}

pub(super) struct LongJob {
    pub copy: CopyOnPath,
    pub operation: Operation,
    pub progress: Progress,
    cancelled: CancellationToken,
    /// Set once its thread has returned.
    outcome: watch::Sender<Option<Outcome>>,
}

impl LongJob {
    /// Waits until the job's thread has returned. On a disk that hangs, that may be never.
    pub async fn ended(&self) -> Outcome {
        let mut outcome = self.outcome.subscribe();
        // The sender lives as long as `self`, so the wait cannot fail.
        let ended = outcome.wait_for(Option::is_some).await.ok();
        ended.and_then(|outcome| outcome.clone()).unwrap_or(Outcome::Cancelled)
    }

    /// Asks it to stop.
    pub fn cancel(&self) {
        self.progress.cancel();
        self.cancelled.cancel();
    }

    /// `None` until its thread has returned.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome.borrow().clone()
    }

    fn log(&self, what: &str) {
        let (entries, bytes) = (self.progress.entries(), self.progress.bytes());
        let (operation, CopyOnPath { path, name }) = (self.operation.name(), &self.copy);
        tracing::info!(volume = %name, path, operation, entries, bytes, "{what}");
    }

    async fn run(
        self: Arc<Self>,
        disk: Arc<Disk>,
        work: impl FnOnce(&Progress) -> Result<Ending, Error> + Send + 'static,
    ) -> Outcome {
        let thread = tokio::select! {
            biased;
            () = self.cancelled.cancelled() => return Outcome::Cancelled,
            thread = disk.take_thread(Lane::LongJob) => thread,
        };
        let job = self.clone();
        let mut running = tokio::task::spawn_blocking(move || thread.run(|| work(&job.progress)));
        let mut is_logged = false;
        let joined = loop {
            tokio::select! {
                () = self.cancelled.cancelled(), if !self.progress.is_cancelled() => self.progress.cancel(),
                joined = timeout(LOG_EVERY, &mut running) => match joined {
                    Ok(joined) => break joined,
                    Err(_) => {
                        self.log("a long job is under way");
                        is_logged = true;
                    }
                },
            }
        };
        if is_logged {
            self.log("a long job has ended");
        }
        let action = format!("{} volume {}", self.operation.name(), self.copy.name);
        match joined
            .unwrap_or_else(|error| Err(Error::Io { action, source: io::Error::other(error) }))
        {
            Ok(Ending::Finished) => Outcome::Finished,
            Ok(Ending::Cancelled) => Outcome::Cancelled,
            Err(error) => Outcome::Failed(Arc::new(error)),
        }
    }
}

/// What has become of a job.
pub(super) enum Polled {
    /// It waits for a thread or runs, perhaps after it was cancelled.
    Running(Arc<LongJob>),
    Ended(Outcome),
}

/// The jobs that run, and those whose outcome nobody has polled yet.
pub(super) struct LongJobs {
    runtime: Handle,
    shutdown: CancellationToken,
    jobs: Mutex<BTreeMap<(CopyOnPath, Operation), Arc<LongJob>>>,
}

impl LongJobs {
    /// `shutdown` cancels every job, and any that is started later.
    pub fn new(runtime: Handle, shutdown: CancellationToken) -> Self {
        Self { runtime, shutdown, jobs: Mutex::default() }
    }

    /// Starts `work` on a thread of `disk`, under its watchdog. If the copy has such a job running,
    /// that one is returned and nothing is started.
    ///
    /// `on_end` is called once the outcome can be polled, unless the agent is stopping.
    pub fn start(
        &self,
        copy: &CopyOnPath,
        operation: Operation,
        disk: Arc<Disk>,
        work: impl FnOnce(&Progress) -> Result<Ending, Error> + Send + 'static,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Arc<LongJob> {
        let (mut jobs, key) = (self.jobs.lock(), (copy.clone(), operation));
        if let Some(running) = jobs.get(&key).filter(|job| job.outcome().is_none()) {
            return running.clone();
        }
        let job = Arc::new(LongJob {
            copy: copy.clone(),
            operation,
            progress: Progress::default(),
            cancelled: self.shutdown.child_token(),
            outcome: watch::Sender::default(),
        });
        jobs.insert(key, job.clone());
        let (started, shutdown) = (job.clone(), self.shutdown.clone());
        self.runtime.spawn(async move {
            let outcome = started.clone().run(disk, work).await;
            started.outcome.send_replace(Some(outcome));
            if !shutdown.is_cancelled() {
                on_end();
            }
        });
        job
    }

    /// Looks at a copy's job. One that has ended is reported once, and then forgotten.
    pub fn poll(&self, copy: &CopyOnPath, operation: Operation) -> Option<Polled> {
        let (mut jobs, key) = (self.jobs.lock(), (copy.clone(), operation));
        let job = jobs.get(&key)?.clone();
        let Some(outcome) = job.outcome() else { return Some(Polled::Running(job)) };
        jobs.remove(&key);
        Some(Polled::Ended(outcome))
    }

    /// Asks a copy's job to stop, and returns it if it has yet to. One that has ended is forgotten.
    pub fn cancel(&self, copy: &CopyOnPath, operation: Operation) -> Option<Arc<LongJob>> {
        let Polled::Running(job) = self.poll(copy, operation)? else { return None };
        job.cancel();
        Some(job)
    }

    /// Cancels every job at once, for when the runtime may not get to pass a shutdown on to them.
    pub fn stop(&self) {
        self.shutdown.cancel();
        self.running().iter().for_each(|job| job.progress.cancel());
    }

    pub fn running(&self) -> Vec<Arc<LongJob>> {
        self.jobs.lock().values().filter(|job| job.outcome().is_none()).cloned().collect()
    }
}

#[cfg(test)]
mod tests;
