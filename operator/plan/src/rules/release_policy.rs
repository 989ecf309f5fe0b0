//! Which claims are released when their node is lost, by the annotation `localpool.dev/release-after`.

use localpool_api::{Cause, NodeName, Reason, Span, names};

use super::lineage::data_of;
use crate::model::{Claim, Pv, World};

/// How long the claim waits for its node. The claim's own annotation counts first, then its
/// StatefulSet's, then its class's. `None` if it is never released by itself.
pub fn release_after(world: &World, claim: &Claim) -> Result<Option<Span>, Cause> {
    let of_class =
        || Some(world.class(&claim.class)?.annotations().get(names::RELEASE_AFTER)?.as_str());
    let text = world.inherited_annotation(claim, names::RELEASE_AFTER).or_else(of_class);
    let Some(text) = text.map(str::trim).filter(|text| !text.eq_ignore_ascii_case("false")) else {
        return Ok(None);
    };
    text.parse().map(Some).map_err(|error| {
        let message = format!(
            "the claim is never released by itself, since its annotation {} cannot be used: {error}",
            names::RELEASE_AFTER
        );
        Cause::new(Reason::InvalidAnnotation, message)
    })
}

/// The PV's node, if that is lost and the PV's claim is to be released for it. An ephemeral volume
/// needs no release, since it goes with its pod.
pub fn lost_node<'a>(world: &World, pv: &'a Pv) -> Option<&'a NodeName> {
    let (node, _) = data_of(pv).filter(|(node, _)| world.is_node_lost(node))?;
    let claim = world.claim_bound_to(pv).filter(|claim| !claim.is_ephemeral)?;
    release_after(world, claim).ok().flatten().map(|_| node)
}
