//! Tells whoever lacks room how much of it the trash holds.

use std::collections::BTreeMap;

use localpool_api::{Bytes, NodeName, StrayKind};

use crate::model::World;

/// A last sentence for a message, about the path on `nodes` whose trash takes the most room from
/// `pool`. Empty if none has any.
pub(crate) fn advice<'a>(
    world: &World,
    pool: &str,
    nodes: impl IntoIterator<Item = &'a NodeName>,
) -> String {
    let mut held: BTreeMap<(&str, &str), Bytes> = BTreeMap::new();
    for pool_node in nodes.into_iter().filter_map(|node| world.pool_node(node)) {
        let filesystem = |path: &str| pool_node.report_on(path)?.filesystem.as_ref();
        let own = pool_node.spec.paths.iter().filter(|wanted| wanted.pool == pool);
        let filesystems: Vec<_> = own.filter_map(|wanted| filesystem(&wanted.path)).collect();
        for stray in world.strays_at(pool_node).filter(|stray| stray.kind == StrayKind::Trash) {
            let path = &stray.volume.path;
            if filesystem(path).is_some_and(|it| filesystems.contains(&it)) {
                *held.entry((pool_node.meta.name(), path)).or_default() += stray.volume.size;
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
