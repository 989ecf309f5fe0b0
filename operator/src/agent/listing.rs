//! Lists a path's records, and the data that has none, for a thorough probe.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use localpool_api::Bytes;
use localpool_disk::{Error, Record, Unreadable};
use localpool_plan::{
    agent::{CopyOnPath, Entry, LISTED_UNRECORDED},
    model::{CopyName, mend_advice},
};

use super::{Agent, Job, convert, records::OpenPath};

impl Agent {
    /// Has each copy on the path reconciled. A routine listing passes over those that are unchanged.
    pub(super) fn list_records(&self, open: &OpenPath, is_routine: bool) -> Result<(), Error> {
        let OpenPath { store, path, disk } = open;
        let fingerprints = self.reindex(open)?;
        let unchanged = match is_routine {
            true => self.inventory.lock().unchanged_copies(path, &fingerprints),
            false => BTreeSet::new(),
        };
        let unrecorded = store.unrecorded(LISTED_UNRECORDED)?;
        let leftovers = store.leftovers()?.into_iter().map(|it| CopyOnPath::new(path, &it.into()));
        // Not at once: nothing is swept until this probe has ended.
        self.queue.wake_in(Duration::from_secs(1), leftovers.map(Job::Volume));

        // Only the first listing of a disk fills the inventory. A later one may be older than a job
        // that holds a copy's lock, so that job has the say.
        let is_first =
            self.inventory.lock().paths.get(path).is_none_or(|it| it.filesystem.is_none());
        let (mut entries, mut listed, mut undecoded) = (BTreeMap::new(), Vec::new(), Vec::new());
        let take_in = |record: Record| {
            let found = match convert::found(&record, path, disk) {
                Ok(found) => found,
                Err(error) => return undecoded.push(error.to_string()),
            };
            let name = CopyName::from(record.name.as_str());
            if is_first {
                let mut entry = Entry::new(found);
                entry.occupied = Bytes(store.occupied(&record.name).ok().flatten().unwrap_or(0));
                entries.insert(name.clone(), entry);
            } else {
                let fingerprint = fingerprints.get(&record.name).copied();
                self.inventory.lock().note_fingerprint(
                    &CopyOnPath::new(path, &name),
                    &found,
                    fingerprint,
                );
            }
            listed.push(name);
        };
        let unreadable = store.visit_records(|name| !unchanged.contains(name), take_in)?;

        let mut inventory = self.inventory.lock();
        let state = inventory.paths.entry(path.into()).or_default();
        let described = unreadable.into_iter().map(|record| self.describe_unreadable(path, record));
        (state.unreadable, state.unrecorded) = (described.chain(undecoded).collect(), unrecorded);
        if is_first && state.filesystem.is_none() {
            state.entries = entries;
            return Ok(());
        }
        let known = inventory.copies_at(path).into_iter();
        let copies = known.filter(|name| !unchanged.contains(name.as_str())).chain(&listed);
        self.queue
            .wake_in(Duration::ZERO, copies.map(|name| Job::Volume(CopyOnPath::new(path, name))));
        Ok(())
    }

    fn describe_unreadable(
        &self,
        path: &str,
        Unreadable { name, why, is_damaged }: Unreadable,
    ) -> String {
        match is_damaged {
            true => {
                let advice = mend_advice(&self.node, path);
                format!("{name}: .localpool/volumes/{name}.json is damaged: {why}; {advice}")
            }
            false => format!("{name}: {why}"),
        }
    }
}
