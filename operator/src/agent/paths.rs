//! Probes a path: its identity, its space, its records, and whether it takes writes and can serve
//! its pools.

use std::{collections::BTreeMap, time::Duration};

use localpool_api::{Bytes, Cause, FsType, Reason, WantedPath};
use localpool_disk::{DiskId, Error, Store, Unreadable};
use localpool_plan::{
    agent::{Entry, LISTED_UNRECORDED, Space},
    model::mend_advice,
};

use super::{Agent, Job, records};
use crate::queue::Again;

const PROBE_EVERY: Duration = Duration::from_secs(3);
/// Every this many probes, a small write shows whether the disk hangs, has failed or is read-only.
const WRITE_EVERY: u32 = 2;
/// Every this many probes, the records are listed and the backends' needs checked again.
const THOROUGH_EVERY: u32 = 10;

impl Agent {
    pub(super) fn probe(&self, path: &str) -> Again {
        self.probe_path(path, false)
    }

    pub(super) fn probe_thoroughly(&self, path: &str) {
        self.probe_path(path, true);
    }

    fn probe_path(&self, path: &str, thorough: bool) -> Again {
        let _guard = self.path_locks.lock(path);
        let (generation, wanted, of_pvs, before) = {
            let inventory = self.inventory.lock();
            let wanted: Vec<WantedPath> =
                inventory.spec().paths.iter().filter(|w| w.path == path).cloned().collect();
            let of_pvs: Vec<String> =
                inventory.disks_of_pvs(path).into_iter().map(Into::into).collect();
            let before = inventory
                .paths
                .get(path)
                .map(|state| (state.generation, state.probes, state.fault.clone()));
            (
                inventory.pool_node.as_ref().map(|pool_node| pool_node.generation),
                wanted,
                of_pvs,
                before,
            )
        };
        let thorough = thorough
            || before.as_ref().is_none_or(|(probed_for, probes, fault)| {
                *probed_for != generation.unwrap_or(0)
                    || probes % THOROUGH_EVERY == 0
                    || fault.is_some()
            });
        let is_write_due = thorough || before.as_ref().is_some_and(|it| it.1 % WRITE_EVERY == 0);
        // Whatever else is wrong with the path, no volume may grow around it or its volumes.
        // Opening it below reports why this fails.
        self.host.survey(path).ok();
        let mut disk = None;
        let outcome = self.identify(path, &wanted, &of_pvs).and_then(|expected| {
            disk = expected;
            let Some(disk) = &disk else { return Ok(()) };
            let store = self.host.open(path, &DiskId::from(disk.clone()))?;
            self.check_alias(path, disk)?;
            // Before anything that could hang, so that all paths of a filesystem hang together.
            self.disks.assign(path, Some(&store.space()?.filesystem));
            if thorough {
                self.take_stock(&store, path, disk, &wanted)?;
            }
            if is_write_due {
                self.try_a_write(&store, path);
            }
            // While an Image takes its space, the last reading is truer than a new one.
            let filesystem = self.disks.of(path);
            let steady = filesystem.allocation.try_read();
            steady.map_or(Ok(()), |_steady| self.read_space(&store, path))
        });
        if disk.is_none() && outcome.is_ok() && !wanted.is_empty() {
            return Again::After(Duration::from_millis(200));
        }

        let fault = outcome.err().map(|error| self.path_fault(path, disk.as_deref(), &error));
        let changed = before.is_none_or(|(_, _, before)| before != fault);
        let mut inventory = self.inventory.lock();
        let state = inventory.paths.entry(path.into()).or_default();
        (state.generation, state.probes) = (generation.unwrap_or(0), state.probes.wrapping_add(1));
        if let Some(fault) = fault.as_ref().filter(|_| changed) {
            tracing::warn!(path, reason = %fault.reason, "{}", fault.message);
        }
        if fault.is_some() {
            (state.filesystem, state.write_failure) = (None, None);
            self.disks.assign(path, None);
        }
        let is_away = (fault.as_ref())
            .is_some_and(|it| matches!(it.reason, Reason::DiskMissing | Reason::DiskChanged));
        (state.disk, state.fault) = (disk, fault);
        // The strays of a disk that was taken out are found again when a config names it.
        let holds_nothing = is_away || (state.entries.is_empty() && state.unreadable.is_empty());
        let unwanted =
            generation.is_some() && self.has_heard() && wanted.is_empty() && of_pvs.is_empty();
        self.queue.wake(Job::Report);
        if unwanted && holds_nothing {
            inventory.paths.remove(path);
            drop(inventory);
            return self.forget(path);
        }
        if changed || thorough {
            self.wake_volumes_at(&inventory, path);
        }
        self.queue.wake(Job::Measure(path.into()));
        Again::After(PROBE_EVERY)
    }

    /// A path takes new volumes only while this succeeds. If it hangs, the watchdog says so.
    pub(super) fn try_a_write(&self, store: &Store, path: &str) {
        let failure = store.check_writable().err();
        let failure = failure.map(|error| records::cause(&error, Reason::PathUnusable));
        let mut inventory = self.inventory.lock();
        let state = inventory.paths.entry(path.into()).or_default();
        if state.write_failure != failure {
            failure
                .iter()
                .for_each(|it| tracing::warn!(path, reason = %it.reason, "{}", it.message));
            state.write_failure = failure;
            self.wake_volumes_at(&inventory, path);
            self.queue.wake(Job::Report);
        }
    }

    fn take_stock(
        &self,
        store: &Store,
        path: &str,
        disk: &str,
        wanted: &[WantedPath],
    ) -> Result<(), Error> {
        self.reindex(store, path, disk)?;
        let unrecorded = store.unrecorded(LISTED_UNRECORDED)?;
        let refusal = |wanted: &WantedPath| {
            let mounted =
                if wanted.require_mount_point { self.host.check_mount(path) } else { Ok(()) };
            let backend = records::backend(wanted.backend, Some(FsType::default()));
            let error = (mounted.and_then(|()| self.host.check_outside_volumes(path)))
                .and_then(|()| store.supports(backend))
                .err()?;
            Some((wanted.pool.clone(), records::cause(&error, Reason::PathUnusable)))
        };
        let refusals: BTreeMap<String, Cause> = wanted.iter().filter_map(refusal).collect();
        let (records, unreadable) = store.records()?;
        let describe = |Unreadable { name, why, is_damaged }| match is_damaged {
            true => {
                let advice = mend_advice(&self.node, path);
                format!("{name}: .localpool/volumes/{name}.json is damaged: {why}; {advice}")
            }
            false => format!("{name}: {why}"),
        };
        let mut unreadable: Vec<String> = unreadable.into_iter().map(describe).collect();
        let mut entries = BTreeMap::new();
        for record in records {
            match records::found(&record, path, disk) {
                Ok(found) => {
                    let occupied = Bytes(store.occupied(&record.name).ok().flatten().unwrap_or(0));
                    entries.insert(record.name, Entry { occupied, ..Entry::new(found) });
                }
                Err(error) => unreadable.push(error.to_string()),
            }
        }
        let mut inventory = self.inventory.lock();
        let state = inventory.paths.entry(path.into()).or_default();
        (state.refusals, state.unreadable, state.unrecorded) = (refusals, unreadable, unrecorded);
        if state.filesystem.is_none() {
            state.entries = entries;
        } else {
            // This list may be older than a job that holds a volume's lock, so that job has the say.
            self.queue.wake_in(Duration::ZERO, entries.keys().map(|name| Job::volume(path, name)));
        }
        Ok(())
    }

    pub(super) fn read_space(&self, store: &Store, path: &str) -> Result<(), Error> {
        let space = store.space()?;
        let space = Space {
            id: space.filesystem,
            total: Bytes(space.total),
            available: Bytes(space.available),
            holds_kubelet: space.holds_kubelet,
        };
        self.inventory.lock().note_space(path, space);
        Ok(())
    }

    fn forget(&self, path: &str) -> Again {
        self.disks.remove(path);
        self.measurer.forget(path);
        match self.host.forget(path) {
            Ok(()) => Again::WhenWoken,
            Err(error) => {
                tracing::warn!(path, %error, "cannot forget a path");
                Again::After(PROBE_EVERY)
            }
        }
    }
}
