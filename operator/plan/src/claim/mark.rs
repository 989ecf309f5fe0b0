//! Shows a verdict on its claim and in an event.

use std::time::Duration;

use localpool_api::{Cause, ClaimState, Reason, names};
use serde_json::{Value, json};

use super::{Subject, Verdict};
use crate::{
    Effect, Notice, Part, Plan, after,
    world::{Note, Seen},
};

/// A write to an unbound claim can make the scheduler's own write conflict and cost the pod its
/// place, and some states pass by in the ordinary course of things. Those must hold this long.
const SETTLE: Duration = Duration::from_secs(2);
const MESSAGE_LIMIT: usize = 900;

pub(super) fn plan(subject: &Subject, verdict: Option<Verdict>, plan: &mut Plan) {
    let Subject { world, claim, now, .. } = *subject;
    let label = claim.labels.get(names::STATE);
    let mark = |state: Value, reason: Value, message: Value| {
        let annotations = json!({ names::REASON: reason, names::MESSAGE: message });
        let metadata = json!({ "labels": { names::STATE: state }, "annotations": annotations });
        Effect::Merge(claim.meta.target(), Part::Object, json!({ "metadata": metadata }))
    };
    let Some(Verdict { state, cause: Cause { reason, mut message } }) = verdict else {
        plan.reports.extend(label.map(|_| mark(Value::Null, Value::Null, Value::Null)));
        return;
    };

    let before = world.seen(&claim.meta.key).filter(|seen| seen.state == state);
    let seen = Seen {
        state,
        state_since: before.map_or(now, |seen| seen.state_since),
        reason,
        reason_since: before.filter(|s| s.reason == reason).map_or(now, |seen| seen.reason_since),
    };
    let settled_at = after(seen.reason_since, SETTLE);
    if before != Some(&seen) {
        plan.remember(Note::Seen(claim.meta.key.clone(), seen));
    }
    let passing =
        matches!(state, ClaimState::Pending | ClaimState::Stranded | ClaimState::Dangling);
    let being_bound = reason == Reason::Provisioning && subject.pv.is_some();
    if being_bound || (passing && !plan.reached(settled_at, now)) {
        return;
    }

    message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
    let notice = Notice {
        about: claim.meta.target(),
        cause: Cause::new(reason, format!("{state}: {message}")),
    };
    let shown = label == Some(state.to_string().as_str())
        && claim.annotation(names::REASON) == Some(&reason.to_string());
    if !shown || (reason.is_fault() && !world.has_announced(&notice)) {
        plan.reports.push(mark(json!(state), json!(reason), json!(message)));
        plan.reports.push(Effect::Announce(notice));
    }
}
