//! What kubelet asks of a volume: mount, unmount, statistics. None of it needs the API server.

use std::{sync::Arc, time::Duration};

use localpool_api::{Backend, Bytes, VolumeRecord};
use localpool_disk::{DiskId, Growth, PublishOptions, Store, Usage};
use localpool_plan::{
    agent::{CopyOnPath, GrowthAttempt, MountRefusal, MountStep, check_volume_mode},
    model::{CopyName, Timestamp, VolumeName},
};

use super::{
    Agent, Job,
    disks::{Lane, Unfinished},
    locks::Guard,
};

const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// How long an unmount gets on a disk that is known to hang.
const UNMOUNT_PATIENCE: Duration = Duration::from_secs(5);
/// How long an unmount waits for a last reading of how full the volume is.
pub(super) const READING_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum MountError {
    #[error(
        "this node has no record of volume {0}; is its disk mounted? See kubectl describe pool"
    )]
    Unknown(VolumeName),
    #[error("volume {0} is busy with another operation")]
    Busy(VolumeName),
    #[error(transparent)]
    Refused(#[from] MountRefusal),
    #[error("the filesystem of volume {name} has {size}, and grows further once it is unmounted")]
    NotGrown { name: VolumeName, size: Bytes },
    #[error(transparent)]
    Unfinished(#[from] Unfinished),
    #[error(transparent)]
    Disk(#[from] localpool_disk::Error),
}

impl Agent {
    /// Runs `work` for the copy that a volume's name means, on a thread of that copy's disk.
    pub(super) async fn on_volume<T: Send + 'static>(
        self: &Arc<Self>,
        volume: VolumeName,
        work: impl FnOnce(&Self, &CopyName, &VolumeRecord) -> Result<T, MountError> + Send + 'static,
    ) -> Result<T, MountError> {
        let (name, record) = {
            let inventory = self.inventory.lock();
            let copy = inventory.locate(&volume).map(|(name, it)| (name.clone(), it.clone()));
            copy.ok_or_else(|| {
                inventory.refusal_by_move(&volume).map_or(MountError::Unknown(volume), Into::into)
            })?
        };
        let path = record.path.clone();
        self.on_disk(&path, Lane::Call, move |agent| work(agent, &name, &record)).await?
    }

    fn lock(&self, name: &CopyName, path: &str) -> Result<Guard<'_>, MountError> {
        self.lock_copy_within(&CopyOnPath::new(path, name), LOCK_PATIENCE)
            .ok_or_else(|| MountError::Busy(name.volume()))
    }

    /// Opens a copy's path, and checks the disk's identity every time.
    pub(super) fn open(&self, record: &VolumeRecord) -> Result<Store, MountError> {
        Ok(self.host.open(&record.path, &DiskId::from(record.disk.clone()))?)
    }

    pub(super) fn publish(
        &self,
        name: &CopyName,
        record: &VolumeRecord,
        target: &str,
        block: bool,
        options: &PublishOptions,
    ) -> Result<(), MountError> {
        let _guard = self.lock(name, &record.path)?;
        let store = self.open(record)?;
        check_volume_mode(name, record, block)?;
        if !store.is_published_at(target)? {
            self.prepare_new_mount(&store, CopyOnPath::new(&record.path, name))?;
        }
        let published = store.publish(name.as_str(), target, options);
        self.note_mount(CopyOnPath::new(&record.path, name), options, published.as_ref().err());
        published?;
        tracing::info!(volume = %name, target, "mounted");
        if record.backend == Backend::Image
            && let Ok(Some(false)) = store.has_direct_io(name.as_str())
        {
            tracing::warn!(volume = %name, "its disk refuses direct I/O, so data is cached twice");
        }
        if record.is_block()
            && let Ok(Some(true)) = store.allows_discard(name.as_str())
        {
            tracing::warn!(
                volume = %name,
                "cannot turn discard off in the node's /sys, so space that a pod discards is reserved again only within 30 s"
            );
        }
        Ok(())
    }

    /// Grows a filesystem that waits for that, and fails if this mount has to wait too.
    fn prepare_new_mount(&self, store: &Store, at: CopyOnPath) -> Result<(), MountError> {
        let name = &at.name;
        // Mounting reports a missing record.
        let Some(record) = store.record(name.as_str())? else { return Ok(()) };
        let (sizes, mut attempt) = ((Bytes(record.usable_size), Bytes(record.size)), None);
        loop {
            let step =
                self.inventory.lock().next_mount_step(name, sizes, attempt, Timestamp::now());
            match step {
                MountStep::Mount => return Ok(()),
                MountStep::Refuse(refusal) => return Err(refusal.into()),
                MountStep::Grow => self.queue.wake(Job::Volume(at.clone())),
            }
            attempt = Some(match store.grow(name.as_str(), record.size) {
                Ok(Growth::Done) => GrowthAttempt::Grown,
                Ok(Growth::NeedsUnmount) => GrowthAttempt::NeedsUnmount,
                Err(error) => {
                    tracing::warn!(volume = %name, %error, "cannot grow; mounting at the old size");
                    GrowthAttempt::Failed
                }
            });
        }
    }

    /// Unmounts `target`. That needs nothing from the disk, so it goes ahead on one that hangs.
    /// An Image's use can be read only while it is mounted, so a last reading gets a moment first.
    ///
    /// The last unmount of an Image does write to its disk, but only after the mount has gone. If
    /// that hangs, this call gives up, and kubelet's next one finds nothing mounted and succeeds.
    pub(super) async fn unpublish(
        self: &Arc<Self>,
        volume: VolumeName,
        target: String,
    ) -> Result<(), MountError> {
        let read = self.on_volume(volume.clone(), |agent, name, record| {
            if record.fs_type.is_some() {
                agent.read_before_unmount(&CopyOnPath::new(&record.path, name), record);
            }
            Ok(())
        });
        tokio::time::timeout(READING_PATIENCE, read).await.ok();
        let copy = (self.inventory.lock().locate(&volume))
            .map(|(name, record)| CopyOnPath::new(&record.path, name));
        let path = copy.as_ref().map(|at| at.path.clone());
        let disk = path.as_ref().map(|path| self.disks.of(path));
        let is_hung = disk.as_ref().is_some_and(|disk| disk.is_hung());
        let unmount = self.blocking(move |agent| {
            // Two calls for a volume that is not known must not overlap either.
            let at = copy.clone().unwrap_or_else(|| CopyOnPath::new("", &volume.first_copy()));
            // On a hung disk, the call that holds the lock may never return.
            let _guard = (!is_hung).then(|| agent.lock(&at.name, &at.path)).transpose()?;
            agent.host.unpublish(&target)?;
            tracing::info!(%volume, target, "unmounted");
            agent.queue.wake_in(Duration::ZERO, copy.map(Job::Volume));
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

    pub(super) fn usage(
        &self,
        name: &CopyName,
        record: &VolumeRecord,
    ) -> Result<Usage, MountError> {
        self.note_mounted_earlier(&CopyOnPath::new(&record.path, name));
        let _guard = self.lock(name, &record.path)?;
        self.read_usage(name, record)
    }

    /// Reads the kernel's figures, or for a Directory the last measurement against the claim's size.
    /// The caller holds the copy's lock, or the reading could make an unmount fail.
    pub(super) fn read_usage(
        &self,
        name: &CopyName,
        record: &VolumeRecord,
    ) -> Result<Usage, MountError> {
        let store = self.open(record)?;
        if let Some(usage) = store.usage(name.as_str())? {
            return Ok(usage);
        }
        let inventory = self.inventory.lock();
        let state =
            inventory.paths.get(&record.path).ok_or_else(|| MountError::Unknown(name.volume()))?;
        let entry = state.entries.get(name).ok_or_else(|| MountError::Unknown(name.volume()))?;
        let size = entry.found.usable;
        Ok(Usage {
            used_bytes: entry.occupied.0,
            available_bytes: (size - entry.occupied).min(state.available).0,
            total_bytes: size.0,
            used_inodes: (!record.is_block()).then_some(entry.inodes),
            available_inodes: None,
        })
    }

    /// Returns the size that the filesystem has reached, and fails below `required`. The agent grows
    /// volumes by itself, so kubelet only learns whether that is done.
    pub(super) fn grown_to(
        &self,
        name: &CopyName,
        record: &VolumeRecord,
        required: Bytes,
    ) -> Result<Bytes, MountError> {
        let store = self.open(record)?;
        let size = Bytes(
            store
                .record(name.as_str())?
                .ok_or_else(|| MountError::Unknown(name.volume()))?
                .usable_size,
        );
        if size >= required {
            Ok(size)
        } else {
            Err(MountError::NotGrown { name: name.volume(), size })
        }
    }
}
