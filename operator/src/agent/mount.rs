//! What kubelet asks of a volume: mount, unmount, statistics. None of it needs the API server.

use std::time::Duration;

use localpool_api::{Backend, Bytes, VolumeRecord};
use localpool_disk::{DiskId, Growth, PublishOptions, Store, Usage};
use localpool_plan::{Timestamp, agent::holds_mounts};

use super::{Agent, Job, locks::Guard};

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(super) enum MountError {
    #[error(
        "this node has no record of volume {0}; is its disk mounted? See kubectl describe pool"
    )]
    Unknown(String),
    #[error("volume {0} is busy with another operation")]
    Busy(String),
    #[error("volume {0} waits for its old pods to unmount it, so that its filesystem can grow")]
    HeldOff(String),
    #[error("volume {0} is asked for as {1}, which it is not")]
    OtherMode(String, &'static str),
    #[error("the filesystem of volume {name} has {size}, and grows further once it is unmounted")]
    NotGrown { name: String, size: Bytes },
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
}

impl Agent {
    fn lock(&self, name: &str) -> Result<Guard<'_>, MountError> {
        self.volume_locks
            .lock_within(name, LOCK_PATIENCE)
            .ok_or_else(|| MountError::Busy(name.into()))
    }

    /// Checks the disk's identity, every time.
    pub(super) fn open(&self, name: &str) -> Result<(Store, VolumeRecord), MountError> {
        let record = self
            .inventory
            .lock()
            .locate(name)
            .cloned()
            .ok_or_else(|| MountError::Unknown(name.into()))?;
        Ok((self.host.open(&record.path, &DiskId::from(record.disk.clone()))?, record))
    }

    pub(super) fn publish(
        &self,
        name: &str,
        target: &str,
        block: bool,
        options: &PublishOptions,
    ) -> Result<(), MountError> {
        let _guard = self.lock(name)?;
        let (store, record) = self.open(name)?;
        if block != record.is_block() {
            return Err(MountError::OtherMode(
                name.into(),
                if block { "a block device" } else { "a filesystem" },
            ));
        }
        if !store.is_published_at(target)? {
            self.grow_before_mounting(&store, name)?;
        }
        store.publish(name, target, options)?;
        tracing::info!(volume = name, target, "mounted");
        if record.backend == Backend::Image
            && let Ok(Some(false)) = store.has_direct_io(name)
        {
            tracing::warn!(volume = name, "its disk refuses direct I/O, so data is cached twice");
        }
        Ok(())
    }

    fn grow_before_mounting(&self, store: &Store, name: &str) -> Result<(), MountError> {
        let Some(record) = store.record(name)?.filter(|record| record.usable_size < record.size)
        else {
            return Ok(());
        };
        self.queue.wake(Job::Volume(name.into()));
        let held = self
            .inventory
            .lock()
            .volumes
            .get(name)
            .is_some_and(|v| holds_mounts(v, Timestamp::now()));
        match store.grow(name, record.size) {
            Ok(Growth::NeedsUnmount) if held => return Err(MountError::HeldOff(name.into())),
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(volume = name, %error, "cannot grow; mounting at the old size")
            }
        }
        Ok(())
    }

    pub(super) fn unpublish(&self, name: &str, target: &str) -> Result<(), MountError> {
        let _guard = self.lock(name)?;
        self.host.unpublish(target)?;
        tracing::info!(volume = name, target, "unmounted");
        self.queue.wake(Job::Volume(name.into()));
        Ok(())
    }

    pub(super) fn usage(&self, name: &str) -> Result<Usage, MountError> {
        let _guard = self.lock(name)?;
        self.read_usage(name)
    }

    /// The kernel's figures, or for a Directory the last measurement against the claim's size.
    /// The caller holds the volume's lock, or the reading could make an unmount fail.
    pub(super) fn read_usage(&self, name: &str) -> Result<Usage, MountError> {
        let (store, record) = self.open(name)?;
        if let Some(usage) = store.usage(name)? {
            return Ok(usage);
        }
        let inventory = self.inventory.lock();
        let state =
            inventory.paths.get(&record.path).ok_or_else(|| MountError::Unknown(name.into()))?;
        let entry = state.entries.get(name).ok_or_else(|| MountError::Unknown(name.into()))?;
        let size = entry.found.usable;
        Ok(Usage {
            used_bytes: entry.occupied.0,
            available_bytes: (size - entry.occupied).min(state.available).0,
            total_bytes: size.0,
            used_inodes: (!record.is_block()).then_some(entry.inodes),
            available_inodes: None,
        })
    }

    /// The agent grows volumes by itself, so kubelet only learns whether that is done.
    pub(super) fn grown_to(&self, name: &str, required: Bytes) -> Result<Bytes, MountError> {
        let (store, _) = self.open(name)?;
        let size =
            Bytes(store.record(name)?.ok_or_else(|| MountError::Unknown(name.into()))?.usable_size);
        if size >= required {
            Ok(size)
        } else {
            Err(MountError::NotGrown { name: name.into(), size })
        }
    }
}
