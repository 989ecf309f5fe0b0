//! Keeps a released claim from being filled from its data source, whose data is as old as the claim.

use localpool_api::{Cause, Reason, names};
use serde_json::json;

use super::Subject;
use crate::{Effect, Plan, World, view::Claim};

/// Writes down that the claim's predecessor was released, which only the controller's memory knows.
pub(super) fn inherit(subject: &Subject, plan: &mut Plan) {
    let claim = &subject.claim.meta;
    if let Some(source) = subject.world.inherited_source(&claim.key) {
        plan.push(Effect::annotate(claim.target(), json!({ names::RELEASED_SOURCE: source })));
    }
}

/// Why no volume is made, if the claim or the one that it is to fill has its old data source back.
pub(super) fn stale_source(world: &World, claim: &Claim) -> Option<Cause> {
    let claim = filled_by(world, claim).unwrap_or(claim);
    let (key, source) = (&claim.meta.key, claim.source_name.as_deref()?);
    let released = claim.annotation(names::RELEASED_SOURCE).or(world.inherited_source(key))?;
    (released == source).then(|| {
        let message = format!(
            "claim {key} was released, and its data source {source} would bring back the data that it began with; create it without dataSource and dataSourceRef to start empty, or remove its annotation {} to accept that data",
            names::RELEASED_SOURCE
        );
        Cause::new(Reason::StaleDataSource, message)
    })
}

/// A populator fills a claim through one of its own, whose name ends in `prime-<UID>`.
fn filled_by<'a>(world: &'a World, prime: &Claim) -> Option<&'a Claim> {
    let (_, uid) = prime.meta.name().rsplit_once("prime-")?;
    world.claims_in_class(&prime.class).find(|claim| claim.meta.uid == uid)
}
