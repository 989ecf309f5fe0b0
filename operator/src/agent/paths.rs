//! Probes a path: its identity, its space, its records, and whether it takes writes and can serve
//! its pools.

use std::{collections::BTreeMap, time::Duration};

use localpool_api::{Bytes, FsType, Reason, WantedPath};
use localpool_disk::Error;
use localpool_plan::agent::{AfterProbe, LastMount, Probe, Space, Zpool};

use super::{Agent, Job, convert, records::OpenPath};
use crate::queue::Again;

const PROBE_EVERY: Duration = Duration::from_secs(3);

impl Agent {
    pub(super) fn probe(&self, path: &str) -> Again {
        self.probe_path(path, false)
    }

    pub(super) fn probe_thoroughly(&self, path: &str) {
        self.probe_path(path, true);
    }

    fn probe_path(&self, path: &str, force_thorough: bool) -> Again {
        let _guard = self.path_locks.lock(path);
        let probe = self.inventory.lock().plan_probe(path, force_thorough);
        // Whatever else is wrong with the path, no volume may grow around it or its volumes.
        // Opening it below reports why this fails.
        self.host.survey(path).ok();
        let mut quota_usage = BTreeMap::new();
        let (disk, outcome) = match self.identify(path, &probe) {
            Ok(Some(disk)) => {
                (Some(disk.clone()), self.examine(path, &disk, &probe).map(|it| quota_usage = it))
            }
            unknown => (None, unknown.map(drop)),
        };
        let fault = outcome.err().map(|error| self.path_fault(path, disk.as_deref(), &error));
        if let Some(fault) = &fault {
            self.disks.assign(path, None);
            if probe.is_news(Some(fault)) {
                tracing::warn!(path, reason = %fault.reason, "{}", fault.message);
            }
        }

        let mut inventory = self.inventory.lock();
        match inventory.finish_probe(path, &probe, disk, fault) {
            AfterProbe::RetrySoon => return Again::After(Duration::from_millis(200)),
            AfterProbe::Forget => {
                drop(inventory);
                self.queue.wake(Job::Report);
                return self.forget(path);
            }
            AfterProbe::ReconcileCopies => self.wake_copies_at(&inventory, path),
            AfterProbe::Continue if probe.writes => {
                let copies = inventory.copies_to_check(path, &quota_usage);
                self.queue.wake_in(Duration::ZERO, copies.into_iter().map(Job::Volume));
            }
            AfterProbe::Continue => {}
        }
        self.queue.wake_in(Duration::ZERO, [Job::Report, Job::Measure(path.into())]);
        Again::After(PROBE_EVERY)
    }

    /// Makes a probe's calls to a path that must hold `disk`. One that writes also returns the bytes
    /// in use of each project or qgroup.
    fn examine(&self, path: &str, disk: &str, probe: &Probe) -> Result<BTreeMap<u64, u64>, Error> {
        let open = self.open_path(path, disk)?;
        self.check_alias(path, disk)?;
        // Before anything that could hang, so that all paths of a filesystem hang together.
        self.disks.assign(path, Some(&open.store.space()?.filesystem));
        if probe.is_thorough {
            self.list_records(&open, probe.is_routine)?;
            self.check_pools(&open, &probe.wanted);
            if let Err(error) = open.store.remove_temporary_subvolumes() {
                tracing::warn!(path, %error, "a temporary snapshot stays");
            }
            if let Err(error) = open.store.remove_expired_markers() {
                // They no longer count, and the small write reports a disk that takes no writes.
                tracing::debug!(path, %error, "expired markers stay");
            }
        }
        let mut quota_usage = BTreeMap::new();
        if probe.writes {
            self.try_a_write(&open);
            let ids = self.inventory.lock().quota_ids(path);
            // Without its figure each copy is reconciled, and that reports what is wrong.
            quota_usage = open.store.quota_usage(&ids).unwrap_or_default();
        }
        // While an Image takes its space, the last reading is truer than a new one.
        let filesystem = self.disks.of(path);
        let steady = filesystem.allocation.try_read();
        steady.map_or(Ok(()), |_steady| self.read_space(&open))?;
        Ok(quota_usage)
    }

    /// Makes a small synced write. A path takes new volumes only while this succeeds, and if it hangs,
    /// the watchdog says so.
    pub(super) fn try_a_write(&self, OpenPath { store, path, .. }: &OpenPath) {
        let failure = store.check_writable().err();
        let failure = failure.map(|error| convert::cause(&error, Reason::PathUnusable));
        let mut inventory = self.inventory.lock();
        let state = inventory.paths.entry(path.into()).or_default();
        if state.write_failure != failure {
            failure
                .iter()
                .for_each(|it| tracing::warn!(path, reason = %it.reason, "{}", it.message));
            state.write_failure = failure;
            // Mounts fail on such a disk, which says nothing about the volumes.
            state.entries.values_mut().for_each(|it| it.health.last_mount = LastMount::Fine);
            self.wake_copies_at(&inventory, path);
            self.queue.wake(Job::Report);
        }
    }

    /// Checks that a path can serve each of its pools.
    fn check_pools(&self, OpenPath { store, path, .. }: &OpenPath, wanted: &[WantedPath]) {
        let refusal = |wanted: &WantedPath| {
            let mounted =
                if wanted.require_mount_point { self.host.check_mount(path) } else { Ok(()) };
            let backend = convert::backend(wanted.backend, Some(FsType::default()));
            let error = (mounted.and_then(|()| self.host.check_outside_volumes(path)))
                .and_then(|()| store.supports(backend))
                .and_then(|()| store.check_sizes_are_enforced(backend))
                .err()?;
            Some((wanted.pool.clone(), convert::cause(&error, Reason::PathUnusable)))
        };
        let refusals = wanted.iter().filter_map(refusal).collect();
        self.inventory.lock().paths.entry(path.into()).or_default().refusals = refusals;
    }

    pub(super) fn read_space(&self, OpenPath { store, path, .. }: &OpenPath) -> Result<(), Error> {
        let space = store.space()?;
        let space = Space {
            id: space.filesystem,
            total: Bytes(space.total),
            available: Bytes(space.available),
            holds_kubelet: space.holds_kubelet,
            zpool: space.zpool.map(|it| Zpool { name: it.name, available: Bytes(it.available) }),
        };
        self.inventory.lock().note_space(path, space);
        Ok(())
    }

    fn forget(&self, path: &str) -> Again {
        self.disks.remove(path);
        match self.host.forget(path) {
            Ok(()) => Again::WhenWoken,
            Err(error) => {
                tracing::warn!(path, %error, "cannot forget a path");
                Again::After(PROBE_EVERY)
            }
        }
    }
}
