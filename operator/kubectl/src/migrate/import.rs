//! `import`: reads local-path's configuration from a file or the cluster, and prints ours.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use k8s_openapi::api::{
    core::v1::{self as core, ConfigMap, PersistentVolume},
    storage::v1::StorageClass,
};
use kube::api::ListParams;
use localpool_api::{Bytes, PoolNode, Reserve};
use localpool_plan::view::{Node, Pv};
use serde_json::{Value, json};

use super::{
    inside, locate,
    source::{SIZE_LIMIT, Source, is_local_path},
    translate::{Translation, clean, translate},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    output::{Format, View, note, say, yaml},
};

pub fn import_file(file: &Path, view: View) -> Result {
    let name = file.display().to_string();
    let mut bytes = Vec::new();
    let read = match name.as_str() {
        "-" => std::io::stdin().take(SIZE_LIMIT + 1).read_to_end(&mut bytes),
        _ => File::open(file).and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)),
    };
    read.map_err(|error| Error::Io(name.clone(), error))?;
    let source = Source::from_bytes(&bytes).map_err(|error| Error::Source(name, error))?;
    print(translate(&source), view)?;
    note("note: to check today's claims against the disks, run import without -f");
    Ok(())
}

pub fn import_cluster(cluster: &Cluster, provisioner: Option<&str>, view: View) -> Result {
    let mut maps = cluster.list::<ConfigMap>(ListParams::default())?;
    let chosen = cluster.chosen_namespace.as_ref();
    maps.retain(|map| chosen.is_none() || map.metadata.namespace.as_ref() == chosen);
    let maps: Vec<Value> = maps.into_iter().map(|map| json!({ "data": map.data })).collect();
    let source = Source::from_objects(&maps.iter().collect::<Vec<_>>());
    let mut source = source.map_err(|error| Error::Source("the cluster".into(), error))?;
    source.classes = cluster.list::<StorageClass>(ListParams::default())?;
    source.classes.retain(|class| {
        provisioner.map_or(is_local_path(&class.provisioner), |p| p == class.provisioner)
    });
    let mut translation = translate(&source);
    if source.classes.is_empty() {
        translation.warnings.push(
            "no class has local-path's provisioner; if it has another name, pass --provisioner"
                .into(),
        );
    }
    translation.warnings.extend(overbooked(cluster, &source)?);
    print(translation, view)
}

/// local-path never checks a claim against the disk, and localpool will.
fn overbooked(cluster: &Cluster, source: &Source) -> Result<Vec<String>> {
    let nodes: Vec<Node> =
        cluster.list::<core::Node>(ListParams::default())?.into_iter().map(Node::from).collect();
    let sites = match cluster.list::<PoolNode>(ListParams::default()) {
        Err(Error::NotInstalled(_)) => Vec::new(),
        other => other?,
    };
    let mut claimed: BTreeMap<(usize, Disk), Bytes> = BTreeMap::new();
    for pv in cluster.list::<PersistentVolume>(ListParams::default())? {
        let Some((node, directory)) = locate(&pv, nodes.iter()) else { continue };
        let layouts = std::iter::once(&source.layout).chain(source.by_class.values());
        let paths =
            layouts.flat_map(|layout| layout.paths_of(node.name.as_str())).map(|path| clean(path));
        let Some(path) = paths.filter(|path| inside(directory, path).is_some()).max() else {
            continue;
        };
        let index = nodes.iter().position(|other| other.name == node.name).unwrap_or_default();
        *claimed.entry((index, Disk::of(node, &path, &sites))).or_default() +=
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
    fn of(node: &Node, path: &str, sites: &[PoolNode]) -> Self {
        let site =
            sites.iter().find(|site| site.metadata.name.as_deref() == Some(node.name.as_str()));
        let reported = site.and_then(|site| site.status.as_ref()).and_then(|status| {
            let id = status.paths.iter().find(|found| found.path == path)?.filesystem.as_ref()?;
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

fn print(translation: Translation, view: View) -> Result {
    translation.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    if translation.resources.is_empty() {
        return Err(Error::Refused("nothing can be carried over".into()));
    }
    if view.output == Some(Format::Json) {
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": translation.resources });
        return say(serde_json::to_string_pretty(&list)?);
    }
    let documents: Result<Vec<String>> = translation.resources.iter().map(yaml).collect();
    say(documents?.join("---\n"))
}
