//! Lets kubelet's mount wait, without a thread, for a volume that is moving to this node.

use std::{pin::pin, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::VolumeRecord;
use localpool_disk::PublishOptions;
use localpool_plan::{
    agent::{MountRefusal, is_sent_elsewhere},
    model::{CopyName, Kind, VolumeName},
};
use tokio::time::{sleep, timeout};

use super::{Agent, mount::MountError};

/// How long a mount waits for the commit. kubelet gives a call two minutes.
const COMMIT_PATIENCE: Duration = Duration::from_secs(100);
const LOOK_FOR_CANCEL_EVERY: Duration = Duration::from_secs(2);

impl Agent {
    /// Mounts a volume. If its move to this node is not committed yet, that is waited for.
    pub(super) async fn publish_volume(
        self: &Arc<Self>,
        volume: VolumeName,
        target: String,
        block: bool,
        options: PublishOptions,
    ) -> Result<(), MountError> {
        let mut reconciled = self.reconciled.subscribe();
        let mut in_vain = pin!(timeout(COMMIT_PATIENCE, self.move_is_cancelled(&volume)));
        loop {
            // Asked first, so that a commit during the try leads to another.
            let awaits_commit = self.inventory.lock().awaits_commit(&volume);
            let (target, options) = (target.clone(), options.clone());
            let publish = move |agent: &Self, name: &CopyName, record: &VolumeRecord| {
                agent.publish(name, record, &target, block, &options)
            };
            let outcome = self.on_volume(volume.clone(), publish).await;
            let is_moving = matches!(outcome, Err(MountError::Refused(MountRefusal::Moving(_))));
            if !is_moving || !awaits_commit {
                return outcome;
            }
            tokio::select! {
                _ = reconciled.changed() => {}
                _ = &mut in_vain => return outcome,
            }
        }
    }

    /// Returns once the PV names another node. A target's PoolVolume does not show a cancel, and a call
    /// that waits on could keep kubelet from letting go of a pod that has to start again at the source.
    async fn move_is_cancelled(&self, volume: &VolumeName) {
        loop {
            sleep(LOOK_FOR_CANCEL_EVERY).await;
            let pv = self.client.get::<PersistentVolume>(Kind::Pv, &volume.key()).await;
            if pv.ok().flatten().is_some_and(|pv| is_sent_elsewhere(&pv.into(), &self.node)) {
                return;
            }
        }
    }
}
