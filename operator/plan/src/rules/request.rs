//! Checks what a claim and its class ask for, before anything is made.

use localpool_api::{
    Backend, Bytes, Cause, FsType, Reason, ReclaimPolicy, TypeSource, VolumeRecord, VolumeType,
    names,
};

use super::{
    data_source::DataSource, ledger::Place, pattern::Pattern, stateful_size::annotated_size,
    volume_type,
};
use crate::model::{Claim, Class, CopyName, FILE_NAME_LIMIT, Key, Pool, World, resembles_type_key};

/// A claim that a pool can serve, given room.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub claim: &'a Claim,
    pub class: &'a Class,
    pub pool: &'a Pool,
    /// The volume's size: the claim's request, [`rounded`], or what its source or its predecessor
    /// has grown to.
    pub size: Bytes,
    /// What its path must have room for: the StatefulSet's size, to which it is raised once bound.
    pub room: Bytes,
    /// Relative to the path that is chosen.
    pub directory: String,
    pub fs_type: Option<FsType>,
    pub volume_type: VolumeType,
    pub volume_type_from: TypeSource,
    /// What its volume is still to be filled from.
    pub source: Option<DataSource<'a>>,
}

/// Reads a size that a person has typed. A bare number is refused: `20` is rarely meant as 20 bytes.
pub fn size_with_unit(text: &str) -> Option<Bytes> {
    text.parse().ok().filter(|_| text.ends_with(|last| "ikMGTPE".contains(last)))
}

/// The size that the backend really makes.
pub fn rounded(backend: Backend, fs_type: Option<FsType>, size: Bytes) -> Bytes {
    let minimum = match (backend, fs_type) {
        (Backend::Image, Some(FsType::Xfs)) => 300,
        (Backend::Image, Some(FsType::Ext4)) => 16,
        (Backend::Image, None) => 1,
        (Backend::Quota | Backend::Btrfs, _) => return size.max(Bytes::mib(1)),
        (Backend::Directory, _) => return size,
    };
    Bytes::mib(size.0.div_ceil(1 << 20).max(minimum))
}

impl<'a> Request<'a> {
    pub fn of(world: &'a World, claim: &'a Claim, class: &'a Class) -> Result<Self, Cause> {
        let pool = pool_of(world, class)?;
        let backend = pool.spec.backend;
        check_claim(claim, pool)?;
        let (volume_type, volume_type_from) = volume_type::choose(claim, Some(class), pool)?;
        if volume_type == VolumeType::HostPath && !class.mount_options().is_empty() {
            let message = format!(
                "class {} has mountOptions, which hostPath volumes do not support; use volumeType \
                 csi or local",
                class.meta.name()
            );
            return Err(Cause::new(Reason::InvalidVolumeType, message));
        }
        let fs_type = (backend == Backend::Image && !claim.block)
            .then(|| pool.spec.fs_type.unwrap_or_default());
        let grown = grown_to(world, claim).unwrap_or_default();
        let size = rounded(backend, fs_type, claim.request.max(grown));
        let annotated = annotated_size(world, claim).unwrap_or_default();
        let room = rounded(backend, fs_type, annotated.max(size));
        let directory = directory(claim, class)?;
        Ok(Self {
            claim,
            class,
            pool,
            size,
            room,
            directory,
            fs_type,
            volume_type,
            volume_type_from,
            source: None,
        })
    }

    /// The same for a volume that is filled from `source`, and so is at least as large.
    pub(crate) fn filled_from(self, source: DataSource<'a>) -> Self {
        let size = self.size.max(rounded(self.pool.spec.backend, self.fs_type, source.size));
        Self { size, room: self.room.max(size), source: Some(source), ..self }
    }

    /// Its size, if that is above what the claim asks for. No quota has admitted that.
    pub(crate) fn rises_to(&self) -> Option<Bytes> {
        let admitted = rounded(self.pool.spec.backend, self.fs_type, self.claim.request);
        (self.size > admitted).then_some(self.size)
    }

    /// The reclaim policy of the claim's PV. For the pool's own class it is read from the pool, since
    /// the class may not have caught up with a change yet.
    pub fn reclaim_policy(&self) -> ReclaimPolicy {
        match self.class.object.reclaim_policy.as_deref() {
            _ if self.class.is_pools_own() => self.pool.spec.reclaim_policy,
            Some("Retain") => ReclaimPolicy::Retain,
            _ => ReclaimPolicy::Delete,
        }
    }

    pub(crate) fn record_at(&self, place: Place) -> VolumeRecord {
        VolumeRecord {
            pool: self.pool.meta.name().into(),
            path: place.path.into(),
            disk: place.disk.into(),
            directory: self.directory.clone(),
            backend: self.pool.spec.backend,
            fs_type: self.fs_type,
            size: self.size,
            access: self.pool.spec.directory,
            volume_type: self.volume_type,
            volume_type_from: self.volume_type_from,
            storage_class: self.claim.class.clone(),
            mount_options: match self.claim.block && self.class.has_options_from_pool() {
                true => Vec::new(),
                false => self.class.mount_options().to_vec(),
            },
            claim: self.claim.record(),
            pv_uid: None,
            trash_retention: Some(self.pool.spec.trash_retention),
            snapshot: None,
        }
    }
}

/// The size of the claim before this one, if that was released and was larger. A StatefulSet may
/// create the claim from its template before `release` does, and then only the old PV tells.
pub(crate) fn grown_to(world: &World, claim: &Claim) -> Option<Bytes> {
    let mut earlier = (world.pvs_with_saved(&claim.meta.key))
        .filter(|pv| !pv.meta.terminating && pv.replaced_by.is_none());
    let size = match claim.annotation(names::GROWN_TO) {
        Some(own) => own.parse().ok(),
        None => earlier.find_map(|pv| pv.saved_size()),
    };
    size.filter(|size| *size > claim.request)
}

/// The directory of a copy without a `pathPattern`. It has the copy's name, so no other wants it.
pub fn default_directory(copy: &CopyName, claim: &Key) -> String {
    names::shortened(&format!("{copy}_{}_{}", claim.namespace, claim.name), FILE_NAME_LIMIT)
}

fn directory(claim: &Claim, class: &Class) -> Result<String, Cause> {
    let Some(pattern) = class.parameter(names::PATH_PATTERN_PARAMETER) else {
        return Ok(default_directory(&claim.volume_name().first_copy(), &claim.meta.key));
    };
    Pattern::parse(pattern).and_then(|pattern| pattern.render(claim)).map_err(|error| {
        Cause::new(
            Reason::UnsupportedClaim,
            format!("the pathPattern of class {} {error}", class.meta.name()),
        )
    })
}

/// The pool of one of our classes, if the class is sound.
pub fn pool_of<'a>(world: &'a World, class: &Class) -> Result<&'a Pool, Cause> {
    let name = class.meta.name();
    let invalid =
        |problem: String| Cause::new(Reason::InvalidClass, format!("class {name} {problem}"));
    let mut parameters = class.object.parameters.iter().flatten();
    let known = [names::POOL_PARAMETER, names::NODE_PATH_PARAMETER, names::PATH_PATTERN_PARAMETER];
    if let Some((unknown, _)) = parameters.find(|(key, _)| !known.contains(&key.as_str())) {
        let advice = match resembles_type_key(unknown) {
            true => "set the annotation defaultVolumeType instead",
            false if names::OWNER_PATTERNS.contains(&unknown.as_str()) => {
                "set uid, gid and mode in the pool's directory field instead"
            }
            false => "the known ones are pool, nodePath and pathPattern",
        };
        return Err(invalid(format!("has the unknown parameter {unknown:?}; {advice}")));
    }
    if let Some(Err(error)) = class.parameter(names::PATH_PATTERN_PARAMETER).map(Pattern::parse) {
        return Err(invalid(format!("has a pathPattern that {error}")));
    }
    let Some(pool) = class.pool() else {
        return Err(invalid("names no pool; create it with parameters: {pool: NAME}".into()));
    };
    if class.object.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer") {
        return Err(invalid(
            "binds claims before a node is chosen; create it with volumeBindingMode: \
             WaitForFirstConsumer"
                .into(),
        ));
    }
    world.pool(pool).ok_or_else(|| {
        let message =
            format!("class {name} names pool {pool:?}; apply a LocalStoragePool of that name");
        Cause::new(Reason::UnknownPool, message)
    })
}

/// Fails if the pool does not serve one of the claim's access modes. Whatever they are, all pods run on
/// the volume's node.
pub fn check_access_modes(claim: &Claim, pool: &Pool) -> Result<(), String> {
    let has = |mode: &str| claim.access_modes.iter().any(|it| it == mode);
    if claim.is_read_write_many() && !pool.spec.allow_read_write_many {
        Err(format!(
            "ReadWriteMany needs storage that several nodes reach; use ReadWriteOnce, which pods on one node can share, or set allowReadWriteMany: true in pool {} if the claim's pods may all run on one node",
            pool.meta.name()
        ))
    } else if has("ReadOnlyMany") && !claim.is_copied() && !claim.is_read_write_many() {
        // A copied claim passes, since backup tools ask for a read-only claim from a snapshot.
        Err("ReadOnlyMany needs storage that several nodes reach; use ReadWriteOnce, which pods on one node can share".into())
    } else {
        Ok(())
    }
}

fn check_claim(claim: &Claim, pool: &Pool) -> Result<(), Cause> {
    let backend = pool.spec.backend;
    let problem = if let Err(problem) = check_access_modes(claim, pool) {
        problem
    } else if claim.has_selector {
        "a claim with a selector binds only to an existing PV, so no volume is created; remove \
         spec.selector"
            .into()
    } else if claim.block && backend != Backend::Image {
        format!(
            "the {backend} backend makes directories; for volumeMode: Block use a pool with backend: Image"
        )
    } else if claim.has_attributes_class {
        "localpool has no volume attributes; remove volumeAttributesClassName".into()
    } else {
        return Ok(());
    };
    Err(Cause::new(Reason::UnsupportedClaim, problem))
}
