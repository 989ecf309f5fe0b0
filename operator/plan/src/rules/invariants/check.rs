//! Runs every check.

use super::{audit::Audit, breach::Violation};
use crate::model::{Timestamp, World};

/// Everything that is wrong now, the gravest first. [`Breach::holds`] tells what may yet pass.
pub fn check(world: &World, now: Timestamp) -> Vec<Violation> {
    let mut audit = Audit { world, now, found: Vec::new() };
    audit.directories();
    audit.undecodable();
    world.pvs().for_each(|pv| audit.pv(pv));
    world.copies().for_each(|copy| audit.copy(copy));
    world.copies().for_each(|copy| audit.moved_copy(copy));
    world.unfinished_moves().for_each(|volume_move| audit.volume_move(volume_move));
    world.contents().for_each(|content| audit.content(content));
    world.snapshot_copies().for_each(|copy| audit.snapshot_copy(copy));
    world.claims().for_each(|claim| audit.claim(claim));
    for (pool_node, status) in
        world.pool_nodes().filter_map(|pool_node| Some((pool_node, pool_node.status.as_ref()?)))
    {
        audit.disks(pool_node, status);
        audit.limits(pool_node, status);
    }
    audit.found.sort_by_key(|violation| violation.kind);
    audit.found
}
