//! Shows a verdict on its claim, as a label and annotations, and in an event.

use std::time::Duration;

use localpool_api::{Cause, ClaimState, Reason, names};
use serde_json::json;

use crate::{
    effect::{Effect, Part, Plan},
    model::{Claim, Event, LastVerdict, Memo, PublishedFacts, Timestamp, after, is_same_warning},
    rules::claim::{
        assess::{Assessment, remembered_facts},
        facts::ClaimFacts,
        state::Verdict,
    },
};

/// How long a passing state must hold before it is shown. A write to an unbound claim can make the
/// scheduler's own write conflict and cost the pod its place, and some states come and go in the
/// ordinary course of things.
const SETTLE: Duration = Duration::from_secs(2);
const MESSAGE_LIMIT: usize = 900;

pub(super) fn plan(facts: &ClaimFacts, assessment: Option<&Assessment>, plan: &mut Plan) {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let Some(assessment @ Assessment { verdict, .. }) = assessment else {
        plan.reports.extend(claim.labels.get(names::STATE).map(|_| mark(claim, None, None)));
        return;
    };
    let (state, reason) = (verdict.state, verdict.cause.reason);
    let reason_since = remember(facts, verdict, plan);
    let is_passing =
        matches!(state, ClaimState::Pending | ClaimState::Stranded | ClaimState::Dangling);
    let is_being_bound = reason == Reason::Provisioning && facts.pv.is_some();
    if is_being_bound || (is_passing && !clock.reached(after(reason_since, SETTLE))) {
        return;
    }

    let message =
        &verdict.cause.message[..verdict.cause.message.floor_char_boundary(MESSAGE_LIMIT)];
    let cause = Cause::new(reason, format!("{state}: {message}"));
    let event = Event { about: claim.meta.target(), cause };
    let is_news =
        claim.mark() != Some((state, reason)) || (reason.is_fault() && !world.has_warned(&event));
    let remembered = remembered_facts(facts, assessment);
    // An earlier message may hold again, which needs no second event.
    let shown = Cause::new(reason, claim.annotation(names::MESSAGE).unwrap_or_default());
    let is_outdated = reason.is_fault() && !is_same_warning(&shown, &Cause::new(reason, message));
    if is_news || is_outdated || !remembered.is_equivalent(&PublishedFacts::on(claim)) {
        let remembered = Some(&remembered).filter(|it| **it != PublishedFacts::default());
        plan.reports.push(mark(claim, Some((state, reason, message)), remembered));
    }
    if is_news {
        plan.reports.push(Effect::Event(event));
    }
}

/// Has the world remember the verdict. Returns since when its reason has held.
fn remember(facts: &ClaimFacts, verdict: &Verdict, plan: &mut Plan) -> Timestamp {
    let (key, now) = (&facts.claim.meta.key, facts.clock.now);
    let (state, reason) = (verdict.state, verdict.cause.reason);
    let before = facts.world.last_verdict(key).filter(|last| last.state == state);
    let state_since = before.map_or(now, |last| last.state_since);
    let reason_since =
        before.filter(|last| last.reason == reason).map_or(now, |it| it.reason_since);
    let last = LastVerdict { state, state_since, reason, reason_since };
    if before != Some(&last) {
        plan.remember(Memo::Verdict(key.clone(), last));
    }
    reason_since
}

/// Writes the label and annotations, and removes those that are `None`.
fn mark(
    claim: &Claim,
    shown: Option<(ClaimState, Reason, &str)>,
    facts: Option<&PublishedFacts>,
) -> Effect {
    let metadata = json!({
        "labels": { names::STATE: shown.map(|(state, _, _)| state) },
        "annotations": {
            names::REASON: shown.map(|(_, reason, _)| reason),
            names::MESSAGE: shown.map(|(_, _, message)| message),
            names::FACTS: facts.map(|facts| json!(facts).to_string()),
        },
    });
    Effect::Merge(claim.meta.target(), Part::Object, json!({ "metadata": metadata }))
}
