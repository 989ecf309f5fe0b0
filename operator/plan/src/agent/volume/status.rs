//! A PoolVolume's status, and when it is worth a write.

use localpool_api::{Cause, Intent, Phase, PoolVolumeStatus};

use super::step::Next;
use crate::model::VolumeCopy;

/// Returns `status` as the answer to the present spec, unless writing it would say nothing new.
pub fn changed_status(copy: &VolumeCopy, status: PoolVolumeStatus) -> Option<PoolVolumeStatus> {
    // Nobody waits for an answer to a plain Keep. Following its generation would cost every volume a write.
    let is_awaited = copy.spec.intent != Intent::Keep
        || copy.spec.hold_mounts_until.is_some()
        || copy.spec.outgoing.is_some()
        || !copy.is_status_recent();
    let before = copy.status.as_ref();
    let observed_generation =
        before.filter(|_| !is_awaited).map_or(copy.generation, |it| it.observed_generation);
    let status = PoolVolumeStatus { observed_generation, ..status };
    (before != Some(&status))
        .then_some(PoolVolumeStatus { observed_generation: copy.generation, ..status })
}

/// Reports a phase and a fault, with the size that was last reported.
pub(super) fn report(copy: &VolumeCopy, phase: Phase, fault: Option<Cause>) -> Next {
    let size = copy.status.as_ref().map(|status| status.size).unwrap_or_default();
    Next::Report(PoolVolumeStatus { phase, fault, size, ..PoolVolumeStatus::default() })
}
