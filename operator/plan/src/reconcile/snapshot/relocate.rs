//! Begins to move a snapshot to another disk, for `evacuate` and for `drain`.

use localpool_api::{Bytes, Cause, Incoming};

use crate::{
    effect::{Check, Plan, copy_transition},
    model::{Memo, Timestamp, VolumeCopy, World},
    rules::{
        data_source,
        moves::{
            evacuation::is_on_evacuated_path,
            snapshots::{SnapshotTarget, awaits_move, choose_target, successor},
        },
        place::Place,
    },
};

/// Plans the new copy. The snapshot's own planner sees to the rest.
pub fn begin_move(
    world: &World,
    copy: &VolumeCopy,
    leaving: &Place,
    bandwidth: Option<Bytes>,
    now: Timestamp,
    plan: &mut Plan,
) -> Result<SnapshotTarget, Cause> {
    let target = choose_target(world, copy, leaving, now)?;
    let SnapshotTarget { name, node, record } = target.clone();
    plan.confirm(Check::Present(copy.meta.unchanged()));
    plan.remember(Memo::Promise(name.clone(), node.clone(), Box::new(record.clone())));
    plan.push(copy_transition::create_filled(
        &name,
        &node,
        record,
        Incoming { bandwidth, ..data_source::incoming(world, copy) },
        None,
    ));
    Ok(target)
}

/// Moves the next snapshot off an evacuated path. Each node sends one at a time.
pub(crate) fn evacuate(world: &World, now: Timestamp, plan: &mut Plan) {
    let is_sending = |copy: &VolumeCopy| {
        world
            .snapshot_copies_on(&copy.spec.node)
            .any(|it| successor(world, it).is_some_and(VolumeCopy::is_reading))
    };
    // A deleted snapshot stays only while it is read, and its planner would drop a new copy at once.
    let is_kept =
        |copy: &VolumeCopy| world.contents_of(&copy.name.volume()).any(|it| !it.is_released);
    let leaving = world
        .snapshot_copies()
        .filter(|it| is_on_evacuated_path(world, it) && awaits_move(world, it) && is_kept(it));
    for copy in leaving.filter(|copy| !is_sending(copy)) {
        let place =
            Place { node: copy.spec.node.clone(), path: Some(copy.spec.volume.path.clone()) };
        // The config's status says why one stays.
        if begin_move(world, copy, &place, None, now, plan).is_ok() {
            return;
        }
    }
}
