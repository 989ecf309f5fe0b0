//! What the agent tells the controller, and when that is worth a write.

use std::collections::BTreeMap;

use localpool_api::{
    Bytes, FilesystemStatus, PathStatus, PathUse, PoolNodeStatus, Stray, StrayKind, ZpoolStatus,
};

use super::inventory::{Inventory, PathState};
use crate::model::Key;

/// Keeps a PoolNode far below etcd's limit. More are listed as these are restored or purged.
pub const LISTED_STRAYS: usize = 256;
const UNLISTED_ORPHANS: usize = 10_000;
pub const LISTED_UNRECORDED: usize = 64;
const LISTED_UNREADABLE: usize = 16;

impl Inventory {
    /// The PoolNode's status, with exact figures.
    pub fn report(&self) -> PoolNodeStatus {
        let mut strays: Vec<Stray> = self.strays().collect();
        strays.sort_by_key(|stray| stray.kind);
        let unlisted = strays.split_off(strays.len().min(LISTED_STRAYS));
        let unlisted_orphans = (unlisted.iter().filter(|stray| stray.kind == StrayKind::Orphan))
            .map(|stray| Key::of_claim(&stray.volume.claim).digest())
            .take(UNLISTED_ORPHANS)
            .collect();
        PoolNodeStatus {
            observed_generation: self
                .pool_node
                .as_ref()
                .map_or(0, |pool_node| pool_node.generation),
            version: localpool_api::VERSION.into(),
            strays,
            snapshots: self.stray_snapshots().take(LISTED_STRAYS).collect(),
            unlisted_orphans,
            fault: self.fault.clone(),
            transfer: self.transfer.clone(),
            answers: self.request_ids().filter_map(|id| self.answers.get(id)).cloned().collect(),
            ..self.report_disks(true)
        }
    }

    /// Only the part of it that a ledger reads, which is without what each pool has used.
    pub(super) fn report_room(&self) -> PoolNodeStatus {
        self.report_disks(false)
    }

    fn report_disks(&self, with_usage: bool) -> PoolNodeStatus {
        let filesystems: BTreeMap<&String, &FilesystemStatus> = self
            .paths
            .values()
            .filter_map(|path| path.filesystem.as_ref())
            .map(|fs| (&fs.id, fs))
            .collect();
        PoolNodeStatus {
            paths: self
                .paths
                .iter()
                .map(|(path, state)| self.report_path(path, state, with_usage))
                .collect(),
            filesystems: filesystems.into_values().cloned().collect(),
            zpools: self.report_zpools(),
            ..PoolNodeStatus::default()
        }
    }

    fn report_zpools(&self) -> Vec<ZpoolStatus> {
        // By name: the most that was seen free, and by dataset what its volumes have written.
        let mut zpools: BTreeMap<&String, (Bytes, BTreeMap<&String, Bytes>)> = BTreeMap::new();
        for state in self.paths.values() {
            let (Some(zpool), Some(dataset)) = (&state.zpool, &state.filesystem) else { continue };
            let (available, written) = zpools.entry(&zpool.name).or_default();
            *available = zpool.available.max(*available);
            written.insert(&dataset.id, dataset.usable - state.available);
        }
        let statuses = zpools.into_iter().map(|(name, (available, written))| ZpoolStatus {
            name: name.clone(),
            usable: available + written.values().copied().sum(),
            datasets: written.into_keys().cloned().collect(),
        });
        statuses.collect()
    }

    fn report_path(&self, path: &str, state: &PathState, with_usage: bool) -> PathStatus {
        let wanted = self.spec().paths.iter().filter(|wanted| wanted.path == path);
        let mut pools: BTreeMap<&String, Bytes> =
            wanted.map(|it| (&it.pool, Bytes::ZERO)).collect();
        if with_usage {
            for entry in state.entries.values() {
                *pools.entry(&entry.found.manifest.volume.pool).or_default() += entry.occupied;
            }
        }
        let share = |(pool, used): (&String, Bytes)| PathUse {
            pool: pool.clone(),
            used,
            fault: state.write_failure.as_ref().or(state.refusals.get(pool)).cloned(),
        };
        PathStatus {
            path: path.into(),
            disk: state.disk.clone(),
            filesystem: state.filesystem.as_ref().map(|filesystem| filesystem.id.clone()),
            fault: state.hang.as_ref().or(state.fault.as_ref()).cloned(),
            pools: pools.into_iter().map(share).collect(),
            unreadable: state.unreadable.iter().take(LISTED_UNREADABLE).cloned().collect(),
            unrecorded: state.unrecorded.clone(),
        }
    }

    /// The status to write, if every path that answers has been probed for the present spec and
    /// something has changed. Unless `exact`, figures that have hardly moved are no change.
    pub fn news(&self, exact: bool) -> Option<PoolNodeStatus> {
        let pool_node = self.pool_node.as_ref()?;
        let probed = |path: &String| {
            let state = self.paths.get(path);
            state.is_some_and(|state| {
                state.generation == pool_node.generation || state.hang.is_some()
            })
        };
        if !pool_node.spec.paths.iter().all(|wanted| probed(&wanted.path)) {
            return None;
        }
        let status = self.report();
        let mut comparable = status.clone();
        if let Some(before) = pool_node.status.as_ref().filter(|_| !exact) {
            let settle = |new: &mut Bytes, old: Bytes, share: u64| {
                if new.0.abs_diff(old.0) <= (old.0 / share).max(Bytes::mib(1).0) {
                    *new = old;
                }
            };
            for (new, old) in comparable.filesystems.iter_mut().zip(&before.filesystems) {
                settle(&mut new.usable, old.usable, 100);
                settle(&mut new.total, old.total, 100);
            }
            for (new, old) in comparable.zpools.iter_mut().zip(&before.zpools) {
                settle(&mut new.usable, old.usable, 100);
            }
            let new_shares = comparable.paths.iter_mut().flat_map(|path| &mut path.pools);
            for (new, old) in new_shares.zip(before.paths.iter().flat_map(|path| &path.pools)) {
                settle(&mut new.used, old.used, 10);
            }
        }
        (pool_node.status.as_ref() != Some(&comparable)).then_some(status)
    }
}
