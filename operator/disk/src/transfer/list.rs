//! The list of a tree: one entry for each name, parents first and siblings by their bytes.
//!
//! That is the order of [`Path`], so two lists can be compared as streams, whatever their length.

use crate::record::TreeTotals;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use rustix::fs::{FileType, Statx, StatxTimestamp};
use serde::{Deserialize, Serialize};

use crate::mount::path_of;

/// The size of a block on nearly every filesystem.
pub(super) const BLOCK: u64 = 4096;

/// Seconds and nanoseconds since the Unix epoch.
pub(super) type Time = (i64, u32);

/// Differs after any change to a file. Unlike the mtime, no program can set it back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    pub(super) inode: u64,
    pub(super) ctime: Time,
}

impl Version {
    pub(super) fn of(stat: &Statx) -> Self {
        Self { inode: stat.stx_ino, ctime: time(stat.stx_ctime) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    /// Empty for the root.
    pub(super) path: PathBuf,
    /// The kind and the permissions.
    pub(super) mode: u32,
    pub(super) owner: (u32, u32),
    pub(super) links: u32,
    pub(super) size: u64,
    pub(super) allocated: u64,
    pub(super) mtime: Time,
    pub(super) version: Version,
    /// Not 0 in a nested subvolume, whose inodes have their own numbers.
    pub(super) subvolume: u32,
    /// An equal version in the next list proves nothing. Either it changed so shortly before it was
    /// listed that another change could leave its ctime as it is, or it is read under another name.
    pub(super) is_doubtful: bool,
}

impl Entry {
    pub(super) fn new(path: PathBuf, stat: &Statx) -> Self {
        Self {
            path,
            mode: stat.stx_mode.into(),
            owner: (stat.stx_uid, stat.stx_gid),
            links: stat.stx_nlink,
            size: stat.stx_size,
            allocated: stat.stx_blocks.saturating_mul(512),
            mtime: time(stat.stx_mtime),
            version: Version::of(stat),
            subvolume: 0,
            is_doubtful: false,
        }
    }

    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    /// The bytes of a regular file, without its holes.
    pub(super) fn data(&self) -> u64 {
        match self.kind() {
            FileType::RegularFile if self.is_sparse() => self.allocated,
            FileType::RegularFile => self.size,
            _ => 0,
        }
    }

    /// Whether it is a device, a pipe or a socket.
    pub(super) fn is_special(&self) -> bool {
        !matches!(self.kind(), FileType::RegularFile | FileType::Directory | FileType::Symlink)
    }

    pub(super) fn count_in(&self, totals: &mut TreeTotals) {
        totals.entries += 1;
        totals.bytes =
            totals.bytes.saturating_add(if self.kind().is_file() { self.size } else { 0 });
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.size.saturating_sub(self.allocated) >= BLOCK
    }

    /// What the names of one file have in common, if it has several.
    pub(super) fn shared_inode(&self) -> Option<(u32, u64)> {
        (self.links > 1 && !self.kind().is_dir()).then_some((self.subvolume, self.version.inode))
    }

    /// Names the first attribute in which `copy` differs from this entry.
    pub(super) fn difference(&self, copy: &Self) -> Option<&'static str> {
        // Some filesystems keep whole seconds only.
        let same_mtime = copy.mtime == self.mtime || copy.mtime == (self.mtime.0, 0);
        let checks = [
            ("kind", copy.kind() == self.kind()),
            ("size", copy.size == self.size || self.kind().is_dir()),
            ("owner", copy.owner == self.owner),
            ("mode", copy.mode == self.mode),
            ("modification time", same_mtime),
        ];
        checks.into_iter().find(|(_, is_same)| !is_same).map(|(attribute, _)| attribute)
    }

    pub(super) fn encode(&self, bytes: &mut Vec<u8>) {
        let path = self.path.as_os_str().as_bytes();
        let Version { inode, ctime } = self.version;
        let narrow = [self.mode, self.owner.0, self.owner.1, self.links, self.subvolume];
        for number in narrow.into_iter().chain([self.mtime.1, ctime.1]) {
            bytes.extend_from_slice(&number.to_le_bytes());
        }
        for number in [self.size, self.allocated, inode, self.mtime.0 as u64, ctime.0 as u64] {
            bytes.extend_from_slice(&number.to_le_bytes());
        }
        bytes.push(self.is_doubtful.into());
        bytes.extend_from_slice(&(path.len() as u16).to_le_bytes());
        bytes.extend_from_slice(path);
    }

    fn decode(from: &mut impl Read) -> io::Result<Self> {
        let mut narrow = || take(from).map(u32::from_le_bytes);
        let (mode, owner, links) = (narrow()?, (narrow()?, narrow()?), narrow()?);
        let (subvolume, mtime_nanoseconds, ctime_nanoseconds) = (narrow()?, narrow()?, narrow()?);
        let mut wide = || take(from).map(u64::from_le_bytes);
        let (size, allocated, inode) = (wide()?, wide()?, wide()?);
        let mtime = (wide()? as i64, mtime_nanoseconds);
        let version = Version { inode, ctime: (wide()? as i64, ctime_nanoseconds) };
        let is_doubtful = take(from)? != [0];
        let mut path = vec![0; u16::from_le_bytes(take(from)?).into()];
        from.read_exact(&mut path)?;
        let is_below = !path.contains(&0);
        let path = path_of(path);
        if !is_below || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!(
                "the file list names {path:?}, which is outside the volume"
            )));
        }
        Ok(Self {
            path,
            mode,
            owner,
            links,
            size,
            allocated,
            mtime,
            version,
            subvolume,
            is_doubtful,
        })
    }
}

/// The size of an encoded entry without its path.
const FIXED_PART: u64 = 7 * 4 + 5 * 8 + 1 + 2;

fn take<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn time(stamp: StatxTimestamp) -> Time {
    (stamp.tv_sec, stamp.tv_nsec)
}

/// Reads a list from a file, which it needs to itself.
pub(super) struct Reader {
    file: BufReader<File>,
    /// Where the next entry begins.
    pub(super) offset: u64,
}

impl Reader {
    pub(super) fn new(mut file: File, offset: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { file: BufReader::new(file), offset })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Entry>> {
        if self.file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let entry = Entry::decode(&mut self.file)?;
        self.offset += FIXED_PART + entry.path.as_os_str().len() as u64;
        Ok(Some(entry))
    }

    /// The entry that begins at `offset`.
    pub(super) fn at(&mut self, offset: u64) -> io::Result<Entry> {
        self.file.seek_relative(offset as i64 - self.offset as i64)?;
        self.offset = offset;
        self.next()?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

/// A path as messages show it: from the root of the volume.
pub(super) fn shown(path: &Path) -> PathBuf {
    Path::new("/").join(path)
}
