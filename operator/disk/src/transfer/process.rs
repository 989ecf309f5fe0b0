//! One rsync process: starting it in its jail, carrying its bytes, and ending it with the round.

use std::{
    io::{self, Write},
    os::fd::AsFd,
    process::{Child, Command, ExitStatus},
    thread,
    time::Duration,
};

use rustix::net::Shutdown;

use super::{
    message::{Failure, Message},
    wire::{FRAME_SIZE, Frame, Wire},
};
use crate::{Error, Result, backend::tool, sys::jail::Jail};

const POLL: Duration = Duration::from_millis(2);
/// rsync shares the agent's CPU time, and must not hold up its creates and mounts.
const NICENESS: i32 = 19;

/// Starts a thread that runs `work` with the command for rsync. A failure to do so ends the round.
pub(super) fn in_jail<'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    jail: Jail<'scope>,
    wire: &'scope Wire<'scope>,
    work: impl FnOnce(Command) -> io::Result<ExitStatus> + Send + 'scope,
) -> io::Result<thread::ScopedJoinHandle<'scope, io::Result<ExitStatus>>> {
    let program = tool::find("rsync")
        .ok_or_else(|| io::Error::other("rsync is missing from the agent's image"))?;
    thread::Builder::new().spawn_scoped(scope, move || {
        // On Linux this affects only this thread and its children. If it fails, the copy still works.
        let _ = rustix::process::nice(NICENESS);
        jail.run(&program, work).inspect_err(|error| {
            let _ = wire.send(&Message::Failed(Failure::of(&not_run(wire, error))));
        })
    })
}

/// Never a lack of space in the volume, though the kernel says ENOSPC when it has no more namespaces.
pub(super) fn not_run(wire: &Wire<'_>, error: &io::Error) -> Error {
    wire.failure(format!("rsync did not run: {error}"))
}

/// Also closes our copies of the child's descriptors, so that their other ends see it exit.
pub(super) fn spawn(mut command: Command) -> io::Result<Child> {
    command.spawn()
}

/// Waits for rsync, and kills it when the round ends.
pub(super) fn wait(
    mut child: Child,
    wire: &Wire<'_>,
    mut meanwhile: impl FnMut() -> io::Result<()>,
) -> io::Result<ExitStatus> {
    let outcome = loop {
        match child.try_wait().and_then(|status| meanwhile().map(|()| status)) {
            Ok(Some(status)) => return Ok(status),
            Ok(None) if wire.check().is_ok() => thread::sleep(POLL),
            other => break other,
        }
    };
    // It is the first process of its namespace, so its children go with it.
    let killed = child.kill().and_then(|()| child.wait());
    outcome.and(killed)
}

/// Carries bytes both ways between the local rsync and the wire, until both rsyncs have ended.
pub(super) fn carry<S: AsFd + Sync>(
    socket: &S,
    wire: &Wire<'_>,
    next: impl Fn() -> Result<Frame>,
) -> Result<()>
where
    for<'s> &'s S: Write,
{
    let outwards = || {
        let mut buffer = vec![0; FRAME_SIZE];
        // However rsync's socket ends, its exit status tells the rest.
        while let Ok(count @ 1..) =
            rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut buffer[..]))
        {
            wire.send_bytes(&buffer[..count])?;
        }
        wire.send(&Message::Done)
    };
    let inwards = || loop {
        match next()? {
            Frame::Bytes(bytes) => drop({ socket }.write_all(&bytes)),
            Frame::Message(Message::Done) => return Ok(()),
            Frame::Message(_) => return Err(wire.confused()),
        }
    };
    let stop = |error: Error| wire.break_off(Failure::new(error.to_string()));
    thread::scope(|scope| {
        let outwards = thread::Builder::new().spawn_scoped(scope, outwards);
        let outwards = outwards.map_err(|error| stop(wire.failure(error)))?;
        let received = inwards().map_err(stop);
        let _ = rustix::net::shutdown(socket, Shutdown::Write);
        received.and(outwards.join().unwrap_or_else(|_| Err(wire.failure("a thread panicked"))))
    })
}

pub(super) fn joined<T>(thread: thread::ScopedJoinHandle<'_, io::Result<T>>) -> io::Result<T> {
    thread.join().map_err(|_| io::Error::other("a thread panicked"))?
}
