//! A person's request to write damaged or missing files anew. No step changes a volume's data.

use localpool_api::{Bytes, ClaimRecord, Intent, Reason, Repair, VolumeRecord, names};
use localpool_disk::{DiskId, Error, NewCopy, Store};
use localpool_plan::{
    agent::{Lookup, Manifest, Progress},
    model::{Origin, VolumeCopy, first_few, origin, overlap},
};
use serde::Deserialize;
use serde_json::json;

use super::{Agent, commands::Refusal, records};

/// A path that is open, with what a repair of it needs.
struct Mending<'a> {
    agent: &'a Agent,
    store: Store,
    path: &'a str,
    disk: String,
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
        let store = self.host.open(path, &DiskId::from(disk.clone()))?;
        let (namespace, directories) = (repair.namespace.as_deref(), &repair.directories);
        let outcome = Mending { agent: self, store, path, disk, namespace, directories }.all();
        self.probe_thoroughly(path);
        outcome
    }
}

impl Mending<'_> {
    /// One record that cannot be mended stops no other.
    fn all(&self) -> Result<(), Refusal> {
        let mut outcomes = Vec::new();
        let (records, unreadable) = self.store.records()?;
        for record in records.iter().filter(|record| self.volume(&record.name).is_none()) {
            outcomes.push(self.set_aside_if_misplaced(&record.name));
        }
        self.reindex()?;

        let expected = self.agent.inventory.lock().expected_volumes(self.path, &self.disk);
        for volume in expected.iter().filter_map(|(name, _)| self.volume(name)) {
            outcomes.push(self.rebuild_from_pool_volume(&volume));
        }
        // Nothing tells whose these were. Once they are out of the way, their data is found below.
        for damaged in unreadable.iter().filter(|it| it.is_damaged && self.namespace.is_none()) {
            if self.volume(&damaged.name).is_none() {
                outcomes.push(self.set_aside(&damaged.name));
            }
        }
        self.reindex()?;

        let unrecorded = self.store.unrecorded(usize::MAX)?;
        for directory in &unrecorded {
            let Some(origin) = origin(directory) else { continue };
            let namespace = origin.claim.map(|(namespace, _)| namespace);
            if self.namespace.is_none() || self.namespace == namespace {
                outcomes.push(self.rebuild_from_data(directory, origin));
            }
        }
        let is_of_pv = |directory: &String| expected.iter().any(|(_, of_pv)| of_pv == directory);
        for directory in self.directories.iter().filter(|it| !is_of_pv(it) && self.lacks_name(it)) {
            let name = format!("pvc-{}", names::digest(&format!("{} {directory}", self.disk)));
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
            let original = self.store.record(origin.name).ok().flatten();
            origin.claim.is_some() && original.is_some_and(|it| it.directory != directory)
        })
    }

    /// The PoolVolume of this name, if it is meant to be on this disk.
    fn volume(&self, name: &str) -> Option<VolumeCopy> {
        let inventory = self.agent.inventory.lock();
        let is_here =
            |it: &&VolumeCopy| it.spec.volume.path == self.path && it.spec.volume.disk == self.disk;
        inventory.volumes.get(name).filter(is_here).cloned()
    }

    fn is_wanted(&self, record: &VolumeRecord) -> bool {
        self.namespace.is_none_or(|namespace| namespace == record.claim.namespace)
    }

    fn reindex(&self) -> Result<(), Error> {
        self.agent.reindex(&self.store, self.path, &self.disk)
    }

    fn set_aside(&self, name: &str) -> Result<(), Refusal> {
        let _guard = self.agent.lock_volume(self.path, name);
        if matches!(self.store.record(name), Err(Error::Damaged { .. })) {
            self.store.set_record_aside(name)?;
        }
        Ok(())
    }

    /// A record that was copied from another disk has no data here, or names another volume's. One
    /// from an earlier copy of this disk may name the directory of a later volume. That volume wins
    /// if it has a record too, or if the person has named its directory.
    fn set_aside_if_misplaced(&self, name: &str) -> Result<(), Refusal> {
        let _guard = self.agent.lock_volume(self.path, name);
        let Some(record) = self.store.record(name)? else { return Ok(()) };
        let Ok(Manifest { volume, .. }) = Manifest::deserialize(&record.manifest) else {
            return Ok(());
        };
        if !self.is_wanted(&volume) {
            return Ok(());
        }
        let overlaps = || {
            record.holds_directory
                && matches!(self.store.check_directory_is_own(name), Err(Error::Conflict { .. }))
        };
        let is_misplaced = if volume.disk == self.disk {
            let live = self.agent.inventory.lock().expected_volumes(self.path, &self.disk);
            let wins = |(volume, directory): &(String, String)| {
                let has_record = || matches!(self.store.record(volume), Ok(Some(_)));
                (*directory == record.directory && has_record())
                    || (self.directories.contains(directory)
                        && overlap(directory, &record.directory))
            };
            live.iter().any(wins) && overlaps()
        } else {
            !self.store.has_data(&record)? || overlaps()
        };
        if is_misplaced {
            self.store.set_record_aside(name)?;
            self.agent.reread(&self.store, self.path, &self.disk, name)?;
            tracing::info!(volume = name, path = self.path, "set a copied record aside");
        }
        Ok(())
    }

    fn rebuild_from_pool_volume(&self, volume: &VolumeCopy) -> Result<(), Refusal> {
        let (name, record) = (volume.meta.name(), &volume.spec.volume);
        let _guard = self.agent.lock_volume(self.path, name);
        if !self.is_wanted(record) {
            return Ok(());
        }
        let is_named = self.directories.contains(&record.directory);
        match self.agent.look_up(&self.store, volume, &mut Progress::default()) {
            Lookup::Unrecorded => {}
            Lookup::Fault(cause) if cause.reason == Reason::RecordUnreadable => {}
            // What is in the trash stays there, and is listed as data without a record.
            Lookup::InTrashAndInPlace if is_named => self.store.set_record_aside(name)?,
            Lookup::Absent | Lookup::RecordedFor(_) if is_named => {
                return Err(Refusal::NotMended(format!(
                    "{} is missing or is another volume's, so claim {} does not get it",
                    record.location(),
                    volume.claim_key()
                )));
            }
            _ => return Ok(()),
        }
        // Growth that was asked for may not have happened. The agent finishes it afterwards.
        let reached = volume.status.as_ref().map(|status| status.size).filter(|it| it.0 > 0);
        let manifest =
            Manifest { volume: record.clone(), released: volume.spec.intent == Intent::Release };
        let new = NewCopy {
            size: reached.unwrap_or(record.size).0,
            manifest: json!(manifest),
            ..records::new_volume(name, record)
        };
        match self.store.rebuild(new) {
            // The claim is then lost for that cause, and its PV can go.
            Err(Error::DataMissing { .. }) => self.store.set_record_aside(name)?,
            outcome => drop(outcome?),
        }
        tracing::info!(volume = name, location = record.location(), "mended the record");
        self.agent.reread(&self.store, self.path, &self.disk, name)?;
        Ok(())
    }

    /// Makes data that has neither record nor PV an orphan, which can be restored or purged.
    fn rebuild_from_data(&self, directory: &str, origin: Origin<'_>) -> Result<(), Refusal> {
        let (name, path) = (origin.name, self.path);
        if self.volume(name).is_some()
            || self.agent.live_pv(name)?.is_some_and(|it| it.ours.is_none())
        {
            return Ok(());
        }
        let _guard = self.agent.lock_volume(path, name);
        // Data in the trash gets a directory when it is restored.
        let directory = if directory.starts_with(".localpool/") { name } else { directory };
        let Some((backend, size)) = self.store.recognize(name, directory)? else {
            return Err(Refusal::NotMended(format!("there is nothing at {path}/{directory}")));
        };
        let (backend, fs_type) = records::api_backend(backend);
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
            disk: self.disk.clone(),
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
        self.store.rebuild(records::new_volume(name, &record))?;
        tracing::info!(volume = name, location = record.location(), "recorded data again");
        self.agent.reread(&self.store, path, &self.disk, name)?;
        Ok(())
    }
}
