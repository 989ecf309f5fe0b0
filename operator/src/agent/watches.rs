//! Watches this node's PoolNode and PoolVolumes, and nothing else.

use std::time::Duration;

use kube::{Api, runtime::watcher::Config};
use localpool_api::{PoolVolume, names};
use localpool_plan::model::{Key, PoolNode, VolumeCopy};

use super::{Agent, Job};
use crate::watch::{Change, watch};

pub(super) async fn run(agent: &Agent) {
    let client = agent.client.kube();
    let by_name = Config::default().fields(&format!("metadata.name={}", agent.node));
    let by_node = Config::default().labels(&format!("{}={}", names::NODE, agent.node.label()));
    tokio::join!(
        watch::<localpool_api::PoolNode, _>(Api::all(client.clone()), by_name, |change, _| {
            on_pool_node(agent, change)
        }),
        watch::<PoolVolume, _>(Api::all(client.clone()), by_node, |change, _| on_volume(
            agent, change
        )),
    );
}

fn on_pool_node(agent: &Agent, change: Change<PoolNode>) {
    let mut inventory = agent.inventory.lock();
    let before = inventory
        .pool_node
        .as_ref()
        .map(|pool_node| (pool_node.meta.uid.clone(), pool_node.generation));
    let listed = matches!(change, Change::Listed(_));
    match change {
        Change::Put(pool_node) => inventory.pool_node = Some(pool_node),
        Change::Listed(keys) if !keys.is_empty() => {}
        Change::Removed(_) | Change::Listed(_) => inventory.pool_node = None,
        Change::Undecodable(_, error) => {
            tracing::error!(error, "cannot decode the PoolNode; upgrade the agent")
        }
    }
    // A request stays in the spec until it expires. One that an earlier agent answered is done.
    let answered = inventory
        .pool_node
        .iter()
        .flat_map(|pool_node| &pool_node.status)
        .flat_map(|it| &it.answers);
    for answer in answered.cloned().collect::<Vec<_>>() {
        inventory.answers.entry(answer.id.clone()).or_insert(answer);
    }
    // A PoolNode that is gone will be rebuilt, so the advertised slots stay as they were.
    let slots = inventory.pool_node.as_ref().map(|pool_node| pool_node.spec.slots);
    agent.heard.send_if_modified(|heard| {
        let before = *heard;
        heard.pool_node |= listed;
        heard.slots = slots.unwrap_or(heard.slots);
        *heard != before
    });
    if listed
        || before
            != inventory
                .pool_node
                .as_ref()
                .map(|pool_node| (pool_node.meta.uid.clone(), pool_node.generation))
    {
        inventory.paths.values_mut().for_each(|path| path.generation = 0);
        let spec = inventory.spec();
        let paths = (spec.paths.iter().map(|wanted| &wanted.path))
            .chain(spec.known_disks.iter().map(|known| &known.path))
            .chain(inventory.paths.keys());
        for path in paths {
            agent.host.protect(path);
            agent.queue.wake(Job::Path(path.clone()));
        }
        agent.queue.wake_in(Duration::ZERO, inventory.request_ids().cloned().map(Job::Request));
    }
    agent.queue.wake(Job::Report);
}

fn on_volume(agent: &Agent, change: Change<VolumeCopy>) {
    let mut inventory = agent.inventory.lock();
    // Each name, with the PoolVolume that it had until now.
    let names: Vec<(String, Option<VolumeCopy>)> = match change {
        Change::Put(volume) => {
            let name = volume.meta.name().to_owned();
            let before = match volume.spec.node == agent.node {
                true => inventory.volumes.insert(name.clone(), volume),
                false => inventory.volumes.remove(&name),
            };
            vec![(name, before)]
        }
        Change::Removed(key) => vec![(key.name.clone(), inventory.volumes.remove(&key.name))],
        Change::Listed(keys) => {
            inventory.volumes.retain(|name, _| keys.contains(&Key::global(name)));
            agent.heard.send_if_modified(|heard| !std::mem::replace(&mut heard.volumes, true));
            // A thorough probe tells the gate of the volumes that have lost their records.
            inventory.paths.values_mut().for_each(|path| path.generation = 0);
            let wanted = inventory.spec().paths.iter().map(|wanted| &wanted.path);
            let paths = wanted.chain(inventory.paths.keys());
            agent.queue.wake_in(Duration::ZERO, paths.cloned().map(Job::Path));
            let names = inventory.volumes.keys().chain(inventory.entries().map(|(name, _)| name));
            names.map(|name| (name.clone(), None)).collect()
        }
        Change::Undecodable(metadata, error) => {
            tracing::error!(
                volume = metadata.name,
                error,
                "cannot decode a PoolVolume; upgrade the agent"
            );
            Vec::new()
        }
    };
    for (name, before) in &names {
        let meant = before.iter().chain(inventory.volumes.get(name)).map(|it| &it.spec.volume.path);
        let copies = inventory.paths.iter().filter(|(_, state)| state.entries.contains_key(name));
        let paths = meant.chain(copies.map(|(path, _)| path));
        agent.queue.wake_in(Duration::ZERO, paths.map(|path| Job::volume(path, name)));
    }
    agent.queue.wake_in(Duration::from_millis(500), [Job::Report]);
}
