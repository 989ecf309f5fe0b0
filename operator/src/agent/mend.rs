//! A person's request to write damaged or missing files anew. No step changes a volume's data.

use localpool_api::{Bytes, ClaimRecord, Intent, Reason, Repair, VolumeRecord, names};
use localpool_disk::{Error, NewCopy};
use localpool_plan::{
    agent::{CopyOnPath, Lookup, Manifest},
    model::{CopyName, Origin, VolumeCopy, first_few, origin, overlap},
};

use super::{Agent, commands::Refusal, convert, locks::Guard, records::OpenPath};

/// A path that is open, with what a repair of it needs.
struct Mending<'a> {
    agent: &'a Agent,
    open: OpenPath,
    namespace: Option<&'a str>,
    /// The directories that the person has named.
    directories: &'a [String],
}

impl Agent {
    pub(super) fn mend(&self, repair: &Repair) -> Result<(), Refusal> {
        self.mend_known_paths()?;
        let Some(path) = &repair.path else { return Ok(()) };
        if !self.inventory.lock().paths.contains_key(path) {
            return Err(Refusal::UnknownPath(path.clone()));
        }
        self.probe_thoroughly(path);
        self.mend_identity(path, &repair.directories)?;
        self.probe_thoroughly(path);
        let state =
            self.inventory.lock().paths.get(path).map(|it| (it.disk.clone(), it.fault.clone()));
        let disk = match state {
            Some((_, Some(fault))) => return Err(Refusal::NotMended(fault.message)),
            Some((Some(disk), None)) => disk,
            _ => return Err(Refusal::UnknownPath(path.clone())),
        };
        let open = self.open_path(path, &disk)?;
        let (namespace, directories) = (repair.namespace.as_deref(), &repair.directories);
        let outcome = Mending { agent: self, open, namespace, directories }.all();
        self.probe_thoroughly(path);
        outcome
    }
}

impl Mending<'_> {
    /// Mends every record of the path. One that cannot be mended stops no other.
    fn all(&self) -> Result<(), Refusal> {
        let mut outcomes = Vec::new();
        let (records, unreadable) = self.open.store.records()?;
        for record in records.iter().filter(|record| self.pool_volume(&record.name).is_none()) {
            outcomes.push(self.set_aside_if_misplaced(&record.name));
        }
        self.reindex()?;

        let expected =
            self.agent.inventory.lock().expected_copies(&self.open.path, &self.open.disk);
        for copy in expected.iter().filter_map(|(name, _)| self.pool_volume(name)) {
            outcomes.push(self.rebuild_from_pool_volume(&copy));
        }
        // Nothing tells whose these were. Once they are out of the way, their data is found below.
        for damaged in unreadable.iter().filter(|it| it.is_damaged && self.namespace.is_none()) {
            if self.pool_volume(&damaged.name).is_none() {
                outcomes.push(self.set_aside_if_damaged(&damaged.name));
            }
        }
        self.reindex()?;

        let unrecorded = self.open.store.unrecorded(usize::MAX)?;
        for directory in &unrecorded {
            let Some(origin) = origin(directory) else { continue };
            let namespace = origin.claim.map(|(namespace, _)| namespace);
            if self.namespace.is_none() || self.namespace == namespace {
                outcomes.push(self.rebuild_from_data(directory, origin));
            }
        }
        let is_of_pv = |directory: &String| expected.iter().any(|(_, of_pv)| of_pv == directory);
        for directory in self.directories.iter().filter(|it| !is_of_pv(it) && self.lacks_name(it)) {
            let name = format!("pvc-{}", names::digest(&format!("{} {directory}", self.open.disk)));
            outcomes.push(self.rebuild_from_data(directory, Origin { name: &name, claim: None }));
        }

        let failures: Vec<String> =
            outcomes.into_iter().filter_map(Result::err).map(|it| it.to_string()).collect();
        if failures.is_empty() { Ok(()) } else { Err(Refusal::NotMended(first_few(failures))) }
    }

    /// Whether a directory's own name gives it no volume name: a pattern made it, or it is a copy
    /// such as `<directory>.bak`, whose original has the name.
    fn lacks_name(&self, directory: &str) -> bool {
        origin(directory).is_none_or(|origin| {
            let original = self.open.store.record(origin.name).ok().flatten();
            origin.claim.is_some() && original.is_some_and(|it| it.directory != directory)
        })
    }

    /// The PoolVolume of this name, if it is meant to be on this disk.
    fn pool_volume(&self, name: &str) -> Option<VolumeCopy> {
        let inventory = self.agent.inventory.lock();
        let is_here = |it: &&VolumeCopy| {
            it.spec.volume.path == self.open.path && it.spec.volume.disk == self.open.disk
        };
        inventory.pool_volumes.get(&name.into()).filter(is_here).cloned()
    }

    fn is_wanted(&self, record: &VolumeRecord) -> bool {
        self.namespace.is_none_or(|namespace| namespace == record.claim.namespace)
    }

    fn reindex(&self) -> Result<(), Error> {
        self.agent.reindex(&self.open)
    }

    fn at(&self, name: &str) -> CopyOnPath {
        CopyOnPath::new(&self.open.path, &CopyName::from(name))
    }

    fn lock(&self, name: &str) -> Guard<'_> {
        self.agent.lock_copy(&self.at(name))
    }

    /// Makes a record count for nothing. The caller holds the copy's lock.
    fn set_record_aside(&self, name: &str) -> Result<(), Error> {
        self.agent.stop_erasing(&self.at(name));
        self.open.store.set_record_aside(name)
    }

    /// Writes a record anew for data that has reached `size`. The caller holds the copy's lock.
    fn rebuild(&self, name: &str, manifest: &Manifest, size: Bytes) -> Result<(), Error> {
        let new = NewCopy {
            size: size.0,
            manifest: self.open.encode_manifest(name, manifest)?,
            ..convert::new_copy(&name.into(), &manifest.volume)
        };
        self.agent.stop_erasing(&self.at(name));
        self.open.store.rebuild(new).map(drop)
    }

    fn set_aside_if_damaged(&self, name: &str) -> Result<(), Refusal> {
        let _guard = self.lock(name);
        if matches!(self.open.store.record(name), Err(Error::Damaged { .. })) {
            self.set_record_aside(name)?;
        }
        Ok(())
    }

    /// Sets a record aside if it does not belong here.
    ///
    /// A record that was copied from another disk has no data here, or names another volume's. One
    /// from a backup of this disk may name the directory of a later volume. That volume wins
    /// if it has a record too, or if the person has named its directory.
    fn set_aside_if_misplaced(&self, name: &str) -> Result<(), Refusal> {
        let _guard = self.lock(name);
        let Some(record) = self.open.store.record(name)? else { return Ok(()) };
        let Ok(Manifest { volume, .. }) = Manifest::decode(&record.manifest) else {
            return Ok(());
        };
        if !self.is_wanted(&volume) {
            return Ok(());
        }
        let overlaps = || {
            record.holds_directory
                && matches!(
                    self.open.store.check_directory_is_own(name),
                    Err(Error::Conflict { .. })
                )
        };
        let is_misplaced = if volume.disk == self.open.disk {
            let live =
                self.agent.inventory.lock().expected_copies(&self.open.path, &self.open.disk);
            let wins = |(volume, directory): &(String, String)| {
                let has_record = || matches!(self.open.store.record(volume), Ok(Some(_)));
                (*directory == record.directory && has_record())
                    || (self.directories.contains(directory)
                        && overlap(directory, &record.directory))
            };
            live.iter().any(wins) && overlaps()
        } else {
            !self.open.store.has_data(&record)? || overlaps()
        };
        if is_misplaced {
            self.set_record_aside(name)?;
            self.agent.reread(&self.open, &name.into())?;
            tracing::info!(volume = name, path = self.open.path, "set a copied record aside");
        }
        Ok(())
    }

    fn rebuild_from_pool_volume(&self, copy: &VolumeCopy) -> Result<(), Refusal> {
        let (name, record) = (copy.name.as_str(), &copy.spec.volume);
        let _guard = self.lock(name);
        if !self.is_wanted(record) {
            return Ok(());
        }
        let is_named = self.directories.contains(&record.directory);
        match self.agent.look_up(&self.open, copy) {
            Lookup::Unrecorded => {}
            Lookup::Fault(cause) if cause.reason == Reason::RecordUnreadable => {}
            // What is in the trash stays there, and is listed as data without a record.
            Lookup::InTrashAndInPlace if is_named => self.set_record_aside(name)?,
            Lookup::Absent | Lookup::RecordedFor(_) if is_named => {
                return Err(Refusal::NotMended(format!(
                    "{} is missing or is another volume's, so claim {} does not get it",
                    record.location(),
                    copy.claim_key()
                )));
            }
            _ => return Ok(()),
        }
        // Growth that was asked for may not have happened. The agent finishes it afterwards.
        let reached = copy.status.as_ref().map(|status| status.size).filter(|it| it.0 > 0);
        let manifest =
            Manifest { volume: record.clone(), released: copy.spec.intent == Intent::Release };
        match self.rebuild(name, &manifest, reached.unwrap_or(record.size)) {
            // The claim is then lost for that cause, and its PV can go.
            Err(Error::DataMissing { .. }) => self.set_record_aside(name)?,
            outcome => outcome?,
        }
        tracing::info!(volume = name, location = record.location(), "mended the record");
        self.agent.reread(&self.open, &name.into())?;
        Ok(())
    }

    /// Makes data that has neither record nor PV an orphan, which can be restored or purged.
    fn rebuild_from_data(&self, directory: &str, origin: Origin<'_>) -> Result<(), Refusal> {
        let (name, path) = (origin.name, self.open.path.as_str());
        if self.pool_volume(name).is_some()
            || self.agent.live_pv(&name.into())?.is_some_and(|it| it.ours.is_none())
        {
            return Ok(());
        }
        let _guard = self.lock(name);
        // Data in the trash gets a directory when it is restored.
        let directory = if directory.starts_with(".localpool/") { name } else { directory };
        let Some((backend, size)) = self.open.store.recognize(name, directory)? else {
            return Err(Refusal::NotMended(format!("there is nothing at {path}/{directory}")));
        };
        let (backend, fs_type) = convert::api_backend(backend);
        let pool = {
            let inventory = self.agent.inventory.lock();
            let wanted = inventory.spec().paths.iter().filter(|wanted| wanted.path == path);
            let likeliest = wanted.min_by_key(|wanted| wanted.backend != backend);
            likeliest.ok_or_else(|| Refusal::UnknownPath(path.into()))?.pool.clone()
        };
        let (namespace, claim) = origin.claim.unwrap_or_default();
        let record = VolumeRecord {
            storage_class: pool.clone(),
            pool,
            path: path.into(),
            disk: self.open.disk.clone(),
            directory: directory.into(),
            backend,
            fs_type,
            size: Bytes::mib(size.div_ceil(1 << 20).max(1)),
            claim: ClaimRecord {
                namespace: namespace.into(),
                name: claim.into(),
                access_modes: vec!["ReadWriteOnce".into()],
                ..ClaimRecord::default()
            },
            ..VolumeRecord::default()
        };
        self.rebuild(name, &Manifest { volume: record.clone(), released: false }, record.size)?;
        tracing::info!(volume = name, location = record.location(), "recorded data again");
        self.agent.reread(&self.open, &name.into())?;
        Ok(())
    }
}
