//! `volumes`: claims with their state, node, size and use, and the volumes that deleted ones left.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Backend, Bytes, Cause, NodeName, Reason, VolumeRecord, VolumeType};
use localpool_client::ApiError;
use localpool_plan::{
    agent::Level,
    model::{ActiveCopy, Claim, Key, Pv, Timestamp, VolumeName, World},
    rules::claim::{terminating, warnings::warnings},
};
use serde::{Deserialize, Serialize};

use super::{
    access::Readable,
    moves::{self, MoveRow},
    snapshots::{self, SnapshotRow},
};
use crate::{
    cli::Volumes,
    cluster::Cluster,
    error::{Error, Result},
    output::{coloured, note, or_dash, table},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    claim: String,
    /// A claim's state, or `terminating`, or `released` for a volume whose claim was deleted.
    state: String,
    reason: Reason,
    message: String,
    warnings: Vec<Cause>,
    size: Bytes,
    used: Option<Bytes>,
    /// As `df` counts it: of what is used and what is still available.
    used_percent: Option<u32>,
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

pub fn volumes(cluster: &Cluster, options: &Volumes) -> Result {
    let Volumes { all_namespaces, node, pool, view } = options;
    // A claim alone does not tell its pool.
    let needs_cluster = *all_namespaces || pool.is_some();
    let readable =
        if needs_cluster { cluster.read_world()?.into() } else { Readable::read(cluster)? };
    let world = &readable.world;
    let is_shown = |namespace: &str| *all_namespaces || namespace == cluster.namespace();
    let mut snapshots: BTreeMap<Key, Vec<SnapshotRow>> = BTreeMap::new();
    for row in snapshots::rows(world) {
        snapshots.entry(Key::new(&row.namespace, &row.claim)).or_default().push(row);
    }
    let claims = world.claims().filter(|claim| is_shown(&claim.meta.key.namespace));
    let claims = claims.filter_map(|claim| {
        let snapshots = snapshots.remove(&claim.meta.key).unwrap_or_default();
        Some(Row { snapshots, ..Row::of_claim(&readable, claim)? })
    });
    let released =
        world.pvs().filter(|pv| is_shown(&pv.claim.namespace)).filter_map(Row::of_released);
    let is_wanted = |row: &Row| {
        (node.is_none() || row.node.as_ref().map(NodeName::as_str) == node.as_deref())
            && (pool.is_none() || row.pool == *pool)
    };
    let mut rows: Vec<Row> = claims.chain(released).filter(is_wanted).collect();
    add_usage(cluster, world, &mut rows);
    if rows.is_empty() && (view.output.is_none() || view.is_wide()) {
        let place = if *all_namespaces {
            "any namespace".into()
        } else {
            format!("namespace {}", cluster.namespace())
        };
        let filtered = if node.is_some() || pool.is_some() { " match" } else { "" };
        note(format!("No claims of localpool in {place}{filtered}."));
        return Ok(());
    }
    if !readable.is_whole_cluster() {
        note("Use, pools and Released volumes are shown only with the role localpool-reader.");
    }
    view.show(&rows, |rows| render(rows, *all_namespaces, view.is_wide()))
}

impl Row {
    fn new(
        claim: Key,
        state: String,
        reason: Reason,
        place: Option<(&NodeName, &VolumeRecord)>,
    ) -> Self {
        let (node, record) = place.unzip();
        Self {
            namespace: claim.namespace,
            claim: claim.name,
            state,
            reason,
            message: String::new(),
            warnings: Vec::new(),
            size: record.map(|record| record.size).unwrap_or_default(),
            used: None,
            used_percent: None,
            node: node.cloned(),
            pool: record.map(|record| record.pool.clone()),
            volume: None,
            volume_type: record.map(|record| record.volume_type),
            location: record.map(VolumeRecord::location),
            backend: record.map(|record| record.backend),
            volume_move: None,
            snapshots: Vec::new(),
        }
    }

    fn of_claim(readable: &Readable, claim: &Claim) -> Option<Self> {
        let (world, key) = (&readable.world, &claim.meta.key);
        let copy = world.active_copy(&claim.volume_name()).filter(|it| it.claim_key() == *key);
        let place = copy.map(|copy| (&copy.spec.node, &copy.spec.volume));
        let (state, cause) = match readable.verdict(claim) {
            Some(verdict) => (verdict.state.to_string(), verdict.cause),
            None if claim.meta.terminating && (copy.is_some() || claim.mark().is_some()) => {
                let message = format!("the claim {}", terminating::describe(world, claim));
                ("terminating".into(), Cause::new(Reason::Terminating, message))
            }
            None => return None,
        };
        let row = Self::new(key.clone(), state, cause.reason, place);
        let of_class = world.class(&claim.class).and_then(|class| class.pool());
        // A pod runs where its volume is, which is all that a namespace shows of that.
        let of_pod = world.pods_of(claim).into_iter().find_map(|pod| pod.node.clone());
        Some(Self {
            message: cause.message,
            warnings: warnings(world, claim, Timestamp::now()),
            size: if claim.capacity == Bytes::ZERO { claim.request } else { claim.capacity },
            node: row.node.or(of_pod.filter(|_| !readable.is_whole_cluster())),
            pool: row.pool.or(of_class.map(Into::into)),
            volume: claim.volume.as_ref().map(VolumeName::to_string),
            volume_move: moves::unfinished_of(world, key),
            ..row
        })
    }

    fn of_released(pv: &Pv) -> Option<Self> {
        let ActiveCopy { node, record } = pv.ours.as_deref().filter(|_| pv.is_retained())?;
        Some(Self {
            message: format!(
                "the claim was deleted; `kubectl localpool restore {}` brings it back",
                pv.name
            ),
            volume: Some(pv.name.to_string()),
            ..Self::new(pv.claim_key(), "released".into(), Reason::Released, Some((node, record)))
        })
    }
}

#[derive(Deserialize)]
struct Usage {
    used: u64,
    available: u64,
}

/// Use is not stored in the API, so each node's agent is asked.
fn add_usage(cluster: &Cluster, world: &World, rows: &mut [Row]) {
    let nodes: BTreeSet<&NodeName> = rows.iter().filter_map(|row| row.node.as_ref()).collect();
    let pods = nodes.iter().flat_map(|node| world.agents_on(node)).filter(|pod| pod.ready);
    let agents: Vec<_> = pods.map(|pod| &pod.meta.key).collect();
    let mut usage: BTreeMap<String, Usage> = BTreeMap::new();
    for (agent, answer) in agents.iter().zip(cluster.ask_pods::<BTreeMap<_, _>>(&agents, "/df")) {
        match answer {
            Ok(volumes) => usage.extend(volumes),
            Err(Error::Api(ApiError::Refused(_))) => {
                let namespace = &agent.namespace;
                note(format!(
                    "Use is shown only with the Role localpool-reader of namespace {namespace}."
                ));
                break;
            }
            Err(error) => note(format!("warning: no usage from {agent}: {error}")),
        }
    }
    for row in rows {
        if let Some(&Usage { used, available }) = row.volume.as_ref().and_then(|it| usage.get(it)) {
            row.used = Some(Bytes(used));
            row.used_percent = Some(Level { used, free: available }.percent());
        }
    }
}

/// Its title, whether it is shown, and its cell in a row.
type Column = (&'static str, bool, fn(&Row) -> String);

fn render(rows: &[Row], all_namespaces: bool, wide: bool) -> String {
    let has_moves = rows.iter().any(|row| row.volume_move.is_some());
    let has_snapshots = rows.iter().any(|row| !row.snapshots.is_empty());
    let has_warnings = rows.iter().any(|row| !row.warnings.is_empty());
    let has_released = rows.iter().any(|row| row.reason == Reason::Released);
    let columns: [Column; 16] = [
        ("NAMESPACE", all_namespaces, |row| row.namespace.clone()),
        ("CLAIM", true, |row| row.claim.clone()),
        ("STATE", true, |row| coloured(&row.state, row.reason.is_fault())),
        ("REASON", true, |row| row.reason.to_string()),
        ("NODE", true, |row| or_dash(row.node.as_ref())),
        ("SIZE", true, |row| row.size.to_string()),
        ("USED", true, |row| or_dash(row.used)),
        ("USE%", true, |row| or_dash(row.used_percent.map(|percent| format!("{percent}%")))),
        ("POOL", true, |row| or_dash(row.pool.as_ref())),
        ("TYPE", wide, |row| or_dash(row.volume_type)),
        ("VOLUME", wide || has_released, |row| or_dash(row.volume.as_ref())),
        ("LOCATION", wide, |row| or_dash(row.location.as_ref())),
        ("BACKEND", wide, |row| or_dash(row.backend)),
        ("SNAPSHOTS", has_snapshots, |row| {
            let held: Bytes = row.snapshots.iter().map(|it| it.holds).sum();
            or_dash(row.snapshots.first().map(|_| format!("{} ({held})", row.snapshots.len())))
        }),
        ("WARNING", has_warnings, |row| {
            or_dash(row.warnings.first().map(|it| coloured(it.reason, true)))
        }),
        ("MOVE", has_moves, |row| or_dash(row.volume_move.as_ref().map(MoveRow::progress))),
    ];
    let shown: Vec<_> = columns.iter().filter(|(_, is_shown, _)| *is_shown).collect();
    let header: Vec<&str> = shown.iter().map(|(title, ..)| *title).collect();
    let cells = |row| shown.iter().map(|(.., cell)| cell(row)).collect();
    table(&header.join(" "), shown.len(), rows.iter().map(cells))
}
