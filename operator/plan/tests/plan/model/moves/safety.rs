//! What must be true of the copies of a moved volume at every instant.

use std::collections::BTreeSet;

use localpool_api::{MoveStage, OutgoingStep};
use localpool_plan::{
    agent::Stored,
    model::{CopyName, VolumeName},
};

use crate::model::{Cluster, node::OnDisk};

impl Cluster {
    pub(in crate::model) fn copies_on_disks(
        &self,
        volume: &VolumeName,
    ) -> impl Iterator<Item = (&CopyName, &OnDisk)> {
        let all = self.nodes.iter().flat_map(|node| node.disk.iter());
        all.filter(move |(name, _)| name.volume() == *volume)
    }

    /// Leaves out what localpool cannot survive: etcd is restored while the disks are in the middle
    /// of a switch, and the old objects lead to a cancel or a commit before both agents have reported.
    ///
    /// In that case the agents get to report first. Returns false if the backup itself holds a cancel.
    pub fn keep_within_limits_of_etcd_restores(&mut self) -> bool {
        let copies = || self.nodes.iter().flat_map(|node| node.disk.iter());
        let is_beside_ready = |state: Stored| {
            copies().filter(|(_, stored)| stored.found.state == state).any(|(name, _)| {
                self.copies_on_disks(&name.volume()).any(|it| it.1.found.state == Stored::Ready)
            })
        };
        let (is_committed, is_cancelled) =
            (is_beside_ready(Stored::SetAside), is_beside_ready(Stored::Filled));
        let truth = &self.api.truth;
        let holds_cancel = truth.pool_moves().any(|it| it.spec.stage == MoveStage::Cancelling)
            || truth.copies().any(|it| it.outgoing_step() == Some(OutgoingStep::Resume));
        if is_committed && holds_cancel {
            return false;
        }
        if is_committed || is_cancelled {
            self.powered_off.clone().iter().for_each(|node| self.power_on(node));
            for node in &mut self.nodes {
                for name in node.volume_names() {
                    node.reconcile(&name, usize::MAX, &mut self.api, &self.executor.oracle);
                }
            }
            self.restart_operator();
        }
        true
    }

    /// Notes each volume whose PV is Released under Delete before its new copy can serve. Its data
    /// may go, though no agent's step deletes it: the source expires, and the new copy is swept.
    fn note_volumes_deleted_in_move(&mut self) {
        for volume in self.executor.oracle.moved.clone() {
            let has = |state| self.copies_on_disks(&volume).any(|(_, it)| it.found.state == state);
            let is_deletable = self.api.truth.pv(&volume).is_some_and(|pv| pv.is_deletable());
            if has(Stored::Ready) {
                self.executor.oracle.deleted_in_move.remove(&volume);
            } else if has(Stored::Filled) && is_deletable {
                self.executor.oracle.deleted_in_move.insert(volume);
            }
        }
    }

    /// At most one copy can be written to, that one has every acknowledged write, and those are
    /// gone only if the volume was deleted or destroyed.
    pub fn assert_moved_data_is_safe(&mut self) {
        let copies = self.nodes.iter().flat_map(|node| node.disk.iter());
        let names = copies.filter(|(_, it)| !it.found.is_snapshot()).map(|(name, _)| name);
        let moved: BTreeSet<_> = names.filter(|it| it.epoch() > 0).map(CopyName::volume).collect();
        self.executor.oracle.moved.extend(moved);
        self.note_volumes_deleted_in_move();
        let oracle = &self.executor.oracle;
        for volume in &oracle.moved {
            let latest = oracle.latest_data(volume);
            let writable = self.copies_on_disks(volume).filter(|(_, stored)| {
                let is_open = matches!(stored.found.state, Stored::Ready | Stored::Fenced);
                // An empty twin from an abandoned attempt is given to no pod.
                !stored.mounts.is_empty() || (is_open && !stored.found.is_only_reserved())
            });
            let writable: Vec<_> = writable.collect();
            let names = Vec::from_iter(writable.iter().map(|(name, _)| name));
            assert!(names.windows(2).all(|it| it[0] == it[1]), "{names:?} are all writable");
            for (name, stored) in writable.iter().filter(|it| it.1.found.mounted_once) {
                assert_eq!(stored.data.as_ref(), latest, "{name} is writable and outdated");
            }
            let is_kept = self.copies_on_disks(volume).any(|(_, stored)| {
                !matches!(stored.found.state, Stored::Filling | Stored::Erasing)
                    && stored.data.as_ref() == latest
            });
            let may_be_gone = latest.is_none()
                || oracle.destroyed.contains(volume)
                || oracle.deleted_in_move.contains(volume)
                || self.nodes.iter().any(|node| node.deleted.contains(volume));
            assert!(is_kept || may_be_gone, "an acknowledged write to {volume} is lost");
        }
    }
}
