//! Decides whether kubelet gets a mount, and of which copy. None of it needs the API server.
//!
//! The disk has the last word: it mounts only a copy whose record says Ready.

use std::collections::BTreeMap;

use localpool_api::{Bytes, Intent, NodeName, OutgoingStep, Phase, Reason, VolumeRecord};

use super::{
    found::{CopyOnPath, Found, Stored},
    inventory::Inventory,
};
use crate::model::{CopyName, Pv, Timestamp, VolumeCopy, VolumeName};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MountRefusal {
    #[error("volume {0} waits for its old pods to unmount it, so that its filesystem can grow")]
    HeldOff(VolumeName),
    #[error("volume {0} was requested as {1}, but has the other volumeMode")]
    OtherMode(VolumeName, &'static str),
    #[error(
        "volume {0} is being moved, and is mounted again once the move is committed or cancelled"
    )]
    Moving(VolumeName),
    #[error(
        "a move has taken volume {0} from this node; run `kubectl localpool why pvc/NAME` for its \
         claim"
    )]
    Superseded(VolumeName),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MountStep {
    /// Grow the filesystem to the recorded size, and ask again. This may be the only moment at which
    /// nothing has it mounted.
    Grow,
    Mount,
    Refuse(MountRefusal),
}

/// What came of [`MountStep::Grow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrowthAttempt {
    Grown,
    NeedsUnmount,
    Failed,
}

/// Fails unless kubelet asks for a block device exactly if the volume is one.
pub fn check_volume_mode(
    name: &CopyName,
    record: &VolumeRecord,
    wants_block: bool,
) -> Result<(), MountRefusal> {
    if wants_block == record.is_block() {
        return Ok(());
    }
    let wanted = if wants_block { "a block device" } else { "a filesystem" };
    Err(MountRefusal::OtherMode(name.volume(), wanted))
}

/// Whether the live PV shows that a mount on `node` would wait in vain, since the move to that node
/// has been cancelled.
pub fn is_sent_elsewhere(pv: &Pv, node: &NodeName) -> bool {
    pv.ours.as_ref().is_some_and(|active| active.node != *node)
}

impl Inventory {
    /// Finds the copy that kubelet means by a volume's name, with its path and disk.
    ///
    /// The agent does not watch PVs. Of the copies that are committed and not superseded, it goes by
    /// which one a PV was recorded for. If that fits several, it gives none, since one is outdated.
    pub fn locate(&self, volume: &VolumeName) -> Option<(&CopyName, &VolumeRecord)> {
        let has_pool_volumes = self.pool_volumes_of(volume).next().is_some();
        let candidates: Vec<(&CopyName, &VolumeRecord)> = match has_pool_volumes {
            true => (self.pool_volumes_of(volume).filter(|copy| !self.is_out_of_sight(copy)))
                .map(|copy| (&copy.name, &copy.spec.volume))
                .collect(),
            false => (self.records_of(volume).filter(|(_, found)| !found.is_out_of_sight()))
                .map(|(name, found)| (name, &found.manifest.volume))
                .collect(),
        };
        let mut with_pv = candidates.iter().copied().filter(|(_, record)| record.pv_uid.is_some());
        if let Some(copy) = with_pv.next() {
            return with_pv.all(|(name, _)| name == copy.0).then_some(copy);
        }
        // A new volume can be mounted before its PV is recorded, and a rebuilt PoolVolume names none.
        // Without a PoolVolume, though, such a copy could be an empty twin from an abandoned attempt.
        let is_recorded = |name: &CopyName, record: &VolumeRecord| {
            let entry = self.entry(&CopyOnPath::new(&record.path, name));
            entry.is_some_and(|entry| entry.found.manifest.volume.pv_uid.is_some())
        };
        match candidates[..] {
            _ if !has_pool_volumes => None,
            [(name, record)] if is_recorded(name, record) => Some((name, record)),
            _ => candidates.into_iter().find(|(name, _)| name.epoch() == 0),
        }
    }

    /// Why a move leaves [`locate`](Self::locate) without a copy, if it does.
    pub fn refusal_by_move(&self, volume: &VolumeName) -> Option<MountRefusal> {
        let is_moving = |copy: &VolumeCopy| copy.spec.outgoing.is_some() || self.is_target(copy);
        if self.pool_volumes_of(volume).any(is_moving) {
            return Some(MountRefusal::Moving(volume.clone()));
        }
        let is_superseded = self.records_of(volume).any(|(_, found)| found.superseded.is_some());
        is_superseded.then(|| MountRefusal::Superseded(volume.clone()))
    }

    /// Whether a mount that a move keeps from happening is to wait for the commit, since the target is
    /// on this node. kubelet's backoff after a refusal would add seconds to the pod's downtime.
    ///
    /// kubelet makes one call for a volume at a time. So a mount must not wait while an old pod on this
    /// node has yet to unmount the source.
    pub fn awaits_commit(&self, volume: &VolumeName) -> bool {
        let may_be_mounted = |copy: &VolumeCopy| {
            let is_idle = copy.outgoing_step() == Some(OutgoingStep::SetAside)
                && copy.fault().is_none_or(|fault| fault.reason != Reason::StillMounted);
            !is_idle && !self.is_out_of_sight(copy)
        };
        self.pool_volumes_of(volume).any(|copy| self.is_target(copy))
            && !self.pool_volumes_of(volume).any(may_be_mounted)
    }

    /// Whether it is the target of a move, and may yet be committed.
    fn is_target(&self, copy: &VolumeCopy) -> bool {
        let found = self.entry(&CopyOnPath::of(copy)).map(|entry| &entry.found);
        !copy.in_phase(Phase::Refused)
            && found.map_or(copy.spec.intent == Intent::Fill, Found::is_uncommitted)
    }

    /// Whether a move keeps this PoolVolume's copy from being the volume.
    pub fn is_out_of_sight(&self, copy: &VolumeCopy) -> bool {
        let found = self.entry(&CopyOnPath::of(copy)).map(|entry| &entry.found);
        let needs_proof = copy.spec.intent == Intent::Fill
            || copy.outgoing_step() == Some(OutgoingStep::Retire)
            || copy.in_phase(Phase::SetAside);
        match found {
            Some(found) if found.state == Stored::Ready => false,
            _ => needs_proof || found.is_some_and(Found::is_out_of_sight),
        }
    }

    fn pool_volumes_of(&self, volume: &VolumeName) -> impl Iterator<Item = &VolumeCopy> + use<'_> {
        copies_of(&self.pool_volumes, volume.clone()).map(|(_, copy)| copy)
    }

    fn records_of(
        &self,
        volume: &VolumeName,
    ) -> impl Iterator<Item = (&CopyName, &Found)> + use<'_> {
        let volume = volume.clone();
        let entries =
            self.paths.values().flat_map(move |it| copies_of(&it.entries, volume.clone()));
        entries.map(|(name, entry)| (name, &entry.found))
    }

    /// Decides the next step towards a new mount of a copy, whose record promises `size` and whose
    /// filesystem has reached `usable`.
    pub fn next_mount_step(
        &self,
        name: &CopyName,
        (usable, size): (Bytes, Bytes),
        attempt: Option<GrowthAttempt>,
        now: Timestamp,
    ) -> MountStep {
        let held_until = self.pool_volumes.get(name).and_then(VolumeCopy::mounts_held_until);
        let step = self.pool_volumes.get(name).and_then(VolumeCopy::outgoing_step);
        match attempt {
            _ if !matches!(step, None | Some(OutgoingStep::Send | OutgoingStep::Resume)) => {
                MountStep::Refuse(MountRefusal::Moving(name.volume()))
            }
            None if usable < size => MountStep::Grow,
            Some(GrowthAttempt::NeedsUnmount) if held_until.is_some_and(|until| now < until) => {
                MountStep::Refuse(MountRefusal::HeldOff(name.volume()))
            }
            // A volume at its old size is better than none.
            _ => MountStep::Mount,
        }
    }
}

/// The entries of `map` that are for copies of `volume`.
fn copies_of<T>(
    map: &BTreeMap<CopyName, T>,
    volume: VolumeName,
) -> impl Iterator<Item = (&CopyName, &T)> {
    let prefix = volume.clone();
    (map.range(volume.first_copy()..))
        .take_while(move |(name, _)| name.as_str().starts_with(prefix.as_str()))
        .filter(move |(name, _)| name.volume() == volume)
}
