//! `adopt`: swaps another provisioner's PV for one of ours, on the same directory.
//!
//! The PoolVolume comes first, so the agent checks the directory before the PV is touched. It holds
//! the new PV, so a second run takes up any step. The claim could not: its users can edit it.

use k8s_openapi::api::{
    core::v1::{PersistentVolume, Pod},
    storage::v1::StorageClass,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams},
};
use localpool_api::{
    Backend, Intent, Phase, PoolVolume, PoolVolumeSpec, VolumeRecord, WantedPath, names,
};
use localpool_plan::{
    World, objects,
    view::{self, Binding, Claim, Key, Node, Pv, Volume},
    volume_type,
};
use serde_json::{from_value, json};

use super::{inside, locate};
use crate::{
    cli::{Adopt, claim_name},
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    repair::{await_bound, pull_pv},
};

struct Adoption<'a> {
    claim: &'a Claim,
    volume: PoolVolume,
    class: Option<&'a view::Class>,
}

impl Adoption<'_> {
    fn class_forbids_growth(&self) -> bool {
        !self.claim.class.is_empty()
            && self.class.is_none_or(|class| class.object.allow_volume_expansion != Some(true))
    }
}

impl Task for Adoption<'_> {
    fn subject(&self) -> String {
        format!("claim {}", self.claim.meta.key)
    }

    fn describe(&self) -> String {
        let PoolVolumeSpec { node, volume: record, .. } = &self.volume.spec;
        let (kind, pool, class) = (record.volume_type, &record.pool, &self.claim.class);
        let also = match (self.class_forbids_growth(), self.class) {
            (false, _) => String::new(),
            (true, Some(_)) => format!("\n  set allowVolumeExpansion on class {class}"),
            (true, None) => format!("\n  create class {class} for pool {pool}"),
        };
        format!(
            "Adopt {} at {node}:{} as a {kind} volume of pool {pool}.{also}",
            self.subject(),
            record.location()
        )
    }
}

pub fn adopt(cluster: &Cluster, options: &Adopt) -> Result {
    let world = cluster.snapshot()?;
    let named = options.claims.iter().map(|text| {
        let key = Key::new(cluster.namespace(), claim_name(text).unwrap_or(text));
        world.claim(&key).ok_or_else(|| Error::NotFound(format!("claim {key}")))
    });
    let of_class =
        options.class.iter().flat_map(|class| world.claims_in_class(class)).filter(|claim| {
            let chosen = cluster.chosen_namespace.as_ref();
            claim.volume.is_some() && chosen.is_none_or(|name| *name == claim.meta.key.namespace)
        });
    let is_done = |claim: &Claim| {
        claim.binding == Binding::Bound
            && world.pv(&claim.volume_name()).is_some_and(|pv| pv.ours.is_some())
    };
    let claims =
        named.chain(of_class.map(Ok)).filter(|claim| !claim.as_ref().is_ok_and(|c| is_done(c)));
    let plan = claims.map(|claim| plan(cluster, &world, claim?, options.pool.as_deref()));
    options.consent.carry_out(plan.collect(), |adoption| perform(cluster, adoption))
}

fn refused(claim: &Claim, why: &str) -> Error {
    Error::Refused(format!("claim {} {why}", claim.meta.key))
}

fn plan<'a>(
    cluster: &Cluster,
    world: &'a World,
    claim: &'a Claim,
    pool: Option<&str>,
) -> Result<Adoption<'a>> {
    let (key, class) = (Key::global(claim.volume_name()), world.class(&claim.class));
    let is_begun = |volume: &PoolVolume| {
        volume.spec.volume.claim.uid == claim.meta.uid
            && volume.annotations().contains_key(names::REPLACEMENT)
    };
    if let Some(volume) = cluster.get(&key)?.filter(is_begun) {
        return Ok(Adoption { claim, volume, class });
    }
    let is_its = |pv: &PersistentVolume| Pv::from(pv.clone()).claim.uid == claim.meta.uid;
    let old = cluster.get(&key)?.filter(|pv| is_its(pv) && claim.binding == Binding::Bound);
    let old = old
        .filter(|_| !claim.meta.terminating)
        .ok_or_else(|| refused(claim, "is not bound, so it has nothing to adopt"))?;
    check_unmounted(claim, world.pods_naming(&claim.meta.key))?;
    let (node, location) = locate(&old, world.nodes()).ok_or_else(|| {
        refused(claim, "has no local or hostPath PV that is tied to one existing node")
    })?;
    let record =
        record(world, claim, &old, node, location, pool).map_err(|why| refused(claim, &why))?;

    let policy = Pv::from(old.clone()).reclaim_policy;
    let mut new = objects::persistent_volume(&key.name, &node.name, &record, policy);
    let maker =
        old.annotations().get(names::PROVISIONED_BY).cloned().unwrap_or("an administrator".into());
    new.annotations_mut().insert(names::ADOPTED_FROM.into(), maker);
    for (key, value) in old.labels() {
        new.labels_mut().entry(key.clone()).or_insert(value.clone());
    }
    let spec = PoolVolumeSpec {
        node: node.name.clone(),
        volume: record,
        intent: Intent::Adopt,
        ..Default::default()
    };
    let mut volume = objects::pool_volume(&key.name, spec);
    volume.annotations_mut().insert(names::REPLACEMENT.into(), serde_json::to_string(&new)?);
    Ok(Adoption { claim, volume, class })
}

/// kubelet would go on tracking a mounted volume under the old PV's type.
fn check_unmounted<'a>(claim: &Claim, mut pods: impl Iterator<Item = &'a view::Pod>) -> Result {
    match pods.find(|pod| {
        pod.node.is_some() && !pod.finished && pod.claim_keys().any(|key| key == claim.meta.key)
    }) {
        Some(pod) => {
            Err(refused(claim, &format!("is mounted by pod {}; stop it first", pod.meta.name())))
        }
        None => Ok(()),
    }
}

fn record(
    world: &World,
    claim: &Claim,
    old: &PersistentVolume,
    node: &Node,
    location: &str,
    pool: Option<&str>,
) -> Result<VolumeRecord, String> {
    let at = format!("is at {}:{location}", node.name);
    let site = world.site(&node.name);
    let holding = site.iter().flat_map(|site| &site.spec.paths).filter(|wanted| {
        wanted.backend == Backend::Directory
            && pool.is_none_or(|pool| pool == wanted.pool)
            && inside(location, &wanted.path).is_some()
    });
    let of_class = world.class(&claim.class).and_then(view::Class::pool).unwrap_or(&claim.class);
    let rank = |wanted: &WantedPath| (wanted.path.len(), wanted.pool == of_class);
    let mut holding: Vec<&WantedPath> = holding.collect();
    holding.sort_by_key(|wanted| rank(wanted));
    let wanted = match holding.as_slice() {
        [] => {
            return Err(format!(
                "{at}, in no path of a Directory pool; apply what `kubectl localpool import` prints"
            ));
        }
        [.., a, b] if rank(a) == rank(b) => {
            return Err(format!("{at}, in pools {} and {}; choose with --pool", a.pool, b.pool));
        }
        [.., best] => best,
    };
    let found = site
        .iter()
        .flat_map(|site| &site.status)
        .flat_map(|s| &s.paths)
        .find(|found| found.path == wanted.path);
    if let Some(fault) = found.and_then(|found| found.fault.as_ref()) {
        return Err(format!("{at}, and {}", fault.message));
    }
    let disk = found
        .and_then(|found| found.disk.clone())
        .ok_or(format!("{at}, whose agent has not reported yet"))?;
    let pool = world.pool(&wanted.pool).ok_or(format!("{at}, whose pool is gone"))?;
    let (volume_type, volume_type_from) =
        volume_type::choose(claim, world.class(&claim.class), pool)
            .map_err(|cause| format!("has no volume type: {}", cause.message))?;
    Ok(VolumeRecord {
        pool: wanted.pool.clone(),
        path: wanted.path.clone(),
        disk,
        directory: inside(location, &wanted.path).unwrap_or_default().into(),
        backend: Backend::Directory,
        size: Pv::from(old.clone()).capacity,
        volume_type,
        volume_type_from,
        storage_class: claim.class.clone(),
        mount_options: old
            .spec
            .as_ref()
            .and_then(|spec| spec.mount_options.clone())
            .unwrap_or_default(),
        claim: claim.record(),
        ..VolumeRecord::default()
    })
}

fn perform(cluster: &Cluster, adoption: &Adoption) -> Result {
    let Adoption { claim, volume, .. } = adoption;
    let key = Key::global(volume.name_any());
    let new: PersistentVolume = serde_json::from_str(
        volume.annotations().get(names::REPLACEMENT).map_or("", String::as_str),
    )?;
    if volume.uid().is_none() {
        cluster.create(volume)?;
    }
    let answered = cluster.wait(&format!("the agent on {}", volume.spec.node), || {
        Ok(cluster.get::<PoolVolume>(&key)?.map(Volume::from).filter(|live| live.status.is_some()))
    })?;
    if let Some(old) =
        cluster.get::<PersistentVolume>(&key)?.map(Pv::from).filter(|pv| pv.ours.is_none())
    {
        if !answered.in_phase(Phase::Ready) {
            cluster.delete::<PoolVolume>(&answered.meta, DeleteParams::default())?;
            let why = answered.status.and_then(|status| status.fault).map(|fault| fault.message);
            return Err(refused(claim, &format!("is left as it was: {}", why.unwrap_or_default())));
        }
        let in_namespace = ListParams::default()
            .fields(&format!("metadata.namespace={}", claim.meta.key.namespace));
        let pods: Vec<view::Pod> =
            cluster.list::<Pod>(in_namespace)?.into_iter().map(Into::into).collect();
        check_unmounted(claim, pods.iter())?;
        pull_pv(cluster, &old.meta)?;
    }
    allow_growth(cluster, adoption)?;
    cluster.create(&new)?;
    await_bound(cluster, &claim.meta.key)
}

/// Kubernetes refuses a larger request unless the claim's class allows it.
fn allow_growth(cluster: &Cluster, adoption: &Adoption) -> Result {
    match adoption.class {
        _ if !adoption.class_forbids_growth() => Ok(()),
        Some(class) => cluster
            .patch::<StorageClass>(&class.meta, json!({ "allowVolumeExpansion": true }))
            .map(drop),
        None => {
            let class: StorageClass = from_value(json!({
                "metadata": { "name": adoption.claim.class },
                "provisioner": names::DRIVER,
                "parameters": { names::POOL_PARAMETER: adoption.volume.spec.volume.pool },
                "volumeBindingMode": "WaitForFirstConsumer",
                "allowVolumeExpansion": true,
            }))?;
            cluster.create(&class).map(drop)
        }
    }
}
