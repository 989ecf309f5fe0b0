//! Carries out the planner's steps on a disk. The caller holds the copy's lock.

use std::time::Instant;

use localpool_api::{Backend, Bytes, Cause, CopyPlace, Reason, VolumeRecord, VolumeType};
use localpool_disk::{Error, Fence, Growth, PublishOptions, Store, Wanted, unwatched};
use localpool_plan::{
    agent::{CopyOnPath, Findings, Rounds, Step, encode_successor},
    model::{CopyName, VolumeCopy},
};

use super::{Agent, convert, erase::Erasure, records::OpenPath};
use crate::metrics;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stepped {
    Done,
    /// A long job has taken the step over.
    Erasing,
}

impl Agent {
    /// Takes one step, and counts and logs it.
    pub(super) fn take_step(
        &self,
        path: &OpenPath,
        copy: &VolumeCopy,
        step: &Step,
        findings: &mut Findings,
    ) -> Result<Stepped, Cause> {
        let begun = Instant::now();
        let outcome = self.act(path, copy, step, findings);
        if outcome == Ok(Stepped::Erasing) {
            return outcome;
        }
        let is_refusal = |cause: &Cause| {
            matches!(cause.reason, Reason::NoRoom | Reason::NoSlot | Reason::StillMounted)
        };
        let has_failed = outcome.as_ref().is_err_and(|cause| !is_refusal(cause));
        metrics::count_operation(step.name(), begun, has_failed);
        if has_failed && matches!(step, Step::Create(_) | Step::CreateIncoming) {
            // So that the refusal reaches the controller with the news that the path takes no writes.
            self.try_a_write(path);
        }
        let is_routine = matches!(
            step,
            Step::Record(_)
                | Step::CheckDirectory
                | Step::StartRound { last: None }
                | Step::StartInstantRound { may_pause: false }
                | Step::StopRound
        );
        if outcome.is_ok() && !findings.needs_unmount && !is_routine {
            tracing::info!(volume = %copy.name, location = copy.spec.volume.location(), ?step, "done");
        }
        outcome
    }

    fn act(
        &self,
        path: &OpenPath,
        copy: &VolumeCopy,
        step: &Step,
        findings: &mut Findings,
    ) -> Result<Stepped, Cause> {
        let (store, name, record) = (&path.store, copy.name.as_str(), &copy.spec.volume);
        let failed = |reason| move |error: Error| convert::cause(&error, reason);
        let not_held = |error: Error| match error {
            Error::Conflict { .. } => Cause::new(Reason::DirectoryTaken, error.to_string()),
            _ => convert::cause(&error, Reason::DataMissing),
        };
        let at = CopyOnPath::of(copy);
        let end_transfers = |reason| self.end_transfers(&at).map_err(failed(reason));
        match step {
            // They need the API server, so the caller does them.
            Step::ReadPv | Step::ReadProof => {}
            Step::Create(access) => self.with_room(path, copy, || {
                let record = VolumeRecord { access: *access, ..record.clone() };
                let created = store.create(convert::new_copy(&copy.name, &record));
                created.map(drop).map_err(failed(Reason::ProvisioningFailed))
            })?,
            Step::Grow(size) => self.with_room(path, copy, || {
                // Growth that is only being finished can be repeated often, and must let rounds end.
                if self.recorded_size(&at) < Some(*size) {
                    end_transfers(Reason::GrowthFailed)?;
                }
                let growth = store.grow(name, size.0).map_err(failed(Reason::GrowthFailed))?;
                findings.needs_unmount = growth == Growth::NeedsUnmount;
                Ok(())
            })?,
            Step::Adopt => {
                drop(store.adopt(convert::new_copy(&copy.name, record)).map_err(not_held)?)
            }
            Step::CheckDirectory => {
                let checked = store.check_directory_is_own(name).or_else(|_| {
                    // A PV that stood in the way may have gone since the gate last heard of it.
                    self.reindex(path)?;
                    store.check_directory_is_own(name)
                });
                checked.map_err(not_held)?;
                findings.holds_directory = true;
            }
            Step::Record(manifest) => path
                .encode_manifest(name, manifest)
                .and_then(|encoded| store.set_manifest(name, encoded))
                .map_err(failed(Reason::PathUnusable))?,
            Step::Fence => {
                findings.used =
                    store.fence(name).map_err(failed(Reason::PathUnusable))? == Fence::Used
            }
            Step::Unfence => store.unfence(name).map_err(failed(Reason::PathUnusable))?,
            Step::Untrash => {
                end_transfers(Reason::DataMissing)?;
                store.untrash(name, &record.directory).map_err(not_held)?
            }
            Step::Discard => {
                self.stop_erasing(&at);
                end_transfers(Reason::DeleteFailed)?;
                match store.discard(name) {
                    Err(Error::Used { .. }) => findings.used = true,
                    other => other.map_err(failed(Reason::DeleteFailed))?,
                }
            }
            Step::Trash { expires } => {
                end_transfers(Reason::DeleteFailed)?;
                let trashed = store.trash(name, expires.as_second().unsigned_abs());
                trashed.map_err(failed(Reason::DeleteFailed))?
            }
            Step::Erase => match self.erase(path, &at) {
                Ok(Erasure::Gone) => {}
                Ok(Erasure::Underway(_)) => return Ok(Stepped::Erasing),
                Err(error) => return Err(convert::cause(&error, Reason::DeleteFailed)),
            },
            Step::CreateIncoming => {
                end_transfers(Reason::ProvisioningFailed)?;
                self.fills.forget(&at);
                findings.rounds = Rounds::default();
                self.with_room(path, copy, || create_incoming(store, copy))?
            }
            Step::StartRound { last } => {
                self.start_round(path, copy, last.clone(), Wanted::Files)?;
                findings.rounds = self.fills.rounds(&at);
            }
            Step::StartInstantRound { may_pause } => {
                let wanted = if *may_pause { Wanted::Instant } else { Wanted::InstantIfQuick };
                self.start_round(path, copy, None, wanted)?;
                findings.rounds = self.fills.rounds(&at);
            }
            Step::StopRound => {
                end_transfers(Reason::CopyFailed)?;
                findings.rounds = self.fills.rounds(&at);
            }
            Step::MarkFilled(token) => {
                if copy.is_snapshot() {
                    let size = self.fills.snapshot_size(&at);
                    // A size of zero would say that it was never complete.
                    let recorded = store.set_snapshot_size(
                        name,
                        size.needed.max(1),
                        size.shares_blocks,
                        size.tree,
                    );
                    recorded.map_err(failed(Reason::CopyFailed))?;
                }
                store.mark_filled(name, token).map_err(|error| match error {
                    Error::Conflict { .. } => not_held(error),
                    _ => convert::cause(&error, Reason::CopyFailed),
                })?
            }
            Step::ResumeFilling => {
                store.resume_filling(name).map_err(failed(Reason::CopyFailed))?
            }
            Step::Commit => {
                end_transfers(Reason::CopyFailed)?;
                store.commit(name).map_err(not_held)?
            }
            Step::SetAside(successor) => {
                self.set_aside(store, &at, successor).map_err(|error| match error {
                    Error::InUse { .. } => Cause::new(Reason::StillMounted, error.to_string()),
                    _ => convert::cause(&error, Reason::PathUnusable),
                })?;
                findings.is_set_aside = true;
            }
            Step::PutBack => {
                end_transfers(Reason::PathUnusable)?;
                store.put_back(name).map_err(not_held)?
            }
        }
        Ok(Stepped::Done)
    }

    pub(super) fn recorded_size(&self, at: &CopyOnPath) -> Option<Bytes> {
        self.inventory.lock().entry(at).map(|entry| entry.found.manifest.volume.size)
    }

    fn set_aside(
        &self,
        store: &Store,
        at: &CopyOnPath,
        successor: &CopyPlace,
    ) -> Result<(), Error> {
        // A repeated call only syncs, and the last round may have begun.
        if store.record(at.name.as_str())?.is_some_and(|record| record.superseded.is_none()) {
            self.end_transfers(at)?;
        }
        store.set_aside(at.name.as_str(), encode_successor(successor)).map(drop)
    }

    /// Runs `work` with the copy's room reserved, against free space as it is this moment.
    fn with_room(
        &self,
        path: &OpenPath,
        copy: &VolumeCopy,
        work: impl FnOnce() -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (disk, record) = (self.disks.of(&path.path), &copy.spec.volume);
        let allocating =
            (record.backend == Backend::Image).then(|| unwatched(|| disk.allocation.write()));
        if allocating.is_some() || !disk.allocation.is_locked_exclusive() {
            self.read_space(path).map_err(|error| convert::cause(&error, Reason::PathUnusable))?;
        }
        self.inventory.lock().admit(&copy.name, record)?;
        let outcome = work();
        // If the record cannot be read, the next step says so.
        self.reread(path, &copy.name).ok();
        self.inventory.lock().end_reservation(&CopyOnPath::of(copy));
        outcome
    }

    pub(super) fn refill_holes(&self, path: &OpenPath, name: &CopyName) {
        let disk = self.disks.of(&path.path);
        let _allocating = unwatched(|| disk.allocation.write());
        match path.store.refill_holes(name.as_str()) {
            Ok(()) => tracing::info!(volume = %name, "reserved the space of its holes again"),
            Err(error) => tracing::warn!(volume = %name, %error, "cannot reserve its space again"),
        }
    }
}

/// Makes a copy that is to be filled, unless its pods could not mount it with the PV's options.
fn create_incoming(store: &Store, copy: &VolumeCopy) -> Result<(), Cause> {
    // The PV that may erase it does not exist yet.
    let record = VolumeRecord { pv_uid: None, ..copy.spec.volume.clone() };
    let new = convert::new_copy(&copy.name, &record);
    if copy.is_snapshot() {
        return store.create_snapshot(new).map_err(|it| convert::cause(&it, Reason::CopyFailed));
    }
    let mut options = PublishOptions::default();
    if record.volume_type == VolumeType::Csi && !record.is_block() {
        options.mount_flags = record.mount_options;
        options.check(new.backend).map_err(|error| convert::cause(&error, Reason::NotMovable))?;
    }
    store.create_incoming_for(new, &options).map(drop).map_err(|error| match error {
        Error::Invalid { what: "mount option", .. } => convert::cause(&error, Reason::NotMovable),
        Error::Conflict { .. } => Cause::new(Reason::DirectoryTaken, error.to_string()),
        _ => convert::cause(&error, Reason::ProvisioningFailed),
    })
}
