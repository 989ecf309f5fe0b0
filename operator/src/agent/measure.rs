//! Measures Directory volumes as long jobs, one at a time on each path and at a bounded pace.
//!
//! A walk that was cancelled, or cut short by a restart, starts again from the top. The tree changes
//! meanwhile, so a partial sum is worth nothing. Figures are kept only in memory, so after a restart
//! every volume is due.

use std::time::{Duration, Instant};

use localpool_api::Bytes;
use localpool_disk::Progress;

use super::{
    Agent, Job,
    long_jobs::{Operation, Outcome},
};
use crate::queue::Again;

const ENTRIES_PER_SECOND: u32 = 5000;
const PAUSE_BETWEEN_VOLUMES: Duration = Duration::from_millis(20);

impl Agent {
    /// Measures the copy on a path that is most overdue. If none is, the next probe wakes this again.
    pub(super) async fn measure_next(&self, path: &str) -> Again {
        let begun = Instant::now();
        let due = {
            let inventory = self.inventory.lock();
            let disk = inventory.paths.get(path).and_then(|state| state.disk.clone());
            inventory.next_to_measure(path, begun).zip(disk)
        };
        let Some(((at, available), disk)) = due else { return Again::WhenWoken };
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
        Again::After(PAUSE_BETWEEN_VOLUMES)
    }
}
