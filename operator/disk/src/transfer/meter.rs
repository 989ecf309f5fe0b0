//! What a caller tells a round, and what it can learn of it while it runs.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use crate::record::TreeTotals;

use super::message::Wanted;

/// One pass over the source, which brings the target up to date.
#[derive(Clone, Default)]
pub struct Round {
    /// For the last round of a move, the token that the source must be set aside with.
    pub last: Option<String>,
    pub wanted: Wanted,
    /// Set by a round that has finished, if the source gave it an instant.
    pub reached: Arc<OnceLock<Reached>>,
    /// For a snapshot, whose size is known only once its source is listed.
    pub admit: Option<Admit>,
    pub meter: Arc<Meter>,
}

/// What has come of an instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reached {
    /// The target is what the source was at this time.
    Instant(SystemTime),
    /// The target has the source's files, but not of one instant.
    Spoiled(String),
}

/// Reserves room for a snapshot before anything is copied to it, or says why there is none.
pub type Admit = Arc<dyn Fn(SnapshotSize) -> Result<(), String> + Send + Sync>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SnapshotSize {
    /// The bytes that it holds after this round.
    pub needed: u64,
    /// What it has of those already.
    pub held: u64,
    pub shares_blocks: bool,
    pub tree: Option<TreeTotals>,
}

/// The figures and the bandwidth limit of a copy. One meter can serve all of its rounds.
#[derive(Debug, Default)]
pub struct Meter {
    /// Bytes per second, or 0 for no limit.
    bandwidth: AtomicU64,
    copied: AtomicU64,
    total: AtomicU64,
    received: AtomicU64,
}

impl Meter {
    /// Takes effect at once, also in a round that is running. The last round has no limit.
    pub fn set_bandwidth(&self, bytes_per_second: Option<u64>) {
        self.bandwidth.store(bytes_per_second.map_or(0, |limit| limit.max(1)), Relaxed);
    }

    /// How much of [`Self::total`] the target has. It falls when a round finds changes.
    pub fn copied(&self) -> u64 {
        self.copied.load(Relaxed).min(self.total())
    }

    /// The bytes of data that the source held when it was last listed. Holes do not count.
    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    /// The bytes that have come from the source in all rounds. It only rises.
    pub fn received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    pub(super) fn bandwidth(&self) -> Option<u64> {
        Some(self.bandwidth.load(Relaxed)).filter(|limit| *limit > 0)
    }

    pub(super) fn set(&self, copied: u64, total: u64) {
        self.copied.store(copied, Relaxed);
        self.total.store(total, Relaxed);
    }

    pub(super) fn add_copied(&self, bytes: u64) {
        self.copied.fetch_add(bytes, Relaxed);
    }

    pub(super) fn add_received(&self, bytes: u64) {
        self.received.fetch_add(bytes, Relaxed);
    }
}
