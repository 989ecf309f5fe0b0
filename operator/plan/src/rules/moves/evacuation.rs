//! What is left on the paths that have `evacuate`.

use std::collections::BTreeSet;

use localpool_api::{Cause, MovePhase, NodeName, PathStatus, Reason, VolumeRecord, WantedPath};

use super::{
    remains::{describe_stray, describe_stray_snapshot},
    snapshots,
};
use crate::{
    model::{
        Claim, Config, CopyName, Key, Move, Purpose, Stage, Timestamp, VolumeCopy, VolumeName,
        World, normal_path,
    },
    rules::{configs::config_matches, offer, place::Place},
};

/// Whether the config has the path, with `evacuate`.
fn evacuates(config: &Config, path: &str) -> bool {
    config.spec.paths.iter().any(|it| it.evacuate && normal_path(&it.path) == path)
}

/// Whether the config that a node's path comes from has `evacuate` on it.
pub fn is_evacuated(world: &World, wanted: &WantedPath) -> bool {
    world.config(&wanted.config).is_some_and(|config| evacuates(config, &wanted.path))
}

/// Whether the copy's path is evacuated for its pool.
pub(crate) fn is_on_evacuated_path(world: &World, copy: &VolumeCopy) -> bool {
    let record = &copy.spec.volume;
    let mut paths = world.pool_node(&copy.spec.node).into_iter().flat_map(|it| &it.spec.paths);
    // Until the PoolNode has the path cordoned, a volume could be moved right back to it.
    let wanted = paths.find(|it| it.cordon && it.path == record.path && it.pool == record.pool);
    wanted.is_some_and(|wanted| is_evacuated(world, wanted))
}

/// Whether the claim's data is on a path that has `evacuate`.
pub fn must_leave(world: &World, claim: &Claim) -> bool {
    let copy = claim.volume.as_ref().and_then(|volume| world.active_copy(volume));
    copy.is_some_and(|copy| {
        copy.spec.volume.claim.uid == claim.meta.uid
            && !claim.meta.terminating
            && is_on_evacuated_path(world, copy)
    })
}

/// Whether the reason for which localpool has created a move still holds.
pub fn is_still_wanted(world: &World, volume_move: &Move) -> bool {
    let mut claims =
        volume_move.spec.claims.iter().map(|name| world.claim(&volume_move.meta.key.sibling(name)));
    match volume_move.purpose {
        None => true,
        Some(Purpose::Evacuate) => claims.all(|it| it.is_some_and(|it| must_leave(world, it))),
        Some(Purpose::Stranded) => claims.all(|it| it.is_some_and(|it| awaits_rescue(world, it))),
    }
}

/// Whether the claim has pods that all lack a node, while its own is neither cordoned nor NotReady.
pub fn awaits_rescue(world: &World, claim: &Claim) -> bool {
    let pods = world.pods_of(claim);
    let node = world.active_copy(&claim.volume_name()).and_then(|copy| world.node(&copy.spec.node));
    node.is_some_and(|node| !node.cordoned && node.not_ready_since.is_none())
        && !pods.is_empty()
        && pods.iter().all(|pod| pod.node.is_none())
}

/// What a config's evacuated paths still hold.
#[derive(Debug, Default)]
pub struct Remainder {
    /// `None` while it is not known whether there are any.
    pub volumes: Option<u32>,
    /// One for each volume that will not leave without a person.
    pub problems: Vec<Cause>,
}

/// `None` if the config has no path with `evacuate`. Trash counts only if it may be a volume's last copy.
pub fn remainder(world: &World, config: &Config) -> Option<Remainder> {
    if config.spec.paths.iter().all(|path| !path.evacuate) {
        return None;
    }
    let is_here = |node: &NodeName, record: &VolumeRecord| {
        record.pool == config.spec.pool
            && evacuates(config, &record.path)
            && world.node(node).is_some_and(|it| config_matches(config, it))
    };
    let (mut volumes, mut problems) = (BTreeSet::<VolumeName>::new(), Vec::new());
    for copy in world.copies().filter(|copy| is_here(&copy.spec.node, &copy.spec.volume)) {
        volumes.insert(copy.name.volume());
        problems.extend(why_it_stays(world, copy));
    }
    for (pool_node, stray) in world.strays() {
        let node = NodeName::from(pool_node.meta.name());
        if is_here(&node, &stray.volume)
            && let Some(problem) = describe_stray(world, &node, stray)
        {
            volumes.insert(CopyName::from(stray.name.as_str()).volume());
            problems.push(problem);
        }
    }
    for copy in world.snapshot_copies().filter(|it| is_here(&it.spec.node, &it.spec.volume)) {
        volumes.insert(copy.name.volume());
        problems.extend(why_snapshot_stays(world, copy));
    }
    for (pool_node, stray) in world.stray_snapshots() {
        let node = NodeName::from(pool_node.meta.name());
        if is_here(&node, &stray.volume) {
            volumes.insert(CopyName::from(stray.name.as_str()).volume());
            problems.push(describe_stray_snapshot(&node, stray));
        }
    }
    let reports = reports(world, config);
    let unread = Vec::from_iter(reports.iter().filter_map(unread_data));
    // People delete the node when the count is zero, so that is given only where it is certain.
    let is_certain = unread.is_empty()
        && world.pool(&config.spec.pool).is_some()
        && !reports.is_empty()
        && reports.iter().all(|(_, found)| found.is_some_and(|it| it.fault.is_none()));
    let volumes = u32::try_from(volumes.len()).ok().filter(|count| *count > 0 || is_certain);
    let problems = problems.into_iter().chain(unread);
    Some(Remainder {
        volumes,
        problems: problems.map(|it| Cause::new(Reason::NotEvacuated, it)).collect(),
    })
}

/// A node, with what a live agent says of one of its paths.
type Report<'a> = (&'a NodeName, Option<&'a PathStatus>);

/// One for each evacuated path on each of the config's nodes.
fn reports<'a>(world: &'a World, config: &'a Config) -> Vec<Report<'a>> {
    let nodes = world.nodes().filter(|node| config_matches(config, node));
    let reports = nodes.flat_map(|node| {
        let pool_node =
            world.pool_node(&node.name).filter(|_| offer::live_ledger(world, node).is_ok());
        let evacuated = config.spec.paths.iter().filter(|path| path.evacuate);
        evacuated.map(move |it| {
            (&node.name, pool_node.and_then(|of| of.report_on(normal_path(&it.path))))
        })
    });
    reports.collect()
}

fn unread_data(&(node, found): &Report<'_>) -> Option<String> {
    let PathStatus { path, unreadable, unrecorded, .. } = found?;
    let first = unreadable.first().or(unrecorded.first())?;
    Some(format!("{node}:{path} has data without a readable record, which is not moved: {first}"))
}

fn why_it_stays(world: &World, copy: &VolumeCopy) -> Option<String> {
    let (key, volume) = (copy.claim_key(), copy.name.volume());
    if !copy.stage().is_in_service() && copy.stage() != Stage::Adopted {
        return None;
    }
    if world.active_copy_name(&volume) != copy.name {
        return None;
    }
    if world.claim_of(copy).is_none() {
        return Some(format!(
            "PV {volume} has no claim, and only claims are moved; `kubectl localpool restore {volume}` gives it one"
        ));
    }
    if !is_on_evacuated_path(world, copy) {
        return overridden_by(world, copy).map(|other| {
            format!(
                "claim {key} stays, since NodePathConfig {other} also lists its path, and does not \
                 set evacuate"
            )
        });
    }
    let volume_move = world.unfinished_move_of(&key).or_else(|| failed_evacuation(world, &key))?;
    let (name, message) = (volume_move.meta.name(), &volume_move.status.message);
    match volume_move.phase() {
        MovePhase::Failed => {
            Some(format!("claim {key} stays: {message}; delete VolumeMove {name} to try again"))
        }
        _ if volume_move.status.reason?.is_fault() => Some(format!("claim {key} waits: {message}")),
        _ => None,
    }
}

fn why_snapshot_stays(world: &World, copy: &VolumeCopy) -> Option<String> {
    let here = Place { node: copy.spec.node.clone(), path: Some(copy.spec.volume.path.clone()) };
    let cause = match snapshots::awaits_move(world, copy) {
        // The time only names the new copy.
        true => snapshots::choose_target(world, copy, &here, Timestamp::UNIX_EPOCH).err(),
        false => snapshots::obstacle(world, copy),
    };
    cause
        .filter(|it| it.reason.is_fault())
        .map(|it| format!("{} waits: {}", snapshots::describe(copy), it.message))
}

/// The config whose settings hold for the copy's path, if it does not evacuate that.
fn overridden_by<'a>(world: &'a World, copy: &VolumeCopy) -> Option<&'a str> {
    let record = &copy.spec.volume;
    let mut paths = world.pool_node(&copy.spec.node)?.spec.paths.iter();
    let config =
        world.config(&paths.find(|it| it.path == record.path && it.pool == record.pool)?.config)?;
    (!evacuates(config, &record.path)).then(|| config.meta.name())
}

/// An evacuation of the claim that has failed. It is not tried again while it exists.
pub fn failed_evacuation<'a>(world: &'a World, claim: &Key) -> Option<&'a Move> {
    world.volume_moves().find(|it| {
        it.purpose == Some(Purpose::Evacuate)
            && it.phase() == MovePhase::Failed
            && it.meta.key.namespace == claim.namespace
            && it.spec.claims.contains(&claim.name)
    })
}
