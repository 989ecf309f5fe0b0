//! What must be true of snapshots.

use localpool_api::Reason;

use super::{audit::Audit, breach::Breach};
use crate::{
    model::{Content, VolumeCopy},
    rules::moves::snapshots::{describe, obstacle},
};

impl Audit<'_> {
    pub(super) fn content(&mut self, content: &Content) {
        let Some(error) = content.status.error.as_ref().filter(|_| content.handle.is_some()) else {
            return;
        };
        let (key, why) = (&content.snapshot, error.message.as_deref().unwrap_or_default());
        let message = format!("VolumeSnapshot {key} cannot be used: {why}");
        self.add_about(Breach::BadSnapshot, &content.meta, &key.namespace, message);
    }

    pub(super) fn snapshot_copy(&mut self, copy: &VolumeCopy) {
        let (world, node) = (self.world, &copy.spec.node);
        let is_lasting = |reason| reason != Reason::PartlyErased;
        let (kind, why) = match (copy.fault(), obstacle(world, copy)) {
            (Some(fault), _) if copy.stage().is_in_removal() && is_lasting(fault.reason) => {
                (Breach::NotDeleted, format!("is not deleted from {node}: {}", fault.message))
            }
            (_, Some(cause)) if cause.reason.is_fault() => {
                (Breach::BlockedMove, format!("cannot be moved off {node}: {}", cause.message))
            }
            _ => return,
        };
        let namespace = &copy.spec.volume.claim.namespace;
        self.add_about(kind, &copy.meta, namespace, format!("{} {why}", describe(copy)));
    }
}
