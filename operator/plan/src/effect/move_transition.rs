//! Every write that takes a move from one stage to another, or changes what it asks of its copies.
//!
//! Each is made only if its object is still as it was seen. So of a commit and a cancel, which both
//! write the PoolMove, only one can happen. A function that returns an `Option` returns `None` when
//! there is nothing to change.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{
    AfterCancel, Bytes, Cancel, Cause, Incoming, Intent, MoveStage, MovedCopy, OldPod, Outgoing,
    OutgoingStep, PoolMoveSpec, PoolVolumeSpec, ReclaimPolicy, VolumeRecord, names,
};
use serde_json::{Value, json};

use super::{
    api_call::{Effect, Part},
    objects, transition,
};
use crate::model::{Kind, PoolMove, Pv, PvPhase, Timestamp, VolumeCopy, VolumeName};

/// From Copying to Switching.
pub(crate) fn begin_switching(pool_move: &PoolMove, now: Timestamp) -> Effect {
    enter(pool_move, MoveStage::Switching, now, |spec| (spec.cancel, spec.old_pods) = (None, None))
}

pub(crate) fn list_old_pods(pool_move: &PoolMove, pods: Vec<OldPod>) -> Effect {
    edit(pool_move, |spec| spec.old_pods = Some(pods))
}

pub(crate) fn note_stand_in_pods(pool_move: &PoolMove, uids: Vec<String>) -> Effect {
    edit(pool_move, |spec| spec.stand_in_pods.extend(uids))
}

/// Puts the deadline of Switching off.
pub(crate) fn note_progress(pool_move: &PoolMove, received: Bytes, now: Timestamp) -> Effect {
    edit(pool_move, |spec| (spec.progressed, spec.received) = (Some(Time(now)), received))
}

/// From Switching to Committed. From here on the targets are the volumes.
pub(crate) fn commit(pool_move: &PoolMove, now: Timestamp) -> Effect {
    enter(pool_move, MoveStage::Committed, now, |_| {})
}

/// To Cancelling. `is_counted` is for a try that has cost the pods a restart, or has timed out.
pub(crate) fn cancel(
    pool_move: &PoolMove,
    (cause, then): (Cause, AfterCancel),
    is_counted: bool,
    now: Timestamp,
) -> Effect {
    enter(pool_move, MoveStage::Cancelling, now, |spec| {
        spec.cancel = Some(Cancel { cause, then });
        spec.cancels += u32::from(is_counted);
        if pool_move.spec.stage == MoveStage::Switching {
            spec.old_pods.get_or_insert_default();
        }
    })
}

/// Within Cancelling: the pods have their sources back.
pub(crate) fn end_switching_back(pool_move: &PoolMove) -> Effect {
    edit(pool_move, |spec| spec.old_pods = None)
}

/// From Cancelling to Copying, for another try.
pub(crate) fn copy_again(pool_move: &PoolMove, now: Timestamp) -> Effect {
    enter(pool_move, MoveStage::Copying, now, |_| {})
}

pub(crate) fn save_pv(pool_move: &PoolMove, name: &VolumeName, pv: &Value) -> Effect {
    edit(pool_move, |spec| drop(spec.saved_pvs.insert(name.to_string(), pv.to_string())))
}

pub(crate) fn forget_pv(pool_move: &PoolMove, pv: &Pv) -> Effect {
    edit(pool_move, |spec| drop(spec.saved_pvs.remove(pv.name.as_str())))
}

pub(crate) fn forget_pod(pool_move: &PoolMove, uid: &str) -> Effect {
    edit(pool_move, |spec| drop(spec.saved_pods.remove(uid)))
}

/// Deletes the PoolMove.
pub(crate) fn forget(pool_move: &PoolMove) -> Vec<Effect> {
    let others: Vec<_> =
        pool_move.finalizers.iter().filter(|it| *it != names::MOVE_FINALIZER).collect();
    let patch = json!({ "metadata": { "finalizers": others } });
    let release = (others.len() < pool_move.finalizers.len())
        .then(|| Effect::Merge(pool_move.meta.unchanged(), Part::Object, patch));
    let delete = (!pool_move.meta.terminating).then(|| Effect::Delete(pool_move.meta.target()));
    release.into_iter().chain(delete).collect()
}

fn enter(
    pool_move: &PoolMove,
    stage: MoveStage,
    now: Timestamp,
    change: impl FnOnce(&mut PoolMoveSpec),
) -> Effect {
    edit(pool_move, |spec| {
        (spec.stage, spec.progressed) = (stage, Some(Time(now)));
        change(spec);
    })
}

fn edit(pool_move: &PoolMove, change: impl FnOnce(&mut PoolMoveSpec)) -> Effect {
    let mut spec = pool_move.spec.clone();
    change(&mut spec);
    Effect::set_spec(&pool_move.meta, &pool_move.spec, &spec)
}

/// Creates a target's PoolVolume, in the stage Filling.
pub(crate) fn create_target(
    target: &MovedCopy,
    incoming: Incoming,
    pool_reclaim_policy: Option<ReclaimPolicy>,
) -> Effect {
    let spec = PoolVolumeSpec { intent: Intent::Fill, incoming: Some(incoming), ..spec_of(target) };
    create(target, PoolVolumeSpec { pool_reclaim_policy, ..spec })
}

/// Recreates a source's PoolVolume, which cannot be rebuilt from a PV that names the target.
pub(crate) fn rebuild_source(source: &MovedCopy, outgoing: Outgoing) -> Effect {
    create(source, PoolVolumeSpec { outgoing: Some(outgoing), ..spec_of(source) })
}

fn spec_of(copy: &MovedCopy) -> PoolVolumeSpec {
    let volume = VolumeRecord { pv_uid: None, ..copy.volume.clone() };
    PoolVolumeSpec { node: copy.node.clone(), volume, ..PoolVolumeSpec::default() }
}

fn create(copy: &MovedCopy, spec: PoolVolumeSpec) -> Effect {
    Effect::create(Kind::PoolVolume, &objects::pool_volume(&copy.name.as_str().into(), spec))
}

pub(crate) fn fill(target: &VolumeCopy, incoming: Incoming, size: Bytes) -> Option<Effect> {
    transition::edit(target, |spec| (spec.incoming, spec.volume.size) = (Some(incoming), size))
}

/// From Filling to InService. The agent commits the copy once it has read `pv` itself.
pub(crate) fn serve_target(target: &VolumeCopy, pv: Option<&Pv>) -> Option<Effect> {
    transition::edit(target, |spec| {
        (spec.intent, spec.incoming) = (Intent::Keep, None);
        record_if_bound(spec, pv);
    })
}

/// Tells a copy of the PV that the move has created for it, since the claim may go before it is
/// bound, and would then never vouch for it.
pub(crate) fn record_pv(copy: &VolumeCopy, pv: &Pv) -> Option<Effect> {
    transition::edit(copy, |spec| spec.volume.pv_uid = Some(pv.meta.uid.clone()))
}

/// The UID decides what may be erased, and a PV that is not bound may have come from saved YAML.
fn record_if_bound(spec: &mut PoolVolumeSpec, pv: Option<&Pv>) {
    if let Some(pv) = pv.filter(|pv| pv.phase == PvPhase::Bound) {
        spec.volume.pv_uid = Some(pv.meta.uid.clone());
    }
}

/// Sets or removes what a move asks of its source.
pub(crate) fn set_outgoing(source: &VolumeCopy, outgoing: Option<Outgoing>) -> Option<Effect> {
    transition::edit(source, |spec| spec.outgoing = outgoing)
}

/// Has the source put back.
pub(crate) fn resume(source: &VolumeCopy, outgoing: Outgoing, pv: Option<&Pv>) -> Option<Effect> {
    transition::edit(source, |spec| {
        spec.outgoing = Some(Outgoing { step: OutgoingStep::Resume, ..outgoing });
        record_if_bound(spec, pv);
    })
}

/// Has the source put in the trash.
pub(crate) fn retire(source: &VolumeCopy) -> Option<Effect> {
    transition::edit(source, |spec| {
        spec.outgoing.iter_mut().for_each(|outgoing| outgoing.step = OutgoingStep::Retire);
    })
}
