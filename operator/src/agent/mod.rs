//! The node agent: owns the disks, answers PoolVolumes and its PoolNode, and serves kubelet.
//!
//! Each job concerns one path. It runs on a thread of that path's [disk](disks), under the lock of
//! the volume that it concerns, so a disk that hangs holds up only its own work.

mod commands;
mod csi;
mod disks;
mod gauges;
mod identity;
mod locks;
mod lookup;
mod measure;
mod mend;
mod mount;
mod paths;
mod records;
mod strays;
mod volume;
mod watches;

use std::{sync::Arc, time::Duration};

use localpool_api::NodeName;
use localpool_client::{ApiError, Client};
use localpool_disk::{Host, unwatched};
use localpool_plan::{agent::Inventory, effect::Effect, model::Timestamp};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::watch::Sender, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use self::{
    disks::{Disks, Lane},
    locks::{Guard, Locks},
    measure::Measurer,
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
    Volume {
        path: String,
        name: String,
    },
    /// Carry out the command or repair with this ID.
    Request(String),
    Report,
    /// Measure the Directory volume on this path that is most overdue.
    Measure(String),
    /// Look for calls that do not return.
    CheckDisks,
}

impl Job {
    fn volume(path: &str, name: &str) -> Self {
        Self::Volume { path: path.into(), name: name.into() }
    }
}

struct Agent {
    node: NodeName,
    client: Client,
    runtime: Handle,
    host: Host,
    inventory: Mutex<Inventory>,
    queue: Queue<Job>,
    volume_locks: Locks,
    path_locks: Locks,
    disks: Disks,
    measurer: Measurer,
    heard: Sender<Heard>,
}

/// What the API server has told so far.
#[derive(Clone, Copy, Default, PartialEq)]
struct Heard {
    pool_node: bool,
    volumes: bool,
    slots: Option<u32>,
}

pub async fn run(options: AgentOptions, shutdown: CancellationToken) -> Result<(), Error> {
    tracing::info!(version = localpool_api::VERSION, node = options.node_name, "agent starting");
    let agent = Arc::new(Agent {
        node: options.node_name.as_str().into(),
        client: connect().await?,
        runtime: Handle::current(),
        host: Host::new(&options.host_root, &options.kubelet_dir),
        inventory: Mutex::default(),
        queue: Queue::new(),
        volume_locks: Locks::default(),
        path_locks: Locks::default(),
        disks: Disks::default(),
        measurer: Measurer::default(),
        heard: Sender::default(),
    });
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
        () = overdue => Ok(()),
        error = jobs => Err(error.into()),
        () = watches::run(&agent) => Ok(()),
    };
    agent.measurer.stop();
    tracing::info!("agent stopped");
    outcome
}

impl Agent {
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, tokio::task::JoinError> {
        let agent = self.clone();
        spawn_blocking(move || work(&agent)).await
    }

    async fn work(self: Arc<Self>, job: Job) -> Again {
        let outcome = match job.clone() {
            Job::Path(path) => {
                // It waits for no worker, and is not given up: its return shows that the disk answers.
                let disk = self.disks.of(&path);
                let probe = move |agent: &Self| disk.watchdog.watch(|| agent.probe(&path));
                Ok(self.blocking(probe).await.unwrap_or(RETRY))
            }
            Job::Volume { path, name } => self.tend_on_disk(path, name).await,
            Job::Request(id) => self.answer_request(id).await,
            Job::Report => self.report(false).await.map(|()| Again::WhenWoken),
            Job::Measure(path) => {
                let measured = path.clone();
                let measure = move |agent: &Self| agent.measure_next(&measured);
                // The path's next probe wakes it again.
                Ok(self.on_disk(&path, Lane::Job, measure).await.unwrap_or(Again::WhenWoken))
            }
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

    /// Waits for the API server from a disk's thread. That time is not the disk's.
    fn ask<T>(&self, request: impl Future<Output = T>) -> T {
        unwatched(|| self.runtime.block_on(request))
    }

    /// One name can be on two paths, as after a creation that failed on the first.
    fn lock_volume(&self, path: &str, name: &str) -> Guard<'_> {
        self.volume_locks.lock(&format!("{path}/{name}"))
    }

    fn lock_volume_within(&self, path: &str, name: &str, patience: Duration) -> Option<Guard<'_>> {
        self.volume_locks.lock_within(&format!("{path}/{name}"), patience)
    }

    fn wake_volumes_at(&self, inventory: &Inventory, path: &str) {
        let names = inventory.volumes_at(path).into_iter();
        self.queue.wake_in(Duration::ZERO, names.map(|name| Job::volume(path, name)));
    }

    /// Until both lists have come, a volume without a PoolVolume only looks like a stray.
    fn has_heard(&self) -> bool {
        let heard = *self.heard.borrow();
        heard.pool_node && heard.volumes
    }

    /// Writes the PoolNode's status, if it has changed.
    async fn report(&self, exact: bool) -> Result<(), ApiError> {
        let news = {
            let inventory = self.inventory.lock();
            let news = inventory.pool_node.as_ref().zip(inventory.news(exact, Timestamp::now()));
            news.map(|(node, status)| Effect::set_status(&node.meta, node.status.as_ref(), &status))
        };
        match news.filter(|_| self.has_heard()) {
            Some(write) => self.client.execute(&write).await.map(drop),
            None => Ok(()),
        }
    }
}
