//! Decides whether a copy that is there is also fit for use.
//!
//! Each limit is set at one level and cleared at another, so a volume that hovers around it causes
//! no writes to the API server.

use localpool_api::{Backend, Bytes, Cause, FsType, PoolVolumeStatus, Reason};

use super::{CopyOnPath, Entry, Inventory, Stored};
use crate::model::VolumeCopy;

/// Something is full when less than this share of it is left. A database fails before the last
/// byte is gone: PostgreSQL needs 16Mi in one piece, which is 7% of the smallest XFS.
const FULL_PERCENT: u64 = 7;
/// On a large volume, this much is enough whatever its share.
const ENOUGH_BYTES: u64 = 64 << 20;
const ENOUGH_INODES: u64 = 1000;
/// A Directory volume is over its size above this share of it, until it is back within the size.
const OVER_SIZE_PERCENT: u64 = 105;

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

    /// What was full stays so until half as much again is free.
    fn is_full(self, enough: u64, was_full: bool) -> bool {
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
    pub damage: Option<ImageDamage>,
    /// Why some of its mount options are refused, and the options that are not.
    pub refused_options: Option<(String, Vec<String>)>,
    pub last_mount: LastMount,
    /// Whether a Directory volume has been walked since the agent started.
    pub is_measured: bool,
    /// The bytes of the filesystem that it lies on.
    pub disk: Option<Level>,
}

impl Inventory {
    /// The copies on a path whose health can change with no event to say so.
    pub fn copies_to_check(&self, path: &str) -> Vec<CopyOnPath> {
        let Some(state) = self.paths.get(path) else { return Vec::new() };
        let disk = self.disk_level(path);
        let may_change = |entry: &Entry, copy: &VolumeCopy| match copy.spec.volume.backend {
            Backend::Image => entry.health.is_mounted || copy.degradation().is_some(),
            Backend::Quota | Backend::Btrfs => true,
            Backend::Directory => {
                is_disk_full(copy, disk) != was_degraded_by(copy, Reason::DiskFull)
            }
        };
        let ready = state.entries.iter().filter(|(_, entry)| entry.found.state == Stored::Ready);
        ready
            .filter(|(name, entry)| {
                self.pool_volumes
                    .get(name)
                    .is_some_and(|it| it.is_mountable() && may_change(entry, it))
            })
            .map(|(name, _)| CopyOnPath::new(path, name))
            .collect()
    }

    /// Changes what is known of a copy's health, and returns all of that.
    pub fn note_health(&mut self, at: &CopyOnPath, change: impl FnOnce(&mut Health)) -> Health {
        let disk = self.disk_level(&at.path);
        let Some(Entry { health, .. }) = self.entry_mut(at) else { return Health::default() };
        change(health);
        health.disk = disk;
        if health.damage.is_some() || health.refused_options.is_some() {
            health.last_mount = LastMount::Fine;
        }
        health.clone()
    }

    fn disk_level(&self, path: &str) -> Option<Level> {
        let state = self.paths.get(path)?;
        let total = state.filesystem.as_ref()?.total;
        Some(Level { used: (total - state.available).0, free: state.available.0 })
    }
}

/// Fills in what `status` says of the copy's health. `held` is what the copy takes on its disk.
pub(super) fn with_health(
    status: PoolVolumeStatus,
    copy: &VolumeCopy,
    health: &Health,
    (held, storage): (Bytes, Bytes),
) -> PoolVolumeStatus {
    let (full, full_percent) = full(copy, health, status.size).unzip();
    PoolVolumeStatus {
        degraded: unmountable(copy, health).or(full),
        full_percent,
        over_size: over_size(copy, health, held, storage),
        ..status
    }
}

fn was_degraded_by(copy: &VolumeCopy, reason: Reason) -> bool {
    copy.degradation().is_some_and(|cause| cause.reason == reason)
}

/// An Image has all of its space already.
fn is_disk_full(copy: &VolumeCopy, disk: Option<Level>) -> bool {
    let was_full = was_degraded_by(copy, Reason::DiskFull);
    copy.spec.volume.backend != Backend::Image
        && disk.map_or(was_full, |disk| disk.is_full(ENOUGH_BYTES, was_full))
}

/// What has run out, and the percentage in use. The controller adds how to get more.
fn full(copy: &VolumeCopy, health: &Health, size: Bytes) -> Option<(Cause, u32)> {
    let before = copy.status.as_ref().filter(|before| before.size == size);
    let percent_before =
        |reason| before.filter(|_| was_degraded_by(copy, reason)).and_then(|it| it.full_percent);
    // The figure only rises, so that it costs few writes.
    let percent = |reason, level: Level| level.percent().max(percent_before(reason).unwrap_or(0));
    if is_disk_full(copy, health.disk) {
        let percent = percent(Reason::DiskFull, health.disk.unwrap_or_default());
        let (node, path) = (&copy.spec.node, &copy.spec.volume.path);
        let message = format!("the disk of {node}:{path} is {percent}% full");
        return Some((Cause::new(Reason::DiskFull, message), percent));
    }
    let Some(Fullness { bytes, inodes, .. }) = health.fullness.filter(|it| it.size == size) else {
        // Nothing changes in an Image that is not mounted.
        let percent = percent_before(Reason::VolumeFull).or(percent_before(Reason::OutOfInodes));
        return copy.degradation().cloned().zip(percent);
    };
    let is_out_of =
        |reason, level: Level, enough| level.is_full(enough, was_degraded_by(copy, reason));
    if is_out_of(Reason::VolumeFull, bytes, ENOUGH_BYTES) {
        let percent = percent(Reason::VolumeFull, bytes);
        let message = format!("the volume of {size} is {percent}% full");
        return Some((Cause::new(Reason::VolumeFull, message), percent));
    }
    let inodes = inodes.filter(|inodes| is_out_of(Reason::OutOfInodes, *inodes, ENOUGH_INODES))?;
    let percent = percent(Reason::OutOfInodes, inodes);
    let message =
        format!("the volume of {size} has too many files: {percent}% of its inodes are in use");
    Some((Cause::new(Reason::OutOfInodes, message), percent))
}

fn unmountable(copy: &VolumeCopy, health: &Health) -> Option<Cause> {
    let (record, volume) = (&copy.spec.volume, copy.name.volume());
    if let Some(damage) = health.damage {
        return Some(Cause::new(Reason::FilesystemDamaged, describe_damage(copy, damage)));
    }
    if let Some((why, rest)) = &health.refused_options {
        let patch = serde_json::json!({ "spec": { "mountOptions": rest } }).to_string();
        let message = format!(
            "the volume cannot be mounted: {why}. Take the option out with `kubectl patch pv {volume} -p '{}'`, and delete the waiting pod. Also correct mountOptions in the pool or in class {}, for new volumes",
            patch.replace('\'', r"'\''"),
            record.storage_class
        );
        return Some(Cause::new(Reason::InvalidMountOption, message));
    }
    match &health.last_mount {
        LastMount::Failed { options, error } if *options == record.mount_options => {
            let repair = record
                .fs_type
                .map(|_| format!(". If its filesystem is damaged, {}", repair_advice(copy)));
            let message = format!(
                "the volume cannot be mounted: {error}. Read `dmesg` on {}{}",
                copy.spec.node,
                repair.unwrap_or_default()
            );
            Some(Cause::new(Reason::MountFailed, message))
        }
        LastMount::Unknown => {
            copy.degradation().filter(|it| it.reason == Reason::MountFailed).cloned()
        }
        LastMount::Failed { .. } | LastMount::Fine => None,
    }
}

fn describe_damage(copy: &VolumeCopy, damage: ImageDamage) -> String {
    let (node, location) = (&copy.spec.node, copy.spec.volume.location());
    match damage {
        ImageDamage::Truncated(length) => format!(
            "the image {node}:{location} has been cut short, to {length}. Stop its pods, and put the whole file back from a backup"
        ),
        ImageDamage::NoSuperblock => format!(
            "the volume cannot be mounted, since its filesystem has lost its superblock; {}",
            repair_advice(copy)
        ),
        ImageDamage::Stopped => format!(
            "the kernel has stopped the volume's filesystem after an error; read `dmesg` on {node}. Delete the claim's pods, so that it is mounted again. If it stops again, {}",
            repair_advice(copy)
        ),
    }
}

fn repair_advice(copy: &VolumeCopy) -> String {
    let record = &copy.spec.volume;
    let tool = match record.fs_type {
        Some(FsType::Ext4) => "e2fsck -f",
        _ => "xfs_repair -f",
    };
    format!(
        "stop the claim's pods, copy the image to a safe place, and run `{tool} {}` on {}. A repair can lose damaged files",
        record.location(),
        copy.spec.node
    )
}

/// What a Directory volume holds, if that is too much. The figure moves only when it is off by a
/// quarter, so that a busy volume costs few writes.
fn over_size(copy: &VolumeCopy, health: &Health, held: Bytes, size: Bytes) -> Option<Bytes> {
    let before = copy.status.as_ref().and_then(|it| it.over_size).filter(|before| *before > size);
    if copy.spec.volume.backend != Backend::Directory {
        return None;
    }
    if !health.is_measured {
        return before;
    }
    let limit = if before.is_some() { size } else { size.scaled(OVER_SIZE_PERCENT, 100) };
    let is_close = |before: &Bytes| before.0.abs_diff(held.0) < held.0 / 4;
    (held > limit).then(|| before.filter(is_close).unwrap_or(held))
}
