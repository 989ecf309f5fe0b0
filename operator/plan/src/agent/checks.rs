//! Chooses the copies whose health is checked between two thorough probes, and keeps the results.

use localpool_api::{Backend, Reason};

use super::{
    CopyOnPath, Entry, Inventory, Stored,
    degraded::{is_disk_full, was_degraded_by},
    health::{Health, LastMount, Level},
};
use crate::model::VolumeCopy;

impl Inventory {
    /// The copies on a path whose health can change with no event to say so.
    pub fn copies_to_check(&self, path: &str) -> Vec<CopyOnPath> {
        let Some(state) = self.paths.get(path) else { return Vec::new() };
        let disk = self.disk_level(path);
        let may_change = |entry: &Entry, copy: &VolumeCopy| match copy.spec.volume.backend {
            Backend::Image => entry.health.is_mounted || copy.degradation().is_some(),
            Backend::Quota | Backend::Btrfs => true,
            Backend::Directory => {
                is_disk_full(copy, disk) != was_degraded_by(copy, Reason::DiskFull)
            }
        };
        let ready = state.entries.iter().filter(|(_, entry)| entry.found.state == Stored::Ready);
        ready
            .filter(|(name, entry)| {
                self.pool_volumes
                    .get(name)
                    .is_some_and(|it| it.is_mountable() && may_change(entry, it))
            })
            .map(|(name, _)| CopyOnPath::new(path, name))
            .collect()
    }

    /// Changes what is known of a copy's health, and returns all of that.
    pub fn note_health(&mut self, at: &CopyOnPath, change: impl FnOnce(&mut Health)) -> Health {
        let disk = self.disk_level(&at.path);
        let Some(Entry { health, .. }) = self.entry_mut(at) else { return Health::default() };
        change(health);
        health.disk = disk;
        if health.damage.is_some() || health.refused_options.is_some() {
            health.last_mount = LastMount::Fine;
        }
        health.clone()
    }

    fn disk_level(&self, path: &str) -> Option<Level> {
        let state = self.paths.get(path)?;
        let total = state.filesystem.as_ref()?.total;
        Some(Level { used: (total - state.available).0, free: state.available.0 })
    }
}
