//! Decides whether a copy that is there is also fit for use.
//!
//! Each limit is set at one level and cleared at another, so a volume that hovers around it causes
//! no writes to the API server.

use localpool_api::{Backend, Bytes, Cause, FsType, PoolVolumeStatus, Reason};

use super::{
    health::{Fullness, Health, ImageDamage, LastMount, Level},
    threshold::over_threshold,
};
use crate::model::VolumeCopy;

/// On a large volume, this much is enough whatever its share.
const ENOUGH_BYTES: u64 = 64 << 20;
const ENOUGH_INODES: u64 = 1000;
/// A Directory volume is over its size above this share of it, until it is back within the size.
const OVER_SIZE_PERCENT: u64 = 105;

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
        over_threshold: over_threshold(copy, health, held, status.size),
        over_size: over_size(copy, health, held, storage),
        ..status
    }
}

pub(super) fn was_degraded_by(copy: &VolumeCopy, reason: Reason) -> bool {
    copy.degradation().is_some_and(|cause| cause.reason == reason)
}

/// An Image has all of its space already.
pub(super) fn is_disk_full(copy: &VolumeCopy, disk: Option<Level>) -> bool {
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
            "the volume cannot be mounted: {why}. Take the option out with `kubectl patch pv \
             {volume} -p '{}'`, and delete the waiting pod. Also correct mountOptions in the \
             pool or in class {}, for new volumes",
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
            "the image {node}:{location} has been cut short, to {length}. Stop its pods, and put \
             the whole file back from a backup"
        ),
        ImageDamage::NoSuperblock => format!(
            "the volume cannot be mounted, since its filesystem has lost its superblock; {}",
            repair_advice(copy)
        ),
        ImageDamage::Stopped => format!(
            "the kernel has stopped the volume's filesystem after an error; read `dmesg` on \
             {node}. Delete the claim's pods, so that it is mounted again. If it stops again, {}",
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
        "stop the claim's pods, copy the image to a safe place, and run `{tool} {}` on {}. A \
         repair can lose damaged files",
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
    if health.measured_at_size.is_none() {
        return before;
    }
    let limit = if before.is_some() { size } else { size.scaled(OVER_SIZE_PERCENT, 100) };
    let is_close = |before: &Bytes| before.0.abs_diff(held.0) < held.0 / 4;
    (held > limit).then(|| before.filter(is_close).unwrap_or(held))
}
