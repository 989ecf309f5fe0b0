//! What a node or a path still holds, and so whether it is safe to remove.

use std::collections::BTreeSet;

use localpool_api::{NodeName, PoolNodeStatus, Stray, StrayKind, WantedPath};

use super::snapshots::describe_record;
use crate::{
    model::{CopyName, Key, PoolNode, Stage, VolumeCopy, World},
    rules::{offer, place::Place},
};

#[derive(Debug, Default)]
pub struct Remains {
    /// The claims whose data is there.
    pub claims: BTreeSet<Key>,
    /// The PoolVolumes of the snapshots that are there.
    pub snapshots: BTreeSet<CopyName>,
    /// Whatever else could be lost with it, and what is not known. One sentence each.
    pub others: Vec<String>,
    /// How many volumes are in its trash. They do not keep it from being removed.
    pub trash: usize,
}

impl Remains {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.snapshots.is_empty() && self.others.is_empty()
    }
}

/// Whether the cluster knows of the place. A misspelt one holds nothing, and must not be called empty.
pub fn is_known(world: &World, place: &Place) -> bool {
    let pool_node = world.pool_node(&place.node);
    let is_listed = match &place.path {
        None => world.node(&place.node).is_some(),
        Some(path) => pool_node.is_some_and(|it| {
            it.report_on(path).is_some() || it.spec.paths.iter().any(|it| it.path == *path)
        }),
    };
    is_listed || place.copies(world).next().is_some()
}

pub fn remains(world: &World, place: &Place) -> Remains {
    let mut left = Remains::default();
    for pv in world.pvs().filter(|pv| place.has_data_of(pv)) {
        let name = &pv.name;
        match world.claim_bound_to(pv) {
            Some(claim) => drop(left.claims.insert(claim.meta.key.clone())),
            None if pv.is_deletable() => {
                left.others.push(format!("PV {name} has no claim, and is waiting to be deleted"));
            }
            None => left.others.push(format!(
                "PV {name} has no claim, and only claims are moved; `kubectl localpool restore {name}` gives it one"
            )),
        }
    }
    place.copies(world).for_each(|copy| add_copy(world, copy, &mut left));
    let snapshots = world
        .snapshot_copies_on(&place.node)
        .filter(|it| place.includes(&it.spec.node, &it.spec.volume.path));
    left.snapshots.extend(snapshots.map(|copy| copy.name.clone()));
    if let Some(pool_node) = world.pool_node(&place.node) {
        add_report(world, pool_node, place, &mut left);
    }
    left
}

/// Adds a copy that no PV accounts for.
fn add_copy(world: &World, copy: &VolumeCopy, left: &mut Remains) {
    let (volume, claim) = (copy.name.volume(), copy.claim_key());
    let is_active = world.active_copy_name(&volume) == copy.name;
    if is_active && world.pv(&volume).is_some_and(|pv| pv.ours.is_some()) {
        return;
    }
    if is_active && world.claim_of(copy).is_some() {
        left.claims.insert(claim);
    } else if copy.stage() == Stage::Filling {
        left.others.push(format!("claim {claim} is being moved here; delete its VolumeMove"));
    } else if copy.spec.outgoing.is_some() {
        left.others.push(format!(
            "the old copy of claim {claim} is not in the trash yet, since its new copy may not be Ready"
        ));
    } else {
        left.others.push(format!(
            "PoolVolume {} of claim {claim} has no PV; `kubectl localpool doctor` says what to do",
            copy.name
        ));
    }
}

/// Adds what only the node's agent can tell.
fn add_report(world: &World, pool_node: &PoolNode, place: &Place, left: &mut Remains) {
    let node = &place.node;
    let has_paths = !pool_node.spec.paths.is_empty()
        || pool_node.status.as_ref().is_some_and(|status| !status.paths.is_empty());
    let silence = match world.node(node) {
        Some(node) => offer::live_ledger(world, node).err().map(|cause| cause.message),
        None => Some("has been deleted".into()),
    };
    if let Some(why) = silence.filter(|_| has_paths) {
        left.others.push(format!("{node} {why}, so what its disks hold is not known"));
    }
    let strays = world.strays_at(pool_node).filter(|it| place.includes(node, &it.volume.path));
    for stray in strays {
        match describe_stray(world, node, stray) {
            Some(sentence) => left.others.push(sentence),
            None => left.trash += 1,
        }
    }
    let snapshots =
        world.stray_snapshots_at(pool_node).filter(|it| place.includes(node, &it.volume.path));
    left.others.extend(snapshots.map(|stray| describe_stray_snapshot(node, stray)));
    if let Some(status) = &pool_node.status {
        add_paths(pool_node, status, place, left);
    }
}

pub fn describe_stray_snapshot(node: &NodeName, stray: &Stray) -> String {
    let (what, name) = (describe_record(&stray.name, &stray.volume), &stray.name);
    format!(
        "{what} on {node} has no VolumeSnapshot, and is not moved without one; run `kubectl \
         localpool restore {name}` to give it one, or `kubectl localpool purge {name}` to erase it \
         for good"
    )
}

/// `None` for trash that nobody needs.
pub(super) fn describe_stray(world: &World, node: &NodeName, stray: &Stray) -> Option<String> {
    let (name, claim) = (&stray.name, Key::of_claim(&stray.volume.claim));
    let here = format!("{node}:{}", stray.volume.location());
    let active = world.active_copy(&CopyName::from(name.as_str()).volume());
    match (stray.kind, stray.superseded_by.is_some()) {
        (StrayKind::Trash, true) if active.is_some_and(|it| !world.is_intact(it)) => Some(format!(
            "{name} in the trash may be the only copy of claim {claim}, whose new copy is not intact"
        )),
        (StrayKind::Trash, true) if active.is_none() && !is_successor_deleted(world, stray) => {
            Some(format!(
                "{name} in the trash may be the only copy of claim {claim}, whose new copy is lost \
                 or has no PV; restore it with `kubectl localpool restore {name} --from \
                 {node}:{}`, or purge it, which erases it for good",
                stray.volume.path
            ))
        }
        (StrayKind::Trash, _) => None,
        (_, true) => Some(format!(
            "{here} held claim {claim} until it was moved; `kubectl localpool doctor` says what to do with it"
        )),
        (_, false) => Some(format!(
            "{here} has no claim, and only claims are moved; run `kubectl localpool restore \
             {name}` to give it one, or `kubectl localpool purge {name}` to erase it for good"
        )),
    }
}

/// Whether the disk that a move has filled is there, and has no orphan of the volume. Its copy can
/// then only have gone with its claim.
fn is_successor_deleted(world: &World, stray: &Stray) -> bool {
    let volume = CopyName::from(stray.name.as_str()).volume();
    let of_volume = || {
        world
            .strays()
            .map(|it| it.1)
            .filter(|it| CopyName::from(it.name.as_str()).volume() == volume)
    };
    // After several moves, the last one's target is what counts.
    let last = of_volume()
        .flat_map(|it| &it.superseded_by)
        .max_by_key(|it| CopyName::from(it.name.as_str()).epoch());
    last.is_some_and(|last| {
        let found = world.pool_node(&last.node).and_then(|it| it.report_on(&last.path));
        world.is_node_ready(&last.node)
            && found.is_some_and(|it| it.fault.is_none() && it.disk.as_ref() == Some(&last.disk))
            && of_volume().all(|it| it.kind != StrayKind::Orphan)
    })
}

fn add_paths(pool_node: &PoolNode, status: &PoolNodeStatus, place: &Place, left: &mut Remains) {
    let node = &place.node;
    if !status.unlisted_orphans.is_empty() {
        left.others.push(format!(
            "{node} has more orphans than it can list at a time; restore some of those that \
             `kubectl localpool status` shows, or purge them, which erases them for good"
        ));
    }
    let wanted = pool_node.spec.paths.iter().filter(|it| place.includes(node, &it.path));
    let unreported = wanted.map(|it| &it.path).filter(|path| status.path(path).is_none());
    for path in unreported.collect::<BTreeSet<_>>() {
        left.others.push(format!("the agent on {node} has not reported on {path}"));
    }
    for found in status.paths.iter().filter(|it| place.includes(node, &it.path)) {
        let path = &found.path;
        left.others.extend(
            found
                .fault
                .iter()
                .map(|fault| format!("what {node}:{path} holds is not known: {}", fault.message)),
        );
        left.others.extend(found.unreadable.iter().map(|it| format!("{node}:{path}: {it}")));
        left.others.extend(found.unrecorded.iter().map(|directory| {
            format!("{node}:{path}/{directory} has no record, so localpool does not move it")
        }));
    }
}

/// The place's paths that still take new volumes. A cordoned node gets no new pods, and so none.
pub fn open_paths<'a>(world: &'a World, place: &Place) -> Vec<&'a WantedPath> {
    if place.path.is_none() && world.node(&place.node).is_some_and(|node| node.cordoned) {
        return Vec::new();
    }
    let paths = world.pool_node(&place.node).into_iter().flat_map(|it| &it.spec.paths);
    paths.filter(|it| !it.cordon && place.includes(&place.node, &it.path)).collect()
}

/// The node's other paths that are on the same filesystem as the place's path.
pub fn paths_on_same_disk<'a>(world: &'a World, place: &Place) -> Vec<&'a str> {
    let status = world.pool_node(&place.node).and_then(|it| it.status.as_ref());
    let own = status.zip(place.path.as_ref()).and_then(|(status, path)| status.path(path));
    let Some(own) = own.filter(|own| own.filesystem.is_some()) else { return Vec::new() };
    let others = status.into_iter().flat_map(|status| &status.paths);
    let sharing = others.filter(|it| it.path != own.path && it.filesystem == own.filesystem);
    sharing.map(|it| it.path.as_str()).collect()
}
