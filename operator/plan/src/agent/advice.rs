//! What a person is told when localpool's own files are damaged, or a disk disagrees with a PV.

use localpool_api::{Cause, Intent, NodeName, Reason};

use super::{found::Superseded, rival::Rival};
use crate::model::{CopyName, VolumeCopy, mend_advice};

/// The command with which a person says that a directory holds the data of the PV that names it.
pub fn vouch_advice(node: &NodeName, path: &str, directory: &str) -> String {
    format!("run `kubectl localpool mend {node}:{path} --directory {directory}`")
}

pub(super) fn not_mendable_yet(copy: &VolumeCopy) -> String {
    let name = &copy.name;
    format!(
        "nothing shows that {} holds volume {name}, which is being created, restored or removed; run this again, and if it still fails, first run `kubectl delete poolvolume {name}`, which deletes no data",
        copy.spec.volume.location()
    )
}

pub(super) fn record_missing(copy: &VolumeCopy) -> String {
    let (node, record) = (&copy.spec.node, &copy.spec.volume);
    format!("the record of {} is missing; {}", record.location(), mend_advice(node, &record.path))
}

pub(super) fn recorded_for(copy: &VolumeCopy, other: &CopyName) -> String {
    let (node, record) = (&copy.spec.node, &copy.spec.volume);
    format!(
        "the disk's records give {location} to volume {other}, so check whose files these are; if \
         they belong to claim {claim}, {advice}; if not, as after an etcd restore, delete that \
         claim and PV {name}, which erases nothing, and run `kubectl localpool restore {other}`",
        name = copy.name.volume(),
        location = record.location(),
        claim = copy.claim_key(),
        advice = vouch_advice(node, &record.path, &record.directory)
    )
}

pub(super) fn contested(copy: &VolumeCopy, rival: &Rival) -> String {
    let (node, record) = (&copy.spec.node, &copy.spec.volume);
    let (location, claim, name) = (record.location(), copy.claim_key(), copy.name.volume());
    match rival {
        Rival::PoolVolume(other) => format!(
            "volumes {name} and {other} both name {location}, and neither has a record, so check \
             whose files these are; delete the claim and PV of the wrong volume, or its PoolVolume \
             if it has no PV, which erases nothing; then run `kubectl localpool mend {node}:{}`",
            record.path
        ),
        Rival::DamagedRecord(other) => format!(
            "{location} has no record, and may belong to volume {other}, whose record is damaged, \
             so check whose files these are; if they are not those of claim {claim}, first delete \
             that claim and PV {name}, which erases nothing; in either case, {}",
            vouch_advice(node, &record.path, &record.directory)
        ),
    }
}

pub(super) fn in_trash_and_in_place(copy: &VolumeCopy) -> String {
    let (node, record) = (&copy.spec.node, &copy.spec.volume);
    format!(
        "the volume is in the trash, and {} exists too, so look at those files; if they are the claim's latest, {}; if not, move them away, and the volume comes back from the trash",
        record.location(),
        vouch_advice(node, &record.path, &record.directory)
    )
}

pub(super) fn partly_erased(copy: &VolumeCopy) -> Cause {
    let (location, pv) = (copy.spec.volume.location(), copy.name.volume());
    let message = match copy.spec.intent {
        Intent::Erase => format!("{location} is being erased"),
        _ => format!(
            "{location} is partly erased, and cannot be used again; copy any files that you want, and then delete PV {pv} and any claim that names it, which erases the rest"
        ),
    };
    Cause::new(Reason::PartlyErased, message)
}

pub(super) fn superseded(copy: &VolumeCopy, mark: &Superseded) -> Cause {
    let (node, record, name) = (&copy.spec.node, &copy.spec.volume, &copy.name);
    let (location, path) = (record.location(), &record.path);
    let message = match &mark.successor {
        Some(later) => format!(
            "a move has replaced {node}:{location} with a copy at {}:{}, which may have newer \
             data; `kubectl localpool restore {}` uses that one, and `kubectl localpool restore \
             {name} --from {node}:{path}` uses this older one",
            later.node, later.path, later.name
        ),
        None => format!(
            "a move has replaced {node}:{location} with another copy, which may have newer data; \
             `kubectl localpool restore {name} --from {node}:{path}` uses this one anyway"
        ),
    };
    Cause::new(Reason::Superseded, message)
}

/// What would help a copy whose source cannot be paused for long enough.
pub fn pause_advice(copy: &VolumeCopy) -> String {
    let limit = copy.spec.incoming.as_ref().and_then(|incoming| incoming.instant.as_ref());
    let longer = match limit.and_then(|limit| limit.probe_of.as_ref()) {
        Some(pod) => format!(
            "raise failureThreshold in the liveness probe of pod {pod}, which limits the pause"
        ),
        None => "raise snapshots.maxPause in the source's pool".into(),
    };
    format!(
        "{longer}, stop what writes to the source, or move it to a disk with reflinks (XFS or Btrfs)"
    )
}
