//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Far more than anything takes, so that a busy machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// Looks until what it sees is right, and returns that.
#[track_caller]
pub fn until<T: Debug>(what: &str, look: impl FnMut() -> T, right: impl Fn(&T) -> bool) -> T {
    within(PATIENCE, what, look, right)
}

#[track_caller]
pub fn within<T: Debug>(
    patience: Duration,
    what: &str,
    mut look: impl FnMut() -> T,
    right: impl Fn(&T) -> bool,
) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if right(&seen) {
            return seen;
        }
        assert!(start.elapsed() < patience, "waited {patience:?} for {what}; last saw {seen:?}");
        std::thread::sleep(POLL);
    }
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    until(what, holds, |held| *held);
}

/// For promises that something does not happen, which only time can show.
#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) {
        assert!(holds(), "after {:?} it was no longer so that {what}", start.elapsed());
        std::thread::sleep(POLL * 3);
    }
}
