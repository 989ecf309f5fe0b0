//! The states of recreating a claim's pods, when its filesystem cannot grow under them.
//!
//! They follow from the pods and from the claim's [`Restart`] annotation. `docs/architecture.md`
//! lists them.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Cause, ClaimState, Reason, names};

use super::{
    eviction::{may_delete, may_evict},
    facts::ClaimFacts,
    other_drivers::{Driver, TRY_LIMIT},
};
use crate::model::{Owner, Pod, Restart, Timestamp, VolumeCopy, after};

/// How long a try has to finish the resize, beyond the pods' grace period.
const TRY_TIME: Duration = Duration::from_secs(180);
/// After a try that failed, the pods get to run at the old size for this long.
const REST: Duration = Duration::from_secs(300);
const LONGEST_GRACE: Duration = Duration::from_secs(3600);

pub(crate) enum PodRestart<'a> {
    /// The filesystem may yet grow by itself, or no pod has it mounted.
    Waiting,
    /// The pool's policy, a disruption budget or the state of the node forbids evicting the pods.
    Forbidden,
    /// One of these pods would not go, or could not be created again.
    Irreplaceable(Vec<&'a Pod>),
    /// Another claim of the same workload goes first.
    Queued,
    /// A try can begin, for these pods and with this annotation.
    Starting(Vec<&'a Pod>, Restart),
    /// A try is under way. `pods` are those of the old ones that are still there.
    Evicting { pods: Vec<&'a Pod>, deadline: Timestamp },
    /// A try is under way, and evicting has become forbidden.
    Paused,
    /// A try is under way, and one of these pods has turned out to be irreplaceable.
    CalledOff(Vec<&'a Pod>),
    /// The last try has failed, and the pods run at the old size for a while.
    Resting,
    /// Every try has failed.
    Exhausted,
}

impl PodRestart<'_> {
    pub fn is_try_under_way(&self) -> bool {
        matches!(self, Self::Evicting { .. } | Self::Paused | Self::CalledOff(_))
    }
}

pub(super) fn assess<'a>(facts: &ClaimFacts<'a>, driver: Driver) -> (Cause, PodRestart<'a>) {
    let clock = facts.clock;
    let mut pods = facts.pods.clone();
    pods.retain(|pod| pod.node.is_some() && !pod.meta.terminating);
    if let Some(restart) = facts.restart()
        && !restart.pods.is_empty()
        && !clock.reached(restart.deadline.0)
    {
        pods.retain(|pod| restart.pods.contains(&pod.meta.uid));
        return during_a_try(facts, pods, restart.deadline.0);
    }
    let (is_stuck, patience) = match driver {
        Driver::Localpool => (facts.copy.is_some_and(VolumeCopy::needs_unmount), Duration::ZERO),
        // From when this state began: a pod that has just arrived deserves the whole wait too.
        Driver::Other { patience } => {
            (facts.has_been(ClaimState::FsResizePending, patience), patience)
        }
    };
    if !is_stuck || pods.is_empty() {
        let message = format!(
            "the storage has grown to {}, but the filesystem has not grown yet",
            facts.size_of_storage()
        );
        return (Cause::new(Reason::WaitingForKubelet, message), PodRestart::Waiting);
    }
    before_a_try(facts, pods, patience)
}

fn during_a_try<'a>(
    facts: &ClaimFacts,
    pods: Vec<&'a Pod>,
    deadline: Timestamp,
) -> (Cause, PodRestart<'a>) {
    if let Err(cause) = may_delete(facts.world, &pods) {
        (cause, PodRestart::CalledOff(pods))
    } else if let Err(cause) = may_evict(facts, &pods) {
        (cause, PodRestart::Paused)
    } else {
        (recreating(), PodRestart::Evicting { pods, deadline })
    }
}

fn before_a_try<'a>(
    facts: &ClaimFacts,
    pods: Vec<&'a Pod>,
    patience: Duration,
) -> (Cause, PodRestart<'a>) {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let before = facts.restart();
    let tried = before.as_ref().map_or(0, |restart| restart.tries);
    if tried >= TRY_LIMIT {
        let message = format!(
            "{tried} tries to recreate its pods did not finish the resize; stop all pods that use the claim, or remove the annotation {} to try again",
            names::RESTART
        );
        return (Cause::new(Reason::TriesExhausted, message), PodRestart::Exhausted);
    }
    if let Err(cause) = may_evict(facts, &pods) {
        return (cause, PodRestart::Forbidden);
    }
    if let Err(cause) = may_delete(world, &pods) {
        return (cause, PodRestart::Irreplaceable(pods));
    }
    if let Some(failed) = before.filter(|restart| !restart.pods.is_empty())
        && !clock.reached(after(failed.deadline.0, REST))
    {
        return (failed_try(&failed, &pods), PodRestart::Resting);
    }
    let workloads: BTreeSet<&String> = (pods.iter())
        .filter_map(|pod| if let Owner::Controller(uid) = &pod.owner { Some(uid) } else { None })
        .collect();
    for workload in workloads.iter().map(|uid| claim.meta.key.sibling(uid)) {
        if let Some(other) = world.turn_holders(&workload).find(|it| **it != claim.meta.key) {
            let message = format!(
                "claim {other} of the same workload goes first, until its pods are Ready again"
            );
            return (Cause::new(Reason::WaitingForTurn, message), PodRestart::Queued);
        }
    }
    let restart = Restart {
        size: facts.wanted_size(),
        tries: tried + 1,
        deadline: Time(try_deadline(facts, patience)),
        pods: pods.iter().map(|pod| pod.meta.uid.clone()).collect(),
        workloads: workloads.into_iter().cloned().collect(),
    };
    (recreating(), PodRestart::Starting(pods, restart))
}

/// Why the last try has failed. A budget or a webhook may have kept one of its pods from going.
fn failed_try(failed: &Restart, pods: &[&Pod]) -> Cause {
    let tried = failed.tries;
    let message = match pods.iter().find(|pod| failed.pods.contains(&pod.meta.uid)) {
        Some(pod) => format!(
            "try {tried} of {TRY_LIMIT} to finish the resize ended before pod {} could be evicted; the next begins at {}",
            pod.meta.name(),
            after(failed.deadline.0, REST)
        ),
        None => format!(
            "try {tried} of {TRY_LIMIT} did not finish the resize; something besides its pods may have the volume mounted"
        ),
    };
    Cause::new(Reason::GrowthFailed, message)
}

fn recreating() -> Cause {
    let message = "the filesystem cannot grow while mounted, so its pods are recreated";
    Cause::new(Reason::RecreatingPods, message)
}

/// When a try that begins now counts as failed. It is in whole seconds, as it is stored.
pub(crate) fn try_deadline(facts: &ClaimFacts, patience: Duration) -> Timestamp {
    let grace = facts.pods.iter().map(|pod| pod.grace).max().unwrap_or_default();
    let allowed = TRY_TIME.max(patience).saturating_add(grace.min(LONGEST_GRACE));
    let deadline = after(facts.clock.now, allowed);
    Timestamp::from_second(deadline.as_second()).unwrap_or(deadline)
}
