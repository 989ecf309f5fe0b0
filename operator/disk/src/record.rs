//! The record that a disk keeps of each copy, and how all of our files are decoded.
//!
//! A later release may add fields and values without raising the version. Fields are kept when a
//! file is rewritten. A value that cannot be kept makes that one file [`Error::Unreadable`].

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Backend, Error, Result};

/// The version of every file that this crate writes, but for the records that need a later one.
pub const FORMAT_VERSION: u32 = 1;
/// The version of a record that a move or a snapshot needs. A release that knows neither refuses it, and
/// so cannot serve an incomplete or outdated copy.
pub const MOVED_FORMAT_VERSION: u32 = 2;

/// The fields of a JSON object that this release does not know.
pub type UnknownFields = serde_json::Map<String, Value>;

/// One copy of a volume. The copies of one volume have a name, a record and a directory each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u32,
    /// The copy's name, which is also that of the record's file.
    pub name: String,
    /// Relative to the path. For an Image volume this is the image file.
    pub directory: String,
    pub backend: Backend,
    /// The bytes promised.
    pub size: u64,
    /// The bytes that the copy's filesystem has reached; below `size` until growth is finished.
    pub usable_size: u64,
    pub state: State,
    /// Whether it was ever published or was adopted.
    pub used: bool,
    /// False once `directory` is given up, after which anything there is somebody else's.
    pub holds_directory: bool,
    /// How many of the directories above the copy, from the nearest up, were made for copies.
    pub made_parents: usize,
    /// The project of a Quota volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project_id: Option<u32>,
    /// An offline resize began and is not known to have ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_repair: bool,
    /// Orders the copies of one volume. The first has 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub epoch: u32,
    /// Set while another copy has taken, or is about to take, this one's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded: Option<Superseded>,
    /// The token of the source that a [`State::Filled`] copy is equal to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filled_from: Option<String>,
    /// Set if the copy is a snapshot, or is being filled to be one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// The caller's own, kept as given.
    pub manifest: Value,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Superseded {
    /// Random, and new each time that the copy is set aside. It names the contents at that time.
    pub token: String,
    /// The caller's own, kept as given. It is null in a record that was rebuilt.
    pub successor: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// Whether it was made of reflinks or by Btrfs, so that it may take less than its size.
    pub shares_blocks: bool,
    /// The length of its file, if it is of a block volume.
    #[serde(default)]
    pub length: u64,
    /// What its tree had when it was complete. `None` for a block volume and a read-only subvolume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeTotals>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Enough to notice that files of a tree were removed or cut short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeTotals {
    /// With its root.
    pub entries: u64,
    /// The lengths of its regular files.
    pub bytes: u64,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum State {
    Creating,
    Ready,
    Fenced,
    /// `expires` is in seconds since the Unix epoch.
    Trashed {
        expires: u64,
    },
    Erasing,
    /// The target of a copy, which rounds write to.
    Filling,
    /// The last round has finished, and the copy is not committed yet.
    Filled,
    /// The source of a copy, which nothing can write to any more.
    SetAside,
    /// A snapshot that is complete and committed.
    Snapshot,
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Creating => "still being created",
            Self::Ready => "ready",
            Self::Fenced => "unused and closed to mounts, so that its claim can get another node",
            Self::Trashed { .. } => "in the trash",
            Self::Erasing => "being erased",
            Self::Filling => "still being copied",
            Self::Filled => "copied, and not in use yet",
            Self::SetAside => "set aside, because a move is replacing it",
            Self::Snapshot => "a snapshot",
        })
    }
}

/// A record that is damaged or comes from a newer version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub name: String,
    pub why: String,
    /// Whether [`Store::rebuild`](crate::Store::rebuild) may replace it.
    pub is_damaged: bool,
}

impl Record {
    /// Decodes a record. One whose state or backend comes from a later release is not damaged, so
    /// that no repair replaces it.
    pub(crate) fn decode(bytes: &[u8], file: impl Fn() -> PathBuf) -> Result<Self> {
        let decoded = decode_up_to(MOVED_FORMAT_VERSION, bytes, &file);
        decoded.map_err(|error| match (&error, unknown_value(bytes)) {
            (Error::Damaged { .. }, Some(why)) => Error::Unreadable { file: file(), why },
            _ => error,
        })
    }

    /// Gives the record the oldest format that can say what it says.
    pub(crate) fn choose_version(&mut self) {
        let is_moved = self.epoch > 0
            || self.superseded.is_some()
            || self.filled_from.is_some()
            || self.snapshot.is_some()
            || matches!(self.state, State::Filling | State::Filled | State::SetAside);
        self.version = if is_moved { MOVED_FORMAT_VERSION } else { FORMAT_VERSION };
    }
}

/// Describes a record's state or backend, if it has the shape of one and this release lacks it.
fn unknown_value(bytes: &[u8]) -> Option<String> {
    fn check<T: DeserializeOwned>(record: &Value, field: &str) -> Option<String> {
        let value = record.get(field).filter(|value| value.is_string() || value.is_object())?;
        T::deserialize(value).is_err().then(|| {
            format!(
                "it has the {field} {value}, which this version does not know; upgrade localpool"
            )
        })
    }
    let record: Value = serde_json::from_slice(bytes).ok()?;
    check::<State>(&record, "state").or_else(|| check::<Backend>(&record, "backend"))
}

/// Decodes one of our files. The version is read first, since a newer one may have any shape.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], file: impl Fn() -> PathBuf) -> Result<T> {
    decode_up_to(FORMAT_VERSION, bytes, file)
}

fn decode_up_to<T: DeserializeOwned>(
    newest: u32,
    bytes: &[u8],
    file: impl Fn() -> PathBuf,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |error| {
        let why = if bytes.is_empty() {
            "it is empty".into()
        } else {
            format!("it is corrupt ({error})")
        };
        Error::Damaged { file: file(), why }
    };
    match serde_json::from_slice::<Versioned>(bytes).map_err(damaged)?.version {
        known if known <= newest => serde_json::from_slice(bytes).map_err(damaged),
        newer => {
            let why = format!(
                "it has format {newer}, and this version reads up to {newest}; upgrade localpool"
            );
            Err(Error::Unreadable { file: file(), why })
        }
    }
}
