//! Keeps the manifest on the disk in step with the PoolVolume.

use localpool_api::{Intent, OutgoingStep};

use super::step::{Findings, Step};
use crate::{
    agent::found::Found,
    model::{PvPhase, VolumeCopy},
};

/// Returns the step that brings the manifest up to date, or `None` if it is.
///
/// The PV UID decides what may be erased, so a known one changes only for a PV that is bound right
/// now. Otherwise a restored etcd could pass an old PV off as the owner of a restored volume.
pub(super) fn update_manifest(
    copy: &VolumeCopy,
    found: &Found,
    findings: &Findings,
) -> Option<Step> {
    let (asked, mut manifest) = (&copy.spec.volume, found.manifest.clone());
    let record = &mut manifest.volume;
    let takes_over = match (&record.pv_uid, &asked.pv_uid) {
        (_, None) => false,
        (None, Some(_)) => true,
        (Some(known), Some(uid)) if known == uid => true,
        (Some(_), Some(uid)) => {
            let Some(live) = &findings.pv else { return Some(Step::ReadPv) };
            // A cancelled move has replaced the PV, whose claim may have been deleted meanwhile.
            let resumes = copy.outgoing_step() == Some(OutgoingStep::Resume);
            live.as_ref().filter(|pv| pv.meta.uid == *uid).is_some_and(|pv| {
                let is_own = pv.is_committed_to(&copy.name);
                (pv.phase == PvPhase::Bound && (is_own || pv.ours.is_none())) || (resumes && is_own)
            })
        }
    };
    if takes_over {
        record.pv_uid.clone_from(&asked.pv_uid);
        record.claim.clone_from(&asked.claim);
        record.pool.clone_from(&asked.pool);
        record.storage_class.clone_from(&asked.storage_class);
        record.mount_options.clone_from(&asked.mount_options);
    }
    record.trash_retention = asked.trash_retention.or(record.trash_retention);
    manifest.released = copy.spec.intent == Intent::Release;
    (manifest != found.manifest).then(|| Step::Record(Box::new(manifest)))
}
