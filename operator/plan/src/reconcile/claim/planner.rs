//! Assesses a claim, and then acts on what it needs.

use localpool_api::{Cause, ClaimState, Reason, names};
use serde_json::json;

use super::{growth, mark, mount_pod, pod_restart, provision, refusal, replace, source, stateful};
use crate::{
    effect::{Effect, Plan},
    model::{ActiveCopy, Binding, Clock, Key, World},
    rules::{
        claim::{
            assess::{Assessment, Remedy, assess},
            facts::ClaimFacts,
            other_drivers,
            released::inherited_source,
        },
        volume_type,
    },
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
    if let Some(assessment) = assessment.as_ref().filter(|_| facts.decoding_error().is_none()) {
        act(&facts, assessment, plan);
    }
    if let Err(cause) = other_drivers::driver(&facts) {
        plan.warn(world, &claim.meta, cause);
    }
    if let Some(source) = inherited_source(world, claim) {
        plan.push(Effect::annotate(claim.meta.target(), json!({ names::RELEASED_SOURCE: source })));
    }
    mark::plan(&facts, verdict, plan);
    stateful::raise_request(&facts, plan);
}

fn act(facts: &ClaimFacts, Assessment { verdict, growth, remedy }: &Assessment, plan: &mut Plan) {
    replace::plan(facts, verdict.state, plan);
    warn_of_other_type(facts, plan);
    source::warn_of_refused_snapshots(facts, plan);
    if let Some(growth) = growth {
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

/// Warns of a volume type annotation that was added or edited too late: only a move changes a PV's type.
fn warn_of_other_type(facts: &ClaimFacts, plan: &mut Plan) {
    let claim = facts.claim;
    let ours =
        facts.pv.filter(|_| claim.binding == Binding::Bound).and_then(|pv| pv.ours.as_deref());
    let Some(ActiveCopy { record, .. }) = ours else { return };
    let cause = match volume_type::asked_by_claim(claim) {
        Ok(Some(asked)) if asked != record.volume_type => Cause::new(
            Reason::VolumeTypeMismatch,
            format!(
                "the claim asks for a {asked} volume, and its PV {} is {}, as the {} chose; `kubectl localpool move pvc/{} -n {} --volume-type {asked}` converts it, or remove the annotation",
                claim.volume_name(),
                record.volume_type,
                record.volume_type_from,
                claim.meta.name(),
                claim.meta.key.namespace,
            ),
        ),
        Ok(_) => return,
        Err(cause) => cause,
    };
    plan.warn(facts.world, &claim.meta, cause);
}
