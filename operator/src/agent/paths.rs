//! Probes a path: its identity, its space, its records, and whether it can serve its pools.

use std::{collections::BTreeMap, path::Path, time::Duration};

use localpool_api::{Bytes, Cause, FsType, Reason, WantedPath};
use localpool_disk::{DiskId, Error, Store};
use localpool_plan::agent::{Entry, Space, expected_disk};

use super::{Agent, Job, records};
use crate::queue::Again;

/// A probe reads only what the kernel has cached, so it wakes no disk.
const PROBE_EVERY: Duration = Duration::from_secs(3);
/// Every this many probes, the records are listed and the backends' needs checked again.
const THOROUGH_EVERY: u32 = 10;

impl Agent {
    pub(super) fn probe(&self, path: &str) -> Again {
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
            (inventory.site.as_ref().map(|site| site.generation), wanted, of_pvs, before)
        };
        let thorough = before.as_ref().is_none_or(|(probed_for, probes, fault)| {
            *probed_for != generation.unwrap_or(0)
                || probes % THOROUGH_EVERY == 0
                || fault.is_some()
        });
        let mut disk = None;
        let outcome = self.identify(path, &wanted, &of_pvs).and_then(|expected| {
            disk = expected;
            let Some(disk) = &disk else { return Ok(()) };
            let store = self.host.open(path, &DiskId::from(disk.clone()))?;
            self.check_alias(path, disk)?;
            if thorough {
                self.take_stock(&store, path, disk, &wanted)?;
            }
            // While an Image takes its space, the last reading is truer than a new one.
            self.allocation.try_read().map_or(Ok(()), |_steady| self.read_space(&store, path))
        });
        if disk.is_none() && outcome.is_ok() && !wanted.is_empty() {
            return Again::After(Duration::from_millis(200));
        }

        let fault = outcome.err().map(|error| records::cause(&error, Reason::PathUnusable));
        let changed = before.is_none_or(|(_, _, before)| before != fault);
        let mut inventory = self.inventory.lock();
        let state = inventory.paths.entry(path.into()).or_default();
        (state.generation, state.probes) = (generation.unwrap_or(0), state.probes.wrapping_add(1));
        if let Some(fault) = fault.as_ref().filter(|_| changed) {
            tracing::warn!(path, reason = %fault.reason, "{}", fault.message);
        }
        if fault.is_some() {
            state.filesystem = None;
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
            let volumes = inventory
                .volumes
                .iter()
                .filter(|(_, v)| v.spec.volume.path == path)
                .map(|(name, _)| name);
            let recorded =
                inventory.paths.get(path).into_iter().flat_map(|state| state.entries.keys());
            self.queue.wake_in(Duration::ZERO, volumes.chain(recorded).cloned().map(Job::Volume));
        }
        Again::After(PROBE_EVERY)
    }

    /// The identity that the path must have. It is stamped only if none has ever been known.
    fn identify(
        &self,
        path: &str,
        wanted: &[WantedPath],
        of_pvs: &[String],
    ) -> Result<Option<String>, Error> {
        let remembered = self.host.known_paths()?.remove(Path::new(path));
        if let Some(disk) = remembered {
            return Ok(Some(disk.to_string()));
        }
        let found = self.host.identify(path)?;
        let of_pvs: Vec<&str> = of_pvs.iter().map(String::as_str).collect();
        let disk = match expected_disk(None, &of_pvs, found.as_ref().map(DiskId::as_str)) {
            Some(expected) if found.as_ref().is_none_or(|found| found.as_str() != expected) => {
                return Ok(Some(expected.into()));
            }
            Some(expected) => DiskId::from(expected.to_owned()),
            None if wanted.is_empty() || !self.has_heard() => return Ok(None),
            None => {
                self.host.stamp(path, wanted.iter().any(|wanted| wanted.require_mount_point))?
            }
        };
        self.host.remember(path, &disk)?;
        Ok(Some(disk.to_string()))
    }

    /// One directory under two names would show each volume twice, once as an orphan.
    fn check_alias(&self, path: &str, disk: &str) -> Result<(), Error> {
        let inventory = self.inventory.lock();
        let has_volumes = |path: &str| !inventory.disks_of_pvs(path).is_empty();
        let mut others = inventory.paths.iter().filter(|(other, state)| {
            *other != path && state.fault.is_none() && state.disk.as_deref() == Some(disk)
        });
        match others.find(|(other, _)| (has_volumes(other), path) > (has_volumes(path), other)) {
            Some((other, _)) => Err(Error::Invalid {
                what: "path",
                value: path.into(),
                why: format!("it has the identity of {other}; configure only one of the two"),
            }),
            None => Ok(()),
        }
    }

    fn take_stock(
        &self,
        store: &Store,
        path: &str,
        disk: &str,
        wanted: &[WantedPath],
    ) -> Result<(), Error> {
        let refusal = |wanted: &WantedPath| {
            let mounted =
                if wanted.require_mount_point { self.host.check_mount(path) } else { Ok(()) };
            let backend = records::backend(wanted.backend, Some(FsType::default()));
            let error = mounted.and_then(|()| store.supports(backend)).err()?;
            Some((wanted.pool.clone(), records::cause(&error, Reason::PathUnusable)))
        };
        let refusals: BTreeMap<String, Cause> = wanted.iter().filter_map(refusal).collect();
        let (records, unreadable) = store.records()?;
        let mut unreadable: Vec<String> =
            unreadable.iter().map(|bad| format!("{}: {}", bad.name, bad.why)).collect();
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
        (state.refusals, state.unreadable) = (refusals, unreadable);
        if state.filesystem.is_none() {
            state.entries = entries;
        } else {
            // This list may be older than a job that holds a volume's lock, so that job has the say.
            self.queue.wake_in(Duration::ZERO, entries.into_keys().map(Job::Volume));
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
        match self.host.forget(path) {
            Ok(()) => Again::WhenWoken,
            Err(error) => {
                tracing::warn!(path, %error, "cannot forget a path");
                Again::After(PROBE_EVERY)
            }
        }
    }
}
