//! Answers for a filled copy that is not committed on the disk, once its intent is no
//! longer Fill.

use localpool_api::{Cause, Intent, Phase, Reason};

use super::{
    status::report,
    step::{Findings, Next, Step},
};
use crate::{
    agent::found::{Found, Stored},
    model::{PvPhase, VolumeCopy},
};

/// Commits the copy if it is complete and the live PV proves the commit. It is then a copy like any
/// other, also if its claim has been deleted meanwhile.
pub(super) fn commit(copy: &VolumeCopy, found: &Found, findings: &Findings) -> Next {
    if let Some(failure) = &findings.failure {
        return report(copy, Phase::Unavailable, Some(failure.clone()));
    }
    let location = copy.spec.volume.location();
    if found.state != Stored::Filled {
        let message = format!(
            "{location} is an incomplete copy, and is never mounted; `kubectl localpool status` \
             lists the copies that can be restored"
        );
        return uncommitted(copy, Cause::new(Reason::CopyFailed, message));
    }
    // A clone replaces no other copy, so there is no commit to prove.
    if copy.name.epoch() == 0 {
        return Next::Do(Step::Commit);
    }
    let Some(live) = &findings.pv else { return Next::Do(Step::ReadPv) };
    let Some(pv) =
        live.as_ref().filter(|pv| pv.is_committed_to(&copy.name) && copy.is_named_by(pv))
    else {
        let message = format!(
            "{location} is a copy from a move, and can be mounted only once PV {} is committed to \
             it",
            copy.name.volume()
        );
        return uncommitted(copy, Cause::new(Reason::Switching, message));
    };
    // The UID decides what may be erased, and a PV that is not bound may have come from saved YAML.
    let uid = Some(&pv.meta.uid);
    let is_owner = pv.phase == PvPhase::Bound || copy.spec.volume.pv_uid.as_ref() == uid;
    let mut manifest = found.manifest.clone();
    if is_owner && manifest.volume.pv_uid.as_ref() != uid {
        manifest.volume.pv_uid = uid.cloned();
        return Next::Do(Step::Record(Box::new(manifest)));
    }
    Next::Do(Step::Commit)
}

/// A request to give such a copy up is done, since the sweep erases it once nothing names it.
fn uncommitted(copy: &VolumeCopy, cause: Cause) -> Next {
    match copy.spec.intent {
        Intent::Discard | Intent::Erase | Intent::Release => report(copy, Phase::Done, None),
        _ => report(copy, Phase::Unavailable, Some(cause)),
    }
}
