//! What a disk's records say of the copies on it.

use localpool_api::{Bytes, VolumeRecord};
use serde::{Deserialize, Serialize};

use crate::model::{Timestamp, VolumeCopy};

/// The agent's part of a volume's record on the disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub volume: VolumeRecord,
    /// Its PV was deleted on purpose, so it holds up no new claim of the same name.
    #[serde(default)]
    pub released: bool,
}

/// A volume as its record describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// With the path, disk and size that are true now.
    pub manifest: Manifest,
    pub state: Stored,
    /// The size that its filesystem has reached.
    pub usable: Bytes,
    /// Whether the agent ever mounted it.
    pub mounted_once: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Creating,
    Ready,
    Fenced,
    Trashed { expires: Timestamp },
    Erasing,
}

impl Found {
    /// Whether this is the copy that the PoolVolume means.
    pub fn belongs_to(&self, volume: &VolumeCopy) -> bool {
        volume.is_same_copy(&self.manifest.volume)
    }
}
