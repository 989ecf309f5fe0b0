//! Measures Directory volumes in the background, one at a time and at a bounded pace.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use localpool_api::{Backend, Bytes, VolumeRecord};
use localpool_disk::{DiskId, Error, Pace};
use localpool_plan::agent::Stored;
use parking_lot::Mutex;

use super::{Agent, Job};
use crate::queue::Again;

const ENTRIES_PER_SECOND: u32 = 5000;
/// A volume rests this long between walks, or twenty times as long as its walk took.
const SHORTEST_REST: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Measurer {
    /// By volume: when it may be walked again, and its filesystem's free bytes at the last walk.
    walked: Mutex<BTreeMap<String, (Instant, Bytes)>>,
    current: Mutex<Option<String>>,
    cancel: AtomicBool,
}

impl Measurer {
    /// Ends the walk of a volume that is about to be erased.
    pub fn abandon(&self, name: &str) {
        if self.current.lock().as_deref() == Some(name) {
            self.stop();
        }
    }

    pub fn stop(&self) {
        self.cancel.store(true, Ordering::Relaxed);
    }
}

impl Agent {
    pub(super) fn measure_next(&self) -> Again {
        let Some((name, record, available)) = self.most_overdue() else {
            return Again::After(LOOK_EVERY);
        };
        let begun = Instant::now();
        if let Err(error) = self.measure(&name, &record) {
            tracing::debug!(volume = name, %error, "cannot measure");
        }
        let rested = Instant::now() + SHORTEST_REST.max(begun.elapsed() * 20);
        self.measurer.walked.lock().insert(name, (rested, available));
        Again::After(Duration::from_millis(20))
    }

    /// While a filesystem's free space stands still, nothing on it is walked.
    fn most_overdue(&self) -> Option<(String, VolumeRecord, Bytes)> {
        let (inventory, mut walked, now) =
            (self.inventory.lock(), self.measurer.walked.lock(), Instant::now());
        walked.retain(|name, _| {
            inventory.paths.values().any(|state| state.entries.contains_key(name))
        });
        let reachable = inventory.paths.values().filter(|state| state.fault.is_none());
        let volumes = reachable.flat_map(|state| {
            state.entries.iter().map(move |(name, entry)| (name, entry, state.available))
        });
        let (name, entry, available) = volumes
            .filter(|(_, entry, _)| entry.found.manifest.volume.backend == Backend::Directory)
            .filter(|(_, entry, _)| {
                !matches!(entry.found.state, Stored::Creating | Stored::Erasing)
            })
            .filter(|(name, _, available)| {
                walked.get(*name).is_none_or(|(rested, then)| *rested <= now && then != available)
            })
            .min_by_key(|(name, ..)| walked.get(*name).map(|(rested, _)| *rested))?;
        Some((name.clone(), entry.found.manifest.volume.clone(), available))
    }

    fn measure(&self, name: &str, record: &VolumeRecord) -> Result<(), Error> {
        let store = self.host.open(&record.path, &DiskId::from(record.disk.clone()))?;
        self.measurer.cancel.store(false, Ordering::Relaxed);
        *self.measurer.current.lock() = Some(name.into());
        let measured = store.measure(
            name,
            Pace { entries_per_second: ENTRIES_PER_SECOND, cancel: &self.measurer.cancel },
        );
        *self.measurer.current.lock() = None;
        let mut inventory = self.inventory.lock();
        let entry =
            inventory.paths.get_mut(&record.path).and_then(|state| state.entries.get_mut(name));
        if let (Some(measured), Some(entry)) = (measured?, entry) {
            entry.inodes = measured.inodes;
            if std::mem::replace(&mut entry.occupied, Bytes(measured.bytes)).0 != measured.bytes {
                self.queue.wake(Job::Volume(name.into()));
            }
        }
        Ok(())
    }
}
