//! Answers a copy whose intent is Fill: makes it out of sight, and runs rounds.

use localpool_api::{Cause, FillStatus, GrowthStatus, Phase, PoolVolumeStatus, Reason};

use super::{
    status::report,
    step::{Findings, Next, Step},
};
use crate::{
    agent::{
        found::{Found, Stored},
        lookup::Lookup,
        rounds::Rounds,
    },
    model::{Timestamp, VolumeCopy},
};

/// Decides for the intent Fill.
pub(super) fn fill(
    copy: &VolumeCopy,
    lookup: &Lookup,
    findings: &Findings,
    now: Timestamp,
) -> Next {
    let record = &copy.spec.volume;
    let refused = |cause: Cause| report(copy, Phase::Refused, Some(cause));
    let make = |step| findings.failure.clone().map_or(Next::Do(step), refused);
    match lookup {
        // The cluster's objects are older than the disk, as after an etcd restore.
        Lookup::Found(found) if matches!(found.state, Stored::Ready | Stored::Fenced) => {
            let (phase, size, fault) = (Phase::Ready, found.usable, findings.write_failure.clone());
            Next::Report(PoolVolumeStatus { phase, size, fault, ..PoolVolumeStatus::default() })
        }
        Lookup::Found(found) | Lookup::DataMissing(found)
            if found.is_whole() && !found.is_uncommitted() =>
        {
            let message = format!(
                "the copy at {} was committed before, and has since been deleted; delete the {}",
                record.location(),
                match copy.pool_move() {
                    Some(_) => "VolumeMove",
                    None if copy.is_snapshot() => "VolumeSnapshot",
                    None => "claim",
                }
            );
            report(copy, Phase::Unavailable, Some(Cause::new(Reason::DataMissing, message)))
        }
        // Its PoolVolume stays for a while to say why, and its data must not.
        Lookup::Found(_) | Lookup::DataMissing(_)
            if copy.in_phase(Phase::Refused)
                && copy.is_filled_for_itself()
                && findings.failure.is_none()
                && !findings.is_erase_job_running =>
        {
            Next::Do(Step::Erase)
        }
        _ if copy.in_phase(Phase::Refused) => Next::Report(copy.status.clone().unwrap_or_default()),
        Lookup::Fault(cause) | Lookup::NotAnswering(cause) => {
            let is_hopeless = copy.status.is_none() || cause.reason == Reason::RecordUnreadable;
            let phase = if is_hopeless { Phase::Refused } else { Phase::Unavailable };
            report(copy, phase, Some(cause.clone()))
        }
        Lookup::Replaced => refused(Cause::new(
            Reason::DiskChanged,
            format!("{} holds a new disk, and the copy was meant for the old one", record.path),
        )),
        // A crash before the record was written leaves an empty entry. The disk refuses any other.
        Lookup::Unrecorded => make(Step::CreateIncoming),
        Lookup::RecordedFor(_) | Lookup::Contested(_) | Lookup::InTrashAndInPlace => {
            refused(Cause::new(
                Reason::DirectoryTaken,
                format!(
                    "{} may hold other data, so nothing is copied there; move that away, or choose another path",
                    record.location()
                ),
            ))
        }
        Lookup::Absent | Lookup::Discarded(_) | Lookup::HalfDiscarded => make(Step::CreateIncoming),
        Lookup::Found(found) if found.state == Stored::Creating => make(Step::CreateIncoming),
        Lookup::Found(found) if found.is_uncommitted() => run_rounds(copy, found, findings, now),
        // It is not the volume yet, so what is left of it goes, and it is made again.
        Lookup::Found(_) | Lookup::DataMissing(_) if findings.is_erase_job_running => {
            let fill = Some(Rounds::default().status(None));
            Next::Report(PoolVolumeStatus { phase: Phase::Filling, fill, ..Default::default() })
        }
        Lookup::Found(_) | Lookup::DataMissing(_) => make(Step::Erase),
    }
}

/// Decides for a copy that is made and not committed.
fn run_rounds(copy: &VolumeCopy, found: &Found, findings: &Findings, now: Timestamp) -> Next {
    let taken = findings.failure.as_ref().filter(|it| it.reason == Reason::DirectoryTaken);
    if let Some(cause) = findings.rounds.refusal().or(taken) {
        return report(copy, Phase::Refused, Some(cause.clone()));
    }
    match step_for_rounds(copy, found, findings, now).filter(|_| findings.failure.is_none()) {
        Some(step) => Next::Do(step),
        None => Next::Report(filling(copy, found, findings)),
    }
}

fn step_for_rounds(
    copy: &VolumeCopy,
    found: &Found,
    findings: &Findings,
    now: Timestamp,
) -> Option<Step> {
    let (rounds, token) = (&findings.rounds, last_round(copy));
    let grows = found.usable < copy.spec.volume.size && !findings.needs_unmount;
    // Growth that has failed is tried again between rounds, so that it holds none of them up.
    let grows_first = grows && reported_growth(copy).is_none();
    let grow = Step::Grow(copy.spec.volume.size);
    if rounds.is_running() {
        let is_wanted = copy.spec.incoming.is_some() && rounds.is_for(token);
        return (grows_first || !is_wanted).then_some(Step::StopRound);
    }
    match token {
        _ if grows_first => Some(grow),
        _ if complete(copy, found).is_some() => grows.then_some(grow),
        _ if found.state == Stored::Filled => Some(Step::ResumeFilling),
        _ if copy.instant_source().is_some() => match rounds.instant() {
            Some(time) => Some(Step::MarkFilled(time.to_string())),
            None if rounds.due_in(None, now).is_zero() => {
                Some(Step::StartInstantRound { may_pause: rounds.is_ready_for_pause() })
            }
            None => grows.then_some(grow),
        },
        Some(token) if rounds.has_finished_last(token) => Some(Step::MarkFilled(token.into())),
        _ if copy.spec.incoming.is_some() && rounds.due_in(token, now).is_zero() => {
            Some(Step::StartRound { last: token.map(Into::into) })
        }
        _ => grows.then_some(grow),
    }
}

fn filling(copy: &VolumeCopy, found: &Found, findings: &Findings) -> PoolVolumeStatus {
    let progress = findings.rounds.status(copy.status.as_ref().and_then(|it| it.fill.as_ref()));
    let complete = complete(copy, found).map(String::from);
    let is_growth = |cause: &Cause| matches!(cause.reason, Reason::NoRoom | Reason::GrowthFailed);
    let growth = (found.usable < copy.spec.volume.size).then(|| GrowthStatus {
        target: copy.spec.volume.size,
        storage: found.manifest.volume.size,
        fault: (findings.failure.clone()).or_else(|| reported_growth(copy)?.fault.clone()),
    });
    let failure = findings.failure.as_ref().filter(|it| growth.is_none() || !is_growth(it));
    let fault = failure.or(findings.write_failure.as_ref()).or(findings.rounds.fault()).cloned();
    let caught_up = progress.caught_up || complete.is_some();
    PoolVolumeStatus {
        phase: Phase::Filling,
        size: found.usable.max(findings.reserved),
        growth,
        fault,
        fill: Some(FillStatus { caught_up, complete, ..progress }),
        ..PoolVolumeStatus::default()
    }
}

/// The token for which the last round is asked.
pub(super) fn last_round(copy: &VolumeCopy) -> Option<&str> {
    copy.spec.incoming.as_ref()?.last_round.as_deref()
}

/// That token or the time of an instant, if the record says that its round has finished.
fn complete<'a>(copy: &'a VolumeCopy, found: &'a Found) -> Option<&'a str> {
    let filled_from = found.filled_from.as_deref().filter(|_| found.state == Stored::Filled);
    filled_from.filter(|token| copy.instant_source().is_some() || last_round(copy) == Some(token))
}

/// What the status says of growth to the size that is asked for now.
fn reported_growth(copy: &VolumeCopy) -> Option<&GrowthStatus> {
    copy.status.as_ref()?.growth.as_ref().filter(|it| it.target == copy.spec.volume.size)
}
