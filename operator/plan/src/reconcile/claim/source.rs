//! What a claim needs as the source of a clone or a snapshot.

use localpool_api::{Cause, Reason, VolumeType, names};
use serde_json::json;

use crate::{
    effect::{Effect, Part, Plan},
    model::csi_advice,
    rules::claim::facts::ClaimFacts,
};

/// Keeps the claim from being deleted while a clone reads it. snapshot-controller does the same for
/// a snapshot.
pub(super) fn hold_for_clones(facts: &ClaimFacts, plan: &mut Plan) {
    let ClaimFacts { world, claim, .. } = *facts;
    // Nothing is read from a node that is lost and down, and the claim may have to be released.
    let is_gone = |node| world.is_node_lost(node) && !world.is_node_ready(node);
    let source = facts.copy.filter(|copy| !is_gone(&copy.spec.node));
    let is_read = source.is_some_and(|it| world.readers_of(&it.name).any(|it| !it.is_snapshot()));
    let mut finalizers = claim.finalizers.to_vec();
    match (is_read, claim.is_held_for_clone()) {
        (true, false) if !claim.meta.terminating => finalizers.push(names::CLONE_FINALIZER.into()),
        (false, true) => finalizers.retain(|it| **it != *names::CLONE_FINALIZER),
        _ => return,
    }
    let patch = json!({ "metadata": { "finalizers": finalizers } });
    plan.reports.push(Effect::Merge(claim.meta.unchanged(), Part::Object, patch));
}

/// snapshot-controller refuses any PV but a csi one, and cannot know the way out.
pub(super) fn warn_of_refused_snapshots(facts: &ClaimFacts, plan: &mut Plan) {
    let Some(copy) = facts.copy.filter(|copy| copy.spec.volume.volume_type != VolumeType::Csi)
    else {
        return;
    };
    let key = &facts.claim.meta.key;
    let unbound = facts.world.snapshots_in(&key.namespace).filter(|it| it.content.is_none());
    for snapshot in unbound.filter(|it| it.claim.as_ref() == Some(&key.name)) {
        let cause =
            Cause::new(Reason::InvalidVolumeType, csi_advice(key, copy.spec.volume.volume_type));
        plan.warn(facts.world, &snapshot.meta, cause);
    }
}
