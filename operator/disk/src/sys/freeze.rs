//! Freezing a filesystem, and a child process that thaws whatever this one has frozen.
#![allow(unsafe_code)]

use std::{
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

use linux_raw_sys::ioctl::{FIFREEZE, FITHAW};
use rustix::process::{Pid, WaitOptions};

use super::ioctl::{Command, checked};

/// Once its time is up, the child thaws this often, in case its parent was late in freezing.
const THAW_EVERY_MS: i32 = 50;
const START: u8 = b's';
const DISMISS: u8 = b'd';

/// Fails with EBUSY if the filesystem is frozen already.
pub(crate) fn freeze_filesystem(directory: impl AsFd) -> io::Result<()> {
    Command::new(FIFREEZE).call(directory).map(drop)
}

/// Fails with EINVAL if the filesystem is not frozen.
pub(crate) fn thaw_filesystem(directory: impl AsFd) -> io::Result<()> {
    Command::new(FITHAW).call(directory).map(drop)
}

/// One call that thaws something.
#[derive(Clone, Copy)]
pub(crate) enum Thaw<'a> {
    /// Writes these bytes to a cgroup's file.
    Cgroup(BorrowedFd<'a>, &'static [u8]),
    Filesystem(BorrowedFd<'a>),
}

impl Thaw<'_> {
    pub(crate) fn apply(self) -> io::Result<()> {
        match self {
            Self::Cgroup(file, thawed) => Ok(rustix::io::pwrite(file, thawed, 0).map(drop)?),
            Self::Filesystem(directory) => thaw_filesystem(directory),
        }
    }

    fn descriptor(self) -> RawFd {
        let (Self::Cgroup(file, _) | Self::Filesystem(file)) = self;
        file.as_raw_fd()
    }
}

/// A child that thaws when its time is up, or when this process dies. It runs no program, so it
/// needs nothing of the container that it outlives.
pub(crate) struct Thawer {
    pid: Option<Pid>,
    socket: UnixStream,
}

impl Thawer {
    /// Returns once the child has moved to `cgroups`, which are open `cgroup.procs` files. There, what
    /// kills this process's container does not reach it.
    pub(crate) fn spawn(
        cgroups: &[BorrowedFd<'_>],
        thaws: &[Thaw<'_>],
        limit: Duration,
    ) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut kept: Vec<RawFd> = thaws.iter().map(|thaw| thaw.descriptor()).collect();
        kept.extend(cgroups.iter().map(AsRawFd::as_raw_fd).chain([theirs.as_raw_fd()]));
        kept.sort_unstable();
        let limit = i32::try_from(limit.as_millis()).unwrap_or(i32::MAX);

        // SAFETY: the child only makes system calls. It takes no lock and allocates nothing.
        let pid = checked(unsafe { libc::fork() })?;
        if pid == 0 {
            detach(&kept);
            stand_by(theirs.as_fd(), cgroups, thaws, limit);
            // SAFETY: it ends the child without running any of the parent's destructors.
            unsafe { libc::_exit(0) }
        }
        drop(theirs);
        let mut thawer = Self { pid: Pid::from_raw(pid as i32), socket };
        let mut errno = [0];
        thawer.socket.read_exact(&mut errno)?;
        match errno {
            [0] => Ok(thawer),
            [errno] => Err(io::Error::from_raw_os_error(errno.into())),
        }
    }

    /// Starts the child's clock.
    pub(crate) fn start(&mut self) -> io::Result<()> {
        self.socket.write_all(&[START])
    }
}

impl Drop for Thawer {
    /// Ends the child without any more thawing.
    fn drop(&mut self) {
        // A child that cannot be told has ended already.
        let _ = rustix::net::send(&self.socket, &[DISMISS], rustix::net::SendFlags::NOSIGNAL);
        if let Some(pid) = self.pid {
            let _ = rustix::io::retry_on_intr(|| {
                rustix::process::waitpid(Some(pid), WaitOptions::empty())
            });
        }
    }
}

/// Frees the child of its parent's signals, name, and all descriptors but the sorted `kept`.
fn detach(kept: &[RawFd]) {
    let _ = rustix::process::setsid();
    let _ = rustix::thread::set_name(c"thaw-watchdog");
    // SAFETY: the set is initialized before use, and the child uses no descriptor that is closed.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const all, std::ptr::null_mut());
        let mut first = 0;
        for descriptor in kept.iter().copied().chain([RawFd::MAX]) {
            if first < descriptor {
                libc::syscall(libc::SYS_close_range, first, descriptor - 1, 0);
            }
            first = descriptor.saturating_add(1);
        }
    }
}

/// The child's whole life.
fn stand_by(parent: BorrowedFd<'_>, cgroups: &[BorrowedFd<'_>], thaws: &[Thaw<'_>], limit: i32) {
    let failure = cgroups.iter().find_map(|cgroup| rustix::io::write(cgroup, b"0").err());
    let errno = failure.map_or(0, |errno| errno.raw_os_error() as u8);
    // No time runs until the parent starts the clock.
    let mut timeout = -1;
    let _ = rustix::io::write(parent, &[errno]);
    loop {
        let mut awaited = libc::pollfd { fd: parent.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the one entry outlives the call.
        let is_late = unsafe { libc::poll(&raw mut awaited, 1, timeout) } == 0;
        let mut word = [0];
        if !is_late {
            let _ = rustix::io::read(parent, &mut word);
        }
        match word {
            [START] => timeout = limit,
            [DISMISS] => return,
            _ => {
                thaws.iter().for_each(|thaw| drop(thaw.apply()));
                if !is_late {
                    return;
                }
                timeout = THAW_EVERY_MS;
            }
        }
    }
}
