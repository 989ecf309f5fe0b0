//! Chooses which Directory volume to measure. The kernel keeps the figures of the other backends.

use std::time::{Duration, Instant};

use localpool_api::{Backend, Bytes};

use super::{
    Entry,
    found::CopyOnPath,
    inventory::{Inventory, LastWalk},
};
use crate::model::VolumeCopy;

/// A copy rests this long between walks, or [`REST_PER_WALK`] times as long as its walk took.
const SHORTEST_REST: Duration = Duration::from_secs(10);
const REST_PER_WALK: u32 = 20;
/// A copy that has stopped changing rests this long for each copy on its path, so that all such
/// copies together cost the same, however many they are.
const IDLE_REST_PER_COPY: Duration = Duration::from_millis(200);

impl Inventory {
    /// Up to `limit` copies on a path that are due, the most overdue first. While its filesystem's
    /// free bytes stand still, nothing is walked again.
    pub fn due_for_measuring(&self, path: &str, now: Instant, limit: usize) -> Vec<CopyOnPath> {
        let state = self.paths.get(path).filter(|it| it.fault.is_none() && it.hang.is_none());
        let Some(state) = state else { return Vec::new() };
        let idle_rest = IDLE_REST_PER_COPY * u32::try_from(state.entries.len()).unwrap_or(u32::MAX);
        let is_due = |entry: &Entry, copy: Option<&VolumeCopy>, walk: LastWalk| {
            let size = entry.found.manifest.volume.size;
            let threshold = copy.and_then(|it| it.spec.growth_threshold);
            // Only a walk at its present size can make it grow again.
            let has_grown = threshold.is_some() && entry.health.measured_at_size != Some(size);
            let mut lines =
                threshold.map(|it| size.scaled(it.0.into(), 100)).into_iter().chain([size]);
            let is_urgent =
                lines.any(|line| may_have_crossed(line, entry, walk.available, state.available));
            let is_idle = walk.found_no_change && threshold.is_none() && entry.occupied <= size;
            let rests_until = match (is_urgent, is_idle) {
                (true, _) => walk.ended + SHORTEST_REST,
                (false, true) => walk.rests_until.max(walk.ended + idle_rest),
                (false, false) => walk.rests_until,
            };
            rests_until <= now && (walk.available != state.available || has_grown)
        };
        let mut due: Vec<_> = (self.with_pool_volumes(state))
            .filter(|(_, entry, _)| entry.found.manifest.volume.backend == Backend::Directory)
            .filter(|(_, entry, _)| !entry.found.is_snapshot() && entry.found.is_whole())
            .filter(|(_, entry, copy)| entry.last_walk.is_none_or(|it| is_due(entry, *copy, it)))
            .map(|(name, entry, _)| (entry.last_walk.map(|walk| walk.rests_until), name))
            .collect();
        due.sort_unstable();
        due.into_iter().take(limit).map(|(_, name)| CopyOnPath::new(path, name)).collect()
    }

    /// Lets a copy rest after a walk, however that ended. `available` is its path's free bytes from
    /// before the walk.
    pub fn note_walk(&mut self, at: &CopyOnPath, available: Bytes, took: Duration, now: Instant) {
        let rests_until = now + SHORTEST_REST.max(took * REST_PER_WALK);
        if let Some(entry) = self.entry_mut(at) {
            entry.last_walk =
                Some(LastWalk { ended: now, rests_until, available, found_no_change: false });
        }
    }

    /// Takes in what a finished walk has counted, which began when the volume had `size`. Returns
    /// whether that is news.
    pub fn note_usage(&mut self, at: &CopyOnPath, size: Bytes, bytes: Bytes, inodes: u64) -> bool {
        self.entry_mut(at).is_some_and(|entry| {
            if let Some(walk) = &mut entry.last_walk {
                walk.found_no_change = (entry.occupied, entry.inodes) == (bytes, inodes);
            }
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
