//! Takes the snapshot of a Btrfs volume as a subvolume, in place of a round.

use std::time::SystemTime;

use rustix::fs::RenameFlags;

use super::{
    frozen_copy::TemporarySubvolume,
    meter::{Reached, Round, SnapshotSize},
    receiver::open_target,
    room,
};
use crate::{Backend, Result, State, Store, sys::btrfs, walk};

/// Returns whether that was possible. If not, the target is as it was.
pub(super) fn take(
    store: &Store,
    name: &str,
    source: &Store,
    source_name: &str,
    round: &Round,
) -> Result<bool> {
    let target = open_target(store, name)?;
    let original = source.require(source_name).and_then(|record| source.open_copy(record));
    let is_suited = |backend, state| (backend, state) == (Backend::Btrfs, State::Ready);
    let Some(original) = original.ok().filter(|it| {
        is_suited(it.record.backend, it.record.state)
            && target.record.snapshot.is_some()
            && store.path() == source.path()
    }) else {
        return Ok(false);
    };

    let failed = target.failed("take");
    // A subvolume is there if the agent died before it had recorded an earlier try.
    let is_retry = btrfs::is_subvolume(&target.data).map_err(&failed)?;
    let is_replaceable = is_retry || walk::is_empty(&target.data).map_err(&failed)?;
    let taken = is_replaceable.then(|| TemporarySubvolume::of(&original)).transpose();
    let Some(snapshot) = taken.map_err(&failed)?.flatten() else {
        if is_retry {
            btrfs::unlock(&target.data).map_err(&failed)?;
        }
        return Ok(false);
    };
    let time = SystemTime::now();

    let needed = snapshot.open().and_then(btrfs::referenced).map_err(&failed)?;
    room::admit(round, &target, SnapshotSize { needed, held: 0, shares_blocks: true, tree: None })?;
    // What was there before gets the temporary name, and so is removed.
    let (volumes, flags) = (&store.volumes, RenameFlags::EXCHANGE);
    let exchange = || {
        rustix::fs::renameat_with(volumes, &snapshot.entry, volumes, &target.entry.name, flags)?;
        btrfs::commit(volumes)
    };
    exchange().map_err(&failed)?;
    round.meter.set(needed, needed);
    round.reached.get_or_init(|| Reached::Instant(time));
    Ok(true)
}
