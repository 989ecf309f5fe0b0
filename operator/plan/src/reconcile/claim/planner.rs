//! Assesses a claim, and then acts on what it needs.

use localpool_api::{ClaimState, names};
use serde_json::json;

use super::{
    auto_growth, growth, mark, mount_pod, pod_restart, provision, refusal, replace, source,
    stateful,
};
use crate::{
    effect::{Effect, Plan},
    model::{Clock, Key, Pv, World},
    rules::claim::{
        assess::{Assessment, Remedy, assess},
        facts::ClaimFacts,
        released::{inherited_settings, inherited_source},
        warnings::warnings_of,
    },
    rules::{data_source::volume_to_wait_for, replica::is_catching_up},
};

pub(crate) fn plan_claim(world: &World, key: &Key, clock: &Clock, plan: &mut Plan) {
    refusal::forget_lowered_capacity(world, key, clock, plan);
    let Some(claim) = world.claim(key) else { return };
    let facts = ClaimFacts::gather(world, claim, clock);
    let assessment = assess(&facts);
    let verdict = assessment.as_ref().map(|assessment| &assessment.verdict);

    mount_pod::delete_when_done(&facts, verdict, plan);
    source::hold_for_clones(&facts, plan);
    if claim.meta.terminating {
        return;
    }
    // A released claim's settings are passed on first, since `volumeType` decides what volume is made.
    let settings = inherited_settings(world, claim);
    if !settings.is_empty() {
        return plan.push(Effect::annotate(claim.meta.target(), json!(settings)));
    }
    if let Some(volume) = volume_to_wait_for(world, claim).filter(|_| facts.is_ours()) {
        plan.push(Effect::annotate(claim.meta.target(), json!({ names::SOURCE_VOLUME: volume })));
    }
    if let Some(assessment) = assessment.as_ref().filter(|_| facts.decoding_error().is_none()) {
        act(&facts, assessment, plan);
    }
    for cause in warnings_of(&facts, assessment.as_ref()) {
        plan.warn(world, &claim.meta, cause);
    }
    for pod in &facts.pods {
        plan.warn_of_ignored(world, &pod.meta, &pod.our_annotations);
    }
    if let Some(source) = inherited_source(world, claim) {
        plan.push(Effect::annotate(claim.meta.target(), json!({ names::RELEASED_SOURCE: source })));
    }
    end_catching_up(&facts, plan);
    mark::plan(&facts, assessment.as_ref(), plan);
    stateful::follow_size(&facts, plan);
}

fn act(facts: &ClaimFacts, assessment: &Assessment, plan: &mut Plan) {
    let Assessment { verdict, growth, auto_growth, remedy } = assessment;
    replace::plan(facts, verdict.state, plan);
    source::warn_of_refused_snapshots(facts, plan);
    if !auto_growth::plan(facts, auto_growth, plan)
        && let Some(growth) = growth
    {
        growth::plan(facts, growth, plan);
    }
    match remedy {
        Remedy::Nothing => {}
        Remedy::Volume(next) => provision::plan(facts, next, &verdict.cause, plan),
        Remedy::PodRestart(state) => pod_restart::plan(facts, state, plan),
        Remedy::MountPod => mount_pod::create(facts, plan),
    }
    if verdict.state != ClaimState::FsResizePending {
        pod_restart::clean_up(facts, plan);
    }
}

/// Lets the workload's next replica be released, once the pod of this one is Ready again.
fn end_catching_up(facts: &ClaimFacts, plan: &mut Plan) {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let is_being_released = |pv: &Pv| pv.releasing.is_some() && pv.claim_key() == claim.meta.key;
    if claim.is_released_replica()
        && !world.pvs_to_release(&claim.meta.key.namespace).any(is_being_released)
        && !is_catching_up(world, claim, clock)
    {
        plan.push(Effect::annotate(claim.meta.unchanged(), json!({ names::RELEASED_AT: null })));
    }
}
