//! Decides what each probe of a path checks, and what follows from its outcome.

use localpool_api::{Cause, Reason, WantedPath};

use super::inventory::{Inventory, PathState};

/// Every this many probes, a small write shows whether the disk hangs, has failed or is read-only.
const WRITE_EVERY: u32 = 2;
/// Every this many probes, the records are listed and the backends' needs checked again.
const THOROUGH_EVERY: u32 = 10;

/// One probe of a path, with what the inventory said when it began.
#[derive(Clone, Debug)]
pub struct Probe {
    /// What each pool asks of the path.
    pub wanted: Vec<WantedPath>,
    /// The identities that the cluster expects there.
    pub disks_of_pvs: Vec<String>,
    /// Whether to list the records and check the backends' needs.
    pub is_thorough: bool,
    /// Whether it is thorough only because that is due. It then passes over unchanged copies.
    pub is_routine: bool,
    /// Whether to try a small write.
    pub writes: bool,
    /// Whether both watches had synced, so that `disks_of_pvs` is complete.
    is_synced: bool,
    /// That of the PoolNode's spec, if there is one.
    generation: Option<i64>,
    /// The path's fault. `None` if the path is new.
    fault_before: Option<Option<Cause>>,
}

impl Probe {
    /// Whether the path is configured, and it is certain which identities the cluster expects there.
    pub fn may_stamp(&self) -> bool {
        self.is_synced && !self.wanted.is_empty()
    }

    /// Whether the probe's outcome differs from the last one's.
    pub fn is_news(&self, fault: Option<&Cause>) -> bool {
        self.fault_before.as_ref().is_none_or(|before| before.as_ref() != fault)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterProbe {
    /// The path is configured, and its disk cannot be identified until the watches have synced.
    RetrySoon,
    /// Nothing names the path and it holds nothing, so it has left the inventory.
    Forget,
    /// Reconcile each copy on the path, and go on probing.
    ReconcileCopies,
    /// Go on probing.
    Continue,
}

impl Inventory {
    /// Decides what the next probe of a path checks. `force_thorough` is for a person's repair.
    pub fn plan_probe(&self, path: &str, force_thorough: bool) -> Probe {
        let generation = self.pool_node.as_ref().map(|pool_node| pool_node.generation);
        let state = self.paths.get(path);
        let is_in_doubt = |state: &PathState| {
            state.generation != generation.unwrap_or(0)
                || state.probes == 0
                || state.fault.is_some()
        };
        let has_cause = force_thorough || state.is_none_or(is_in_doubt);
        let is_due = state.is_some_and(|it| it.probes.is_multiple_of(THOROUGH_EVERY));
        let is_thorough = has_cause || is_due;
        Probe {
            wanted: self.spec().paths.iter().filter(|it| it.path == path).cloned().collect(),
            disks_of_pvs: self.disks_of_pvs(path).into_iter().map(Into::into).collect(),
            is_thorough,
            is_routine: is_due && !has_cause,
            writes: is_thorough || state.is_some_and(|it| it.probes.is_multiple_of(WRITE_EVERY)),
            is_synced: self.is_synced(),
            generation,
            fault_before: state.map(|state| state.fault.clone()),
        }
    }

    /// Takes in a probe's outcome: the identity that the path must have, and what is wrong with it.
    pub fn finish_probe(
        &mut self,
        path: &str,
        probe: &Probe,
        disk: Option<String>,
        fault: Option<Cause>,
    ) -> AfterProbe {
        if disk.is_none() && fault.is_none() && !probe.wanted.is_empty() {
            return AfterProbe::RetrySoon;
        }
        let is_unwanted = probe.generation.is_some()
            && probe.is_synced
            && probe.wanted.is_empty()
            && probe.disks_of_pvs.is_empty();
        let is_news = probe.is_news(fault.as_ref());
        let is_away = (fault.as_ref())
            .is_some_and(|it| matches!(it.reason, Reason::DiskMissing | Reason::DiskChanged));

        let state = self.paths.entry(path.into()).or_default();
        state.generation = probe.generation.unwrap_or(0);
        state.probes = state.probes.wrapping_add(1);
        if fault.is_some() {
            (state.filesystem, state.write_failure) = (None, None);
        }
        (state.disk, state.fault) = (disk, fault);
        // The strays of a disk that was taken out are found again when a config names it.
        let holds_nothing = is_away || (state.entries.is_empty() && state.unreadable.is_empty());
        if is_unwanted && holds_nothing {
            self.paths.remove(path);
            AfterProbe::Forget
        } else if is_news || (probe.is_thorough && !probe.is_routine) {
            AfterProbe::ReconcileCopies
        } else {
            AfterProbe::Continue
        }
    }

    /// Finds another path that has the same identity and the better right to it. One directory under
    /// two names would show each volume twice, once as an orphan.
    pub fn preferred_alias(&self, path: &str, disk: &str) -> Option<&str> {
        let has_pvs = |path: &str| !self.disks_of_pvs(path).is_empty();
        let same_disk = self.paths.iter().filter(|(other, state)| {
            *other != path && state.fault.is_none() && state.disk.as_deref() == Some(disk)
        });
        // The one that PVs name wins, and else the first in the alphabet.
        let mut others = same_disk.map(|(other, _)| other.as_str());
        others.find(|other| (has_pvs(other), path) > (has_pvs(path), other))
    }
}
