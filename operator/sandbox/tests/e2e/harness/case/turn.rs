//! Decides which tests have the cluster.
//!
//! Every test has a thread from the start, and waits here. Those that can share the cluster go
//! first: each exclusive test among them would leave it almost idle while the others finish.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

const SHARED_AT_ONCE: usize = 6;

static TESTS: Mutex<Tests> =
    Mutex::new(Tests { waiting: 0, sharing: 0, queued: BTreeSet::new(), is_taken: false });
static CHANGED: Condvar = Condvar::new();

struct Tests {
    /// Of those that can share.
    waiting: usize,
    sharing: usize,
    /// The exclusive tests that wait. They go by name, so that each run has the same order.
    queued: BTreeSet<String>,
    is_taken: bool,
}

/// The right to use the cluster, until it is dropped.
pub struct Turn {
    pub is_exclusive: bool,
}

fn once(is_free: impl Fn(&Tests) -> bool) -> MutexGuard<'static, Tests> {
    let tests = TESTS.lock().unwrap_or_else(PoisonError::into_inner);
    CHANGED.wait_while(tests, |tests| !is_free(tests)).unwrap_or_else(PoisonError::into_inner)
}

impl Turn {
    pub fn shared() -> Self {
        once(|_| true).waiting += 1;
        let mut tests = once(|tests| !tests.is_taken && tests.sharing < SHARED_AT_ONCE);
        tests.waiting -= 1;
        tests.sharing += 1;
        Self { is_exclusive: false }
    }

    pub fn exclusive() -> Self {
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        once(|_| true).queued.insert(name.clone());
        let mut tests = once(|tests| {
            !tests.is_taken
                && tests.sharing + tests.waiting == 0
                && tests.queued.first() == Some(&name)
        });
        tests.queued.remove(&name);
        tests.is_taken = true;
        Self { is_exclusive: true }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut tests = once(|_| true);
        match self.is_exclusive {
            true => tests.is_taken = false,
            false => tests.sharing -= 1,
        }
        CHANGED.notify_all();
    }
}
