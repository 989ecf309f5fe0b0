//! Locks that are held during I/O. Each filesystem has its own, so a hung disk holds up no other.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::fs::Dev;

#[derive(Default)]
pub(crate) struct FilesystemLocks {
    /// Keeps a round, which has no lock of its copy, from attaching an image a second time.
    pub(crate) attaching: Mutex<()>,
    /// Keeps one call from refilling a ballast while another needs its space.
    pub(crate) ballast: Mutex<()>,
    /// Keeps an empty parent from being removed while a copy is moved to or into it.
    pub(crate) parents: Mutex<()>,
    /// Held while a project ID is taken or given back.
    pub(crate) projects: Mutex<()>,
}

impl FilesystemLocks {
    pub(crate) fn of(device: Dev) -> &'static Self {
        static ALL: Mutex<BTreeMap<Dev, &FilesystemLocks>> = Mutex::new(BTreeMap::new());
        // A node has few device numbers, and uses them again.
        lock(&ALL).entry(device).or_insert_with(|| Box::leak(Box::default()))
    }
}

/// Locks a mutex even if its last holder panicked. Every call here can be repeated after a crash.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
