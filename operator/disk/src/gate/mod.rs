//! Answers the question "whose directory is this?", for all paths of the node together.
//!
//! The code that puts a copy in its directory, moves it away or erases it exists only as methods
//! of [`Taking`] and [`Removal`]. Only this module makes those, and only after the [`Index`] has
//! shown that the directory neither is, holds nor lies in another copy, and holds no path.

mod copies;
mod eraser;
mod fingerprint;
mod index;
mod inode;
mod removal;
mod survey;
mod taking;
mod unrecorded;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError},
    thread,
    time::{Duration, Instant},
};

pub(crate) use eraser::remove_empty_directory;
pub(crate) use removal::Removal;
pub use survey::Fingerprints;
pub(crate) use taking::Taking;

use self::index::{Index, Place};
use crate::{Error, Host, Result, Store, error::Context, locks::lock, unwatched};

/// A path that cannot even be looked up in this time lies on a disk that hangs, so not on ours.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(5);

/// What the clones of one [`Host`] share. Its lock is never held during I/O.
#[derive(Debug)]
pub(crate) struct Gate {
    index: Mutex<Index>,
    /// Signalled when a survey has got further.
    surveyed: Condvar,
    read_known_paths: Once,
}

impl Gate {
    pub(crate) fn new() -> Arc<Self> {
        let (index, surveyed) = Default::default();
        Arc::new(Self { index, surveyed, read_known_paths: Once::new() })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }
}

impl Host {
    /// Tells the gate of a path that is configured or holds copies. From now on, no copy may hold
    /// that path or overlap a copy in it. This does no I/O.
    pub fn protect(&self, path: impl AsRef<Path>) {
        self.gate().index().expect(path.as_ref());
    }

    pub(crate) fn stop_protecting(&self, path: &Path) {
        self.gate().index().remove(path);
    }

    /// Fails if `path` is a copy's directory or lies in one.
    pub fn check_outside_volumes(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let place = self.survey_path(path)?;
        match self.complete_index(&place)?.copy_around(&place) {
            None => Ok(()),
            Some(copy) => {
                let why = format!("it lies in {copy}; choose a directory outside all volumes");
                Err(Error::invalid("path", path.display(), why))
            }
        }
    }

    /// The index, once it knows every path that could share a filesystem with `place`.
    ///
    /// Each path is read on a thread of its own, since its disk may hang.
    fn complete_index(&self, place: &Place) -> Result<MutexGuard<'_, Index>> {
        let gate = self.gate();
        gate.read_known_paths.call_once(|| {
            // If that file is damaged, the caller's `protect` still names every path in use.
            self.known_paths().unwrap_or_default().keys().for_each(|path| self.protect(path));
        });
        let mut index = gate.index();
        loop {
            for path in index.unstarted_surveys() {
                self.survey_in_background(path.clone())?;
                index.start_survey(&path, Instant::now() + LOOKUP_PATIENCE);
            }
            if !index.awaits_survey(place.location.device) {
                return Ok(index);
            }
            let waited = unwatched(|| gate.surveyed.wait_timeout(index, LOOKUP_PATIENCE / 10));
            index = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn survey_in_background(&self, path: PathBuf) -> Result<()> {
        let host = self.clone();
        // The caller's own look at the path reports why it cannot be read.
        let thread = thread::Builder::new().spawn(move || drop(host.survey_path(&path)));
        thread.map(drop).context(|| "start a thread to read a path".to_owned())
    }
}

/// Marks a copy as being changed, so that no listing of the records overrides its entry in the
/// index. However the change ends, the index then takes what the copy's record says.
struct Change<'a> {
    store: &'a Store,
    place: Arc<Place>,
    name: String,
}

impl<'a> Change<'a> {
    fn begin(store: &'a Store, place: Arc<Place>, name: &str, index: &mut Index) -> Self {
        index.copies_of(&place).begin_change(name);
        Self { store, place, name: name.to_owned() }
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        let hold = survey::read_hold(&self.store.root, &self.store.volumes, &self.name);
        let mut index = self.store.host.gate().index();
        let copies = index.copies_of(&self.place);
        // After an I/O error the record may be there, so the copy keeps what it held.
        if let Ok(hold) = hold {
            copies.set(&self.name, hold.map(|(hold, _)| hold));
        }
        copies.end_change(&self.name);
    }
}
