//! Notes on a PV when its node was lost. A deleted Node leaves no time of its own.

use localpool_api::names;
use serde_json::json;

use crate::{
    effect::{Effect, Plan},
    model::{Clock, Pv, Timestamp, World},
    rules::release_policy::lost_node,
};

/// Sets the time for a claim that is to be released, and removes it when the node is back.
pub(super) fn plan(world: &World, pv: &Pv, clock: &Clock, plan: &mut Plan) {
    let is_lost = lost_node(world, pv).is_some();
    if is_lost != pv.node_lost_at.is_some() && pv.releasing.is_none() {
        // Rounded up, so that the claim waits no less than it asks.
        let now = Timestamp::from_second(
            clock.now.as_second() + i64::from(clock.now.subsec_nanosecond() > 0),
        );
        let time = is_lost.then(|| now.unwrap_or(clock.now).to_string());
        plan.reports
            .push(Effect::annotate(pv.meta.unchanged(), json!({ names::NODE_LOST_AT: time })));
    }
}
