//! Giving a claim another PV of the same name, for `adopt` and `restore`.
//!
//! The agent holds the directory before any PV names it. The new PV is saved in the PoolVolume before
//! the old one goes, so a second run takes up any step. The claim could not keep it: its users can
//! edit it.

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::{ResourceExt, api::DeleteParams};
use localpool_api::{Cause, Phase, PoolVolume, Reason, names};
use localpool_plan::view::{Key, Pv, Volume};
use serde_json::json;

use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

/// Kubernetes' own finalizer, which keeps a PV for as long as it is bound.
const PV_PROTECTION: &str = "kubernetes.io/pv-protection";

/// Fails if removing the PV by force would cut another controller's work short.
pub fn check_finalizers(pv: &Pv) -> Result {
    match pv.finalizers.iter().find(|it| ![PV_PROTECTION, names::FINALIZER].contains(&it.as_str()))
    {
        None => Ok(()),
        Some(other) => Err(Error::Refused(format!(
            "PV {} has another controller's finalizer, {other}; let that controller finish, or remove its finalizer",
            pv.meta.name()
        ))),
    }
}

/// Gives `new` what people and their tools have put on `old`.
pub fn carry_over(old: &PersistentVolume, new: &mut PersistentVolume) {
    let describes_the_old_pv = |key: &str| {
        key.starts_with("pv.kubernetes.io/")
            || key == "kubectl.kubernetes.io/last-applied-configuration"
    };
    for (key, value) in old.labels() {
        new.labels_mut().entry(key.clone()).or_insert(value.clone());
    }
    for (key, value) in old.annotations().iter().filter(|(key, _)| !describes_the_old_pv(key)) {
        new.annotations_mut().entry(key.clone()).or_insert(value.clone());
    }
    new.metadata.owner_references.clone_from(&old.metadata.owner_references);
}

/// The PV that an earlier run saved in a PoolVolume.
pub fn saved_pv(volume: &PoolVolume) -> Result<Option<PersistentVolume>> {
    let saved = volume.annotations().get(names::REPLACEMENT);
    Ok(saved.map(|text| serde_json::from_str(text)).transpose()?)
}

/// Puts `wanted` in place of any other PoolVolume of its name, and waits for the agent's answer.
/// If the agent does not take hold of the directory, this says why.
pub fn hold_directory(cluster: &Cluster, wanted: &PoolVolume) -> Result<Result<(), Cause>> {
    let key = Key::global(wanted.name_any());
    let is_wanted = |live: &Volume| {
        (live.spec.intent, &live.spec.node) == (wanted.spec.intent, &wanted.spec.node)
            && live.means(&wanted.spec.volume)
            && live.spec.volume.claim.uid == wanted.spec.volume.claim.uid
    };
    cluster.wait(&format!("the agent on {} to hold {key}", wanted.spec.node), || {
        let Some(live) = cluster.get::<PoolVolume>(&key)?.map(Volume::from) else {
            return cluster.create(wanted).map(|_| None);
        };
        if !is_wanted(&live) {
            return cluster
                .delete::<PoolVolume>(&live.meta, DeleteParams::default())
                .map(|()| None);
        }
        let unexplained = || Cause::new(Reason::Unknown, "the agent gave no reason");
        Ok(live.answer().map(|status| match status.phase {
            Phase::Ready | Phase::Used => Ok(()),
            _ => Err(status.fault.clone().unwrap_or_else(unexplained)),
        }))
    })
}

/// Removes the PV with this UID from under its claim, which is Lost until a PV of that name is back.
/// Returns the last `successor` that was made of it, unless it was gone already.
///
/// Each step is done only at the version that the successor was just made from. So a change that
/// somebody makes meanwhile, to Retain above all, is never undone.
pub fn remove_pv(
    cluster: &Cluster,
    (key, uid): (&Key, &str),
    successor: impl Fn(&PersistentVolume) -> PersistentVolume,
) -> Result<Option<PersistentVolume>> {
    let mut saved = None;
    cluster.wait(&format!("PV {key} to go"), || {
        let live = cluster.get::<PersistentVolume>(key)?;
        let Some(live) = live.filter(|live| live.uid().as_deref() == Some(uid)) else {
            return Ok(Some(()));
        };
        let (new, old) = (successor(&live), Pv::from(live));
        check_finalizers(&old)?;
        check_can_create(cluster, &new)?;
        save(cluster, key, &new)?;
        saved = Some(new);
        let outcome = match old.meta.terminating {
            false => cluster.delete_unchanged::<PersistentVolume>(&old.meta),
            true => {
                let metadata = json!({ "finalizers": null, "resourceVersion": old.meta.version });
                cluster
                    .patch::<PersistentVolume>(&old.meta, json!({ "metadata": metadata }))
                    .map(drop)
            }
        };
        match outcome {
            Err(error) if !error.has_code(404) && !error.has_code(409) => Err(error),
            _ => Ok(None),
        }
    })?;
    Ok(saved)
}

/// Asks the API server, without changing anything, whether it would take the PV.
pub fn check_can_create(cluster: &Cluster, pv: &PersistentVolume) -> Result {
    // A conflict is the old PV of that name, which a request meets only after admission has passed.
    match cluster.dry_run(pv)?.filter(|objection| objection.code != 409) {
        None => Ok(()),
        Some(objection) => Err(Error::Refused(format!(
            "PV {} is left as it is, since the API server would refuse the new one: {}",
            pv.name_any(),
            objection.message
        ))),
    }
}

fn save(cluster: &Cluster, key: &Key, pv: &PersistentVolume) -> Result {
    let Some(volume) = cluster.get::<PoolVolume>(key)?.map(Volume::from) else { return Ok(()) };
    let annotations = json!({ names::REPLACEMENT: serde_json::to_string(pv)? });
    match cluster
        .patch::<PoolVolume>(&volume.meta, json!({ "metadata": { "annotations": annotations } }))
    {
        Err(error) if !error.has_code(404) => Err(error),
        _ => Ok(()),
    }
}
