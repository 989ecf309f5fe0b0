//! Fills one copy from another, in rounds. docs/copies.md describes a round.
//!
//! The receiver leads, and the sender only answers. A round writes no record, so it needs no lock.

mod chunks;
mod complaints;
mod fill;
mod frozen_copy;
mod instant;
mod links;
mod list;
mod lister;
mod message;
mod meter;
mod neighbour;
mod patch;
mod plan;
mod process;
mod receiver;
mod room;
mod rsync;
mod saved_list;
mod sender;
mod subvolume;
mod times;
mod tree;
mod verify;
mod wire;

use std::{os::unix::net::UnixStream, thread};

pub use message::Wanted;
pub use meter::{Admit, Meter, Reached, Round, SnapshotSize};

use self::{neighbour::Handover, receiver::Receiver, wire::Wire};
use crate::{Ending, PauseLimit, Progress, Result, Store, error::Context, unwatched};

impl Store {
    /// Serves one round of a copy that is ready, set aside or a snapshot, and changes nothing in it.
    /// Without `pause`, it gives no instant.
    pub fn send(
        &self,
        name: &str,
        pause: Option<PauseLimit>,
        socket: UnixStream,
        progress: &Progress,
    ) -> Result<Ending> {
        self.send_to(name, pause, socket, None, progress)
    }

    fn send_to(
        &self,
        name: &str,
        pause: Option<PauseLimit>,
        socket: UnixStream,
        handover: Option<&Handover>,
        progress: &Progress,
    ) -> Result<Ending> {
        let serve = |wire: &Wire<'_>| sender::serve(self, name, pause, handover, wire);
        // A round mostly waits for its peer or for rsync, which says nothing about this disk.
        unwatched(|| Wire::run(name, socket, progress, serve))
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

    /// As [`Self::receive`], from a copy on this node. Large files are copied or reflinked directly.
    pub fn receive_local(
        &self,
        name: &str,
        source: &Store,
        source_name: &str,
        pause: Option<PauseLimit>,
        round: &Round,
        progress: &Progress,
    ) -> Result<Ending> {
        let action = || self.describe("start copying", name);
        if pause.is_some() && unwatched(|| subvolume::take(self, name, source, source_name, round))?
        {
            return Ok(Ending::Finished);
        }
        let handover = Handover::default();
        let (theirs, ours) = UnixStream::pair().context(action)?;
        thread::scope(|scope| {
            // The sender tells the receiver of its failures, and ends when that hangs up.
            let send = || {
                drop(source.send_to(
                    source_name,
                    pause,
                    theirs,
                    Some(&handover),
                    &Progress::default(),
                ))
            };
            let sender = thread::Builder::new().spawn_scoped(scope, send).context(action)?;
            let outcome = self.receive_from(name, ours, Some(&handover), round, progress);
            let _ = unwatched(|| sender.join());
            outcome
        })
    }

    fn receive_from(
        &self,
        name: &str,
        socket: UnixStream,
        handover: Option<&Handover>,
        round: &Round,
        progress: &Progress,
    ) -> Result<Ending> {
        let receive = |wire: &Wire<'_>| Receiver::open(self, name, wire, round)?.run(handover);
        unwatched(|| Wire::run(name, socket, progress, receive))
    }
}
