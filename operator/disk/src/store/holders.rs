//! Finds a process that can write to a copy without a mount of it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, Dev, OFlags, Statx, StatxFlags};

use super::OpenCopy;
use crate::{durable, sys::btrfs};

/// A device and an inode.
type FileId = ((u32, u32), u64);

/// The first process in `proc` that holds a part of the copy, and a phrase that says how.
/// `device` is that of the copy's filesystem, as the mount table has it.
pub(super) fn find(
    copy: &OpenCopy<'_>,
    proc: &Path,
    device: Dev,
) -> io::Result<Option<(u32, String)>> {
    let root = rustix::fs::statx(&copy.data, "", AtFlags::EMPTY_PATH, StatxFlags::INO)?;
    let search = Search { copy, root: id(root), has_subvolumes: btrfs::is_btrfs(&copy.data)? };
    let device = format!("{:02x}:{:02x}", rustix::fs::major(device), rustix::fs::minor(device));
    let agent = target_of(Path::new("/proc/self/exe"));
    for entry in fs::read_dir(proc)? {
        let entry = entry?;
        let Ok(pid) = entry.file_name().to_string_lossy().parse() else { continue };
        let process = entry.path();
        // This also skips the agent's children, which have its descriptors until they exec.
        if agent.is_some() && target_of(&process.join("exe")) == agent {
            continue;
        }
        // A process may end, or close a file, at any moment.
        let open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let mut links = [(process.join("cwd"), "as its working directory")]
            .into_iter()
            .chain([(process.join("root"), "as its root")])
            .chain(open.map(|it| (it.path(), "open")))
            .chain(mappings(&process, &device).into_iter().map(|link| (link, "mapped")));
        if let Some((path, how)) = links.find_map(|(link, how)| Some((search.held(&link)?, how))) {
            return Ok(Some((pid, format!("has {path:?} {how}"))));
        }
    }
    Ok(None)
}

struct Search<'a> {
    copy: &'a OpenCopy<'a>,
    root: FileId,
    /// Each subvolume has a device number of its own.
    has_subvolumes: bool,
}

impl Search<'_> {
    /// The path that `link` shows, if it leads into the copy. That path is of another namespace, or
    /// of a mount that is gone, so each of its tails is tried in the copy, and the inode decides.
    fn held(&self, link: &Path) -> Option<PathBuf> {
        let file = target_of(link).filter(|it| self.has_subvolumes || it.0 == self.root.0)?;
        let path = fs::read_link(link).ok()?;
        let is_file = |tail: &Path| {
            durable::open(&self.copy.data, tail, OFlags::PATH).is_ok_and(|found| {
                rustix::fs::statx(found, "", AtFlags::EMPTY_PATH, StatxFlags::INO)
                    .is_ok_and(|stat| id(stat) == file)
            })
        };
        let is_held = file == self.root
            || path.ancestors().filter_map(|head| path.strip_prefix(head).ok()).any(is_file);
        is_held.then_some(path)
    }
}

/// The links to the files on `device` that a process has mapped.
fn mappings(process: &Path, device: &str) -> Vec<PathBuf> {
    let maps = fs::read(process.join("maps")).unwrap_or_default();
    let link = |line: &str| {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.nth(2).filter(|found| *found == device)?;
        // Only `maps` pads its addresses with zeroes.
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
        Some(process.join(format!("map_files/{:x}-{:x}", start?, end?)))
    };
    String::from_utf8_lossy(&maps).lines().filter_map(link).collect()
}

/// Uses cached attributes, since the file may be on a network filesystem that hangs.
fn target_of(link: &Path) -> Option<FileId> {
    rustix::fs::statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok().map(id)
}

fn id(stat: Statx) -> FileId {
    ((stat.stx_dev_major, stat.stx_dev_minor), stat.stx_ino)
}
