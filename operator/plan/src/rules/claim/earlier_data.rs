//! Keeps a claim from getting an empty volume while a disk has the data of an earlier one of its name.

use localpool_api::{Cause, NodeName, Reason, Stray, StrayKind};

use crate::{
    model::{CopyName, Key, PoolNode, World, mend_advice},
    rules::lineage::latest_after,
};

/// Why the claim has to wait, if there is such data that no PV refers to and nobody has released.
pub(super) fn holds_name(world: &World, claim: &Key) -> Option<Cause> {
    let pool_nodes = || world.pool_nodes_with_data_of(claim);
    // A copy that a move has replaced is named last, so that nobody restores it for its successor.
    let message = pool_nodes()
        .find_map(|pool_node| {
            (in_orphan(world, pool_node, claim))
                .or_else(|| in_unlisted_orphan(pool_node, claim))
                .or_else(|| without_record(world, pool_node, claim))
        })
        .or_else(|| pool_nodes().find_map(|pool_node| in_set_aside(world, pool_node, claim)))?;
    Some(Cause::new(Reason::OrphanHoldsName, message))
}

fn orphans<'a>(
    world: &'a World,
    pool_node: &'a PoolNode,
    claim: &'a Key,
) -> impl Iterator<Item = &'a Stray> {
    pool_node.status.iter().flat_map(|status| &status.strays).filter(move |stray| {
        let name = CopyName::from(stray.name.as_str());
        stray.kind == StrayKind::Orphan
            && Key::of_claim(&stray.volume.claim) == *claim
            && world.pv(&name.volume()).is_none_or(|pv| pv.copy != name)
    })
}

fn in_orphan(world: &World, pool_node: &PoolNode, claim: &Key) -> Option<String> {
    let orphan = orphans(world, pool_node, claim).find(|it| it.superseded_by.is_none())?;
    let (node, path, name) = (pool_node.meta.name(), &orphan.volume.path, &orphan.name);
    let location = orphan.volume.location();
    Some(match latest_after(world, &name.as_str().into()) {
        Some(later) => format!(
            "{node}:{location} holds the data of an earlier claim of this name, so no empty volume is made; {later} may be newer, and `kubectl localpool doctor` says how to choose"
        ),
        None => format!(
            "{node}:{location} holds the data of an earlier claim of this name, so no empty volume is made; `kubectl localpool restore {name} --from {node}:{path}` brings it back, and `kubectl localpool purge {name} --from {node}:{path}` erases it",
        ),
    })
}

fn in_set_aside(world: &World, pool_node: &PoolNode, claim: &Key) -> Option<String> {
    let source = orphans(world, pool_node, claim).next()?;
    let (node, path, name) = (pool_node.meta.name(), &source.volume.path, &source.name);
    let successor = latest_after(world, &name.as_str().into());
    Some(format!(
        "{node}:{path} holds the data of an earlier claim of this name as it was before a move, so no empty volume is made; restore {}, or only if that is gone for good, run `kubectl localpool restore {name} --from {node}:{path}`; `kubectl localpool purge {name} --from {node}:{path}` erases it",
        successor.map_or("the later copy".into(), |it| it.to_string())
    ))
}

fn in_unlisted_orphan(pool_node: &PoolNode, claim: &Key) -> Option<String> {
    pool_node.status.as_ref()?.unlisted_orphans.contains(&claim.digest()).then(|| {
        format!(
            "{} holds the data of an earlier claim of this name, so no empty volume is made; the node has more orphans than it lists at a time, so run `kubectl localpool restore` until this one is back",
            pool_node.meta.name()
        )
    })
}

fn without_record(world: &World, pool_node: &PoolNode, claim: &Key) -> Option<String> {
    let node = NodeName::from(pool_node.meta.name());
    pool_node.status.as_ref()?.paths.iter().find_map(|found| {
        let mut unrecorded = world.unrecorded_in(pool_node, found);
        let (directory, _) = unrecorded.find(|(_, it)| it.claim_key().as_ref() == Some(claim))?;
        Some(format!(
            "{node}:{}/{directory} holds the data of an earlier claim of this name, so no empty volume is made; it can be restored or purged once it has a record, and {}",
            found.path,
            mend_advice(&node, &found.path)
        ))
    })
}
