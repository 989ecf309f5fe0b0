//! What kubelet asks of a volume: mount, unmount, statistics. None of it needs the API server.

use std::{sync::Arc, time::Duration};

use localpool_api::{Backend, Bytes, VolumeRecord};
use localpool_disk::{DiskId, Growth, PublishOptions, Store, Usage};
use localpool_plan::{agent::holds_mounts, model::Timestamp};

use super::{
    Agent, Job,
    disks::{Lane, Unfinished},
    locks::Guard,
};

const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// How long an unmount gets on a disk that is known to hang.
const UNMOUNT_PATIENCE: Duration = Duration::from_secs(5);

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
    Unfinished(#[from] Unfinished),
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
}

impl Agent {
    /// Runs `work` on a thread of the volume's disk, with the volume's place as it is known.
    pub(super) async fn on_volume<T: Send + 'static>(
        self: &Arc<Self>,
        name: String,
        work: impl FnOnce(&Self, &str, &VolumeRecord) -> Result<T, MountError> + Send + 'static,
    ) -> Result<T, MountError> {
        let record = self.inventory.lock().locate(&name).cloned();
        let record = record.ok_or_else(|| MountError::Unknown(name.clone()))?;
        let path = record.path.clone();
        self.on_disk(&path, Lane::Call, move |agent| work(agent, &name, &record)).await?
    }

    fn lock(&self, name: &str, path: &str) -> Result<Guard<'_>, MountError> {
        self.lock_volume_within(path, name, LOCK_PATIENCE)
            .ok_or_else(|| MountError::Busy(name.into()))
    }

    /// Checks the disk's identity, every time.
    pub(super) fn open(&self, record: &VolumeRecord) -> Result<Store, MountError> {
        Ok(self.host.open(&record.path, &DiskId::from(record.disk.clone()))?)
    }

    pub(super) fn publish(
        &self,
        name: &str,
        record: &VolumeRecord,
        target: &str,
        block: bool,
        options: &PublishOptions,
    ) -> Result<(), MountError> {
        let _guard = self.lock(name, &record.path)?;
        let store = self.open(record)?;
        if block != record.is_block() {
            return Err(MountError::OtherMode(
                name.into(),
                if block { "a block device" } else { "a filesystem" },
            ));
        }
        if !store.is_published_at(target)? {
            self.grow_before_mounting(&store, &record.path, name)?;
        }
        store.publish(name, target, options)?;
        tracing::info!(volume = name, target, "mounted");
        if record.backend == Backend::Image
            && let Ok(Some(false)) = store.has_direct_io(name)
        {
            tracing::warn!(volume = name, "its disk refuses direct I/O, so data is cached twice");
        }
        if record.is_block()
            && let Ok(Some(true)) = store.allows_discard(name)
        {
            tracing::warn!(
                volume = name,
                "cannot turn discard off in the node's /sys, so space that a pod discards is reserved again only within 30 s"
            );
        }
        Ok(())
    }

    fn grow_before_mounting(
        &self,
        store: &Store,
        path: &str,
        name: &str,
    ) -> Result<(), MountError> {
        let Some(record) = store.record(name)?.filter(|record| record.usable_size < record.size)
        else {
            return Ok(());
        };
        self.queue.wake(Job::volume(path, name));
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

    /// Unmounting needs nothing from the disk, so it waits for none of the disk's threads.
    ///
    /// The last unmount of an Image does write to its disk, but only after the mount has gone. If
    /// that hangs, this call gives up, and kubelet's next one finds nothing mounted and succeeds.
    pub(super) async fn unpublish(
        self: &Arc<Self>,
        name: String,
        target: String,
    ) -> Result<(), MountError> {
        let path = self.inventory.lock().locate(&name).map(|record| record.path.clone());
        let disk = path.as_ref().map(|path| self.disks.of(path));
        let is_hung = disk.as_ref().is_some_and(|disk| disk.is_hung());
        let at = path.clone().unwrap_or_default();
        let unmount = self.blocking(move |agent| {
            // On a hung disk, the call that holds the lock may never return.
            let _guard = (!is_hung).then(|| agent.lock(&name, &at)).transpose()?;
            agent.host.unpublish(&target)?;
            tracing::info!(volume = name, target, "unmounted");
            if !at.is_empty() {
                agent.queue.wake(Job::volume(&at, &name));
            }
            Ok(())
        });
        let hangs = async {
            match &disk {
                Some(disk) => disk.hangs().await,
                None => tokio::time::sleep(LOCK_PATIENCE).await,
            }
            tokio::time::sleep(UNMOUNT_PATIENCE).await;
        };
        tokio::select! {
            outcome = unmount => outcome.map_err(Unfinished::from)?,
            () = hangs => Err(Unfinished::Hung(path.unwrap_or("the volume's path".into())).into()),
        }
    }

    pub(super) fn usage(&self, name: &str, record: &VolumeRecord) -> Result<Usage, MountError> {
        let _guard = self.lock(name, &record.path)?;
        self.read_usage(name, record)
    }

    /// The kernel's figures, or for a Directory the last measurement against the claim's size.
    /// The caller holds the volume's lock, or the reading could make an unmount fail.
    pub(super) fn read_usage(
        &self,
        name: &str,
        record: &VolumeRecord,
    ) -> Result<Usage, MountError> {
        let store = self.open(record)?;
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
    pub(super) fn grown_to(
        &self,
        name: &str,
        record: &VolumeRecord,
        required: Bytes,
    ) -> Result<Bytes, MountError> {
        let store = self.open(record)?;
        let size =
            Bytes(store.record(name)?.ok_or_else(|| MountError::Unknown(name.into()))?.usable_size);
        if size >= required {
            Ok(size)
        } else {
            Err(MountError::NotGrown { name: name.into(), size })
        }
    }
}
