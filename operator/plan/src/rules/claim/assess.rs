//! Assesses a claim, with no effects. The controller acts on the result, and the plugin prints it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Cause, ClaimState, Reason};

use super::{
    auto_growth::{self, NextGrowth},
    facts::ClaimFacts,
    growth::{self, Growth},
    other_drivers::{self, Driver},
    pending,
    placement::Provisioning,
    pod_restart::{self, PodRestart},
    state::{self, Verdict},
};
use crate::model::{
    AdmissionRequest, AgentRefusal, Binding, Claim, Clock, PublishedFacts, Timestamp, World,
};

pub(crate) struct Assessment<'a> {
    pub verdict: Verdict,
    /// How far a bound volume of ours is from the claim's size. It is reported in every state.
    pub growth: Option<Growth>,
    pub auto_growth: NextGrowth,
    pub remedy: Remedy<'a>,
}

impl Assessment<'_> {
    /// Why its volume no longer grows by itself.
    pub fn growth_stop(&self) -> Option<&Cause> {
        match &self.auto_growth {
            NextGrowth::Stopped { cause, .. } => Some(cause),
            _ => None,
        }
    }
}

/// What would get a claim out of its state.
pub(crate) enum Remedy<'a> {
    Nothing,
    Volume(Provisioning<'a>),
    PodRestart(PodRestart<'a>),
    /// A pod that mounts another driver's claim, so that kubelet finishes its resize.
    MountPod,
}

/// The verdict that the controller reaches, or `None` for a claim that it leaves alone.
pub fn explain(world: &World, claim: &Claim, now: Timestamp) -> Option<Verdict> {
    assess(&ClaimFacts::gather(world, claim, &Clock::at(now))).map(|assessment| assessment.verdict)
}

/// Finds the claim's state, and then looks closer at the states in which something can be done.
/// `None` for a claim that is being deleted, or is another driver's and has not opted in.
pub(crate) fn assess<'a>(facts: &ClaimFacts<'a>) -> Option<Assessment<'a>> {
    if facts.claim.meta.terminating {
        return None;
    }
    let driver = other_drivers::driver(facts).ok().flatten()?;
    let Verdict { state, cause } = state::classify(facts);
    if cause.reason == Reason::Undecodable {
        return Some(Assessment {
            verdict: Verdict { state, cause },
            growth: None,
            auto_growth: NextGrowth::Nothing,
            remedy: Remedy::Nothing,
        });
    }
    // Growth waits while it is open which copy is to be the volume.
    let may_grow = facts.claim.binding == Binding::Bound && state != ClaimState::Moving;
    let growth = (driver == Driver::Localpool && may_grow).then(|| growth::assess(facts)).flatten();
    let auto_growth = match growth.as_ref().filter(|_| state != ClaimState::Lost) {
        Some(growth) => auto_growth::assess(facts, growth),
        None => NextGrowth::Nothing,
    };

    let (cause, remedy) = match (state, driver) {
        (ClaimState::Pending, Driver::Localpool) => {
            let (cause, next) = pending::assess(facts);
            (cause, Remedy::Volume(next))
        }
        (ClaimState::Resizing, _) if let Some(Growth::Refused(refusal)) = &growth => {
            (refusal.clone(), Remedy::Nothing)
        }
        (ClaimState::FsResizePending, _) => {
            let (cause, restart) = pod_restart::assess(facts, driver);
            (cause, Remedy::PodRestart(restart))
        }
        (_, Driver::Other { patience }) if cause.reason == Reason::ResizeNeedsPod => {
            match other_drivers::needs_mount_pod(facts, patience) {
                Ok(true) => (cause, Remedy::MountPod),
                Ok(false) => (cause, Remedy::Nothing),
                Err(given_up) => (given_up, Remedy::Nothing),
            }
        }
        _ => (cause, Remedy::Nothing),
    };
    Some(Assessment { verdict: Verdict { state, cause }, growth, auto_growth, remedy })
}

/// What only the controller remembers, of the facts behind an assessment.
pub(crate) fn remembered_facts(facts: &ClaimFacts, assessment: &Assessment) -> PublishedFacts {
    let (ClaimFacts { world, claim, clock, .. }, verdict) = (facts, &assessment.verdict);
    let is_denied = matches!(assessment.auto_growth, NextGrowth::Stopped { denied: Some(_), .. });
    let denied_growth = (world.denied_growth(&claim.meta.uid, clock.now).filter(|_| is_denied))
        .map(|(size, denial)| (size, denial.message.clone()))
        .collect();
    if !verdict.cause.reason.is_fault() && facts.is_ours() {
        return PublishedFacts { denied_growth, ..PublishedFacts::default() };
    }
    let stands = |it: &&AgentRefusal| {
        !clock.reached(it.until)
            || (verdict.state == ClaimState::Pending && it.cause.reason == verdict.cause.reason)
    };
    let refusal = world.agent_refusal(&claim.meta.key).filter(stands);
    // A claim itself is asked about before it is released, or gets a volume above its request.
    let is_asked_about =
        claim.volume.is_none() || facts.pv.is_some_and(|pv| pv.node_lost_at.is_some());
    let own = is_asked_about.then_some(&claim.meta);
    let denied_pods = facts.pods.iter().map(|pod| &pod.meta).chain(own).filter_map(|meta| {
        let denial = world.denial(&meta.uid, AdmissionRequest::Recreate)?;
        Some((meta.uid.clone(), denial.message.clone()))
    });
    let last = world.last_verdict(&claim.meta.key).filter(|last| last.state == verdict.state);
    let is_timed = !facts.is_ours() && claim.fs_resize_pending();
    PublishedFacts {
        refused_by: refusal.map(|refusal| (refusal.node.clone(), refusal.cause.clone())),
        denied_pods: denied_pods.collect(),
        denied_growth,
        state_since: is_timed.then(|| Time(last.map_or(clock.now, |last| last.state_since))),
    }
}
