//! Following and stopping a walk over a tree from another thread.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

/// How far erasing or measuring has got, and whether it is to stop. The walk checks that between
/// any two entries.
#[derive(Debug, Default)]
pub struct Progress {
    entries: AtomicU64,
    bytes: AtomicU64,
    is_cancelled: AtomicBool,
    limit: Option<Duration>,
    first_check: OnceLock<Instant>,
}

/// How a walk that did not fail has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Ending {
    Finished,
    /// It stopped between two entries, and the call can be repeated.
    Cancelled,
}

impl Progress {
    /// Makes a progress that counts as cancelled once the walk has run for `limit`. What a call
    /// does before its walk, such as syncing a record, does not count.
    pub fn cancelled_after(limit: Duration) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }

    /// The files and directories that have been erased or measured.
    pub fn entries(&self) -> u64 {
        self.entries.load(Relaxed)
    }

    /// The space that those take, or took, on the disk.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        let is_over = |limit| self.first_check.get_or_init(Instant::now).elapsed() >= limit;
        self.is_cancelled.load(Relaxed) || self.limit.is_some_and(is_over)
    }

    /// Counts one more entry.
    pub(crate) fn add(&self, bytes: u64) {
        self.entries.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }
}
