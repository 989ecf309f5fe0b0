//! What the two ends of a round say to each other.

use std::{ops::Range, os::unix::ffi::OsStrExt, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::list::Version;
use crate::{Error, mount::path_of};

/// Rises when the two ends of a round would no longer understand each other.
pub(super) const PROTOCOL: u32 = 2;

/// What a round is to leave in its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    /// Each file as it was at some time during the round.
    #[default]
    Files,
    /// One instant of the source, unless its writers would have to be paused while files are copied.
    InstantIfQuick,
    /// One instant, also at the cost of such a pause.
    Instant,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// Starts a round. The answer is `Begun`, and then the list in bytes and `Done`, or `Image`.
    Begin {
        protocol: u32,
        is_block: bool,
        last: Option<String>,
        #[serde(default)]
        wanted: Wanted,
    },
    /// With the time of the instant that the source holds, if it holds one.
    Begun {
        instant: Option<SystemTime>,
    },
    /// The length of a block volume, and how much of that is not holes.
    Image {
        size: u64,
        data: u64,
    },
    /// Says that all of the instant has been read. The answer is `Done` or `Spoiled`.
    Resume,
    /// What was read may not be one instant.
    Spoiled {
        why: String,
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
    /// Whether the cause is that the source cannot be paused.
    #[serde(default)]
    cannot_pause: bool,
    #[serde(default)]
    is_snapshot_damaged: bool,
}

impl Failure {
    pub(super) fn new(why: impl Into<String>) -> Self {
        Self { why: why.into(), file: None, cannot_pause: false, is_snapshot_damaged: false }
    }

    /// Describes an error for the other end.
    pub(super) fn of(error: &Error) -> Self {
        match error {
            Error::CannotKeep { file, why, .. } => {
                Self { file: Some(file.as_os_str().as_bytes().into()), ..Self::new(why) }
            }
            Error::CannotPause { why, .. } => Self { cannot_pause: true, ..Self::new(why) },
            Error::SnapshotDamaged(why) => Self { is_snapshot_damaged: true, ..Self::new(why) },
            Error::Transfer { why, .. } => Self::new(format!("at the other end, {why}")),
            other => Self::new(format!("at the other end, {other}")),
        }
    }

    pub(super) fn into_error(self, name: &str) -> Error {
        let (name, why) = (name.to_owned(), self.why);
        match self.file {
            Some(file) => Error::CannotKeep { name, file: path_of(file), why },
            None if self.is_snapshot_damaged => Error::SnapshotDamaged(why),
            None if self.cannot_pause => Error::CannotPause { name, why },
            None => Error::Transfer { name, why },
        }
    }
}
