//! Finds what is wrong with an image without mounting it. A mount would replay its journal, and
//! could write to a filesystem that somebody is repairing.

use std::io;

use rustix::io::Errno;

use super::{Filesystem, allocation};
use crate::{
    Damage, Result, durable,
    mount::{Mount, MountTable},
    store::OpenCopy,
};

pub(super) fn find(copy: &OpenCopy<'_>, filesystem: Option<Filesystem>) -> Result<Option<Damage>> {
    let length = allocation::length(copy)?;
    if length < copy.record.usable_size {
        return Ok(Some(Damage::Truncated(length)));
    }
    let Some(filesystem) = filesystem else { return Ok(None) };
    if let Some(device) = super::find(copy)? {
        let number = device.number().map_err(copy.failed("inspect"))?;
        if let Some(mount) = MountTable::read()?.iter().find(|mount| mount.device == number) {
            return Ok(is_stopped(mount).then_some(Damage::Stopped));
        }
    }
    let has_superblock = has_superblock(copy, filesystem).map_err(copy.failed("read"))?;
    Ok((!has_superblock).then_some(Damage::NoSuperblock))
}

/// XFS answers every call with an I/O error. ext4 shows it in the options of the filesystem, which
/// we always mount writable, also for a pod that only reads.
fn is_stopped(mount: &Mount) -> bool {
    let mut options = mount.filesystem_options.split(',');
    if options.any(|option| matches!(option, "ro" | "emergency_ro" | "shutdown")) {
        return true;
    }
    let stat = durable::open_absolute(&mount.point).and_then(|root| Ok(rustix::fs::fstat(root)?));
    stat.is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::IO))
}

fn has_superblock(copy: &OpenCopy<'_>, filesystem: Filesystem) -> io::Result<bool> {
    let (offset, magic): (u64, &[u8]) = match filesystem {
        Filesystem::Xfs => (0, b"XFSB"),
        Filesystem::Ext4 => (1080, &[0x53, 0xef]),
    };
    let mut found = vec![0; magic.len()];
    rustix::io::pread(&copy.data, found.as_mut_slice(), offset)?;
    Ok(found == magic)
}
