//! `adopt`: finds out which claims the user means, and in which pool and path each one's data lies.

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{Backend, ReclaimPolicy, TypeSource, VolumeRecord, VolumeType, WantedPath};
use localpool_plan::{
    model::{ActiveCopy, Binding, Claim, Class, Key, Node, Pv, World},
    reconcile::repair::adopt::{Adoption, check_adoptable},
};

use super::{
    adopt_directory::adopt_directory,
    holding_path::{disk_of, holding_path},
    inside, locate,
};
use crate::{
    cli::{Adopt, claim_name},
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    foreign_pvs::ForeignPvs,
    repair::drive::drive,
};

struct Planned {
    adoption: Adoption,
    /// What changes besides the PV's owner, as lines of the plan.
    side_effects: Vec<String>,
}

impl Planned {
    /// `old` is the other provisioner's PV, unless an earlier run has removed it.
    fn new(world: &World, adoption: Adoption, old: Option<&PersistentVolume>) -> Self {
        let (record, class) = (&adoption.place.record, &adoption.class);
        let (kind, pool) = (record.volume_type, &record.pool);
        let mut side_effects = Vec::new();
        if adoption.allow_growth(world).is_some() {
            side_effects.push(match world.class(class) {
                Some(_) => format!("set allowVolumeExpansion on class {class}"),
                None => format!("create class {class} for pool {pool}"),
            });
        }
        let old_policy = old.map(|old| Pv::from(old.clone()).reclaim_policy);
        if adoption.must_retain && old_policy == Some(ReclaimPolicy::Delete) {
            side_effects
                .push("change its reclaim policy to Retain, to match its pool or class".into());
        }
        if old.map(type_of) == Some(VolumeType::HostPath) && kind != VolumeType::HostPath {
            side_effects.push(format!(
                "warning: unlike on a hostPath volume, kubelet applies a pod's fsGroup on a {kind} one, which changes the group and mode of every file (0600 becomes 0660)"
            ));
        }
        Self { adoption, side_effects }
    }
}

impl Task for Planned {
    fn subject(&self) -> String {
        format!("claim {}", self.adoption.claim)
    }

    fn describe(&self) -> String {
        let ActiveCopy { node, record } = &self.adoption.place;
        let (kind, pool) = (record.volume_type, &record.pool);
        let also: String = self.side_effects.iter().map(|line| format!("\n  {line}")).collect();
        format!(
            "Adopt {} at {node}:{} as a {kind} volume of pool {pool}.{also}",
            self.subject(),
            record.location()
        )
    }
}

pub fn adopt(cluster: &Cluster, options: &Adopt) -> Result {
    let world = cluster.read_world()?;
    if let (Some(place), Some(claim), Some(size)) =
        (&options.directory, &options.claim, options.size)
    {
        return adopt_directory(cluster, &world, (place, claim, size), options);
    }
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
    options.consent.carry_out(plan.collect(), |it| drive(cluster, it.adoption.clone()))
}

fn refused(claim: &Claim, why: &str) -> Error {
    Error::Refused(format!("claim {} {why}", claim.meta.key))
}

fn plan(
    cluster: &Cluster,
    world: &World,
    foreign: &ForeignPvs,
    claim: &Claim,
    options: &Adopt,
) -> Result<Planned> {
    let name = claim.volume_name();
    let old = cluster.get::<PersistentVolume>(&name.key())?.map(|old| (Pv::from(old.clone()), old));
    let old = old.filter(|(pv, _)| pv.claim.uid == claim.meta.uid && pv.ours.is_none());
    if let Some(adoption) = Adoption::resumed(world, claim).filter(|_| old.is_none()) {
        return Ok(Planned::new(world, adoption, None));
    }
    let (pv, old) = old
        .filter(|_| claim.binding == Binding::Bound && !claim.meta.terminating)
        .ok_or_else(|| refused(claim, "is not bound, so it has nothing to adopt"))?;
    check_adoptable(world, &pv).map_err(Error::Refused)?;
    // A PV that names its node knows better.
    let chosen = options.node.as_deref().filter(|_| pv.node_affinity.is_none());
    let nodes = world.nodes().filter(|node| chosen.is_none_or(|name| node.name.as_str() == name));
    let (node, location) = locate(&old, nodes).ok_or_else(|| {
        let advice = "if its PV names no node, give --node the one that has the data";
        refused(
            claim,
            &format!("has no local or hostPath PV that is tied to one existing node; {advice}"),
        )
    })?;
    let record =
        record(world, claim, &old, node, location, options).map_err(|why| refused(claim, &why))?;
    foreign
        .check_apart(&node.name, &record.path, &record.directory, name.as_str())
        .map_err(|why| refused(claim, &format!("is left as it is: {why}")))?;
    let adoption = Adoption::new(world, claim, &pv, ActiveCopy { node: node.name.clone(), record });
    Ok(Planned::new(world, adoption, Some(&old)))
}

fn type_of(pv: &PersistentVolume) -> VolumeType {
    match pv.spec.as_ref().and_then(|spec| spec.local.as_ref()) {
        Some(_) => VolumeType::Local,
        None => VolumeType::HostPath,
    }
}

/// The record of the directory at `location`, in the pool whose path holds it most closely.
fn record(
    world: &World,
    claim: &Claim,
    old: &PersistentVolume,
    node: &Node,
    location: &str,
    options: &Adopt,
) -> Result<VolumeRecord, String> {
    let at = format!("is at {}:{location}", node.name);
    let of_class = world.class(&claim.class).and_then(Class::pool).unwrap_or(&claim.class);
    let is_possible = |wanted: &WantedPath| {
        wanted.backend == Backend::Directory
            && options.pool.as_ref().is_none_or(|pool| *pool == wanted.pool)
    };
    let wanted = holding_path(world, &node.name, location, of_class, is_possible)
        .map_err(|why| format!("{at}, which {why}"))?
        .ok_or(format!(
            "{at}, which is in no path of a Directory pool; apply what `kubectl localpool import` prints"
        ))?;
    let disk =
        disk_of(world, &node.name, &wanted.path).map_err(|why| format!("{at}, and {why}"))?;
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
