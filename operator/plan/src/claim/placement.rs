//! Makes the volumes of a pod's claims on the chosen node: all of them, or none.

use std::time::Duration;

use localpool_api::{Cause, Intent, Phase, PoolVolumeSpec, Reason, names};
use serde_json::json;

use super::{Subject, refuse};
use crate::{
    Check, Effect, Kind, Plan, Timestamp, after, fit, objects, offer,
    request::Request,
    view::{Node, Pod, Volume},
    world::Note,
};

/// After this often the scheduler's choice stands, in case it knows better than [`fit`].
const HAND_BACK_LIMIT: u32 = 3;
/// How long an agent gets for its first report, and from one new volume to the next.
const AGENT_PATIENCE: Duration = Duration::from_secs(30);
/// Binding a claim that the scheduler is about to annotate would make its write conflict. Waiting
/// for ever is a deadlock: on a second try the scheduler finds the claim's room taken, by the claim.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(3);

/// The claims that go to one node together.
pub(super) struct Placement<'a> {
    pub subject: &'a Subject<'a>,
    pub pod: Option<&'a Pod>,
    pub node: &'a Node,
    pub set: Vec<Request<'a>>,
}

impl<'a> Placement<'a> {
    /// The members' PoolVolumes on the node.
    fn reserved(&self) -> impl Iterator<Item = &'a Volume> {
        let volumes =
            self.set.iter().filter_map(|r| self.subject.world.volume(&r.claim.volume_name()));
        volumes.filter(|volume| volume.spec.node == self.node.name)
    }

    /// Gets every member a Ready volume. `None` once they all have one.
    pub fn reserve(&self, plan: &mut Plan) -> Option<Cause> {
        let Subject { world, now, .. } = *self.subject;
        let node = &self.node.name;
        let working =
            Cause::new(Reason::Provisioning, format!("the agent on {node} is making the volume"));
        let underway = |r: &Request| world.promises().contains_key(&r.claim.volume_name());
        let elsewhere = |r: &Request| {
            world.volume(&r.claim.volume_name()).is_some_and(|volume| volume.spec.node != *node)
        };
        if self.set.iter().any(|member| underway(member) || elsewhere(member)) {
            plan.look_again(Duration::from_secs(1), now);
            return Some(working);
        }
        if let Some((volume, fault)) = self
            .reserved()
            .find_map(|volume| Some((volume, volume.status.as_ref()?.fault.as_ref()?)))
        {
            return Some(refuse::after_agent_refusal(self, volume, fault, plan));
        }
        let missing: Vec<&Request> =
            self.set.iter().filter(|r| world.volume(&r.claim.volume_name()).is_none()).collect();
        if !missing.is_empty() {
            return Some(self.create(&missing, plan).unwrap_or(working));
        }
        let oldest =
            self.reserved().filter(|v| !v.in_phase(Phase::Ready)).map(|v| v.created).min()?;
        let is_silent = plan.reached(after(oldest, AGENT_PATIENCE), now)
            && plan.reached(after(self.last_progress(oldest), AGENT_PATIENCE), now);
        Some(if is_silent { refuse::after_silence(self, plan) } else { working })
    }

    /// When the agent last finished a volume of the burst that was `asked` for, as its PV's age tells.
    /// Much later volumes do not count, or a busy node would hide one that is stuck for ever.
    fn last_progress(&self, asked: Timestamp) -> Timestamp {
        let world = self.subject.world;
        let end_of_burst = after(asked, AGENT_PATIENCE);
        let burst = world.volumes_on(&self.node.name).filter(|it| it.created <= end_of_burst);
        let pvs = burst.filter_map(|volume| world.pv(volume.meta.name()));
        pvs.map(|pv| pv.created).fold(asked, Timestamp::max)
    }

    fn create(&self, missing: &[&Request], plan: &mut Plan) -> Option<Cause> {
        let Subject { world, claim, now, .. } = *self.subject;
        if let Some(cause) = self.hand_back_if_unfit(plan) {
            return Some(cause);
        }
        // An agent that has not spoken may know of an orphan that holds this claim's name.
        let mut unheard = world.unheard_sites().filter(|site| !site.spec.paths.is_empty());
        if let Some(site) =
            unheard.find(|site| !plan.reached(after(site.created, AGENT_PATIENCE), now))
        {
            let message = format!("the agent on {} has yet to report", site.meta.name());
            return Some(Cause::new(Reason::Provisioning, message));
        }
        let places = match offer::places(world, self.node, missing, now) {
            Ok(places) => places,
            Err(cause) => return Some(refuse::plan(self, &cause, plan)),
        };
        if self.pod.is_none() {
            plan.confirm(Check::NoUnscheduledPod(claim.meta.key.clone()));
        }
        for (request, place) in missing.iter().zip(places) {
            let (name, node) = (request.claim.volume_name(), self.node.name.clone());
            let record = request.record_at(place);
            plan.remember(Note::Promise(name.clone(), node.clone(), Box::new(record.clone())));
            let spec = PoolVolumeSpec {
                node,
                volume: record,
                intent: Intent::Create,
                pool_reclaim_policy: Some(request.pool.spec.reclaim_policy),
                ..PoolVolumeSpec::default()
            };
            plan.push(Effect::create(Kind::PoolVolume, &objects::pool_volume(&name, spec)));
        }
        None
    }

    /// A choice made for an earlier pod, or by hand, may not suit this one.
    fn hand_back_if_unfit(&self, plan: &mut Plan) -> Option<Cause> {
        let pod = self.pod.filter(|pod| pod.node.is_none() && self.reserved().next().is_none())?;
        let count = self.set.iter().map(|r| r.claim.count(names::HANDED_BACK)).max()?;
        let obstacle = fit::obstacle(self.subject.world, pod, self.node)
            .or_else(|| fit::distant_volume(self.subject.world, pod.claim_keys(), self.node))
            .filter(|_| count < HAND_BACK_LIMIT)?;
        let message = format!("{} {}", self.node.name, obstacle.message);
        self.hand_back(&message, Some(count + 1), plan);
        Some(Cause::new(obstacle.reason, message))
    }

    pub fn hand_back(&self, why: &str, count: Option<u32>, plan: &mut Plan) {
        let mut annotations = json!({ names::SELECTED_NODE: null });
        if let Some(count) = count {
            annotations[names::HANDED_BACK] = count.to_string().into();
        }
        for claim in self.set.iter().map(|r| r.claim).filter(|c| c.selected_node().is_some()) {
            plan.push(Effect::annotate(claim.meta.unchanged(), annotations.clone()));
            plan.tell(
                &claim.meta,
                Reason::HandedBack,
                format!("{why}; asking the scheduler for another node"),
            );
        }
    }

    pub fn publish(&self, request: &Request, plan: &mut Plan) -> Cause {
        let Subject { claim, volume, now, .. } = *self.subject;
        let annotated =
            claim.selected_node().is_some() || self.pod.is_some_and(|p| p.node.is_some());
        if let Some(volume) = volume.filter(|volume| volume.spec.intent == Intent::Create)
            && (annotated || plan.reached(after(volume.created, SCHEDULER_PATIENCE), now))
        {
            create_pv(volume, request, plan);
        }
        Cause::new(Reason::Provisioning, format!("the volume is ready on {}", self.node.name))
    }
}

pub(super) fn create_pv(volume: &Volume, request: &Request, plan: &mut Plan) {
    let PoolVolumeSpec { node, volume: record, .. } = &volume.spec;
    let pv = objects::persistent_volume(volume.meta.name(), node, record, request.reclaim_policy());
    // The agent removes a new volume as soon as its PoolVolume is gone.
    plan.confirm(Check::Present(volume.meta.target()));
    plan.push(Effect::create(Kind::Pv, &pv));
}
