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
        let Some((pool_node, ledger)) = world.pool_node(node).zip(offer::ledger(world, node))
        else {
            continue;
        };
        let filesystem = |path: &str| pool_node.report_on(path)?.filesystem.as_ref();
        // Purging loses data, so it is advised only where it gives the pool more room.
        let takes_room = |trash: &VolumeRecord| {
            let mut own = pool_node.spec.paths.iter().filter(|wanted| wanted.pool == pool);
            own.any(|wanted| match ledger.is_limited_by_capacity(pool, &wanted.path) {
                true => trash.pool == pool && trash.path == wanted.path,
                false => {
                    filesystem(&trash.path).is_some_and(|it| filesystem(&wanted.path) == Some(it))
                }
            })
        };
        for stray in world.strays_at(pool_node).filter(|stray| stray.kind == StrayKind::Trash) {
            if takes_room(&stray.volume) {
                *held.entry((pool_node.meta.name(), &stray.volume.path)).or_default() +=
                    stray.volume.size;
            }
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
