//! Time as the planners see it.

use std::{cell::Cell, time::Duration};

pub use k8s_openapi::jiff::Timestamp;

/// `time + delay`, saturating: both can come from users.
pub fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// The present time, and the first later time at which an answer that was given would change.
///
/// A decision that waits for a deadline asks the clock. The work is then planned again at that
/// deadline, even if no object changes.
#[derive(Debug)]
pub struct Clock {
    pub now: Timestamp,
    next_deadline: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn at(now: Timestamp) -> Self {
        Self { now, next_deadline: Cell::new(None) }
    }

    /// Whether `deadline` has come.
    pub fn reached(&self, deadline: Timestamp) -> bool {
        self.look_again_at(deadline);
        self.now >= deadline
    }

    /// Has the decision made again at `time`, if that is still to come.
    pub fn look_again_at(&self, time: Timestamp) {
        if self.now < time {
            let earliest = self.next_deadline.get().map_or(time, |earlier| earlier.min(time));
            self.next_deadline.set(Some(earliest));
        }
    }

    pub fn look_again_in(&self, delay: Duration) {
        self.look_again_at(after(self.now, delay));
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.next_deadline.get()
    }
}
