//! The snapshots on the nodes' disks, for `status` and `volumes`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Bytes, NodeName, Phase, VolumeRecord};
use localpool_plan::model::{CopyName, Stage, VolumeCopy, World};
use serde::Serialize;

use crate::output::{coloured, or_dash, table};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotRow {
    /// Its handle.
    name: String,
    /// The VolumeSnapshots that name it, as namespace/name.
    volume_snapshots: Vec<String>,
    pub namespace: String,
    pub claim: String,
    pub pool: String,
    state: State,
    message: Option<String>,
    pub holds: Bytes,
    restore_size: Bytes,
    taken: Option<Time>,
    node: NodeName,
    location: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum State {
    Copying,
    Ready,
    Failed,
    Unavailable,
    Erasing,
    /// It has no VolumeSnapshotContent.
    Retained,
}

impl SnapshotRow {
    fn new(
        world: &World,
        name: &CopyName,
        node: NodeName,
        record: &VolumeRecord,
        state: State,
    ) -> Self {
        let snapshot = record.snapshot.clone().unwrap_or_default();
        Self {
            name: name.volume().to_string(),
            volume_snapshots: world
                .contents_of(&name.volume())
                .map(|it| it.snapshot.to_string())
                .collect(),
            namespace: record.claim.namespace.clone(),
            claim: record.claim.name.clone(),
            pool: record.pool.clone(),
            state,
            message: None,
            holds: record.size,
            restore_size: snapshot.restore_size,
            taken: snapshot.taken,
            node,
            location: record.location(),
        }
    }
}

/// All of them, by claim and then by age.
pub fn rows(world: &World) -> Vec<SnapshotRow> {
    let kept = world.snapshot_copies().map(|copy| SnapshotRow {
        message: copy.fault().map(|fault| fault.message.clone()),
        holds: copy.promised(),
        ..SnapshotRow::new(
            world,
            &copy.name,
            copy.spec.node.clone(),
            &copy.spec.volume,
            state(world, copy),
        )
    });
    let retained = world.stray_snapshots().map(|(pool_node, stray)| {
        SnapshotRow::new(
            world,
            &stray.name.as_str().into(),
            pool_node.meta.name().into(),
            &stray.volume,
            State::Retained,
        )
    });
    let mut rows: Vec<_> = kept.chain(retained).collect();
    rows.sort_by_cached_key(|row| (row.namespace.clone(), row.claim.clone(), row.taken.clone()));
    rows
}

fn state(world: &World, copy: &VolumeCopy) -> State {
    match copy.stage() {
        stage if stage.is_in_removal() => State::Erasing,
        _ if copy.in_phase(Phase::Refused) => State::Failed,
        _ if copy.why_unavailable().is_some() || !world.is_node_ready(&copy.spec.node) => {
            State::Unavailable
        }
        Stage::InService if copy.is_mountable() => State::Ready,
        _ => State::Copying,
    }
}

pub fn render(rows: &[SnapshotRow], wide: bool) -> Option<String> {
    let cells = |row: &SnapshotRow| {
        let is_fault = matches!(row.state, State::Failed | State::Unavailable);
        vec![
            row.name.clone(),
            or_dash(Some(row.volume_snapshots.join(",")).filter(|names| !names.is_empty())),
            or_dash((!row.claim.is_empty()).then(|| format!("{}/{}", row.namespace, row.claim))),
            coloured(format!("{:?}", row.state), is_fault),
            row.holds.to_string(),
            row.node.to_string(),
            or_dash(row.taken.as_ref().map(|time| time.0)),
            row.restore_size.to_string(),
            row.location.clone(),
        ]
    };
    let header = "NAME VOLUMESNAPSHOT CLAIM STATE HOLDS NODE TAKEN RESTORE-SIZE LOCATION";
    let table = table(header, if wide { 9 } else { 7 }, rows.iter().map(cells));
    (!rows.is_empty()).then(|| format!("Snapshots:\n{table}"))
}
