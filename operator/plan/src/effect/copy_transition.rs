//! Every write to the PoolVolume of a clone, a restored claim or a snapshot, and to that of its source.
//!
//! As in `transition`, each is made only if the PoolVolume is still as it was seen.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{
    ErasedFor, Incoming, Intent, NodeName, PoolVolumeSpec, Reader, ReclaimPolicy, Stray,
    VolumeRecord,
};

use super::{api_call::Effect, objects, transition::edit};
use crate::model::{CopyName, Kind, PoolNode, Pv, VolumeCopy, World};

/// To Filling.
pub(crate) fn create_filled(
    name: &CopyName,
    node: &NodeName,
    volume: VolumeRecord,
    incoming: Incoming,
    pool_reclaim_policy: Option<ReclaimPolicy>,
) -> Effect {
    let (node, incoming) = (node.clone(), Some(incoming));
    create(
        name,
        PoolVolumeSpec {
            node,
            volume,
            intent: Intent::Fill,
            incoming,
            pool_reclaim_policy,
            ..Default::default()
        },
    )
}

/// Gives a snapshot that an agent has found a PoolVolume again, as InService.
pub(crate) fn rebuild_snapshot(pool_node: &PoolNode, stray: &Stray) -> Effect {
    let (node, volume) = (pool_node.meta.name().into(), stray.volume.clone());
    create(&stray.name.as_str().into(), PoolVolumeSpec { node, volume, ..Default::default() })
}

fn create(name: &CopyName, spec: PoolVolumeSpec) -> Effect {
    Effect::create(Kind::PoolVolume, &objects::pool_volume(name, spec))
}

pub(crate) fn update_incoming(copy: &VolumeCopy, incoming: Incoming) -> Option<Effect> {
    edit(copy, |spec| spec.incoming = Some(incoming))
}

pub(crate) fn set_readers(source: &VolumeCopy, readers: Vec<Reader>) -> Option<Effect> {
    // Nearly every plan of a volume asks, and nearly always nothing changes.
    (source.spec.readers != readers).then(|| edit(source, |spec| spec.readers = readers)).flatten()
}

/// From Filling to InService, once the claim's PV is written.
pub(crate) fn serve_clone(copy: &VolumeCopy, pv: Option<&Pv>) -> Option<Effect> {
    edit(copy, |spec| {
        (spec.intent, spec.incoming) = (Intent::Keep, None);
        // Nothing has written to a copy that is not committed, so its PV may erase it unproven.
        let own = pv.filter(|pv| pv.claim.uid == spec.volume.claim.uid && copy.instant().is_some());
        spec.volume.pv_uid = own.map(|pv| pv.meta.uid.clone());
    })
}

/// From Filling to InService, once the snapshot is complete. The agent then commits it.
pub(crate) fn keep_snapshot(world: &World, copy: &VolumeCopy) -> Option<Effect> {
    let source = copy.instant_source().and_then(|it| world.copy(&it.name.as_str().into()));
    edit(copy, |spec| {
        (spec.intent, spec.incoming) = (Intent::Keep, None);
        spec.volume.size = copy.reached_size().unwrap_or(spec.volume.size);
        // A copy of a snapshot holds the instant of its original.
        if let Some(record) = spec.volume.snapshot.as_mut().filter(|_| copy.name.epoch() == 0) {
            let taken = copy.instant().and_then(|text| text.parse().ok());
            record.taken = taken.map(Time);
            // The source may have grown before the instant.
            record.restore_size =
                record.restore_size.max(source.map(VolumeCopy::promised).unwrap_or_default());
        }
    })
}

/// To Erasing.
pub(crate) fn erase_snapshot(copy: &VolumeCopy, cause: ErasedFor) -> Option<Effect> {
    edit(copy, |spec| {
        (spec.intent, spec.erased_for, spec.readers) = (Intent::Erase, Some(cause), Vec::new())
    })
}

/// From Erasing back to InService.
pub(crate) fn stop_erasing(copy: &VolumeCopy) -> Option<Effect> {
    edit(copy, |spec| (spec.intent, spec.erased_for) = (Intent::Keep, None))
}
