//! Grows a StatefulSet's claims from its size annotations. The template is immutable and stays.

use localpool_api::{Bytes, Cause, Reason, names};

use super::Subject;
use crate::{
    Effect, Plan, World, admission,
    view::{Binding, Claim, Key, StatefulSet},
};

fn size_of(set: &StatefulSet, template: &str) -> Result<Bytes, String> {
    let text = set.sizes.get(template).map_or("", |text| text.trim());
    let Some(&in_template) = set.templates.get(template) else {
        let known: Vec<&str> = set.templates.keys().map(String::as_str).collect();
        return Err(format!("it names no volumeClaimTemplate; there are [{}]", known.join(", ")));
    };
    let size: Bytes = text.parse().map_err(|error| format!("{error}"))?;
    match size < in_template {
        true => Err(format!(
            "{text} is smaller than the template's {in_template}, and volumes cannot shrink"
        )),
        false => Ok(size),
    }
}

pub(crate) fn annotated_size(world: &World, claim: &Claim) -> Option<Bytes> {
    let (set, template) = world.sized_by(&claim.meta.key)?;
    size_of(set, template).ok()
}

/// Only a bound claim's request may change. The volume follows the request, so quotas hold.
pub(super) fn raise(subject: &Subject, plan: &mut Plan) {
    let Subject { world, claim, now, .. } = *subject;
    let is_due = |size: &Bytes| claim.binding == Binding::Bound && *size > claim.request;
    let Some(size) = annotated_size(world, claim).filter(is_due) else { return };
    let raise = Effect::Raise(claim.meta.unchanged(), size);
    let Some(refusal) = plan.denial(world, &raise, now) else { return plan.push(raise) };
    let message = format!(
        "claim {} stays at {}, since the {size} that its StatefulSet asks for was not allowed; lower the annotation, or {}",
        claim.meta.key,
        claim.request,
        admission::advice(refusal)
    );
    plan.warn(world, &claim.meta, Cause::new(Reason::WriteRefused, message));
}

/// Warns of annotations that cannot be followed.
pub(crate) fn check_sizes(world: &World, key: &Key, plan: &mut Plan) {
    let Some(set) = world.stateful_set(key) else { return };
    for template in set.sizes.keys() {
        let problem = size_of(set, template).map(|size| {
            let mut claims = world.claims_from(key.sibling(&format!("{template}-{}-", key.name)));
            let larger = claims
                .find(|claim| annotated_size(world, claim) == Some(size) && claim.request > size)?;
            Some(format!(
                "{size} is smaller than the {} of claim {}, which keeps its size",
                larger.request,
                larger.meta.name()
            ))
        });
        if let Some(problem) = problem.unwrap_or_else(Some) {
            let message = format!("annotation {}{template}: {problem}", names::SIZE_PREFIX);
            plan.warn(world, &set.meta, Cause::new(Reason::InvalidAnnotation, message));
        }
    }
}
