//! `release`: gives up the claims of a dead node or disk. It erases nothing.
//!
//! The claim's copy is kept on the PV, and the PV goes last, so a second run takes up any step.
//! Every claim is checked before the first is changed.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{ResourceExt, api::DeleteParams};
use localpool_api::{Phase, ReclaimPolicy, names};
use localpool_plan::{
    Kind, World, admission, saved,
    view::{self, Key, Meta, Owner, Pv},
};
use serde_json::json;

use super::retain;
use crate::{
    cli::Place,
    cluster::Cluster,
    consent::{Consent, Task},
    error::{Error, Result},
    output::note,
};

struct Release<'a> {
    pv: &'a Pv,
    claim: Option<&'a Meta>,
    /// Those that keep the claim from being deleted.
    pods: Vec<&'a view::Pod>,
    /// No kubelet is there to confirm that a pod has stopped.
    node_is_dead: bool,
}

impl Task for Release<'_> {
    fn subject(&self) -> String {
        format!("claim {}", self.pv.claim_key())
    }

    fn describe(&self) -> String {
        let pods = self.pods.iter().map(|pod| {
            let fate =
                if pod.owner == Owner::None { ", which nothing will create again" } else { "" };
            format!("\n  delete pod {}{fate}", pod.meta.name())
        });
        format!(
            "Create {} again, empty. Volume {} stays on its disk.{}",
            self.subject(),
            self.pv.meta.name(),
            pods.collect::<String>()
        )
    }
}

pub fn release(cluster: &Cluster, place: &Place, consent: Consent) -> Result {
    let world = cluster.snapshot()?;
    let on_path = |pv: &&Pv| {
        pv.ours.as_ref().is_some_and(|ours| place.path.as_ref().is_none_or(|p| *p == ours.1.path))
    };
    let node_is_dead = world.node(&place.node).is_none_or(|node| node.not_ready_since.is_some());
    let is_lost = |pv: &&Pv| {
        node_is_dead || world.volume(pv.meta.name()).is_some_and(|v| v.in_phase(Phase::Unavailable))
    };
    let in_namespace = |pv: &&Pv| cluster.includes(&pv.claim.namespace);
    let chosen = world.pvs_on(&place.node).filter(on_path).filter(in_namespace);
    let held = chosen.filter(|pv| !is_released(&world, pv));
    let (lost, intact): (Vec<&Pv>, Vec<&Pv>) = held.partition(is_lost);
    if lost.is_empty() && !intact.is_empty() {
        return Err(Error::Refused(format!(
            "{} is Ready and its volumes are intact; to give one up, delete its claim",
            place.node
        )));
    }
    lost.iter().for_each(|pv| warn_if_mendable(&world, pv));
    let releases = lost.into_iter().map(|pv| plan(&world, pv, node_is_dead)).collect();
    consent.carry_out(check_all(cluster, &world, releases)?, |release| perform(cluster, release))
}

/// A claim is lost while a file of ours is damaged too, and need not be given up for that.
fn warn_if_mendable(world: &World, pv: &Pv) {
    if let Some(fault) = world.volume(pv.meta.name()).and_then(view::Volume::mendable_fault) {
        note(format!(
            "warning: the data of claim {} is not gone: {}",
            pv.claim_key(),
            fault.message
        ));
    }
}

/// Only the controller's part is left, which is to let the PV go.
fn is_released(world: &World, pv: &Pv) -> bool {
    pv.meta.terminating
        && pv.reclaim_policy == ReclaimPolicy::Retain
        && world.claim(&pv.claim_key()).is_some_and(|claim| claim.meta.uid != pv.claim.uid)
}

fn plan<'a>(world: &'a World, pv: &'a Pv, node_is_dead: bool) -> Release<'a> {
    let claim = world.claim(&pv.claim_key()).map(|c| &c.meta).filter(|c| c.uid == pv.claim.uid);
    let pods = claim.into_iter().flat_map(|claim| world.pods_naming(&claim.key));
    let holds = |pod: &&view::Pod| pod.node.is_some() || !pod.ephemeral.is_empty();
    Release { pv, claim, pods: pods.filter(holds).collect(), node_is_dead }
}

/// Leaves out each claim that fails its check, and with it the other claims of its pods: a pod
/// with some of its claims released could run nowhere.
fn check_all<'a>(
    cluster: &Cluster,
    world: &World,
    releases: Vec<Release<'a>>,
) -> Result<Vec<Result<Release<'a>>>> {
    let mut refusals: BTreeMap<Key, String> = BTreeMap::new();
    for release in &releases {
        match check(cluster, release) {
            Ok(_) => {}
            Err(Error::Refused(why)) => drop(refusals.insert(release.pv.claim_key(), why)),
            Err(error) => return Err(error),
        }
    }
    let mut to_follow: Vec<Key> = refusals.keys().cloned().collect();
    while let Some(refused) = to_follow.pop() {
        for pod in world.pods_naming(&refused) {
            for sibling in pod.claim_keys() {
                let is_planned = releases.iter().any(|it| it.pv.claim_key() == sibling);
                if is_planned && !refusals.contains_key(&sibling) {
                    let why = format!(
                        "claim {sibling} is not released, since pod {} also needs claim {refused}",
                        pod.meta.name()
                    );
                    refusals.insert(sibling.clone(), why);
                    to_follow.push(sibling);
                }
            }
        }
    }
    let checked = releases.into_iter().map(|release| {
        match release.claim.and_then(|claim| refusals.get(&claim.key)) {
            Some(why) => Err(Error::Refused(why.clone())),
            None => Ok(release),
        }
    });
    Ok(checked.collect())
}

/// Makes sure that the claim and its pods would go, and that the claim could come back. Returns the
/// claim if it is to be created again: one that is being deleted, or goes with its pod, is not.
fn check(cluster: &Cluster, release: &Release) -> Result<Option<PersistentVolumeClaim>> {
    let Some(Meta { key, uid, .. }) = release.claim else { return Ok(None) };
    let live = cluster.get::<PersistentVolumeClaim>(key)?;
    let Some(live) = live.filter(|live| live.metadata.uid.as_ref() == Some(uid)) else {
        return Ok(None);
    };
    let held = |holder: &str, finalizer: &str| {
        Error::Refused(format!(
            "claim {key} is not released, since {holder} has another controller's finalizer {finalizer}; let that controller finish, or remove the finalizer"
        ))
    };
    if let Some(finalizer) = admission::foreign_finalizer(&live.metadata) {
        return Err(held("it", finalizer));
    }
    for pod in &release.pods {
        let Some(pod) = cluster.get::<Pod>(&pod.meta.key)? else { continue };
        if let Some(finalizer) = admission::foreign_finalizer(&pod.metadata) {
            return Err(held(&format!("its pod {}", pod.name_any()), finalizer));
        }
    }
    let ephemeral = release.pods.iter().any(|pod| pod.ephemeral.contains(&key.name));
    if ephemeral || live.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    check_admission(cluster, &replacement(&live)?)?;
    Ok(Some(live))
}

fn check_admission(cluster: &Cluster, copy: &PersistentVolumeClaim) -> Result {
    let Some(status) = cluster.dry_run(copy)? else { return Ok(()) };
    let key = Key::of(&copy.metadata);
    let mut quotas = Vec::new();
    if admission::is_over_quota(&status.message) {
        quotas = cluster.quotas(&key.namespace)?;
    }
    let verdict =
        admission::judge(Kind::Claim, &json!(copy), &status.reason, &status.message, &quotas);
    verdict.map_err(|refusal| {
        Error::Refused(format!(
            "claim {key} is not released, since it could not be created again; {}",
            admission::advice(&refusal.to_string())
        ))
    })
}

/// The claim without its binding. In place of its data source it has an annotation that names it.
fn replacement(claim: &PersistentVolumeClaim) -> Result<PersistentVolumeClaim> {
    let mut copy: PersistentVolumeClaim =
        serde_json::from_value(saved::unbound_claim(&json!(claim)))?;
    if let Some(source) = view::Claim::from(claim.clone()).source_name {
        copy.annotations_mut().insert(names::RELEASED_SOURCE.into(), source);
    }
    Ok(copy)
}

fn perform(cluster: &Cluster, release: &Release) -> Result {
    let pv = &release.pv.meta;
    // Once more, since the question may have waited long for its answer.
    let original = check(cluster, release)?;
    retain(cluster, pv)?;
    if let Some(original) = original {
        save_claim(cluster, pv, &original)?;
    }
    // Read now, since a PV that was already being deleted goes with its claim.
    let live = cluster.get::<PersistentVolume>(&pv.key)?;
    let copy = live.as_ref().and_then(|live| live.annotations().get(names::REPLACEMENT));
    if let Some(claim) = release.claim {
        cluster.delete::<PersistentVolumeClaim>(claim, DeleteParams::default())?;
        let grace_period_seconds = release.node_is_dead.then_some(0);
        for pod in &release.pods {
            cluster.delete::<Pod>(
                &pod.meta,
                DeleteParams { grace_period_seconds, ..Default::default() },
            )?;
        }
        cluster.await_gone::<PersistentVolumeClaim>(claim)?;
    }
    if let Some(copy) = copy {
        // A copy that an earlier release saved still has its data source.
        create_again(cluster, &replacement(&serde_json::from_str(copy)?)?)?;
    }
    cluster.delete::<PersistentVolume>(pv, DeleteParams::default())
}

fn save_claim(cluster: &Cluster, pv: &Meta, original: &PersistentVolumeClaim) -> Result {
    let copy = replacement(original)?;
    let text = serde_json::to_string(&copy)?;
    let patch = json!({ "metadata": { "annotations": { names::REPLACEMENT: text } } });
    cluster.patch::<PersistentVolume>(pv, patch)?;
    // The controller passes this on at once to a namesake that somebody else creates.
    note_source(cluster, &copy, original)
}

fn create_again(cluster: &Cluster, copy: &PersistentVolumeClaim) -> Result {
    let key = Key::of(&copy.metadata);
    // A quota goes on counting the old claim for a moment.
    cluster.wait(&format!("a ResourceQuota to have room for claim {key}"), || {
        let error = match cluster.create(copy) {
            Ok(Some(_)) => return Ok(Some(())),
            Ok(None) => None,
            Err(error) => Some(error),
        };
        match (cluster.get::<PersistentVolumeClaim>(&key)?, error) {
            // A StatefulSet, or git, was quicker.
            (Some(namesake), _) => note_source(cluster, copy, &namesake).map(Some),
            (None, Some(error)) if !admission::is_over_quota(&error.to_string()) => Err(error),
            (None, _) => Ok(None),
        }
    })
}

/// Gives `claim` the copy's annotation about its data source, if there is one.
fn note_source(
    cluster: &Cluster,
    copy: &PersistentVolumeClaim,
    claim: &PersistentVolumeClaim,
) -> Result {
    let Some(source) = copy.annotations().get(names::RELEASED_SOURCE) else { return Ok(()) };
    let patch = json!({ "metadata": { "annotations": { names::RELEASED_SOURCE: source } } });
    cluster.patch::<PersistentVolumeClaim>(&Meta::of(Kind::Claim, &claim.metadata), patch).map(drop)
}
