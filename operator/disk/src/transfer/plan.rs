//! Decides what a round does for each entry, and clears the way for it.
//!
//! One pass runs over the source's list, the last list and the target's tree together. It removes
//! all that is stale before anything is copied, and makes the directories.

use std::{collections::HashMap, path::Path, path::PathBuf};

use rustix::fs::{Mode, OFlags};

use super::{
    list::{Entry, Reader},
    lister::Lister,
    saved_list::LastList,
    times::StorableTimes,
    tree::Tree,
    wire::Wire,
};
use crate::Result;
use crate::record::TreeTotals;

/// From this size on, a file that has changed is patched, not sent again.
const LARGE: u64 = 1 << 20;
/// From this size on, a new file is patched too. That takes far less CPU time than rsync, and a few
/// round trips more.
const VERY_LARGE: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Keep,
    /// rsync makes it if it is missing, and sets its attributes.
    Send,
    /// A special file that rsync has just made. Only now does rsync see, and remove, an ACL that it
    /// has inherited from its directory.
    SendAgain,
    /// rsync compares its contents first.
    Compare,
    /// Its contents are patched, and then it is sent for its attributes.
    Patch,
    /// It is another name of an earlier entry.
    Link,
}

#[derive(Default)]
pub(super) struct Plan {
    /// One for each entry of the list.
    pub(super) actions: Vec<Action>,
    /// The files that have several names, by [`Entry::shared_inode`].
    pub(super) first_names: HashMap<(u32, u64), FirstName>,
    /// The data of the source's files, and of those that are kept.
    pub(super) total: u64,
    pub(super) kept: u64,
    /// The space that the source's files need at the least, and that the target's still take.
    pub(super) needed: u64,
    pub(super) held: u64,
    pub(super) inodes: u64,
    pub(super) totals: TreeTotals,
    pub(super) has_freed_space: bool,
    pub(super) has_reused_files: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    /// The unit in which the target's files take space.
    pub(super) block_size: u64,
    /// Whether large files can be read straight from the source.
    pub(super) is_local: bool,
    /// Whether a large file that has changed keeps its old contents to be patched.
    pub(super) reuses_files: bool,
}

pub(super) struct FirstName {
    /// Where its entry is in the list.
    pub(super) offset: u64,
    /// Its inode on the target, if it is kept.
    kept_inode: Option<u64>,
}

/// A directory on the way to the current entry.
struct Ancestor {
    path: PathBuf,
    index: usize,
    has_changed: bool,
    /// It or one above it may have been away for a moment, since a rename changes both a directory
    /// and its parent. The last round may then have read other files under these names.
    may_have_moved: bool,
}

pub(super) struct Planner<'a> {
    tree: &'a Tree<'a>,
    wire: &'a Wire<'a>,
    last: Option<LastList>,
    options: Options,
    ancestors: Vec<Ancestor>,
    times: StorableTimes,
    plan: Plan,
}

impl<'a> Planner<'a> {
    pub(super) fn new(tree: &'a Tree<'a>, wire: &'a Wire<'a>, options: Options) -> Self {
        let last = LastList::open(tree.copy.store, &tree.copy.record.name);
        let (ancestors, plan) = Default::default();
        Self { tree, wire, last, options, ancestors, times: StorableTimes::COMMON, plan }
    }

    pub(super) fn run(mut self, mut list: Reader) -> Result<Plan> {
        let (tree, mut target) = (self.tree, Lister::new(self.tree));
        let (mut ahead, mut previous) = (target.next()?, None);
        loop {
            let offset = list.offset;
            let entry = list.next().map_err(tree.copy.failed("read the file list of"))?;
            // An empty list would empty the target, and even an empty source has its root.
            let is_in_order = match (&previous, &entry) {
                (None, first) => first.as_ref().is_some_and(is_root),
                (Some(previous), entry) => entry.as_ref().is_none_or(|it| *previous < it.path),
            };
            if !is_in_order {
                return Err(self.wire.confused());
            }
            let is_stale = |found: &mut Entry| {
                entry.as_ref().is_none_or(|entry| {
                    found.path < entry.path
                        || (found.path == entry.path && found.kind() != entry.kind())
                })
            };
            while let Some(stale) = ahead.take_if(is_stale) {
                self.remove(&stale.path)?;
                target.skip_contents();
                ahead = target.next()?;
            }
            let Some(entry) = entry else { return Ok(self.plan) };
            let found = ahead.take_if(|found| found.path == entry.path);
            self.add(&entry, offset, found.as_ref())?;
            if found.is_some() {
                ahead = target.next()?;
            }
            previous = Some(entry.path);
        }
    }

    /// Plans one entry. `found` is what the target has of the same name and kind.
    fn add(&mut self, entry: &Entry, offset: u64, found: Option<&Entry>) -> Result<()> {
        self.wire.check()?;
        self.climb_to_parent_of(&entry.path)?;
        let (has_changed, is_trusted) = self.judge(entry, found);
        let first_name = entry.shared_inode().and_then(|it| self.plan.first_names.get(&it));
        let action = match first_name.map(|first| first.kept_inode) {
            Some(Some(inode)) if found.is_some_and(|it| it.version.inode == inode) => Action::Keep,
            Some(_) => found.map_or(Ok(()), |_| self.remove(&entry.path)).map(|()| Action::Link)?,
            None => {
                let action = if is_trusted {
                    Action::Keep
                } else {
                    self.times.check(self.tree, entry)?;
                    self.prepare(entry, found, has_changed)?
                };
                self.count(entry, offset, found, action);
                action
            }
        };
        if action != Action::Keep {
            self.resend_parent();
        }
        if entry.kind().is_dir() {
            let may_have_moved = (self.ancestors.last())
                .is_some_and(|parent| parent.may_have_moved || (parent.has_changed && has_changed));
            let (path, index) = (entry.path.clone(), self.plan.actions.len());
            self.ancestors.push(Ancestor { path, index, has_changed, may_have_moved });
        }
        self.plan.actions.push(action);
        entry.count_in(&mut self.plan.totals);
        Ok(())
    }

    /// Whether the last list shows that the entry has changed, and whether it shows that `found` is
    /// its true copy. Where it shows neither, contents decide.
    fn judge(&mut self, entry: &Entry, found: Option<&Entry>) -> (bool, bool) {
        let Some(last) = &mut self.last else { return (false, false) };
        let may_have_moved = self.ancestors.last().is_some_and(|parent| parent.may_have_moved);
        // What was written after the last list was written by a round that did not finish.
        let doubtful_from = if may_have_moved { last.began } else { last.ended };
        let Some(before) = last.find(entry) else { return (false, false) };
        let has_changed = (before.version, before.subvolume) != (entry.version, entry.subvolume);
        let is_intact =
            |it: &Entry| it.version.ctime < doubtful_from && entry.difference(it).is_none();
        (has_changed, !has_changed && !before.is_doubtful && found.is_some_and(is_intact))
    }

    /// Chooses how to copy an entry, and frees the space that its old copy no longer needs.
    fn prepare(
        &mut self,
        entry: &Entry,
        found: Option<&Entry>,
        has_changed: bool,
    ) -> Result<Action> {
        let (tree, path) = (self.tree, &entry.path);
        let is_file = entry.kind().is_file();
        let least = if found.is_some() || self.options.is_local { LARGE } else { VERY_LARGE };
        if is_file && (entry.size >= least || entry.is_sparse()) {
            self.plan.has_reused_files |= found.is_some();
            match found {
                Some(_) if !self.options.reuses_files => self.remove(path)?,
                Some(found) if found.size <= entry.size => {}
                Some(found) if found.links == 1 => {
                    let file = tree.open_file(path, OFlags::WRONLY);
                    let cut =
                        file.and_then(|file| file.map_or(Ok(()), |it| it.set_len(entry.size)));
                    cut.map_err(tree.failed("shorten", path))?;
                    self.plan.has_freed_space = true;
                }
                Some(_) => self.remove(path)?,
                None => {}
            }
            return Ok(Action::Patch);
        }
        match found {
            None if entry.kind().is_dir() => {
                let make = |(parent, name)| Ok(rustix::fs::mkdirat(parent, name, Mode::RWXU)?);
                tree.parent(path).and_then(make).map_err(tree.failed("make", path))?;
            }
            Some(found)
                if is_file && !has_changed && (found.size, found.links) == (entry.size, 1) =>
            {
                return Ok(Action::Compare);
            }
            Some(_) if !entry.kind().is_dir() => self.remove(path)?,
            _ => {}
        }
        Ok(Action::Send)
    }

    /// Counts the first name of a file.
    fn count(&mut self, entry: &Entry, offset: u64, found: Option<&Entry>, action: Action) {
        let plan = &mut self.plan;
        let blocks = entry.data().div_ceil(self.options.block_size);
        plan.total = plan.total.saturating_add(entry.data());
        plan.needed = plan.needed.saturating_add(blocks.saturating_mul(self.options.block_size));
        plan.inodes += 1;
        if action == Action::Keep {
            plan.kept += entry.data();
        }
        if action != Action::Send && (action != Action::Patch || self.options.reuses_files) {
            plan.held += found.map_or(0, |found| found.allocated);
        }
        if let Some(inode) = entry.shared_inode() {
            let kept_inode = found.filter(|_| action == Action::Keep).map(|it| it.version.inode);
            plan.first_names.insert(inode, FirstName { offset, kept_inode });
        }
    }

    fn remove(&mut self, path: &Path) -> Result<()> {
        self.wire.check()?;
        self.climb_to_parent_of(path)?;
        self.resend_parent();
        self.plan.has_freed_space = true;
        self.tree.remove(path, self.wire)
    }

    fn climb_to_parent_of(&mut self, path: &Path) -> Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        while self.ancestors.pop_if(|ancestor| ancestor.path != parent).is_some() {}
        if self.ancestors.is_empty() { Err(self.wire.confused()) } else { Ok(()) }
    }

    /// Changing an entry changes the mtime of its directory, which rsync then has to set again.
    fn resend_parent(&mut self) {
        if let Some(parent) = self.ancestors.last() {
            self.plan.actions[parent.index] = Action::Send;
        }
    }
}

fn is_root(entry: &Entry) -> bool {
    entry.path.as_os_str().is_empty() && entry.kind().is_dir()
}
