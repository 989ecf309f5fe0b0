//! `restore`: gives data on a disk its PV and claim again.
//!
//! The claim names the volume before the PV exists, so that nobody makes it an empty one meanwhile.
//! The agent holds the directory before the PV exists, so that the PV never names another's data.

mod candidate;

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use localpool_api::{
    Intent, Phase, PoolVolume, PoolVolumeSpec, Reason, ReclaimPolicy, VolumeRecord, names,
};
use localpool_plan::{
    World,
    agent::LISTED_STRAYS,
    objects, overlap,
    request::default_directory,
    view::{Binding, Claim, Key, Pv, Volume},
};
use serde_json::{from_value, json};

use self::candidate::{Candidate, candidates, choose, only};
use super::{
    agent::check_agent_version,
    await_bound,
    replace_pv::{
        carry_over, check_can_create, check_finalizers, hold_directory, remove_pv, saved_pv,
    },
    retain,
};
use crate::{
    cli::Restore,
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    output::note,
};

struct Restoration<'a> {
    /// With the claim and the directory that it is to have.
    candidate: Candidate<'a>,
    claim: Option<&'a Claim>,
    /// A PV of this name that has no claim, or points to where the data no longer is.
    pv: Option<&'a Pv>,
    /// The agent is serving the volume, and has not been asked to erase it.
    is_kept: bool,
}

impl Restoration<'_> {
    /// The PV, if it only needs to be bound again.
    fn usable_pv(&self) -> Option<&Pv> {
        let candidate = &self.candidate;
        let is_settled = |pv: &&Pv| self.is_kept && !pv.is_deletable() && !pv.meta.terminating;
        self.pv.filter(is_settled).filter(|pv| candidate.is_at(pv) && !candidate.in_trash)
    }
}

impl Task for Restoration<'_> {
    fn subject(&self) -> String {
        format!("claim {}", self.candidate.claim_key())
    }

    fn describe(&self) -> String {
        let Candidate { node, record, .. } = &self.candidate;
        let (subject, location) = (self.subject(), record.location());
        let abandoned = self.pv.and_then(|pv| other_place(&self.candidate, pv)).map(|place| {
            format!(" Whatever was written at {place} since this copy was made is left behind.")
        });
        format!(
            "Bind {subject} to {node}:{location} ({}), with the reclaim policy Retain.{}",
            record.size,
            abandoned.unwrap_or_default()
        )
    }
}

pub fn restore(cluster: &Cluster, options: &Restore) -> Result {
    let Restore { volumes, claim: rename, from, consent } = options;
    if rename.is_some() && volumes.len() != 1 {
        return Err(Error::Refused("--claim needs the name of exactly one volume".into()));
    }
    let world = cluster.snapshot()?;
    let mut all = candidates(&world);
    all.retain(|it| from.as_ref().is_none_or(|from| from.includes(&it.node, &it.record.path)));
    let chosen: Vec<Result<Candidate>> = match volumes.is_empty() {
        true => choose_all(cluster, &world, all, from.is_some()),
        false => {
            volumes.iter().filter_map(|it| choose(cluster, &world, &all, it).transpose()).collect()
        }
    };
    let restored = volumes.first().and_then(|name| world.pv(name)).filter(|_| chosen.is_empty());
    if let Some((pv, new)) =
        restored.zip(rename.as_ref()).filter(|(pv, new)| pv.claim_key().name != **new)
    {
        return Err(Error::Refused(format!(
            "PV {} belongs to claim {}, so it cannot be restored as {new}",
            pv.meta.name(),
            pv.claim_key()
        )));
    }
    let plan =
        chosen.into_iter().map(|candidate| plan(cluster, &world, candidate?, rename.as_deref()));
    consent.carry_out(plan.collect(), |restoration| perform(cluster, restoration))
}

fn choose_all<'a>(
    cluster: &Cluster,
    world: &World,
    all: Vec<Candidate<'a>>,
    place_is_named: bool,
) -> Vec<Result<Candidate<'a>>> {
    let in_namespace = all.into_iter().filter(|it| cluster.includes(&it.record.claim.namespace));
    let (deleted, wanted): (Vec<_>, Vec<_>) = in_namespace.partition(|it| it.deleted);
    for candidate in deleted {
        note(format!(
            "{} was deleted with claim {}; name it to restore it",
            candidate.name,
            candidate.claim_key()
        ));
    }
    if world.sites().flat_map(|site| &site.status).any(|it| it.strays.len() >= LISTED_STRAYS) {
        note("A node has more orphans than it lists at a time; run restore again afterwards.");
    }
    let if_unambiguous = |candidate: &Candidate| {
        let is_twin = |other: &&Candidate| {
            other.name == candidate.name
                || (other.claim_key() == candidate.claim_key()
                    && !other.record.claim.name.is_empty())
        };
        let pv = world.pv(candidate.name).filter(|_| !place_is_named);
        let may_return =
            |pv: &&Pv| pv.ours.as_ref().is_some_and(|ours| world.node(&ours.0).is_some());
        if let Some(original) = pv.filter(may_return).and_then(|pv| other_place(candidate, pv)) {
            let (name, place) = (candidate.name, candidate.place());
            return Err(Error::Refused(format!(
                "PV {name} has its data at {original}, and the copy at {place} may be older; only if that data is gone for good, run `kubectl localpool restore {name} --from {place}`"
            )));
        }
        only(wanted.iter().filter(is_twin).collect())
    };
    wanted.iter().map(if_unambiguous).collect()
}

fn plan<'a>(
    cluster: &Cluster,
    world: &'a World,
    mut candidate: Candidate<'a>,
    rename: Option<&str>,
) -> Result<Restoration<'a>> {
    let (name, place) = (candidate.name, candidate.place());
    let recorded = &mut candidate.record.claim;
    let is_renamed = rename.is_some_and(|new| new != recorded.name);
    recorded.name = rename.unwrap_or(&recorded.name).into();
    if recorded.name.is_empty() {
        return Err(Error::Refused(format!(
            "the claim of {name} is unknown; run `kubectl localpool restore {name} --claim NAME --namespace NAMESPACE`"
        )));
    }
    if recorded.namespace.is_empty() {
        recorded.namespace = cluster.namespace().into();
    }
    // A directory that a pathPattern named after the old claim is left to the next claim of that name.
    let is_named_after_claim = !candidate.record.directory.contains(name);
    if candidate.in_trash && ((is_renamed && is_named_after_claim) || is_taken(world, &candidate)) {
        check_agent_version(world, &candidate.node)?;
        candidate.record.directory = default_directory(name, &candidate.claim_key());
    }

    let key = candidate.claim_key();
    let (claim, pv) = (world.claim(&key), world.pv(name));
    let in_use = world.volume(name).filter(|volume| world.is_intact(volume));
    let is_stray = world.volume(name).is_none();
    let overlapped =
        world.volume_over(&candidate.node, name, &candidate.record).filter(|_| is_stray);
    let refusal = if let Some(other) = claim.and_then(|c| c.volume.as_ref()).filter(|v| *v != name)
    {
        format!(
            "claim {key} has another volume, {other}; delete it first, or run `kubectl localpool restore {name} --claim NEW-NAME`"
        )
    } else if claim.is_some_and(|claim| claim.meta.terminating) {
        format!("claim {key} is being deleted; wait until it has gone")
    } else if let Some(other) = overlapped {
        other.describe_overlap(name)
    } else if pv.is_some_and(|pv| pv.ours.is_none()) {
        format!("another provisioner has a PV named {name}")
    } else if let Some(original) = in_use.filter(|_| pv.is_some_and(|pv| !candidate.is_at(pv))) {
        format!(
            "PV {name} has its data at {}:{}, and what is at {place} is a second copy; `kubectl localpool purge {name} --from {place}` erases only the copy",
            original.spec.node, original.spec.volume.path
        )
    } else if let Some(why) = pv.and_then(|pv| reason_to_stay(world, &candidate, pv)) {
        format!("PV {name} is not pointed at the copy at {place}, since {why}")
    } else {
        let is_kept = in_use.is_some_and(|volume| volume.spec.intent == Intent::Keep);
        let restoration = Restoration { candidate, claim, pv, is_kept };
        pv.filter(|_| restoration.usable_pv().is_none()).map(check_finalizers).transpose()?;
        return Ok(restoration);
    };
    Err(Error::Refused(refusal))
}

/// The node and path that the PV names, unless they are the candidate's.
fn other_place(candidate: &Candidate, pv: &Pv) -> Option<String> {
    let (node, record) = pv.ours.as_deref()?;
    Some(format!("{node}:{}", record.path)).filter(|place| *place != candidate.place())
}

/// A sign that the data which the PV names is not gone, and newer than a copy elsewhere.
fn reason_to_stay(world: &World, candidate: &Candidate, pv: &Pv) -> Option<String> {
    other_place(candidate, pv)?;
    if let Some(fault) = world.volume(candidate.name).and_then(Volume::mendable_fault) {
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
fn is_taken(world: &World, candidate: &Candidate) -> bool {
    let own = candidate.record.location();
    let mut others =
        world.volumes_on(&candidate.node).filter(|it| it.meta.name() != candidate.name);
    others.any(|other| overlap(&own, &other.spec.volume.location()))
}

fn perform(cluster: &Cluster, restoration: &Restoration) -> Result {
    let Restoration { candidate, pv, .. } = restoration;
    let key = candidate.claim_key();
    if restoration.usable_pv().is_none() {
        check_can_create(cluster, &new_pv(candidate, &candidate.record, "", None))?;
    }
    if let Some(pv) = pv {
        retain(cluster, &pv.meta)?;
    }
    let claim = claim_for(cluster, restoration)?;
    // A UID that no claim has would make the PV Released. Only a claim that was bound insists on one.
    let bound_uid = if claim.binding == Binding::Pending { "" } else { &claim.meta.uid };
    match restoration.usable_pv() {
        Some(pv) => {
            let uid = Some(bound_uid).filter(|uid| !uid.is_empty());
            let reference = json!({ "name": key.name, "uid": uid, "resourceVersion": null });
            let patch = json!({ "spec": { "claimRef": reference } });
            cluster.patch::<PersistentVolume>(&pv.meta, patch)?;
        }
        None => write_pv(cluster, restoration, &claim, bound_uid)?,
    }
    await_bound(cluster, &key)?;
    await_served(cluster, candidate)
}

fn new_pv(
    candidate: &Candidate,
    record: &VolumeRecord,
    claim_uid: &str,
    old: Option<&PersistentVolume>,
) -> PersistentVolume {
    let mut record = record.clone();
    record.claim.uid = claim_uid.into();
    let mut new =
        objects::persistent_volume(candidate.name, &candidate.node, &record, ReclaimPolicy::Retain);
    old.into_iter().for_each(|old| carry_over(old, &mut new));
    new
}

fn write_pv(
    cluster: &Cluster,
    restoration: &Restoration,
    claim: &Claim,
    bound_uid: &str,
) -> Result {
    let Restoration { candidate, pv, .. } = restoration;
    let (name, mut record) = (candidate.name, candidate.record.clone());
    // The controller keeps a PoolVolume that has no PV only while this claim lives.
    record.claim.uid.clone_from(&claim.meta.uid);
    let earlier = cluster.get::<PoolVolume>(&Key::global(name))?;
    let mut saved = earlier.as_ref().map(saved_pv).transpose()?.flatten();
    if let Some(old) = pv {
        let successor = |old: &PersistentVolume| new_pv(candidate, &record, bound_uid, Some(old));
        saved = remove_pv(cluster, (&old.meta.key, &old.meta.uid), successor)?.or(saved);
    }
    let own_directory = default_directory(name, &candidate.claim_key());
    loop {
        let new = new_pv(candidate, &record, bound_uid, saved.as_ref());
        let (node, volume) = (candidate.node.clone(), record.clone());
        let spec = PoolVolumeSpec { node, volume, intent: Intent::Adopt, ..Default::default() };
        let mut volume = objects::pool_volume(name, spec);
        volume.annotations_mut().insert(names::REPLACEMENT.into(), serde_json::to_string(&new)?);
        match hold_directory(cluster, &volume)? {
            Ok(()) => return cluster.create(&new).map(drop),
            Err(cause)
                if cause.reason == Reason::DirectoryTaken
                    && candidate.in_trash
                    && record.directory != own_directory =>
            {
                note(format!(
                    "{} is taken, so the volume goes to {own_directory}.",
                    record.location()
                ));
                record.directory.clone_from(&own_directory);
            }
            // The PoolVolume stays for as long as the claim does, and keeps the trash from expiring.
            Err(cause) => {
                return Err(Error::Refused(format!(
                    "the agent on {} cannot serve {name}, so no PV was written: {}; mend that and run restore again",
                    candidate.node, cause.message
                )));
            }
        }
    }
}

fn await_served(cluster: &Cluster, candidate: &Candidate) -> Result {
    let Candidate { name, node, record, .. } = candidate;
    cluster.wait(&format!("the agent on {node} to serve {name}"), || {
        let volume = cluster.get::<PoolVolume>(&Key::global(*name))?.map(Volume::from);
        let is_served = |volume: &Volume| {
            (&volume.spec.node, &volume.spec.volume.path) == (node, &record.path)
                && volume.spec.intent == Intent::Keep
                && (volume.in_phase(Phase::Ready) || volume.in_phase(Phase::Used))
        };
        Ok(volume.filter(is_served).map(drop))
    })
}

/// Creates the claim or takes the one that waits, naming the volume in it.
fn claim_for(
    cluster: &Cluster,
    Restoration { candidate, claim, .. }: &Restoration,
) -> Result<Claim> {
    let (record, key) = (&candidate.record, candidate.claim_key());
    if let Some(claim) = claim {
        let patch = json!({ "spec": { "volumeName": candidate.name } });
        return cluster.patch::<PersistentVolumeClaim>(&claim.meta, patch).map(Claim::from);
    }
    cluster.create::<Namespace>(&from_value(json!({ "metadata": { "name": key.namespace } }))?)?;
    let new: PersistentVolumeClaim = from_value(json!({
        "metadata": { "namespace": key.namespace, "name": key.name, "labels": record.claim.labels },
        "spec": {
            "storageClassName": record.storage_class,
            "accessModes": record.claim.access_modes,
            "volumeMode": if record.is_block() { "Block" } else { "Filesystem" },
            "resources": { "requests": { "storage": record.size } },
            "volumeName": candidate.name,
        },
    }))?;
    let made = cluster.create(&new)?.map(Claim::from);
    made.ok_or_else(|| {
        Error::Refused(format!("claim {key} has just been created; run restore again"))
    })
}
