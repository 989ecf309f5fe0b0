//! Takes the snapshot that a content asks for, on the disk of its source.

use std::collections::BTreeMap;

use localpool_api::{Backend, Bytes, Cause, ClaimRecord, Reason, SnapshotRecord, VolumeRecord};

use super::content::{mark_being_created, show_error};
use crate::{
    effect::{Check, Plan, copy_transition, transition},
    model::{Clock, Content, VolumeCopy, VolumeName, World},
    rules::data_source::{self, NextForFill},
};

/// `copy` is the one that is being filled, if there is one yet.
pub(super) fn plan(
    world: &World,
    content: &Content,
    handle: &VolumeName,
    copy: Option<&VolumeCopy>,
    clock: &Clock,
    plan: &mut Plan,
) {
    let Some(volume) = &content.volume else { return };
    let Some(source) = world.active_copy(volume) else {
        // A PoolVolume is rebuilt from its PV, and a move replaces a PV.
        if world.pv(volume).is_none_or(|pv| pv.ours.is_none())
            && world.pool_move_of(volume).is_none()
        {
            plan.effects.extend(copy.map(transition::forget));
            show_error(
                content,
                &format!("localpool has no volume {volume} to take a snapshot of"),
                clock.now,
                plan,
            );
        }
        return;
    };
    let readable = data_source::check_readable(world, source);
    if let Err(cause) = &readable
        && cause.reason == Reason::SourceUnavailable
    {
        plan.effects.extend(copy.map(transition::forget));
        return show_error(content, &cause.message, clock.now, plan);
    }
    let Some(copy) = copy else {
        return match readable {
            Ok(()) => begin(world, content, handle, source, plan),
            Err(cause) => warn(world, content, &cause, plan),
        };
    };
    match data_source::next_for_fill(world, copy, source, clock) {
        NextForFill::GoOn => readable
            .err()
            .as_ref()
            .or(copy.fault())
            .into_iter()
            .for_each(|it| warn(world, content, it, plan)),
        NextForFill::Update(incoming) => {
            plan.effects.extend(copy_transition::update_incoming(copy, incoming))
        }
        NextForFill::StartOver => plan.push(transition::forget(copy)),
        NextForFill::Failed(cause) => {
            let message = format!("on {}: {}", copy.spec.node, cause.message);
            show_error(content, &message, clock.now, plan);
        }
    }
}

fn begin(
    world: &World,
    content: &Content,
    handle: &VolumeName,
    source: &VolumeCopy,
    plan: &mut Plan,
) {
    // The cache may not show yet that this content has had its snapshot.
    plan.confirm(Check::Present(content.meta.unchanged()));
    mark_being_created(content, true, plan);
    let original = &source.spec.volume;
    let snapshot = SnapshotRecord {
        name: content.snapshot.name.clone(),
        restore_size: source.promised(),
        requested: world.claim_of(source).map_or(source.promised(), |claim| claim.request),
        taken: None,
    };
    let record = VolumeRecord {
        directory: handle.to_string(),
        backend: if original.is_block() { Backend::Image } else { Backend::Directory },
        fs_type: None,
        // The agent reserves room once it has listed the source.
        size: Bytes::ZERO,
        pv_uid: None,
        trash_retention: None,
        // A snapshot is never restored as that claim, and a PoolNode lists many of them.
        claim: ClaimRecord { annotations: BTreeMap::new(), ..original.claim.clone() },
        snapshot: Some(Box::new(snapshot)),
        ..original.clone()
    };
    let incoming = data_source::incoming(world, source);
    plan.push(copy_transition::create_filled(
        &handle.first_copy(),
        &source.spec.node,
        record,
        incoming,
        None,
    ));
}

/// Tells of a fault that may pass in an event, where the snapshot's owner sees it.
fn warn(world: &World, content: &Content, cause: &Cause, plan: &mut Plan) {
    if cause.reason.is_fault() {
        let about = world.snapshot(&content.snapshot).map_or(&content.meta, |it| &it.meta);
        plan.warn(world, about, cause.clone());
    }
}
