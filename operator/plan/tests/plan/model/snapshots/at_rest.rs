//! What must be true of snapshots and clones once nothing is left to do.
//!
//! Like `obstacles`, this goes by the model's disks and machines, and calls none of the planners' rules.

use std::collections::BTreeMap;

use localpool_api::{Bytes, NodeName, Phase, Reason::*, names};
use localpool_plan::{
    agent::Stored,
    model::{
        Binding, Claim, Content, CopyName, Key, Kind, Object, Source, Timestamp, VolumeName, Work,
    },
};

use crate::{
    model::{
        Cluster, Milestone,
        node::{OnDisk, SNAPSHOT_SIZE},
        obstacles::{Reasons, those_that_hold},
    },
    objects::POOL,
};

impl Cluster {
    /// For a cluster whose hardware works. Returns what the checks have come across.
    pub(in crate::model) fn assert_snapshots_are_at_rest(&self) -> Vec<Milestone> {
        let (truth, oracle) = (&self.api.truth, &self.executor.oracle);
        let mut reached = Vec::new();
        for content in truth.contents() {
            let (key, handle) = (&content.meta.key, content.handle.as_ref().unwrap());
            let is_read = self.is_being_read(handle);
            assert!(!content.is_released || is_read, "content {key} is never let go");
            if content.status.ready_to_use != Some(true) && !content.is_released {
                assert!(self.cannot_be_ready(content), "{key} could be ready: {content:?}");
                reached.extend(content.status.error.as_ref().map(|_| Milestone::SnapshotFailed));
            }
        }
        for claim in truth.claims().filter(|claim| claim.is_held_for_clone()) {
            assert!(self.is_being_read(&claim.volume_name()), "{} stays held", claim.meta.key);
        }
        for node in &self.nodes {
            for (name, stored) in node.disk.iter().filter(|(_, it)| it.found.is_snapshot()) {
                let handle = name.volume();
                let is_named = truth.contents_of(&handle).next().is_some();
                // Nobody waits for a deleted node, so its snapshots may outlive their contents.
                let may_stay =
                    oracle.instants.retained.contains(&handle) || oracle.has_deleted_node;
                // Nor does anybody see the deletion of a content that has no finalizer yet.
                let may_stay = may_stay || self.was_named_without_a_finalizer(&handle);
                // Or know of a snapshot whose PoolVolume was deleted while its node was down.
                let may_stay = may_stay || oracle.deleted_pool_volumes.contains(&handle);
                let is_listed = truth.stray_snapshots().any(|(_, it)| it.name == name.as_str());
                assert!(is_named || (may_stay && is_listed), "{name} is leaked on {}", node.name);
                // A content that comes after erasing has begun stops that, and shows an error.
                if stored.found.state == Stored::Erasing
                    && truth.contents_of(&handle).any(|it| it.status.error.is_some())
                {
                    continue;
                }
                assert_eq!(stored.found.state, Stored::Snapshot, "{name} is left half done");
                reached.extend((!is_named).then_some(Milestone::SnapshotRetained));
                reached.extend((name.epoch() > 0).then_some(Milestone::SnapshotMoved));
                let has_room = self.nodes.iter().any(|other| {
                    other.name != node.name && self.free_room(&other.name, &[]) >= SNAPSHOT_SIZE
                });
                let must_leave = is_named && has_room && self.api.is_evacuated(&node.name);
                assert!(!must_leave || self.is_being_read(&handle), "{name} is not evacuated");
            }
        }
        let is_erased = |handle: &VolumeName| self.copies_on_disks(handle).next().is_none();
        reached.extend(
            oracle.instants.committed.iter().any(is_erased).then_some(Milestone::SnapshotErased),
        );
        reached
    }

    /// A clone or snapshot that has failed is tried again for ever. Returns whether nothing else is
    /// due, and each has had a try after `last_change`.
    pub(in crate::model) fn only_retries_are_left(&self, last_change: Timestamp) -> bool {
        let truth = &self.api.truth;
        let all = truth.copies().chain(truth.snapshot_copies());
        let failed: Vec<_> =
            all.filter(|it| it.is_filled_for_itself() && it.in_phase(Phase::Refused)).collect();
        let is_retry = |(work, time): (&Work, Timestamp)| {
            // Claims, moves and volumes have other timers, which may fall on another copy's retry.
            let mut own = failed.iter().filter(|copy| match work {
                Work::Claim(key) => {
                    truth.claim(key).is_some_and(|it| it.volume_name() == copy.name.volume())
                }
                Work::Move(_) => false,
                Work::Volume(name) => {
                    truth.copies_of(name).all(|it| it.mounts_held_until().is_none())
                }
                _ => true,
            });
            own.any(|copy| [60, 600].contains(&time.duration_since(copy.created).as_secs()))
        };
        failed.iter().all(|copy| copy.created > last_change)
            && self.next_round_with_news().is_none()
            && self.executor.next_arrival().is_none()
            && self.controllers[0].timers().all(is_retry)
    }

    pub(in crate::model) fn committed_copies(&self) -> Vec<CopyName> {
        let all = self.nodes.iter().flat_map(|node| node.disk.iter());
        let committed = all.filter(|(_, it)| !it.found.is_uncommitted() && it.found.is_whole());
        committed.map(|(name, _)| name.clone()).collect()
    }

    fn was_named_without_a_finalizer(&self, handle: &VolumeName) -> bool {
        let mut last = BTreeMap::new();
        for object in self.api.history(Kind::Content) {
            if let Object::Content(content) = object {
                last.insert(&content.meta.uid, content);
            }
        }
        last.values().any(|it| it.handle.as_ref() == Some(handle) && it.finalizers.is_empty())
    }

    /// Whether an agent has a copy of it that is not complete.
    fn is_being_read(&self, source: &VolumeName) -> bool {
        let truth = &self.api.truth;
        let sources = truth.copies().chain(truth.snapshot_copies()).filter_map(|copy| {
            let stored = self.node(&copy.spec.node).disk.get(&copy.name);
            let is_complete = stored.is_some_and(|it| it.found.state == Stored::Filled);
            copy.instant_source().filter(|_| !is_complete)
        });
        sources.map(|it| CopyName::from(it.name.as_str())).any(|it| it.volume() == *source)
    }

    fn cannot_be_ready(&self, content: &Content) -> bool {
        let says = |words| {
            let error = content.status.error.as_ref().and_then(|it| it.message.as_ref());
            error.is_some_and(|message| message.contains(words))
        };
        let Some(volume) = content.volume.as_ref().filter(|_| content.awaits_snapshot()) else {
            // It has come too late for a snapshot that was being erased.
            return (says("no node has") || says("is missing or incomplete"))
                && self.snapshot_behind(content).is_none();
        };
        let claim = self.api.truth.claims().find(|it| it.volume.as_ref() == Some(volume));
        let Some(claim) = claim.filter(|it| self.faults_of(it).is_empty()) else { return true };
        // Another copy that keeps failing takes room during each of its tries.
        let all = self.api.truth.copies().chain(self.api.truth.snapshot_copies());
        let has_rival = all.filter(|it| it.in_phase(Phase::Refused)).count() > 1;
        let is_full = |home| has_rival || self.free_room(&home, &[]) < SNAPSHOT_SIZE;
        self.home_of(claim).is_none_or(|home| says("needs") && is_full(home))
            || (says("three tries") && self.allows_no_pause())
    }

    fn allows_no_pause(&self) -> bool {
        self.api.truth.pool(POOL).unwrap().spec.snapshots.max_pause.duration().is_zero()
    }

    fn snapshot_behind(&self, content: &Content) -> Option<(&NodeName, &OnDisk)> {
        let handle = content.handle.as_ref()?;
        let all = self.nodes.iter().flat_map(|node| node.disk.iter().map(|it| (&node.name, it)));
        let own = all.filter(|(_, (name, it))| {
            name.volume() == *handle && it.found.state == Stored::Snapshot
        });
        own.map(|(node, (_, stored))| (node, stored)).next()
    }

    /// The size of a claim's data source, to which the claim rises.
    pub(in crate::model) fn size_of_source(&self, claim: &Claim) -> Option<Bytes> {
        let (truth, key) = (&self.api.truth, claim.source_key.as_deref()?);
        if claim.source == Some(Source::Clone) {
            return Some(truth.active_copy(&truth.claim(key)?.volume_name())?.spec.volume.size);
        }
        self.size_of_snapshot(key)
    }

    pub(in crate::model) fn size_of_snapshot(&self, key: &Key) -> Option<Bytes> {
        let content = self.api.content_of(self.api.truth.snapshot(key)?)?;
        let (_, stored) = self.snapshot_behind(content)?;
        Some(stored.found.manifest.volume.snapshot.as_ref()?.restore_size)
    }

    /// What keeps a claim that has no volume from being filled, on any node.
    pub(in crate::model) fn obstacles_to_filling(&self, claim: &Claim) -> Reasons {
        let Some(key) = claim.source_key.as_deref().filter(|_| claim.volume.is_none()) else {
            return Reasons::new();
        };
        let mut reasons = match claim.source {
            Some(Source::Clone) => self.obstacles_to_cloning(key),
            _ => self.obstacles_to_restoring(key),
        };
        let is_small = self.size_of_source(claim).is_some_and(|size| claim.request < size);
        reasons.extend(those_that_hold([
            (UnsupportedClaim, is_small),
            (WriteRefused, is_small && self.api.forbidden.contains(claim.meta.name())),
            (PeerUnreachable, self.is_partitioned),
            // The source had another volume when this claim first waited for it.
            (SourceUnavailable, self.has_had_other_volume(key)),
            // As documented, `release` keeps a claim of that name from being filled again.
            (StaleDataSource, self.was_marked_by_release(&claim.meta.key)),
            (
                StaleDataSource,
                self.api.history(Kind::Claim).any(|it| {
                    it.meta().key == claim.meta.key
                        && self
                            .executor
                            .oracle
                            .released
                            .contains(&format!("pvc-{}", it.meta().uid).into())
                }),
            ),
        ]));
        if let Some(copy) = self.api.truth.active_copy(&claim.volume_name()) {
            let node = &copy.spec.node;
            reasons.extend(self.obstacles_to_reading(node));
            reasons.extend((!self.disk_works(node)).then_some(CopyFailed));
            reasons.extend(self.sickness_of(node));
        }
        reasons
    }

    /// Whether `release` had begun on a claim of this name. A person may have deleted it after that.
    fn was_marked_by_release(&self, key: &Key) -> bool {
        self.api.history(Kind::Claim).any(|object| {
            matches!(object, Object::Claim(it) if it.meta.key == *key
                && it.volume.is_some()
                && it.annotation(names::RELEASED_SOURCE).is_some())
        })
    }

    fn has_had_other_volume(&self, key: &Key) -> bool {
        let now = self.api.truth.claim(key).map(Claim::volume_name);
        self.api.history(Kind::Claim).any(|object| {
            matches!(object, Object::Claim(earlier)
                if earlier.meta.key == *key && earlier.volume.is_some() && earlier.volume != now)
        })
    }

    fn obstacles_to_cloning(&self, source: &Key) -> Reasons {
        let Some(claim) = self.api.truth.claim(source) else { return [SourceUnavailable].into() };
        let home = self.home_of(claim).or_else(|| self.node_with_data_of(claim));
        let is_ours = self.pv_of(claim).is_some_and(|pv| pv.ours.is_some());
        // A claim that waits has no faults that matter here, and may name this one as its source.
        let is_broken = claim.volume.is_some() && (!is_ours || !self.faults_of(claim).is_empty());
        // A moved volume is served once its agent has recorded the commit on the disk.
        let cannot_commit = self.stored(claim).is_some_and(|it| it.found.is_uncommitted())
            && home.as_ref().is_some_and(|home| !self.disk_works(home));
        let mut reasons = those_that_hold([
            (SourceUnavailable, claim.meta.terminating || is_broken || cannot_commit),
            (WaitingForSource, claim.binding != Binding::Bound || is_broken),
            (WaitingForSource, self.is_caught_in_switch(claim)),
            (PauseFailed, self.allows_no_pause()),
        ]);
        reasons.extend(home.iter().flat_map(|home| self.obstacles_to_reading(home)));
        reasons
    }

    pub(in crate::model) fn obstacles_to_restoring(&self, snapshot: &Key) -> Reasons {
        let Some(snapshot) = self.api.truth.snapshot(snapshot) else {
            return [SourceUnavailable].into();
        };
        let content = self.api.content_of(snapshot);
        let behind = content.filter(|it| !it.is_released).and_then(|it| self.snapshot_behind(it));
        let handle = content.and_then(|it| it.handle.as_ref());
        // It is on two nodes while it moves.
        let homes = self
            .nodes
            .iter()
            .filter(|node| node.disk.keys().any(|it| Some(&it.volume()) == handle));
        let mut reasons: Reasons =
            homes.flat_map(|node| self.obstacles_to_reading(&node.name)).collect();
        // Only its agent's report brings a deleted PoolVolume back.
        let is_unknown =
            handle.is_some_and(|it| self.executor.oracle.deleted_pool_volumes.contains(it));
        if behind.is_none() || !snapshot.is_ready || (is_unknown && !reasons.is_empty()) {
            reasons.extend([SourceUnavailable, WaitingForSource]);
        }
        reasons
    }

    fn obstacles_to_reading(&self, name: &NodeName) -> Reasons {
        let (node, is_off) = (self.node(name), self.powered_off.contains(name));
        let has_been_sick = self.past_disk_faults.iter().any(|(of, _)| of == name);
        let is_deleted = self.api.truth.node(name).is_none();
        those_that_hold([
            (SourceUnavailable, is_deleted || node.disk_is_away || (is_off && has_been_sick)),
            (NodeNotReady, is_off),
            (AgentUnavailable, is_off),
            (DiskNotAnswering, node.is_hung()),
            (DiskMissing, node.disk_is_away),
        ])
    }
}
