//! The node agent: owns the disks, answers PoolVolumes and its PoolNode, and serves kubelet.
//!
//! Each job concerns one path. It runs on a thread of that path's [disk](disks), under the lock of
//! the copy that it concerns, so a disk that hangs holds up only its own work. What takes minutes runs
//! apart from both, as a [long job](long_jobs).
//!
//! These modules observe and act. The decisions are in [`localpool_plan::agent`].

mod arrival;
mod commands;
mod convert;
mod csi;
mod disks;
mod erase;
mod filling;
mod gauges;
mod health;
mod identity;
mod kubelet_dir;
mod listing;
mod live;
mod locks;
mod long_jobs;
mod lookup;
mod measure;
mod mend;
mod mount;
mod paths;
mod readings;
mod records;
mod sending;
mod steps;
mod strays;
#[cfg(test)]
mod tests;
mod transfers;
mod transport;
mod volume;
mod watches;

use std::{
    net::SocketAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use localpool_api::{NodeName, TransferEndpoint};
use localpool_client::{ApiError, Client};
use localpool_disk::{Host, unwatched};
use localpool_plan::{
    agent::{CopyOnPath, Inventory, Synced},
    effect::Effect,
};
use parking_lot::Mutex;
use tokio::{net::TcpListener, runtime::Handle, sync::watch::Sender, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use self::{
    disks::Disks,
    filling::Fills,
    locks::{Guard, Locks},
    long_jobs::LongJobs,
    transfers::Transfers,
    transport::Identity,
};
use crate::{
    cli::AgentOptions,
    connect::connect,
    endpoints::{self, Readiness},
    error::Error,
    queue::{Again, Queue},
};

/// How long calls from kubelet get to finish after SIGTERM. One on a hung disk never does.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Again =
    Again::Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(10) };

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Job {
    /// Check a path's identity and space.
    Path(String),
    /// Bring what has this name on a path in line with its PoolVolume, or lack of one.
    Volume(CopyOnPath),
    /// Carry out the command or repair with this ID.
    Request(String),
    /// Write the PoolNode's status.
    Report,
    /// Measure the Directory volume on this path that is most overdue.
    Measure(String),
    /// Read how full a copy is that grows by itself.
    Reading(CopyOnPath),
    /// Look for calls that do not return.
    CheckDisks,
}

struct Agent {
    node: NodeName,
    client: Client,
    runtime: Handle,
    host: Host,
    inventory: Mutex<Inventory>,
    queue: Arc<Queue<Job>>,
    copy_locks: Locks,
    path_locks: Locks,
    disks: Disks,
    long_jobs: LongJobs,
    /// Follows the inventory's, for those who wait for it to change.
    synced: Sender<Synced>,
    /// Signals that a copy has been reconciled, for the mounts that wait for a commit.
    reconciled: Sender<()>,
    identity: Identity,
    fills: Fills,
    transfers: Transfers,
    /// For the tasks that a job on a disk's thread starts.
    this: Weak<Self>,
}

pub async fn run(options: AgentOptions, shutdown: CancellationToken) -> Result<(), Error> {
    tracing::info!(version = localpool_api::VERSION, node = options.node_name, "agent starting");
    let host = Host::new(&options.host_root, &options.kubelet_dir);
    let agent =
        Agent::new(options.node_name.as_str().into(), connect().await?, host, shutdown.clone())?;
    let listener = match options.pod_ip {
        Some(ip) => Some(agent.listen(SocketAddr::new(ip, options.transfer_port)).await?),
        None => {
            tracing::warn!("POD_IP is not set, so no volume can move to or from this node");
            None
        }
    };
    let transfers =
        async { Some(transport::serve(listener?, &agent.identity, agent.clone()).await) };
    if let Err(error) = agent.blocking(|agent| agent.host.end_earlier_pauses()).await? {
        tracing::warn!(%error, "a pod may have been left paused");
    }
    let directory = options.kubelet_dir.clone();
    agent.blocking(move |agent| kubelet_dir::check(&agent.host, &directory)).await??;

    // From the node's own memory, so that volumes mount with the control plane down.
    let known = agent.blocking(|agent| agent.host.known_paths()).await?;
    agent.note_known_paths(known.as_ref().err());
    let known = known.unwrap_or_default().into_keys();
    agent.queue.wake_in(Duration::ZERO, known.map(|it| Job::Path(it.to_string_lossy().into())));
    agent.queue.wake(Job::CheckDisks);

    let readiness = Readiness::default();
    // Each disk limits its own jobs. A limit for all would be used up by one disk that hangs.
    let jobs = agent.queue.run(usize::MAX, |job| agent.clone().work(job));
    let overdue = async {
        shutdown.cancelled().await;
        tokio::time::sleep(SHUTDOWN_PATIENCE).await;
    };
    let outcome = tokio::select! {
        outcome = endpoints::serve(options.listen, readiness.clone(), gauges::routes(&agent)) => outcome,
        outcome = csi::serve(&agent, &options.kubelet_dir, readiness, shutdown.clone()) => outcome,
        Some(Err(error)) = transfers => Err(error.into()),
        () = overdue => Ok(()),
        error = jobs => Err(error.into()),
        () = watches::run(&agent) => Ok(()),
    };
    agent.long_jobs.stop();
    tracing::info!("agent stopped");
    outcome
}

impl Agent {
    fn new(
        node: NodeName,
        client: Client,
        host: Host,
        shutdown: CancellationToken,
    ) -> Result<Arc<Self>, Error> {
        let identity = Identity::generate()?;
        Ok(Arc::new_cyclic(|this| Self {
            node,
            client,
            runtime: Handle::current(),
            host,
            inventory: Mutex::default(),
            queue: Arc::new(Queue::new()),
            copy_locks: Locks::default(),
            path_locks: Locks::default(),
            disks: Disks::default(),
            long_jobs: LongJobs::new(Handle::current(), shutdown),
            synced: Sender::default(),
            reconciled: Sender::default(),
            identity,
            fills: Fills::default(),
            transfers: Transfers::default(),
            this: this.clone(),
        }))
    }

    /// Opens the port for other agents, and has it published with this agent's key.
    async fn listen(&self, address: SocketAddr) -> Result<TcpListener, Error> {
        let failed = |source| Error::Listen { address, source };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        self.inventory.lock().transfer = Some(TransferEndpoint {
            address: listener.local_addr().map_err(failed)?.to_string(),
            public_key: self.identity.public_key().into(),
        });
        Ok(listener)
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, tokio::task::JoinError> {
        let agent = self.clone();
        spawn_blocking(move || work(&agent)).await
    }

    /// Every copy of a path can wait here at once, so what needs much memory is boxed when it begins.
    async fn work(self: Arc<Self>, job: Job) -> Again {
        let outcome = match job.clone() {
            Job::Path(path) => {
                // It waits for no worker, and is not given up: its return shows that the disk answers.
                let disk = self.disks.of(&path);
                let probe = move |agent: &Self| disk.watchdog.watch(|| agent.probe(&path));
                Ok(self.blocking(probe).await.unwrap_or(RETRY))
            }
            Job::Volume(at) => self.reconcile_volume(at).await,
            Job::Request(id) => Box::pin(self.answer_request(id)).await,
            Job::Report => self.report(false).await.map(|()| Again::WhenWoken),
            Job::Measure(path) => Ok(Box::pin(self.measure_next(&path)).await),
            Job::Reading(at) => Ok(self.watch_threshold(at).await),
            Job::CheckDisks => Ok(self.check_disks()),
        };
        outcome.unwrap_or_else(|error| {
            match error {
                ApiError::Conflict(_) | ApiError::NotFound(_) => {
                    tracing::debug!(?job, %error, "the cache was behind")
                }
                _ => tracing::warn!(?job, %error, "a request failed, and is tried again"),
            }
            RETRY
        })
    }

    /// Waits on a disk's thread for the API server or a long job. That time is not the disk's.
    fn wait_for<T>(&self, future: impl Future<Output = T>) -> T {
        unwatched(|| self.runtime.block_on(future))
    }

    fn lock_copy(&self, at: &CopyOnPath) -> Guard<'_> {
        self.copy_locks.lock(&format!("{}/{}", at.path, at.name))
    }

    fn lock_copy_within(&self, at: &CopyOnPath, patience: Duration) -> Option<Guard<'_>> {
        self.copy_locks.lock_within(&format!("{}/{}", at.path, at.name), patience)
    }

    fn wake_copies_at(&self, inventory: &Inventory, path: &str) {
        let copies = inventory.copies_at(path).into_iter().map(|name| CopyOnPath::new(path, name));
        self.queue.wake_in(Duration::ZERO, copies.map(Job::Volume));
    }

    fn is_synced(&self) -> bool {
        self.inventory.lock().is_synced()
    }

    /// Writes the PoolNode's status, if it has changed.
    async fn report(&self, exact: bool) -> Result<(), ApiError> {
        let news = {
            let inventory = self.inventory.lock();
            let news = inventory.pool_node.as_ref().zip(inventory.news(exact));
            news.map(|(node, status)| Effect::set_status(&node.meta, node.status.as_ref(), &status))
        };
        match news.filter(|_| self.is_synced()) {
            Some(write) => Box::pin(self.client.execute(&write)).await.map(drop),
            None => Ok(()),
        }
    }
}
