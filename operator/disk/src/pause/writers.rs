//! Finds the containers that can write to a copy.

use std::{
    collections::BTreeSet,
    fs, io,
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, Dev, FileType, StatxFlags};

use super::cgroup::{Hierarchies, container_around};
use crate::{
    Result,
    mount::{Location, Mount, MountTable},
    store::OpenCopy,
    sys::LoopDevice,
};

/// Parts of the paths at which kubelet mounts volumes. A container that has kubelet's directory sees
/// every volume there, and is no user of any.
const KUBELETS_OWN: [&str; 2] = ["/volumes/kubernetes.io~", "/volume-subpaths/"];

/// How a container has the copy.
enum Access {
    Mount(Location),
    Device(Dev),
}

/// The cgroups of the containers that have a directory mounted for writing, or have a block volume's
/// device. Neither this process's container nor one that holds the whole node is ever among them.
pub(super) fn containers(copy: &OpenCopy<'_>) -> Result<BTreeSet<PathBuf>> {
    let mounts = MountTable::read()?;
    let access = if copy.record.backend.is_image() {
        let device = LoopDevice::find(copy.data.as_fd());
        let number = device.and_then(|it| it.as_ref().map(LoopDevice::number).transpose());
        match number.map_err(copy.failed("find the loop device of"))? {
            Some(number) => Access::Device(number),
            None => return Ok(BTreeSet::new()),
        }
    } else {
        Access::Mount(mounts.locate(&copy.data)?)
    };
    let hierarchies = Hierarchies::of(&copy.store.host, &mounts);
    search(&copy.store.host.proc(), &hierarchies, &access)
        .map_err(copy.failed("find the processes that use"))
}

fn search(
    proc: &Path,
    hierarchies: &Hierarchies<'_>,
    access: &Access,
) -> io::Result<BTreeSet<PathBuf>> {
    let cgroup_of =
        |process: &Path| hierarchies.freezer_of(&fs::read_to_string(process.join("cgroup")).ok()?);
    let spared = [cgroup_of(Path::new("/proc/self")), cgroup_of(&proc.join("1"))];
    let (mut found, mut namespaces) = (BTreeSet::new(), BTreeSet::new());
    // A process may end at any moment, so one that cannot be read is passed over.
    for entry in fs::read_dir(proc)? {
        let process = entry?.path();
        let cgroup = cgroup_of(&process);
        let Some(container) = cgroup.as_deref().and_then(container_around) else { continue };
        if found.contains(container) || spared.iter().flatten().any(|it| it.starts_with(container))
        {
            continue;
        }
        let Ok(namespace) = fs::read_link(process.join("ns/mnt")) else { continue };
        let is_first = namespaces.insert((container.to_owned(), namespace));
        let can_write = match access {
            Access::Mount(location) => is_first && has_mount(&process, location)?,
            Access::Device(number) => {
                has_open(&process, *number) || (is_first && has_node(&process, *number))
            }
        };
        if can_write {
            found.insert(container.to_owned());
        }
    }
    Ok(found)
}

fn has_mount(process: &Path, location: &Location) -> io::Result<bool> {
    let is_kubelets = |mount: &Mount| {
        let point = mount.point.to_string_lossy();
        KUBELETS_OWN.iter().any(|part| point.contains(part))
    };
    let is_writable = |it: &Mount| it.shows(location) && !it.is_read_only && !is_kubelets(it);
    Ok(MountTable::of_process(process)?.is_some_and(|mounts| mounts.iter().any(is_writable)))
}

fn has_open(process: &Path, device: Dev) -> bool {
    let mut open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    // Cached attributes, since a file may be on a network filesystem that hangs.
    open.any(|link| {
        rustix::fs::statx(CWD, link.path(), AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE).is_ok_and(
            |stat| {
                FileType::from_raw_mode(stat.stx_mode.into()) == FileType::BlockDevice
                    && rustix::fs::makedev(stat.stx_rdev_major, stat.stx_rdev_minor) == device
            },
        )
    })
}

/// Looks for the device where pods usually put theirs. A privileged container has all loop devices
/// under their own names, and those do not count.
fn has_node(process: &Path, device: Dev) -> bool {
    let listings = ["root", "root/dev"].map(|it| fs::read_dir(process.join(it)));
    listings.into_iter().flatten().flatten().flatten().any(|entry| {
        entry.file_type().is_ok_and(|kind| kind.is_block_device())
            && !entry.file_name().to_string_lossy().starts_with("loop")
            && entry.metadata().is_ok_and(|it| it.rdev() == device)
    })
}
