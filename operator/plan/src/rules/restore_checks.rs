//! What stands in the way of giving a candidate's data to a claim.

use super::restorable::Candidate;
use crate::model::{Claim, Pv, VolumeCopy, VolumeName, World, overlap};

/// Fails unless the claim is free to be bound to `volume`.
pub(crate) fn check_claim(claim: &Claim, volume: &VolumeName) -> Result<(), String> {
    let key = &claim.meta.key;
    if let Some(other) = claim.volume.as_ref().filter(|other| *other != volume) {
        Err(format!(
            "claim {key} has another volume, {other}; delete it first, or run `kubectl localpool restore {volume} --claim NEW-NAME`"
        ))
    } else if claim.meta.terminating {
        Err(format!("claim {key} is being deleted; wait until it has gone"))
    } else {
        Ok(())
    }
}

/// Fails if the candidate's directory or name is in use, or its PV names data that may be newer.
pub(crate) fn check_no_rival(world: &World, candidate: &Candidate) -> Result<(), String> {
    let (name, place) = (&candidate.name, candidate.place());
    let copy = world.copy(name);
    if let Some(other) =
        world.copy_over(&candidate.node, name, &candidate.record).filter(|_| copy.is_none())
    {
        return Err(other.describe_overlap(name));
    }
    let Some(pv) = world.pv(&name.volume()) else { return Ok(()) };
    if pv.ours.is_none() {
        Err(format!("another provisioner has a PV named {name}"))
    } else if let Some(original) = copy.filter(|copy| world.is_intact(copy) && !candidate.is_at(pv))
    {
        Err(format!(
            "PV {name} has its data at {}:{}, and what is at {place} is a second copy; `kubectl localpool purge {name} --from {place}` erases only the copy",
            original.spec.node, original.spec.volume.path
        ))
    } else if let Some(why) = reason_to_stay(world, candidate, pv) {
        Err(format!("PV {name} is not pointed at the copy at {place}, since {why}"))
    } else {
        Ok(())
    }
}

/// A sign that the data which the PV names is not gone, and newer than a copy elsewhere.
fn reason_to_stay(world: &World, candidate: &Candidate, pv: &Pv) -> Option<String> {
    candidate.other_place(pv)?;
    if let Some(fault) = world.copy(&candidate.name).and_then(VolumeCopy::mendable_fault) {
        return Some(format!("its own data is not gone: {}", fault.message));
    }
    let is_alive = |node| world.node(node).is_some_and(|node| node.not_ready_since.is_none());
    let claim = pv.claim_key();
    let mut pods = world.pods_naming(&claim);
    let user =
        pods.find(|it| it.started && !it.finished && it.node.as_ref().is_some_and(is_alive))?;
    Some(format!("pod {} may still be writing to the original; stop it first", user.meta.name()))
}

/// Whether another volume is known to have the directory. The agent has the last word.
pub(crate) fn is_taken(world: &World, candidate: &Candidate) -> bool {
    let own = candidate.record.location();
    let mut others = world.copies_on(&candidate.node).filter(|it| it.name != candidate.name);
    others.any(|other| overlap(&own, &other.spec.volume.location()))
}
