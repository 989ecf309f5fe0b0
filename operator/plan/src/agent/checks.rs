//! Chooses the copies that are looked at again when no event calls for it, and keeps the results.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Backend, Intent, Reason};

use super::{
    CopyOnPath, Entry, Found, Inventory, Stored,
    degraded::{is_disk_full, was_degraded_by},
    health::{Health, LastMount, Level},
    lookup::needs_refill,
};
use crate::model::VolumeCopy;

impl Inventory {
    /// The projects or qgroups whose figures [`Self::copies_to_check`] needs.
    pub fn quota_ids(&self, path: &str) -> Vec<u64> {
        let entries = self.paths.get(path).into_iter().flat_map(|state| state.entries.values());
        entries.filter_map(|entry| entry.health.quota_id).collect()
    }

    /// The copies on a path whose health may have changed with no event to say so. `quota_usage` has
    /// the bytes that the kernel counts now, by project or qgroup.
    pub fn copies_to_check(&self, path: &str, quota_usage: &BTreeMap<u64, u64>) -> Vec<CopyOnPath> {
        let Some(state) = self.paths.get(path) else { return Vec::new() };
        let disk = self.disk_level(path);
        let has_disk_changed =
            |copy: &VolumeCopy| is_disk_full(copy, disk) != was_degraded_by(copy, Reason::DiskFull);
        let holds_the_same = |health: &Health| {
            let now = health.quota_id.and_then(|id| quota_usage.get(&id));
            health.fullness.is_some_and(|before| now == Some(&before.bytes.used))
        };
        let may_change = |entry: &Entry, copy: &VolumeCopy| match copy.spec.volume.backend {
            Backend::Image => entry.health.is_mounted || copy.degradation().is_some(),
            Backend::Quota | Backend::Btrfs => {
                has_disk_changed(copy) || !holds_the_same(&entry.health)
            }
            Backend::Directory => has_disk_changed(copy),
        };
        self.with_pool_volumes(state)
            .filter(|(_, entry, copy)| {
                entry.found.state == Stored::Ready
                    && copy.is_some_and(|it| it.is_mountable() && may_change(entry, it))
            })
            .map(|(name, ..)| CopyOnPath::new(path, name))
            .collect()
    }

    /// The copies on a path that need no reconcile: nothing is wrong with them or under way, and
    /// the disk gives the same fingerprints for them as at the last thorough probe.
    pub fn unchanged_copies<'a>(
        &self,
        path: &str,
        fingerprints: &'a BTreeMap<String, u64>,
    ) -> BTreeSet<&'a str> {
        let all = self.paths.get(path).into_iter().flat_map(|state| self.with_pool_volumes(state));
        let unchanged = all.filter_map(|(name, entry, copy)| {
            let (name, fingerprint) = fingerprints.get_key_value(name.as_str())?;
            (entry.fingerprint == Some(*fingerprint) && is_settled(entry, copy?))
                .then_some(name.as_str())
        });
        unchanged.collect()
    }

    /// Keeps the fingerprint that a probe took before it read the copy's record as `found`. The
    /// caller then has the copy reconciled.
    pub fn note_fingerprint(&mut self, at: &CopyOnPath, found: &Found, fingerprint: Option<u64>) {
        if let Some(entry) = self.entry_mut(at) {
            entry.fingerprint = fingerprint.filter(|_| entry.found == *found);
        }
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

/// Whether the copy is simply in service, and its PoolVolume says so.
fn is_settled(entry: &Entry, copy: &VolumeCopy) -> bool {
    let is_fine = copy.status.as_ref().is_some_and(|status| {
        status.fault.is_none() && status.growth.is_none() && status.degraded.is_none()
    });
    is_fine
        && copy.is_status_recent()
        && copy.is_mountable()
        && copy.spec.intent == Intent::Keep
        && copy.spec.outgoing.is_none()
        && entry.found.state == Stored::Ready
        && entry.found.belongs_to(copy)
        && !needs_refill(&entry.found, entry.occupied, None)
}
