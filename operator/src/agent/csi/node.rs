//! The CSI Identity and Node services.

use std::{sync::Arc, time::Instant};

use localpool_api::{Bytes, names};
use localpool_disk::{Error, PublishOptions};
use tonic::{Code, Request, Response, Status};

use self::proto::{
    identity_server::Identity, node_server::Node, node_service_capability::rpc, volume_usage::Unit,
    *,
};
use crate::{
    agent::{Agent, mount::MountError},
    metrics,
};

pub(super) mod proto {
    tonic::include_proto!("csi.v1");
}

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Service(pub Arc<Agent>);

impl Service {
    async fn call<T: Send + 'static>(
        &self,
        operation: &'static str,
        work: impl FnOnce(&Agent) -> Result<T, MountError> + Send + 'static,
    ) -> Result<T, Status> {
        let begun = Instant::now();
        let outcome =
            self.0.blocking(work).await.map_err(|error| Status::aborted(error.to_string()))?;
        let is_waiting =
            matches!(outcome, Err(MountError::HeldOff(_) | MountError::NotGrown { .. }));
        metrics::count_operation(operation, begun, outcome.is_err() && !is_waiting);
        outcome.map_err(|error| {
            tracing::warn!(%error, "refused a call from kubelet");
            Status::new(code(&error), error.to_string())
        })
    }
}

/// To kubelet, any code but Aborted, Unavailable and ResourceExhausted says that nothing is mounted.
fn code(error: &MountError) -> Code {
    match error {
        MountError::Unknown(_) | MountError::Disk(Error::NoSuchVolume { .. }) => Code::NotFound,
        MountError::Busy(_) => Code::Aborted,
        MountError::HeldOff(_) | MountError::Disk(Error::Tool { .. } | Error::Io { .. }) => {
            Code::Unavailable
        }
        MountError::OtherMode(..) | MountError::Disk(Error::Invalid { .. }) => {
            Code::InvalidArgument
        }
        MountError::Disk(Error::NoSpace { .. }) => Code::ResourceExhausted,
        MountError::Disk(Error::Conflict { .. }) => Code::AlreadyExists,
        MountError::NotGrown { .. }
        | MountError::Disk(
            Error::NotMounted { .. }
            | Error::DiskMissing { .. }
            | Error::DiskChanged { .. }
            | Error::DataMissing { .. }
            | Error::Unreadable { .. }
            | Error::Unsupported { .. }
            | Error::InUse { .. }
            | Error::Used { .. }
            | Error::WrongState { .. }
            | Error::Protected { .. },
        ) => Code::FailedPrecondition,
    }
}

fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

#[tonic::async_trait]
impl Identity for Service {
    async fn get_plugin_info(&self, _: Request<Empty>) -> Reply<GetPluginInfoResponse> {
        Ok(Response::new(GetPluginInfoResponse {
            name: names::DRIVER.into(),
            vendor_version: localpool_api::VERSION.into(),
        }))
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<Empty>,
    ) -> Reply<GetPluginCapabilitiesResponse> {
        let r#type = plugin_capability::service::Type::VolumeAccessibilityConstraints.into();
        let capability = PluginCapability { service: Some(plugin_capability::Service { r#type }) };
        Ok(Response::new(GetPluginCapabilitiesResponse { capabilities: vec![capability] }))
    }

    async fn probe(&self, _: Request<Empty>) -> Reply<Empty> {
        Ok(Response::new(Empty {}))
    }
}

#[tonic::async_trait]
impl Node for Service {
    async fn node_get_info(&self, _: Request<Empty>) -> Reply<NodeGetInfoResponse> {
        let node = &self.0.node;
        Ok(Response::new(NodeGetInfoResponse {
            node_id: node.label(),
            // Zero means unlimited.
            max_volumes_per_node: self.0.heard.borrow().slots.unwrap_or(0).into(),
            accessible_topology: Some(Topology {
                segments: [(names::NODE.into(), node.label())].into(),
            }),
        }))
    }

    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<NodeGetCapabilitiesResponse> {
        let capabilities =
            [rpc::Type::GetVolumeStats, rpc::Type::ExpandVolume, rpc::Type::SingleNodeMultiWriter]
                .map(|kind| NodeServiceCapability {
                    rpc: Some(node_service_capability::Rpc { r#type: kind.into() }),
                });
        Ok(Response::new(NodeGetCapabilitiesResponse { capabilities: capabilities.into() }))
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Reply<Empty> {
        let request = request.into_inner();
        let capability = request.volume_capability.unwrap_or_default();
        let mount_flags = capability.mount.map(|mount| mount.mount_flags).unwrap_or_default();
        let options = PublishOptions { read_only: request.readonly, mount_flags };
        let block = capability.block.is_some();
        self.call("mount", move |agent| {
            agent.publish(&request.volume_id, &request.target_path, block, &options)
        })
        .await?;
        Ok(Response::new(Empty {}))
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Reply<Empty> {
        let request = request.into_inner();
        self.call("unmount", move |agent| {
            agent.unpublish(&request.volume_id, &request.target_path)
        })
        .await?;
        Ok(Response::new(Empty {}))
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<NodeGetVolumeStatsRequest>,
    ) -> Reply<NodeGetVolumeStatsResponse> {
        let usage =
            self.call("statistics", move |agent| agent.usage(&request.get_ref().volume_id)).await?;
        let figures = |unit: Unit, used, available, total| VolumeUsage {
            used: signed(used),
            available: signed(available),
            total: signed(total),
            unit: unit.into(),
        };
        let bytes =
            figures(Unit::Bytes, usage.used_bytes, usage.available_bytes, usage.total_bytes);
        // Without a limit there is no total; a made-up one would set off inode alerts.
        let inodes = usage.used_inodes.map(|used| match usage.available_inodes {
            Some(available) => {
                figures(Unit::Inodes, used, available, used.saturating_add(available))
            }
            None => figures(Unit::Inodes, used, 0, 0),
        });
        Ok(Response::new(NodeGetVolumeStatsResponse {
            usage: [bytes].into_iter().chain(inodes).collect(),
        }))
    }

    async fn node_expand_volume(
        &self,
        request: Request<NodeExpandVolumeRequest>,
    ) -> Reply<NodeExpandVolumeResponse> {
        let request = request.into_inner();
        let required =
            Bytes(request.capacity_range.map_or(0, |range| range.required_bytes.unsigned_abs()));
        let size = self
            .call("confirm_growth", move |agent| agent.grown_to(&request.volume_id, required))
            .await?;
        Ok(Response::new(NodeExpandVolumeResponse { capacity_bytes: signed(size.0) }))
    }
}
