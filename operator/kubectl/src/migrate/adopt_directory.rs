//! `adopt --directory`: finds the directory's pool, and checks that the claim suits it.

use k8s_openapi::api::core::v1::Namespace;
use localpool_api::{
    Backend, Bytes, ClaimRecord, TypeSource, VolumeRecord, VolumeType, WantedPath,
};
use localpool_plan::{
    model::{ActiveCopy, Claim, Class, Key, Pool, Timestamp, World},
    reconcile::repair::adopt_directory::DirectoryAdoption,
    rules::{offer, request::check_access_modes, volume_type},
};

use super::{
    holding_path::{disk_of, holding_path},
    inside,
    translate::clean,
};
use crate::{
    cli::{Adopt, Place, claim_argument},
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    foreign_pvs::ForeignPvs,
    repair::drive::drive,
};

struct Planned {
    adoption: DirectoryAdoption,
    /// What else the user should know, as lines of the plan.
    notes: Vec<String>,
}

impl Task for Planned {
    fn subject(&self) -> String {
        format!("claim {}", self.adoption.claim_key())
    }

    fn describe(&self) -> String {
        let ActiveCopy { node, record } = &self.adoption.place;
        let VolumeRecord { volume_type, size, pool, .. } = record;
        let notes: String = self.notes.iter().map(|line| format!("\n  {line}")).collect();
        format!(
            "Make {node}:{} a {volume_type} volume of {size} in pool {pool}, for {}. Its reclaim policy is Retain.{notes}",
            record.location(),
            self.subject()
        )
    }
}

pub(super) fn adopt_directory(
    cluster: &Cluster,
    world: &World,
    (place, claim, size): (&Place, &str, Bytes),
    options: &Adopt,
) -> Result {
    let key = Key::new(cluster.namespace(), claim_argument(claim)?);
    if !key.is_valid() {
        return Err(Error::Refused(format!("no claim can be named {:?}", key.name)));
    }
    (cluster.get::<Namespace>(&Key::global(key.namespace.as_str()))?)
        .ok_or_else(|| Error::NotFound(format!("namespace {}", key.namespace)))?;
    world.node(&place.node).ok_or_else(|| Error::NotFound(format!("node {}", place.node)))?;
    let record = record(world, place, &key, size, options).map_err(Error::Refused)?;
    ForeignPvs::read(cluster, world)?.check_apart(
        &place.node,
        &record.path,
        &record.directory,
        "",
    )?;
    let place = ActiveCopy { node: place.node.clone(), record };
    let notes = notes(world, &place);
    let adoption =
        DirectoryAdoption::new(world, place, Timestamp::now()).map_err(Error::Refused)?;
    let plan = adoption.map(|adoption| Ok(Planned { adoption, notes }));
    options.consent.carry_out(plan.into_iter().collect(), |it| drive(cluster, it.adoption.clone()))
}

fn record(
    world: &World,
    place: &Place,
    key: &Key,
    size: Bytes,
    options: &Adopt,
) -> Result<VolumeRecord, String> {
    let written = place
        .path
        .as_deref()
        .filter(|it| it.starts_with('/') && !it.split('/').any(|part| part == ".."));
    let location = clean(written.ok_or("write the directory as NODE:/absolute/path, without ..")?);
    let (node, claim) = (&place.node, world.claim(key));
    let of_class = claim.and_then(|claim| world.class(&claim.class)?.pool());
    let chosen = options.pool.as_deref().or(of_class);
    let is_possible = |wanted: &WantedPath| chosen.is_none_or(|pool| pool == wanted.pool);
    let wanted = holding_path(world, node, &location, "", is_possible)
        .map_err(|why| format!("{node}:{location} {why}"))?
        .ok_or_else(|| {
            let mut paths = world.pool_node(node).into_iter().flat_map(|it| &it.spec.paths);
            if paths.any(|wanted| wanted.path == location) {
                return format!("{node}:{location} is a pool's path itself; move the files into a directory inside it, and name that");
            }
            let pool = match (chosen, &options.pool) {
                (None, _) => "a pool".into(),
                (Some(name), Some(_)) => format!("pool {name}"),
                (Some(name), None) => format!("pool {name}, which the class of claim {key} names"),
            };
            format!("{node}:{location} is not inside a path of {pool}; add the directory above it to a NodePathConfig")
        })?;
    let pool = world.pool(&wanted.pool).ok_or(format!("there is no pool {}", wanted.pool))?;
    claim.map(|claim| check_claim(world, claim, pool, size)).transpose()?;
    let class = world.class(claim.map_or(&wanted.pool, |claim| &claim.class));
    let (volume_type, volume_type_from) = match (options.volume_type, claim) {
        (Some(kind), _) => (kind, TypeSource::Claim),
        (None, Some(claim)) => volume_type::choose(claim, class, pool).map_err(|it| it.message)?,
        (None, None) => (pool.spec.volume_type, TypeSource::Pool),
    };
    let new_claim = || ClaimRecord {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        access_modes: vec!["ReadWriteOnce".into()],
        ..ClaimRecord::default()
    };
    // An Image's own options would keep a directory from being mounted.
    let takes_options = volume_type != VolumeType::HostPath && pool.spec.backend != Backend::Image;
    Ok(VolumeRecord {
        pool: wanted.pool.clone(),
        path: wanted.path.clone(),
        disk: disk_of(world, node, &wanted.path)?,
        directory: inside(&location, &wanted.path).unwrap_or_default().into(),
        backend: Backend::Directory,
        size,
        volume_type,
        volume_type_from,
        storage_class: claim.map_or(&wanted.pool, |claim| &claim.class).clone(),
        mount_options: class
            .filter(|_| takes_options)
            .map(Class::mount_options)
            .unwrap_or_default()
            .into(),
        claim: claim.map_or_else(new_claim, Claim::record),
        ..VolumeRecord::default()
    })
}

/// Fails unless a claim that exists could be bound to the volume, and would be served by the pool.
fn check_claim(world: &World, claim: &Claim, pool: &Pool, size: Bytes) -> Result<(), String> {
    let (key, name) = (&claim.meta.key, pool.meta.name());
    if claim.volume.is_some() && claim.capacity > Bytes::ZERO {
        // The adoption says whether that is this directory.
        Ok(())
    } else if world.class(&claim.class).and_then(Class::pool) != Some(name) {
        Err(format!("claim {key} has the class {:?}, which is none of pool {name}", claim.class))
    } else if claim.request > size {
        Err(format!(
            "claim {key} asks for {}; give --size at least that",
            claim.request.quantity().0
        ))
    } else if claim.block || claim.source.is_some() || claim.has_selector || claim.is_ephemeral {
        Err(format!(
            "claim {key} is a block device or an ephemeral volume, or has a data source or a selector; give --claim another name"
        ))
    } else {
        check_access_modes(claim, pool).map_err(|why| format!("claim {key} is refused: {why}"))
    }
}

fn notes(world: &World, ActiveCopy { node, record }: &ActiveCopy) -> Vec<String> {
    let (mut notes, pool) = (Vec::new(), &record.pool);
    if record.volume_type != VolumeType::HostPath {
        notes.push(
            "warning: if a pod has an fsGroup, kubelet changes the group and mode of every file; --volume-type hostPath prevents that".into(),
        );
    }
    if let Some(backend) =
        world.pool(pool).map(|it| it.spec.backend).filter(|it| *it != Backend::Directory)
    {
        notes.push(format!(
            "its size is not enforced until `kubectl localpool move pvc/{} -n {} --pool {pool}` gives it the {backend} backend",
            record.claim.name, record.claim.namespace
        ));
    }
    if let Some(Err(lack)) =
        offer::ledger(world, node).map(|it| it.admit_growth(record, record.size))
    {
        notes.push(format!(
            "warning: {node} {}, so no claim can be added or grown there afterwards",
            lack.message
        ));
    }
    notes
}
