//! `adopt`: swaps another provisioner's PV for one of ours, on the same directory.
//!
//! The PoolVolume comes first, so the agent checks the directory before the PV is touched.

use k8s_openapi::api::{
    core::v1::{PersistentVolume, Pod},
    storage::v1::StorageClass,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams},
};
use localpool_api::{
    Backend, Intent, PoolVolume, PoolVolumeSpec, ReclaimPolicy, TypeSource, VolumeRecord,
    VolumeType, WantedPath, names,
};
use localpool_plan::{
    World, objects,
    view::{self, Binding, Claim, Key, Node, Pv, Volume},
};
use serde_json::{from_value, json};

use super::{inside, locate};
use crate::{
    cli::{Adopt, claim_name},
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    foreign_pvs::ForeignPvs,
    repair::{
        await_bound,
        replace_pv::{
            carry_over, check_can_create, check_finalizers, hold_directory, remove_pv, saved_pv,
        },
    },
};

struct Adoption<'a> {
    claim: &'a Claim,
    volume: PoolVolume,
    class: Option<&'a view::Class>,
    /// The other provisioner's PV, unless an earlier run has removed it.
    old: Option<PersistentVolume>,
    /// The pool or the class keeps data, perhaps in place of a teardown script that did.
    must_retain: bool,
}

impl Adoption<'_> {
    /// Our PV in place of `old`, with its reclaim policy unless that would keep less.
    fn successor(&self, old: &PersistentVolume) -> PersistentVolume {
        let PoolVolumeSpec { node, volume: record, .. } = &self.volume.spec;
        let policy = match self.must_retain {
            true => ReclaimPolicy::Retain,
            false => Pv::from(old.clone()).reclaim_policy,
        };
        let mut new = objects::persistent_volume(&old.name_any(), node, record, policy);
        let maker = old.annotations().get(names::PROVISIONED_BY).cloned();
        let maker = maker.unwrap_or("an administrator".into());
        new.annotations_mut().insert(names::ADOPTED_FROM.into(), maker);
        carry_over(old, &mut new);
        new
    }

    /// What changes besides the PV's owner, as lines of the plan.
    fn side_effects(&self) -> Vec<String> {
        let record = &self.volume.spec.volume;
        let (kind, pool, class) = (record.volume_type, &record.pool, &self.claim.class);
        let mut lines = Vec::new();
        if self.class_forbids_growth() {
            lines.push(match self.class {
                Some(_) => format!("set allowVolumeExpansion on class {class}"),
                None => format!("create class {class} for pool {pool}"),
            });
        }
        let Some(old) = &self.old else { return lines };
        if self.must_retain && Pv::from(old.clone()).reclaim_policy == ReclaimPolicy::Delete {
            lines.push("change its reclaim policy to Retain, as its pool or class has".into());
        }
        if type_of(old) == VolumeType::HostPath && kind != VolumeType::HostPath {
            lines.push(format!(
                "warning: unlike on a hostPath volume, kubelet applies a pod's fsGroup on a {kind} one, which changes the group and mode of every file (0600 becomes 0660)"
            ));
        }
        lines
    }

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
        let (kind, pool) = (record.volume_type, &record.pool);
        let also: String = self.side_effects().iter().map(|line| format!("\n  {line}")).collect();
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
    let of_class = options
        .class
        .iter()
        .flat_map(|class| world.claims_in_class(class))
        .filter(|claim| claim.volume.is_some() && cluster.includes(&claim.meta.key.namespace));
    let is_done = |claim: &Claim| {
        claim.binding == Binding::Bound
            && world.pv(&claim.volume_name()).is_some_and(|pv| pv.ours.is_some())
    };
    let claims =
        named.chain(of_class.map(Ok)).filter(|claim| !claim.as_ref().is_ok_and(|c| is_done(c)));
    let foreign = ForeignPvs::read(cluster, &world)?;
    let plan = claims.map(|claim| plan(cluster, &world, &foreign, claim?, options));
    options.consent.carry_out(plan.collect(), |adoption| perform(cluster, adoption))
}

fn refused(claim: &Claim, why: &str) -> Error {
    Error::Refused(format!("claim {} {why}", claim.meta.key))
}

fn plan<'a>(
    cluster: &Cluster,
    world: &'a World,
    foreign: &ForeignPvs,
    claim: &'a Claim,
    options: &Adopt,
) -> Result<Adoption<'a>> {
    let (key, class) = (Key::global(claim.volume_name()), world.class(&claim.class));
    let adoption = |volume: PoolVolume, old| {
        let of_pool = world.pool(&volume.spec.volume.pool).map(|pool| pool.spec.reclaim_policy);
        let of_class = class.and_then(|class| class.object.reclaim_policy.as_deref());
        let must_retain = of_pool == Some(ReclaimPolicy::Retain) || of_class == Some("Retain");
        Adoption { claim, volume, class, old, must_retain }
    };
    let is_its = |pv: &PersistentVolume| {
        let pv = Pv::from(pv.clone());
        pv.claim.uid == claim.meta.uid && pv.ours.is_none()
    };
    let old = cluster.get(&key)?.filter(is_its);
    if old.is_none() {
        let is_begun = |volume: &PoolVolume| {
            volume.spec.volume.claim.uid == claim.meta.uid
                && volume.annotations().contains_key(names::REPLACEMENT)
        };
        if let Some(volume) = cluster.get(&key)?.filter(is_begun) {
            return Ok(adoption(volume, None));
        }
    }
    let old = old
        .filter(|_| claim.binding == Binding::Bound && !claim.meta.terminating)
        .ok_or_else(|| refused(claim, "is not bound, so it has nothing to adopt"))?;
    check_finalizers(&Pv::from(old.clone()))?;
    check_unmounted(claim, world.pods_naming(&claim.meta.key))?;
    let (node, location) = locate(&old, world.nodes()).ok_or_else(|| {
        refused(claim, "has no local or hostPath PV that is tied to one existing node")
    })?;
    let record =
        record(world, claim, &old, node, location, options).map_err(|why| refused(claim, &why))?;
    foreign
        .check_apart(&node.name, &record.path, &record.directory, &key.name)
        .map_err(|why| refused(claim, &format!("is left as it is: {why}")))?;
    let spec = PoolVolumeSpec {
        node: node.name.clone(),
        volume: record,
        intent: Intent::Adopt,
        ..Default::default()
    };
    Ok(adoption(objects::pool_volume(&key.name, spec), Some(old)))
}

fn type_of(pv: &PersistentVolume) -> VolumeType {
    match pv.spec.as_ref().and_then(|spec| spec.local.as_ref()) {
        Some(_) => VolumeType::Local,
        None => VolumeType::HostPath,
    }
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
    options: &Adopt,
) -> Result<VolumeRecord, String> {
    let at = format!("is at {}:{location}", node.name);
    let site = world.site(&node.name);
    let holding = site.iter().flat_map(|site| &site.spec.paths).filter(|wanted| {
        wanted.backend == Backend::Directory
            && options.pool.as_ref().is_none_or(|pool| *pool == wanted.pool)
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
    let found = site.and_then(|site| site.report_on(&wanted.path));
    if let Some(fault) = found.and_then(|found| found.fault.as_ref()) {
        return Err(format!("{at}, and {}", fault.message));
    }
    let disk = found
        .and_then(|found| found.disk.clone())
        .ok_or(format!("{at}, whose agent has not reported yet"))?;
    Ok(VolumeRecord {
        pool: wanted.pool.clone(),
        path: wanted.path.clone(),
        disk,
        directory: inside(location, &wanted.path).unwrap_or_default().into(),
        backend: Backend::Directory,
        size: Pv::from(old.clone()).capacity,
        // kubelet treats the files differently under another type.
        volume_type: options.volume_type.unwrap_or(type_of(old)),
        volume_type_from: TypeSource::Claim,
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
    let Adoption { claim, volume, old, .. } = adoption;
    let mut new = saved_pv(volume)?;
    if let Some(old) = old {
        let successor = adoption.successor(old);
        check_can_create(cluster, &successor)?;
        if let Err(cause) = hold_directory(cluster, volume)? {
            if let Some(live) = cluster.get::<PoolVolume>(&Key::global(volume.name_any()))? {
                cluster.delete::<PoolVolume>(&Volume::from(live).meta, DeleteParams::default())?;
            }
            return Err(refused(claim, &format!("is left as it was: {}", cause.message)));
        }
        let in_namespace = ListParams::default()
            .fields(&format!("metadata.namespace={}", claim.meta.key.namespace));
        let pods: Vec<view::Pod> =
            cluster.list::<Pod>(in_namespace)?.into_iter().map(Into::into).collect();
        check_unmounted(claim, pods.iter())?;
        let old = Pv::from(old.clone()).meta;
        new = remove_pv(cluster, (&old.key, &old.uid), |old| adoption.successor(old))?;
    }
    let new = new.ok_or_else(|| refused(claim, "lost its PV meanwhile; run adopt again"))?;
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
