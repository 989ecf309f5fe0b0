//! Confines a program to one volume.
//!
//! It gets namespaces of its own for mounts, processes and the network. Its root is read-only, and
//! holds the system's programs and libraries, one configuration file and the volume.
#![allow(unsafe_code)]

use std::{
    fs, io,
    net::UdpSocket,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::Path,
    process::Command,
};

use rustix::{
    fs::CWD,
    io::Errno,
    mount::{MountFlags, MountPropagationFlags, MoveMountFlags, UnmountFlags},
    process::Signal,
    thread::{CapabilitySet, CapabilitySets, UnshareFlags},
};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::{in_scratch_namespace, ioctl::Request};
use crate::{durable, error::Tolerate, mount::detached};

// SAFETY: `ifreq` is plain integers and pointers, and the argument that netdevice(7) gives.
const SET_INTERFACE_FLAGS: Request<libc::ifreq> = unsafe { Request::new(libc::SIOCSIFFLAGS as _) };

pub(crate) const VOLUME: &str = "/volume/data";
pub(crate) const CONFIGURATION: &str = "/configuration";
const SYSTEM: [&str; 3] = ["/usr", "/lib", "/lib64"];
const READ_ONLY: MountFlags = MountFlags::RDONLY.union(MountFlags::NOSUID).union(MountFlags::NODEV);

/// What it takes to read and make any file. `SYS_ADMIN` is for the xattrs named `trusted.*`.
const CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_ADMIN);

/// The calls by which `SYS_ADMIN` reaches beyond files.
#[rustfmt::skip]
const REFUSED_CALLS: [i64; 27] = {
    use libc::*;
    const OPEN_TREE_ATTR: i64 = 467;
    const FILE_SETATTR: i64 = 469;
    [
        SYS_mount, SYS_umount2, SYS_pivot_root, SYS_open_tree, OPEN_TREE_ATTR, SYS_move_mount,
        SYS_fsopen, SYS_fspick, SYS_mount_setattr, SYS_setns, SYS_unshare, SYS_open_by_handle_at,
        SYS_ioctl, FILE_SETATTR, SYS_quotactl, SYS_quotactl_fd, SYS_swapon, SYS_swapoff, SYS_bpf,
        SYS_perf_event_open, SYS_fanotify_init, SYS_io_uring_setup, SYS_keyctl, SYS_add_key,
        SYS_request_key, SYS_syslog, SYS_madvise,
    ]
};

pub(crate) struct Jail<'a> {
    /// A detached mount, which appears at [`VOLUME`].
    pub(crate) volume: OwnedFd,
    pub(crate) is_writable: bool,
    /// The contents of [`CONFIGURATION`].
    pub(crate) configuration: &'a str,
}

impl Jail<'_> {
    /// Runs `work` on a thread inside the jail. It may spawn the command that it is given, once, and
    /// must wait for it. That process and all its children die with the thread.
    pub(crate) fn run<T: Send>(
        self,
        program: &Path,
        work: impl FnOnce(Command) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let command = confined(&fs::canonicalize(program)?)?;
        in_scratch_namespace(|| {
            self.change_root()?;
            let others = UnshareFlags::NEWNET
                | UnshareFlags::NEWPID
                | UnshareFlags::NEWIPC
                | UnshareFlags::NEWUTS;
            // SAFETY: only unsharing the descriptor table is unsound, and it stays shared.
            unsafe { rustix::thread::unshare_unsafe(others) }?;
            work(command)
        })
    }

    fn change_root(self) -> io::Result<()> {
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        let attach = |mount: OwnedFd, at: &str, flags: MountFlags| {
            let at = Path::new(".").join(at.trim_start_matches('/'));
            fs::create_dir_all(&at)?;
            let from_descriptor = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
            rustix::mount::move_mount(mount, "", CWD, &at, from_descriptor)?;
            rustix::mount::mount_change(&at, private)?;
            io::Result::Ok(rustix::mount::mount_remount(&at, MountFlags::BIND | flags, "")?)
        };
        // Nothing that follows may reach the node's namespace.
        rustix::mount::mount_change("/", private)?;
        // Any directory would do as the place to build the new root, and this one always exists.
        rustix::mount::mount("jail", "/proc", "tmpfs", MountFlags::empty(), c"mode=755,size=64k")?;
        fs::write(format!("/proc{CONFIGURATION}"), self.configuration)?;
        // Another thread's child may have inherited that file, which keeps its mount writable.
        rustix::mount::mount_bind("/proc", "/proc")?;
        rustix::process::chdir("/proc")?;
        fs::create_dir("proc")?;
        for path in SYSTEM {
            if let Some(directory) = durable::open_absolute(path.as_ref()).tolerate(Errno::NOENT)? {
                attach(detached::bind(directory, "")?, path, READ_ONLY)?;
            }
        }
        let mut flags = MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOATIME;
        flags.set(MountFlags::RDONLY, !self.is_writable);
        attach(self.volume, VOLUME, flags)?;
        rustix::mount::mount_remount(".", MountFlags::BIND | READ_ONLY, "")?;
        // Unlike chroot, this lets go of every other mount, so no other volume is kept busy.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        Ok(rustix::process::chdir("/")?)
    }
}

/// Brings up the loopback interface, which is the only one in a jail.
pub(crate) fn enable_loopback() -> io::Result<()> {
    let fill = |request: &mut libc::ifreq| {
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    };
    SET_INTERFACE_FLAGS.call(UdpSocket::bind("0.0.0.0:0")?, fill).map(drop)
}

fn confined(program: &Path) -> io::Result<Command> {
    let filter = filter().map_err(io::Error::other)?;
    let kept = rustix::thread::capabilities(None)?.permitted & CAPABILITIES;
    let restrict = move || {
        // Without /proc, rsync silently leaves the mode of a socket or device unset. This one shows
        // the jail's processes and nothing else.
        rustix::mount::mount(c"proc", c"/proc", c"proc", READ_ONLY, c"subset=pid")?;
        let sets = CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        };
        rustix::thread::set_capabilities(None, sets)?;
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // This also sets no_new_privs, so root does not get its capabilities back at exec.
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
    };
    let mut command = Command::new(program);
    // SAFETY: `restrict` only makes system calls. It takes no lock and allocates nothing.
    unsafe { command.env_clear().pre_exec(restrict) };
    Ok(command)
}

fn filter() -> Result<BpfProgram, seccompiler::BackendError> {
    /// With this bit, x86-64 has each call a second time.
    const X32: i64 = 0x4000_0000;
    const X32_IOCTL: i64 = X32 | 514;
    let calls = REFUSED_CALLS.into_iter().flat_map(|call| [call, call | X32]).chain([X32_IOCTL]);
    let rules = calls.map(|call| (call, Vec::new())).collect();
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture)?.try_into()
}
