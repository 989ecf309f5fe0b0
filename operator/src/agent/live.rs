//! Reads objects from the API server itself, for the decisions that must not rest on a cache.

use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use localpool_api::{ErasedFor, NodeName, PoolNode, PoolVolume};
use localpool_client::ApiError;
use localpool_plan::{
    agent::{LiveObjects, LiveSuccessor, Proof},
    model::{CopyName, Key, Kind, Pv, VolumeCopy, snapshot_api::VolumeSnapshotContent},
};

use super::Agent;

impl Agent {
    /// Reads the PV of the volume that `name` is a copy of.
    pub(super) fn live_pv(&self, name: &CopyName) -> Result<Option<Pv>, ApiError> {
        let key = name.volume().key();
        Ok(self.wait_for(self.client.get::<PersistentVolume>(Kind::Pv, &key))?.map(Pv::from))
    }

    /// Reads what a snapshot's PoolVolume gives as the cause for erasing it.
    pub(super) fn live_proof(&self, copy: &VolumeCopy) -> Result<Proof, ApiError> {
        let ErasedFor { content, successor } = copy.spec.erased_for.clone().unwrap_or_default();
        // The empty name of what is not given is never asked for.
        let [content, successor] =
            [content, successor].map(|it| Key::global(it.unwrap_or_default()));
        self.wait_for(async {
            let content = self.client.get::<VolumeSnapshotContent>(Kind::Content, &content).await?;
            let successor = self.client.get::<PoolVolume>(Kind::PoolVolume, &successor).await?;
            Ok(Proof { content: content.map(Into::into), successor: successor.map(Into::into) })
        })
    }

    /// Reads the PoolVolume of the copy `name`, and what `node` says of itself.
    pub(super) fn live_successor(
        &self,
        name: &CopyName,
        node: &NodeName,
    ) -> Result<LiveSuccessor, ApiError> {
        let (client, node) = (&self.client, Key::global(node.as_str()));
        self.wait_for(async {
            let pool_volume = client.get::<PoolVolume>(Kind::PoolVolume, &name.key()).await?;
            Ok(LiveSuccessor {
                pool_volume: pool_volume.map(Into::into),
                node: client.get::<Node>(Kind::Node, &node).await?.map(Into::into),
                pool_node: client.get::<PoolNode>(Kind::PoolNode, &node).await?.map(Into::into),
            })
        })
    }

    /// Reads a copy's PoolVolume and then its PV. In this order, a PV that was written before its
    /// PoolVolume went cannot be missed.
    pub(super) fn live_objects(&self, name: &CopyName) -> Result<LiveObjects, ApiError> {
        let object = self.wait_for(self.client.get::<PoolVolume>(Kind::PoolVolume, &name.key()))?;
        Ok(LiveObjects {
            pool_volume: object.map(VolumeCopy::from),
            pv: self.live_pv(name)?,
            successor: None,
        })
    }
}
