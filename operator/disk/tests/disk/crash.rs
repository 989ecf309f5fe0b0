//! Ends a call after one of its steps, as if the process had died there.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use localpool_disk::step;

/// Ends a call after one of its steps. Unwinding only closes descriptors, as a kill would.
pub struct Crash {
    step: usize,
    pub happened: Cell<bool>,
}

struct Killed;

thread_local!(static STEPS_LEFT: Cell<usize> = const { Cell::new(0) });

impl Crash {
    pub fn at(step: usize) -> Self {
        Self { step, happened: Cell::new(false) }
    }

    pub fn during<T>(&self, call: impl Fn() -> T) {
        STEPS_LEFT.set(self.step);
        step::observe(Some(|effect| match STEPS_LEFT.get().checked_sub(1) {
            Some(left) => STEPS_LEFT.set(left),
            None => {
                println!("crashing after: {effect}");
                resume_unwind(Box::new(Killed))
            }
        }));
        let outcome = catch_unwind(AssertUnwindSafe(call));
        step::observe(None);
        match outcome {
            Err(cause) if cause.is::<Killed>() => self.happened.set(true),
            Err(cause) => resume_unwind(cause),
            Ok(_) => {}
        }
    }

    pub fn then_repeat<T: PartialEq + std::fmt::Debug>(&self, call: impl Fn() -> T) -> T {
        self.during(&call);
        let outcome = call();
        assert_eq!(call(), outcome);
        outcome
    }
}
