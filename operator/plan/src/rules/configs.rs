//! Which paths and slots the NodePathConfigs give to a node.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{KnownDisk, PoolNodeSpec, WantedPath};

use super::selector;
use crate::model::{Config, Node, World, normal_path};

pub(crate) fn config_matches(config: &Config, node: &Node) -> bool {
    config.spec.node_name.as_ref().is_none_or(|name| *name == node.name)
        && (config.spec.node_selector.as_ref())
            .is_none_or(|s| selector::matches_labels(s, &node.labels))
}

/// The spec of the node's PoolNode, without the commands that people add to it.
pub(crate) fn wanted_spec(world: &World, node: &Node) -> PoolNodeSpec {
    let mut configs: Vec<&Config> = world.configs().filter(|c| config_matches(c, node)).collect();
    // Stable, so that among equals the first by name wins.
    configs.sort_by_key(|config| config.spec.node_name.is_none());
    let mut paths = BTreeMap::new();
    for config in &configs {
        let Some(pool) = world.pool(&config.spec.pool) else { continue };
        for entry in &config.spec.paths {
            let path = normal_path(&entry.path);
            paths.entry((path, &config.spec.pool)).or_insert_with(|| WantedPath {
                path: path.into(),
                pool: config.spec.pool.clone(),
                config: config.meta.name().into(),
                backend: pool.spec.backend,
                overcommit_percent: pool.spec.overcommit_percent,
                require_mount_point: entry.require_mount_point,
                cordon: entry.cordon || entry.evacuate,
                reserved: entry.reserved,
                capacity: entry.capacity,
            });
        }
    }
    // From the PVs, which outlive a reinstall, so that no path is stamped before they are picked up.
    let records = world.pvs_on(&node.name).filter_map(|pv| pv.ours.as_deref());
    let disks: BTreeSet<_> = records.map(|it| (&it.record.path, &it.record.disk)).collect();
    PoolNodeSpec {
        paths: paths.into_values().collect(),
        slots: configs.iter().filter_map(|c| c.spec.volume_limit).map(|limit| limit.slots()).min(),
        known_disks: (disks.into_iter())
            .map(|(path, disk)| KnownDisk { path: path.clone(), disk: disk.clone() })
            .collect(),
        ..PoolNodeSpec::default()
    }
}
