//! Decides whether kubelet gets a mount, and of which copy. None of it needs the API server.
//!
//! The disk has the last word: it mounts only a copy whose record says Ready.

use localpool_api::{Bytes, VolumeRecord};

use super::inventory::Inventory;
use crate::model::{CopyName, Timestamp, VolumeCopy, VolumeName};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MountRefusal {
    #[error("volume {0} waits for its old pods to unmount it, so that its filesystem can grow")]
    HeldOff(VolumeName),
    #[error("volume {0} is asked for as {1}, which it is not")]
    OtherMode(VolumeName, &'static str),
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

impl Inventory {
    /// Finds the copy that kubelet means by a volume's name, with its path and disk.
    ///
    /// The agent does not watch PVs, so it goes by which copy a PV was recorded for. If that fits
    /// several, it gives none, since one of them is outdated.
    pub fn locate(&self, volume: &VolumeName) -> Option<(&CopyName, &VolumeRecord)> {
        let first = volume.first_copy();
        let has_prefix = |name: &CopyName| name.as_str().starts_with(volume.as_str());
        let mut candidates: Vec<(&CopyName, &VolumeRecord)> = (self.pool_volumes.range(&first..))
            .take_while(|(name, _)| has_prefix(name))
            .filter(|(name, _)| name.volume() == *volume)
            .map(|(name, copy)| (name, &copy.spec.volume))
            .collect();
        let has_pool_volumes = !candidates.is_empty();
        if !has_pool_volumes {
            let entries = self.paths.values().flat_map(|state| {
                state.entries.range(&first..).take_while(|(name, _)| has_prefix(name))
            });
            let of_volume = entries.filter(|(name, _)| name.volume() == *volume);
            candidates.extend(of_volume.map(|(name, entry)| (name, &entry.found.manifest.volume)));
        }
        let mut with_pv = candidates.iter().copied().filter(|(_, record)| record.pv_uid.is_some());
        match with_pv.next() {
            Some(copy) => with_pv.all(|(name, _)| name == copy.0).then_some(copy),
            // A new volume can be mounted before its PV is recorded. Without a PoolVolume, though,
            // such a copy could be an empty twin from an abandoned attempt.
            None => candidates.into_iter().find(|(name, _)| has_pool_volumes && **name == first),
        }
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
        match attempt {
            None if usable < size => MountStep::Grow,
            Some(GrowthAttempt::NeedsUnmount) if held_until.is_some_and(|until| now < until) => {
                MountStep::Refuse(MountRefusal::HeldOff(name.volume()))
            }
            // A volume at its old size is better than none.
            _ => MountStep::Mount,
        }
    }
}
