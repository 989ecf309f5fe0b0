//! Reads where a path lies and which directories its copies hold, and brings the index in line.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use rustix::{fs::CWD, io::Errno};
use serde::Deserialize;

use super::{
    copies::Hold,
    fingerprint::fingerprint,
    index::{Candidate, Place},
    inode::{Inode, stat_below},
};
use crate::{
    Host, Result, Store, durable,
    error::{Context, Tolerate},
    mount::MountTable,
    names::{self, METADATA},
    store::{VOLUMES, names_with_suffix},
};

/// By the name of the copy.
pub type Fingerprints = BTreeMap<String, u64>;

impl Host {
    /// Lets the gate notice that a path has appeared, moved or got another disk. The records are
    /// read only then. It needs no identity: copies are protected on a damaged disk too.
    pub fn survey(&self, path: impl AsRef<Path>) -> Result<()> {
        self.survey_path(path.as_ref()).map(drop)
    }

    pub(super) fn survey_path(&self, path: &Path) -> Result<Arc<Place>> {
        let outcome = self.resolve(path).and_then(|resolved| {
            let local = self.inside(&resolved);
            let root = Inode::at(CWD, &local).ok();
            let known = self.gate().index().place(path);
            match known.filter(|it| root.is_some() && (it.root, &it.resolved) == (root, &resolved))
            {
                Some(unchanged) => Ok(unchanged),
                None => self.read_path(path, resolved, &local),
            }
        });
        self.gate().index().end_survey(path);
        self.gate().surveyed.notify_all();
        outcome
    }

    fn read_path(&self, path: &Path, resolved: PathBuf, local: &Path) -> Result<Arc<Place>> {
        let (action, looked_up) = (|| format!("read {}", path.display()), Instant::now());
        let nearest = local.ancestors().find(|ancestor| ancestor.is_dir()).unwrap_or(local);
        let missing = local.strip_prefix(nearest).unwrap_or(Path::new(""));
        let directory = durable::open_absolute(nearest).context(action)?;
        let exists = missing.as_os_str().is_empty();
        let place = Arc::new(Place {
            resolved,
            location: MountTable::read()?.locate(&directory)?.join(missing),
            root: exists.then(|| Inode::of(&directory)).transpose().context(action)?,
            ancestors: nearest.ancestors().filter_map(|it| Inode::at(CWD, it).ok()).collect(),
            looked_up,
        });
        self.gate().index().start_reading(path, place.location.device);
        self.gate().surveyed.notify_all();

        let records = durable::open_directory(&directory, Path::new(METADATA).join(VOLUMES));
        let holds = match records.tolerate(Errno::NOENT).context(action)? {
            Some(records) if exists => read_holds(&directory, &records).context(action)?.0,
            _ => BTreeMap::new(),
        };
        let mut index = self.gate().index();
        index.insert(path, place.clone());
        index.copies_of(&place).set_all(holds, looked_up);
        Ok(place)
    }
}

impl Store {
    /// Reads the records again, for what was changed by hand. `expected` has the name and directory
    /// of each copy that the caller knows of; its data stays protected if its record is lost.
    /// That holds even where another copy's record names the directory, since that record may be outdated.
    ///
    /// Returns a fingerprint for each copy whose data is in its directory and nowhere else. While
    /// that stays the same, so do its record and what [`Store::has_data`] says.
    pub fn reindex(&self, expected: &[(String, String)]) -> Result<Fingerprints> {
        let (place, listed) = (self.place()?, Instant::now());
        let action = || format!("read the records in {}", self.path().display());
        let (mut holds, fingerprints) = read_holds(&self.root, &self.volumes).context(action)?;
        let unrecorded: Vec<Candidate> = (expected.iter())
            .filter(|(name, _)| {
                !holds.contains_key(name) && !matches!(self.record(name), Ok(Some(_)))
            })
            .map(|(name, directory)| self.candidate(&place, name, directory))
            .collect();
        for Candidate { name, directory, inode, .. } in unrecorded {
            if inode.is_some() {
                let hold = Hold { directory: directory.into(), made_parents: 0, inode };
                holds.insert(name.to_owned(), hold);
            }
        }
        self.host.gate().index().copies_of(&place).set_all(holds, listed);
        Ok(fingerprints)
    }

    /// Where the directory that this store has open lies.
    pub(super) fn place(&self) -> Result<Arc<Place>> {
        let action = || format!("find {}", self.path().display());
        let (place, root) = (self.host.survey_path(self.path())?, Inode::of(&self.root));
        if place.root != Some(root.context(action)?) {
            return Err(io::Error::other("it was moved or unmounted just now")).context(action);
        }
        Ok(place)
    }

    pub(super) fn candidate<'a>(
        &self,
        place: &'a Place,
        name: &'a str,
        directory: &'a str,
    ) -> Candidate<'a> {
        let inode = Inode::below(&self.root, Path::new(directory));
        let parents = parents(directory).filter_map(|it| Inode::below(&self.root, it)).collect();
        Candidate { place, name, directory: Path::new(directory), inode, parents }
    }
}

/// The parents of a copy's directory, from the nearest up, without the path itself.
pub(super) fn parents(directory: &str) -> impl Iterator<Item = &Path> {
    Path::new(directory).ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty())
}

fn read_holds(
    root: &OwnedFd,
    records: &OwnedFd,
) -> io::Result<(BTreeMap<String, Hold>, Fingerprints)> {
    let entries = names_with_suffix(records, "")?;
    let by_suffix = entries.iter().filter_map(|entry| entry.rsplit_once('.'));
    let (with_record, others): (Vec<_>, Vec<_>) = by_suffix.partition(|(_, it)| *it == "json");
    // Data beside a record changes how that record is read.
    let with_data_aside: BTreeSet<&str> = others.into_iter().map(|(name, _)| name).collect();
    let (mut holds, mut fingerprints) = (BTreeMap::new(), Fingerprints::new());
    for (name, _) in with_record {
        // One record that cannot be read must not stop the path. It is reported as that.
        let Ok(Some((hold, fingerprint))) = read_hold(root, records, name) else { continue };
        holds.insert(name.to_owned(), hold);
        if let Some(fingerprint) = fingerprint.filter(|_| !with_data_aside.contains(name)) {
            fingerprints.insert(name.to_owned(), fingerprint);
        }
    }
    Ok((holds, fingerprints))
}

/// Reads only the fields that say what a record holds, so that a newer format keeps its hold.
/// Returns the copy's fingerprint with it.
pub(super) fn read_hold(
    root: &OwnedFd,
    records: &OwnedFd,
    name: &str,
) -> io::Result<Option<(Hold, Option<u64>)>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields {
        name: Option<String>,
        directory: String,
        #[serde(default)]
        made_parents: usize,
        holds_directory: Option<bool>,
    }
    let Some(bytes) = durable::read(records, &format!("{name}.json"))? else { return Ok(None) };
    let fields = serde_json::from_slice::<Fields>(&bytes).ok();
    // Another copy's record under this name must not hold that copy's directory.
    let holding = fields.filter(|fields| {
        fields.holds_directory != Some(false)
            && fields.name.as_ref().is_none_or(|recorded| recorded == name)
            && names::check_directory(&fields.directory).is_ok()
    });
    Ok(holding.map(|Fields { directory, made_parents, .. }| {
        let data = stat_below(root, Path::new(&directory));
        let inode = data.as_ref().map(Inode::from);
        let hold = Hold { directory: directory.into(), made_parents, inode };
        (hold, data.and_then(|data| fingerprint(&bytes, &data)))
    }))
}
