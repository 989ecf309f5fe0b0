//! What the agent tells the controller, and when that is worth a write.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Bytes, FilesystemStatus, PathStatus, PathUse, PoolNodeStatus, Stray};

use super::{Entry, Inventory, PathState};
use crate::Timestamp;

/// Keeps a PoolNode far below etcd's limit. More are listed as these are restored or purged.
pub const LISTED_STRAYS: usize = 256;
const LISTED_UNREADABLE: usize = 16;

impl Inventory {
    /// The PoolNode's status, with exact figures.
    pub fn report(&self, now: Timestamp) -> PoolNodeStatus {
        let filesystems: BTreeMap<&String, &FilesystemStatus> = self
            .paths
            .values()
            .filter_map(|path| path.filesystem.as_ref())
            .map(|fs| (&fs.id, fs))
            .collect();
        let mut strays: Vec<Stray> = self.strays(now).collect();
        strays.sort_by_key(|stray| stray.kind);
        strays.truncate(LISTED_STRAYS);
        PoolNodeStatus {
            observed_generation: self.site.as_ref().map_or(0, |site| site.generation),
            version: localpool_api::VERSION.into(),
            paths: self.paths.iter().map(|(path, state)| self.report_path(path, state)).collect(),
            filesystems: filesystems.into_values().cloned().collect(),
            strays,
            answers: self
                .spec()
                .commands
                .iter()
                .filter_map(|c| self.answers.get(&c.id))
                .cloned()
                .collect(),
        }
    }

    fn report_path(&self, path: &str, state: &PathState) -> PathStatus {
        let wanted = self
            .spec()
            .paths
            .iter()
            .filter(|wanted| wanted.path == path)
            .map(|wanted| &wanted.pool);
        let pool_of = |entry: &Entry| entry.found.manifest.volume.pool.clone();
        let pools: BTreeSet<String> =
            wanted.cloned().chain(state.entries.values().map(pool_of)).collect();
        let share = |pool: String| PathUse {
            used: state
                .entries
                .values()
                .filter(|e| e.found.manifest.volume.pool == pool)
                .map(|e| e.occupied)
                .sum(),
            fault: state.refusals.get(&pool).cloned(),
            pool,
        };
        PathStatus {
            path: path.into(),
            disk: state.disk.clone(),
            filesystem: state.filesystem.as_ref().map(|filesystem| filesystem.id.clone()),
            fault: state.fault.clone(),
            pools: pools.into_iter().map(share).collect(),
            unreadable: state.unreadable.iter().take(LISTED_UNREADABLE).cloned().collect(),
        }
    }

    /// The status to write, if every path has been probed for the present spec and something has
    /// changed. Unless `exact`, figures that have hardly moved are no change.
    pub fn news(&self, exact: bool, now: Timestamp) -> Option<PoolNodeStatus> {
        let site = self.site.as_ref()?;
        let probed =
            |path: &String| self.paths.get(path).is_some_and(|s| s.generation == site.generation);
        if !site.spec.paths.iter().all(|wanted| probed(&wanted.path)) {
            return None;
        }
        let status = self.report(now);
        let mut comparable = status.clone();
        if let Some(before) = site.status.as_ref().filter(|_| !exact) {
            let settle = |new: &mut Bytes, old: Bytes, share: u64| {
                if new.0.abs_diff(old.0) <= (old.0 / share).max(Bytes::mib(1).0) {
                    *new = old;
                }
            };
            for (new, old) in comparable.filesystems.iter_mut().zip(&before.filesystems) {
                settle(&mut new.usable, old.usable, 100);
                settle(&mut new.total, old.total, 100);
            }
            let new_shares = comparable.paths.iter_mut().flat_map(|path| &mut path.pools);
            for (new, old) in new_shares.zip(before.paths.iter().flat_map(|path| &path.pools)) {
                settle(&mut new.used, old.used, 10);
            }
        }
        (site.status.as_ref() != Some(&comparable)).then_some(status)
    }
}
