//! Fills one copy from another, in rounds. docs/copies.md describes a round.
//!
//! The receiver leads, and the sender only answers. A round writes no record, so it needs no lock.

mod chunks;
mod complaints;
mod fill;
mod links;
mod list;
mod lister;
mod message;
mod meter;
mod patch;
mod plan;
mod process;
mod receiver;
mod room;
mod rsync;
mod saved_list;
mod sender;
mod times;
mod tree;
mod verify;
mod wire;

use std::{os::unix::net::UnixStream, thread};

pub use meter::{Meter, Round};

use self::{receiver::Receiver, wire::Wire};
use crate::{Ending, Progress, Result, Store, error::Context, store::OpenCopy, unwatched};

impl Store {
    /// Serves one round of a copy that is ready or set aside, and changes nothing in it.
    pub fn send(&self, name: &str, socket: UnixStream, progress: &Progress) -> Result<Ending> {
        // A round mostly waits for its peer or for rsync, which says nothing about this disk.
        unwatched(|| Wire::run(name, socket, progress, |wire| sender::serve(self, name, wire)))
    }

    /// Runs one round into a copy that is [`State::Filling`](crate::State::Filling). When it has
    /// finished, all that it wrote is on the disk. After a last round, the copy equals its source.
    pub fn receive(
        &self,
        name: &str,
        socket: UnixStream,
        round: &Round,
        progress: &Progress,
    ) -> Result<Ending> {
        self.receive_from(name, socket, None, round, progress)
    }

    /// As [`Self::receive`], from a copy on this node. On one filesystem, large files are reflinked.
    pub fn receive_local(
        &self,
        name: &str,
        source: &Store,
        source_name: &str,
        round: &Round,
        progress: &Progress,
    ) -> Result<Ending> {
        let action = || self.describe("start a round of", name);
        let neighbour = source.require(source_name).and_then(|it| source.open_copy(it)).ok();
        let (theirs, ours) = UnixStream::pair().context(action)?;
        thread::scope(|scope| {
            // The sender tells the receiver of its failures, and ends when that hangs up.
            let send = || drop(source.send(source_name, theirs, &Progress::default()));
            let sender = thread::Builder::new().spawn_scoped(scope, send).context(action)?;
            let outcome = self.receive_from(name, ours, neighbour.as_ref(), round, progress);
            let _ = unwatched(|| sender.join());
            outcome
        })
    }

    fn receive_from(
        &self,
        name: &str,
        socket: UnixStream,
        neighbour: Option<&OpenCopy<'_>>,
        round: &Round,
        progress: &Progress,
    ) -> Result<Ending> {
        let receive = |wire: &Wire<'_>| Receiver::open(self, name, wire, round)?.run(neighbour);
        unwatched(|| Wire::run(name, socket, progress, receive))
    }
}
