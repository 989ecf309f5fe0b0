//! Works out what a disk has of a PoolVolume's copy: its record, its data, both or neither.
//!
//! Each fact costs calls to the disk, so only those that matter are asked for, one at a time.

use localpool_api::{
    Backend, Bytes, Cause, DirectoryAccess, Intent, Reason, VolumeRecord, VolumeType,
};

use super::{
    found::{Found, Stored},
    inventory::Inventory,
    rival::{RecordNames, Rival, has_own_directory},
};
use crate::model::{CopyName, VolumeCopy};

/// What is at a copy's path.
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    /// The disk is away, or the record or the data cannot be read.
    Fault(Cause),
    /// The disk does not answer, so nothing could be looked at.
    NotAnswering(Cause),
    /// A person has accepted another disk in place of the copy's.
    Replaced,
    /// The right disk, with no record of the copy.
    Absent,
    /// The agent took the copy for abandoned and removed it, and its marker proves that it never
    /// held data. The PV does not tell the mode and owner that it had, so they are given here.
    Discarded(DirectoryAccess),
    /// As `Discarded`, but the agent died before it had removed the record.
    HalfDiscarded,
    /// Data that is no other copy's lies where this one's should, and no record leads to it.
    Unrecorded,
    /// The copy has no record, and its directory is recorded for this other one, which has no PV.
    /// Either the records or the cluster's objects are outdated, and only a person knows which.
    RecordedFor(CopyName),
    /// The copy has no record, and the files in its directory may as well be this other one's.
    Contested(Rival),
    /// The record says that the copy is in the trash, and files that are no other copy's lie in its
    /// directory. They are newer than the trash if the record is outdated.
    InTrashAndInPlace,
    /// A record whose directory or image somebody has removed.
    DataMissing(Box<Found>),
    Found(Box<Found>),
}

impl Lookup {
    /// Whether the copy's record is damaged, or is missing beside its data.
    pub(super) fn lacks_record(&self) -> bool {
        match self {
            Self::Fault(cause) => cause.reason == Reason::RecordUnreadable,
            Self::Unrecorded | Self::Contested(_) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Looking {
    /// Put the disk's answer in [`Answers`], and look up again.
    Ask(Question),
    Known(Lookup),
}

/// Each is answered in the field of [`Answers`] that has its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    HasData,
    HasUnclaimedData,
    IsDirectoryUnclaimed,
    HasFiles,
    RecordedOwner,
    RecordNames,
    Marker,
}

/// What the disk has answered so far. `None` stands for a question that has not been asked.
#[derive(Clone, Debug, Default)]
pub struct Answers {
    /// Whether the data that the record describes is there.
    pub has_data: Option<bool>,
    /// Whether data of no other copy is in the PoolVolume's directory, or in the trash under its name.
    pub has_unclaimed_data: Option<bool>,
    /// The same, leaving the trash out.
    pub is_directory_unclaimed: Option<bool>,
    /// Whether anything lies in the PoolVolume's directory, whoever owns it.
    pub has_files: Option<bool>,
    /// The other copy whose record has the PoolVolume's directory or overlaps it.
    pub recorded_owner: Option<Option<CopyName>>,
    /// The path's records. This reads all of them, so it is asked last.
    pub record_names: Option<RecordNames>,
    /// The copy of this name that was lately discarded as abandoned, with the disk that it was made on.
    pub marker: Option<Option<VolumeRecord>>,
}

/// What the last probe of a path has shown.
#[derive(Clone, Debug)]
pub struct ProbedPath {
    disk: Option<String>,
    fault: Option<Cause>,
    /// Why the path takes no writes.
    pub write_failure: Option<Cause>,
}

impl ProbedPath {
    /// The identity with which to open the path.
    pub fn disk_to_open<'a>(&'a self, copy: &'a VolumeCopy) -> &'a str {
        self.disk.as_deref().unwrap_or(&copy.spec.volume.disk)
    }

    /// Passes the opened path on if it holds the copy's disk. Otherwise the lookup is already known.
    pub fn check_opened<T>(
        &self,
        copy: &VolumeCopy,
        opened: Result<T, Cause>,
    ) -> Result<T, Lookup> {
        // Only the probe can tell a damaged identity from a missing disk.
        let damage = self.fault.as_ref().filter(|fault| fault.reason == Reason::IdentityDamaged);
        match opened {
            Err(failure) => Err(Lookup::Fault(damage.cloned().unwrap_or(failure))),
            Ok(_) if self.disk_to_open(copy) != copy.spec.volume.disk => Err(Lookup::Replaced),
            Ok(path) => Ok(path),
        }
    }
}

impl Inventory {
    /// `None` until the path has been probed. Before that, nothing on it is looked up.
    pub fn probed_path(&self, path: &str) -> Option<ProbedPath> {
        let state = self.paths.get(path).filter(|state| state.probes > 0)?;
        let (disk, fault) = (state.disk.clone(), state.fault.clone());
        Some(ProbedPath { disk, fault, write_failure: state.write_failure.clone() })
    }

    /// Says what the disk has of `copy`, given its record if there is one, or asks for another fact.
    pub fn look_up(&self, copy: &VolumeCopy, found: Option<&Found>, answers: &Answers) -> Looking {
        let has_data = match found {
            None => false,
            // A half-made or half-erased copy may lack its data without a fault.
            Some(found) if !found.is_whole() => true,
            Some(_) => match answers.has_data {
                None => return Looking::Ask(Question::HasData),
                Some(has_data) => has_data,
            },
        };
        match (found, answers.has_unclaimed_data) {
            (Some(found), _) if has_data => with_data(copy, found, answers),
            // Files in its directory are not its own, and `mend` must not record them as such.
            (Some(found), _) if found.is_out_of_sight() => {
                Looking::Known(Lookup::DataMissing(Box::new(found.clone())))
            }
            (_, None) => Looking::Ask(Question::HasUnclaimedData),
            (_, Some(true)) => self.with_unclaimed_data(copy, answers),
            (Some(found), Some(false)) => without_data(copy, found, answers),
            (None, Some(false)) => self.without_record(copy, answers),
        }
    }

    fn without_record(&self, copy: &VolumeCopy, answers: &Answers) -> Looking {
        match &answers.recorded_owner {
            _ if copy.spec.intent == Intent::Create => Looking::Known(Lookup::Absent),
            None => Looking::Ask(Question::RecordedOwner),
            Some(Some(owner)) if !self.pool_volumes.contains_key(owner) => {
                Looking::Known(Lookup::RecordedFor(owner.clone()))
            }
            Some(owner) => {
                // Files may be there all the same, held for a PoolVolume that has no record either.
                let contested = match answers.has_files {
                    _ if owner.is_some() || has_own_directory(copy) => None,
                    None => Some(Looking::Ask(Question::HasFiles)),
                    Some(true) => self.contested(copy, answers),
                    Some(false) => None,
                };
                contested.unwrap_or_else(|| {
                    unless_discarded(copy, answers, Lookup::Absent, Lookup::Discarded)
                })
            }
        }
    }

    fn with_unclaimed_data(&self, copy: &VolumeCopy, answers: &Answers) -> Looking {
        let contested = match answers.is_directory_unclaimed {
            _ if has_own_directory(copy) => None,
            None => Some(Looking::Ask(Question::IsDirectoryUnclaimed)),
            Some(true) => self.contested(copy, answers),
            // The data is in the trash, under the copy's own name.
            Some(false) => None,
        };
        contested.unwrap_or(Looking::Known(Lookup::Unrecorded))
    }

    /// `None` if no other copy may own the files in the copy's directory.
    fn contested(&self, copy: &VolumeCopy, answers: &Answers) -> Option<Looking> {
        let Some(records) = &answers.record_names else {
            return Some(Looking::Ask(Question::RecordNames));
        };
        self.rival(copy, records).map(|rival| Looking::Known(Lookup::Contested(rival)))
    }
}

fn with_data(copy: &VolumeCopy, found: &Found, answers: &Answers) -> Looking {
    let as_found = Lookup::Found(Box::new(found.clone()));
    match found.state {
        _ if found.is_out_of_sight() => Looking::Known(as_found),
        // The agent may have died while it was making a discarded copy again.
        Stored::Creating => unless_discarded(copy, answers, as_found, Lookup::Discarded),
        Stored::Trashed { .. } if !found.holds_directory && copy.spec.intent == Intent::Keep => {
            match answers.is_directory_unclaimed {
                None => Looking::Ask(Question::IsDirectoryUnclaimed),
                Some(true) => Looking::Known(Lookup::InTrashAndInPlace),
                Some(false) => Looking::Known(as_found),
            }
        }
        // kubelet mounts these without the agent, so only their files show that a request is late.
        _ if copy.spec.intent == Intent::Create
            && copy.status.is_none()
            && copy.spec.volume.volume_type != VolumeType::Csi =>
        {
            let Some(has_files) = answers.has_files else {
                return Looking::Ask(Question::HasFiles);
            };
            let mounted_once = found.mounted_once || has_files;
            Looking::Known(Lookup::Found(Box::new(Found { mounted_once, ..found.clone() })))
        }
        _ => Looking::Known(as_found),
    }
}

fn without_data(copy: &VolumeCopy, found: &Found, answers: &Answers) -> Looking {
    let missing = Lookup::DataMissing(Box::new(found.clone()));
    if found.state == Stored::Fenced && found.is_only_reserved() {
        return unless_discarded(copy, answers, missing, |_| Lookup::HalfDiscarded);
    }
    Looking::Known(missing)
}

/// Gives `otherwise`, unless the PoolVolume asks to keep the very copy that a marker describes.
///
/// That happens if its PV was written just after an earlier PoolVolume had been deleted.
fn unless_discarded(
    copy: &VolumeCopy,
    answers: &Answers,
    otherwise: Lookup,
    discarded: fn(DirectoryAccess) -> Lookup,
) -> Looking {
    // A copy that has been served may have held data, whatever a marker says. A later copy is
    // never meant to be empty.
    if copy.spec.intent != Intent::Keep || copy.was_served() || copy.name.epoch() > 0 {
        return Looking::Known(otherwise);
    }
    let wanted = &copy.spec.volume;
    match &answers.marker {
        None => Looking::Ask(Question::Marker),
        Some(Some(old)) if (&old.disk, &old.directory) == (&wanted.disk, &wanted.directory) => {
            Looking::Known(discarded(old.access))
        }
        Some(_) => Looking::Known(otherwise),
    }
}

/// Whether an Image that takes `occupied` bytes has holes whose space is to be reserved again.
pub fn needs_refill(found: &Found, occupied: Bytes, write_failure: Option<&Cause>) -> bool {
    let record = &found.manifest.volume;
    record.backend == Backend::Image
        && occupied < record.size
        && found.state == Stored::Ready
        && write_failure.is_none()
}
