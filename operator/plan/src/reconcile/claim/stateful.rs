//! Grows a StatefulSet's claims from its size annotations. The template is immutable and stays.

use localpool_api::{Cause, Reason};

use crate::{
    effect::{Effect, Plan},
    model::admission_advice,
    rules::{claim::facts::ClaimFacts, stateful_size::next_request},
};

/// Sets a bound claim's request to its StatefulSet's size. The volume follows the request, so quotas
/// hold.
pub(super) fn follow_size(facts: &ClaimFacts, plan: &mut Plan) {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let Some(size) = next_request(world, claim) else { return };
    let write = Effect::SetRequest(claim.meta.unchanged(), size);
    let Some(refusal) = plan.retry_if_denied(world, &write, clock) else { return plan.push(write) };
    let message = format!(
        "claim {} stays at {}, since the {size} that its StatefulSet asks for was not allowed; lower the annotation, or {}",
        claim.meta.key,
        claim.request,
        admission_advice(refusal)
    );
    plan.warn(world, &claim.meta, Cause::new(Reason::WriteRefused, message));
}
