//! Whether the source's files fit the target. The estimate is low, so that a refusal is certain.

use super::{
    meter::{Round, SnapshotSize},
    plan::Plan,
    tree::Tree,
};
use crate::{Backend, Error, Result, store::OpenCopy, sys::btrfs};

/// A disk with fewer free bytes counts as full.
pub(super) const NEARLY_FULL: u64 = 1 << 20;

/// The unit in which the target's files take space.
pub(super) fn block_size(tree: &Tree<'_>) -> Result<u64> {
    let inspect = || {
        // Btrfs keeps small files among its metadata.
        let is_btrfs = btrfs::is_btrfs(&tree.root)?;
        let block = rustix::fs::fstatvfs(&tree.root)?.f_frsize.clamp(1, super::list::BLOCK);
        std::io::Result::Ok(if is_btrfs { 1 } else { block })
    };
    inspect().map_err(tree.copy.failed("inspect"))
}

/// Has the caller reserve room for a snapshot.
pub(super) fn admit(round: &Round, copy: &OpenCopy<'_>, size: SnapshotSize) -> Result<()> {
    let admitted = round.admit.as_ref().map_or(Ok(()), |admit| admit(size));
    admitted.map_err(|why| Error::DoesNotFit {
        name: copy.record.name.clone(),
        why,
        fix: "free room on its disk",
    })
}

/// Fails with [`Error::DoesNotFit`]. The stale files must have been removed.
pub(super) fn check(tree: &Tree<'_>, plan: &Plan, can_reflink: bool) -> Result<()> {
    let copy = tree.copy;
    if plan.has_freed_space && copy.record.backend == Backend::Btrfs {
        // A qgroup learns of freed space at the commit.
        btrfs::commit(&tree.root).map_err(copy.failed("sync"))?;
    }
    if lack(tree, plan, can_reflink)?.is_none() {
        return Ok(());
    }
    // A filesystem may free the space of removed files in the background.
    tree.sync()?;
    lack(tree, plan, can_reflink)?
        .map_or(Ok(()), |why| Err(no_room(copy, plan.needed, plan.held, why)))
}

fn lack(tree: &Tree<'_>, plan: &Plan, can_reflink: bool) -> Result<Option<String>> {
    let (record, Plan { needed, inodes, held, .. }) = (&tree.copy.record, plan);
    let disk = rustix::fs::fstatvfs(&tree.root).map_err(tree.copy.failed("inspect"))?;
    let mut room = match can_reflink {
        true => u64::MAX,
        false => held.saturating_add(disk.f_bavail.saturating_mul(disk.f_frsize)),
    };
    if record.backend != Backend::Directory {
        room = room.min(record.size);
    }
    Ok(if *needed > room {
        Some(format!("the files need {needed} bytes, and it has room for {room}"))
    } else if record.backend.is_image() && *inodes > disk.f_files {
        Some(format!("there are {inodes} files, and it has {} inodes", disk.f_files))
    } else {
        None
    })
}

/// Turns a lack of space during a round into [`Error::DoesNotFit`].
pub(super) fn explain(error: Error, copy: &OpenCopy<'_>, total: u64) -> Error {
    let Error::NoSpace { action, detail } = error else { return error };
    let why =
        format!("its size is {} bytes, and it could not {action}: {detail}", copy.record.size);
    match total {
        // The source has not been added up yet.
        0 => no_room(copy, 0, 0, why),
        _ => no_room(copy, total, 0, format!("the files hold {total} bytes, {why}")),
    }
}

/// Blames the disk, unless the volume's own limit is what was reached. An image has its space already.
fn no_room(copy: &OpenCopy<'_>, needed: u64, held: u64, why: String) -> Error {
    let record = &copy.record;
    let is_disk_short = || {
        let missing = needed.saturating_sub(held).max(NEARLY_FULL);
        copy.store.space().is_ok_and(|space| space.available < missing)
    };
    let is_disk_full = record.backend == Backend::Directory
        || record.snapshot.is_some()
        || (!record.backend.is_image() && needed <= record.size && is_disk_short());
    if !is_disk_full {
        return does_not_fit(copy, why);
    }
    Error::DoesNotFit { name: record.name.clone(), why, fix: "free room on its disk" }
}

pub(super) fn does_not_fit(copy: &OpenCopy<'_>, why: String) -> Error {
    Error::DoesNotFit { name: copy.record.name.clone(), why, fix: "make it larger" }
}
