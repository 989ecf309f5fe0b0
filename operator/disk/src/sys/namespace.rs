#![allow(unsafe_code)]

use std::{fs::File, io, os::fd::AsFd, thread};

use rustix::thread::{LinkNameSpaceType, UnshareFlags};

/// Runs `work` on a thread with its own working directory and copy of the mount namespace.
pub(crate) fn in_scratch_namespace<T: Send>(
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let isolated = || {
        let original = File::open("/proc/thread-self/ns/mnt")?;
        // SAFETY: only unsharing the descriptor table is unsound, and it stays shared.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS | UnshareFlags::NEWNS) }?;
        let outcome = work();
        // Leaving frees the copied mounts now; the thread's exit would do so only after the join.
        rustix::thread::move_into_link_name_space(
            original.as_fd(),
            Some(LinkNameSpaceType::Mount),
        )?;
        outcome
    };
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, isolated)?;
        worker.join().map_err(|_| io::Error::other("the mounting thread panicked"))?
    })
}
