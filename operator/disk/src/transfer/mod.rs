//! Fills one copy from another, in rounds.

mod meter;

use std::os::unix::net::UnixStream;

pub use meter::{Meter, Round};
use rustix::{fs::AtFlags, io::Errno};

use crate::{
    Ending, Error, Progress, Result, Store,
    error::{Context, Tolerate},
};

impl Store {
    /// Serves one round.
    pub fn send(&self, name: &str, _: UnixStream, _: &Progress) -> Result<Ending> {
        Err(unbuilt(name))
    }

    /// Receives one round.
    pub fn receive(&self, name: &str, _: UnixStream, _: &Round, _: &Progress) -> Result<Ending> {
        Err(unbuilt(name))
    }

    /// Runs one round from a copy on the same node.
    pub fn receive_local(
        &self,
        name: &str,
        _: &Store,
        _: &str,
        _: &Round,
        _: &Progress,
    ) -> Result<Ending> {
        Err(unbuilt(name))
    }

    pub(crate) fn remove_lists(&self, name: &str) -> Result<()> {
        let removed = rustix::fs::unlinkat(&self.volumes, format!("{name}.list"), AtFlags::empty());
        removed
            .tolerate(Errno::NOENT)
            .map(drop)
            .context(|| self.describe("remove the list of", name))
    }
}

fn unbuilt(name: &str) -> Error {
    Error::Transfer { name: name.to_owned(), why: "this build cannot copy".into() }
}
