//! What stands in the way of giving a candidate's data to a claim.

use localpool_api::{Phase, Reason};

use super::{
    lineage::{check_not_switching, is_superseded},
    restorable::Candidate,
};
use crate::model::{Binding, Claim, Pod, Pv, Stage, VolumeCopy, VolumeName, World, overlap};

/// Fails unless the claim is free to be bound to `volume`.
pub(crate) fn check_claim(claim: &Claim, volume: &VolumeName) -> Result<(), String> {
    let key = &claim.meta.key;
    if let Some(other) = claim.volume.as_ref().filter(|other| *other != volume) {
        Err(match claim.binding {
            Binding::Pending => format!(
                "claim {key} waits for another volume, {other}, and holds no data; delete the \
                 claim, and run this again"
            ),
            _ => format!(
                "claim {key} has another volume by now, {other}. To give it its earlier data and \
                 put {other} in the trash, run `kubectl localpool restore {volume} --replace`. To \
                 keep both, run `kubectl localpool restore {volume} --claim NEW-NAME`"
            ),
        })
    } else if claim.meta.terminating {
        Err(format!("claim {key} is being deleted; wait until it has gone"))
    } else {
        Ok(())
    }
}

/// Fails if the candidate's directory or name is in use, or its PV names data that may be newer.
pub(crate) fn check_no_rival(world: &World, candidate: &Candidate) -> Result<(), String> {
    let (name, place) = (&candidate.name, candidate.place());
    let (copy, volume) = (world.copy(name), name.volume());
    check_not_switching(world, &volume)?;
    if let Some(other) =
        world.copy_over(&candidate.node, name, &candidate.record).filter(|_| copy.is_none())
    {
        return Err(other.describe_overlap(name));
    }
    let pv = world.pv(&volume);
    if pv.is_some_and(|pv| pv.ours.is_none()) {
        return Err(format!("another provisioner has a PV named {volume}"));
    }
    check_others_are_lost(world, candidate)?;
    if let Some(pv) = pv
        && let Some(original) = copy.filter(|it| world.is_intact(it) && pv.copy == *name)
        && !candidate.is_at(pv)
    {
        return Err(format!(
            "PV {volume} has its data at {}:{}, and what is at {place} is a second copy; `kubectl localpool purge {name} --from {place}` erases only the copy",
            original.spec.node, original.spec.volume.path
        ));
    }
    match reason_to_stay(world, candidate, pv) {
        Some(why) => Err(format!("PV {volume} is not pointed at the copy at {place}, since {why}")),
        None => Ok(()),
    }
}

/// Fails unless each copy with another epoch that is in use is known to be out of reach.
pub(crate) fn check_others_are_lost(world: &World, candidate: &Candidate) -> Result<(), String> {
    let (name, volume) = (&candidate.name, candidate.name.volume());
    let refusal =
        |why: String| Err(format!("{name} at {} is not restored, since {why}", candidate.place()));
    let pv = world.pv(&volume).filter(|pv| pv.copy != *name);
    if let Some((pv, ours)) = pv.and_then(|pv| Some((pv, pv.ours.as_deref()?)))
        && world.copy(&pv.copy).is_none()
        && world.is_node_ready(&ours.node)
    {
        return refusal(format!(
            "PV {volume} names copy {}, of which nothing is known yet; check that the controller \
             is running, and run restore again",
            pv.copy
        ));
    }
    let in_use = world.copies_of(&volume).filter(|other| {
        let is_named = pv.is_some_and(|pv| pv.copy == other.name);
        other.name != *name && (is_named || other.stage() != Stage::Filling)
    });
    for other in in_use.filter(|it| world.is_node_ready(&it.spec.node) && !is_superseded(it)) {
        let there = format!("{}:{}", other.spec.node, other.spec.volume.path);
        let is_lost = other.why_unavailable().is_some_and(|it| it.reason != Reason::Switching);
        if let Some(fault) = other.mendable_fault() {
            return refusal(format!("the data at {there} is not gone: {}", fault.message));
        } else if other.is_mountable() {
            return refusal(format!("volume {volume} is intact at {there}"));
        } else if !is_lost && !other.in_phase(Phase::Done) {
            return refusal(format!(
                "the agent has not said yet whether volume {volume} is intact at {there}; check \
                 that it is running, and run restore again"
            ));
        }
    }
    Ok(())
}

/// A sign that the data which the claim has used is not gone, and newer than the candidate's.
fn reason_to_stay(world: &World, candidate: &Candidate, pv: Option<&Pv>) -> Option<String> {
    let volume = candidate.name.volume();
    let is_elsewhere = match pv {
        Some(pv) => candidate.other_place(pv).is_some(),
        None => world.active_copy(&volume).is_some_and(|it| it.name != candidate.name),
    };
    if !is_elsewhere && !candidate.superseded {
        return None;
    }
    if let Some(fault) = world.copy(&candidate.name).and_then(VolumeCopy::mendable_fault) {
        return Some(format!("its own data is not gone: {}", fault.message));
    }
    let claim = match pv {
        Some(pv) => pv.claim_key(),
        None => {
            let mut claims = world.claims();
            claims.find(|claim| claim.volume.as_ref() == Some(&volume))?.meta.key.clone()
        }
    };
    let started = |pod: &&Pod| pod.started && !pod.finished;
    world.pods_naming(&claim).filter(started).find_map(|pod| {
        let (name, node) = (pod.meta.name(), world.node(pod.node.as_ref()?)?);
        match node.not_ready_since {
            None => Some(format!("pod {name} may still be writing to the original; stop it first")),
            // A node that is only cut off goes on writing to the copy that is given up.
            Some(_) => candidate.superseded.then(|| {
                format!(
                    "pod {name} may still be writing on {}, which is NotReady; once you know that \
                     the node is powered off, run `kubectl delete pod -n {} {name} --force`",
                    node.name, claim.namespace
                )
            }),
        }
    })
}

/// Whether another volume is known to have the directory. The agent has the last word.
pub(crate) fn is_taken(world: &World, candidate: &Candidate) -> bool {
    let own = candidate.record.location();
    let mut others = world.copies_on(&candidate.node).filter(|it| it.name != candidate.name);
    others.any(|other| overlap(&own, &other.spec.volume.location()))
}
