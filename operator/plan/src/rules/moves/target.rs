//! The copy that a volume becomes on its target.

use localpool_api::{
    Backend, Bytes, CopyPlace, FsType, MovedCopy, NodeName, Reason, TypeSource, VolumeMoveSpec,
    VolumeRecord, VolumeType,
};

use super::{group::Member, obstacle::Obstacle};
use crate::{
    model::{CopyName, Timestamp, World, normal_path, origin, overlap},
    rules::{
        data_source,
        ledger::{Need, Place},
        request::{default_directory, rounded},
    },
};

/// A member's new copy, before its node and path are chosen.
pub(super) struct Wanted<'a> {
    pub member: Member<'a>,
    /// With the source's path, disk and directory.
    record: VolumeRecord,
    /// The one path that will do, if there is one.
    path: Option<&'a str>,
    /// In a rollback, what it is filled from.
    pub snapshot: Option<CopyPlace>,
}

impl<'a> Wanted<'a> {
    /// `spec` is `None` for a claim that only comes along.
    pub fn of(
        world: &'a World,
        member: Member<'a>,
        spec: Option<&'a VolumeMoveSpec>,
    ) -> Result<Self, Obstacle> {
        let (source, key) = (&member.copy.spec.volume, &member.claim.meta.key);
        let named_pool = spec.and_then(|spec| spec.pool.as_deref());
        let name = named_pool.unwrap_or(&source.pool);
        let pool = world.pool(name).ok_or_else(|| {
            let message = format!("there is no LocalStoragePool named {name}; apply one");
            Obstacle::passing(Reason::UnknownPool, message)
        })?;
        if name != source.pool
            && member.claim.is_read_write_many()
            && !pool.spec.allow_read_write_many
        {
            return Err(Obstacle::impossible(format!(
                "claim {key} is ReadWriteMany, and pool {name} does not allow that; set allowReadWriteMany: true in it, or name another pool"
            )));
        }
        let (backend, fs_type) = match (named_pool, pool.spec.backend) {
            (None, _) => (source.backend, source.fs_type),
            (_, Backend::Image) if source.is_block() => (Backend::Image, None),
            (_, Backend::Image) => (Backend::Image, Some(pool.spec.fs_type.unwrap_or_default())),
            (_, other) if source.is_block() => {
                return Err(Obstacle::impossible(format!(
                    "claim {key} is a block device, and pool {name} has the backend {other}; use a pool with backend: Image"
                )));
            }
            (_, other) => (other, None::<FsType>),
        };
        let volume_type = volume_type(member, backend, spec.and_then(|spec| spec.volume_type))?;
        let record = VolumeRecord {
            pool: name.into(),
            backend,
            fs_type,
            size: rounded(backend, fs_type, size_of(member)),
            volume_type,
            volume_type_from: match volume_type == source.volume_type {
                true => source.volume_type_from,
                false => TypeSource::Claim,
            },
            mount_options: member
                .pv
                .ours
                .iter()
                .flat_map(|it| &it.record.mount_options)
                .cloned()
                .collect(),
            claim: member.claim.record(),
            pv_uid: None,
            trash_retention: Some(pool.spec.trash_retention),
            ..source.clone()
        };
        let class = world.class(&member.claim.class).filter(|class| class.pool() == Some(name));
        let path = (spec.and_then(|spec| spec.path.as_deref()).map(normal_path))
            .or(class.and_then(|class| class.node_path()));
        let snapshot = spec.and_then(|spec| spec.snapshot.as_deref());
        let snapshot = snapshot.map(|name| snapshot_for(world, member, name)).transpose()?;
        Ok(Self { member, record, path, snapshot })
    }

    /// Whether the volume is all that `spec` asks for, apart from its node.
    pub fn is_met(&self, spec: &VolumeMoveSpec) -> bool {
        let kind = |it: &VolumeRecord| (it.pool.clone(), it.backend, it.fs_type, it.volume_type);
        let source = &self.member.copy.spec.volume;
        kind(source) == kind(&self.record)
            && spec.path.as_deref().is_none_or(|path| normal_path(path) == source.path)
            && !spec.leave_path
            && self.snapshot.is_none()
    }

    /// Fails if the source is known to hold more than the target's backend would let it.
    pub fn check_fits(&self) -> Result<(), Obstacle> {
        let VolumeRecord { backend, size, .. } = self.record;
        let held = self.member.copy.status.as_ref().and_then(|status| status.over_size);
        match held
            .filter(|held| *held > size && self.snapshot.is_none() && backend != Backend::Directory)
        {
            Some(held) => Err(Obstacle::passing(
                Reason::DoesNotFit,
                format!(
                    "claim {} holds {held}, and the {backend} backend would limit it to {size}; \
                     raise its request, or delete files that you do not need",
                    self.member.claim.meta.key
                ),
            )),
            None => Ok(()),
        }
    }

    pub fn need(&self) -> Need<'_> {
        Need { pool: &self.record.pool, size: self.record.size, path: self.path }
    }

    pub fn at(&self, world: &World, node: &NodeName, place: Place, now: Timestamp) -> MovedCopy {
        let name = next_name(world, &self.member.copy.name, now);
        let mut volume = VolumeRecord {
            path: place.path.into(),
            disk: place.disk.into(),
            ..self.record.clone()
        };
        // A directory that a pathPattern has named keeps its name wherever that is free.
        let has_volumes_name = origin(&volume.directory).is_some()
            || volume.directory.starts_with(self.member.copy.name.as_str());
        if has_volumes_name || is_taken(world, node, &volume) {
            volume.directory = default_directory(&name, &self.member.claim.meta.key);
        }
        MovedCopy { name: name.to_string(), node: node.clone(), volume }
    }
}

/// Finds the snapshot of a rollback, and checks that the claim can hold it.
fn snapshot_for(world: &World, member: Member, name: &str) -> Result<CopyPlace, Obstacle> {
    let key = &member.claim.meta.key;
    let (copy, record) = data_source::snapshot_named(world, &key.sibling(name))?;
    if copy.spec.volume.is_block() != member.claim.block {
        return Err(Obstacle::impossible(format!(
            "snapshot {name} and claim {key} differ in their volumeMode; choose another snapshot"
        )));
    }
    if size_of(member) < record.restore_size {
        let message = format!(
            "snapshot {name} was taken of a volume of {}, and claim {key} has only {}; raise its \
             request",
            record.restore_size,
            size_of(member)
        );
        return Err(Obstacle::passing(Reason::DoesNotFit, message));
    }
    data_source::check_readable(world, copy)?;
    Ok(copy.place())
}

/// The size that the source has reached. Growth that is under way is followed once it is done.
fn size_of(member: Member) -> Bytes {
    member.copy.reached_size().unwrap_or_default().max(member.pv.capacity)
}

fn volume_type(
    member: Member,
    backend: Backend,
    asked: Option<VolumeType>,
) -> Result<VolumeType, Obstacle> {
    let key = &member.claim.meta.key;
    let has_options = member.pv.ours.as_ref().is_some_and(|it| !it.record.mount_options.is_empty());
    match asked {
        None if backend == Backend::Image => Ok(VolumeType::Csi),
        None => Ok(member.copy.spec.volume.volume_type),
        Some(other) if backend == Backend::Image && other != VolumeType::Csi => {
            Err(Obstacle::impossible(format!(
                "claim {key} would be an Image, and those are csi volumes only; remove volumeType, or name a pool with another backend"
            )))
        }
        Some(VolumeType::HostPath) if has_options => Err(Obstacle::impossible(format!(
            "the PV of claim {key} has mountOptions, which hostPath volumes do not support; use \
             volumeType csi or local"
        ))),
        Some(asked) => Ok(asked),
    }
}

/// Names the next copy. Its epoch is the time in seconds, so it is new even if the cluster has
/// forgotten earlier copies, and above every known one even if the clock has gone back.
pub(super) fn next_name(world: &World, source: &CopyName, now: Timestamp) -> CopyName {
    let volume = source.volume();
    let strays = world
        .strays()
        .chain(world.stray_snapshots())
        .filter(|(_, stray)| stray.name.starts_with(volume.as_str()));
    let known = (world
        .copies_of(&volume)
        .chain(world.copies_of_snapshot(&volume))
        .map(|copy| copy.name.epoch()))
    .chain(strays.map(|(_, stray)| CopyName::from(stray.name.as_str()).epoch()));
    let after_known = known.max().unwrap_or_default().saturating_add(1);
    volume.copy(after_known.max(u32::try_from(now.as_second()).unwrap_or_default()))
}

/// Whether anything is known to be in the directory. The agent has the last word.
fn is_taken(world: &World, node: &NodeName, wanted: &VolumeRecord) -> bool {
    let Some(pool_node) = world.pool_node(node) else { return false };
    let unrecorded = pool_node.report_on(&wanted.path).into_iter().flat_map(|it| &it.unrecorded);
    let strays = world.strays_at(pool_node).filter(|stray| stray.expires.is_none());
    (world.copies_on(node).map(|copy| copy.spec.volume.location()))
        .chain(strays.map(|stray| stray.volume.location()))
        .chain(unrecorded.map(|directory| format!("{}/{directory}", wanted.path)))
        .any(|other| overlap(&other, &wanted.location()))
}
