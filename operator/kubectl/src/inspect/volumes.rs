//! `volumes`: claims with their state, node, size and use.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Backend, Bytes, ClaimState, NodeName, Reason, VolumeType};
use localpool_plan::{
    model::{Claim, Timestamp, VolumeName, World},
    rules::claim::assess::explain,
};
use serde::Serialize;

use super::{
    moves::{self, MoveRow},
    snapshots::{self, SnapshotRow},
};
use crate::{
    cluster::Cluster,
    error::Result,
    output::{View, coloured, note, or_dash, table},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    claim: String,
    state: ClaimState,
    reason: Reason,
    message: String,
    size: Bytes,
    used: Option<Bytes>,
    node: Option<NodeName>,
    pool: Option<String>,
    volume: Option<String>,
    volume_type: Option<VolumeType>,
    location: Option<String>,
    backend: Option<Backend>,
    #[serde(rename = "move")]
    volume_move: Option<MoveRow>,
    snapshots: Vec<SnapshotRow>,
}

pub fn volumes(cluster: &Cluster, all_namespaces: bool, view: View) -> Result {
    let world = cluster.snapshot()?;
    let claims =
        world.claims().filter(|c| all_namespaces || c.meta.key.namespace == cluster.namespace());
    let snapshots = snapshots::rows(&world);
    let mut rows: Vec<Row> = claims.filter_map(|claim| row(&world, claim, &snapshots)).collect();
    let used = usage(cluster, &world, &rows.iter().filter_map(|row| row.node.as_ref()).collect());
    rows.iter_mut()
        .for_each(|row| row.used = row.volume.as_ref().and_then(|v| used.get(v).copied()));
    if rows.is_empty() && (view.output.is_none() || view.is_wide()) {
        let place = if all_namespaces {
            "any namespace".into()
        } else {
            format!("namespace {}", cluster.namespace())
        };
        note(format!("No claims of localpool in {place}."));
        return Ok(());
    }
    view.show(&rows, |rows| render(rows, all_namespaces, view.is_wide()))
}

fn row(world: &World, claim: &Claim, snapshots: &[SnapshotRow]) -> Option<Row> {
    let verdict = explain(world, claim, Timestamp::now())?;
    let copy = world.active_copy(&claim.volume_name()).filter(|v| v.claim_key() == claim.meta.key);
    let record = copy.map(|copy| &copy.spec.volume);
    let of_class = world.class(&claim.class).and_then(|class| class.pool());
    Some(Row {
        namespace: claim.meta.key.namespace.clone(),
        claim: claim.meta.name().into(),
        state: verdict.state,
        reason: verdict.cause.reason,
        message: verdict.cause.message,
        size: if claim.capacity == Bytes::ZERO { claim.request } else { claim.capacity },
        used: None,
        node: copy.map(|copy| copy.spec.node.clone()),
        pool: record.map(|record| record.pool.as_str()).or(of_class).map(Into::into),
        volume: claim.volume.as_ref().map(VolumeName::to_string),
        volume_type: record.map(|record| record.volume_type),
        location: record.map(|record| record.location()),
        backend: record.map(|record| record.backend),
        volume_move: moves::unfinished_of(world, &claim.meta.key),
        snapshots: snapshots.iter().filter(|it| it.is_of(&claim.meta.key)).cloned().collect(),
    })
}

/// Use is not stored in the API, so each node's agent is asked.
fn usage(cluster: &Cluster, world: &World, nodes: &BTreeSet<&NodeName>) -> BTreeMap<String, Bytes> {
    let pods = nodes.iter().flat_map(|node| world.agents_on(node)).filter(|pod| pod.ready);
    let agents: Vec<_> = pods.map(|pod| &pod.meta.key).collect();
    let mut used = BTreeMap::new();
    for (agent, answer) in agents.iter().zip(cluster.ask_pods::<BTreeMap<_, _>>(&agents, "/usage"))
    {
        match answer {
            Ok(volumes) => used.extend(volumes),
            Err(error) => note(format!("warning: no usage from {agent}: {error}")),
        }
    }
    used
}

/// Its title, whether it is shown, and its cell in a row.
type Column = (&'static str, bool, fn(&Row) -> String);

fn render(rows: &[Row], all_namespaces: bool, wide: bool) -> String {
    let has_moves = rows.iter().any(|row| row.volume_move.is_some());
    let has_snapshots = rows.iter().any(|row| !row.snapshots.is_empty());
    let columns: [Column; 14] = [
        ("NAMESPACE", all_namespaces, |row| row.namespace.clone()),
        ("CLAIM", true, |row| row.claim.clone()),
        ("STATE", true, |row| coloured(row.state, row.reason.is_fault())),
        ("REASON", true, |row| row.reason.to_string()),
        ("NODE", true, |row| or_dash(row.node.as_ref())),
        ("SIZE", true, |row| row.size.to_string()),
        ("USED", true, |row| or_dash(row.used)),
        ("POOL", true, |row| or_dash(row.pool.as_ref())),
        ("TYPE", wide, |row| or_dash(row.volume_type)),
        ("VOLUME", wide, |row| or_dash(row.volume.as_ref())),
        ("LOCATION", wide, |row| or_dash(row.location.as_ref())),
        ("BACKEND", wide, |row| or_dash(row.backend)),
        ("SNAPSHOTS", has_snapshots, |row| {
            let held: Bytes = row.snapshots.iter().map(|it| it.holds).sum();
            or_dash(row.snapshots.first().map(|_| format!("{} ({held})", row.snapshots.len())))
        }),
        ("MOVE", has_moves, |row| or_dash(row.volume_move.as_ref().map(MoveRow::progress))),
    ];
    let shown: Vec<_> = columns.iter().filter(|(_, is_shown, _)| *is_shown).collect();
    let header: Vec<&str> = shown.iter().map(|(title, ..)| *title).collect();
    let cells = |row| shown.iter().map(|(.., cell)| cell(row)).collect();
    table(&header.join(" "), shown.len(), rows.iter().map(cells))
}
