//! Measures Directory volumes as long jobs, one at a time on each path and at a bounded pace.
//!
//! A walk that was cancelled, or cut short by a restart, starts again from the top. The tree changes
//! meanwhile, so a partial sum is worth nothing. Figures are kept only in memory, so after a restart
//! every volume is due.

use std::time::{Duration, Instant};

use localpool_api::Bytes;
use localpool_disk::Progress;
use localpool_plan::agent::CopyOnPath;

use super::{
    Agent, Job,
    long_jobs::{Operation, Outcome},
};
use crate::queue::Again;

const ENTRIES_PER_SECOND: u32 = 5000;
/// Choosing goes through all of a path's copies, so it is done once for this many short walks.
const BATCH: usize = 32;
/// After this long, another copy may be more urgent than the rest of a batch.
const LONGEST_BATCH: Duration = Duration::from_millis(500);
const PAUSE_BETWEEN_BATCHES: Duration = Duration::from_millis(200);

impl Agent {
    /// Measures the copies on a path that are most overdue. If none is left, the next probe wakes
    /// this again.
    pub(super) async fn measure_next(&self, path: &str) -> Again {
        let begun = Instant::now();
        let due = self.inventory.lock().due_for_measuring(path, begun, BATCH);
        let is_all = due.len() < BATCH;
        for at in due {
            self.measure(at).await;
            if begun.elapsed() > LONGEST_BATCH {
                return Again::After(Duration::ZERO);
            }
        }
        if is_all { Again::WhenWoken } else { Again::After(PAUSE_BETWEEN_BATCHES) }
    }

    async fn measure(&self, at: CopyOnPath) {
        let (begun, path) = (Instant::now(), &at.path);
        let known = (self.inventory.lock().paths.get(path))
            .and_then(|state| Some((state.disk.clone()?, state.available)));
        let Some((disk, available)) = known else { return };
        let size = self.recorded_size(&at).unwrap_or_default();
        let (host, copy) = (self.host.clone(), at.clone());
        let measure = move |progress: &Progress| {
            let store = host.open(&copy.path, &disk.into())?;
            store.measure(copy.name.as_str(), ENTRIES_PER_SECOND, progress)
        };
        let job =
            self.long_jobs.start(&at, Operation::Measure, self.disks.of(path), measure, || {});
        let outcome = job.ended().await;
        // This drops the ended job from the list.
        self.long_jobs.poll(&at, Operation::Measure);

        let mut inventory = self.inventory.lock();
        inventory.note_walk(&at, available, begun.elapsed(), Instant::now());
        match outcome {
            Outcome::Finished => {
                if inventory.note_usage(
                    &at,
                    size,
                    Bytes(job.progress.bytes()),
                    job.progress.entries(),
                ) {
                    self.queue.wake(Job::Volume(at));
                }
            }
            Outcome::Cancelled => {}
            Outcome::Failed(error) => tracing::debug!(volume = %at.name, %error, "cannot measure"),
        }
    }
}
