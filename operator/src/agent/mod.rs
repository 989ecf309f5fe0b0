//! The node agent: owns the disks, answers PoolVolumes and its PoolNode, and serves kubelet.
//!
//! All disk work runs on blocking threads, under the lock of the volume that it concerns.

mod commands;
mod csi;
mod gauges;
mod locks;
mod measure;
mod mount;
mod paths;
mod records;
mod strays;
mod volume;
mod watches;

use std::{sync::Arc, time::Duration};

use localpool_api::NodeName;
use localpool_disk::Host;
use localpool_plan::{Timestamp, agent::Inventory};
use parking_lot::{Mutex, RwLock};
use serde_json::json;
use tokio::{runtime::Handle, sync::watch::Sender, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use self::{locks::Locks, measure::Measurer};
use crate::{
    cli::AgentOptions,
    client::{ApiError, Client},
    endpoints::{self, Readiness},
    error::Error,
    queue::{Again, Queue},
};

/// Enough that a few long deletions hold up no other volume.
const CONCURRENCY: usize = 32;
const RETRY: Again =
    Again::Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(10) };

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Job {
    /// Check a path's identity and space.
    Path(String),
    /// Bring everything of this name on the disks in line with its PoolVolume, or lack of one.
    Volume(String),
    Commands,
    Report,
    Measure,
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
    /// Held for writing while an Image takes its space, when free bytes and records disagree.
    allocation: RwLock<()>,
    measurer: Measurer,
    heard: Sender<Heard>,
}

/// What the API server has told so far.
#[derive(Clone, Copy, Default, PartialEq)]
struct Heard {
    site: bool,
    volumes: bool,
    slots: Option<u32>,
}

pub async fn run(options: AgentOptions, shutdown: CancellationToken) -> Result<(), Error> {
    tracing::info!(version = localpool_api::VERSION, node = options.node_name, "agent starting");
    let agent = Arc::new(Agent {
        node: options.node_name.as_str().into(),
        client: Client::connect().await?,
        runtime: Handle::current(),
        host: Host::new(&options.host_root, &options.kubelet_dir),
        inventory: Mutex::default(),
        queue: Queue::new(),
        volume_locks: Locks::default(),
        path_locks: Locks::default(),
        allocation: RwLock::default(),
        measurer: Measurer::default(),
        heard: Sender::default(),
    });
    // From the node's own memory, so that volumes mount with the control plane down.
    let known = agent.blocking(|agent| agent.host.known_paths()).await??;
    agent.queue.wake_in(
        Duration::ZERO,
        known.into_keys().map(|path| Job::Path(path.to_string_lossy().into())),
    );
    agent.queue.wake(Job::Measure);

    let readiness = Readiness::default();
    let jobs = agent.queue.run(CONCURRENCY, |job| {
        let agent = agent.clone();
        async move { agent.blocking(move |agent| agent.work(&job)).await.unwrap_or(RETRY) }
    });
    let outcome = tokio::select! {
        outcome = endpoints::serve(options.listen, readiness.clone(), gauges::routes(&agent)) => outcome,
        outcome = csi::serve(&agent, &options.kubelet_dir, readiness, shutdown) => outcome,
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

    fn work(&self, job: &Job) -> Again {
        let outcome = match job {
            Job::Path(path) => Ok(self.probe(path)),
            Job::Volume(name) => self.tend(name),
            Job::Commands => self.obey(),
            Job::Report => self.report(false).map(|()| Again::WhenWoken),
            Job::Measure => Ok(self.measure_next()),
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

    /// Until both lists have come, a volume without a PoolVolume only looks like a stray.
    fn has_heard(&self) -> bool {
        let heard = *self.heard.borrow();
        heard.site && heard.volumes
    }

    /// Writes the PoolNode's status, if it has changed.
    fn report(&self, exact: bool) -> Result<(), ApiError> {
        let news = {
            let inventory = self.inventory.lock();
            let target = inventory.site.as_ref().map(|site| site.meta.unchanged());
            target.zip(inventory.news(exact, Timestamp::now()))
        };
        match news.filter(|_| self.has_heard()) {
            Some((target, status)) => {
                self.runtime.block_on(self.client.set(&target, "status", &json!(status))).map(drop)
            }
            None => Ok(()),
        }
    }
}
