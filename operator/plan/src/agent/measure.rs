//! Chooses which Directory volume to measure. The kernel keeps the figures of the other backends.

use std::time::{Duration, Instant};

use localpool_api::{Backend, Bytes};

use super::{
    Entry,
    found::CopyOnPath,
    inventory::{Inventory, LastWalk},
};
use crate::model::CopyName;

/// A copy rests this long between walks, or [`REST_PER_WALK`] times as long as its walk took.
const SHORTEST_REST: Duration = Duration::from_secs(10);
const REST_PER_WALK: u32 = 20;

impl Inventory {
    /// The copy on a path that is most overdue, with its filesystem's free bytes. While those stand
    /// still, nothing is walked again.
    pub fn next_to_measure(&self, path: &str, now: Instant) -> Option<(CopyOnPath, Bytes)> {
        let state = self.paths.get(path).filter(|it| it.fault.is_none() && it.hang.is_none())?;
        let is_due = |name: &CopyName, entry: &Entry, walk: LastWalk| {
            let size = entry.found.manifest.volume.size;
            let threshold = self.pool_volumes.get(name).and_then(|it| it.spec.growth_threshold);
            // Only a walk at its present size can make it grow again.
            let has_grown = threshold.is_some() && entry.health.measured_at_size != Some(size);
            let mut lines =
                threshold.map(|it| size.scaled(it.0.into(), 100)).into_iter().chain([size]);
            let is_urgent =
                lines.any(|line| may_have_crossed(line, entry, walk.available, state.available));
            let rests_until = if is_urgent { walk.ended + SHORTEST_REST } else { walk.rests_until };
            rests_until <= now && (walk.available != state.available || has_grown)
        };
        let (name, _) = (state.entries.iter())
            .filter(|(_, entry)| entry.found.manifest.volume.backend == Backend::Directory)
            .filter(|(_, entry)| !entry.found.is_snapshot())
            .filter(|(name, entry)| {
                entry.found.is_whole()
                    && entry.last_walk.is_none_or(|walk| is_due(name, entry, walk))
            })
            .min_by_key(|(_, entry)| entry.last_walk.map(|walk| walk.rests_until))?;
        Some((CopyOnPath::new(path, name), state.available))
    }

    /// Lets a copy rest after a walk, however that ended. `available` is what
    /// [`next_to_measure`](Self::next_to_measure) gave.
    pub fn note_walk(&mut self, at: &CopyOnPath, available: Bytes, took: Duration, now: Instant) {
        let rests_until = now + SHORTEST_REST.max(took * REST_PER_WALK);
        if let Some(entry) = self.entry_mut(at) {
            entry.last_walk = Some(LastWalk { ended: now, rests_until, available });
        }
    }

    /// Takes in what a finished walk has counted, which began when the volume had `size`. Returns
    /// whether that is news.
    pub fn note_usage(&mut self, at: &CopyOnPath, size: Bytes, bytes: Bytes, inodes: u64) -> bool {
        self.entry_mut(at).is_some_and(|entry| {
            entry.inodes = inodes;
            let size_before = entry.health.measured_at_size.replace(size);
            std::mem::replace(&mut entry.occupied, bytes) != bytes || size_before != Some(size)
        })
    }
}

/// Whether its filesystem's free bytes have moved far enough to take it over `line`, or back.
fn may_have_crossed(line: Bytes, entry: &Entry, free_before: Bytes, free_now: Bytes) -> bool {
    match entry.occupied > line {
        true => free_now - free_before >= entry.occupied - line,
        false => free_before - free_now > line - entry.occupied,
    }
}
