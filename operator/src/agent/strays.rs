//! Removes abandoned volumes and expired trash.

use localpool_api::PoolVolume;
use localpool_disk::{DiskId, Error};
use localpool_plan::{
    Kind, Timestamp,
    agent::{Found, Stored, Sweep, sweep},
    view::{Key, Volume},
};

use super::{Agent, Job};
use crate::{client::ApiError, queue::Again};

impl Agent {
    /// Looks at each copy of `name` that no PoolVolume means. The caller holds the volume's lock.
    pub(super) fn sweep_strays(&self, name: &str) -> Result<Again, ApiError> {
        let paths: Vec<(String, String)> = {
            let inventory = self.inventory.lock();
            let meant = inventory.volumes.get(name).map(|volume| &volume.spec.volume);
            (inventory.paths.iter().filter(|(_, state)| state.fault.is_none()))
                .filter_map(|(path, state)| {
                    Some((path, state.disk.as_ref()?, state.entries.contains_key(name)))
                })
                .filter(|(path, disk, known)| {
                    meant.is_none_or(|meant| *known && (&meant.path, &meant.disk) != (path, disk))
                })
                .map(|(path, disk, _)| (path.clone(), disk.clone()))
                .collect()
        };
        let mut again = Again::WhenWoken;
        for (path, disk) in &paths {
            // The path's own probe reports a disk that is away, or a record that cannot be read.
            let Ok(store) = self.host.open(path, &DiskId::from(disk.clone())) else { continue };
            let Ok(Some(found)) = self.reread(&store, path, disk, name) else { continue };
            let now = Timestamp::now();
            if let Stored::Trashed { expires } = found.state
                && let Ok(left) = expires.duration_since(now).try_into()
            {
                again = Again::After(left);
            }
            let kept = self
                .inventory
                .lock()
                .paths
                .get(path)
                .and_then(|s| s.entries.get(name))
                .is_some_and(|e| e.undiscardable);
            let Some(how) = sweep(&found, now).filter(|how| *how == Sweep::Erase || !kept) else {
                continue;
            };
            if self.is_meant(name, &found)? {
                continue;
            }
            match if how == Sweep::Erase { self.erase(&store, name) } else { store.discard(name) } {
                Ok(()) => {
                    tracing::info!(volume = name, path, ?how, "removed a volume that has no PV")
                }
                Err(Error::Used { .. }) => {
                    let mut inventory = self.inventory.lock();
                    let entry =
                        inventory.paths.get_mut(path).and_then(|state| state.entries.get_mut(name));
                    entry.into_iter().for_each(|entry| entry.undiscardable = true);
                }
                Err(error) => {
                    tracing::warn!(volume = name, path, %error, "cannot remove a volume that has no PV")
                }
            }
            self.reread(&store, path, disk, name).ok();
            self.queue.wake(Job::Report);
        }
        Ok(again)
    }

    /// Whether the API server itself has a PV or a PoolVolume for this copy.
    pub(super) fn is_meant(&self, name: &str, found: &Found) -> Result<bool, ApiError> {
        let volume = self
            .runtime
            .block_on(self.client.get::<PoolVolume>(Kind::PoolVolume, &Key::global(name)))?;
        let disk = &found.manifest.volume.disk;
        Ok(volume.is_some_and(|volume| found.belongs_to(&Volume::from(volume)))
            || self
                .live_pv(name)?
                .is_some_and(|pv| pv.ours.is_none_or(|ours| ours.1.disk == *disk)))
    }
}
