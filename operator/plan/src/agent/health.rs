//! What the agent observes of whether a copy is fit for use.

use std::time::Instant;

use localpool_api::{Bytes, Threshold};

/// Something is full when less than this share of it is left. A database fails before the last
/// byte is gone: PostgreSQL needs 16Mi in one piece, which is 7% of the smallest XFS.
const FULL_PERCENT: u64 = 7;

/// Bytes or inodes, as `df` shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    pub used: u64,
    pub free: u64,
}

impl Level {
    /// Rounded up, as `df` does.
    pub fn percent(self) -> u32 {
        let total = u128::from(self.used) + u128::from(self.free);
        u32::try_from((u128::from(self.used) * 100).div_ceil(total.max(1))).unwrap_or(100)
    }

    /// It is not full while `enough` is free. What was full stays so until half as much again is free.
    pub(super) fn is_full(self, enough: u64, was_full: bool) -> bool {
        let share = Bytes(self.used.saturating_add(self.free)).scaled(FULL_PERCENT, 100).0;
        let least = share.min(enough);
        self.free < if was_full { least + least / 2 } else { least }
    }
}

/// How full a volume is that has a limit of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fullness {
    pub bytes: Level,
    /// Only an Image has inodes of its own.
    pub inodes: Option<Level>,
    /// The volume's size at the time.
    pub size: Bytes,
}

impl Fullness {
    /// Of its bytes or its inodes, whichever is fuller. A filesystem that counts no inodes has 0 of 0.
    pub fn percent(self) -> u32 {
        self.bytes.percent().max(self.inodes.map_or(0, Level::percent))
    }
}

/// One look at a volume that grows by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub fullness: Fullness,
    pub threshold: Threshold,
    pub taken: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageDamage {
    /// The file has only this length.
    Truncated(Bytes),
    NoSuperblock,
    /// The kernel has shut its filesystem down, or made it read-only.
    Stopped,
}

/// How kubelet's last try to mount a copy has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LastMount {
    /// There has been none since the agent started.
    #[default]
    Unknown,
    /// It has worked, or its failure has a cause that is reported in its own right.
    Fine,
    Failed {
        options: Vec<String>,
        error: String,
    },
}

/// What the agent has seen of a copy's health.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// The last reading. An Image tells only while it is mounted.
    pub fullness: Option<Fullness>,
    pub is_mounted: bool,
    /// The project or qgroup whose figure shows whether `fullness` still holds.
    pub quota_id: Option<u64>,
    pub damage: Option<ImageDamage>,
    /// Why some of its mount options are refused, and the options that are not.
    pub refused_options: Option<(String, Vec<String>)>,
    pub last_mount: LastMount,
    /// The size that a Directory volume had when its last walk began. `None` until the first has ended.
    pub measured_at_size: Option<Bytes>,
    /// Set while it is being watched for its growth threshold.
    pub last_reading: Option<Reading>,
    /// The bytes of the filesystem that it lies on.
    pub disk: Option<Level>,
}
