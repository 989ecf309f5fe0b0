//! Plans for one snapshot. It is known by its handle, which several contents may name.

use std::time::Duration;

use localpool_api::{Reason, Stray};

use super::{
    content::{release, show_error, show_ready},
    copies::{self, Wanted},
    take,
};
use crate::{
    effect::{Plan, copy_transition},
    model::{
        Clock, Content, CopyName, Kind, Memo, PoolNode, Stage, VolumeCopy, VolumeName, World, after,
    },
};

/// How long the agents get to list a snapshot that has no PoolVolume, before it counts as missing.
const LISTING_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn plan_snapshot(world: &World, handle: &VolumeName, clock: &Clock, plan: &mut Plan) {
    let is_in_doubt = world.undecodable().any(|(object, _)| match object.kind {
        Kind::Content => true,
        kind => kind == Kind::PoolVolume && CopyName::from(object.key.name).volume() == *handle,
    });
    if is_in_doubt || !world.has_snapshot_api() {
        return;
    }
    let (released, live): (Vec<&Content>, Vec<_>) =
        world.contents_of(handle).partition(|it| it.is_released);
    let wanted = match released.iter().find(|content| content.deletes) {
        _ if !live.is_empty() => Wanted::Kept,
        Some(content) => Wanted::Erased(content),
        None => Wanted::Retained,
    };
    if !matches!(wanted, Wanted::Retained)
        && let Some((pool_node, stray)) = latest_stray(world, handle)
    {
        return plan.push(copy_transition::rebuild_snapshot(pool_node, stray));
    }

    let all: Vec<&VolumeCopy> = world.copies_of_snapshot(handle).collect();
    all.iter().for_each(|copy| copies::plan(world, copy, wanted, clock, plan));
    if !plan.effects.is_empty() {
        return;
    }
    for content in live {
        serve(world, content, handle, clock, plan);
    }
    for content in released {
        let is_to_be_erased = content.deletes && matches!(wanted, Wanted::Erased(_));
        let is_done = all.iter().all(|copy| copy.stage() == Stage::Erased)
            && (!all.is_empty()
                || content.awaits_snapshot()
                || is_missing(world, content, clock, plan));
        if !is_to_be_erased || is_done {
            release(content, is_to_be_erased, plan);
        }
    }
}

/// A copy that needs a PoolVolume again. It may be either copy of a move, and the other may have a
/// PoolVolume. The old one then serves if the new one cannot, and is erased otherwise.
fn latest_stray<'a>(world: &'a World, handle: &VolumeName) -> Option<(&'a PoolNode, &'a Stray)> {
    let name = |stray: &Stray| CopyName::from(stray.name.as_str());
    let own = world.stray_snapshots().filter(|(pool_node, stray)| {
        let name = name(stray);
        name.volume() == *handle
            && world.snapshot_copy(&name).is_none()
            && world.node(&pool_node.meta.name().into()).is_some()
    });
    own.max_by_key(|(_, stray)| name(stray).epoch())
}

/// Has the content's snapshot taken, or shows how it is.
fn serve(world: &World, content: &Content, handle: &VolumeName, clock: &Clock, plan: &mut Plan) {
    let Some(copy) = world.kept_snapshot(handle) else {
        let first = world.snapshot_copy(&handle.first_copy());
        if content.awaits_snapshot() && first.is_none_or(|it| it.stage() == Stage::Filling) {
            take::plan(world, content, handle, first, clock, plan);
        } else if is_missing(world, content, clock, plan) {
            let message = format!(
                "no node has reported a snapshot {handle}; `kubectl localpool status` lists the \
                 snapshots on the nodes"
            );
            show_error(content, &message, clock.now, plan);
        }
        return;
    };
    if world.missing_since(&content.meta.uid).is_some() {
        plan.remember(Memo::SnapshotMissing(content.meta.uid.clone(), None));
    }
    let node = &copy.spec.node;
    match copy.why_unavailable() {
        _ if world.node(node).is_none() => {
            let message = format!(
                "the snapshot is on {node}, which has been deleted; it is intact if the node rejoins with its disks"
            );
            show_error(content, &message, clock.now, plan);
        }
        Some(fault) if fault.reason == Reason::DiskNotAnswering => {}
        Some(fault) => {
            show_error(content, &format!("on {node}: {}", fault.message), clock.now, plan)
        }
        None if copy.is_mountable() && copy.is_status_recent() => show_ready(content, copy, plan),
        None => {}
    }
}

/// Whether the content's snapshot has been looked for long enough.
fn is_missing(world: &World, content: &Content, clock: &Clock, plan: &mut Plan) -> bool {
    let since = world.missing_since(&content.meta.uid).unwrap_or_else(|| {
        plan.remember(Memo::SnapshotMissing(content.meta.uid.clone(), Some(clock.now)));
        clock.now
    });
    clock.reached(after(since, LISTING_PATIENCE))
}
