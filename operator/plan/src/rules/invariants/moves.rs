//! What must be true of moves.

use localpool_api::OutgoingStep;

use super::{audit::Audit, breach::Breach};
use crate::model::{Move, VolumeCopy};

impl Audit<'_> {
    pub(super) fn volume_move(&mut self, volume_move: &Move) {
        let (key, status) = (&volume_move.meta.key, &volume_move.status);
        if status.reason.is_some_and(|reason| reason.is_fault()) {
            let message =
                format!("VolumeMove {key} is {}: {}", volume_move.phase(), status.message);
            self.add(Breach::BlockedMove, &volume_move.meta, message);
        }
    }

    pub(super) fn moved_copy(&mut self, copy: &VolumeCopy) {
        let (spec, volume) = (&copy.spec, copy.name.volume());
        if self.world.pool_move_of(&volume).is_some() {
            return;
        }
        if spec.outgoing.is_some() && self.world.active_copy_name(&volume) != copy.name {
            let waits_for = match copy.outgoing_step() {
                Some(OutgoingStep::Retire) => format!("the agent on {}", spec.node),
                _ => "the new copy to be Ready".into(),
            };
            let message = format!(
                "{}:{}, the old copy of claim {}, is not in the trash yet; it waits for {waits_for}",
                spec.node,
                spec.volume.location(),
                copy.claim_key()
            );
            self.add(Breach::BlockedMove, &copy.meta, message);
        } else if copy.is_being_put_back() {
            let message = format!(
                "a move of claim {} was cancelled, and {}:{} waits for that node's agent to put it \
                 back in use",
                copy.claim_key(),
                spec.node,
                spec.volume.location()
            );
            self.add(Breach::BlockedMove, &copy.meta, message);
        } else if copy.pool_move().is_some() {
            let message = format!(
                "PoolVolume {} belongs to a move that no longer exists; if this lasts, read the controller's log",
                copy.name
            );
            self.add(Breach::Leftover, &copy.meta, message);
        }
    }
}
