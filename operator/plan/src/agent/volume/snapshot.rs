//! Answers the PoolVolume of a snapshot. This is where it is decided that a snapshot is erased.

use localpool_api::{Cause, FillStatus, Intent, Phase, PoolVolumeStatus, Reason};

use super::{
    fill::fill,
    status::report,
    step::{Findings, Next, Proof, Step},
};
use crate::{
    agent::{
        advice::record_missing,
        found::{Found, Stored},
        lookup::Lookup,
    },
    model::{Timestamp, VolumeCopy},
};

pub(super) fn snapshot(
    copy: &VolumeCopy,
    lookup: &Lookup,
    findings: &Findings,
    now: Timestamp,
) -> Next {
    let location = copy.spec.volume.location();
    let unavailable = |cause: Cause| report(copy, Phase::Unavailable, Some(cause));
    let missing = || {
        unavailable(Cause::new(
            Reason::DataMissing,
            format!("{location} is missing or incomplete on its disk"),
        ))
    };
    match (copy.spec.intent, lookup) {
        (_, Lookup::Found(found) | Lookup::DataMissing(found))
            if found.is_snapshot() != copy.is_snapshot() =>
        {
            let message = format!("{} is the name of both a volume and a snapshot", copy.name);
            unavailable(Cause::new(Reason::DirectoryTaken, message))
        }
        // The cluster's objects are older than the disk, as after an etcd restore.
        (Intent::Fill, Lookup::Found(found)) if found.state == Stored::Snapshot => {
            let taken = found.manifest.volume.snapshot.as_ref().and_then(|it| it.taken.as_ref());
            let complete = Some(taken.map_or(copy.created, |time| time.0).to_string());
            let fill = Some(FillStatus { complete, caught_up: true, ..FillStatus::default() });
            Next::Report(PoolVolumeStatus { phase: Phase::Filling, fill, ..ready(found) })
        }
        (Intent::Fill, _) => fill(copy, lookup, findings, now),
        (Intent::Erase, _) if copy.answered(Phase::Done) => report(copy, Phase::Done, None),
        (_, Lookup::Fault(cause) | Lookup::NotAnswering(cause)) => unavailable(cause.clone()),
        (_, Lookup::Unrecorded) => {
            unavailable(Cause::new(Reason::RecordMissing, record_missing(copy)))
        }
        _ if let Some(failure) = &findings.failure => unavailable(failure.clone()),
        (Intent::Erase, Lookup::Found(found) | Lookup::DataMissing(found)) => {
            erase(copy, found, findings)
        }
        (Intent::Erase, _) => report(copy, Phase::Done, None),
        (_, Lookup::Found(found)) if found.state == Stored::Filled => {
            let mut manifest = found.manifest.clone();
            manifest.volume.snapshot.clone_from(&copy.spec.volume.snapshot);
            let is_recorded = manifest == found.manifest;
            Next::Do(if is_recorded { Step::Commit } else { Step::Record(Box::new(manifest)) })
        }
        (_, Lookup::Found(found)) if found.state == Stored::Snapshot => Next::Report(ready(found)),
        _ => missing(),
    }
}

fn ready(found: &Found) -> PoolVolumeStatus {
    PoolVolumeStatus { phase: Phase::Ready, size: found.manifest.volume.size, ..Default::default() }
}

/// Erases a snapshot only for a live content that is being deleted under Delete, or once another
/// disk has all of it.
fn erase(copy: &VolumeCopy, found: &Found, findings: &Findings) -> Next {
    let Some(Proof { content, successor }) = &findings.proof else {
        return Next::Do(Step::ReadProof);
    };
    let handle = copy.name.volume();
    let has_taken_over = |later: &VolumeCopy| {
        later.name.volume() == handle
            && later.name.epoch() > copy.name.epoch()
            && later.stage().is_in_service()
            && later.in_phase(Phase::Ready)
    };
    let may_go = found.state == Stored::Erasing
        || content.as_ref().is_some_and(|content| content.asks_to_erase(&handle))
        || successor.as_ref().is_some_and(has_taken_over);
    match may_go {
        true if findings.is_erase_job_running => {
            let message = format!("{} is being erased", copy.spec.volume.location());
            report(copy, Phase::Unavailable, Some(Cause::new(Reason::PartlyErased, message)))
        }
        true => Next::Do(Step::Erase),
        false => {
            let message = "a snapshot is erased only when its VolumeSnapshotContent is deleted and \
                has deletionPolicy: Delete";
            let fault = Some(Cause::new(Reason::NotDeleted, message));
            Next::Report(PoolVolumeStatus { fault, ..ready(found) })
        }
    }
}
