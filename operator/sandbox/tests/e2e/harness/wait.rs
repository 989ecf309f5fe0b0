//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long a test waits by default. It is far longer than anything takes, so that a busy machine
/// fails no test.
pub const TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// Polls `observe` until `accept` is true of its value, and returns that value. Panics after
/// [`TIMEOUT`].
#[track_caller]
pub fn until<T: Debug>(what: &str, observe: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    within(TIMEOUT, what, observe, accept)
}

/// Like [`until`], with another timeout.
#[track_caller]
pub fn within<T: Debug>(
    timeout: Duration,
    what: &str,
    mut observe: impl FnMut() -> T,
    accept: impl Fn(&T) -> bool,
) -> T {
    let start = Instant::now();
    loop {
        let seen = observe();
        if accept(&seen) {
            return seen;
        }
        assert!(start.elapsed() < timeout, "waited {timeout:?} for {what}; last saw {seen:?}");
        std::thread::sleep(POLL);
    }
}

/// Polls until `holds` returns true. Panics after [`TIMEOUT`].
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    until(what, holds, |held| *held);
}

/// Asserts that `holds` stays true for `seconds`. Use it to show that something does not happen.
#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) {
        assert!(holds(), "after {:?} it was no longer so that {what}", start.elapsed());
        std::thread::sleep(POLL * 3);
    }
}
