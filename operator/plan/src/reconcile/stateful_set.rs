//! Warns of a StatefulSet's annotations that cannot be followed.

use localpool_api::{Cause, Reason, names};

use crate::{
    effect::Plan,
    model::{Key, World},
    rules::stateful_size::{annotated_size, size_for_template, stays_above},
};

pub(super) fn plan_stateful_set(world: &World, key: &Key, plan: &mut Plan) {
    let Some(set) = world.stateful_set(key) else { return };
    plan.warn_of_ignored(world, &set.meta, &set.our_annotations);
    for template in set.sizes.keys() {
        let problem = size_for_template(set, template).map(|size| {
            let mut claims = world.claims_from(key.sibling(&format!("{template}-{}-", key.name)));
            let larger = claims.find(|claim| {
                annotated_size(world, claim) == Some(size) && stays_above(world, claim, size)
            })?;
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
