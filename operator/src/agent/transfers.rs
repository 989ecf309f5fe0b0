//! The jobs that read or fill this node's copies, and how they are ended.

use std::{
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

/// For each source and each of its readers, the job that has read it last. On one filesystem that is
/// the target's own job.
#[derive(Default)]
pub(super) struct Transfers(Mutex<Vec<(CopyOnPath, Request, Weak<LongJob>)>>);

impl Transfers {
    /// The caller holds the source's lock.
    pub fn note_reader(&self, source: &CopyOnPath, request: Request, job: &Arc<LongJob>) {
        let mut readers = self.0.lock();
        readers.retain(|(_, _, job)| job.upgrade().is_some_and(|job| job.outcome().is_none()));
        readers.push((source.clone(), request, Arc::downgrade(job)));
    }

    fn readers(&self, source: &CopyOnPath) -> Vec<(Request, Arc<LongJob>)> {
        let readers = self.0.lock();
        let own = readers.iter().filter(|(read, _, _)| read == source);
        own.filter_map(|(_, request, job)| Some((request.clone(), job.upgrade()?))).collect()
    }
}

impl Agent {
    /// Ends whatever reads or fills a copy, so that it can be moved, grown or erased. The caller
    /// holds the copy's lock.
    pub(super) fn end_transfers(&self, at: &CopyOnPath) -> Result<(), Error> {
        self.stop_job(at, Operation::Receive)?;
        self.transfers.readers(at).iter().try_for_each(|(_, job)| self.stop(job))
    }

    /// Cancels the jobs that read a copy for somebody who no longer may. It touches no disk.
    pub(super) fn revoke_readers(&self, at: &CopyOnPath) {
        for (request, job) in self.transfers.readers(at) {
            if self.check_request(&request).is_err() {
                job.cancel();
            }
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
