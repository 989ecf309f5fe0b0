//! A preallocated file on a loop device, holding a filesystem or handed over raw.

mod allocation;
mod damage;
mod filesystem;
mod private_mount;
pub(crate) mod tool;

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

pub(super) use filesystem::Filesystem;
pub(crate) use private_mount::PrivateMount;
use rustix::{
    fs::{CWD, IFlags, OFlags, SeekFrom},
    io::Errno,
};

use super::{Attach, Damage, Driver, Growth, Ownership, Usage};
use crate::{
    Error, Result, Store, durable,
    error::Tolerate,
    mount::{Flags, MountTable, ZFS_MAGIC, detached},
    step,
    store::OpenCopy,
    sys::{self, LoopDevice},
    walk,
};

/// The part of the filesystem that pods see, which keeps `lost+found` from them.
const DATA: &str = "data";

/// With no filesystem, a block volume.
pub(super) struct Image(pub(super) Option<Filesystem>);

impl Driver for Image {
    fn obstacle(&self, store: &Store) -> io::Result<Option<String>> {
        if let Err(error) = LoopDevice::open_control() {
            return Ok(Some(format!(
                "the node has no loop devices (/dev/loop-control: {error}); load the kernel module \
                 with `modprobe loop`, and add it to /etc/modules-load.d"
            )));
        }
        if rustix::fs::fstatfs(&store.root)?.f_type as u32 == ZFS_MAGIC {
            return Ok(Some(
                "ZFS cannot reserve space for a file; use the Directory backend".into(),
            ));
        }
        let tools = self.0.map(Filesystem::tools).unwrap_or_default();
        let missing = tools.iter().find(|name| tool::find(name).is_none());
        Ok(missing.map(|name| format!("{name} is missing; add it to the agent's image")))
    }

    fn reserve(&self, parent: &OwnedFd, name: &str) -> io::Result<Option<u32>> {
        let file = durable::open(parent, name, OFlags::RDWR | OFlags::CREATE)?;
        if sys::btrfs::is_btrfs(&file)? {
            // Copy-on-write would need new space for each overwrite.
            rustix::fs::ioctl_setflags(&file, IFlags::NOCOW)?;
            durable::sync(&file)?;
        }
        Ok(None)
    }

    fn prepare(&self, copy: &mut OpenCopy<'_>, ownership: &Ownership) -> Result<()> {
        copy.require_idle()?;
        // Formatting relies on zeroes, which an earlier attempt may have spoilt.
        rustix::fs::ftruncate(&copy.data, 0).map_err(copy.failed("clear"))?;
        self.allot(copy, copy.record.size)?;
        allocation::extend(copy)?;
        let Some(filesystem) = self.0 else { return Ok(()) };
        with_device(copy, |copy, device| {
            filesystem.format(device)?;
            step::done("format");
            let make_root = || {
                let top = filesystem.open_top(device)?;
                ownership.apply(&durable::ensure_directory(&top, DATA, 0o700)?)?;
                Ok::<_, io::Error>(rustix::fs::syncfs(top)?)
            };
            make_root().map_err(copy.failed("create the root directory of"))
        })?;
        // Formatting may have punched holes.
        self.allot(copy, copy.record.size)
    }

    fn allot(&self, copy: &OpenCopy<'_>, size: u64) -> Result<()> {
        allocation::reserve(copy, size)
    }

    fn expand(&self, copy: &mut OpenCopy<'_>) -> Result<Growth> {
        allocation::extend(copy)?;
        if let Some(device) = find(copy)? {
            device.follow_image_size().map_err(copy.failed("enlarge the device of"))?;
            step::done("enlarge the device");
        }
        match self.0 {
            Some(filesystem) => with_device(copy, |copy, device| filesystem.grow(copy, device)),
            None => Ok(Growth::Done),
        }
    }

    fn mount(&self, copy: &mut OpenCopy<'_>, flags: &Flags, attach: Attach<'_>) -> Result<()> {
        // A full disk may prevent refilling holes, and is no reason to withhold the data.
        let _ = allocation::reserve(copy, copy.record.size);
        with_device(copy, |copy, device| {
            let mount = match self.0 {
                Some(filesystem) => {
                    filesystem::repair_if_needed(copy, device)?;
                    let whole = filesystem.mount(device, &flags.filesystem);
                    whole.and_then(|whole| detached::shape(whole, DATA, flags))
                }
                None if flags.is_read_only() => device.read_only().and_then(|it| bind_node(&it)),
                None => bind_node(device),
            };
            match mount.tolerate(Errno::NOENT).map_err(copy.failed("mount"))? {
                Some(mount) => attach(copy, mount),
                None => Err(copy.store.data_missing(&copy.record)),
            }
        })
    }

    fn usage(&self, copy: &OpenCopy<'_>) -> Result<Option<Usage>> {
        let (Some(_), Some(device)) = (self.0, find(copy)?) else { return Ok(None) };
        let number = device.number().map_err(copy.failed("inspect"))?;
        let mounts = MountTable::read()?;
        let stat = mounts.iter().filter(|mount| mount.device == number).find_map(|mount| {
            let root = durable::open_absolute(&mount.point).ok()?;
            // It may have been unmounted or covered since the table was read.
            (rustix::fs::fstat(&root).ok()?.st_dev == number).then(|| rustix::fs::fstatvfs(root))
        });
        Ok(stat.transpose().map_err(copy.failed("inspect"))?.map(|stat| Usage {
            used_bytes: stat.f_blocks.saturating_sub(stat.f_bfree) * stat.f_frsize,
            available_bytes: stat.f_bavail * stat.f_frsize,
            total_bytes: stat.f_blocks * stat.f_frsize,
            used_inodes: Some(stat.f_files.saturating_sub(stat.f_ffree)),
            available_inodes: Some(stat.f_favail),
        }))
    }

    fn damage(&self, copy: &OpenCopy<'_>) -> Result<Option<Damage>> {
        damage::find(copy, self.0)
    }

    fn occupied(&self, copy: &OpenCopy<'_>) -> Result<Option<u64>> {
        allocation::allocated(copy).map(Some)
    }

    fn is_empty(&self, copy: &mut OpenCopy<'_>) -> Result<bool> {
        let Some(filesystem) = self.0 else {
            // Space that was reserved and never written counts as a hole.
            let written = rustix::fs::seek(&copy.data, SeekFrom::Data(0)).tolerate(Errno::NXIO);
            return Ok(written.map_err(copy.failed("inspect"))?.is_none());
        };
        let is_empty = with_device(copy, |copy, device| {
            filesystem::repair_if_needed(copy, device)?;
            let data =
                filesystem.open_top(device).and_then(|top| durable::open_directory(top, DATA));
            data.and_then(walk::is_empty).map_err(copy.failed("list"))
        })?;
        // The device goes only at its last close, and until then would keep a removed image's space.
        self.user(copy)?;
        Ok(is_empty)
    }

    fn user(&self, copy: &OpenCopy<'_>) -> Result<Option<String>> {
        let Some(device) = find(copy)? else { return Ok(None) };
        let mounts = MountTable::read()?;
        if let Some(mount) = device.shown_in(&mounts).map_err(copy.failed("inspect"))? {
            return Ok(Some(super::mounted_at(copy, mount)));
        }
        device
            .release_if_idle(&mounts, &copy.store.host.sys_block())
            .map_err(copy.failed("detach"))?;
        let path = device.path();
        drop(device);
        let gone = sys::wait_until(|| Ok(LoopDevice::find(copy.data.as_fd())?.is_none()));
        let gone = gone.map_err(copy.failed("detach"))?;
        Ok((!gone).then(|| format!("{} is open, or mounted in another namespace", path.display())))
    }
}

/// A mount of the device's node, for a block volume.
fn bind_node(device: &LoopDevice) -> io::Result<OwnedFd> {
    // If this fails and kubelet finds no device, it says so and asks for the volume again.
    let _ = LoopDevice::provide_spare();
    device.pin()?;
    detached::bind(CWD, device.path())
}

fn find(copy: &OpenCopy<'_>) -> Result<Option<LoopDevice>> {
    LoopDevice::find(copy.data.as_fd()).map_err(copy.failed("find the loop device of"))
}

/// Runs `work` with the image attached, and leaves it attached only if it is mounted.
fn with_device<T>(
    copy: &mut OpenCopy<'_>,
    work: impl FnOnce(&mut OpenCopy<'_>, &LoopDevice) -> Result<T>,
) -> Result<T, Error> {
    let device = LoopDevice::attach(copy.data.as_fd()).map_err(copy.failed("attach"))?;
    let sys_block = copy.store.host.sys_block();
    // Holes are also refilled, so a failure is no reason to withhold the copy. The caller learns
    // of it from `allows_discard`.
    let _ = device.refuse_discards(&sys_block);
    let outcome = work(copy, &device);
    // The outcome matters more: after a mount, an error would claim that nothing is mounted.
    if let Ok(mounts) = MountTable::read() {
        let _ = device.release_if_idle(&mounts, &sys_block);
    }
    outcome
}
