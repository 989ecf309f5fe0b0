//! Each filesystem's own threads and locks, and noticing one that has stopped answering.
//!
//! A call to a hung disk cannot be interrupted, and keeps its thread. So a filesystem gets a fixed
//! number of threads, whoever waits for one waits without a thread, and callers stop waiting once
//! the disk counts as hung.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use localpool_api::{Cause, Reason};
use localpool_disk::Watchdog;
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task::JoinError,
};

use super::{Agent, Job};
use crate::queue::Again;

/// A disk is hung once a call to it has got no further for this long.
const PATIENCE: Duration = Duration::from_secs(20);
const CHECK_EVERY: Duration = Duration::from_millis(500);
const JOB_THREADS: usize = 16;
const LONG_JOB_THREADS: usize = 16;
const CALL_THREADS: usize = 8;

pub(super) struct Disk {
    pub watchdog: Watchdog,
    /// Held for writing while an Image takes its space, when free bytes and records disagree.
    pub allocation: RwLock<()>,
    job_threads: Arc<Semaphore>,
    long_job_threads: Arc<Semaphore>,
    call_threads: Arc<Semaphore>,
    is_hung: watch::Sender<bool>,
}

impl Default for Disk {
    fn default() -> Self {
        Self {
            watchdog: Watchdog::default(),
            allocation: RwLock::default(),
            job_threads: Arc::new(Semaphore::new(JOB_THREADS)),
            long_job_threads: Arc::new(Semaphore::new(LONG_JOB_THREADS)),
            call_threads: Arc::new(Semaphore::new(CALL_THREADS)),
            is_hung: watch::Sender::default(),
        }
    }
}

impl Disk {
    pub fn is_hung(&self) -> bool {
        *self.is_hung.borrow()
    }

    /// Returns once the disk counts as hung.
    pub async fn hangs(&self) {
        // The sender lives as long as `self`, so this cannot fail.
        self.is_hung.subscribe().wait_for(|is_hung| *is_hung).await.ok();
    }

    /// Waits until one of the lane's threads is free.
    pub async fn take_thread(self: &Arc<Self>, lane: Lane) -> DiskThread {
        let threads = match lane {
            Lane::Job => &self.job_threads,
            Lane::LongJob => &self.long_job_threads,
            Lane::Call => &self.call_threads,
        };
        // The semaphore is never closed.
        DiskThread { disk: self.clone(), _permit: threads.clone().acquire_owned().await.ok() }
    }
}

/// The right to block one thread on a disk.
pub(super) struct DiskThread {
    disk: Arc<Disk>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl DiskThread {
    /// Runs `work` on this thread, under the disk's watchdog.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.disk.watchdog.watch(work)
    }
}

/// Which of a disk's threads do a piece of work. A burst of new volumes must not delay a mount.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    /// The agent's own jobs.
    Job,
    /// Work that can take minutes.
    LongJob,
    /// Somebody waits for the answer: kubelet, a scrape or a person.
    Call,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unfinished {
    #[error("{}", not_answering(.0).message)]
    Hung(String),
    #[error("the work was cut short: {0}")]
    Stopped(#[from] JoinError),
}

pub(super) fn not_answering(path: &str) -> Cause {
    let message = format!(
        "{path} is not answering: a call to its disk has not returned for {} s; check the disk, or \
         if its filesystem is frozen, run `fsfreeze --unfreeze` on its mount point",
        PATIENCE.as_secs()
    );
    Cause::new(Reason::DiskNotAnswering, message)
}

/// The disk of each path. A path has one to itself until its filesystem is known.
#[derive(Default)]
pub(super) struct Disks {
    by_path: Mutex<BTreeMap<String, Assignment>>,
}

#[derive(Default)]
struct Assignment {
    filesystem: Option<String>,
    disk: Arc<Disk>,
}

impl Disks {
    pub fn of(&self, path: &str) -> Arc<Disk> {
        self.by_path.lock().entry(path.into()).or_default().disk.clone()
    }

    /// Has a path share its disk with the other paths on `filesystem`.
    pub fn assign(&self, path: &str, filesystem: Option<&str>) {
        let mut by_path = self.by_path.lock();
        if by_path.get(path).is_some_and(|known| known.filesystem.as_deref() == filesystem) {
            return;
        }
        let shares =
            |other: &&Assignment| filesystem.is_some() && other.filesystem.as_deref() == filesystem;
        let shared = by_path.values().find(shares).map(|other| other.disk.clone());
        let assignment = by_path.entry(path.into()).or_default();
        match shared {
            Some(disk) => assignment.disk = disk,
            // It leaves a disk that others may be on. Otherwise it keeps its own, with the calls under way.
            None if assignment.filesystem.is_some() => assignment.disk = Arc::default(),
            None => {}
        }
        assignment.filesystem = filesystem.map(Into::into);
    }

    pub fn remove(&self, path: &str) {
        self.by_path.lock().remove(path);
    }

    fn all(&self) -> Vec<(String, Arc<Disk>)> {
        self.by_path.lock().iter().map(|(path, it)| (path.clone(), it.disk.clone())).collect()
    }
}

impl Agent {
    /// Runs `work` on a thread of the path's disk. If the disk hangs first, this returns, and work
    /// that has begun goes on whenever the disk lets it.
    pub(super) async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        path: &str,
        lane: Lane,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Unfinished> {
        let disk = self.disks.of(path);
        let run = async {
            let thread = disk.take_thread(lane).await;
            self.blocking(move |agent| thread.run(|| work(agent))).await
        };
        tokio::select! {
            biased;
            () = disk.hangs() => Err(Unfinished::Hung(path.into())),
            outcome = run => Ok(outcome?),
        }
    }

    /// Marks the disks that hang, and those that answer again. It touches none of them.
    pub(super) fn check_disks(&self) -> Again {
        for (path, disk) in self.disks.all() {
            let is_hung = disk.watchdog.longest_wait() >= PATIENCE;
            let mut inventory = self.inventory.lock();
            let was_hung = inventory.paths.get(&path).is_some_and(|state| state.hang.is_some());
            if is_hung != was_hung {
                let hang = is_hung.then(|| not_answering(&path));
                match &hang {
                    Some(hang) => tracing::warn!(path, reason = %hang.reason, "{}", hang.message),
                    None => tracing::info!(path, "the disk answers again"),
                }
                inventory.paths.entry(path.clone()).or_default().hang = hang;
                self.wake_copies_at(&inventory, &path);
                self.queue.wake_in(Duration::ZERO, [Job::Report, Job::Path(path)]);
            }
            disk.is_hung.send_if_modified(|known| std::mem::replace(known, is_hung) != is_hung);
        }
        Again::After(CHECK_EVERY)
    }
}
