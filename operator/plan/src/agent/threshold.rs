//! Watches a volume that grows by itself: says when it is over its threshold, and when to look again.

use std::time::Duration;

use localpool_api::{Backend, Bytes, Threshold};

use super::health::{Fullness, Health, Level, Reading};
use crate::model::VolumeCopy;

/// An idle volume is read often enough to catch a writer that begins at this many bytes a second.
const BURST_RATE: u64 = 32 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const SHORTEST_IDLE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A volume stays over its threshold until it is this many points below, so that one which hovers
/// there causes no writes to the API server.
const HYSTERESIS: u32 = 2;

impl Reading {
    pub fn is_over(&self) -> bool {
        self.fullness.percent() > self.threshold.0
    }

    /// How long the next reading can wait: half the time in which the volume would reach its
    /// threshold at its present rate, and no longer than a sudden writer would need to fill it.
    pub fn pause(&self, before: Option<&Self>) -> Duration {
        let Fullness { bytes, inodes, .. } = self.fullness;
        let until_full = Duration::from_millis(bytes.free / (BURST_RATE / 1000));
        let until_threshold = before.into_iter().flat_map(|before| {
            let elapsed = self.taken.saturating_duration_since(before.taken);
            let levels = [Some((before.fullness.bytes, bytes)), before.fullness.inodes.zip(inodes)];
            levels
                .into_iter()
                .flatten()
                .filter_map(move |(then, now)| self.time_to_threshold(then, now, elapsed))
        });
        let pause = match until_threshold.min() {
            Some(time) => (time / 2).min(until_full),
            // The second reading tells the rate.
            None if before.is_none() => SHORTEST_PAUSE,
            None => until_full.max(SHORTEST_IDLE_PAUSE),
        };
        pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    /// `None` unless the level has risen.
    fn time_to_threshold(&self, then: Level, now: Level, elapsed: Duration) -> Option<Duration> {
        let added = now.used.checked_sub(then.used).filter(|added| *added > 0)?;
        let line = (Bytes(now.used) + Bytes(now.free)).scaled(self.threshold.0.into(), 100);
        let elapsed = u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX);
        Some(Duration::from_millis((line - Bytes(now.used)).scaled(elapsed, added).0))
    }
}

impl Health {
    /// Whether readings of the copy have to begin, or begin anew. A Directory volume has none: its
    /// walks tell.
    pub fn needs_readings(&self, threshold: Option<Threshold>) -> bool {
        let Some((fullness, threshold)) = self.fullness.zip(threshold) else { return false };
        let is_under_way = self
            .last_reading
            .is_some_and(|it| (it.threshold, it.fullness.size) == (threshold, fullness.size));
        self.is_mounted && fullness.percent() <= threshold.0 && !is_under_way
    }
}

/// How full the copy is, if it is over its threshold. Only a reading at its present `size` counts, so
/// a reading from before a growth asks for no second one. `held` is what it takes on its disk.
pub(super) fn over_threshold(
    copy: &VolumeCopy,
    health: &Health,
    held: Bytes,
    size: Bytes,
) -> Option<u32> {
    let threshold = copy.spec.growth_threshold?.0;
    let percent = match copy.spec.volume.backend {
        Backend::Directory => {
            health.measured_at_size.filter(|at| *at == size)?;
            u32::try_from((u128::from(held.0) * 100).div_ceil(size.0.max(1).into()))
                .unwrap_or(u32::MAX)
        }
        _ => health.fullness.filter(|it| it.size == size)?.percent(),
    };
    let was_at_this_size = copy.status.as_ref().is_some_and(|before| before.size == size);
    // The figure moves only when it is off by a quarter.
    let is_close = |before: &u32| before.abs_diff(percent) < percent / 4;
    let before = copy.over_threshold().filter(|_| was_at_this_size);
    match percent > threshold {
        true => before.filter(is_close).or(Some(percent)),
        false => before.filter(|_| percent + HYSTERESIS > threshold),
    }
}
