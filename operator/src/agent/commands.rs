//! Carries out a person's requests: accept a new disk, purge a stray, mend damaged files.

use std::{sync::Arc, time::Duration};

use localpool_api::{CommandAnswer, NodeAction, NodeCommand};
use localpool_client::ApiError;
use localpool_plan::{
    agent::{CommandRefusal, CopyOnPath, Request, check_new_disk, check_purge},
    model::Timestamp,
};

use super::{
    Agent, Job, RETRY,
    disks::{Lane, Unfinished},
    erase::Erasure,
    long_jobs::{LongJob, Outcome},
};
use crate::queue::Again;

/// How long a purge whose long job was cancelled waits before it is checked and begun again.
const PAUSE_AFTER_CANCEL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error(transparent)]
    Command(#[from] CommandRefusal),
    #[error("{0} is not a configured path of this node")]
    UnknownPath(String),
    #[error("not everything could be repaired: {0}")]
    NotMended(String),
    #[error(transparent)]
    Unfinished(#[from] Unfinished),
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
    #[error(transparent)]
    Erase(#[from] Arc<localpool_disk::Error>),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// How far one go at a request has got.
enum CarriedOut {
    Wholly,
    /// It needs another go once this job has finished.
    UpTo(Arc<LongJob>),
}

impl Agent {
    /// Carries out the request with this ID, and has the answer reported once all of it is done.
    pub(super) async fn answer_request(self: &Arc<Self>, id: String) -> Result<Again, ApiError> {
        // Until then the agent does not know which copies have a PoolVolume.
        if !self.is_synced() {
            return Ok(RETRY);
        }
        let Some(request) = self.inventory.lock().unanswered(&id) else {
            return Ok(Again::WhenWoken);
        };
        let refusal = match self.run_request(&request).await {
            Err(Refusal::Api(error)) => return Err(error),
            outcome => outcome.err().map(|refusal| refusal.to_string()),
        };
        tracing::info!(id, path = request.path(), refusal, "answered a request");
        self.inventory.lock().answers.insert(id.clone(), CommandAnswer { id, refusal });
        self.queue.wake(Job::Report);
        Ok(Again::WhenWoken)
    }

    /// Waits for any long job without a thread. A request that was begun in time does not expire.
    async fn run_request(self: &Arc<Self>, request: &Request) -> Result<(), Refusal> {
        let mut has_begun = false;
        loop {
            let asked = request.clone();
            let carry_out = move |agent: &Self| {
                if !has_begun {
                    asked.check_expiry(Timestamp::now())?;
                }
                match asked {
                    Request::Command(command) => agent.run_command(&command),
                    Request::Repair(repair) => agent.mend(&repair).map(|()| CarriedOut::Wholly),
                }
            };
            let carried_out = match request.path() {
                Some(path) => self.on_disk(path, Lane::Call, carry_out).await??,
                None => self.blocking(carry_out).await.map_err(Unfinished::from)??,
            };
            let CarriedOut::UpTo(job) = carried_out else { return Ok(()) };
            has_begun = true;
            let disk = self.disks.of(&job.copy.path);
            let outcome = tokio::select! {
                () = disk.hangs() => return Err(Unfinished::Hung(job.copy.path.clone()).into()),
                outcome = job.ended() => outcome,
            };
            match outcome {
                Outcome::Finished => {}
                Outcome::Cancelled => tokio::time::sleep(PAUSE_AFTER_CANCEL).await,
                Outcome::Failed(error) => return Err(error.into()),
            }
        }
    }

    fn run_command(&self, command: &NodeCommand) -> Result<CarriedOut, Refusal> {
        self.probe(&command.path);
        self.inventory.lock().check_disk(command)?;
        let carried_out = match command.action {
            NodeAction::Accept => self.accept(command).map(|()| CarriedOut::Wholly)?,
            NodeAction::Purge => self.purge(command)?,
        };
        self.probe(&command.path);
        Ok(carried_out)
    }

    /// Makes whichever disk is at the path the expected one. The old disk's volumes stay lost, and are
    /// never made again.
    fn accept(&self, command: &NodeCommand) -> Result<(), Refusal> {
        let path = &command.path;
        let _guard = self.path_locks.lock(path);
        self.inventory.lock().check_accept(path)?;
        let new = self.host.stamp(path, self.requires_mount(path))?;
        check_new_disk(command, new.as_str())?;
        self.host.remember(path, &new)?;
        self.inventory.lock().paths.remove(path);
        tracing::info!(path, old = command.disk, %new, "accepted a disk");
        Ok(())
    }

    /// Erases a stray, unless the API server shows that it is in use after all.
    fn purge(&self, command: &NodeCommand) -> Result<CarriedOut, Refusal> {
        let name = command.volume.clone().unwrap_or_default().into();
        let at = CopyOnPath::new(&command.path, &name);
        let _guard = self.lock_copy(&at);
        let path = self.open_path(&command.path, &command.disk)?;
        let Some(found) = self.reread(&path, &name)? else { return Ok(CarriedOut::Wholly) };
        check_purge(&self.node, &name, &found, &self.live_objects(&name)?)?;
        self.reindex(&path)?;
        if let Erasure::Underway(job) = self.erase(&path, &at)? {
            return Ok(CarriedOut::UpTo(job));
        }
        tracing::info!(volume = %name, path = at.path, "purged");
        self.reread(&path, &name)?;
        Ok(CarriedOut::Wholly)
    }
}
