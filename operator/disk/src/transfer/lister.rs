//! Lists a tree in order. It holds one descriptor, and the names of the directories that it is in.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Dir, OFlags, Statx, StatxAttributes, StatxFlags},
    io::Errno,
};

use super::{list::Entry, tree::Tree};
use crate::{Result, error::Tolerate, mount::path_of};

/// rsync takes paths of up to 4096 bytes, and puts some of its own in front.
const LONGEST_PATH: usize = 4000;

pub(super) struct Lister<'a> {
    tree: &'a Tree<'a>,
    /// The device of the root, once that has been listed.
    device: Option<(u32, u32)>,
    levels: Vec<Level>,
    /// The directory of the last level, if it is open.
    open: Option<OwnedFd>,
    /// The directory that was listed last. It is read only when the next entry is asked for, so the
    /// caller may remove it.
    unread: Option<PathBuf>,
}

struct Level {
    path: PathBuf,
    /// In reverse order.
    names: Vec<CString>,
}

impl<'a> Lister<'a> {
    pub(super) fn new(tree: &'a Tree<'a>) -> Self {
        Self { tree, device: None, levels: Vec::new(), open: None, unread: None }
    }

    /// The next entry. What vanishes meanwhile is left out, and any other failure is an error.
    pub(super) fn next(&mut self) -> Result<Option<Entry>> {
        let tree = self.tree;
        if self.device.is_none() {
            let root = stat(&tree.root, c"").map_err(tree.failed("inspect", Path::new("")))?;
            self.device = Some((root.stx_dev_major, root.stx_dev_minor));
            return Ok(Some(self.entry(PathBuf::new(), &root)));
        }
        if let Some(path) = self.unread.take() {
            self.enter(&path).map_err(tree.failed("list", &path))?;
        }
        while let Some(level) = self.levels.last_mut() {
            if self.open.is_none() && !level.names.is_empty() {
                let opened = tree.open_if_there(&level.path, OFlags::DIRECTORY | OFlags::PATH);
                self.open = opened.map_err(tree.failed("list", &level.path))?;
            }
            let (Some(directory), Some(name)) = (&self.open, level.names.pop()) else {
                self.levels.pop();
                self.open = None;
                continue;
            };
            let found = stat(directory, &name).tolerate(Errno::NOENT);
            let path = level.path.join(path_of(name.into_bytes()));
            let Some(found) = found.map_err(tree.failed("inspect", &path))? else { continue };
            if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
                return Err(tree.cannot_keep(&path, "something is mounted there"));
            }
            if path.as_os_str().len() > LONGEST_PATH {
                return Err(
                    tree.cannot_keep(&path, format!("its path is over {LONGEST_PATH} bytes"))
                );
            }
            return Ok(Some(self.entry(path, &found)));
        }
        Ok(None)
    }

    /// Leaves out what lies in the entry that was listed last.
    pub(super) fn skip_contents(&mut self) {
        self.unread = None;
    }

    fn entry(&mut self, path: PathBuf, stat: &Statx) -> Entry {
        let mut entry = Entry::new(path, stat);
        // The root's own number is left out, since an image gets another each time it is attached.
        if self.device != Some((stat.stx_dev_major, stat.stx_dev_minor)) {
            entry.subvolume = stat.stx_dev_minor;
        }
        self.unread = entry.kind().is_dir().then(|| entry.path.clone());
        entry
    }

    fn enter(&mut self, path: &Path) -> io::Result<()> {
        let flags = OFlags::DIRECTORY | OFlags::NOATIME;
        let Some(directory) = self.tree.open_if_there(path, flags)? else { return Ok(()) };
        let mut names = Vec::new();
        for entry in Dir::new(directory.try_clone()?)? {
            let entry = entry?;
            if ![c".", c".."].contains(&entry.file_name()) {
                names.push(entry.file_name().to_owned());
            }
        }
        names.sort_unstable_by(|first, second| second.cmp(first));
        // A name that is renamed during the reading can show twice.
        names.dedup();
        self.levels.push(Level { path: path.to_owned(), names });
        self.open = Some(directory);
        Ok(())
    }
}

/// Inspects `name`, or `directory` itself if that is empty.
pub(super) fn stat(directory: impl AsFd, name: &CStr) -> io::Result<Statx> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::EMPTY_PATH;
    Ok(rustix::fs::statx(directory, name, flags, StatxFlags::BASIC_STATS)?)
}
