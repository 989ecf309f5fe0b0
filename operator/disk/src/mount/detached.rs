//! Mounts that exist only as a descriptor, and so vanish if the process dies.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::CWD,
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags,
        MoveMountFlags, OpenTreeFlags,
    },
};

use super::Flags;
use crate::sys;

/// A bind mount of `path` below `directory`, or of `directory` itself if `path` is empty.
pub(crate) fn bind(directory: impl AsFd, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(rustix::mount::open_tree(directory, path.as_ref(), flags)?)
}

/// Mounts the filesystem on `device`. If it is mounted already, the two share one instance.
pub(crate) fn filesystem(kind: &str, device: &Path, options: &[String]) -> io::Result<OwnedFd> {
    let context = configure(kind, options)?;
    rustix::mount::fsconfig_set_string(&context, "source", device)?;
    rustix::mount::fsconfig_create(&context)?;
    Ok(rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

/// Hands the options to the kernel, which parses them without touching any device.
pub(super) fn configure(kind: &str, options: &[String]) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for option in options {
        match option.split_once('=') {
            Some((key, value)) => {
                rustix::mount::fsconfig_set_string(&context, key, value.trim_matches('"'))
            }
            None => rustix::mount::fsconfig_set_flag(&context, option.as_str()),
        }
        .map_err(|error| io::Error::new(error.kind(), format!("{kind} refuses option {option}")))?;
    }
    Ok(context)
}

/// Narrows `mount` to `subdirectory`, which may be empty, and gives it `flags`.
///
/// Remounting at the target would not do: a change of flags does not propagate to the node's
/// namespace. Linux 5.10 can neither change nor clone a detached mount, so it is attached for a
/// moment in a namespace of its own.
pub(crate) fn shape(mount: OwnedFd, subdirectory: &str, flags: &Flags) -> io::Result<OwnedFd> {
    if subdirectory.is_empty() && (flags.set | flags.cleared).is_empty() {
        return Ok(mount);
    }
    let wanted = (current_flags(&mount)? - flags.cleared) | flags.set;
    sys::in_scratch_namespace(|| {
        rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE)?;
        rustix::mount::move_mount(&mount, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        rustix::process::fchdir(&mount)?;
        rustix::mount::mount_remount(".", MountFlags::BIND | wanted, "")?;
        bind(&mount, subdirectory)
    })
}

pub(crate) fn current_flags(mount: &OwnedFd) -> io::Result<MountFlags> {
    const ST_NOSYMFOLLOW: u64 = 0x2000;
    let reported = rustix::fs::fstatvfs(mount)?.f_flag.bits();
    let meanings = [
        (libc::ST_RDONLY, MountFlags::RDONLY),
        (libc::ST_NOSUID, MountFlags::NOSUID),
        (libc::ST_NODEV, MountFlags::NODEV),
        (libc::ST_NOEXEC, MountFlags::NOEXEC),
        (libc::ST_NOATIME, MountFlags::NOATIME),
        (libc::ST_NODIRATIME, MountFlags::NODIRATIME),
        (ST_NOSYMFOLLOW, MountFlags::NOSYMFOLLOW),
    ];
    Ok(meanings.into_iter().filter(|(bit, _)| reported & bit != 0).map(|(_, flag)| flag).collect())
}
