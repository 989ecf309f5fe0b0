//! Space held back so that records can be written, and copies deleted, on a full disk.

use std::{io, os::fd::OwnedFd, sync::Mutex};

use rustix::fs::{AtFlags, FallocateFlags, OFlags};

use crate::{
    Error, Result, Store, durable,
    locks::{FilesystemLocks, lock},
    step, unwatched,
};

const FILE: &str = "ballast";
const SIZE: u64 = 4 << 20;
const STRIDE: u64 = 64 << 10;

impl Store {
    /// Runs `write`, and again without the ballast if there was no space.
    pub(crate) fn even_if_full<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        match write() {
            Err(Error::NoSpace { .. }) => {}
            outcome => return outcome,
        }
        // Its holder may be erasing many files.
        let _alone = unwatched(|| lock_of(&self.metadata).map(lock));
        // If there is no ballast to drop, the second try reports the lack of space.
        let _ = drop_ballast(&self.metadata);
        step::done("drop the ballast");
        let outcome = write();
        let _ = fill(&self.metadata);
        outcome
    }

    pub(crate) fn refill_ballast(&self) {
        refill(&self.metadata);
    }
}

/// Takes back as much as there is room for; a later call takes the rest.
pub(crate) fn refill(metadata: &OwnedFd) {
    if let Some(Ok(_alone)) = lock_of(metadata).map(Mutex::try_lock) {
        let _ = fill(metadata);
    }
}

fn lock_of(metadata: &OwnedFd) -> Option<&'static Mutex<()>> {
    Some(&FilesystemLocks::of(rustix::fs::fstat(metadata).ok()?.st_dev).ballast)
}

fn drop_ballast(metadata: &OwnedFd) -> io::Result<()> {
    // Unlinking frees an inode too. Freed space is reusable only after the journal commits.
    rustix::fs::unlinkat(metadata, FILE, AtFlags::empty())?;
    Ok(rustix::fs::syncfs(metadata)?)
}

fn fill(metadata: &OwnedFd) -> io::Result<()> {
    let file = durable::open(metadata, FILE, OFlags::WRONLY | OFlags::CREATE)?;
    let held = rustix::fs::fstat(&file)?.st_size as u64;
    for offset in (held..SIZE).step_by(STRIDE as usize) {
        rustix::fs::fallocate(&file, FallocateFlags::empty(), offset, STRIDE)?;
    }
    Ok(())
}
