//! Makes the volumes of a pod's claims on the chosen node: all of them, or none.

use std::time::Duration;

use localpool_api::{Bytes, Cause, Intent, NodeName, Phase, PoolVolumeSpec, Reason, names};
use serde_json::json;

use super::{Subject, refuse};
use crate::{
    Check, Effect, Kind, Plan, Target, Timestamp, World, after, first_few, fit, objects, offer,
    request::Request,
    view::{Claim, Key, Node, Pod, Source, Volume},
    world::Note,
};

/// After this often the scheduler's choice stands, in case it knows better than [`fit`].
const HAND_BACK_LIMIT: u32 = 3;
/// How long an agent gets for its first report, and for making a volume.
pub(super) const AGENT_PATIENCE: Duration = Duration::from_secs(30);
/// Binding a claim that the scheduler is about to annotate would make its write conflict. Waiting
/// for ever is a deadlock: on a second try the scheduler finds the claim's room taken, by the claim.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn plan(subject: &Subject, plan: &mut Plan) -> Cause {
    let Subject { world, claim, .. } = *subject;
    let name = claim.volume_name();
    if subject.pv.is_some() {
        return Cause::new(Reason::Provisioning, format!("PV {name} waits to be bound"));
    }
    let request = match admissible(world, claim) {
        Ok(request) => request,
        Err(cause) => return give_up(subject, cause, plan),
    };
    let pod = subject.pods.iter().copied().max_by_key(|pod| pod.node.is_some());
    let Some(chosen) = chosen_node(subject, pod) else {
        return give_up(subject, unchosen(subject, pod), plan);
    };
    let Some(node) = world.node(&chosen) else { return node_gone(subject, &chosen, plan) };
    if subject.volume.is_some_and(|volume| volume.spec.node != chosen) {
        return give_up(
            subject,
            Cause::new(Reason::Provisioning, format!("moving to {chosen}")),
            plan,
        );
    }

    let mut set = pod.map(|pod| pending_set(world, pod, &chosen)).unwrap_or_default();
    if !set.iter().any(|member| member.claim.meta.key == claim.meta.key) {
        set.push(request.clone());
    }
    let placement = Placement { subject, pod, node, set };
    placement.reserve(plan).unwrap_or_else(|| placement.publish(&request, plan))
}

/// The claim's request, if it is ours to serve and nothing forbids it.
pub(super) fn admissible<'a>(world: &'a World, claim: &'a Claim) -> Result<Request<'a>, Cause> {
    let waiting = |message| Cause::new(Reason::WaitingForVolume, message);
    if let Some(name) = &claim.volume {
        return Err(waiting(format!("the claim names PV {name}, and waits to be bound to it")));
    }
    let class = world.class(&claim.class).filter(|class| class.is_ours()).ok_or_else(|| {
        Cause::new(Reason::InvalidClass, format!("class {} is not one of localpool's", claim.class))
    })?;
    let request = Request::of(world, claim, class)?;
    if claim.source == Some(Source::Populator) {
        return Err(waiting("the claim is left to the populator of its dataSourceRef".into()));
    }
    match world.orphan_of(&claim.meta.key) {
        Some((node, orphan)) => Err(Cause::new(
            Reason::OrphanHoldsName,
            format!(
                "{node}:{} holds the data of an earlier claim of this name, so no empty volume is made; `kubectl localpool restore {name}` brings it back, and `kubectl localpool purge {name}` erases it",
                orphan.volume.location(),
                name = orphan.name,
            ),
        )),
        None => Ok(request),
    }
}

/// The pod's claims that still need a PV on `node`. The scheduler annotates them one at a time, so
/// one without a choice counts as chosen.
pub(crate) fn pending_set<'a>(world: &'a World, pod: &Pod, node: &NodeName) -> Vec<Request<'a>> {
    (pod.claim_keys().filter_map(|key| world.claim(&key)))
        .filter(|claim| !claim.meta.terminating && world.pv(&claim.volume_name()).is_none())
        .filter(|claim| pod.node.is_some() || claim.selected_node().is_none_or(|n| n == *node))
        .filter_map(|claim| admissible(world, claim).ok())
        .collect()
}

/// All of the pod's claims that still need a PV, whatever has been chosen for them.
fn unprovisioned<'a>(world: &'a World, pod: &Pod) -> Vec<Request<'a>> {
    (pod.claim_keys().filter_map(|key| world.claim(&key)))
        .filter(|claim| world.pv(&claim.volume_name()).is_none())
        .filter_map(|claim| admissible(world, claim).ok())
        .collect()
}

/// The class of a steered claim, and the most that `node` may publish for it so that the scheduler
/// passes the node over. `None` if the node can take the claim with its siblings.
pub(crate) fn steer_ceiling<'a>(
    world: &'a World,
    claim: &Key,
    node: &Node,
    now: Timestamp,
) -> Option<(&'a str, Bytes)> {
    let claim = world.claim(claim)?;
    let set = unprovisioned(world, world.pods_of(claim).first()?);
    let is_here = |request: &&Request| {
        let volume = world.volume(&request.claim.volume_name());
        volume.is_some_and(|volume| volume.spec.node == node.name && volume.in_phase(Phase::Ready))
    };
    let needed: Vec<&Request> = set.iter().filter(|request| !is_here(request)).collect();
    offer::places(world, node, &needed, now).err()?;
    Some((&claim.class, claim.request - Bytes(1)))
}

fn chosen_node(subject: &Subject, pod: Option<&Pod>) -> Option<NodeName> {
    let world = subject.world;
    let by_sibling = |pod: &Pod| {
        pod.claim_keys().filter_map(|key| world.claim(&key)).find_map(|sibling| {
            match world.pv(&sibling.volume_name()) {
                None => sibling.selected_node().filter(|_| !sibling.meta.terminating),
                // What was reserved together with it stays reserved.
                Some(pv) => (pv.ours.as_ref().map(|ours| ours.0.clone()))
                    .filter(|node| subject.volume.is_some_and(|own| own.spec.node == *node)),
            }
        })
    };
    (pod.and_then(|pod| pod.node.clone()))
        .or_else(|| subject.claim.selected_node())
        .or_else(|| by_sibling(pod?))
}

/// Why no node is chosen.
fn unchosen(subject: &Subject, pod: Option<&Pod>) -> Cause {
    let Subject { world, now, .. } = *subject;
    let Some(pod) = pod else {
        return Cause::new(
            Reason::WaitingForConsumer,
            "the volume is made when a pod uses the claim",
        );
    };
    let waiting = format!("the scheduler has not chosen a node for pod {}", pod.meta.key);
    let set = unprovisioned(world, pod);
    let set: Vec<&Request> = set.iter().collect();
    let mut refusals = Vec::new();
    for node in world.nodes().filter(|node| fit::barrier(pod, node).is_none()) {
        match offer::places(world, node, &set, now) {
            Ok(_) => return Cause::new(Reason::WaitingForScheduler, waiting),
            Err(cause) => refusals.push((node, cause)),
        }
    }
    // Nodes that are merely full say more than those that were never meant to serve.
    refusals.sort_by_key(|(_, cause)| !matches!(cause.reason, Reason::NoRoom | Reason::NoSlot));
    match refusals.first() {
        None => Cause::new(Reason::WaitingForScheduler, waiting),
        Some((_, first)) => {
            let nodes =
                refusals.iter().map(|(node, cause)| format!("{} {}", node.name, cause.message));
            refuse::explain(&set, first.reason, &first_few(nodes))
        }
    }
}

/// Drops what was reserved for the claim.
fn give_up(subject: &Subject, cause: Cause, plan: &mut Plan) -> Cause {
    subject.volume.into_iter().for_each(|volume| abandon(volume, plan));
    cause
}

/// The agent removes a volume that never had a PV once its PoolVolume is gone.
pub(super) fn abandon(volume: &Volume, plan: &mut Plan) {
    if volume.spec.intent == Intent::Create {
        plan.confirm(Check::Absent(Target::named(Kind::Pv, volume.meta.key.clone())));
        plan.push(Effect::Delete(volume.meta.unchanged()));
    }
}

/// The scheduler never clears its choice, even for a deleted node.
fn node_gone(subject: &Subject, node: &NodeName, plan: &mut Plan) -> Cause {
    let claim = subject.claim;
    if claim.selected_node().as_ref() == Some(node) {
        plan.confirm(Check::Absent(Target::named(Kind::Node, Key::global(node.as_str()))));
        plan.push(Effect::annotate(claim.meta.unchanged(), json!({ names::SELECTED_NODE: null })));
        let message =
            format!("the chosen node {node} does not exist; asking the scheduler for another");
        plan.tell(&claim.meta, Reason::HandedBack, message);
    }
    give_up(
        subject,
        Cause::new(Reason::NodeDeleted, format!("the chosen node {node} does not exist")),
        plan,
    )
}

/// The claims that go to one node together.
pub(super) struct Placement<'a> {
    pub subject: &'a Subject<'a>,
    pub pod: Option<&'a Pod>,
    pub node: &'a Node,
    pub set: Vec<Request<'a>>,
}

impl<'a> Placement<'a> {
    /// The members' PoolVolumes on the node.
    pub fn reserved(&self) -> impl Iterator<Item = &'a Volume> {
        let volumes =
            self.set.iter().filter_map(|r| self.subject.world.volume(&r.claim.volume_name()));
        volumes.filter(|volume| volume.spec.node == self.node.name)
    }

    /// Gets every member a Ready volume. `None` once they all have one.
    fn reserve(&self, plan: &mut Plan) -> Option<Cause> {
        let Subject { world, now, .. } = *self.subject;
        let node = &self.node.name;
        let working =
            Cause::new(Reason::Provisioning, format!("the agent on {node} is making the volume"));
        let underway = |r: &Request| world.promises().contains_key(&r.claim.volume_name());
        let elsewhere = |r: &Request| {
            world.volume(&r.claim.volume_name()).is_some_and(|volume| volume.spec.node != *node)
        };
        if self.set.iter().any(|member| underway(member) || elsewhere(member)) {
            plan.reached(after(now, Duration::from_secs(1)), now);
            return Some(working);
        }
        if let Some(fault) =
            self.reserved().find_map(|volume| volume.status.as_ref()?.fault.as_ref())
        {
            return Some(refuse::after_agent_refusal(self, fault, plan));
        }
        let missing: Vec<&Request> =
            self.set.iter().filter(|r| world.volume(&r.claim.volume_name()).is_none()).collect();
        if !missing.is_empty() {
            return Some(self.create(&missing, plan).unwrap_or(working));
        }
        let oldest =
            self.reserved().filter(|v| !v.in_phase(Phase::Ready)).map(|v| v.created).min()?;
        Some(match plan.reached(after(oldest, AGENT_PATIENCE), now) {
            true => refuse::after_silence(self, plan),
            false => working,
        })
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

    fn publish(&self, request: &Request, plan: &mut Plan) -> Cause {
        let Subject { claim, volume, now, .. } = *self.subject;
        let annotated =
            claim.selected_node().is_some() || self.pod.is_some_and(|p| p.node.is_some());
        if let Some(volume) =
            volume.filter(|v| matches!(v.spec.intent, Intent::Create | Intent::Keep))
            && (annotated || plan.reached(after(volume.created, SCHEDULER_PATIENCE), now))
        {
            if volume.spec.intent == Intent::Keep {
                // Its PV was removed before Kubernetes had bound the claim.
                plan.confirm(Check::Present(claim.meta.unchanged()));
            }
            let (name, record) = (volume.meta.name(), &volume.spec.volume);
            let pv =
                objects::persistent_volume(name, &self.node.name, record, request.reclaim_policy());
            plan.push(Effect::create(Kind::Pv, &pv));
        }
        Cause::new(Reason::Provisioning, format!("the volume is ready on {}", self.node.name))
    }
}
