//! Keeps the manifest on the disk in step with the PoolVolume.

use localpool_api::Intent;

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
            live.as_ref().is_some_and(|pv| pv.meta.uid == *uid && pv.phase == PvPhase::Bound)
        }
    };
    if takes_over {
        record.pv_uid.clone_from(&asked.pv_uid);
        record.claim.clone_from(&asked.claim);
        record.pool.clone_from(&asked.pool);
        record.storage_class.clone_from(&asked.storage_class);
    }
    record.trash_retention = asked.trash_retention.or(record.trash_retention);
    manifest.released = copy.spec.intent == Intent::Release;
    (manifest != found.manifest).then(|| Step::Record(Box::new(manifest)))
}
