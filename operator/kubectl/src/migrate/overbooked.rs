//! The disks on which local-path has handed out more than localpool would.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, PersistentVolume};
use kube::api::ListParams;
use localpool_api::{Bytes, PoolNode, Reserve};
use localpool_plan::model::{Node, Pv};

use super::{inside, locate, source::Source, translate::clean};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

/// A warning for each.
pub fn overbooked(cluster: &Cluster, source: &Source) -> Result<Vec<String>> {
    let nodes: Vec<Node> =
        cluster.list::<core::Node>(ListParams::default())?.into_iter().map(Node::from).collect();
    let pool_nodes = match cluster.list::<PoolNode>(ListParams::default()) {
        Err(Error::NotInstalled(_)) => Vec::new(),
        other => other?,
    };
    let mut claimed: BTreeMap<(usize, Disk), Bytes> = BTreeMap::new();
    for pv in cluster.list::<PersistentVolume>(ListParams::default())? {
        let Some((node, directory)) = locate(&pv, nodes.iter()) else { continue };
        let layouts = std::iter::once(&source.config.layout).chain(source.config.by_class.values());
        let paths =
            layouts.flat_map(|layout| layout.paths_of(node.name.as_str())).map(|path| clean(path));
        let Some(path) = paths.filter(|path| inside(directory, path).is_some()).max() else {
            continue;
        };
        let index = nodes.iter().position(|other| other.name == node.name).unwrap_or_default();
        *claimed.entry((index, Disk::of(node, &path, &pool_nodes))).or_default() +=
            Pv::from(pv).capacity;
    }
    let over = claimed.into_iter().filter(|((_, disk), total)| *total > disk.room);
    let warnings = over.map(|((node, Disk { name, room }), total)| {
        format!(
            "the claims on {} add up to {total}, and {name} can hand out {room}; they can be adopted, but no claim is added or grown there until the pool has overcommitPercent: {} or more",
            nodes[node].name,
            total.scaled(100, room.0.max(1)).0 + 1
        )
    });
    Ok(warnings.collect())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Disk {
    name: String,
    room: Bytes,
}

impl Disk {
    /// As the node's agent reports it. Until a config names the path, only kubelet's disk is known.
    fn of(node: &Node, path: &str, pool_nodes: &[PoolNode]) -> Self {
        let pool_node = pool_nodes
            .iter()
            .find(|pool_node| pool_node.metadata.name.as_deref() == Some(node.name.as_str()));
        let reported =
            pool_node.and_then(|pool_node| pool_node.status.as_ref()).and_then(|status| {
                let id = status.path(path)?.filesystem.as_ref()?;
                status.filesystems.iter().find(|filesystem| filesystem.id == *id)
            });
        let (name, total, holds_kubelet) = match reported {
            Some(found) => {
                (format!("its filesystem {}", found.id), found.total, found.holds_kubelet)
            }
            None => {
                let total = Bytes(node.allocatable.get("ephemeral-storage"));
                ("kubelet's disk, if that is where they are,".into(), total, true)
            }
        };
        Self { name, room: total - Reserve::default_for(holds_kubelet).of(total) }
    }
}
