//! What the two ends of a round say to each other.

use std::{ops::Range, os::unix::ffi::OsStrExt};

use serde::{Deserialize, Serialize};

use super::list::Version;
use crate::{Error, mount::path_of};

/// Rises when the two ends of a round would no longer understand each other.
pub(super) const PROTOCOL: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// Starts a round. The answer is the list in bytes and then `Done`, or `Opened` for a block volume.
    Begin {
        protocol: u32,
        is_block: bool,
        last: Option<String>,
    },
    /// Chooses the file that `Hash` and `Read` are about. The answer is `Opened` or `Gone`.
    Open {
        path: Vec<u8>,
    },
    Opened {
        version: Version,
        size: u64,
    },
    Gone,
    /// The answer is the digests of the range's chunks, in bytes.
    Hash {
        range: Range<u64>,
    },
    /// The answer is a `Data` or `Hole` for each part of the ranges, and then `Done`.
    Read {
        ranges: Vec<Range<u64>>,
    },
    /// Its bytes follow.
    Data {
        offset: u64,
    },
    Hole {
        range: Range<u64>,
    },
    /// Starts rsync. Each end then sends what its rsync writes, and `Done` when that has ended.
    Rsync,
    /// Asks whether the source is still what it was at `Begin`. The answer is `Done`.
    End,
    Done,
    /// Ends the round, from either end and at any time.
    Failed(Failure),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    why: String,
    /// The file that no round can copy, if that is the cause.
    file: Option<Vec<u8>>,
}

impl Failure {
    pub(super) fn new(why: impl Into<String>) -> Self {
        Self { why: why.into(), file: None }
    }

    /// Describes an error for the other end.
    pub(super) fn of(error: &Error) -> Self {
        match error {
            Error::CannotKeep { file, why, .. } => {
                Self { why: why.clone(), file: Some(file.as_os_str().as_bytes().into()) }
            }
            Error::Transfer { why, .. } => Self::new(format!("at the other end, {why}")),
            other => Self::new(format!("at the other end, {other}")),
        }
    }

    pub(super) fn into_error(self, name: &str) -> Error {
        let (name, why) = (name.to_owned(), self.why);
        match self.file {
            Some(file) => Error::CannotKeep { name, file: path_of(file), why },
            None => Error::Transfer { name, why },
        }
    }
}
