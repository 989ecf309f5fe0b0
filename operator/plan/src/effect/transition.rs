//! Every write that moves a copy from one [`Stage`](crate::model::Stage) to another, or changes its
//! PoolVolume's spec. Those of a move are in `move_transition`, and those of clones and snapshots in
//! `copy_transition`.
//!
//! Each is made only if the PoolVolume is still as it was seen. A function that returns an `Option`
//! returns `None` when there is nothing to change. The agent makes the remaining moves, such as
//! from Fencing to Fenced, by answering.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{
    Bytes, ClaimRecord, Intent, NodeName, PoolVolumeSpec, ReclaimPolicy, Span, Threshold,
    VolumeRecord, names,
};
use serde_json::{Value, json};

use super::{api_call::Effect, objects, saved::Replacement};
use crate::{
    model::{ActiveCopy, CopyName, Key, Kind, Pool, Pv, Timestamp, VolumeCopy, after},
    rules::{reclaim::Fate, request::Request},
};

/// A PV that is written later than this after its PoolVolume may have been applied from saved YAML
/// while the controller was down.
const FIRST_PV_WITHIN: Duration = Duration::from_secs(30);

/// The least time that a volume stays in the trash after `restore --replace`, whatever its pool says.
pub const REPLACED_RETENTION: Span = Span::seconds(24 * 3600);

/// To Creating.
pub(crate) fn create(
    name: &CopyName,
    node: NodeName,
    record: VolumeRecord,
    request: &Request,
) -> Effect {
    let spec = PoolVolumeSpec {
        pool_reclaim_policy: Some(request.pool.spec.reclaim_policy),
        despite_orphans: request.claim.is_released_replica(),
        ..new_spec(node, record, Intent::Create)
    };
    Effect::create(Kind::PoolVolume, &objects::pool_volume(name, spec))
}

/// To Adopting. `saved_pv` is the PV that is to follow, if it has been made already.
pub(crate) fn adopt(
    name: &CopyName,
    node: NodeName,
    record: VolumeRecord,
    saved_pv: Option<&Value>,
    even_if_superseded: bool,
) -> Effect {
    let spec = PoolVolumeSpec { even_if_superseded, ..new_spec(node, record, Intent::Adopt) };
    let mut object = objects::pool_volume(name, spec);
    object.metadata.annotations =
        saved_pv.map(|pv| [(names::REPLACEMENT.to_owned(), pv.to_string())].into());
    Effect::create(Kind::PoolVolume, &object)
}

/// Recreates a missing PoolVolume from its PV, as InService or Adopting. `pv_uid` stays unset: only
/// the record on the disk may say which PV can erase the data.
pub(crate) fn rebuild(pv: &Pv) -> Option<Effect> {
    let ActiveCopy { node, record } = pv.ours.as_deref()?.clone();
    let spec = new_spec(node, record, if pv.adopted { Intent::Adopt } else { Intent::Keep });
    Some(Effect::create(Kind::PoolVolume, &objects::pool_volume(&pv.copy_name(), spec)))
}

fn new_spec(node: NodeName, volume: VolumeRecord, intent: Intent) -> PoolVolumeSpec {
    PoolVolumeSpec { node, volume, intent, ..PoolVolumeSpec::default() }
}

/// To InService, from Created, or from a re-placement that is called off.
pub(crate) fn serve(copy: &VolumeCopy) -> Option<Effect> {
    edit(copy, |spec| (spec.intent, spec.saved_claim) = (Intent::Keep, None))
}

/// To Fencing.
pub(crate) fn fence(copy: &VolumeCopy) -> Option<Effect> {
    edit(copy, |spec| spec.intent = Intent::Fence)
}

/// From ReplacingClaim to Discarding, once the new claim exists.
pub(crate) fn discard(copy: &VolumeCopy) -> Option<Effect> {
    edit(copy, |spec| (spec.intent, spec.saved_claim) = (Intent::Discard, None))
}

/// To RecreatingPods.
pub(crate) fn hold_mounts(copy: &VolumeCopy, until: Timestamp) -> Option<Effect> {
    edit(copy, |spec| spec.hold_mounts_until = Some(Time(until)))
}

/// Back to InService, unless a pod is still saved.
pub(crate) fn allow_mounts(copy: &VolumeCopy) -> Option<Effect> {
    edit(copy, |spec| spec.hold_mounts_until = None)
}

/// Back to InService, if this was the last saved pod and mounts are allowed.
pub(crate) fn forget_pod(copy: &VolumeCopy, uid: &str) -> Option<Effect> {
    edit(copy, |spec| spec.saved_pods.retain(|saved, _| saved != uid))
}

/// The merge patch with which [`Effect::Save`] stores `new`, the replacement of the object with
/// `old_uid`. A saved pod leads to RecreatingPods, and a re-placed claim to ReplacingClaim.
///
/// Nothing is saved on the claim itself: whoever could edit it there could have any pod or PV created.
pub fn save_patch(replacement: &Replacement, old_uid: &str, new: &Value) -> Value {
    let text = new.to_string();
    match replacement {
        Replacement::Pod => json!({ "spec": { "savedPods": { old_uid: text } } }),
        Replacement::ReplacedClaim | Replacement::LargerClaim(_) => {
            json!({ "spec": { "savedClaim": text } })
        }
        Replacement::MovedPv(_) => {
            json!({ "spec": { "savedPvs": { Key::of_json(new).name: text } } })
        }
        Replacement::ReleasedClaim | Replacement::RestoredPv(_) | Replacement::AdoptedPv(_) => {
            json!({ "metadata": { "annotations": { names::REPLACEMENT: text } } })
        }
    }
}

/// Asks for another size. The stage stays.
pub(crate) fn resize(copy: &VolumeCopy, size: Bytes) -> Option<Effect> {
    edit(copy, |spec| spec.volume.size = size)
}

/// Asks for the size of an automatic growth, and stores it as the target.
pub(crate) fn grow_automatically(copy: &VolumeCopy, size: Bytes) -> Option<Effect> {
    edit(copy, |spec| (spec.volume.size, spec.growth_target) = (size, Some(size)))
}

/// Drops the target of an automatic growth. The size that is asked for then follows the request again.
pub(crate) fn withdraw_growth(copy: &VolumeCopy) -> Option<Effect> {
    edit(copy, |spec| spec.growth_target = None)
}

/// To InService, Erasing or Retaining, as `fate` says. The same write records the PV and the claim
/// that the copy is `bound_to`, and the settings of its pool. `policy` is the reclaim policy
/// that reaches its PV, if one does.
pub(crate) fn follow_pv(
    copy: &VolumeCopy,
    pv: &Pv,
    bound_to: Option<ClaimRecord>,
    pool: Option<&Pool>,
    policy: Option<ReclaimPolicy>,
    growth_threshold: Option<Threshold>,
    fate: Fate,
) -> Option<Effect> {
    edit(copy, |spec| {
        let record = &mut spec.volume;
        if was_written_for(pv, copy) {
            record.pv_uid = Some(pv.meta.uid.clone());
        } else if let Some(claim) = bound_to {
            // A claim that is restored gets the labels and annotations that it had last.
            let is_recorded =
                record.pv_uid.as_ref() == Some(&pv.meta.uid) && record.claim.uid == claim.uid;
            if !is_recorded || copy.stage().is_in_service() {
                (record.pv_uid, record.claim) = (Some(pv.meta.uid.clone()), claim);
            }
        }
        if let Some(ours) = &pv.ours {
            record.mount_options.clone_from(&ours.record.mount_options);
        }
        record.trash_retention = trash_retention(record, pv, pool);
        let of_pool = pool.map(|pool| pool.spec.reclaim_policy);
        spec.pool_reclaim_policy = policy.or(of_pool).or(spec.pool_reclaim_policy);
        spec.growth_threshold = growth_threshold;
        // The agent may keep the data, and growth that has not happened must then hold no room.
        if fate == Fate::Erase && !copy.stage().is_in_removal() {
            record.size = copy.reached_size().unwrap_or(record.size);
        }
        spec.intent = match fate {
            Fate::Unchanged => spec.intent,
            Fate::Serve => Intent::Keep,
            Fate::Erase => Intent::Erase,
            Fate::Retain => Intent::Release,
        };
    })
}

/// How long the copy would stay in the trash.
pub fn trash_retention(record: &VolumeRecord, pv: &Pv, pool: Option<&Pool>) -> Option<Span> {
    let of_pool = pool.map(|pool| pool.spec.trash_retention).or(record.trash_retention);
    if pv.replaced_by.is_some() {
        let is_longer = |span: &Span| span.duration() > REPLACED_RETENTION.duration();
        Some(of_pool.filter(is_longer).unwrap_or(REPLACED_RETENTION))
    } else if record.claim.ephemeral {
        Some(Span::default())
    } else {
        of_pool
    }
}

/// Whether this is the PV that the controller wrote for a new copy. Such a PV is recorded without a
/// bound claim to vouch for it, so that a claim which is deleted at once leaves nothing behind.
fn was_written_for(pv: &Pv, copy: &VolumeCopy) -> bool {
    // Until the agent has accepted it, the PoolVolume may be a late request for a copy that holds
    // data. A fault of the disk can make it Refused afterwards, which changes nothing here.
    copy.stage().is_new()
        && copy.was_served()
        && pv.claim.uid == copy.spec.volume.claim.uid
        && pv.created <= after(copy.created, FIRST_PV_WITHIN)
}

/// Deletes the PoolVolume. That deletes no data: the agent removes a copy without one only if it is
/// empty and never had a PV.
pub(crate) fn forget(copy: &VolumeCopy) -> Effect {
    Effect::Delete(copy.meta.unchanged())
}

pub(super) fn edit(copy: &VolumeCopy, change: impl FnOnce(&mut PoolVolumeSpec)) -> Option<Effect> {
    let mut spec = copy.spec.clone();
    change(&mut spec);
    (spec != copy.spec).then(|| Effect::set_spec(&copy.meta, &copy.spec, &spec))
}
