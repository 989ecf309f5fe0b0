//! Which disk a path must hold, and how its identity is mended when the files disagree.

/// What to do about a path for which `paths.json` gives no identity. That file comes first, since it
/// is where accepting a new disk is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identification<'a> {
    /// Go by this identity, and write nothing.
    Expect(&'a str),
    /// Go by this identity, and add it to `paths.json`.
    Remember(&'a str),
    /// Give the path an identity unless it has one, and add that to `paths.json`.
    Stamp,
    /// Nothing is known, and the path is not to be stamped now.
    Unknown,
    /// Report that `paths.json` cannot be read. It might have said that this path's disk is missing.
    FailWithKnownPaths,
}

/// Decides which identity such a path must have, given the one that was `found` there.
///
/// `may_stamp` comes from [`Probe::may_stamp`](super::Probe::may_stamp).
pub fn identify<'a>(
    of_pvs: &[&'a str],
    found: Option<&'a str>,
    may_stamp: bool,
    can_read_known_paths: bool,
) -> Identification<'a> {
    let agreeing = of_pvs.iter().find(|disk| Some(**disk) == found);
    match agreeing.or(of_pvs.first()).copied() {
        Some(disk) if found == Some(disk) && can_read_known_paths => Identification::Remember(disk),
        Some(disk) => Identification::Expect(disk),
        None if !may_stamp => Identification::Unknown,
        None if can_read_known_paths => Identification::Stamp,
        None => found.map_or(Identification::FailWithKnownPaths, Identification::Expect),
    }
}

/// What a path's `identity.json` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityFile<'a> {
    Missing,
    Damaged,
    Says(&'a str),
}

/// What else at a path tells which disk it is.
#[derive(Clone, Debug, Default)]
pub struct Traces {
    /// The identity that each readable record was written under.
    pub disks_of_records: Vec<String>,
    /// A directory that a PV of the expected disk names, and that is not empty. This proves nothing:
    /// a pod may have written to the bare mount point, or another disk may have the same names.
    pub directory_with_data: Option<String>,
    /// Whether a person has said that this is the PV's data.
    pub is_vouched_for: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IdentityMend {
    /// Write this to `identity.json`, or a new identity.
    Write(Option<String>),
    /// The disk is right and `paths.json` is wrong, so write this there.
    Remember(String),
    /// It may be the disk, if this directory holds its PV's data. A person has to say so.
    AskAbout(String),
}

/// How to bring a path's files to agree. `None` if they do, or if nothing shows that the disk is
/// the expected one: it must never be vouched for while it is only unmounted, or was swapped.
pub fn mend_identity(
    file: IdentityFile<'_>,
    expected: Option<&str>,
    of_pvs: &[&str],
    traces: &Traces,
) -> Option<IdentityMend> {
    let has_records_of = |disk: &str| traces.disks_of_records.iter().any(|of| of == disk);
    let only_data =
        traces.directory_with_data.as_ref().filter(|_| traces.disks_of_records.is_empty());
    let proven = expected.filter(|expected| {
        has_records_of(expected) || (only_data.is_some() && traces.is_vouched_for)
    });
    let write = |disk: Option<&str>| Some(IdentityMend::Write(disk.map(Into::into)));
    match file {
        IdentityFile::Says(found) if Some(found) == expected => None,
        IdentityFile::Says(found) if of_pvs.contains(&found) && proven.is_none() => {
            Some(IdentityMend::Remember(found.into()))
        }
        IdentityFile::Says(found) if has_records_of(found) => None,
        _ if proven.is_some() => write(proven),
        _ if let Some(directory) = only_data => Some(IdentityMend::AskAbout(directory.clone())),
        IdentityFile::Damaged => {
            let of_records = traces.disks_of_records.first().map(String::as_str);
            write(of_records.or(expected.filter(|expected| !of_pvs.contains(expected))))
        }
        IdentityFile::Missing | IdentityFile::Says(_) => None,
    }
}
