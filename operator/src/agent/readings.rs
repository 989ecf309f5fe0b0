//! Reads how full a volume is that grows by itself, more often the sooner it may pass its threshold.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use localpool_plan::agent::{CopyOnPath, Reading};

use super::{Agent, Job, disks::Lane, health::fullness};
use crate::queue::Again;

/// The least time between a reconcile and the readings that it begins. Each wakes the other.
pub(super) const FIRST_READING_AFTER: Duration = Duration::from_millis(200);

impl Agent {
    /// Takes a reading. They end when the volume is over its threshold or tells nothing, and its
    /// next reconcile begins them again.
    pub(super) async fn watch_threshold(self: &Arc<Self>, at: CopyOnPath) -> Again {
        let copy = at.clone();
        let reading = self.on_disk(&at.path, Lane::Job, move |agent| agent.read(&copy)).await;
        let reading = reading.ok().flatten();
        let goes_on = reading.filter(|it| !it.is_over());
        let mut before = None;
        self.inventory.lock().note_health(&at, |health| {
            before = std::mem::replace(&mut health.last_reading, goes_on);
        });
        if reading.is_some_and(|it| it.is_over()) {
            self.queue.wake(Job::Volume(at));
        }
        goes_on.map_or(Again::WhenWoken, |it| Again::After(it.pause(before.as_ref())))
    }

    fn read(&self, at: &CopyOnPath) -> Option<Reading> {
        // Without the lock, the reading could make an unmount fail.
        let _guard = self.lock_copy(at);
        let (record, threshold, size) = {
            let inventory = self.inventory.lock();
            let spec = &inventory.pool_volume_at(at)?.spec;
            (spec.volume.clone(), spec.growth_threshold?, inventory.entry(at)?.found.usable)
        };
        // The copy's reconcile reports whatever keeps it from being read.
        let usage = self.open(&record).ok()?.live_usage(at.name.as_str(), threshold.0).ok()??;
        Some(Reading {
            fullness: fullness(usage, record.backend, size),
            threshold,
            taken: Instant::now(),
        })
    }
}
