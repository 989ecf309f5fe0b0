//! The jobs that read or fill this node's copies for a move, and how they are ended.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use localpool_disk::Error;
use localpool_plan::agent::CopyOnPath;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{
    Agent,
    long_jobs::{LongJob, Operation},
    transport::Request,
};

/// How long a job gets to stop, before the step that needs that fails and is tried again.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// For each source, the job that has read it last, and for whom. On one filesystem that is the
/// target's own job.
#[derive(Default)]
pub(super) struct Transfers(Mutex<BTreeMap<CopyOnPath, (Request, Weak<LongJob>)>>);

impl Transfers {
    /// The caller holds the source's lock.
    pub fn note_reader(&self, source: &CopyOnPath, request: Request, job: &Arc<LongJob>) {
        let mut readers = self.0.lock();
        readers.retain(|_, (_, job)| job.strong_count() > 0);
        readers.insert(source.clone(), (request, Arc::downgrade(job)));
    }

    fn reader(&self, source: &CopyOnPath) -> Option<(Request, Arc<LongJob>)> {
        let readers = self.0.lock();
        let (request, job) = readers.get(source)?;
        Some((request.clone(), job.upgrade()?))
    }
}

impl Agent {
    /// Ends whatever reads or fills a copy, so that it can be moved, grown or erased. The caller
    /// holds the copy's lock.
    pub(super) fn end_transfers(&self, at: &CopyOnPath) -> Result<(), Error> {
        self.stop_job(at, Operation::Receive)?;
        self.stop_job(at, Operation::Send)?;
        self.transfers.reader(at).map_or(Ok(()), |(_, job)| self.stop(&job))
    }

    /// Cancels a job that reads a copy for somebody who no longer may. It touches no disk.
    pub(super) fn revoke_reader(&self, at: &CopyOnPath) {
        if let Some((request, job)) = self.transfers.reader(at)
            && self.check_request(&request).is_err()
        {
            job.cancel();
        }
    }

    /// Cancels a copy's job of this kind, and waits for it.
    pub(super) fn stop_job(&self, at: &CopyOnPath, operation: Operation) -> Result<(), Error> {
        self.long_jobs.cancel(at, operation).map_or(Ok(()), |job| self.stop(&job))
    }

    fn stop(&self, job: &LongJob) -> Result<(), Error> {
        job.cancel();
        let ended = self.wait_for(async { timeout(STOP_PATIENCE, job.ended()).await });
        ended.map(drop).map_err(|_| Error::InUse {
            name: job.copy.name.to_string(),
            why: format!("a round of copying has not stopped in {} s", STOP_PATIENCE.as_secs()),
        })
    }
}
