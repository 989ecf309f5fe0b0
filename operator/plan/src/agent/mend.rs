//! Decides what `mend` does with each record of a path, and with data that has none.

use localpool_api::{
    Backend, Bytes, ClaimRecord, FsType, Intent, Phase, Reason, Repair, SnapshotRecord,
    VolumeRecord, names,
};

use super::{
    advice::{contested, in_trash_and_in_place, not_mendable_yet, partly_erased},
    inventory::Inventory,
    lookup::Lookup,
    rival::Rival,
};
use crate::model::{Origin, Pv, VolumeCopy, origin, overlap};

/// Whether a repair covers the claims of a namespace. Only one without a namespace covers data whose
/// claim is unknown.
pub fn covers_namespace(repair: &Repair, namespace: Option<&str>) -> bool {
    repair.namespace.is_none() || repair.namespace.as_deref() == namespace
}

/// When a record that has no PoolVolume is set aside, because it does not belong on this disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetAside {
    Never,
    /// If its directory overlaps another volume's.
    IfOverlapping,
    /// Also if it has no data here.
    IfOverlappingOrWithoutData,
}

/// Judges a record without a PoolVolume that was found on `disk` and names `directory`.
///
/// A record that was copied from another disk has no data here, or names another volume's. One from
/// a backup of this disk may name the directory of a later volume. That volume wins if it has a record
/// too, or if the person has named its directory. `expected` is from [`Inventory::expected_copies`].
pub fn when_to_set_aside(
    repair: &Repair,
    disk: &str,
    volume: &VolumeRecord,
    directory: &str,
    expected: &[(String, String)],
    has_record: impl Fn(&str) -> bool,
) -> SetAside {
    if !covers_namespace(repair, Some(&volume.claim.namespace)) {
        return SetAside::Never;
    }
    if volume.disk != disk {
        return SetAside::IfOverlappingOrWithoutData;
    }
    let wins = |(name, its_directory): &(String, String)| {
        (its_directory == directory && has_record(name))
            || (repair.directories.contains(its_directory) && overlap(its_directory, directory))
    };
    if expected.iter().any(wins) { SetAside::IfOverlapping } else { SetAside::Never }
}

/// Whether the record of one of [`Inventory::unconfirmed_copies`] may be written from its PoolVolume
/// after all. `pv` is the live PV, which the controller records only some time after writing it.
pub fn is_confirmed(copy: &VolumeCopy, pv: Option<&Pv>) -> bool {
    // The agent has found the data to be this volume's, for a command that was then interrupted.
    let was_held = copy.stage().is_in_adoption() && copy.was_served();
    // Only its own record can say that the target of a move is complete.
    let is_out = copy.in_phase(Phase::Done) || copy.spec.intent == Intent::Fill;
    !is_out && (was_held || pv.is_some_and(|pv| copy.is_named_by(pv) && pv.uncommitted.is_none()))
}

/// Why `mend` fails for a copy that is not confirmed, if its record needs mending.
pub fn refusal_if_unconfirmed(copy: &VolumeCopy, lookup: &Lookup) -> Option<String> {
    let needs_mending = match lookup {
        Lookup::Fault(cause) => cause.reason == Reason::RecordUnreadable,
        // A copy that has yet to be made or adopted has no record, and that is no fault.
        Lookup::Unrecorded => copy.mendable_fault().is_some(),
        _ => false,
    };
    needs_mending.then(|| not_mendable_yet(copy))
}

/// What is done for the record of a copy that has a PoolVolume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecordMend {
    Leave,
    /// Writes it anew from the PoolVolume.
    Rebuild,
    /// Sets the record of the trash aside first. What is in the trash stays there, and is listed as
    /// data without a record.
    Replace,
    Refuse(String),
}

/// Decides from what the disk has of the copy. Where the disk could mean two things, the person must
/// have named the copy's directory. `is_in_both_places` says that the trash has data under the copy's
/// name, and that files which are no other copy's lie in its directory too.
pub fn mend_record(
    repair: &Repair,
    copy: &VolumeCopy,
    lookup: &Lookup,
    is_in_both_places: bool,
) -> RecordMend {
    let volume = &copy.spec.volume;
    let is_named = repair.directories.contains(&volume.directory);
    let rebuild = || match is_in_both_places && !is_named {
        true => RecordMend::Refuse(in_trash_and_in_place(copy)),
        false => RecordMend::Rebuild,
    };
    let is_to_be_erased = copy.spec.intent == Intent::Erase;
    match lookup {
        // A new record would say that the copy is whole.
        _ if copy.partly_erased().is_some() && lookup.lacks_record() && !is_to_be_erased => {
            RecordMend::Refuse(partly_erased(copy).message)
        }
        // Whoever has deleted the claim may be naming the directory for the other volume.
        Lookup::Contested(Rival::DamagedRecord(_)) if is_named && !is_to_be_erased => {
            RecordMend::Rebuild
        }
        Lookup::Contested(rival) => RecordMend::Refuse(contested(copy, rival)),
        Lookup::Unrecorded => rebuild(),
        Lookup::Fault(cause) if cause.reason == Reason::RecordUnreadable => rebuild(),
        Lookup::InTrashAndInPlace if is_named => RecordMend::Replace,
        Lookup::Absent | Lookup::RecordedFor(_) if is_named => RecordMend::Refuse(format!(
            "{} is missing or belongs to another volume, so it is not given to claim {}",
            volume.location(),
            copy.claim_key()
        )),
        _ => RecordMend::Leave,
    }
}

/// Makes up a volume name for a directory whose own name gives none: a pattern made it, or it is a
/// copy such as `<directory>.bak`, whose original has the name. `recorded_directory` tells where the
/// record of a given name has its data.
pub fn made_up_name(
    disk: &str,
    directory: &str,
    recorded_directory: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let lacks_name = origin(directory).is_none_or(|origin| {
        origin.claim.is_some() && recorded_directory(origin.name).is_some_and(|it| it != directory)
    });
    lacks_name.then(|| format!("pvc-{}", names::digest(&format!("{disk} {directory}"))))
}

/// What the disk tells of data that has neither record nor PV.
#[derive(Clone, Copy, Debug)]
pub struct UnrecordedData<'a> {
    pub path: &'a str,
    pub disk: &'a str,
    pub directory: &'a str,
    pub origin: Origin<'a>,
    pub backend: Backend,
    pub fs_type: Option<FsType>,
    pub size: Bytes,
    pub is_snapshot: bool,
}

impl Inventory {
    /// The record that makes such data an orphan. It goes to a pool of the path, one with the same
    /// backend if there is any. `None` if the path has no pool.
    pub fn orphan_record(&self, data: UnrecordedData<'_>) -> Option<VolumeRecord> {
        let wanted = self.spec().paths.iter().filter(|wanted| wanted.path == data.path);
        let pool = &wanted.min_by_key(|wanted| wanted.backend != data.backend)?.pool;
        let size = Bytes::mib(data.size.0.div_ceil(1 << 20).max(1));
        let (namespace, claim) = data.origin.claim.unwrap_or_default();
        Some(VolumeRecord {
            storage_class: pool.clone(),
            pool: pool.clone(),
            path: data.path.into(),
            disk: data.disk.into(),
            directory: data.directory.into(),
            backend: data.backend,
            fs_type: data.fs_type,
            size,
            snapshot: data.is_snapshot.then(|| {
                Box::new(SnapshotRecord {
                    restore_size: size,
                    requested: size,
                    ..SnapshotRecord::default()
                })
            }),
            claim: ClaimRecord {
                namespace: namespace.into(),
                name: claim.into(),
                access_modes: vec!["ReadWriteOnce".into()],
                ..ClaimRecord::default()
            },
            ..VolumeRecord::default()
        })
    }
}
