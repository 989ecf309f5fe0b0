//! The ways to hold a copy, behind one interface.

mod btrfs;
mod directory;
mod image;
mod quota;

use std::{fmt, io, os::fd::OwnedFd};

pub(crate) use image::{PrivateMount, tool};
use rustix::fs::{Gid, Mode, Uid};
use serde::{Deserialize, Serialize};

use crate::{
    Result, Store,
    mount::{Flags, Mount, MountTable, detached},
    store::OpenCopy,
    walk,
};

const MIB: u64 = 1 << 20;
/// Image sizes are whole multiples of this, which is also the least size of a block volume.
pub const IMAGE_GRANULE: u64 = MIB;
pub const XFS_MINIMUM: u64 = 300 * MIB;
pub const EXT4_MINIMUM: u64 = 16 * MIB;
/// The least size of a Quota or Btrfs volume, whose metadata counts against its limit.
pub const LIMIT_MINIMUM: u64 = MIB;
pub const MAX_SIZE: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Backend {
    Directory,
    Quota,
    Btrfs,
    Image(ImageFormat),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ImageFormat {
    Xfs,
    Ext4,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    Done,
    /// The storage has grown; call again once the copy is unmounted to grow its filesystem.
    NeedsUnmount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub used_bytes: u64,
    pub available_bytes: u64,
    pub total_bytes: u64,
    pub used_inodes: Option<u64>,
    pub available_inodes: Option<u64>,
}

/// What is wrong with an Image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The file has this length, which is less than it had.
    Truncated(u64),
    NoSuperblock,
    /// The kernel has shut its filesystem down, or made that read-only, after an error.
    Stopped,
}

impl Backend {
    pub const fn minimum(self) -> u64 {
        match self {
            Self::Directory => 0,
            Self::Quota | Self::Btrfs => LIMIT_MINIMUM,
            Self::Image(ImageFormat::Xfs) => XFS_MINIMUM,
            Self::Image(ImageFormat::Ext4) => EXT4_MINIMUM,
            Self::Image(ImageFormat::Block) => IMAGE_GRANULE,
        }
    }

    /// The size that a request for `size` bytes really gets.
    pub fn rounded(self, size: u64) -> u64 {
        let size = size.max(self.minimum());
        match self {
            Self::Image(_) => size.div_ceil(IMAGE_GRANULE).saturating_mul(IMAGE_GRANULE),
            _ => size,
        }
    }

    pub(crate) fn is_image(self) -> bool {
        matches!(self, Self::Image(_))
    }

    pub(crate) fn driver(self) -> &'static dyn Driver {
        match self {
            Self::Directory => &directory::Directory,
            Self::Quota => &quota::Quota,
            Self::Btrfs => &btrfs::Btrfs,
            Self::Image(ImageFormat::Xfs) => &image::Image(Some(image::Filesystem::Xfs)),
            Self::Image(ImageFormat::Ext4) => &image::Image(Some(image::Filesystem::Ext4)),
            Self::Image(ImageFormat::Block) => &image::Image(None),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Directory => "Directory",
            Self::Quota => "Quota",
            Self::Btrfs => "Btrfs",
            Self::Image(ImageFormat::Xfs) => "Image (xfs)",
            Self::Image(ImageFormat::Ext4) => "Image (ext4)",
            Self::Image(ImageFormat::Block) => "Image (block)",
        })
    }
}

/// The mode and owner of a new copy's root.
pub(crate) struct Ownership {
    pub(crate) mode: u32,
    pub(crate) uid: Option<u32>,
    pub(crate) gid: Option<u32>,
}

impl Ownership {
    fn apply(&self, directory: &OwnedFd) -> io::Result<()> {
        rustix::fs::fchown(directory, self.uid.map(Uid::from_raw), self.gid.map(Gid::from_raw))?;
        Ok(rustix::fs::fchmod(directory, Mode::from_raw_mode(self.mode))?)
    }
}

/// Attaches a detached mount of a copy where it is wanted.
pub(crate) type Attach<'a> = &'a dyn Fn(&mut OpenCopy<'_>, OwnedFd) -> Result<()>;

/// What differs between backends. Each method can be repeated. The defaults suit a directory.
pub(crate) trait Driver: Sync {
    /// What the path lacks for this backend, and how to supply it.
    fn obstacle(&self, store: &Store) -> io::Result<Option<String>>;

    /// Makes the empty entry `name` in `parent`, and returns its project ID if it has one. This
    /// precedes the record, so removing the entry must undo all of it.
    fn reserve(&self, parent: &OwnedFd, name: &str) -> io::Result<Option<u32>>;

    /// Turns the reserved entry into a copy.
    fn prepare(&self, copy: &mut OpenCopy<'_>, ownership: &Ownership) -> Result<()> {
        ownership.apply(&copy.data).map_err(copy.failed("set the owner and mode of"))?;
        self.allot(copy, copy.record.size)
    }

    /// Provides storage for `size` bytes. This precedes the record that promises them.
    fn allot(&self, copy: &OpenCopy<'_>, size: u64) -> Result<()>;

    /// Makes all of the recorded size usable.
    fn expand(&self, _copy: &mut OpenCopy<'_>) -> Result<Growth> {
        Ok(Growth::Done)
    }

    fn mount(&self, copy: &mut OpenCopy<'_>, flags: &Flags, attach: Attach<'_>) -> Result<()> {
        let mount = detached::bind(&copy.data, "").and_then(|all| detached::shape(all, "", flags));
        let mount = mount.map_err(copy.failed("mount"))?;
        attach(copy, mount)
    }

    fn usage(&self, copy: &OpenCopy<'_>) -> Result<Option<Usage>>;

    /// The same, at whatever cost it takes to be up to date about a copy that may be full.
    fn fresh_usage(&self, copy: &OpenCopy<'_>) -> Result<Option<Usage>> {
        self.usage(copy)
    }

    /// See [`Store::live_usage`].
    fn live_usage(&self, copy: &OpenCopy<'_>, _percent: u32) -> Result<Option<Usage>> {
        self.usage(copy)
    }

    /// See [`crate::Checkup::quota_id`].
    fn quota_id(&self, _copy: &OpenCopy<'_>, _usage: Usage) -> Option<u64> {
        None
    }

    fn damage(&self, _copy: &OpenCopy<'_>) -> Result<Option<Damage>> {
        Ok(None)
    }

    /// The bytes taken on the path's filesystem, if that is cheap to learn.
    fn occupied(&self, copy: &OpenCopy<'_>) -> Result<Option<u64>> {
        Ok(self.usage(copy)?.map(|usage| usage.used_bytes))
    }

    fn is_empty(&self, copy: &mut OpenCopy<'_>) -> Result<bool> {
        walk::is_empty(&copy.data).map_err(copy.failed("list"))
    }

    /// What is using the copy, after letting go of whatever we hold needlessly.
    fn user(&self, copy: &OpenCopy<'_>) -> Result<Option<String>> {
        let mounts = MountTable::read()?;
        let mount = mounts.touching(&copy.data)?;
        Ok(mount.map(|mount| mounted_at(copy, mount)))
    }

    /// Gives back what the kernel keeps for a copy, just before its emptied entry is removed.
    /// `data` is `None` if that is gone already.
    fn retire(
        &self,
        _store: &Store,
        _project: Option<u32>,
        _data: Option<&OwnedFd>,
    ) -> io::Result<()> {
        Ok(())
    }
}

fn mounted_at(copy: &OpenCopy<'_>, mount: &Mount) -> String {
    format!("there is a mount at {}", copy.store.host.as_on_node(&mount.point).display())
}

/// The usage of a copy that shares its filesystem's free space, up to a limit.
fn usage_within_limit(copy: &OpenCopy<'_>, bytes: u64, inodes: Option<u64>) -> io::Result<Usage> {
    let disk = rustix::fs::fstatvfs(&copy.store.root)?;
    let size = copy.record.size;
    Ok(Usage {
        used_bytes: bytes,
        available_bytes: size.saturating_sub(bytes).min(disk.f_bavail * disk.f_frsize),
        total_bytes: size,
        used_inodes: inodes,
        available_inodes: inodes.map(|_| disk.f_favail),
    })
}
