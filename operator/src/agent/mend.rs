//! A person's request to write damaged or missing files anew. No step changes a volume's data.

use localpool_api::{Bytes, Intent, Repair};
use localpool_disk::{Error, NewCopy};
use localpool_plan::{
    agent::{
        CopyOnPath, Lookup, Manifest, RecordMend, Rival, SetAside, UnrecordedData,
        covers_namespace, is_confirmed, made_up_name, mend_record, refusal_if_unconfirmed,
        when_to_set_aside,
    },
    model::{CopyName, Origin, VolumeCopy, first_few, origin},
};

use super::{Agent, commands::Refusal, convert, locks::Guard, records::OpenPath};

/// A path that is open, with what a repair of it needs.
struct Mending<'a> {
    agent: &'a Agent,
    open: OpenPath,
    repair: &'a Repair,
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
        let outcome = Mending { agent: self, open, repair }.all();
        self.probe_thoroughly(path);
        outcome
    }
}

/// The PoolVolumes of one disk.
struct SortedCopies {
    /// The names and directories of those whose records may be written anew.
    expected: Vec<(String, String)>,
    /// The others. The files in their directories may be anyone's.
    unconfirmed: Vec<VolumeCopy>,
}

impl Mending<'_> {
    /// Mends every record of the path. One that cannot be mended stops no other.
    fn all(&self) -> Result<(), Refusal> {
        let mut outcomes = Vec::new();
        let (records, unreadable) = self.open.store.records()?;
        let SortedCopies { expected, unconfirmed } = self.sort_copies()?;
        for record in records.iter().filter(|record| self.pool_volume(&record.name).is_none()) {
            outcomes.push(self.set_aside_if_misplaced(&record.name, &expected));
        }
        self.reindex()?;

        let mut rivals = Vec::new();
        for copy in expected.iter().filter_map(|(name, _)| self.pool_volume(name)) {
            let outcome = self.rebuild_from_pool_volume(&copy);
            if outcome.is_err() {
                rivals.extend(self.damaged_rival(&copy));
            }
            outcomes.push(outcome);
        }
        outcomes.extend(unconfirmed.iter().map(|copy| self.check_unconfirmed(copy)));
        // Nothing tells whose these were. Once they are out of the way, their data is found below.
        for damaged in
            unreadable.iter().filter(|it| it.is_damaged && covers_namespace(self.repair, None))
        {
            if self.pool_volume(&damaged.name).is_none() && !rivals.contains(&damaged.name) {
                let _guard = self.lock(&damaged.name);
                outcomes.push(self.set_aside_if_damaged(&damaged.name));
            }
        }
        self.reindex()?;

        let unrecorded = self.open.store.unrecorded(usize::MAX)?;
        for directory in &unrecorded {
            let Some(origin) = origin(directory) else { continue };
            if covers_namespace(self.repair, origin.claim.map(|(namespace, _)| namespace)) {
                outcomes.push(self.rebuild_from_data(directory, origin));
            }
        }
        let is_of_pv = |directory: &String| expected.iter().any(|(_, of_pv)| of_pv == directory);
        let recorded_directory = |name: &str| Some(self.open.store.record(name).ok()??.directory);
        for directory in self.repair.directories.iter().filter(|it| !is_of_pv(it)) {
            let Some(name) = made_up_name(&self.open.disk, directory, recorded_directory) else {
                continue;
            };
            outcomes.push(self.rebuild_from_data(directory, Origin { name: &name, claim: None }));
        }

        let describe = |refusal| match refusal {
            Refusal::NotMended(why) => why,
            other => other.to_string(),
        };
        let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).map(describe).collect();
        if failures.is_empty() { Ok(()) } else { Err(Refusal::NotMended(first_few(failures))) }
    }

    /// Reads the live PV of each copy that the controller has yet to confirm.
    fn sort_copies(&self) -> Result<SortedCopies, Refusal> {
        let OpenPath { path, disk, .. } = &self.open;
        let (mut expected, others) = {
            let inventory = self.agent.inventory.lock();
            (inventory.expected_copies(path, disk), inventory.unconfirmed_copies(path, disk))
        };
        let mut unconfirmed = Vec::new();
        for copy in others {
            match is_confirmed(&copy, self.agent.live_pv(&copy.name)?.as_ref()) {
                true => expected.push((copy.name.to_string(), copy.spec.volume.directory)),
                false => unconfirmed.push(copy),
            }
        }
        Ok(SortedCopies { expected, unconfirmed })
    }

    /// The PoolVolume of this name, if it is meant to be on this disk.
    fn pool_volume(&self, name: &str) -> Option<VolumeCopy> {
        let inventory = self.agent.inventory.lock();
        let is_here = |it: &&VolumeCopy| {
            it.spec.volume.path == self.open.path && it.spec.volume.disk == self.open.disk
        };
        inventory.pool_volumes.get(&name.into()).filter(is_here).cloned()
    }

    fn reindex(&self) -> Result<(), Error> {
        self.agent.reindex(&self.open).map(drop)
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
        self.agent.end_transfers(&self.at(name))?;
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

    /// Sets a record aside if it cannot be read. The caller holds the copy's lock.
    fn set_aside_if_damaged(&self, name: &str) -> Result<(), Refusal> {
        if matches!(self.open.store.record(name), Err(Error::Damaged { .. })) {
            self.set_record_aside(name)?;
        }
        Ok(())
    }

    /// The volume with a damaged record that may own the files in this copy's directory. That record
    /// must not be set aside, or the next `mend` would give the files to this copy.
    fn damaged_rival(&self, copy: &VolumeCopy) -> Option<String> {
        let _guard = self.lock(copy.name.as_str());
        match self.agent.look_up(&self.open, copy) {
            Lookup::Contested(Rival::DamagedRecord(name)) => Some(name.to_string()),
            _ => None,
        }
    }

    /// Fails if the record of an unconfirmed copy needs mending, so that nobody takes it for mended.
    fn check_unconfirmed(&self, copy: &VolumeCopy) -> Result<(), Refusal> {
        let _guard = self.lock(copy.name.as_str());
        refusal_if_unconfirmed(copy, &self.agent.look_up(&self.open, copy))
            .filter(|_| covers_namespace(self.repair, Some(&copy.spec.volume.claim.namespace)))
            .map_or(Ok(()), |why| Err(Refusal::NotMended(why)))
    }

    /// Sets a record aside if it does not belong here.
    fn set_aside_if_misplaced(
        &self,
        name: &str,
        expected: &[(String, String)],
    ) -> Result<(), Refusal> {
        let _guard = self.lock(name);
        let Some(record) = self.open.store.record(name)? else { return Ok(()) };
        let Ok(Manifest { volume, .. }) = Manifest::decode(&record.manifest) else {
            return Ok(());
        };
        let overlaps = || {
            record.holds_directory
                && matches!(
                    self.open.store.check_directory_is_own(name),
                    Err(Error::Conflict { .. })
                )
        };
        let OpenPath { disk, store, .. } = &self.open;
        let has_record = |name: &str| matches!(store.record(name), Ok(Some(_)));
        let when =
            when_to_set_aside(self.repair, disk, &volume, &record.directory, expected, has_record);
        let is_misplaced = match when {
            SetAside::Never => false,
            SetAside::IfOverlapping => overlaps(),
            SetAside::IfOverlappingOrWithoutData => !store.has_data(&record)? || overlaps(),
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
        if !covers_namespace(self.repair, Some(&record.claim.namespace)) {
            return Ok(());
        }
        let backend = convert::backend(record.backend, record.fs_type);
        let is_in_both_places =
            self.open.store.is_in_both_places(name, &record.directory, backend)?;
        let lookup = self.agent.look_up(&self.open, copy);
        match mend_record(self.repair, copy, &lookup, is_in_both_places) {
            RecordMend::Leave => return Ok(()),
            RecordMend::Rebuild => {}
            RecordMend::Replace => self.set_record_aside(name)?,
            RecordMend::Refuse(why) => return Err(Refusal::NotMended(why)),
        }
        // Growth that was asked for may not have happened. The agent finishes it afterwards.
        let reached = copy.status.as_ref().map(|status| status.size).filter(|it| it.0 > 0);
        let manifest =
            Manifest { volume: record.clone(), released: copy.spec.intent == Intent::Release };
        match self.rebuild(name, &manifest, reached.unwrap_or(record.size)) {
            // The claim is then lost for that cause, and its PV can go.
            Err(Error::DataMissing { .. }) => self.set_record_aside(name)?,
            // Without its damaged record, the claim's message says who else names its directory.
            Err(conflict @ Error::Conflict { .. }) => {
                self.set_aside_if_damaged(name)?;
                return Err(conflict.into());
            }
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
        let is_snapshot = directory.starts_with(".localpool/") && directory.ends_with(".snap");
        // Data in the trash gets a directory when it is restored.
        let directory = if directory.starts_with(".localpool/") { name } else { directory };
        let Some((backend, size)) = self.open.store.recognize(name, directory)? else {
            return Err(Refusal::NotMended(format!("there is nothing at {path}/{directory}")));
        };
        let (backend, fs_type) = convert::api_backend(backend);
        let (disk, size) = (self.open.disk.as_str(), Bytes(size));
        let data =
            UnrecordedData { path, disk, directory, origin, backend, fs_type, size, is_snapshot };
        let record = self.agent.inventory.lock().orphan_record(data);
        let record = record.ok_or_else(|| Refusal::UnknownPath(path.into()))?;
        self.rebuild(name, &Manifest { volume: record.clone(), released: false }, record.size)?;
        tracing::info!(volume = name, location = record.location(), "recorded data again");
        self.agent.reread(&self.open, &name.into())?;
        Ok(())
    }
}
