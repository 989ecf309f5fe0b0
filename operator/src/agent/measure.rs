//! Measures Directory volumes in the background, one at a time on each path and at a bounded pace.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use localpool_api::{Backend, Bytes, VolumeRecord};
use localpool_disk::{DiskId, Ending, Error, Progress};
use localpool_plan::agent::Stored;
use parking_lot::Mutex;

use super::{Agent, Job};
use crate::queue::Again;

const ENTRIES_PER_SECOND: u32 = 5000;
/// A volume rests this long between walks, or twenty times as long as its walk took.
const SHORTEST_REST: Duration = Duration::from_secs(10);

/// When a volume may be walked again, and its filesystem's free bytes at the last walk.
type LastWalk = (Instant, Bytes);

#[derive(Default)]
pub(super) struct Measurer {
    /// By path and volume.
    walked: Mutex<BTreeMap<String, BTreeMap<String, LastWalk>>>,
    /// By path: the volume that is being walked, and the flag that ends that walk.
    walking: Mutex<BTreeMap<String, (String, Arc<Progress>)>>,
}

impl Measurer {
    /// Ends the walk of a volume that is about to be erased.
    pub fn abandon(&self, name: &str) {
        for (_, cancel) in self.walking.lock().values().filter(|(walked, _)| walked == name) {
            cancel.cancel();
        }
    }

    pub fn stop(&self) {
        self.walking.lock().values().for_each(|(_, cancel)| cancel.cancel());
    }

    pub fn forget(&self, path: &str) {
        self.walked.lock().remove(path);
    }
}

impl Agent {
    /// When nothing is overdue, the path's next probe wakes this again.
    pub(super) fn measure_next(&self, path: &str) -> Again {
        let Some((name, record, available)) = self.most_overdue(path) else {
            return Again::WhenWoken;
        };
        let begun = Instant::now();
        if let Err(error) = self.measure(&name, &record) {
            tracing::debug!(volume = name, %error, "cannot measure");
        }
        let rested = Instant::now() + SHORTEST_REST.max(begun.elapsed() * 20);
        self.measurer
            .walked
            .lock()
            .entry(path.into())
            .or_default()
            .insert(name, (rested, available));
        Again::After(Duration::from_millis(20))
    }

    /// While a filesystem's free space stands still, nothing on it is walked.
    fn most_overdue(&self, path: &str) -> Option<(String, VolumeRecord, Bytes)> {
        let (inventory, mut walked, now) =
            (self.inventory.lock(), self.measurer.walked.lock(), Instant::now());
        let state = inventory.paths.get(path).filter(|state| state.fault.is_none())?;
        let walked = walked.entry(path.into()).or_default();
        walked.retain(|name, _| state.entries.contains_key(name));
        let volumes = state.entries.iter().map(|(name, entry)| (name, entry, state.available));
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
        let cancel = Arc::new(Progress::default());
        self.measurer.walking.lock().insert(record.path.clone(), (name.into(), cancel.clone()));
        let measured = store.measure(name, ENTRIES_PER_SECOND, &cancel);
        self.measurer.walking.lock().remove(&record.path);
        let mut inventory = self.inventory.lock();
        let entry =
            inventory.paths.get_mut(&record.path).and_then(|state| state.entries.get_mut(name));
        if let (Ending::Finished, Some(entry)) = (measured?, entry) {
            entry.inodes = cancel.entries();
            if std::mem::replace(&mut entry.occupied, Bytes(cancel.bytes())).0 != cancel.bytes() {
                self.queue.wake(Job::volume(&record.path, name));
            }
        }
        Ok(())
    }
}
