//! `release`: gives up the claims of a dead node or disk. It erases nothing.
//!
//! The claim's copy is kept on the PV, and the PV goes last, so a second run takes up any step.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{ResourceExt, api::DeleteParams};
use localpool_api::{Phase, ReclaimPolicy, names};
use localpool_plan::{
    World, saved,
    view::{self, Meta, Owner, Pv},
};
use serde_json::json;

use super::retain;
use crate::{
    cli::Place,
    cluster::Cluster,
    consent::{Consent, Task},
    error::{Error, Result},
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
    let held = world.pvs_on(&place.node).filter(on_path).filter(|pv| !is_released(&world, pv));
    let (lost, intact): (Vec<&Pv>, Vec<&Pv>) = held.partition(is_lost);
    if lost.is_empty() && !intact.is_empty() {
        return Err(Error::Refused(format!(
            "{} is Ready and its volumes are intact; to give one up, delete its claim",
            place.node
        )));
    }
    let plan = lost.into_iter().map(|pv| Ok(plan(&world, pv, node_is_dead))).collect();
    consent.carry_out(plan, |release| perform(cluster, release))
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

fn perform(cluster: &Cluster, release: &Release) -> Result {
    let pv = &release.pv.meta;
    retain(cluster, pv)?;
    save_claim(cluster, release)?;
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
        // A StatefulSet may have been quicker.
        cluster.create::<PersistentVolumeClaim>(&serde_json::from_str(copy)?)?;
    }
    cluster.delete::<PersistentVolume>(pv, DeleteParams::default())
}

/// A claim that was already being deleted, or that goes with its pod, is not made again.
fn save_claim(cluster: &Cluster, release: &Release) -> Result {
    let Some(claim) = release.claim else { return Ok(()) };
    let ephemeral = release.pods.iter().any(|pod| pod.ephemeral.contains(&claim.key.name));
    let live = cluster.get::<PersistentVolumeClaim>(&claim.key)?;
    if let Some(live) = live.filter(|_| !claim.terminating && !ephemeral) {
        let copy = saved::unbound_claim(&json!(live)).to_string();
        let patch = json!({ "metadata": { "annotations": { names::REPLACEMENT: copy } } });
        cluster.patch::<PersistentVolume>(&release.pv.meta, patch)?;
    }
    Ok(())
}
