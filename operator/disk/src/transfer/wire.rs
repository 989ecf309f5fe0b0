//! The connection of one round: frames, signs of life, and ending it early.
//!
//! A frame is a tag, a length and a body. Each end sends a pulse every few seconds whatever it is
//! doing, so a peer that is busy differs from one that is gone. Whatever ends the round shuts the
//! socket down, which wakes every thread that waits on it.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Mutex, OnceLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::message::{Failure, Message};
use crate::{Ending, Error, Progress, Result, error::Context, locks::lock};

/// How many bytes senders put in one frame.
pub(super) const FRAME_SIZE: usize = 256 << 10;
/// How soon anything that waits notices that the round has ended.
pub(super) const TICK: Duration = Duration::from_millis(10);
const LARGEST_FRAME: usize = 1 << 20;
const FRAMES_AHEAD: usize = 4;
const SILENCE: Duration = Duration::from_secs(30);
const PULSES_PER_SILENCE: u32 = 10;
/// How long the last words get to reach the peer.
const LINGER: Duration = Duration::from_secs(1);

const PULSE: u8 = 0;
const MESSAGE: u8 = 1;
const BYTES: u8 = 2;

pub(super) enum Frame {
    Message(Message),
    Bytes(Vec<u8>),
}

pub(super) struct Wire<'a> {
    name: &'a str,
    socket: &'a UnixStream,
    /// The frames that are being written. Whoever holds it has the socket to itself.
    writing: Mutex<Vec<u8>>,
    incoming: Mutex<mpsc::Receiver<Frame>>,
    /// Why nothing more can be sent or received.
    broken: OnceLock<Failure>,
    /// When this end was done.
    ended: OnceLock<Instant>,
}

impl Wire<'_> {
    /// Runs one end of a round for copy `name`, and tells the peer if that fails.
    pub(super) fn run(
        name: &str,
        socket: UnixStream,
        progress: &Progress,
        work: impl FnOnce(&Wire<'_>) -> Result<()>,
    ) -> Result<Ending> {
        Self::run_with_patience(name, &socket, progress, SILENCE, work)
    }

    fn run_with_patience(
        name: &str,
        socket: &UnixStream,
        progress: &Progress,
        silence: Duration,
        work: impl FnOnce(&Wire<'_>) -> Result<()>,
    ) -> Result<Ending> {
        let (frames, incoming) = mpsc::sync_channel(FRAMES_AHEAD);
        let (writing, broken, ended) = Default::default();
        let wire = &Wire { name, socket, writing, incoming: Mutex::new(incoming), broken, ended };
        let outcome = thread::scope(|scope| {
            let start = || {
                socket.set_nonblocking(false)?;
                socket.set_read_timeout(Some(silence))?;
                let builder = thread::Builder::new;
                builder().spawn_scoped(scope, move || wire.listen(&frames, silence))?;
                builder().spawn_scoped(scope, || wire.pulse(silence / PULSES_PER_SILENCE))?;
                builder().spawn_scoped(scope, || wire.watch(progress)).map(drop)
            };
            let _last = HangUp(wire);
            let started = start().context(|| format!("start copying volume {name}"));
            let outcome = started.and_then(|()| work(wire));
            wire.ended.get_or_init(Instant::now);
            if let Err(error) = &outcome
                && wire.send(&Message::Failed(Failure::of(error))).is_ok()
            {
                // Hanging up first could make whoever carries the bytes drop them.
                while wire.next().is_ok() {}
            }
            outcome
        });
        match outcome {
            Ok(()) => Ok(Ending::Finished),
            Err(_) if progress.is_cancelled() => Ok(Ending::Cancelled),
            Err(error) => Err(error),
        }
    }

    pub(super) fn send(&self, message: &Message) -> Result<()> {
        self.write(&[(MESSAGE, &self.encode(message)?)])
    }

    pub(super) fn send_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.write(&[(BYTES, bytes)])
    }

    pub(super) fn send_with_bytes(&self, message: &Message, bytes: &[u8]) -> Result<()> {
        self.write(&[(MESSAGE, &self.encode(message)?), (BYTES, bytes)])
    }

    /// Sends the last message of a round, and gives the peer the time to read it and hang up.
    pub(super) fn send_last(&self, message: &Message) -> Result<()> {
        self.send(message)?;
        self.ended.get_or_init(Instant::now);
        while self.next().is_ok() {}
        Ok(())
    }

    pub(super) fn next(&self) -> Result<Frame> {
        let frame = lock(&self.incoming).recv();
        frame.map_err(|_| self.break_off(Failure::new("the connection was closed")))
    }

    pub(super) fn next_message(&self) -> Result<Message> {
        match self.next()? {
            Frame::Message(message) => Ok(message),
            Frame::Bytes(_) => Err(self.confused()),
        }
    }

    /// Fails once the round is cancelled or the peer is gone. Long work calls it often.
    pub(super) fn check(&self) -> Result<()> {
        self.broken.get().map_or(Ok(()), |failure| Err(failure.clone().into_error(self.name)))
    }

    pub(super) fn failure(&self, why: impl ToString) -> Error {
        Failure::new(why.to_string()).into_error(self.name)
    }

    pub(super) fn confused(&self) -> Error {
        self.failure("the other end sent something unexpected; run one version on both nodes")
    }

    /// Ends the connection, and returns the first reason that there was for that.
    pub(super) fn break_off(&self, failure: Failure) -> Error {
        let first = self.broken.get_or_init(|| failure).clone();
        let _ = self.socket.shutdown(Shutdown::Both);
        first.into_error(self.name)
    }

    fn encode(&self, message: &Message) -> Result<Vec<u8>> {
        serde_json::to_vec(message).map_err(|error| self.failure(error))
    }

    /// Writes the frames with one call, or each short part would become a packet of its own.
    fn write(&self, frames: &[(u8, &[u8])]) -> Result<()> {
        let (mut socket, mut bytes) = (self.socket, lock(&self.writing));
        bytes.clear();
        for (tag, body) in frames {
            bytes.push(*tag);
            bytes.extend((body.len() as u32).to_be_bytes());
            bytes.extend_from_slice(body);
        }
        socket.write_all(&bytes).map_err(|error| self.break_off(lost(&error)))
    }

    fn read(&self) -> io::Result<Option<Frame>> {
        let (mut socket, mut header) = (self.socket, [0; 5]);
        socket.read_exact(&mut header)?;
        let [tag, length @ ..] = header;
        let length = u32::from_be_bytes(length) as usize;
        if length > LARGEST_FRAME || tag > BYTES {
            return Err(io::Error::other("the other end sent data that is not valid"));
        }
        let mut body = vec![0; length];
        socket.read_exact(&mut body)?;
        Ok(match tag {
            PULSE => None,
            MESSAGE => Some(Frame::Message(serde_json::from_slice(&body)?)),
            _ => Some(Frame::Bytes(body)),
        })
    }

    /// While `frames` is full nothing is read, so our own slowness never counts as silence.
    fn listen(&self, frames: &mpsc::SyncSender<Frame>, silence: Duration) {
        let failure = loop {
            match self.read() {
                Ok(None) => {}
                Ok(Some(Frame::Message(Message::Failed(failure)))) => break failure,
                Ok(Some(frame)) => drop(frames.send(frame)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    break Failure::new(format!("the other end has been silent for {silence:?}"));
                }
                Err(error) => break lost(&error),
            }
        };
        self.break_off(failure);
    }

    fn pulse(&self, interval: Duration) {
        let mut last = Instant::now();
        while self.broken.get().is_none() {
            thread::sleep(TICK);
            if last.elapsed() >= interval {
                last = Instant::now();
                let _ = self.write(&[(PULSE, &[])]);
            }
        }
    }

    fn watch(&self, progress: &Progress) {
        while self.broken.get().is_none() {
            if progress.is_cancelled() || self.ended.get().is_some_and(|at| at.elapsed() > LINGER) {
                self.break_off(Failure::new("it was stopped"));
            }
            thread::sleep(TICK);
        }
    }
}

/// Ends the wire's threads, however the round ends.
struct HangUp<'a>(&'a Wire<'a>);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        self.0.break_off(Failure::new("it has ended"));
        while self.0.next().is_ok() {}
    }
}

fn lost(error: &io::Error) -> Failure {
    Failure::new(match error.kind() {
        io::ErrorKind::UnexpectedEof => "the other end closed the connection".to_owned(),
        _ => format!("the connection failed: {error}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_millis(800);

    fn end(socket: &UnixStream, work: impl FnOnce(&Wire<'_>) -> Result<()>) -> Result<Ending> {
        Wire::run_with_patience("a", socket, &Progress::default(), PATIENCE, work)
    }

    #[test]
    fn a_silent_peer_times_out_whether_we_read_or_write() {
        let (ours, _silent) = UnixStream::pair().unwrap();
        let error = end(&ours, |wire| wire.next().map(drop)).unwrap_err();
        assert!(error.to_string().contains("silent for 800ms"), "{error}");

        let (ours, _silent) = UnixStream::pair().unwrap();
        let flood = |wire: &Wire<'_>| loop {
            wire.send_bytes(&[0; 4096])?;
        };
        assert!(end(&ours, flood).unwrap_err().to_string().contains("silent"));
    }

    #[test]
    fn a_busy_peer_is_not_silent() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                end(&theirs, |wire| {
                    thread::sleep(2 * PATIENCE);
                    wire.send_last(&Message::Done)
                })
            });
            assert_eq!(end(&ours, |wire| wire.next().map(drop)).unwrap(), Ending::Finished);
        });
    }
}
