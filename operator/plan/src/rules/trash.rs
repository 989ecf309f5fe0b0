//! Tells whoever lacks room how much of it the trash holds.

use std::collections::BTreeMap;

use localpool_api::{Bytes, NodeName, StrayKind, VolumeRecord};

use super::offer;
use crate::model::World;

/// A last sentence for a message, about the path on `nodes` whose trash takes the most room from
/// `pool`. Empty if none has any.
pub(crate) fn advice<'a>(
    world: &World,
    pool: &str,
    nodes: impl IntoIterator<Item = &'a NodeName>,
) -> String {
    let mut held: BTreeMap<(&str, &str), Bytes> = BTreeMap::new();
    for node in nodes {
        for trash in taking_room(world, pool, node) {
            *held.entry((node.as_str(), &trash.path)).or_default() += trash.size;
        }
    }
    let Some(((node, path), size)) = held.into_iter().max_by_key(|(_, size)| *size) else {
        return String::new();
    };
    format!(
        ". The trash holds {size} on {node}:{path}; `kubectl localpool purge --trash --from \
         {node}:{path}` frees that, and erases those deleted volumes for good"
    )
}

/// The trash on `node` whose purge would give `pool` more room. Purging any other would lose data
/// for nothing.
fn taking_room<'a>(world: &'a World, pool: &str, node: &NodeName) -> Vec<&'a VolumeRecord> {
    let Some(pool_node) = world.pool_node(node) else { return Vec::new() };
    let strays = world.strays_at(pool_node).filter(|stray| stray.kind == StrayKind::Trash);
    let mut all: Vec<_> = strays.map(|stray| &stray.volume).collect();
    // A ledger goes through all of the node's volumes, and most nodes have no trash.
    if all.is_empty() {
        return all;
    }
    let Some(ledger) = offer::ledger(world, node) else { return Vec::new() };
    let filesystem = |path: &str| pool_node.report_on(path)?.filesystem.as_ref();
    let takes_room_at = |trash: &VolumeRecord, path: &str| {
        if ledger.is_limited_by_capacity(pool, path) {
            trash.pool == pool && trash.path == path
        } else {
            filesystem(&trash.path).is_some_and(|it| filesystem(path) == Some(it))
        }
    };
    let own_paths = pool_node.spec.paths.iter().filter(|wanted| wanted.pool == pool);
    all.retain(|trash| own_paths.clone().any(|wanted| takes_room_at(trash, &wanted.path)));
    all
}
