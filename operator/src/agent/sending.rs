//! Serves this node's copies to the copies that are filled from them. Each round is a long job.

use std::{os::unix::net::UnixStream, sync::Arc, time::Duration};

use localpool_api::{NodeName, TransferEndpoint};
use localpool_client::ApiError;
use localpool_disk::{PauseLimit, Progress};
use localpool_plan::{
    agent::{CopyOnPath, ReadRefusal, pause_limit},
    model::{Key, Kind, VolumeCopy},
};

use super::{
    Agent, convert,
    disks::{Lane, Unfinished},
    locks::Guard,
    long_jobs::{LongJob, Operation, Outcome},
    transport::{Request, Source},
};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum SendError {
    #[error(transparent)]
    Refused(#[from] ReadRefusal),
    #[error("{0} is busy with another operation")]
    Busy(String),
    #[error(transparent)]
    Unfinished(#[from] Unfinished),
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
}

impl Source for Arc<Agent> {
    fn sends_to(&self, node: &NodeName) -> bool {
        self.inventory.lock().sends_to(node)
    }

    async fn read_key(&self, node: &NodeName) -> Result<Option<String>, String> {
        let endpoint = self.live_endpoint(node).await.map_err(|error| error.to_string())?;
        Ok(endpoint.map(|endpoint| endpoint.public_key))
    }

    async fn send(
        &self,
        request: Request,
        socket: UnixStream,
    ) -> Result<impl Future<Output = ()> + Send, String> {
        let job = self.start_sending(request, socket).await.map_err(|error| error.to_string())?;
        Ok(async move { drop(job.ended().await) })
    }
}

impl Agent {
    /// Reads from the API server how another node's agent is reached.
    pub(super) async fn live_endpoint(
        &self,
        node: &NodeName,
    ) -> Result<Option<TransferEndpoint>, ApiError> {
        let key = Key::global(node.as_str());
        let pool_node = self.client.get::<localpool_api::PoolNode>(Kind::PoolNode, &key).await?;
        Ok(pool_node.and_then(|it| it.status?.transfer))
    }

    /// Gives the PoolVolume of the copy that `request` asks for, if it may be read.
    pub(super) fn check_request(&self, request: &Request) -> Result<VolumeCopy, ReadRefusal> {
        let (copy, reader) = (request.copy.as_str().into(), request.reader.as_str().into());
        self.inventory.lock().check_reader(&copy, &request.node, &reader).cloned()
    }

    /// Locks the copy that `request` asks for, if it may be read. No transfer begins without that
    /// lock, so whoever holds it can end them all.
    pub(super) fn lock_source(
        &self,
        request: &Request,
    ) -> Result<(Guard<'_>, VolumeCopy), SendError> {
        let at = CopyOnPath::of(&self.check_request(request)?);
        let guard = self.lock_copy_within(&at, LOCK_PATIENCE);
        Ok((
            guard.ok_or_else(|| SendError::Busy(request.copy.clone()))?,
            self.check_request(request)?,
        ))
    }

    /// Serves one round on `socket`, in place of any that the target has given up.
    pub(super) async fn start_sending(
        self: &Arc<Self>,
        request: Request,
        socket: UnixStream,
    ) -> Result<Arc<LongJob>, SendError> {
        let path = self.check_request(&request)?.spec.volume.path;
        let start = move |agent: &Self| agent.start_send_job(request, socket);
        let (agent, job) = (self.clone(), self.on_disk(&path, Lane::Job, start).await??);
        let watched = job.clone();
        tokio::spawn(async move {
            // The target reports a failure. Stopping its own round causes one here, too.
            if let Outcome::Failed(error) = watched.ended().await {
                tracing::info!(volume = %watched.copy.name, %error, "a round was not sent in full");
            }
            agent.long_jobs.poll(&watched.copy, Operation::Send);
        });
        Ok(job)
    }

    fn start_send_job(
        &self,
        request: Request,
        socket: UnixStream,
    ) -> Result<Arc<LongJob>, SendError> {
        let (_guard, copy) = self.lock_source(&request)?;
        let (at, pause, record) =
            (CopyOnPath::of(&copy), pause_for(&copy, &request), copy.spec.volume);
        // A source can have several readers, so the job has its reader's name.
        let for_reader = CopyOnPath::new(&at.path, &request.reader.as_str().into());
        self.stop_job(&for_reader, Operation::Send)?;
        let store = self.open_path(&record.path, &record.disk)?.store;
        let send =
            move |progress: &Progress| store.send(copy.name.as_str(), pause, socket, progress);
        let job = self.long_jobs.start(
            &for_reader,
            Operation::Send,
            self.disks.of(&at.path),
            send,
            || {},
        );
        self.transfers.note_reader(&at, request, &job);
        Ok(job)
    }
}

/// How long the request may pause its source. `None` for a move, which gets no instant.
pub(super) fn pause_for(source: &VolumeCopy, request: &Request) -> Option<PauseLimit> {
    pause_limit(source, &request.node, &request.reader.as_str().into()).map(convert::pause_limit)
}
