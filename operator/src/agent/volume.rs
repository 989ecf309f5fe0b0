//! Reconciles one copy: asks the planner for step after step, and reports the outcome.

use std::{sync::Arc, time::Duration};

use localpool_api::{Cause, Intent, Phase, PoolVolumeStatus, Reason};
use localpool_client::ApiError;
use localpool_disk::Error;
use localpool_plan::{
    agent::{
        CopyOnPath, Findings, Lookup, Next, Retry, Step, Stored, changed_status, needs_refill,
        next, next_retry,
    },
    effect::Effect,
    model::{Timestamp, VolumeCopy},
};

use super::{
    Agent, Job, RETRY,
    disks::{Lane, Unfinished, not_answering},
    long_jobs::Operation,
    records::OpenPath,
    steps::Stepped,
    strays::Swept,
};
use crate::queue::Again;

/// More steps than any intent needs, so that a disk which undoes them cannot hold a thread for ever.
const STEP_LIMIT: usize = 12;
const RETRY_FAULT: Again =
    Again::Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
const RETRY_QUICKLY: Again =
    Again::Backoff { first: Duration::from_millis(25), longest: Duration::from_secs(3) };

/// What the work on the disk has led to.
struct Reconciled {
    /// The status to write, and the PoolVolume that it answers.
    report: Option<Box<(VolumeCopy, PoolVolumeStatus)>>,
    failure: Option<Cause>,
    again: Again,
}

/// Where a PoolVolume's steps have ended.
enum Converged {
    Status(Box<PoolVolumeStatus>),
    /// The path's first probe wakes the copy again.
    AwaitsProbe,
}

impl Agent {
    /// Brings what has this name on a path in line with its PoolVolume, or with the lack of one.
    pub(super) async fn reconcile_volume(
        self: &Arc<Self>,
        at: CopyOnPath,
    ) -> Result<Again, ApiError> {
        if !self.is_synced() {
            return Ok(Again::After(Duration::from_millis(200)));
        }
        self.revoke_readers(&at);
        let copy = at.clone();
        let work = move |agent: &Self| agent.reconcile_on_disk(&copy);
        let reconciled = match self.on_disk(&at.path, Lane::Job, work).await {
            Ok(reconciled) => reconciled?,
            Err(Unfinished::Hung(_)) => self.reconcile_without_disk(&at),
            Err(Unfinished::Stopped(_)) => return Ok(RETRY),
        };
        self.reconciled.send_replace(());
        if let Some((volume, status)) = reconciled.report.as_deref() {
            let of_growth = status.growth.as_ref().and_then(|growth| growth.fault.as_ref());
            if status.phase == Phase::Refused
                || of_growth.is_some_and(|it| it.reason == Reason::NoRoom)
            {
                // So that the controller's sums agree with the refusal when it reads it.
                self.report(true).await.ok();
            }
            // A fill's progress is written every few seconds, perhaps with the same fault.
            let is_news = status.fill.is_none() || status.fault.as_ref() != volume.fault();
            let fault = status.fault.as_ref().or(reconciled.failure.as_ref());
            if let Some(fault) = fault.filter(|_| is_news) {
                tracing::warn!(volume = %at.name, reason = %fault.reason, "{}", fault.message);
            }
            let write = Effect::set_status(&volume.meta, volume.status.as_ref(), status);
            Box::pin(self.client.execute(&write)).await?;
        }
        Ok(reconciled.again)
    }

    /// Answers for a copy whose disk hangs. It is woken again when the disk answers.
    fn reconcile_without_disk(&self, at: &CopyOnPath) -> Reconciled {
        let lookup = Lookup::NotAnswering(not_answering(&at.path));
        let copy = self.inventory.lock().pool_volume_at(at).cloned();
        let report = copy.and_then(|copy| {
            match next(&copy, &lookup, &Findings::default(), Timestamp::now()) {
                Next::Report(status) => {
                    changed_status(&copy, status).map(|status| Box::new((copy, status)))
                }
                Next::Do(_) => None,
            }
        });
        Reconciled { report, failure: None, again: Again::WhenWoken }
    }

    fn reconcile_on_disk(&self, at: &CopyOnPath) -> Result<Reconciled, ApiError> {
        let _guard = self.lock_copy(at);
        let swept = self.sweep_stray(at)?;
        let copy = self.inventory.lock().pool_volume_at(at).cloned();
        self.follow_incoming(at, copy.as_ref());
        let mut findings = Findings::default();
        let converged = copy.as_ref().map(|copy| self.converge(copy, &mut findings)).transpose()?;
        if swept != Swept::Erasing && !findings.is_erase_job_running {
            // Whatever called for erasing no longer does, so the files that are left stay.
            self.long_jobs.cancel(at, Operation::Erase);
        }
        let retry = match (&copy, &converged) {
            (Some(copy), Some(Converged::Status(status))) => {
                if status.phase != Phase::Filling {
                    // A copy that is refused or out of reach gets no more data.
                    self.long_jobs.cancel(at, Operation::Receive);
                }
                next_retry(copy, status, &findings, Timestamp::now())
            }
            _ => findings.retry(),
        };
        let again = match (retry, swept) {
            (Some(Retry::Soon), _) => Again::After(Duration::from_secs(3)),
            (Some(Retry::WithBackoff), _) => RETRY_FAULT,
            (Some(Retry::Quickly), _) => RETRY_QUICKLY,
            (Some(Retry::After(delay)), _) => Again::After(delay),
            (None, Swept::ExpiresIn(left)) => Again::After(left),
            (None, Swept::Nothing | Swept::Erasing) => Again::WhenWoken,
        };
        let report = match (copy, converged) {
            (Some(copy), Some(Converged::Status(status))) => {
                changed_status(&copy, *status).map(|status| Box::new((copy, status)))
            }
            _ => None,
        };
        Ok(Reconciled { report, failure: findings.failure, again })
    }

    /// Takes the planner's steps until it has a status, or something has to be waited for.
    fn converge(&self, copy: &VolumeCopy, findings: &mut Findings) -> Result<Converged, ApiError> {
        let path = &copy.spec.volume.path;
        let Some(probed) = self.inventory.lock().probed_path(path) else {
            self.queue.wake(Job::Path(path.clone()));
            return Ok(Converged::AwaitsProbe);
        };
        findings.write_failure.clone_from(&probed.write_failure);
        let open = self.open_path(path, probed.disk_to_open(copy)).map_err(|error| match error {
            Error::Damaged { .. } => self.damage(path, &error, Reason::IdentityDamaged),
            _ => self.cause_of_failed_open(path, &error, Reason::DiskMissing),
        });
        let open = probed.check_opened(copy, open);
        findings.rounds = self.fills.rounds(&CopyOnPath::of(copy));
        for _ in 0..STEP_LIMIT {
            let lookup = match &open {
                Ok(open) => self.inspect(open, copy, findings),
                Err(obstacle) => obstacle.clone(),
            };
            match (next(copy, &lookup, findings, Timestamp::now()), &open) {
                (Next::Report(status), _) => return Ok(Converged::Status(Box::new(status))),
                (Next::Do(Step::ReadPv), Ok(open)) => {
                    if copy.spec.intent == Intent::Erase {
                        // If the disk hangs, it must do so before the PV is read: somebody may take
                        // the deletion back meanwhile. The step itself reports any failure.
                        open.store.check_writable().ok();
                    }
                    findings.pv = Some(self.live_pv(&copy.name)?);
                }
                (Next::Do(Step::ReadProof), Ok(open)) => {
                    // As above.
                    open.store.check_writable().ok();
                    findings.proof = Some(self.live_proof(copy)?);
                }
                (Next::Do(step), Ok(open)) => match self.take_step(open, copy, &step, findings) {
                    Ok(Stepped::Erasing) => findings.is_erase_job_running = true,
                    outcome => findings.failure = outcome.err(),
                },
                (Next::Do(_), Err(_)) => break,
            }
        }
        Err(ApiError::Unavailable(format!("volume {} keeps changing its state", copy.name)))
    }

    /// Looks a copy up, notes what it occupies and how it is, and reserves the space of an Image's
    /// holes again.
    fn inspect(&self, path: &OpenPath, copy: &VolumeCopy, findings: &mut Findings) -> Lookup {
        let lookup = self.look_up(path, copy);
        if let Lookup::Found(found) = &lookup {
            let at = CopyOnPath::of(copy);
            let figures = self.inventory.lock().entry(&at).map(|it| (it.occupied, it.reserved));
            (findings.occupied, findings.reserved) = figures.unwrap_or_default();
            if found.state == Stored::Ready && copy.spec.intent == Intent::Keep {
                findings.health = self.check_health(&path.store, copy, found);
            }
            if needs_refill(found, findings.occupied, findings.write_failure.as_ref()) {
                self.refill_holes(path, &copy.name);
            }
        }
        lookup
    }
}
