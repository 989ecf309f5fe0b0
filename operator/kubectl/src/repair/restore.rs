//! `restore`: gives data on a disk its PV and claim again.
//!
//! The claim names the volume before the PV exists, so that nobody makes it an empty one meanwhile.

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use localpool_api::{NodeName, Phase, PoolVolume, ReclaimPolicy, StrayKind, VolumeRecord};
use localpool_plan::{
    World, objects,
    view::{Binding, Claim, Key, Pv, PvPhase, Volume},
};
use serde_json::{from_value, json};

use super::{await_bound, pull_pv};
use crate::{
    cli::{Restore, claim_name},
    cluster::Cluster,
    consent::{Consent, Task},
    error::{Error, Result},
    output::note,
};

/// Data that no claim can reach.
#[derive(Clone)]
struct Candidate<'a> {
    name: &'a str,
    node: NodeName,
    record: VolumeRecord,
    /// Somebody deleted its claim, so it comes back only when it is named.
    deleted: bool,
}

struct Restoration<'a> {
    candidate: Candidate<'a>,
    claim: Option<&'a Claim>,
    /// A PV of this name that has no claim, or points to where the disk no longer is.
    pv: Option<&'a Pv>,
}

impl Candidate<'_> {
    fn claim_key(&self) -> Key {
        Key::new(&self.record.claim.namespace, &self.record.claim.name)
    }

    fn is_at(&self, pv: &Pv) -> bool {
        pv.ours.as_deref().is_some_and(|(node, of)| {
            (node, &of.path, &of.disk) == (&self.node, &self.record.path, &self.record.disk)
        })
    }
}

impl Task for Restoration<'_> {
    fn subject(&self) -> String {
        format!("claim {}", self.candidate.claim_key())
    }

    fn describe(&self) -> String {
        let Candidate { node, record, .. } = &self.candidate;
        let (subject, location) = (self.subject(), record.location());
        format!(
            "Bind {subject} to {node}:{location} ({}), with the reclaim policy Retain.",
            record.size
        )
    }
}

pub fn restore(cluster: &Cluster, options: &Restore) -> Result {
    let Restore { volumes, claim: rename, consent } = options;
    if rename.is_some() && volumes.len() != 1 {
        return Err(Error::Refused("--claim needs the name of exactly one volume".into()));
    }
    if volumes.is_empty() {
        return restore_all(cluster, *consent);
    }
    let world = cluster.snapshot()?;
    let all = candidates(&world);
    let chosen = volumes
        .iter()
        .filter_map(|name| choose(&world, &all, name, cluster.namespace()).transpose());
    let plan = chosen.map(|candidate| {
        let mut candidate = candidate?;
        candidate.record.claim.name = rename.clone().unwrap_or(candidate.record.claim.name);
        plan(&world, candidate)
    });
    consent.carry_out(plan.collect(), |restoration| perform(cluster, restoration))
}

fn restore_all(cluster: &Cluster, consent: Consent) -> Result {
    let world = cluster.snapshot()?;
    let (deleted, wanted): (Vec<_>, Vec<_>) =
        candidates(&world).into_iter().partition(|c| c.deleted);
    for candidate in deleted {
        note(format!(
            "{} was deleted with claim {}; name it to restore it",
            candidate.name,
            candidate.claim_key()
        ));
    }
    if world
        .sites()
        .flat_map(|site| &site.status)
        .any(|s| s.strays.len() >= localpool_plan::agent::LISTED_STRAYS)
    {
        note("A node has more orphans than it lists at a time; run restore again afterwards.");
    }
    let plan = wanted.iter().map(|candidate| {
        let twin = |other: &&Candidate| {
            other.claim_key() == candidate.claim_key() || other.name == candidate.name
        };
        plan(&world, only(wanted.iter().filter(twin).collect())?)
    });
    consent.carry_out(plan.collect(), |restoration| perform(cluster, restoration))
}

fn candidates(world: &World) -> Vec<Candidate<'_>> {
    let erasing =
        |stray: &localpool_api::Stray| stray.kind == StrayKind::Trash && stray.expires.is_none();
    let strays =
        world.strays().filter(|(_, stray)| !erasing(stray)).map(|(site, stray)| Candidate {
            name: &stray.name,
            node: site.meta.name().into(),
            record: stray.volume.clone(),
            deleted: stray.kind != StrayKind::Orphan,
        });
    let unreachable =
        world.volumes().filter(|volume| is_intact(world, volume)).filter_map(|volume| {
            let name = volume.meta.name();
            let deleted = match world.pv(name) {
                None => world
                    .claim(&volume.claim_key())
                    .filter(|c| c.binding == Binding::Lost)
                    .map(|_| false),
                Some(pv) => (pv.phase == PvPhase::Released).then_some(true),
            }?;
            Some(Candidate {
                name,
                node: volume.spec.node.clone(),
                record: volume.spec.volume.clone(),
                deleted,
            })
        });
    strays.chain(unreachable).collect()
}

fn is_intact(world: &World, volume: &Volume) -> bool {
    world.node(&volume.spec.node).is_some_and(|node| node.not_ready_since.is_none())
        && (volume.in_phase(Phase::Ready) || volume.in_phase(Phase::Used))
}

/// `None` if it is restored already.
fn choose<'a>(
    world: &World,
    all: &[Candidate<'a>],
    name: &str,
    namespace: &str,
) -> Result<Option<Candidate<'a>>> {
    let claim = claim_name(name).map(|name| Key::new(namespace, name));
    let named =
        |candidate: &&Candidate| candidate.name == name || Some(candidate.claim_key()) == claim;
    let found: Vec<_> = all.iter().filter(named).collect();
    let has_pv = world.pv(name).is_some()
        || claim.and_then(|key| world.claim(&key)).is_some_and(|c| c.volume.is_some());
    match (found.is_empty(), has_pv) {
        (false, _) => only(found).map(Some),
        (true, true) => Ok(None),
        (true, false) => Err(Error::Refused(format!(
            "no node reports data of {name}; `kubectl localpool status` lists what can be restored, on the paths that a NodePathConfig names"
        ))),
    }
}

fn only<'a>(found: Vec<&Candidate<'a>>) -> Result<Candidate<'a>> {
    if let [only] = found.as_slice() {
        return Ok((*only).clone());
    }
    let each = found.iter().map(|c| format!("{} at {}:{}", c.name, c.node, c.record.path));
    Err(Error::Refused(format!(
        "there are several volumes to choose from ({}); name one, and take away any second copy of its disk",
        each.collect::<Vec<_>>().join(", ")
    )))
}

fn plan<'a>(world: &'a World, candidate: Candidate<'a>) -> Result<Restoration<'a>> {
    let (name, key) = (candidate.name, candidate.claim_key());
    let (claim, pv) = (world.claim(&key), world.pv(name));
    let refusal = if let Some(other) = claim.and_then(|c| c.volume.as_ref()).filter(|v| *v != name)
    {
        format!(
            "claim {key} has another volume, {other}; delete it first, or run `kubectl localpool restore {name} --claim NEW-NAME`"
        )
    } else if claim.is_some_and(|claim| claim.meta.terminating) {
        format!("claim {key} is being deleted; wait until it has gone")
    } else if pv.is_some_and(|pv| pv.ours.is_none()) {
        format!("another provisioner has a PV named {name}")
    } else if pv.is_some_and(|pv| !candidate.is_at(pv))
        && world.volume(name).is_some_and(|v| is_intact(world, v))
    {
        format!("PV {name} has its data, and what is on {} is a second copy", candidate.node)
    } else {
        return Ok(Restoration { candidate, claim, pv });
    };
    Err(Error::Refused(refusal))
}

fn perform(cluster: &Cluster, restoration: &Restoration) -> Result {
    let Restoration { candidate, pv, .. } = restoration;
    let (name, key) = (candidate.name, candidate.claim_key());
    if let Some(pv) = pv {
        super::retain(cluster, &pv.meta)?;
    }
    let claim = claim_for(cluster, restoration)?;
    let mut record = candidate.record.clone();
    // A UID that no claim has would make the PV Released. Only a claim that was bound insists on one.
    record.claim.uid =
        if claim.binding == Binding::Pending { String::new() } else { claim.meta.uid };
    let new = objects::persistent_volume(name, &candidate.node, &record, ReclaimPolicy::Retain);
    match pv {
        Some(pv) if candidate.is_at(pv) && !pv.meta.terminating => {
            let uid = Some(&record.claim.uid).filter(|uid| !uid.is_empty());
            let reference = json!({ "name": key.name, "uid": uid, "resourceVersion": null });
            cluster.patch::<PersistentVolume>(
                &pv.meta,
                json!({ "spec": { "claimRef": reference } }),
            )?;
        }
        _ => {
            pv.iter().try_for_each(|pv| pull_pv(cluster, &pv.meta))?;
            cluster.create(&new)?;
        }
    }
    await_bound(cluster, &key)?;
    cluster.wait(&format!("the agent on {} to serve {name}", candidate.node), || {
        let volume = cluster.get::<PoolVolume>(&Key::global(name))?.map(Volume::from);
        let here =
            volume.filter(|v| v.spec.node == candidate.node && v.spec.volume.path == record.path);
        Ok(here
            .filter(|volume| volume.in_phase(Phase::Ready) || volume.in_phase(Phase::Used))
            .map(drop))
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
