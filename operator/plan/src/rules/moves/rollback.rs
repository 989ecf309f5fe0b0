//! What holds a rollback up. Unlike another move, it changes what its claim holds.

use localpool_api::{Cause, Reason, VolumeType};

use super::obstacle::Obstacle;
use crate::model::{Move, VolumeCopy, World};

/// Fails if the snapshot is younger than the VolumeMove. Such a rollback was kept in git and applied
/// to a new cluster, or waited under a mistaken name, and would undo all that has been written since.
pub(crate) fn check_is_meant(world: &World, volume_move: &Move) -> Result<(), Obstacle> {
    let key = volume_move.spec.snapshot.as_ref().map(|name| volume_move.meta.key.sibling(name));
    match key.and_then(|key| world.snapshot(&key)).filter(|it| it.created > volume_move.created) {
        Some(snapshot) => Err(Obstacle::impossible(format!(
            "VolumeSnapshot {} was created after this VolumeMove, so nothing is rolled back; if that is what you want, create the VolumeMove again",
            snapshot.meta.key
        ))),
        None => Ok(()),
    }
}

/// Fails while a snapshot or a clone has yet to read `source`. It would get the rolled-back data.
pub(crate) fn check_copies_are_made(world: &World, source: &VolumeCopy) -> Result<(), Cause> {
    let key = source.claim_key();
    let snapshots = world.snapshots_in(&key.namespace).filter(|it| {
        it.claim.as_ref() == Some(&key.name)
            && !it.is_ready
            && !it.meta.terminating
            && source.spec.volume.volume_type == VolumeType::Csi
    });
    let clones = world.clones_of(&key).filter(|clone| {
        let copy = world.active_copy(&clone.volume_name());
        clone.selected_node().is_some()
            && !clone.meta.terminating
            && !copy.is_some_and(VolumeCopy::is_complete)
    });
    let mut unfinished = (snapshots.map(|it| format!("VolumeSnapshot {}", it.meta.name())))
        .chain(clones.map(|it| format!("the clone {}", it.meta.name())));
    unfinished.next().map_or(Ok(()), |what| {
        let message = format!(
            "{what} has not finished copying what claim {key} holds now; the rollback goes on once \
             that is finished or deleted"
        );
        Err(Cause::new(Reason::WaitingForTurn, message))
    })
}
