//! Keeps two pauses of one container or filesystem apart.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::locks::lock;

/// No probe times out in less than a second, so a pause well below that needs no rest after it.
const HARMLESS: Duration = Duration::from_millis(500);

/// By cgroup or device: when it may be paused again, or `None` while it is paused.
static TAKEN: Mutex<BTreeMap<PathBuf, Option<Instant>>> = Mutex::new(BTreeMap::new());

/// The right to pause some cgroups or a device.
pub(super) struct Turn {
    targets: Vec<PathBuf>,
    pub(super) began: Instant,
    rest: Duration,
}

impl Turn {
    /// `None` while any of `targets` is paused, or rests from a pause.
    pub(super) fn take(targets: Vec<PathBuf>, rest: Duration) -> Option<Self> {
        let (mut taken, began) = (lock(&TAKEN), Instant::now());
        taken.retain(|_, until| until.is_none_or(|until| began < until));
        if targets.iter().any(|target| taken.contains_key(target)) {
            return None;
        }
        taken.extend(targets.iter().map(|target| (target.clone(), None)));
        Some(Self { targets, began, rest })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let rest = if self.began.elapsed() < HARMLESS { Duration::ZERO } else { self.rest };
        let until = Some(Instant::now() + rest);
        lock(&TAKEN).extend(self.targets.drain(..).map(|target| (target, until)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_paused_once_at_a_time_and_rests_only_after_a_long_pause() {
        let take = |names: &[&str]| {
            Turn::take(names.iter().map(PathBuf::from).collect(), Duration::from_secs(60))
        };
        let mut long = take(&["a", "b"]).unwrap();
        assert!(take(&["b", "c"]).is_none());
        long.began -= HARMLESS;
        drop(long);
        assert!(take(&["a"]).is_none());

        let mut short = take(&["c"]).unwrap();
        short.began += Duration::from_secs(60);
        drop(short);
        assert!(take(&["c"]).is_some());
    }
}
