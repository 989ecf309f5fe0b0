//! When a replica that has lost its node may start again on empty volumes.
//!
//! A replica is a pod with all of its claims. They are released together, one replica of a workload at
//! a time, and only while another replica is Ready and so can give it its data back.

use std::time::Duration;

use localpool_api::{Cause, NodeName, Reason, names};

use super::{
    lineage::{check_not_switching, data_of},
    releasable::{check_finalizers, pods_holding},
    release_policy::{lost_node, release_after},
    selector,
};
use crate::model::{
    AdmissionRequest, Claim, Clock, Owner, Pod, Pv, Timestamp, World, admission_advice, after,
};

/// How long a released claim waits for its owner to make a pod. The workload may have been scaled down.
const POD_PATIENCE: Duration = Duration::from_secs(60);

/// A replica that may be released now.
pub struct Replica<'a> {
    pub node: &'a NodeName,
    /// The UID of its pod's owner.
    pub workload: &'a str,
    pub volumes: Vec<(&'a Claim, &'a Pv)>,
    /// A pod of the same owner that is Ready.
    pub survivor: &'a Pod,
}

/// The replica of the PV's claim, or why it waits. `None` unless the claim has lost its node, and
/// has asked to be released for that.
pub fn assess<'a>(
    world: &'a World,
    pv: &'a Pv,
    clock: &Clock,
) -> Option<Result<Replica<'a>, Cause>> {
    let (node, claim) = lost_node(world, pv).zip(world.claim_bound_to(pv))?;
    let lost_at = pv.node_lost_at.filter(|_| !claim.meta.terminating)?;
    let due = due_with_siblings(world, claim, lost_at)?;
    if !clock.reached(due) {
        let back =
            if world.node(node).is_some() { "loses its out-of-service taint" } else { "is back" };
        let message = format!(
            "unless {node} {back} by {due}, the claim is created again, empty, so that its pod can run elsewhere; to prevent that, annotate the claim with {}=false",
            names::RELEASE_AFTER
        );
        return Some(Err(Cause::new(Reason::ReleasePending, message)));
    }
    Some(replica(world, claim, node, lost_at, clock).map_err(|why| {
        let message =
            format!("{node} is lost, and the claim is not released by itself, since {why}");
        Cause::new(Reason::NotReleased, message)
    }))
}

/// When the last of the claims of its pod has waited for as long as it asks. The loss of the node may
/// be noted on their PVs a moment later, or not yet.
fn due_with_siblings(world: &World, claim: &Claim, lost_at: Timestamp) -> Option<Timestamp> {
    let siblings = lasting_pods(world, claim).into_iter().flat_map(Pod::claim_keys);
    let due = |claim: &Claim| {
        let pv = world.pv(&claim.volume_name()).filter(|pv| lost_node(world, pv).is_some())?;
        Some(after(
            pv.node_lost_at.unwrap_or(lost_at),
            release_after(world, claim).ok()??.duration(),
        ))
    };
    siblings.filter_map(|key| due(world.claim(&key)?)).chain([due(claim)?]).max()
}

fn replica<'a>(
    world: &'a World,
    claim: &Claim,
    node: &'a NodeName,
    lost_at: Timestamp,
    clock: &Clock,
) -> Result<Replica<'a>, String> {
    let (pod, workload) = only_pod(world, claim)?;
    let mut volumes = Vec::new();
    for claim in pod.claim_keys().filter_map(|key| world.claim(&key)) {
        let volume = volume_to_release(world, claim, node).map_err(|why| {
            format!("pod {} needs claim {}, and {why}", pod.meta.name(), claim.meta.name())
        })?;
        volumes.extend(volume.map(|pv| (claim, pv)));
    }
    let namespace = &claim.meta.key.namespace;
    let others = || {
        world.pods_in(namespace).filter(|it| it.owner == pod.owner && it.meta.uid != pod.meta.uid)
    };
    let survivor = survivor(world, others().filter(|it| is_serving(world, it)), lost_at)
        .map_err(|why| format!("{why}, so this may be the only copy of the data"))?;
    if let Some(lower) = others().find(|it| rank(it) < rank(pod) && has_lost_its_node(world, it)) {
        return Err(format!("pod {} has lost its node too, and goes first", lower.meta.name()));
    }
    let of_workload = |claim: &&Claim| world.pods_of(claim).iter().all(|it| it.owner == pod.owner);
    let mut released = world.claims_in(namespace).filter(|it| is_catching_up(world, it, clock));
    if let Some(other) = released.find(of_workload) {
        return Err(format!(
            "claim {} was released before it, and that pod is not Ready yet",
            other.meta.name()
        ));
    }
    Ok(Replica { node, workload, volumes, survivor })
}

/// One of the Ready pods that can be expected to have the data.
fn survivor<'a>(
    world: &World,
    ready: impl Iterator<Item = &'a Pod>,
    lost_at: Timestamp,
) -> Result<&'a Pod, String> {
    let mut objection = None;
    for pod in ready {
        let mut claims = pod.claim_keys().filter_map(|key| world.claim(&key));
        let Some(why) = claims.find_map(|claim| why_without_data(world, claim, lost_at)) else {
            return Ok(pod);
        };
        objection.get_or_insert(format!("pod {} is Ready, but {why}", pod.meta.name()));
    }
    Err(objection.unwrap_or("no other pod of its owner is Ready".into()))
}

fn why_without_data(world: &World, claim: &Claim, lost_at: Timestamp) -> Option<String> {
    let (name, volume) = (claim.meta.name(), claim.volume_name());
    let is_foreign = world.pv(&volume).is_some_and(|pv| pv.ours.is_none());
    if claim.is_ephemeral {
        None
    } else if claim.created > lost_at {
        Some(format!("its claim {name} is newer than the loss of the node"))
    } else if !is_foreign && !world.active_copy(&volume).is_some_and(|it| world.is_intact(it)) {
        Some(format!("the volume of its claim {name} is not intact"))
    } else {
        None
    }
}

/// The claim's pods, without those of Jobs, such as a backup's.
fn lasting_pods<'a>(world: &'a World, claim: &Claim) -> Vec<&'a Pod> {
    let mut pods = world.pods_of(claim);
    pods.retain(|pod| pod.owner != Owner::Job);
    pods
}

/// The one pod whose data the claim holds, and its owner.
fn only_pod<'a>(world: &'a World, claim: &Claim) -> Result<(&'a Pod, &'a str), String> {
    let pods = lasting_pods(world, claim);
    match pods.as_slice() {
        [] => Err("no pod of a replicated workload uses it".into()),
        [pod] => match &pod.owner {
            Owner::Controller(uid) => Ok((pod, uid)),
            _ => Err(format!("its pod {} has no owner, and so is no replica", pod.meta.name())),
        },
        [one, other, ..] => Err(format!(
            "pods {} and {} share it, so no other replica is known to have its data",
            one.meta.name(),
            other.meta.name()
        )),
    }
}

/// The PV that one of the replica's claims gives up. `None` if the claim can follow the pod as it is.
fn volume_to_release<'a>(
    world: &'a World,
    claim: &Claim,
    node: &NodeName,
) -> Result<Option<&'a Pv>, String> {
    let volume = claim.volume_name();
    check_not_switching(world, &volume)?;
    if claim.is_ephemeral || claim.volume.is_none() {
        return Ok(None);
    }
    let pv = world.pv(&volume).filter(|pv| pv.claim.uid == claim.meta.uid && !pv.meta.terminating);
    let pv =
        pv.filter(|_| !claim.meta.terminating).ok_or("that claim or its PV is being deleted")?;
    let Some((on, _)) = data_of(pv) else {
        let mut working = world.nodes().filter(|it| !it.is_out_of_service());
        let is_tied = pv
            .node_affinity
            .as_ref()
            .is_some_and(|to| !working.any(|it| selector::matches_node(to, it)));
        return if is_tied {
            Err("another driver has that volume on the lost node".into())
        } else {
            Ok(None)
        };
    };
    if on != node {
        return Err(format!("that claim's volume is on {on}"));
    }
    if lost_node(world, pv).is_none() {
        return Err(format!("that claim has no {}", names::RELEASE_AFTER));
    }
    if pv.node_lost_at.is_none() {
        return Err("the wait of that claim has yet to begin".into());
    }
    if pv.replaced_by.is_some() {
        return Err("`restore --replace` is at work on that claim".into());
    }
    only_pod(world, claim)?;
    check_finalizers(claim, pods_holding(world, claim))?;
    match world.denial(&claim.meta.uid, AdmissionRequest::Recreate) {
        Some(denial) => {
            Err(format!("it could not be created again; {}", admission_advice(&denial.message)))
        }
        None => Ok(Some(pv)),
    }
}

fn is_serving(world: &World, pod: &Pod) -> bool {
    pod.node.as_ref().and_then(|name| world.node(name)).is_some_and(|node| node.serves(pod))
}

/// The pod's ordinal, or else its name.
fn rank(pod: &Pod) -> (Option<u64>, &str) {
    let name = pod.meta.name();
    (name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok()), name)
}

fn has_lost_its_node(world: &World, pod: &Pod) -> bool {
    let claims = pod.claim_keys().filter_map(|key| world.claim(&key));
    claims
        .filter_map(|claim| world.pv(&claim.volume_name()))
        .any(|pv| lost_node(world, pv).is_some())
}

/// Whether the claim was released by itself, and its pod has not been Ready since. One that has lost
/// its new node too does not count.
pub(crate) fn is_catching_up(world: &World, claim: &Claim, clock: &Clock) -> bool {
    let Some(released) = claim.annotation(names::RELEASED_AT) else { return false };
    if world.pv(&claim.volume_name()).is_some_and(|pv| lost_node(world, pv).is_some()) {
        return false;
    }
    let pods = lasting_pods(world, claim);
    match pods.is_empty() {
        true => released.parse().is_ok_and(|time| !clock.reached(after(time, POD_PATIENCE))),
        false => !pods.iter().any(|pod| is_serving(world, pod)),
    }
}
