//! Hands out room and slots. The controller's own sums may be stale; these are not.

use localpool_api::{
    Bytes, Cause, Intent, PoolNodeStatus, Reason, StrayKind, VolumeRecord, VolumeType,
};

use super::{
    found::CopyOnPath,
    inventory::{Inventory, PathState, as_stray},
};
use crate::{
    model::{CopyName, overlap},
    rules::ledger::{Ledger, Promise},
};

impl Inventory {
    /// Sums up what is promised on this node. `status` is this inventory's own [`report`](Self::report).
    pub fn ledger<'a>(&'a self, status: &'a PoolNodeStatus) -> Ledger<'a> {
        let recorded = self.paths.iter().flat_map(|(path, state)| self.promises_at(path, state));
        // A creation that hangs on one path must not keep its slot from the next try on another.
        let reserved = self.reservations.iter().map(|(at, record)| {
            let copy = self.pool_volumes.get(&at.name);
            Promise::of(record, copy.is_some_and(|copy| copy.is_same_copy(record)))
        });
        Ledger::new(self.spec(), status, recorded.chain(reserved))
    }

    /// What the records on a path hold, unless a reservation stands for them. This runs for each new
    /// volume, so it reads as little of each entry as it can, and adds up the sizes by pool.
    fn promises_at<'a>(&'a self, path: &'a str, state: &'a PathState) -> Vec<Promise<'a>> {
        let reserved = self.reservations.keys().filter(|at| at.path == path);
        let reserved: Vec<&CopyName> = reserved.map(|at| &at.name).collect();
        // Telling strays apart takes a lookup, and only a limit on slots needs it.
        let has_slot_limit = self.spec().slots.is_some();
        let mut promises: Vec<Promise> = Vec::new();
        for (name, entry) in state.entries.iter().filter(|(name, _)| !reserved.contains(name)) {
            let record = &entry.found.manifest.volume;
            let takes_slot = has_slot_limit && !self.is_stray(name, &entry.found);
            let promise =
                Promise { path, size: entry.promised(), ..Promise::of(record, takes_slot) };
            match promises.iter_mut().find(|sum| sum.pool == promise.pool) {
                Some(sum) => {
                    (sum.size, sum.slots) = (sum.size + promise.size, sum.slots + promise.slots)
                }
                None => promises.push(promise),
            }
        }
        promises
    }

    /// Reserves room and a slot for `record`, a new copy or a grown one, until
    /// [`end_reservation`](Self::end_reservation).
    pub fn admit(&mut self, name: &CopyName, record: &VolumeRecord) -> Result<(), Cause> {
        let (status, at) = (self.report_room(), CopyOnPath::new(&record.path, name));
        let ledger = self.ledger(&status);
        match self.entry(&at).map(|entry| entry.found.manifest.volume.size) {
            Some(size) if size >= record.size => return Ok(()),
            Some(size) => ledger.admit_growth(record, record.size - size)?,
            // It takes no slot, and must go to the disk of its source even if that is cordoned.
            None if record.snapshot.is_some() => ledger.admit_growth(record, record.size)?,
            None => {
                // A later copy is of a claim that has its volume already.
                let is_exempt =
                    self.pool_volumes.get(name).is_some_and(|it| it.spec.despite_orphans);
                if name.epoch() == 0 && !is_exempt {
                    self.check_name_is_free(record)?;
                }
                self.check_no_pv_names(name, record)?;
                ledger.admit(record)?;
            }
        }
        self.reservations.insert(at, record.clone());
        Ok(())
    }

    /// Reserves room for the bytes that a round is about to put in a snapshot.
    pub fn admit_snapshot(&mut self, at: &CopyOnPath, needed: Bytes) -> Result<(), String> {
        let entry = self.entry(at).ok_or("its record is missing")?;
        let (status, more) = (self.report_room(), needed - entry.promised());
        let admitted = self.ledger(&status).admit_growth(&entry.found.manifest.volume, more);
        admitted.map_err(|lack| {
            format!("the snapshot needs {needed}, and the node {}", lack.message)
        })?;
        if let Some(entry) = self.entry_mut(at) {
            entry.reserved = entry.reserved.max(needed);
        }
        Ok(())
    }

    /// Lets a copy's record, which the caller has just read again, take over from its reservation.
    pub fn end_reservation(&mut self, at: &CopyOnPath) {
        self.reservations.remove(at);
    }

    /// Fails if a local or hostPath PV names the directory, even one whose data is gone, as after a
    /// swap of its disk. kubelet mounts such a directory unchecked, so its pods would see the new volume.
    fn check_no_pv_names(&self, name: &CopyName, record: &VolumeRecord) -> Result<(), Cause> {
        let own = record.location();
        let rival = self.pool_volumes.values().find(|other| {
            other.spec.volume.volume_type != VolumeType::Csi
                && other.name != *name
                && other.spec.intent == Intent::Keep
                && overlap(&own, &other.spec.volume.location())
        });
        rival.map_or(Ok(()), |other| {
            let message = format!(
                "{own} overlaps the directory of PV {}, of claim {}; if that claim's data is gone \
                 for good, run `kubectl localpool release {}:{}` to create the claim again \
                 empty, or delete its PV",
                other.name.volume(),
                other.claim_key(),
                other.spec.node,
                other.spec.volume.path
            );
            Err(Cause::new(Reason::ProvisioningFailed, message))
        })
    }

    /// Fails if an orphan holds the data of an earlier claim of the same name.
    fn check_name_is_free(&self, record: &VolumeRecord) -> Result<(), Cause> {
        let namesakes = self.entries().filter(|(name, entry)| {
            let (old, new) = (&entry.found.manifest.volume.claim, &record.claim);
            (&old.name, &old.namespace) == (&new.name, &new.namespace)
                && self.is_stray(name, &entry.found)
        });
        let mut strays = namesakes.filter_map(|(name, entry)| as_stray(name, entry));
        let namesake = strays.find(|stray| stray.kind == StrayKind::Orphan);
        namesake.map_or(Ok(()), |orphan| {
            let message = format!(
                "{} holds the data of an earlier claim of this name",
                orphan.volume.location()
            );
            Err(Cause::new(Reason::OrphanHoldsName, message))
        })
    }
}
