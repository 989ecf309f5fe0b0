//! The size that a StatefulSet's annotations ask for its claims.

use localpool_api::Bytes;

use crate::model::{Binding, Claim, StatefulSet, World};

const LEAST_GROWTH: Bytes = Bytes::mib(1);

/// The size for the claims of one template, or what is wrong with its annotation.
pub(crate) fn size_for_template(set: &StatefulSet, template: &str) -> Result<Bytes, String> {
    let text = set.sizes.get(template).map_or("", |text| text.trim());
    let Some(&in_template) = set.templates.get(template) else {
        let known: Vec<&str> = set.templates.keys().map(String::as_str).collect();
        return Err(format!(
            "it names no volumeClaimTemplate; the StatefulSet has [{}]",
            known.join(", ")
        ));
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
    size_for_template(set, template).ok()
}

/// The request that a bound claim is to get, if it has another.
///
/// One that we have raised to a size which does not fit follows the annotation down again.
/// Kubernetes lets a request fall only to above the claim's capacity.
pub(crate) fn next_request(world: &World, claim: &Claim) -> Option<Bytes> {
    if claim.binding != Binding::Bound {
        return None;
    }
    let size = annotated_size(world, claim).unwrap_or_default();
    if size > claim.request {
        return Some(size);
    }
    let lowest = size.max(claim.capacity + LEAST_GROWTH);
    (claim.is_sized_by_us() && claim.is_infeasible() && lowest < claim.request).then_some(lowest)
}

/// Whether the claim is above `size` for a reason that its owner should be told of.
pub(crate) fn stays_above(world: &World, claim: &Claim, size: Bytes) -> bool {
    let has_followed = claim.is_sized_by_us() && claim.request <= size + LEAST_GROWTH;
    claim.request > size && !has_followed && next_request(world, claim).is_none()
}
