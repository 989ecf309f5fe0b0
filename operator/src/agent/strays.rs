//! Removes abandoned volumes and expired trash.

use localpool_api::PoolVolume;
use localpool_client::ApiError;
use localpool_disk::{DiskId, Error};
use localpool_plan::{
    agent::{Found, Remover, Stored, Sweep, is_needed, sweep},
    model::{Key, Kind, Timestamp, VolumeCopy},
};

use super::{Agent, Job};
use crate::queue::Again;

impl Agent {
    /// Looks at what has this name on a path, unless a PoolVolume is meant to be there. The caller
    /// holds the volume's lock.
    pub(super) fn sweep_stray(&self, path: &str, name: &str) -> Result<Again, ApiError> {
        let Some((disk, is_undiscardable)) = self.stray_at(path, name) else {
            return Ok(Again::WhenWoken);
        };
        // The path's own probe reports a disk that is away, or a record that cannot be read.
        let Ok(store) = self.host.open(path, &DiskId::from(disk.clone())) else {
            return Ok(Again::WhenWoken);
        };
        let Ok(Some(found)) = self.reread(&store, path, &disk, name) else {
            return Ok(Again::WhenWoken);
        };
        let now = Timestamp::now();
        let Some(how) = sweep(&found, now).filter(|how| *how == Sweep::Erase || !is_undiscardable)
        else {
            let left = match found.state {
                Stored::Trashed { expires } => expires.duration_since(now).try_into().ok(),
                _ => None,
            };
            return Ok(left.map_or(Again::WhenWoken, Again::After));
        };
        if self.is_needed(name, &found, Remover::Agent)? {
            if how == Sweep::Discard && !self.is_needed(name, &found, Remover::Person)? {
                // Its PV names this disk at another place, so a person has to see it.
                self.list_as_orphan(path, name);
            }
            return Ok(Again::WhenWoken);
        }
        // The record may be an old copy, so the gate must first know every PV's directory.
        if found.state == Stored::Erasing && self.reindex(&store, path, &disk).is_err() {
            return Ok(Again::WhenWoken);
        }
        match if how == Sweep::Erase { self.erase(&store, name) } else { store.discard(name) } {
            Ok(()) => tracing::info!(volume = name, path, ?how, "removed a volume that has no PV"),
            Err(Error::Used { .. }) => self.list_as_orphan(path, name),
            Err(error) => {
                tracing::warn!(volume = name, path, %error, "cannot remove a volume that has no PV")
            }
        }
        self.reread(&store, path, &disk, name).ok();
        self.queue.wake(Job::Report);
        Ok(Again::WhenWoken)
    }

    /// Shows a volume that looked abandoned, and cannot be discarded.
    fn list_as_orphan(&self, path: &str, name: &str) {
        let mut inventory = self.inventory.lock();
        let entry = inventory.paths.get_mut(path).and_then(|state| state.entries.get_mut(name));
        entry.into_iter().for_each(|entry| entry.undiscardable = true);
        self.queue.wake(Job::Report);
    }

    /// The path's disk, and whether discarding has failed before, if the name could be a stray there.
    fn stray_at(&self, path: &str, name: &str) -> Option<(String, bool)> {
        let inventory = self.inventory.lock();
        let state = inventory.paths.get(path).filter(|state| state.fault.is_none())?;
        let disk = state.disk.clone()?;
        let meant = inventory.volumes.get(name).map(|volume| &volume.spec.volume);
        let is_undiscardable = state.entries.get(name).is_some_and(|entry| entry.undiscardable);
        (meant.is_none_or(|meant| meant.path != path || meant.disk != disk))
            .then_some((disk, is_undiscardable))
    }

    /// Whether the API server itself has a PV or a PoolVolume that keeps this copy.
    pub(super) fn is_needed(
        &self,
        name: &str,
        found: &Found,
        remover: Remover,
    ) -> Result<bool, ApiError> {
        let volume =
            self.ask(self.client.get::<PoolVolume>(Kind::PoolVolume, &Key::global(name)))?;
        let (volume, pv) = (volume.map(VolumeCopy::from), self.live_pv(name)?);
        Ok(is_needed(&self.node, found, (volume.as_ref(), pv.as_ref()), remover))
    }
}
