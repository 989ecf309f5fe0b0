//! Notices calls to a disk that do not return.
//!
//! A thread that waits in the kernel cannot report that itself. So each watched call notes the time
//! whenever it gets a step further, and another thread reads how long ago that was. Work that is
//! long and gets on, such as erasing a large tree, therefore never counts as hung.

use std::{
    cell::RefCell,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use crate::locks::lock;

/// When a call last got further. `None` while it waits for something other than the disk.
type LastProgress = Mutex<Option<Instant>>;

thread_local! {
    static CURRENT: RefCell<Weak<LastProgress>> = const { RefCell::new(Weak::new()) };
}

/// The calls that are under way on one disk.
#[derive(Debug, Default)]
pub struct Watchdog {
    calls: Mutex<Vec<Weak<LastProgress>>>,
}

impl Watchdog {
    /// Runs `work` on this thread, as a call to this disk.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        let call = Arc::new(Mutex::new(Some(Instant::now())));
        {
            let mut calls = lock(&self.calls);
            calls.retain(|earlier| earlier.strong_count() > 0);
            calls.push(Arc::downgrade(&call));
        }
        CURRENT.set(Arc::downgrade(&call));
        work()
    }

    /// The longest time for which a call under way has got no further.
    pub fn longest_wait(&self) -> Duration {
        let calls = lock(&self.calls);
        let last_progress = calls.iter().filter_map(|call| *lock(&*call.upgrade()?));
        last_progress.min().map_or(Duration::ZERO, |time| time.elapsed())
    }
}

/// Runs a part of a watched call that waits for something else: a lock, a server or a program.
pub fn unwatched<T>(work: impl FnOnce() -> T) -> T {
    let before = with_current(Option::take).flatten();
    let outcome = work();
    with_current(|last| *last = before.map(|_| Instant::now()));
    outcome
}

/// Notes that this thread's call has got further.
pub(crate) fn progress() {
    with_current(|last| *last = last.map(|_| Instant::now()));
}

fn with_current<T>(change: impl FnOnce(&mut Option<Instant>) -> T) -> Option<T> {
    CURRENT.with_borrow(Weak::upgrade).map(|call| change(&mut lock(&call)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_time_since_a_calls_last_step_counts() {
        let (watchdog, pause) = (Watchdog::default(), Duration::from_millis(20));
        watchdog.watch(|| {
            std::thread::sleep(pause);
            assert!(watchdog.longest_wait() >= pause);
            assert_eq!(unwatched(|| watchdog.longest_wait()), Duration::ZERO);

            std::thread::sleep(pause);
            let before_the_step = Instant::now();
            progress();
            assert!(watchdog.longest_wait() <= before_the_step.elapsed());
        });
        assert_eq!(watchdog.longest_wait(), Duration::ZERO);
    }
}
