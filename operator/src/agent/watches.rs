//! Watches this node's PoolNode and PoolVolumes, and nothing else.

use std::time::Duration;

use kube::{Api, runtime::watcher::Config};
use localpool_api::{PoolVolume, names};
use localpool_plan::{
    agent::{Event, Inventory, Wakes},
    model::{PoolNode, VolumeCopy},
};

use super::{Agent, Job};
use crate::watch::{Change, watch};

/// Lets a burst of new volumes cost one write of the PoolNode's status.
const REPORT_DELAY: Duration = Duration::from_millis(500);

pub(super) async fn run(agent: &Agent) {
    let client = agent.client.kube();
    let by_name = Config::default().fields(&format!("metadata.name={}", agent.node));
    let by_node = Config::default().labels(&format!("{}={}", names::NODE, agent.node.label()));
    tokio::join!(
        watch::<localpool_api::PoolNode, _>(
            Api::all(client.clone()),
            by_name,
            false,
            |change, _| { on_pool_node(agent, change) }
        ),
        watch::<PoolVolume, _>(Api::all(client.clone()), by_node, false, |change, _| {
            on_pool_volume(agent, change)
        }),
    );
}

fn on_pool_node(agent: &Agent, change: Change<PoolNode>) {
    let event = match change {
        Change::Put(pool_node) => Event::Put(pool_node),
        Change::Removed(key) => Event::Removed(key),
        Change::Listed(keys) => Event::Listed(keys),
        Change::Absent => return,
        Change::Undecodable(_, error) => {
            return tracing::error!(error, "cannot decode the PoolNode; upgrade the agent");
        }
    };
    let mut inventory = agent.inventory.lock();
    let wakes = inventory.note_pool_node(event);
    wakes.paths.iter().for_each(|path| agent.host.protect(path));
    wake(agent, &inventory, wakes);
    agent.queue.wake(Job::Report);
}

fn on_pool_volume(agent: &Agent, change: Change<VolumeCopy>) {
    let event = match change {
        Change::Put(copy) => Event::Put(copy),
        Change::Removed(key) => Event::Removed(key),
        Change::Listed(keys) => Event::Listed(keys),
        Change::Absent => return,
        Change::Undecodable(metadata, error) => {
            let volume = metadata.name;
            return tracing::error!(volume, error, "cannot decode a PoolVolume; upgrade the agent");
        }
    };
    let mut inventory = agent.inventory.lock();
    let wakes = inventory.note_pool_volume(&agent.node, event);
    wake(agent, &inventory, wakes);
    agent.queue.wake_in(REPORT_DELAY, [Job::Report]);
}

/// Queues the work that an event calls for, and tells those who wait for the watches.
fn wake(agent: &Agent, inventory: &Inventory, Wakes { paths, copies, requests }: Wakes) {
    let synced = inventory.synced;
    agent.synced.send_if_modified(|known| std::mem::replace(known, synced) != synced);
    let jobs = (paths.into_iter().map(Job::Path))
        .chain(copies.into_iter().map(Job::Volume))
        .chain(requests.into_iter().map(Job::Request));
    agent.queue.wake_in(Duration::ZERO, jobs);
}
