//! Watches VolumeMoves until each has ended.

use std::time::{Duration, Instant};

use localpool_api::{MovePhase, VolumeMove};
use localpool_client::ApiError;
use localpool_plan::model::{Key, Move};

use super::progress::Progress;
use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

/// A move outlasts a restart of the API server, so its command does too.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Keeps a drain of many volumes to twenty requests a second.
const PAUSE_PER_MOVE: Duration = Duration::from_millis(50);

pub fn cancel_command(key: &Key) -> String {
    format!("kubectl delete volumemove -n {} {}", key.namespace, key.name)
}

/// Returns how many of the moves have failed, or were deleted before they were done.
pub fn follow(cluster: &Cluster, moves: &[Key]) -> Result<usize> {
    let mut progress = Progress::default();
    let (mut unfinished, mut failures) = (moves.to_vec(), 0);
    let mut answered = Instant::now();
    loop {
        let mut still = Vec::new();
        for key in unfinished {
            let seen = match cluster.get::<VolumeMove>(&key) {
                Ok(seen) => seen.map(Move::from),
                Err(Error::Api(ApiError::Unavailable(why)))
                    if answered.elapsed() < OUTAGE_PATIENCE =>
                {
                    progress.show_outage(&key, &why)?;
                    still.push(key);
                    continue;
                }
                Err(Error::Api(error)) => return Err(Error::of_moves(error)),
                Err(error) => return Err(error),
            };
            answered = Instant::now();
            match seen {
                Some(it) if it.phase().is_final() => {
                    failures += usize::from(it.phase() != MovePhase::Done);
                    progress.finish(&key, &format!("{}: {}", it.phase(), it.status.message))?;
                }
                Some(it) => {
                    progress.show(&it)?;
                    still.push(key);
                }
                None => {
                    failures += 1;
                    progress.finish(
                        &key,
                        "the VolumeMove was deleted, which cancels the move unless it was already \
                         committed",
                    )?;
                }
            }
        }
        if still.is_empty() {
            return Ok(failures);
        }
        let count = u32::try_from(still.len()).unwrap_or(u32::MAX);
        std::thread::sleep(PAUSE_PER_MOVE.saturating_mul(count).max(SHORTEST_PAUSE));
        unfinished = still;
    }
}
