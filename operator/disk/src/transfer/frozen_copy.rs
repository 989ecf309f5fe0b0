//! A short-lived copy of a source that shares its blocks, so that a round can read one instant of it
//! for as long as it needs.

use std::{
    io,
    os::fd::OwnedFd,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use rustix::fs::{AtFlags, IFlags, Mode, OFlags};

use crate::{
    Result, Store, durable,
    error::Context,
    store::{OpenCopy, names_with_suffix},
    sys::btrfs,
};

const SUFFIX: &str = ".instant";
/// Begins the names that this process gives. Any other is left over from a crash.
static OWN_PREFIX: LazyLock<String> = LazyLock::new(|| {
    format!("{:x}-", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos())
});

/// A read-only Btrfs snapshot next to the records. It is deleted when this is dropped.
pub(super) struct TemporarySubvolume<'a> {
    store: &'a Store,
    pub(super) entry: String,
}

impl<'a> TemporarySubvolume<'a> {
    /// `None` if the copy has a subvolume in it, which a snapshot would show as an empty directory.
    pub(super) fn of(copy: &OpenCopy<'a>) -> io::Result<Option<Self>> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        if !btrfs::is_subvolume(&copy.data)? || btrfs::holds_subvolumes(&copy.data)? {
            return Ok(None);
        }
        let entry = format!("{}{}{SUFFIX}", *OWN_PREFIX, COUNT.fetch_add(1, Relaxed));
        btrfs::create_snapshot(&copy.data, &copy.store.volumes, &entry)?;
        let snapshot = Self { store: copy.store, entry };
        Ok((!btrfs::holds_subvolumes(&copy.data)?).then_some(snapshot))
    }

    pub(super) fn open(&self) -> io::Result<OwnedFd> {
        durable::open_directory(&self.store.volumes, self.entry.as_str())
    }
}

impl Drop for TemporarySubvolume<'_> {
    fn drop(&mut self) {
        // If this fails, it is removed after the next restart.
        let _ = remove(self.store, &self.entry);
    }
}

fn remove(store: &Store, entry: &str) -> io::Result<()> {
    let directory = durable::open_directory(&store.volumes, entry)?;
    if !btrfs::is_subvolume(&directory)? {
        return Ok(rustix::fs::unlinkat(&store.volumes, entry, AtFlags::REMOVEDIR)?);
    }
    btrfs::remove_qgroup(&directory)?;
    btrfs::delete_subvolume(&store.volumes, entry)
}

impl Store {
    /// Removes the temporary snapshots that an earlier process has left.
    pub fn remove_temporary_subvolumes(&self) -> Result<()> {
        let remove_all = || {
            let names = names_with_suffix(&self.volumes, SUFFIX)?;
            let mut left = names.iter().filter(|name| !name.starts_with(&*OWN_PREFIX));
            left.try_for_each(|name| remove(self, &format!("{name}{SUFFIX}")))
        };
        remove_all().context(|| format!("remove a temporary snapshot in {}", self.path().display()))
    }
}

/// An empty file without a name that the image can be reflinked to. It goes when it is closed.
///
/// `None` if the filesystem has no reflinks, or has too little space: while the two share blocks,
/// each write to the image takes new ones.
pub(super) fn file_for_reflink(image: &OpenCopy<'_>) -> Option<OwnedFd> {
    let make = || {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file =
            rustix::fs::openat(&image.store.volumes, ".", flags, Mode::RUSR | Mode::WUSR).ok()?;
        // Btrfs reflinks only between files that agree on this.
        if rustix::fs::ioctl_getflags(&image.data).ok()?.contains(IFlags::NOCOW) {
            rustix::fs::ioctl_setflags(&file, IFlags::NOCOW).ok()?;
        }
        Some(file)
    };
    let (file, other) = (make()?, make()?);
    rustix::fs::ioctl_ficlone(&file, other).ok()?;
    (image.store.space().ok()?.available >= image.record.size).then_some(file)
}
