//! The configured path that a directory lies in.

use localpool_api::{NodeName, WantedPath};
use localpool_plan::model::World;

use super::inside;

/// The possible path that holds `location` most closely. Of two pools on one path, `preferred` wins.
/// The message continues a sentence that begins with the directory.
pub(super) fn holding_path<'a>(
    world: &'a World,
    node: &NodeName,
    location: &str,
    preferred: &str,
    is_possible: impl Fn(&WantedPath) -> bool,
) -> Result<Option<&'a WantedPath>, String> {
    let paths = world.pool_node(node).into_iter().flat_map(|pool_node| &pool_node.spec.paths);
    let mut holding: Vec<&WantedPath> = paths
        .filter(|wanted| is_possible(wanted) && inside(location, &wanted.path).is_some())
        .collect();
    let rank = |wanted: &WantedPath| (wanted.path.len(), wanted.pool == preferred);
    holding.sort_by_key(|wanted| rank(wanted));
    match holding.as_slice() {
        [.., a, b] if rank(a) == rank(b) => {
            Err(format!("is in pools {} and {}; choose with --pool", a.pool, b.pool))
        }
        all => Ok(all.last().copied()),
    }
}

/// The identity of a path, unless its agent has reported a fault, or nothing yet.
pub(super) fn disk_of(world: &World, node: &NodeName, path: &str) -> Result<String, String> {
    let found = world.pool_node(node).and_then(|pool_node| pool_node.report_on(path));
    if let Some(fault) = found.and_then(|found| found.fault.as_ref()) {
        return Err(fault.message.clone());
    }
    found
        .and_then(|found| found.disk.clone())
        .ok_or("that node's agent has not reported yet".into())
}
