//! How the source of a round holds one instant of a copy that may be in use.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    os::fd::{AsFd, OwnedFd},
};

use super::{
    frozen_copy::{TemporarySubvolume, file_for_reflink},
    list::Entry,
    lister::{Lister, stat},
    message::Wanted,
    tree::Tree,
};
use crate::{
    Backend, ImageFormat, PauseLimit, Result, State,
    pause::{Pause, Writers},
    store::OpenCopy,
    sys::LoopDevice,
};

/// What keeps the data that a round reads from changing.
pub(super) enum Hold<'a> {
    /// It never changes, since it is a snapshot, or a reflink of the image.
    Unchanging,
    Subvolume {
        _snapshot: TemporarySubvolume<'a>,
    },
    /// It has no writers, or they are stopped. Only a second look shows whether that was all of them.
    Paused(Pause),
}

/// Gets hold of an instant, and returns the data to read if that is not the copy's own. `None` if it
/// would take a longer pause than is `wanted`, or the writers are not to be paused yet.
pub(super) fn hold<'a>(
    copy: &OpenCopy<'a>,
    wanted: Wanted,
    limit: PauseLimit,
) -> Result<Option<(Hold<'a>, Option<OwnedFd>)>> {
    let failed = copy.failed("take a point-in-time copy of");
    if copy.record.state == State::Snapshot {
        return Ok(Some((Hold::Unchanging, None)));
    }
    if copy.record.backend == Backend::Btrfs
        && let Some(snapshot) = TemporarySubvolume::of(copy).map_err(&failed)?
    {
        let data = snapshot.open().map_err(&failed)?;
        return Ok(Some((Hold::Subvolume { _snapshot: snapshot }, Some(data))));
    }

    let writers = Writers::of(copy)?;
    let is_busy_image = copy.record.backend.is_image() && !writers.is_empty();
    let reflink = is_busy_image.then(|| file_for_reflink(copy)).flatten();
    if wanted == Wanted::InstantIfQuick && !writers.is_empty() && reflink.is_none() {
        return Ok(None);
    }
    // Freezing a filesystem writes its cache out. What is done beforehand does not stall the writers.
    if is_busy_image {
        flush(copy)?;
    }
    let Some(pause) = Pause::begin(copy, writers, limit)? else { return Ok(None) };
    let Some(reflink) = reflink else { return Ok(Some((Hold::Paused(pause), None))) };
    if copy.record.backend == Backend::Image(ImageFormat::Block) {
        flush(copy)?;
    }
    // The kernel holds writes off during a reflink, so it is one instant even if the pause has ended.
    rustix::fs::ioctl_ficlone(&reflink, &copy.data).map_err(copy.failed("reflink"))?;
    Ok(Some((Hold::Unchanging, Some(reflink))))
}

/// Writes what an image's users have left in the cache through to the image.
fn flush(image: &OpenCopy<'_>) -> Result<()> {
    if image.record.backend != Backend::Image(ImageFormat::Block) {
        return Tree::open(image)?.sync();
    }
    let device = LoopDevice::find(image.data.as_fd());
    device.and_then(|it| it.map_or(Ok(()), |it| it.flush())).map_err(image.failed("flush"))
}

/// Differs after any change to the entries that it has taken in.
#[derive(Default)]
pub(super) struct Fingerprint(DefaultHasher);

impl Fingerprint {
    pub(super) fn add(&mut self, entry: &Entry) {
        (&entry.path, entry.version.inode, entry.version.ctime, entry.size).hash(&mut self.0);
    }

    /// Of a tree as it is now, or without one, of the image of a block volume.
    pub(super) fn of(copy: &OpenCopy<'_>, tree: Option<&Tree<'_>>) -> Result<Self> {
        let mut all = Self::default();
        if let Some(tree) = tree {
            let mut lister = Lister::new(tree);
            while let Some(entry) = lister.next()? {
                all.add(&entry);
            }
        } else {
            flush(copy)?;
            let image = stat(&copy.data, c"").map_err(copy.failed("inspect"))?;
            all.add(&Entry::new(Default::default(), &image));
        }
        Ok(all)
    }
}

impl Hold<'_> {
    /// Lets the writers go on. Returns why what was read may not be one instant, if it may not.
    pub(super) fn end(
        &mut self,
        before: &Fingerprint,
        now: impl FnOnce() -> Result<Fingerprint>,
    ) -> Result<Option<String>> {
        let Self::Paused(pause) = self else { return Ok(None) };
        let has_changed = pause.lapse().is_none() && now()?.0.finish() != before.0.finish();
        let changed = "something wrote to it that was not paused: a container that has just started, or a process outside the claim's pods";
        let lapse = pause.lapse().or_else(|| has_changed.then(|| changed.into()));
        *self = Self::Unchanging;
        Ok(lapse)
    }
}
