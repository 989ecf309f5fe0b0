//! Reads objects from the API server itself, for the decisions that must not rest on a cache.

use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use localpool_api::{NodeName, PoolNode, PoolVolume};
use localpool_client::ApiError;
use localpool_plan::{
    agent::{LiveObjects, LiveSuccessor},
    model::{CopyName, Key, Kind, Pv, VolumeCopy},
};

use super::Agent;

impl Agent {
    /// Reads the PV of the volume that `name` is a copy of.
    pub(super) fn live_pv(&self, name: &CopyName) -> Result<Option<Pv>, ApiError> {
        let key = name.volume().key();
        Ok(self.wait_for(self.client.get::<PersistentVolume>(Kind::Pv, &key))?.map(Pv::from))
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
