//! The planners' questions about snapshots and clones, and the work that each change calls for.
//!
//! A snapshot's PoolVolume is kept apart from those of volumes. Its handle stands where a PV's name would.

use localpool_api::{NodeName, Phase, Stray};

use super::{
    observe::differs,
    tables::World,
    work::{Wakes, Work},
};
use crate::model::{
    names::{CopyName, VolumeName},
    object::Key,
    view::{
        claim::{Claim, Source},
        copy::VolumeCopy,
        custom::PoolNode,
        snapshot::{Content, Snapshot, SnapshotClass},
    },
};

impl World {
    /// The PoolVolumes of a snapshot. It has two while it moves to another disk.
    pub fn copies_of_snapshot(
        &self,
        handle: &VolumeName,
    ) -> impl Iterator<Item = &VolumeCopy> + use<'_> {
        self.snapshot_copies_by_handle.get(handle).filter_map(|name| self.snapshot_copy(name))
    }

    /// The latest copy of a snapshot that is complete, and is not being erased.
    pub fn kept_snapshot(&self, handle: &VolumeName) -> Option<&VolumeCopy> {
        let kept = self.copies_of_snapshot(handle).filter(|copy| copy.stage().is_in_service());
        kept.max_by_key(|copy| (copy.was_served(), copy.name.epoch()))
    }

    pub fn snapshot_copies_on(&self, node: &NodeName) -> impl Iterator<Item = &VolumeCopy> {
        self.snapshot_copies_by_node.get(node).filter_map(|name| self.snapshot_copy(name))
    }

    /// Our contents that name the snapshot.
    pub fn contents_of(&self, handle: &VolumeName) -> impl Iterator<Item = &Content> + use<'_> {
        self.contents_by_handle.get(handle).filter_map(|name| self.content(name))
    }

    /// The snapshots that the agents found without a PoolVolume.
    pub fn stray_snapshots(&self) -> impl Iterator<Item = (&PoolNode, &Stray)> {
        self.pool_nodes().flat_map(|node| self.stray_snapshots_at(node).map(move |it| (node, it)))
    }

    pub(crate) fn stray_snapshots_at<'a>(
        &'a self,
        pool_node: &'a PoolNode,
    ) -> impl Iterator<Item = &'a Stray> {
        // An agent's list lags, so it can still name one that has just got a PoolVolume.
        pool_node.status.iter().flat_map(|status| &status.snapshots).filter(|stray| {
            self.snapshot_copy(&stray.name.as_str().into()).is_none_or(|copy| {
                copy.spec.node.as_str() != pool_node.meta.name()
                    || !copy.is_same_copy(&stray.volume)
            })
        })
    }

    /// The copies that have yet to get their instant of `source`.
    pub fn readers_of(&self, source: &CopyName) -> impl Iterator<Item = &VolumeCopy> + use<'_> {
        let names = self.readers_by_source.get(source);
        let readers = names.filter_map(|name| self.copy(name).or_else(|| self.snapshot_copy(name)));
        readers.filter(|reader| reader.is_reading())
    }

    /// The claims that name this one as their data source, and are not bound yet.
    pub(crate) fn clones_of(&self, source: &Key) -> impl Iterator<Item = &Claim> + use<'_> {
        let unbound = self.unbound_claims_by_source.get(source).filter_map(|key| self.claim(key));
        unbound.filter(|claim| claim.source == Some(Source::Clone))
    }

    /// Whether the cluster has the CRDs of the snapshot API.
    pub fn has_snapshot_api(&self) -> bool {
        self.has_snapshot_api
    }

    pub fn set_snapshot_api(&mut self, is_there: bool) -> Wakes {
        let mut wakes = Wakes::default();
        if std::mem::replace(&mut self.has_snapshot_api, is_there) != is_there {
            let handles = self
                .snapshot_copies()
                .map(|it| it.name.volume())
                .chain(self.contents().filter_map(|it| it.handle.clone()));
            wakes.now.extend(handles.map(Work::Snapshot));
            wakes.now.insert(Work::SnapshotClass);
            self.wake_claims_with_sources(&mut wakes);
        }
        wakes
    }

    pub(super) fn on_snapshot(&mut self, change: [Option<&Snapshot>; 2], wakes: &mut Wakes) {
        for snapshot in change.into_iter().flatten() {
            self.wake_claims_made_from(&snapshot.meta.key, wakes);
            let unbound = snapshot.claim.as_ref().filter(|_| snapshot.content.is_none());
            wakes.soon.extend(unbound.map(|claim| Work::Claim(snapshot.meta.key.sibling(claim))));
        }
        self.wake_rollbacks(wakes);
    }

    pub(super) fn on_content(&mut self, change: [Option<&Content>; 2], wakes: &mut Wakes) {
        // A pool's status counts the snapshots that have failed.
        if differs(change, |content| content.status.error.is_some())
            && change.iter().flatten().any(|it| it.status.error.is_some())
        {
            self.wake_statuses(wakes);
        }
        self.contents_by_handle.update(change, |content| {
            content
                .handle
                .iter()
                .map(|handle| (handle.clone(), content.meta.name().into()))
                .collect()
        });
        for content in change.into_iter().flatten() {
            self.unfinished_contents.remove(content.meta.name());
            wakes.now.extend(content.handle.clone().map(Work::Snapshot));
            self.wake_claims_made_from(&content.snapshot, wakes);
        }
        let is_waiting = |it: &&Content| {
            it.handle.is_some() && (it.status.ready_to_use != Some(true) || it.meta.terminating)
        };
        self.unfinished_contents
            .extend(change[1].filter(is_waiting).map(|it| it.meta.name().to_owned()));
        self.wake_waiting_moves(wakes);
    }

    pub(super) fn on_snapshot_class(&mut self, _: [Option<&SnapshotClass>; 2], wakes: &mut Wakes) {
        wakes.now.insert(Work::SnapshotClass);
    }

    pub(super) fn on_snapshot_copy(&mut self, change: [Option<&VolumeCopy>; 2], wakes: &mut Wakes) {
        self.snapshot_copies_by_node
            .update(change, |it| vec![(it.spec.node.clone(), it.name.clone())]);
        self.snapshot_copies_by_handle
            .update(change, |it| vec![(it.name.volume(), it.name.clone())]);
        self.note_reader(change, wakes);
        for copy in change.into_iter().flatten() {
            let handle = copy.name.volume();
            self.contents_of(&handle)
                .for_each(|it| self.wake_claims_made_from(&it.snapshot, wakes));
            wakes.now.insert(Work::Snapshot(handle));
            wakes.soon.insert(Work::Node(copy.spec.node.clone()));
            wakes.soon.insert(Work::Pool(copy.spec.volume.pool.clone()));
        }
        // A copy that is refused holds no room.
        if differs(change, |copy| (copy.promised(), copy.in_phase(Phase::Refused))) {
            self.wake_waiting_claims(wakes);
        }
        self.wake_rollbacks(wakes);
        self.wake_evacuation(wakes);
    }

    /// A rollback reads a snapshot, and waits for the other copies of its claim.
    pub(super) fn wake_rollbacks(&self, wakes: &mut Wakes) {
        self.wake_moves(|it| it.spec.volumes.iter().any(|it| it.snapshot.is_some()), wakes);
    }

    /// For a change of any copy, which may be taking an instant of another.
    pub(super) fn note_reader(&mut self, change: [Option<&VolumeCopy>; 2], wakes: &mut Wakes) {
        self.readers_by_source.update(change, |copy| {
            copy.instant_source()
                .map(|it| (it.name.as_str().into(), copy.name.clone()))
                .into_iter()
                .collect()
        });
        for source in change.into_iter().flatten().filter_map(VolumeCopy::instant_source) {
            let name = CopyName::from(source.name.as_str());
            match self.snapshot_copy(&name) {
                Some(_) => wakes.now.insert(Work::Snapshot(name.volume())),
                None => wakes.now.insert(Work::Volume(name.volume())),
            };
            // The source's claim is held for as long as a clone reads it.
            wakes.now.extend(self.copy(&name).map(|it| Work::Claim(it.claim_key())));
        }
    }

    /// For a change of a claim, or of its volume or pods: wakes whatever is being copied from it.
    pub(super) fn wake_readers_of(&self, claim: &Key, wakes: &mut Wakes) {
        self.wake_claims_made_from(claim, wakes);
        // The claim may have another volume by now, so this goes by the namespace.
        let nearby = self
            .unfinished_contents()
            .filter(|content| content.snapshot.namespace == claim.namespace);
        wakes.now.extend(nearby.filter_map(|it| it.handle.clone()).map(Work::Snapshot));
    }

    /// For a change of a node, its agent or a pool.
    pub(super) fn wake_unfinished_copies(&self, wakes: &mut Wakes) {
        let handles = self.unfinished_contents().filter_map(|it| it.handle.clone());
        wakes.soon.extend(handles.map(Work::Snapshot));
        self.wake_claims_with_sources(wakes);
    }

    fn unfinished_contents(&self) -> impl Iterator<Item = &Content> {
        self.unfinished_contents.iter().filter_map(|name| self.content(name))
    }

    pub(super) fn wake_snapshots_on(&self, node: &NodeName, wakes: &mut Wakes) {
        wakes.soon.extend(self.snapshot_copies_on(node).map(|it| Work::Snapshot(it.name.volume())));
    }

    /// `source` is a claim or a VolumeSnapshot.
    fn wake_claims_made_from(&self, source: &Key, wakes: &mut Wakes) {
        self.unbound_claims_by_source.get(source).for_each(|it| self.wake_with_siblings(it, wakes));
    }

    fn wake_claims_with_sources(&self, wakes: &mut Wakes) {
        wakes.soon.extend(self.unbound_claims_by_source.values().cloned().map(Work::Claim));
    }
}
