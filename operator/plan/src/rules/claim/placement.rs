//! Places the claims of one pod on the chosen node: all of them, or none.

use std::time::Duration;

use localpool_api::{
    Backend, Bytes, Cause, Incoming, NodeName, Phase, Reason, ReclaimPolicy, names,
};

use super::{earlier_data, facts::ClaimFacts};
use crate::{
    model::{Node, Pod, Timestamp, VolumeCopy, World, after, first_few},
    rules::{data_source::is_about_the_data, fit, ledger::Place, offer, request::Request, trash},
};

/// After this often the scheduler's choice stands, in case it knows better than [`fit`].
const HAND_BACK_LIMIT: u32 = 3;
/// How long an agent gets for its first report, and from one new volume to the next.
const AGENT_PATIENCE: Duration = Duration::from_secs(30);
/// Binding a claim that the scheduler is about to annotate would make its write conflict. Waiting
/// for ever is a deadlock: on a second try the scheduler finds the claim's room taken, by the claim.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(3);

/// The claims that go to one node together.
pub(crate) struct Placement<'a> {
    pub pod: Option<&'a Pod>,
    pub node: &'a Node,
    pub requests: Vec<Request<'a>>,
}

/// The next step for a pending claim.
pub(crate) enum Provisioning<'a> {
    /// Somebody else is at work: the agent, the scheduler, or Kubernetes' binder.
    Wait,
    /// The claim cannot be served as things are, so what is reserved for it is given up.
    GiveUp,
    /// The choice of node is no node's name.
    InvalidChoice,
    NodeIsGone(NodeName),
    /// The node does not suit the pod. Holds how often the choice will then have been handed back.
    PodDoesNotFit(Placement<'a>, u32),
    /// The node has no room, slot or path for the claims. The cause follows the node's name.
    NoPlace(Placement<'a>, Cause),
    /// Each request that has no copy yet, with the path that it is to have.
    Create(Placement<'a>, Vec<(Request<'a>, Place<'a>)>),
    /// The agent has refused this copy, for a cause that follows the node's name.
    AgentRefused(Placement<'a>, &'a VolumeCopy, Cause),
    AgentIsSilent(Placement<'a>, Cause),
    /// What the copy may do to its source has changed.
    UpdateIncoming(&'a VolumeCopy, Incoming),
    /// A quota or policy refuses the claim at the size of its source.
    RiseDenied(Bytes),
    WritePv(&'a VolumeCopy, ReclaimPolicy),
    /// The copy's PV went before the claim was bound to it.
    WritePvAgain(&'a VolumeCopy, ReclaimPolicy),
}

impl<'a> Placement<'a> {
    pub(super) fn assess(
        self,
        facts: &ClaimFacts<'a>,
        policy: ReclaimPolicy,
    ) -> (Cause, Provisioning<'a>) {
        let ClaimFacts { world, clock, .. } = *facts;
        let (node, working) = (&self.node.name, self.while_agent_works(facts));
        let is_in_flight = |request: &Request| {
            let name = world.active_copy_name(&request.claim.volume_name());
            world.promises().contains_key(&name)
                || world.copy(&name).is_some_and(|copy| copy.spec.node != *node)
        };
        if self.requests.iter().any(is_in_flight) {
            clock.look_again_in(Duration::from_secs(1));
            return (working, Provisioning::Wait);
        }
        let copies: Vec<&VolumeCopy> =
            self.requests.iter().filter_map(|it| copy_for(world, it)).collect();
        if let Some((copy, fault)) = copies.iter().find_map(|copy| Some((*copy, refusal_of(copy)?)))
        {
            let cause = Cause::new(fault.reason, format!("refused the volume: {}", fault.message));
            return (self.explain(world, &cause), Provisioning::AgentRefused(self, copy, cause));
        }
        if copies.len() < self.requests.len() {
            return self.choose_paths(facts);
        }
        let is_filling = |copy: &&&VolumeCopy| {
            copy.is_filled_for_itself() && copy.status.is_some() && !copy.is_complete()
        };
        if let Some(slow) = copies.iter().find(is_filling) {
            let message = format!(
                "the pod's claim {} is being copied, and its claims are bound together",
                slow.claim_key()
            );
            return (Cause::new(Reason::Copying, message), Provisioning::Wait);
        }
        let unready =
            copies.iter().filter(|copy| !copy.in_phase(Phase::Ready) && copy.instant().is_none());
        match unready.map(|copy| copy.created).min() {
            None => self.when_ready(facts, policy),
            Some(asked)
                if clock.reached(after(asked, AGENT_PATIENCE))
                    && clock.reached(after(self.last_progress(world, asked), AGENT_PATIENCE)) =>
            {
                let message = "has a localpool agent that does not answer; read its log";
                let cause = Cause::new(Reason::AgentUnavailable, message);
                (self.explain(world, &cause), Provisioning::AgentIsSilent(self, cause))
            }
            Some(_) => (working, Provisioning::Wait),
        }
    }

    /// A refusal stands while the volume is tried again, or the verdict would flicker with each try.
    fn while_agent_works(&self, facts: &ClaimFacts) -> Cause {
        let refusal = facts.world.agent_refusal(&facts.claim.meta.key);
        if let Some(refusal) = refusal.filter(|refusal| refusal.node == self.node.name) {
            return self.explain(facts.world, &refusal.cause);
        }
        let message = format!("the agent on {} is making the volume", self.node.name);
        Cause::new(Reason::Provisioning, message)
    }

    /// When the agent last finished a volume of the burst that was `asked` for, as its PV's age tells.
    /// Much later volumes do not count, or a busy node would hide one that is stuck for ever.
    fn last_progress(&self, world: &World, asked: Timestamp) -> Timestamp {
        let end_of_burst = after(asked, AGENT_PATIENCE);
        let burst = world.copies_on(&self.node.name).filter(|it| it.created <= end_of_burst);
        let pvs = burst.filter_map(|copy| world.pv(&copy.name.volume()));
        pvs.map(|pv| pv.created).fold(asked, Timestamp::max)
    }

    fn choose_paths(self, facts: &ClaimFacts<'a>) -> (Cause, Provisioning<'a>) {
        let ClaimFacts { world, clock, .. } = *facts;
        let missing: Vec<&Request> =
            self.requests.iter().filter(|it| copy_for(world, it).is_none()).collect();
        if missing.len() == self.requests.len()
            && let Some((cause, count)) = self.why_pod_does_not_fit(world)
        {
            return (cause, Provisioning::PodDoesNotFit(self, count));
        }
        // An agent that has not reported may know of an orphan that holds this claim's name.
        let mut unreported = world.unreported_pool_nodes().filter(|it| !it.spec.paths.is_empty());
        if let Some(awaited) =
            unreported.find(|it| !clock.reached(after(it.created, AGENT_PATIENCE)))
        {
            let message = format!("the agent on {} has yet to report", awaited.meta.name());
            return (Cause::new(Reason::Provisioning, message), Provisioning::Wait);
        }
        match offer::places(world, self.node, &missing, clock.now) {
            Ok(places) => {
                let places = missing.into_iter().cloned().zip(places).collect();
                (self.while_agent_works(facts), Provisioning::Create(self, places))
            }
            Err(cause) => (self.explain(world, &cause), Provisioning::NoPlace(self, cause)),
        }
    }

    /// A choice that was made for an earlier pod, or by hand, may not suit this one.
    fn why_pod_does_not_fit(&self, world: &World) -> Option<(Cause, u32)> {
        let pod = self.pod.filter(|pod| pod.node.is_none())?;
        let count = self.requests.iter().map(|it| it.claim.count(names::HANDED_BACK)).max()?;
        let obstacle = fit::obstacle(world, pod, self.node)
            .or_else(|| fit::distant_volume(world, pod.claim_keys(), self.node))
            .filter(|_| count < HAND_BACK_LIMIT)?;
        let message = format!("{} {}", self.node.name, obstacle.message);
        Some((Cause::new(obstacle.reason, message), count + 1))
    }

    /// Every claim's copy is ready, so this claim's PV can be written.
    fn when_ready(
        &self,
        facts: &ClaimFacts<'a>,
        policy: ReclaimPolicy,
    ) -> (Cause, Provisioning<'a>) {
        let scheduler_is_done =
            facts.claim.selected_node().is_some() || self.pod.is_some_and(|pod| pod.node.is_some());
        let copy = facts.copy.filter(|copy| {
            copy.is_new()
                && (scheduler_is_done
                    || facts.clock.reached(after(copy.created, SCHEDULER_PATIENCE)))
        });
        let message = format!("the volume is ready on {}", self.node.name);
        let next = copy.map_or(Provisioning::Wait, |copy| Provisioning::WritePv(copy, policy));
        (Cause::new(Reason::Provisioning, message), next)
    }

    /// Whether another node could take the pod and its claims, and nothing ties them to this one.
    pub fn could_move(&self, world: &World, now: Timestamp) -> bool {
        let requests: Vec<&Request> = self.requests.iter().collect();
        self.pod.is_some_and(|pod| {
            let claims = pod.claim_keys().filter_map(|key| world.claim(&key));
            let mut volumes = claims.filter_map(|it| world.pv(&it.volume_name())?.ours.as_ref());
            let is_tied = pod.node.is_some() || volumes.any(|it| it.node == self.node.name);
            !is_tied && offer::fits_elsewhere(world, pod, &requests, &self.node.name, now)
        })
    }

    fn explain(&self, world: &World, cause: &Cause) -> Cause {
        let requests: Vec<&Request> = self.requests.iter().collect();
        explain_refusal(world, &requests, cause.reason, &[(&self.node.name, cause)])
    }
}

/// Why the agent will not make this copy, though it may make one elsewhere.
fn refusal_of(copy: &VolumeCopy) -> Option<&Cause> {
    // A copy that is being filled outlasts a fault that passes.
    let is_final = |fault: &&Cause| copy.in_phase(Phase::Refused) && !is_about_the_data(fault);
    copy.fault().filter(|fault| !copy.is_filled_for_itself() || is_final(fault))
}

fn copy_for<'a>(world: &'a World, request: &Request) -> Option<&'a VolumeCopy> {
    world.active_copy(&request.claim.volume_name())
}

pub(crate) fn describe_need(requests: &[&Request]) -> String {
    let total: Bytes = requests.iter().map(|request| request.room).sum();
    match requests {
        [only] => format!("claim {} needs {total}", only.claim.meta.key),
        _ => {
            let each = requests.iter().map(|r| format!("{} {}", r.claim.meta.name(), r.room));
            format!(
                "the pod's claims need {total} on one node ({})",
                each.collect::<Vec<_>>().join(", ")
            )
        }
    }
}

/// A message with what the claims need, what the nodes have, and the fix.
pub(super) fn explain_refusal(
    world: &World,
    requests: &[&Request],
    reason: Reason,
    refusals: &[(&NodeName, &Cause)],
) -> Cause {
    let fix = match (reason, requests.first()) {
        (Reason::NoRoom, Some(Request { pool, .. })) => {
            // An Image takes all of its space at once.
            let fix = match pool.spec.backend {
                Backend::Image => "free some room, add a path, or lower the request",
                _ => {
                    "free some room, add a path, lower the request, or raise the pool's \
                     overcommitPercent"
                }
            };
            let nodes = refusals.iter().map(|(node, _)| *node);
            let has_grown = |it: &&&Request| it.claim.annotation(names::GROWN_TO).is_some();
            let grown = requests.iter().find(has_grown).map(|it| {
                format!(
                    ". Claim {} starts at the size that its earlier volume had grown to; remove its \
                     annotation {} to start at its request",
                    it.claim.meta.key,
                    names::GROWN_TO
                )
            });
            let trash = trash::advice(world, pool.meta.name(), nodes);
            format!("; {fix}{}{trash}", grown.unwrap_or_default())
        }
        (Reason::NoSlot, _) => {
            "; raise volumeLimit, or delete a claim, which loses its data".into()
        }
        (Reason::NoPath, _) => "; add a path with a NodePathConfig, or mend the ones named".into(),
        (Reason::ProvisioningFailed, _) => {
            let advice =
                |it: &&Request| earlier_data::advice_if_in_the_way(world, it.claim, &it.directory);
            requests.iter().find_map(advice).map(|it| format!(". {it}")).unwrap_or_default()
        }
        _ => String::new(),
    };
    let nodes = first_few(refusals.iter().map(|(node, cause)| format!("{node} {}", cause.message)));
    Cause::new(reason, format!("{}: {nodes}{fix}", describe_need(requests)))
}
