//! Marks the points between effects, so that tests can crash an operation at each of them.

use std::cell::Cell;

thread_local! {
    static OBSERVER: Cell<Option<fn(&'static str)>> = const { Cell::new(None) };
}

/// Calls `observer` after each effect that this thread has on a disk.
pub fn observe(observer: Option<fn(&'static str)>) {
    OBSERVER.set(observer);
}

pub(crate) fn done(effect: &'static str) {
    crate::watchdog::progress();
    if let Some(observer) = OBSERVER.get() {
        observer(effect);
    }
}
