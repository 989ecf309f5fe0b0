//! Subvolumes and their qgroups.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    fs, io,
    mem::offset_of,
    os::fd::{AsFd, AsRawFd},
    path::PathBuf,
};

use linux_raw_sys::{btrfs::*, general::BTRFS_SUPER_MAGIC, ioctl::*};
use rustix::io::Errno;

use super::ioctl::Request;
use crate::{durable, error::Tolerate};

// SAFETY: each argument is plain integers, of the type that linux/btrfs.h gives for the request.
const INFO: Request<btrfs_ioctl_fs_info_args> = unsafe { Request::new(BTRFS_IOC_FS_INFO) };
const CREATE: Request<btrfs_ioctl_vol_args> = unsafe { Request::new(BTRFS_IOC_SUBVOL_CREATE) };
const SNAPSHOT: Request<btrfs_ioctl_vol_args> = unsafe { Request::new(BTRFS_IOC_SNAP_CREATE) };
const DELETE: Request<btrfs_ioctl_vol_args> = unsafe { Request::new(BTRFS_IOC_SNAP_DESTROY) };
const CHILDREN: Request<btrfs_ioctl_get_subvol_rootref_args> =
    unsafe { Request::new(BTRFS_IOC_GET_SUBVOL_ROOTREF) };
const RESCAN: Request<btrfs_ioctl_quota_rescan_args> =
    unsafe { Request::new(BTRFS_IOC_QUOTA_RESCAN) };
const LOOKUP: Request<btrfs_ioctl_ino_lookup_args> = unsafe { Request::new(BTRFS_IOC_INO_LOOKUP) };
const SET_FLAGS: Request<u64> = unsafe { Request::new(BTRFS_IOC_SUBVOL_SETFLAGS) };
const LIMIT: Request<btrfs_ioctl_qgroup_limit_args> =
    unsafe { Request::new(BTRFS_IOC_QGROUP_LIMIT) };
const QGROUP: Request<btrfs_ioctl_qgroup_create_args> =
    unsafe { Request::new(BTRFS_IOC_QGROUP_CREATE) };
const SEARCH: Request<btrfs_ioctl_search_args> = unsafe { Request::new(BTRFS_IOC_TREE_SEARCH) };
const START_COMMIT: Request<u64> = unsafe { Request::new(BTRFS_IOC_START_SYNC) };
const AWAIT_COMMIT: Request<u64> = unsafe { Request::new(BTRFS_IOC_WAIT_SYNC) };

const SUBVOLUME_INODE: u64 = BTRFS_FIRST_FREE_OBJECTID as u64;
pub(crate) const NO_LIMIT: u64 = u64::MAX;

pub(crate) fn is_btrfs(file: impl AsFd) -> io::Result<bool> {
    Ok(rustix::fs::fstatfs(file)?.f_type as u32 == BTRFS_SUPER_MAGIC)
}

pub(crate) fn is_subvolume(directory: impl AsFd) -> io::Result<bool> {
    Ok(rustix::fs::fstat(&directory)?.st_ino == SUBVOLUME_INODE && is_btrfs(directory)?)
}

pub(crate) fn uuid(file: impl AsFd) -> io::Result<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(INFO.get(file)?.fsid));
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}

pub(crate) fn has_quotas(file: impl AsFd) -> io::Result<bool> {
    qgroups(file)?.try_exists()
}

/// Whether the kernel has stopped trusting its count, and so may enforce no limit. Before Linux 6.1
/// it does not tell.
pub(crate) fn has_inconsistent_quotas(file: impl AsFd) -> io::Result<bool> {
    Ok(fs::read(qgroups(file)?.join("inconsistent")).is_ok_and(|flag| flag.starts_with(b"1")))
}

/// Has the kernel count again, in the background.
pub(crate) fn start_rescan(file: impl AsFd) -> io::Result<()> {
    RESCAN.get(file).tolerate(Errno::INPROGRESS).map(drop)
}

pub(crate) fn create_subvolume(parent: impl AsFd, name: &str) -> io::Result<()> {
    CREATE.call(parent, |arguments| set_name(arguments, name)).map(drop)
}

/// Makes a read-only snapshot, and commits it.
pub(crate) fn create_snapshot(source: impl AsFd, parent: impl AsFd, name: &str) -> io::Result<()> {
    SNAPSHOT.call(&parent, |arguments| {
        arguments.fd = source.as_fd().as_raw_fd().into();
        set_name(arguments, name);
    })?;
    let snapshot = durable::open_directory(parent, name)?;
    SET_FLAGS.call(snapshot, |flags| *flags = BTRFS_SUBVOL_RDONLY.into()).map(drop)
}

/// Deletes a subvolume with all that it holds.
pub(crate) fn delete_subvolume(parent: impl AsFd, name: &str) -> io::Result<()> {
    DELETE.call(parent, |arguments| set_name(arguments, name)).map(drop)
}

pub(crate) fn holds_subvolumes(subvolume: impl AsFd) -> io::Result<bool> {
    let children = CHILDREN.get(subvolume).tolerate(Errno::OVERFLOW)?;
    Ok(children.is_none_or(|children| children.num_items > 0))
}

fn set_name(arguments: &mut btrfs_ioctl_vol_args, name: &str) {
    arguments.name.iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte as _);
}

pub(crate) fn set_limit(subvolume: impl AsFd, bytes: u64) -> io::Result<()> {
    // Qgroup 0 stands for that of the subvolume itself.
    let fill = |arguments: &mut btrfs_ioctl_qgroup_limit_args| {
        arguments.lim.flags = BTRFS_QGROUP_LIMIT_MAX_RFER.into();
        arguments.lim.max_rfer = bytes;
    };
    LIMIT.call(subvolume, fill).map(drop)
}

/// Makes limits durable. `fsync` does not, and `syncfs` would wait for every other volume's data.
pub(crate) fn commit(file: impl AsFd) -> io::Result<()> {
    let transaction = START_COMMIT.get(&file)?;
    AWAIT_COMMIT.call(file, |awaited| *awaited = transaction).map(drop)
}

/// The bytes that the subvolume held at the last commit.
pub(crate) fn referenced(subvolume: impl AsFd) -> io::Result<u64> {
    qgroup_figure(subvolume, "referenced")
}

/// The same for every qgroup of the filesystem, by its ID. It takes one call for about 50 of them.
pub(crate) fn referenced_by_all(file: impl AsFd) -> io::Result<BTreeMap<u64, u64>> {
    // Each result is a header and an item. Only the header is in the machine's byte order.
    const ITEM: usize = size_of::<btrfs_ioctl_search_header>();
    const ID: usize = offset_of!(btrfs_ioctl_search_header, offset);
    const REFERENCED: usize = ITEM + offset_of!(btrfs_qgroup_info_item, rfer);
    let mut all = BTreeMap::new();
    loop {
        let first = all.last_key_value().map_or(Some(0), |(id, _)| u64::checked_add(*id, 1));
        let Some(first) = first else { return Ok(all) };
        let found = SEARCH.call(&file, |btrfs_ioctl_search_args { key, .. }| {
            key.tree_id = BTRFS_QUOTA_TREE_OBJECTID.into();
            (key.min_type, key.max_type) = (BTRFS_QGROUP_INFO_KEY, BTRFS_QGROUP_INFO_KEY);
            (key.min_offset, key.max_offset) = (first, u64::MAX);
            (key.max_transid, key.nr_items) = (u64::MAX, u32::MAX);
        })?;
        let bytes = found.buf.map(|byte| byte.to_ne_bytes()[0]);
        let results = bytes.chunks_exact(ITEM + size_of::<btrfs_qgroup_info_item>());
        let known = all.len();
        all.extend(results.take(found.key.nr_items as usize).filter_map(|result| {
            let field = |at: usize| result.get(at..)?.first_chunk().copied();
            Some((u64::from_ne_bytes(field(ID)?), u64::from_le_bytes(field(REFERENCED)?)))
        }));
        if all.len() == known {
            return Ok(all);
        }
    }
}

/// The bytes that have been written to the subvolume since the last commit.
pub(crate) fn reserved(subvolume: impl AsFd) -> io::Result<u64> {
    qgroup_figure(subvolume, "rsv_data")
}

fn qgroup_figure(subvolume: impl AsFd, name: &str) -> io::Result<u64> {
    let file = qgroups(&subvolume)?.join(format!("0_{}/{name}", id(&subvolume)?));
    fs::read_to_string(file)?.trim().parse().map_err(io::Error::other)
}

/// Lifts what would stop a subvolume from being emptied: even unlinking fails at the limit.
pub(crate) fn unlock(subvolume: impl AsFd) -> io::Result<()> {
    allowing_no_qgroup(set_limit(&subvolume, NO_LIMIT))?;
    SET_FLAGS.call(subvolume, |flags| *flags = 0).map(drop)
}

/// Call before removing the subvolume: afterwards its ID may be another's.
pub(crate) fn remove_qgroup(subvolume: impl AsFd) -> io::Result<()> {
    let id = id(&subvolume)?;
    allowing_no_qgroup(QGROUP.call(subvolume, |arguments| arguments.qgroupid = id).map(drop))
}

/// Quotas may be off or the qgroup gone. Kernels that answer EBUSY remove it with the subvolume.
fn allowing_no_qgroup(outcome: io::Result<()>) -> io::Result<()> {
    match outcome.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOTCONN | Errno::NOENT | Errno::BUSY) => Ok(()),
        _ => outcome,
    }
}

/// The subvolume's ID, which is also that of its qgroup.
pub(crate) fn id(subvolume: impl AsFd) -> io::Result<u64> {
    Ok(LOOKUP.call(subvolume, |arguments| arguments.objectid = SUBVOLUME_INODE)?.treeid)
}

fn qgroups(file: impl AsFd) -> io::Result<PathBuf> {
    Ok(format!("/sys/fs/btrfs/{}/qgroups", uuid(file)?).into())
}
