//! Finds out what a disk has of a volume: its record, its data, both or neither.

use localpool_api::{Backend, Cause, Intent, Reason};
use localpool_disk::{Error, Store, unwatched};
use localpool_plan::{
    agent::{Inventory, Lookup, Progress, Stored},
    model::{VolumeCopy, mend_advice},
};

use super::{Agent, records};

impl Agent {
    /// The caller holds the volume's lock.
    pub(super) fn look_up(
        &self,
        store: &Store,
        volume: &VolumeCopy,
        progress: &mut Progress,
    ) -> Lookup {
        let path = &volume.spec.volume.path;
        self.try_look_up(store, volume, progress).unwrap_or_else(|error| {
            Lookup::Fault(match error {
                Error::Damaged { .. } => self.damage(path, &error, Reason::RecordUnreadable),
                _ => records::cause(&error, Reason::PathUnusable),
            })
        })
    }

    pub(super) fn damage(&self, path: &str, error: &Error, reason: Reason) -> Cause {
        Cause::new(reason, format!("{error}; {}", mend_advice(&self.node, path)))
    }

    fn try_look_up(
        &self,
        store: &Store,
        volume: &VolumeCopy,
        progress: &mut Progress,
    ) -> Result<Lookup, Error> {
        let (name, wanted) = (volume.meta.name(), &volume.spec.volume);
        let record = store.record(name)?;
        let found = self.note_record(store, (&wanted.path, &wanted.disk), name, record.as_ref())?;
        let lacks_data = match (&record, &found) {
            (Some(_), Some(found)) if matches!(found.state, Stored::Creating | Stored::Erasing) => {
                false
            }
            (Some(record), _) => !store.has_data(record)?,
            (None, _) => true,
        };
        let backend = records::backend(wanted.backend, wanted.fs_type);
        if lacks_data && store.has_unclaimed_data(name, &wanted.directory, backend)? {
            return Ok(Lookup::Unrecorded);
        }
        let Some(found) = found.map(Box::new) else { return self.without_record(store, volume) };
        if lacks_data {
            return Ok(Lookup::Hollow(found));
        }
        let is_in_trash = record.is_some_and(|record| !record.holds_directory)
            && matches!(found.state, Stored::Trashed { .. });
        if is_in_trash
            && volume.spec.intent == Intent::Keep
            && store.is_unclaimed(name, &wanted.directory, backend)?
        {
            return Ok(Lookup::InTrashAndInPlace);
        }
        let occupied = |inventory: &Inventory| {
            Some(inventory.paths.get(&wanted.path)?.entries.get(name)?.occupied)
        };
        progress.occupied = occupied(&self.inventory.lock()).unwrap_or_default();
        let has_holes =
            wanted.backend == Backend::Image && progress.occupied < found.manifest.volume.size;
        if has_holes && found.state == Stored::Ready && progress.write_failure.is_none() {
            self.refill_holes(store, &wanted.path, name);
        }
        Ok(Lookup::Found(found))
    }

    fn without_record(&self, store: &Store, volume: &VolumeCopy) -> Result<Lookup, Error> {
        if volume.spec.intent == Intent::Create {
            return Ok(Lookup::Absent);
        }
        let owner = store.recorded_owner(volume.meta.name(), &volume.spec.volume.directory)?;
        let stray = owner.filter(|owner| !self.inventory.lock().volumes.contains_key(owner));
        Ok(stray.map_or(Lookup::Absent, Lookup::RecordedFor))
    }

    fn refill_holes(&self, store: &Store, path: &str, name: &str) {
        let disk = self.disks.of(path);
        let _allocating = unwatched(|| disk.allocation.write());
        match store.refill_holes(name) {
            Ok(()) => tracing::info!(volume = name, "reserved the space of its holes again"),
            Err(error) => tracing::warn!(volume = name, %error, "cannot reserve its space again"),
        }
    }
}
