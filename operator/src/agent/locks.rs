//! A lock for each name, held by blocking threads. Waiting for one is not waiting for a disk.

use std::{collections::BTreeSet, time::Duration};

use localpool_disk::unwatched;
use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Locks {
    held: Mutex<BTreeSet<String>>,
    released: Condvar,
}

pub struct Guard<'a> {
    locks: &'a Locks,
    name: String,
}

impl Locks {
    pub fn lock(&self, name: &str) -> Guard<'_> {
        let mut held = self.held.lock();
        unwatched(|| self.released.wait_while(&mut held, |held| held.contains(name)));
        held.insert(name.into());
        Guard { locks: self, name: name.into() }
    }

    pub fn lock_within(&self, name: &str, patience: Duration) -> Option<Guard<'_>> {
        let mut held = self.held.lock();
        unwatched(|| self.released.wait_while_for(&mut held, |held| held.contains(name), patience));
        held.insert(name.into()).then(|| Guard { locks: self, name: name.into() })
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.locks.held.lock().remove(&self.name);
        self.locks.released.notify_all();
    }
}
