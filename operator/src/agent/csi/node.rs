//! The CSI Identity and Node services.

use std::{sync::Arc, time::Instant};

use localpool_api::{Bytes, names};
use localpool_disk::{Error, PublishOptions};
use localpool_plan::agent::MountRefusal;
use tonic::{Code, Request, Response, Status};

use self::proto::{
    identity_server::Identity, node_server::Node, node_service_capability::rpc, volume_usage::Unit,
    *,
};
use crate::{
    agent::{Agent, mount::MountError},
    metrics,
};

/// CSI's SINGLE_NODE_READER_ONLY and MULTI_NODE_READER_ONLY.
const READER_ONLY_MODES: [i32; 2] = [2, 3];

pub(super) mod proto {
    tonic::include_proto!("csi.v1");
}

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Service(pub Arc<Agent>);

/// Counts a call from kubelet, and turns its error into a status.
async fn answer<T>(
    operation: &'static str,
    work: impl Future<Output = Result<T, MountError>>,
) -> Result<T, Status> {
    let begun = Instant::now();
    let outcome = work.await;
    let is_waiting = matches!(
        outcome,
        Err(MountError::Refused(MountRefusal::HeldOff(_) | MountRefusal::Moving(_))
            | MountError::NotGrown { .. })
    );
    metrics::count_operation(operation, begun, outcome.is_err() && !is_waiting);
    outcome.map_err(|error| {
        tracing::warn!(%error, "refused a call from kubelet");
        Status::new(code(&error), error.to_string())
    })
}

/// To kubelet, any code but Aborted, Unavailable and ResourceExhausted says that nothing is mounted.
fn code(error: &MountError) -> Code {
    match error {
        MountError::Unknown(_) | MountError::Disk(Error::NoSuchCopy { .. }) => Code::NotFound,
        MountError::Busy(_) => Code::Aborted,
        MountError::Refused(MountRefusal::HeldOff(_) | MountRefusal::Moving(_))
        | MountError::Unfinished(_)
        | MountError::Disk(
            Error::Tool { .. }
            | Error::DoesNotFit { .. }
            | Error::CannotKeep { .. }
            | Error::Transfer { .. }
            | Error::Io { .. },
        ) => Code::Unavailable,
        MountError::Refused(MountRefusal::OtherMode(..))
        | MountError::Disk(Error::Invalid { .. }) => Code::InvalidArgument,
        MountError::Disk(Error::NoSpace { .. }) => Code::ResourceExhausted,
        MountError::Disk(Error::Conflict { .. }) => Code::AlreadyExists,
        MountError::NotGrown { .. }
        | MountError::Refused(MountRefusal::Superseded(_))
        | MountError::Disk(
            Error::NotMounted { .. }
            | Error::DiskMissing { .. }
            | Error::DiskChanged { .. }
            | Error::DataMissing { .. }
            | Error::Unreadable { .. }
            | Error::Damaged { .. }
            | Error::ReadOnly { .. }
            | Error::CannotPause { .. }
            | Error::SnapshotDamaged(_)
            | Error::Unsupported { .. }
            | Error::InUse { .. }
            | Error::Used { .. }
            | Error::WrongState { .. }
            | Error::Protected { .. },
        ) => Code::FailedPrecondition,
    }
}

/// After a final error, kubelet deletes the files by which it finds a volume's driver. If the pod had
/// the volume before a reboot, kubelet still wants to unmount it, cannot, and never lets the pod go.
fn never_final(status: Status) -> Status {
    match status.code() {
        Code::Aborted | Code::Unavailable | Code::ResourceExhausted => status,
        _ => Status::unavailable(status.message()),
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
            max_volumes_per_node: self.0.synced.borrow().slots.unwrap_or(0).into(),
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
        // kubelet asks for a ReadOnlyMany claim as for any other, unless its pod says readOnly.
        let only_reads =
            capability.access_mode.is_some_and(|it| READER_ONLY_MODES.contains(&it.mode));
        let options = PublishOptions { read_only: request.readonly || only_reads, mount_flags };
        let block = capability.block.is_some();
        let publish =
            self.0.publish_volume(request.volume_id.into(), request.target_path, block, options);
        answer("mount", publish).await.map_err(never_final)?;
        Ok(Response::new(Empty {}))
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Reply<Empty> {
        let request = request.into_inner();
        answer("unmount", self.0.unpublish(request.volume_id.into(), request.target_path)).await?;
        Ok(Response::new(Empty {}))
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<NodeGetVolumeStatsRequest>,
    ) -> Reply<NodeGetVolumeStatsResponse> {
        let usage = self.0.on_volume(request.into_inner().volume_id.into(), Agent::usage);
        let usage = answer("statistics", usage).await?;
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
        let size = self.0.on_volume(request.volume_id.into(), move |agent, name, record| {
            agent.grown_to(name, record, required)
        });
        let size = answer("confirm_growth", size).await?;
        Ok(Response::new(NodeExpandVolumeResponse { capacity_bytes: signed(size.0) }))
    }
}
