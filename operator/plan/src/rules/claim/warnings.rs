//! What a claim's owner should know, though it does not change the claim's state.

use localpool_api::{Cause, Reason, VolumeType};

use super::{
    assess::{Assessment, assess},
    earlier_data,
    facts::ClaimFacts,
    other_drivers,
};
use crate::{
    model::{Binding, Claim, Clock, Kind, Timestamp, World, convert_command},
    rules::{
        annotations, growth_policy::why_not_followed, release_policy::release_after, replica,
        volume_type,
    },
};

/// The controller writes each as an event, and `why` prints them.
pub fn warnings(world: &World, claim: &Claim, now: Timestamp) -> Vec<Cause> {
    let clock = Clock::at(now);
    let facts = ClaimFacts::gather(world, claim, &clock);
    warnings_of(&facts, assess(&facts).as_ref())
}

/// Why the claim's volume no longer grows by itself, if it is meant to.
pub fn growth_stop(world: &World, claim: &Claim, now: Timestamp) -> Option<Cause> {
    world.active_copy(&claim.volume_name())?.spec.growth_threshold?;
    assess(&ClaimFacts::gather(world, claim, &Clock::at(now)))?.growth_stop().cloned()
}

pub(crate) fn warnings_of(facts: &ClaimFacts, assessment: Option<&Assessment>) -> Vec<Cause> {
    let claim = facts.claim;
    let mut all = annotations::ignored(Kind::Claim, claim.annotations.iter().map(|(key, _)| key));
    all.extend(other_drivers::driver(facts).err());
    if facts.is_ours() && facts.decoding_error().is_none() {
        all.extend(facts.class.into_iter().flat_map(annotations::owner_patterns));
        all.extend(other_type(facts));
        all.extend(ignored_fs_group(facts));
        all.extend(earlier_data::warning(facts));
        all.extend(shared_on_one_node(facts));
        all.extend(release_after(facts.world, claim).err());
        // A release that has begun tells on the PV if it is held up or called off.
        let waiting = facts.pv.filter(|pv| pv.releasing.is_none());
        all.extend(waiting.and_then(|pv| replica::assess(facts.world, pv, facts.clock)?.err()));
        all.extend(assessment.and_then(Assessment::growth_stop).cloned());
        all.extend(facts.copy.and_then(|it| why_not_followed(facts.world, claim, &it.spec.volume)));
    }
    all
}

/// A volume type annotation that was added or edited too late: only a move changes a PV's type.
fn other_type(facts: &ClaimFacts) -> Option<Cause> {
    let claim = facts.claim;
    let record = &facts.pv.filter(|_| claim.binding == Binding::Bound)?.ours.as_ref()?.record;
    let asked = match volume_type::asked_by_claim(claim) {
        Ok(asked) => asked.filter(|asked| *asked != record.volume_type)?,
        Err(cause) => return Some(cause),
    };
    let message = format!(
        "the claim asks for a {asked} volume, and its PV {} is {}, as the {} chose; {} converts \
         it, or remove the annotation",
        claim.volume_name(),
        record.volume_type,
        record.volume_type_from,
        convert_command(&claim.meta.key, asked),
    );
    Some(Cause::new(Reason::VolumeTypeMismatch, message))
}

/// Only where it matters, which is when the group cannot write to the volume's root as it is.
fn ignored_fs_group(facts: &ClaimFacts) -> Option<Cause> {
    let record = &facts.copy?.spec.volume;
    let mode = record.access.mode.0;
    let may_write = |group: &u32| {
        mode & 0o007 == 0o007 || (mode & 0o070 == 0o070 && record.access.gid.unwrap_or(0) == *group)
    };
    let mut groups = facts.pods.iter().filter_map(|pod| pod.fs_group);
    let group =
        groups.find(|group| record.volume_type == VolumeType::HostPath && !may_write(group))?;
    let message = format!(
        "a pod has fsGroup {group}, which Kubernetes ignores on hostPath volumes. This one was \
         made with mode {mode:04o}, so the pod may get \"Permission denied\"; convert it with {}",
        convert_command(&facts.claim.meta.key, VolumeType::Csi)
    );
    Some(Cause::new(Reason::FsGroupIgnored, message))
}

/// A claim whose pods all wait is stranded. This is for one that runs some of them.
fn shared_on_one_node(facts: &ClaimFacts) -> Option<Cause> {
    let copy = facts.copy.filter(|_| facts.claim.is_read_write_many())?;
    facts.pods.iter().find(|pod| pod.started && !pod.meta.terminating)?;
    let waiting =
        facts.pods.iter().find(|pod| pod.node.is_none() && pod.unschedulable.is_some())?;
    let message = format!(
        "pod {} cannot be scheduled. The claim is ReadWriteMany, but its volume is on {node}, so all \
         of its pods must run there; remove any anti-affinity or spread rule between them, and see \
         that {node} has room for them",
        waiting.meta.name(),
        node = copy.spec.node
    );
    Some(Cause::new(Reason::SharedOnOneNode, message))
}
