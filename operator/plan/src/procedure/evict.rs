//! Evicts all of a claim's pods together, while the agent keeps their replacements from mounting.

use localpool_api::Reason;

use super::rebind::{Rebind, RebindStage};
use crate::{
    effect::{Effect, Plan, transition},
    model::{Owner, Pod, Timestamp},
    rules::claim::facts::ClaimFacts,
};

/// The next step towards evicting `pods`. `why` ends the message of each pod's event.
pub(crate) fn evict_together(
    facts: &ClaimFacts,
    pods: &[&Pod],
    hold_until: Timestamp,
    why: &str,
    plan: &mut Plan,
) {
    let rebind_of = |pod: &Pod| {
        let copy = facts.copy.filter(|_| pod.owner == Owner::None)?;
        Some(Rebind::bare_pod(facts.world, copy, pod.meta.name(), &pod.meta.uid).by_eviction())
    };
    if let Some(copy) = facts.copy.filter(|_| !pods.is_empty()) {
        // The agent must hold new mounts before the first replacement can arrive.
        if let Some(hold) = transition::hold_mounts(copy, hold_until) {
            return plan.push(hold);
        }
        let bare_pods: Vec<Rebind> = pods.iter().filter_map(|pod| rebind_of(pod)).collect();
        if let Some(unsaved) = bare_pods.iter().find(|it| it.stage() == RebindStage::Unsaved) {
            return plan.effects.extend(unsaved.next([]));
        }
        if copy.answer().is_none() || !copy.needs_unmount() {
            return;
        }
        // No pod goes unless all of them can come back.
        plan.effects.extend(bare_pods.iter().flat_map(Rebind::preconditions));
    }
    for pod in pods {
        match rebind_of(pod) {
            Some(rebind) => plan.effects.extend(rebind.writes()),
            None => plan.push(Effect::Evict(pod.meta.target())),
        }
        let message = format!("evicted pod {} {why}", pod.meta.name());
        plan.tell(&facts.claim.meta, Reason::PodEvicted, message.clone());
        plan.tell(&pod.meta, Reason::PodEvicted, message);
    }
}
