//! What is to become of a copy, going by its PV and that PV's claim.
//!
//! The controller only asks for it. The agent reads the PV itself before it erases anything.

use localpool_api::{ReclaimPolicy, VolumeRecord};

use crate::model::{Class, CopyName, Pool, Pv, PvPhase, Stage, VolumeCopy, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is in the middle of an adoption or a re-placement, which goes on.
    Unchanged,
    Serve,
    /// Its claim is gone, and its PV's reclaim policy is Delete.
    Erase,
    /// Its PV is being deleted, and its data is to stay.
    Retain,
}

pub(crate) fn fate(world: &World, pv: &Pv, copy: &VolumeCopy) -> Fate {
    let claim = world.claim_bound_to(pv);
    let is_same_claim = pv.claim.uid == copy.spec.volume.claim.uid;
    match copy.stage() {
        Stage::Discarding | Stage::Discarded if is_same_claim => Fate::Unchanged,
        Stage::Adopting if !pv.meta.terminating => Fate::Unchanged,
        // A claim that is being deleted is not re-placed, so nothing else would lift its fence.
        Stage::Fencing | Stage::Fenced if claim.is_some_and(|it| !it.meta.terminating) => {
            Fate::Unchanged
        }
        _ if claim.is_some() => Fate::Serve,
        stage if stage.is_in_service() && still_in_use(world, pv, copy).is_some() => Fate::Serve,
        _ if pv.is_deletable() => Fate::Erase,
        _ if pv.meta.terminating && !awaits_released_phase(pv) => Fate::Retain,
        _ => Fate::Serve,
    }
}

/// Why a copy that is due for erasing is kept, if a pod has outlived its claim.
pub(crate) fn still_in_use(world: &World, pv: &Pv, copy: &VolumeCopy) -> Option<String> {
    let pod = world.pod_left_on(&copy.spec.node, &copy.spec.volume)?;
    pv.is_deletable().then(|| format!("pod {} still uses it; stop that pod", pod.meta.key))
}

/// Whether Kubernetes has yet to notice that the claim is gone.
fn awaits_released_phase(pv: &Pv) -> bool {
    pv.phase == PvPhase::Bound
        || (pv.reclaim_policy == ReclaimPolicy::Delete && !pv.claim.uid.is_empty())
}

/// The pools whose reclaim policy reaches the PV of a copy: none for a class of a user's own. A move
/// leaves a claim in its class, so after one there can be two.
pub(crate) fn governing_pools<'a>(
    world: &'a World,
    name: &CopyName,
    record: &VolumeRecord,
) -> Vec<&'a Pool> {
    let class = &record.storage_class;
    let was_moved = name.epoch() > 0 && world.class(class).is_none_or(Class::is_pools_own);
    let names = match *class == record.pool {
        true => vec![class],
        false if was_moved => vec![class, &record.pool],
        false => Vec::new(),
    };
    names.into_iter().filter_map(|name| world.pool(name)).collect()
}

/// Retain if any of the pools has it.
pub(crate) fn policy_of(pools: &[&Pool]) -> Option<ReclaimPolicy> {
    pools.iter().map(|pool| pool.spec.reclaim_policy).max_by_key(|it| *it == ReclaimPolicy::Retain)
}
