//! What a disk knows of each volume.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Backend, Error, Result};

/// The version of every file that this crate writes.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u32,
    pub name: String,
    /// Relative to the path. For an Image volume this is the image file.
    pub directory: String,
    pub backend: Backend,
    /// The bytes promised.
    pub size: u64,
    /// The bytes that the volume's filesystem has reached; below `size` until growth is finished.
    pub usable_size: u64,
    pub state: State,
    /// Whether it was ever published or was adopted.
    pub used: bool,
    /// False once `directory` is given up, after which anything there is somebody else's.
    pub holds_directory: bool,
    /// How many of the directories above the volume, from the nearest up, were made for volumes.
    pub made_parents: usize,
    /// The project of a Quota volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project_id: Option<u32>,
    /// An offline resize began and is not known to have ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_repair: bool,
    /// The caller's own, kept as given.
    pub manifest: serde_json::Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Creating,
    Ready,
    Fenced,
    /// `expires` is in seconds since the Unix epoch.
    Trashed {
        expires: u64,
    },
    Erasing,
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Creating => "still being made",
            Self::Ready => "ready",
            Self::Fenced => "fenced, to be placed elsewhere",
            Self::Trashed { .. } => "in the trash",
            Self::Erasing => "being erased",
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

/// Decodes one of our files. The version is read first, since a newer one may have any shape.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], file: impl Fn() -> PathBuf) -> Result<T> {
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
        ..=FORMAT_VERSION => serde_json::from_slice(bytes).map_err(damaged),
        newer => {
            let why = format!(
                "it has format {newer}, and this version reads up to {FORMAT_VERSION}; upgrade localpool"
            );
            Err(Error::Unreadable { file: file(), why })
        }
    }
}
