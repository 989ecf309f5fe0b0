//! The directories that the copies of one path hold, by name, by directory and by inode.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::inode::Inode;

/// No listing of a path's records takes this long, so older changes cannot be missing from one.
const LONGEST_LISTING: Duration = Duration::from_secs(600);

/// A copy's hold on its directory.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Hold {
    /// Relative to its path.
    pub(super) directory: PathBuf,
    pub(super) made_parents: usize,
    pub(super) inode: Option<Inode>,
}

/// The copies of one path that hold a directory. Those in the trash hold none.
#[derive(Debug, Default)]
pub(super) struct Copies {
    by_name: BTreeMap<String, Hold>,
    /// In this order, a directory is followed at once by all that lie in it.
    by_directory: BTreeSet<(PathBuf, String)>,
    by_inode: BTreeSet<(Inode, String)>,
    /// When each copy's last change ended. `None` while it lasts.
    changes: BTreeMap<String, Option<Instant>>,
}

impl Copies {
    pub(super) fn set(&mut self, name: &str, mut hold: Option<Hold>) {
        if let Some(old) = self.by_name.remove(name) {
            if let Some(hold) = hold.as_mut().filter(|hold| hold.directory == old.directory) {
                // Somebody may have moved the directory, perhaps into another copy.
                hold.inode = hold.inode.or(old.inode.filter(|inode| inode.is_never_reused()));
            }
            self.by_directory.remove(&(old.directory, name.to_owned()));
            if let Some(inode) = old.inode {
                self.by_inode.remove(&(inode, name.to_owned()));
            }
        }
        if let Some(hold) = hold {
            self.by_directory.insert((hold.directory.clone(), name.to_owned()));
            self.by_inode.extend(hold.inode.map(|inode| (inode, name.to_owned())));
            self.by_name.insert(name.to_owned(), hold);
        }
    }

    /// Takes in a listing that began at `listed`, except for copies that have changed since.
    pub(super) fn set_all(&mut self, mut holds: BTreeMap<String, Hold>, listed: Instant) {
        let gone = self.by_name.keys().filter(|name| !holds.contains_key(*name));
        let differing = holds.iter().filter(|(name, hold)| self.by_name.get(*name) != Some(hold));
        let names: Vec<String> = gone.chain(differing.map(|(name, _)| name)).cloned().collect();
        for name in names {
            if !self.has_changed_since(&name, listed) {
                self.set(&name, holds.remove(&name));
            }
        }
        self.changes.retain(|_, ended| ended.is_none_or(|at| at.elapsed() < LONGEST_LISTING));
    }

    pub(super) fn has_changed_since(&self, name: &str, time: Instant) -> bool {
        self.changes.get(name).is_some_and(|ended| ended.is_none_or(|ended| ended >= time))
    }

    pub(super) fn begin_change(&mut self, name: &str) {
        self.changes.insert(name.to_owned(), None);
    }

    pub(super) fn end_change(&mut self, name: &str) {
        self.changes.insert(name.to_owned(), Some(Instant::now()));
    }

    /// Whether `parent` was made for one of the copies in it.
    pub(super) fn made(&self, parent: &Path) -> bool {
        self.inside(parent).filter_map(|name| self.by_name.get(name)).any(|hold| {
            hold.directory.ancestors().skip(1).take(hold.made_parents).any(|made| made == parent)
        })
    }

    pub(super) fn at<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a str> {
        let from_here = self.by_directory.range((directory.to_owned(), String::new())..);
        from_here.take_while(move |(held, _)| held == directory).map(|(_, name)| name.as_str())
    }

    /// The copies at `directory` or below it.
    pub(super) fn inside<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a str> {
        let from_here = self.by_directory.range((directory.to_owned(), String::new())..);
        from_here.take_while(move |(held, _)| held.starts_with(directory)).map(|(_, it)| &**it)
    }

    pub(super) fn with(&self, inode: Inode) -> impl Iterator<Item = &str> {
        let from_here = self.by_inode.range((inode, String::new())..);
        from_here.take_while(move |(held, _)| *held == inode).map(|(_, name)| name.as_str())
    }

    pub(super) fn directory(&self, name: &str) -> Option<&Path> {
        Some(&self.by_name.get(name)?.directory)
    }
}
