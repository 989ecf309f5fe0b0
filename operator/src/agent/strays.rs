//! Removes abandoned copies and expired trash.

use std::{sync::Arc, time::Duration};

use localpool_client::ApiError;
use localpool_disk::Error;
use localpool_plan::{
    agent::{CopyOnPath, Stored, SweepStep, next_sweep_step, successor_to_read},
    model::Timestamp,
};

use super::{Agent, Job, erase::Erasure, records::OpenPath};

/// What is left to do after a sweep.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Swept {
    Nothing,
    /// The copy is to be looked at again after this, as when its time in the trash ends.
    ExpiresIn(Duration),
    /// A long job is erasing it.
    Erasing,
}

impl Agent {
    /// Deals with what has this name on a path, unless a PoolVolume is meant to be there. The caller
    /// holds the copy's lock.
    pub(super) fn sweep_stray(&self, at: &CopyOnPath) -> Result<Swept, ApiError> {
        let disk = self.inventory.lock().disk_to_sweep(at).map(String::from);
        // The path's own probe reports a disk that is away, or a record that cannot be read.
        let path = disk.and_then(|disk| self.open_path(&at.path, &disk).ok());
        let path = path.filter(|path| self.reread(path, &at.name).is_ok());
        let entry = path.as_ref().and_then(|_| self.inventory.lock().entry(at).cloned());
        let Some(path) = path else { return Ok(Swept::Nothing) };
        let Some(entry) = entry else {
            // Without a record, only an empty entry is removed. If that fails, a later probe tries again.
            if path.store.is_leftover(at.name.as_str()) {
                path.store.discard(at.name.as_str()).ok();
            }
            return Ok(Swept::Nothing);
        };

        let mut live = None;
        loop {
            let step =
                next_sweep_step(&self.node, &at.name, &entry, live.as_ref(), Timestamp::now());
            let removed = match step {
                SweepStep::ReadObjects => {
                    live = Some(self.live_objects(&at.name)?);
                    continue;
                }
                SweepStep::ReadSuccessor => {
                    let Some(live) = &mut live else { return Ok(Swept::Nothing) };
                    let successor = successor_to_read(&entry.found, live.pv.as_ref());
                    let Some((name, node)) = successor else { return Ok(Swept::Nothing) };
                    live.successor = Some(self.live_successor(&name, &node)?);
                    continue;
                }
                SweepStep::Leave => return Ok(Swept::Nothing),
                SweepStep::Wait(left) => return Ok(Swept::ExpiresIn(left)),
                SweepStep::ListAsOrphan => {
                    self.list_as_orphan(at);
                    return Ok(Swept::Nothing);
                }
                SweepStep::Discard => {
                    let discarded = path.store.discard_abandoned(at.name.as_str());
                    discarded.map(|()| Erasure::Gone).map_err(Arc::new)
                }
                // The record may be outdated, so the gate must first know every PV's directory.
                SweepStep::Erase
                    if entry.found.state == Stored::Erasing && self.reindex(&path).is_err() =>
                {
                    return Ok(Swept::Nothing);
                }
                SweepStep::Erase => self.erase(&path, at),
            };
            return Ok(self.after_removal(&path, at, step, removed));
        }
    }

    fn after_removal(
        &self,
        open: &OpenPath,
        at: &CopyOnPath,
        how: SweepStep,
        outcome: Result<Erasure, Arc<Error>>,
    ) -> Swept {
        let CopyOnPath { path, name } = at;
        self.reread(open, name).ok();
        self.queue.wake(Job::Report);
        match outcome {
            Ok(Erasure::Underway(_)) => return Swept::Erasing,
            Ok(Erasure::Gone) => {
                tracing::info!(volume = %name, path, ?how, "removed a volume that has no PV")
            }
            Err(error) if matches!(*error, Error::Used { .. }) => self.list_as_orphan(at),
            Err(error) => {
                tracing::warn!(volume = %name, path, %error, "cannot remove a volume that has no PV")
            }
        }
        Swept::Nothing
    }

    /// Shows a copy that looked abandoned, and cannot be discarded.
    fn list_as_orphan(&self, at: &CopyOnPath) {
        if let Some(entry) = self.inventory.lock().entry_mut(at) {
            entry.undiscardable = true;
        }
        self.queue.wake(Job::Report);
    }
}
