//! What must be true of snapshots and clones at every instant.

use std::collections::{BTreeMap, BTreeSet};

use localpool_plan::{
    agent::Stored,
    model::{Claim, CopyName, Kind, Object, Source, VolumeName, World},
};

use crate::model::{Cluster, Milestone};

/// What the oracle knows of the instants that were copied.
#[derive(Default)]
pub struct Instants {
    /// What each snapshot holds, by its handle.
    taken: BTreeMap<VolumeName, Option<String>>,
    /// The snapshots that an agent has committed.
    pub committed: BTreeSet<VolumeName>,
    /// The snapshots of which a person has set a content to Retain.
    pub retained: BTreeSet<VolumeName>,
    /// The complete copies that become a claim's data once they are committed.
    uncommitted: BTreeSet<CopyName>,
    /// The volumes that have got their data that way.
    pub filled: BTreeSet<VolumeName>,
}

impl Instants {
    /// An agent begins to erase a snapshot that was committed.
    pub fn agent_erases(&self, truth: &World, copy: &CopyName) {
        let handle = copy.volume();
        let is_deleted = truth.contents_of(&handle).any(|it| it.is_released && it.deletes);
        let has_moved = truth.copies_of_snapshot(&handle).any(|it| it.name.epoch() > copy.epoch());
        assert!(is_deleted || has_moved, "snapshot {copy} is erased, and nobody has deleted it");
    }
}

impl Cluster {
    /// A round has given `target` the `data` that `source` has now. Returns what the target holds,
    /// which for a claim is a text of its own.
    pub(in crate::model) fn note_instant(
        &mut self,
        target: &CopyName,
        source: &CopyName,
        data: Option<String>,
    ) -> Option<String> {
        let (volume, from) = (target.volume(), source.volume());
        let claims = self.api.truth.claims();
        let own = claims.filter(|it| it.volume_name() == volume && target.epoch() == 0);
        own.for_each(|claim| assert!(self.was_source_of(claim, source), "{target} is of {source}"));

        let is_snapshot = self.copies_on_disks(&volume).any(|(_, it)| it.found.is_snapshot());
        let oracle = &mut self.executor.oracle;
        let of_snapshot = oracle.instants.taken.get(&from).map(Option::as_ref);
        let current = of_snapshot.unwrap_or(oracle.latest_data(&from));
        assert_eq!(data.as_ref(), current, "{target} is filled from an outdated {source}");
        if !is_snapshot {
            oracle.instants.uncommitted.insert(target.clone());
            return data.map(|data| format!("{data}, copied to {target}"));
        }
        // A request that arrives late may fill a second copy, which must never be committed.
        if from != volume && !oracle.instants.committed.contains(&volume) {
            let mut contents =
                self.api.truth.contents_of(&volume).filter_map(|it| it.volume.clone());
            assert!(contents.all(|it| it == from), "{volume} is taken of {source}");
            oracle.instants.taken.insert(volume, data.clone());
        }
        data
    }

    /// Whether the claim's data source has stood for this copy's volume or snapshot at some time.
    fn was_source_of(&self, claim: &Claim, source: &CopyName) -> bool {
        let (key, volume) = (claim.source_key.as_deref(), source.volume());
        let kind = if claim.source == Some(Source::Clone) { Kind::Claim } else { Kind::Content };
        self.api.history(kind).any(|object| match object {
            Object::Claim(it) => Some(&it.meta.key) == key && it.volume_name() == volume,
            Object::Content(it) => Some(&it.snapshot) == key && it.handle.as_ref() == Some(&volume),
            _ => false,
        })
    }

    /// A snapshot that is called ready is whole on a disk. Also tells the oracle of the clones and
    /// rollbacks that have been committed since the last call.
    pub(in crate::model) fn assert_snapshots_are_safe(&mut self) {
        let oracle = &mut self.executor.oracle;
        for (name, stored) in self.nodes.iter().flat_map(|node| node.disk.iter()) {
            if stored.found.state == Stored::Snapshot {
                let taken = oracle.instants.taken.get(&name.volume());
                assert_eq!(Some(&stored.data), taken, "{name} holds another instant");
                oracle.instants.committed.insert(name.volume());
            }
            if stored.found.state == Stored::Ready && oracle.instants.uncommitted.remove(name) {
                let claim = &stored.found.manifest.volume.claim.uid;
                oracle.replace_data(&name.volume(), claim, stored.data.as_ref());
                oracle.instants.filled.insert(name.volume());
                oracle.reached.extend((name.epoch() > 0).then_some(Milestone::RolledBack));
            }
        }
        let ready = self.api.truth.contents().filter(|it| it.status.ready_to_use == Some(true));
        for content in ready.filter(|it| !it.is_released) {
            let handle = content.handle.as_ref().unwrap();
            let is_kept =
                self.copies_on_disks(handle).any(|it| it.1.found.state == Stored::Snapshot);
            assert!(is_kept, "{} is ready, and no disk has {handle}", content.meta.key);
        }
    }
}
