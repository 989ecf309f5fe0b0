//! Where every path and every copy of the node lies. Nothing here does I/O.
//!
//! A directory is known in two ways. Its location in its filesystem is the same through every
//! symlink and bind mount, and serves before the directory exists. Its inode is the same after a
//! rename, and under another spelling on a filesystem that ignores case.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use rustix::fs::Dev;

use super::{copies::Copies, inode::Inode};
use crate::mount::Location;

/// Where a path lies.
#[derive(Debug)]
pub(super) struct Place {
    /// The node's name for it, with symlinks followed.
    pub(super) resolved: PathBuf,
    pub(super) location: Location,
    /// `None` if it does not exist yet.
    pub(super) root: Option<Inode>,
    /// The directories on the way to it that exist, itself included.
    pub(super) ancestors: Vec<Inode>,
    pub(super) looked_up: Instant,
}

/// A directory in a path, which a copy wants to take or to leave.
pub(super) struct Candidate<'a> {
    pub(super) place: &'a Place,
    pub(super) name: &'a str,
    pub(super) directory: &'a Path,
    /// The directory itself, if it exists.
    pub(super) inode: Option<Inode>,
    /// Its parents within the path, as far as they exist.
    pub(super) parents: Vec<Inode>,
}

/// Who else has a directory, or something in it.
#[derive(Debug)]
pub(super) enum Owner {
    Path(PathBuf),
    Copy { name: String, directory: PathBuf },
}

impl Owner {
    fn copy(place: &Place, copies: &Copies, name: &str) -> Option<Self> {
        let directory = place.resolved.join(copies.directory(name)?);
        Some(Self::Copy { name: name.to_owned(), directory })
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(formatter, "the path {}", path.display()),
            Self::Copy { name, directory } => {
                write!(formatter, "volume {name} at {}", directory.display())
            }
        }
    }
}

/// How far the first survey of a path has got.
#[derive(Clone, Copy, Debug)]
enum Survey {
    NotStarted,
    /// Its filesystem is not known yet.
    LookingUp {
        awaited_until: Instant,
    },
    ReadingRecords(Dev),
}

#[derive(Debug, Default)]
pub(super) struct Index {
    /// By configured name.
    places: BTreeMap<PathBuf, Arc<Place>>,
    surveys: BTreeMap<PathBuf, Survey>,
    /// By the inode of their path, so that two names for one path share them.
    copies: BTreeMap<Option<Inode>, Copies>,
}

impl Index {
    pub(super) fn expect(&mut self, path: &Path) {
        if !self.places.contains_key(path) {
            self.surveys.entry(path.to_owned()).or_insert(Survey::NotStarted);
        }
    }

    pub(super) fn unstarted_surveys(&self) -> Vec<PathBuf> {
        let unstarted = self.surveys.iter().filter(|(_, it)| matches!(it, Survey::NotStarted));
        unstarted.map(|(path, _)| path.clone()).collect()
    }

    pub(super) fn start_survey(&mut self, path: &Path, awaited_until: Instant) {
        self.surveys.insert(path.to_owned(), Survey::LookingUp { awaited_until });
    }

    pub(super) fn start_reading(&mut self, path: &Path, device: Dev) {
        self.surveys.insert(path.to_owned(), Survey::ReadingRecords(device));
    }

    pub(super) fn end_survey(&mut self, path: &Path) {
        self.surveys.remove(path);
    }

    /// Whether a path that is, or may be, on this filesystem has yet to be read.
    pub(super) fn awaits_survey(&self, device: Dev) -> bool {
        self.surveys.values().any(|survey| match *survey {
            Survey::NotStarted => true,
            Survey::LookingUp { awaited_until } => Instant::now() < awaited_until,
            Survey::ReadingRecords(on) => on == device,
        })
    }

    pub(super) fn place(&self, path: &Path) -> Option<Arc<Place>> {
        self.places.get(path).cloned()
    }

    /// A slow survey must not undo a later one.
    pub(super) fn insert(&mut self, path: &Path, place: Arc<Place>) {
        if self.places.get(path).is_none_or(|known| known.looked_up <= place.looked_up) {
            self.places.insert(path.to_owned(), place);
            self.drop_unreachable_copies();
        }
    }

    pub(super) fn remove(&mut self, path: &Path) {
        self.places.remove(path);
        self.surveys.remove(path);
        self.drop_unreachable_copies();
    }

    fn drop_unreachable_copies(&mut self) {
        self.copies.retain(|root, _| self.places.values().any(|place| place.root == *root));
    }

    pub(super) fn copies_of(&mut self, place: &Place) -> &mut Copies {
        self.copies.entry(place.root).or_default()
    }

    /// The copy whose directory is the path or holds it.
    pub(super) fn copy_around(&self, place: &Place) -> Option<Owner> {
        let by_location = self.paths_holding(&place.location).find_map(|(outer, copies, rest)| {
            let name = rest.ancestors().find_map(|directory| copies.at(directory).next())?;
            Owner::copy(outer, copies, name)
        });
        by_location.or_else(|| place.ancestors.iter().find_map(|it| self.copy_with(*it, None)))
    }

    /// A path in the candidate, or another copy that is, holds or lies in it. A copy around the
    /// candidate's whole path does not count: [`Self::copy_around`] finds that.
    pub(super) fn rival(&self, candidate: &Candidate<'_>) -> Option<Owner> {
        let Candidate { place, name, directory, inode, parents } = candidate;
        let location = place.location.join(directory);
        let resolved = place.resolved.join(directory);
        let inner_path = self.places.iter().find(|(_, other)| {
            location.holds(&other.location)
                || other.resolved.starts_with(&resolved)
                || inode.is_some_and(|inode| other.ancestors.contains(&inode))
        });
        if let Some((path, _)) = inner_path {
            return Some(Owner::Path(path.clone()));
        }
        let depth = directory.components().count();
        let by_location = self.paths_holding(&location).find_map(|(outer, copies, rest)| {
            let around = rest.ancestors().take(depth).flat_map(|above| copies.at(above));
            let mut overlapping = around.chain(copies.inside(rest));
            let other = overlapping.find(|other| (outer.root, *other) != (place.root, *name))?;
            Owner::copy(outer, copies, other)
        });
        let mut inodes = inode.iter().chain(parents);
        by_location.or_else(|| inodes.find_map(|it| self.copy_with(*it, Some((place, name)))))
    }

    /// The path or the other copy that a directory is, met while erasing copy `name`.
    pub(super) fn owner_of(&self, inode: Inode, place: &Place, name: &str) -> Option<Owner> {
        match self.places.iter().find(|(_, other)| other.root == Some(inode)) {
            Some((path, _)) => Some(Owner::Path(path.clone())),
            None => self.copy_with(inode, Some((place, name))),
        }
    }

    /// Whether a directory is a path or a copy, or has to stay as the parent of a path.
    pub(super) fn is_taken(&self, place: &Place, directory: &Path, inode: Inode) -> bool {
        let location = place.location.join(directory);
        self.places.values().any(|other| location.holds(&other.location))
            || self.paths_holding(&location).any(|(_, all, rest)| all.at(rest).next().is_some())
            || self.copy_with(inode, None).is_some()
    }

    /// Whether a directory of a path is, or leads to, a copy or another path.
    pub(super) fn content(&self, place: &Place, directory: &Path) -> Content {
        let location = place.location.join(directory);
        let is_path = |other: &Arc<Place>| other.location == location;
        let mut holding = self.paths_holding(&location);
        if self.places.values().any(is_path)
            || holding.any(|(_, copies, rest)| copies.at(rest).next().is_some())
        {
            return Content::Owned;
        }
        let mut holding = self.paths_holding(&location);
        if self.places.values().any(|other| location.holds(&other.location))
            || holding.any(|(_, copies, rest)| copies.inside(rest).next().is_some())
        {
            return Content::Parent;
        }
        Content::Unknown
    }

    /// Each path that is or holds `location`, with its copies and the rest of the way from it.
    fn paths_holding<'a>(
        &'a self,
        location: &'a Location,
    ) -> impl Iterator<Item = (&'a Place, &'a Copies, &'a Path)> {
        self.places.values().filter_map(|place| {
            Some((&**place, self.copies.get(&place.root)?, location.below(&place.location)?))
        })
    }

    fn copy_with(&self, inode: Inode, except: Option<(&Place, &str)>) -> Option<Owner> {
        let except = except.map(|(place, name)| (place.root, name));
        self.places.values().find_map(|place| {
            let copies = self.copies.get(&place.root)?;
            let name = copies.with(inode).find(|name| Some((place.root, *name)) != except)?;
            Owner::copy(place, copies, name)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    /// A copy or a path.
    Owned,
    /// It holds a copy or a path, and may hold more.
    Parent,
    Unknown,
}
