//! `status`: pools by node and path, moves, snapshots, and the data that has no PV.

use std::collections::BTreeSet;

use localpool_api::{Backend, Bytes, NodeName};
use localpool_plan::{
    model::{Node, Pool, World, origin},
    rules::{moves::evacuation::is_evacuated, offer},
};
use serde::Serialize;

use super::{
    moves::{self, MoveRow},
    snapshots::{self, SnapshotRow},
    strays::{self, StrayRow},
    version::Versions,
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    output::{View, coloured, or_dash, table},
};

const LEGEND: &str =
    "USAGE: # is written (USED), = is promised to volumes but not written yet, . is free.
ALLOCATED counts each volume's full size. FREE is what new volumes can still get.
An Image takes its full size at once, so it counts as written.
";

#[derive(Serialize)]
struct Status {
    versions: Versions,
    pools: Vec<PoolRow>,
    moves: Vec<MoveRow>,
    snapshots: Vec<SnapshotRow>,
    strays: Vec<StrayRow>,
    unrecorded: Vec<UnrecordedRow>,
}

#[derive(Serialize)]
struct PoolRow {
    name: String,
    backend: Backend,
    ready: bool,
    problems: Vec<String>,
    /// What is left to convert, if its backend has changed.
    conversion: Option<String>,
    paths: Vec<PathRow>,
}

#[derive(Serialize)]
struct PathRow {
    node: NodeName,
    path: String,
    allocated: Bytes,
    free: Bytes,
    used: Bytes,
    volumes: usize,
    /// Why it takes no new volumes.
    closed: Option<String>,
    config: Option<String>,
    disk: Option<String>,
}

#[derive(Serialize)]
struct UnrecordedRow {
    node: String,
    path: String,
    directory: String,
}

pub fn status(cluster: &Cluster, only: Option<&str>, view: View) -> Result {
    let world = cluster.read_world()?;
    if let Some(name) = only.filter(|name| world.pool(name).is_none()) {
        return Err(Error::NotFound(format!("pool {name}")));
    }
    let wanted = |pool: &str| only.is_none_or(|name| name == pool);
    let pools = world.pools().filter(|pool| wanted(pool.meta.name()));
    let strays = world.strays().filter(|(_, stray)| {
        wanted(&stray.volume.pool) && cluster.includes(&stray.volume.claim.namespace)
    });
    let strays = strays.map(|(pool_node, stray)| StrayRow::new(pool_node, stray));
    let is_shown = |row: &MoveRow| {
        let mut copies =
            row.claim_keys().filter_map(|key| world.active_copy(&world.claim(&key)?.volume_name()));
        cluster.includes(&row.namespace)
            && (only.is_none() || copies.any(|copy| wanted(&copy.spec.volume.pool)))
    };
    let status = Status {
        versions: Versions::read(cluster)?,
        pools: pools.map(|pool| pool_row(&world, pool)).collect(),
        moves: moves::unfinished(&world).into_iter().filter(is_shown).collect(),
        snapshots: (snapshots::rows(&world).into_iter())
            .filter(|row| wanted(&row.pool) && cluster.includes(&row.namespace))
            .collect(),
        strays: strays.collect(),
        unrecorded: unrecorded_rows(cluster, &world, wanted),
    };
    view.show(&status, |status| render(status, view.is_wide()))
}

fn unrecorded_rows(
    cluster: &Cluster,
    world: &World,
    wanted: impl Fn(&str) -> bool,
) -> Vec<UnrecordedRow> {
    let mut rows = Vec::new();
    for pool_node in world.pool_nodes() {
        let paths = pool_node.status.iter().flat_map(|status| &status.paths);
        for found in paths.filter(|found| found.pools.iter().any(|share| wanted(&share.pool))) {
            for directory in &found.unrecorded {
                let claim = origin(directory).and_then(|origin| origin.claim);
                if cluster.includes(claim.map_or("", |(namespace, _)| namespace)) {
                    let (node, path) = (pool_node.meta.name().into(), found.path.clone());
                    rows.push(UnrecordedRow { node, path, directory: directory.clone() });
                }
            }
        }
    }
    rows
}

fn pool_row(world: &World, pool: &Pool) -> PoolRow {
    let name = pool.meta.name();
    let holding = pool.status.iter().flat_map(|s| &s.conditions).filter(|c| c.status == "True");
    let (ready, problems): (Vec<_>, Vec<_>) = holding.partition(|c| c.type_ == "Ready");
    PoolRow {
        name: name.into(),
        backend: pool.spec.backend,
        ready: !ready.is_empty(),
        problems: problems.iter().map(|c| format!("{}: {}", c.type_, c.message)).collect(),
        conversion: moves::to_convert(pool),
        paths: world.nodes_of(name).flat_map(|node| path_rows(world, name, node)).collect(),
    }
}

fn path_rows(world: &World, pool: &str, node: &Node) -> Vec<PathRow> {
    let Some(pool_node) = world.pool_node(&node.name) else { return Vec::new() };
    let ledger = offer::live_ledger(world, node);
    let copies: Vec<_> = world
        .copies_on(&node.name)
        .chain(world.snapshot_copies_on(&node.name))
        .filter(|v| v.spec.volume.pool == pool)
        .collect();
    let configured = || pool_node.spec.paths.iter().filter(|wanted| wanted.pool == pool);
    let paths: BTreeSet<&String> =
        configured().map(|w| &w.path).chain(copies.iter().map(|v| &v.spec.volume.path)).collect();
    let row = |path: &String| {
        let wanted = configured().find(|wanted| wanted.path == *path);
        let found = pool_node.report_on(path);
        let here = || copies.iter().filter(|copy| copy.spec.volume.path == *path);
        // A snapshot or a move's other copy takes room here, and is no volume.
        let snapshots = here().filter(|it| it.is_snapshot()).count();
        let volumes = here()
            .filter(|it| !it.is_snapshot() && world.active_copy_name(&it.name.volume()) == it.name)
            .count();
        let closed = match (&ledger, wanted) {
            (Err(cause), _) => Some(format!("the node {}", cause.message)),
            (_, None) => Some("in no config".into()),
            (_, Some(wanted)) if is_evacuated(world, wanted) => Some(match volumes + snapshots {
                0 => "evacuated".into(),
                left => format!("evacuating, {left} left"),
            }),
            (_, Some(wanted)) if wanted.cordon => Some("cordoned".into()),
            (Ok(ledger), _) if !ledger.has_slots(1) => Some("no slot left".into()),
            (Ok(ledger), Some(wanted)) => ledger.check(wanted).err().map(|cause| cause.message),
        };
        let shares = found.iter().flat_map(|found| &found.pools);
        PathRow {
            node: node.name.clone(),
            path: path.clone(),
            allocated: here().map(|copy| copy.promised()).sum(),
            free: ledger.as_ref().map_or(Bytes::ZERO, |ledger| ledger.room(pool, path)),
            used: shares.filter(|share| share.pool == pool).map(|share| share.used).sum(),
            volumes,
            closed,
            config: wanted.map(|wanted| wanted.config.clone()),
            disk: found.and_then(|found| found.disk.clone()),
        }
    };
    paths.into_iter().map(row).collect()
}

/// `#` is written, `=` is promised, `.` is free.
fn bar(row: &PathRow) -> String {
    const WIDTH: u64 = 20;
    let total = (row.allocated + row.free).0.max(1);
    let cells = |bytes: Bytes| (u128::from(bytes.0) * u128::from(WIDTH)).div_ceil(total.into());
    let cell = |index: u64| match u128::from(index) {
        index if index < cells(row.used) => '#',
        index if index < cells(row.allocated) => '=',
        _ => '.',
    };
    format!("[{}]", (0..WIDTH).map(cell).collect::<String>())
}

fn render(status: &Status, wide: bool) -> String {
    let mut sections = vec![format!("{}\n", status.versions)];
    for pool in &status.pools {
        let ready = coloured(if pool.ready { "Ready" } else { "not Ready" }, !pool.ready);
        let problems: String =
            pool.problems.iter().chain(&pool.conversion).map(|line| format!("{line}\n")).collect();
        let rows = pool.paths.iter().map(|row| {
            let sizes = [row.used, row.allocated, row.free].map(|bytes| bytes.to_string());
            let state = row.closed.as_ref().map_or("open".into(), |why| coloured(why, true));
            let rest = [
                row.volumes.to_string(),
                state,
                or_dash(row.config.as_ref()),
                or_dash(row.disk.as_ref()),
            ];
            [row.node.to_string(), row.path.clone(), bar(row)]
                .into_iter()
                .chain(sizes)
                .chain(rest)
                .collect()
        });
        let header = "NODE PATH USAGE USED ALLOCATED FREE VOLUMES STATE CONFIG DISK";
        let paths = table(header, if wide { 10 } else { 8 }, rows);
        sections.push(format!("Pool {} ({}): {ready}\n{problems}{paths}", pool.name, pool.backend));
    }
    if status.pools.is_empty() {
        sections.push("No pools. Apply a LocalStoragePool and a NodePathConfig.\n".into());
    } else {
        sections.push(LEGEND.into());
    }
    if !status.moves.is_empty() {
        sections.push(format!("Moves:\n{}", moves::render(&status.moves)));
    }
    sections.extend(snapshots::render(&status.snapshots, wide));
    sections.extend(strays::render(&status.strays, wide));
    if !status.unrecorded.is_empty() {
        let rows = (status.unrecorded.iter())
            .map(|row| vec![row.node.clone(), row.path.clone(), row.directory.clone()]);
        let unrecorded = table("NODE PATH DIRECTORY", 3, rows);
        sections
            .push(format!("Data without a record, which localpool leaves alone:\n{unrecorded}"));
    }
    sections.join("\n")
}
