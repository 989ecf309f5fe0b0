//! Observes whether a copy is full or cannot be mounted. The planner says what follows.

use localpool_api::{Backend, Bytes, VolumeRecord, VolumeType};
use localpool_disk::{Damage, Error, PublishOptions, Store, Usage};
use localpool_plan::{
    agent::{CopyOnPath, Found, Fullness, Health, ImageDamage, LastMount, Level},
    model::VolumeCopy,
};

use super::{Agent, Job, convert, readings::FIRST_READING_AFTER};

impl Agent {
    /// Looks at a copy that is in service. The caller holds its lock.
    pub(super) fn check_health(&self, store: &Store, copy: &VolumeCopy, found: &Found) -> Health {
        let (at, record) = (CopyOnPath::of(copy), &copy.spec.volume);
        if record.backend != Backend::Directory {
            self.take_reading(store, &at, record.backend, found.usable);
        }
        let refused_options = refused_options(record);
        let health = self
            .inventory
            .lock()
            .note_health(&at, |health| health.refused_options = refused_options);
        if health.needs_readings(copy.spec.growth_threshold) {
            self.queue.wake_in(FIRST_READING_AFTER, [Job::Reading(at)]);
        }
        health
    }

    /// Reads how full a copy is, and whether it is damaged. The caller holds its lock.
    fn take_reading(&self, store: &Store, at: &CopyOnPath, backend: Backend, size: Bytes) {
        let checkup = match store.check_up(at.name.as_str()) {
            Ok(checkup) => checkup,
            // The path's probe reports a disk that cannot be read.
            Err(error) => return tracing::debug!(volume = %at.name, %error, "cannot check"),
        };
        let fullness = checkup.usage.map(|usage| fullness(usage, backend, size));
        self.inventory.lock().note_health(at, |health| {
            health.is_mounted = fullness.is_some();
            health.quota_id = checkup.quota_id;
            health.fullness = fullness.or(health.fullness);
            health.damage = checkup.damage.map(|damage| match damage {
                Damage::Truncated(length) => ImageDamage::Truncated(Bytes(length)),
                Damage::NoSuperblock => ImageDamage::NoSuperblock,
                Damage::Stopped => ImageDamage::Stopped,
            });
        });
    }

    /// Takes a last reading of an Image, which tells nothing once it is unmounted.
    pub(super) fn read_before_unmount(&self, at: &CopyOnPath, record: &VolumeRecord) {
        let size = self.inventory.lock().entry(at).map(|entry| entry.found.usable);
        if let Some(size) = size
            && let Some(_guard) = self.lock_copy_within(at, super::mount::READING_PATIENCE)
            && let Ok(store) = self.open(record)
        {
            self.take_reading(&store, at, record.backend, size);
        }
    }

    /// Remembers how a mount has ended, and has the copy reported anew.
    pub(super) fn note_mount(
        &self,
        at: CopyOnPath,
        options: &PublishOptions,
        failure: Option<&Error>,
    ) {
        let mut inventory = self.inventory.lock();
        let takes_writes =
            inventory.paths.get(&at.path).is_some_and(|it| it.write_failure.is_none());
        let last_mount = match failure {
            None => LastMount::Fine,
            Some(error @ (Error::Io { .. } | Error::Tool { .. } | Error::DataMissing { .. }))
                if takes_writes =>
            {
                LastMount::Failed { options: options.mount_flags.clone(), error: error.to_string() }
            }
            // It is not about the volume, or is reported in its own right.
            Some(_) => return,
        };
        inventory.note_health(&at, |health| health.last_mount = last_mount);
        self.queue.wake(Job::Volume(at));
    }

    /// kubelet asks for statistics only of what it has mounted, perhaps before this agent started.
    pub(super) fn note_mounted_earlier(&self, at: &CopyOnPath) {
        self.inventory.lock().note_health(at, |health| {
            if health.last_mount == LastMount::Unknown {
                health.last_mount = LastMount::Fine;
            }
        });
    }
}

/// An Image's filesystem takes some of its size. The other backends count against the size itself,
/// so that a full disk is not taken for a full volume.
pub(super) fn fullness(usage: Usage, backend: Backend, size: Bytes) -> Fullness {
    let used = usage.used_bytes;
    if backend != Backend::Image {
        let bytes = Level { used, free: usage.total_bytes.saturating_sub(used) };
        return Fullness { bytes, inodes: None, size };
    }
    let inodes = usage.used_inodes.zip(usage.available_inodes);
    Fullness {
        bytes: Level { used, free: usage.available_bytes },
        inodes: inodes.map(|(used, free)| Level { used, free }),
        size,
    }
}

/// kubelet mounts the other volume types itself, and passes no options for a raw device.
fn refused_options(record: &VolumeRecord) -> Option<(String, Vec<String>)> {
    if record.volume_type != VolumeType::Csi || record.is_block() {
        return None;
    }
    let options = PublishOptions { read_only: false, mount_flags: record.mount_options.clone() };
    let (accepted, refusals) =
        options.accepted_and_refused(convert::backend(record.backend, record.fs_type));
    (!refusals.is_empty()).then(|| (refusals.join("; "), accepted))
}
