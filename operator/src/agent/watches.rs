//! Watches this node's PoolNode and PoolVolumes, and nothing else.

use std::time::Duration;

use kube::{Api, runtime::watcher::Config};
use localpool_api::{PoolNode, PoolVolume, names};
use localpool_plan::view::{Key, Site, Volume};

use super::{Agent, Job};
use crate::watch::{Change, watch};

pub(super) async fn run(agent: &Agent) {
    let client = &agent.client.0;
    let by_name = Config::default().fields(&format!("metadata.name={}", agent.node));
    let by_node = Config::default().labels(&format!("{}={}", names::NODE, agent.node.label()));
    tokio::join!(
        watch::<PoolNode, _>(Api::all(client.clone()), by_name, |change, _| on_site(agent, change)),
        watch::<PoolVolume, _>(Api::all(client.clone()), by_node, |change, _| on_volume(
            agent, change
        )),
    );
}

fn on_site(agent: &Agent, change: Change<Site>) {
    let mut inventory = agent.inventory.lock();
    let before = inventory.site.as_ref().map(|site| (site.meta.uid.clone(), site.generation));
    let listed = matches!(change, Change::Listed(_));
    match change {
        Change::Put(site) => inventory.site = Some(site),
        Change::Listed(keys) if !keys.is_empty() => {}
        Change::Removed(_) | Change::Listed(_) => inventory.site = None,
        Change::Undecodable(_, error) => {
            tracing::error!(error, "cannot decode the PoolNode; upgrade the agent")
        }
    }
    // A PoolNode that is gone will be rebuilt, so the advertised slots stay as they were.
    let slots = inventory.site.as_ref().map(|site| site.spec.slots);
    agent.heard.send_if_modified(|heard| {
        let before = *heard;
        heard.site |= listed;
        heard.slots = slots.unwrap_or(heard.slots);
        *heard != before
    });
    if listed
        || before != inventory.site.as_ref().map(|site| (site.meta.uid.clone(), site.generation))
    {
        inventory.paths.values_mut().for_each(|path| path.generation = 0);
        let spec = inventory.spec();
        let paths = (spec.paths.iter().map(|wanted| &wanted.path))
            .chain(spec.known_disks.iter().map(|known| &known.path))
            .chain(inventory.paths.keys());
        agent.queue.wake_in(Duration::ZERO, paths.cloned().map(Job::Path).chain([Job::Commands]));
    }
    agent.queue.wake(Job::Report);
}

fn on_volume(agent: &Agent, change: Change<Volume>) {
    let mut inventory = agent.inventory.lock();
    let names: Vec<String> = match change {
        Change::Put(volume) => {
            let name = volume.meta.name().to_owned();
            match volume.spec.node == agent.node {
                true => inventory.volumes.insert(name.clone(), volume),
                false => inventory.volumes.remove(&name),
            };
            vec![name]
        }
        Change::Removed(key) => {
            inventory.volumes.remove(&key.name);
            vec![key.name]
        }
        Change::Listed(keys) => {
            inventory.volumes.retain(|name, _| keys.contains(&Key::global(name)));
            agent.heard.send_if_modified(|heard| !std::mem::replace(&mut heard.volumes, true));
            let wanted = inventory.spec().paths.iter().map(|wanted| Job::Path(wanted.path.clone()));
            agent.queue.wake_in(Duration::ZERO, wanted);
            inventory
                .volumes
                .keys()
                .chain(inventory.entries().map(|(name, _)| name))
                .cloned()
                .collect()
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
    agent.queue.wake_in(Duration::ZERO, names.into_iter().map(Job::Volume));
    agent.queue.wake_in(Duration::from_millis(500), [Job::Report]);
}
