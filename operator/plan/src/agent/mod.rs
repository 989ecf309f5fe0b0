//! The agent's decisions. It has the last word on room, slots, and what is erased.

mod advice;
mod identity;
mod inventory;
mod report;
mod stray;
mod unrecorded;
mod volume;

pub use advice::{mend_advice, vouch_advice};
pub use identity::{IdentityFile, IdentityMend, Traces, expected_disk, mend_identity};
pub use inventory::{Entry, Inventory, PathState, Space};
use localpool_api::{Bytes, VolumeRecord};
pub use report::{LISTED_STRAYS, LISTED_UNRECORDED};
use serde::{Deserialize, Serialize};
pub use stray::{Remover, Sweep, is_needed, sweep};
pub use unrecorded::{Origin, origin};
pub use volume::{Lookup, Next, Progress, Step, holds_mounts, next};

use crate::{Timestamp, view::Volume};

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
    pub fn belongs_to(&self, volume: &Volume) -> bool {
        volume.means(&self.manifest.volume)
    }
}
