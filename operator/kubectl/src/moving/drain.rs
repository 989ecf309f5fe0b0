//! `drain`: moves every claim and snapshot off a node or a path, and says whether that is safe to remove.

use std::{collections::BTreeSet, time::Duration};

use localpool_plan::{
    model::{Key, Timestamp, World},
    rules::moves::{
        drain::{DrainPlan, DrainRequest, plan_drain},
        remains::{is_known, open_paths, paths_on_same_disk, remains},
    },
};

use super::{
    describe,
    follow::follow,
    request::{self, Resumption},
    snapshots,
};
use crate::{
    cli::{Drain, Place},
    cluster::Cluster,
    error::{Error, Result},
    foreign_pvs::ForeignPvs,
    output::{note, say},
};

/// The kinds are read one after another, so one look can catch the last move's end halfway.
const SECOND_LOOK: Duration = Duration::from_secs(2);

pub fn drain(cluster: &Cluster, Drain { place, pace, consent }: &Drain) -> Result {
    let namespace = cluster.chosen_namespace.clone();
    let mut world = cluster.read_world_for_moves(namespace.as_deref())?;
    if !is_known(&world, place) {
        return Err(Error::NotFound(match &place.path {
            Some(path) => format!("path {path} on {}", place.node),
            None => format!("node {place}"),
        }));
    }
    let request = DrainRequest {
        place: place.clone(),
        namespace,
        restart_pods: pace.restart_pods.unwrap_or_default(),
        bandwidth: pace.bandwidth,
    };
    let plan = plan_drain(&mut world, &request, Timestamp::now());
    let running = plan.under_way.iter().filter_map(|key| world.volume_move(key));
    let running: Vec<_> = running.map(|it| Resumption::new(it, pace.bandwidth)).collect();
    let mut staying = what_stays(&plan);
    staying.extend(ForeignPvs::read(cluster, &world)?.describe_those_on(place));

    running.iter().try_for_each(|it| say(it.describe()))?;
    plan.moves.iter().try_for_each(|preview| say(describe::plan(preview)))?;
    plan.snapshots.iter().try_for_each(|(_, how)| say(how))?;
    if plan.moves.is_empty() && running.is_empty() && plan.snapshots.is_empty() {
        return conclude(&world, place, &staying);
    }
    staying.iter().try_for_each(|why| say(format!("Cannot be moved: {why}")))?;
    how_to_close(&world, place).iter().for_each(|advice| note(format!("warning: {advice}")));
    let changes = !plan.moves.is_empty()
        || !plan.snapshots.is_empty()
        || running.iter().any(Resumption::changes_something);
    if !consent.confirm(changes)? {
        return match staying.len() {
            0 => Ok(()),
            count => {
                Err(Error::Refused(format!("{place} would not be empty: {count} cannot be moved")))
            }
        };
    }

    running.iter().try_for_each(|it| it.apply(cluster))?;
    let mut moves = Vec::from_iter(plan.under_way.iter().cloned());
    for preview in &plan.moves {
        match request::create(cluster, preview) {
            Ok(()) => moves.push(preview.key.clone()),
            Err(error @ Error::NotAMover(_)) if moves.is_empty() => return Err(error),
            Err(error) => note(format!("{}: {error}", preview.key)),
        }
    }
    if !moves.is_empty() {
        say("Ctrl-C leaves the moves running; run this command again to follow them. To cancel \
            one: kubectl delete volumemove -n NAMESPACE NAME")?;
        follow(cluster, &moves)?;
    }
    for (name, _) in &plan.snapshots {
        snapshots::move_away(cluster, name, place, pace.bandwidth)
            .unwrap_or_else(|error| note(format!("{name}: {error}")));
    }

    let mut world = cluster.read_world()?;
    if !remains(&world, place).is_empty() {
        std::thread::sleep(SECOND_LOOK);
        world = cluster.read_world()?;
    }
    // Planning again gives the reason for each claim that is still there.
    let plan = plan_drain(&mut world, &request, Timestamp::now());
    let mut left = what_stays(&plan);
    let blocked: BTreeSet<&Key> = plan.blocked.iter().flat_map(|(claims, _)| claims).collect();
    let movable = remains(&world, place).claims.into_iter();
    let movable = movable.filter(|it| !blocked.contains(it) && cluster.includes(&it.namespace));
    left.extend(movable.map(|claim| format!("claim {claim} is still there; run drain again")));
    left.extend(
        plan.snapshots.iter().map(|(name, _)| format!("{name} is still there; run drain again")),
    );
    left.extend(ForeignPvs::read(cluster, &world)?.describe_those_on(place));
    conclude(&world, place, &left)
}

fn what_stays(plan: &DrainPlan) -> Vec<String> {
    let blocked = plan.blocked.iter().map(|(claims, cause)| {
        let claims: Vec<String> = claims.iter().map(|key| format!("claim {key}")).collect();
        format!("{}: {}", claims.join(", "), describe::obstacle(cause))
    });
    blocked.chain(plan.unmovable.iter().cloned()).collect()
}

/// How to keep new volumes away, if they can still land on the place.
fn how_to_close(world: &World, place: &Place) -> Option<String> {
    let open = open_paths(world, place);
    let paths: BTreeSet<String> =
        open.iter().map(|it| format!("{} of pool {}", it.path, it.pool)).collect();
    let node = &place.node;
    let of_node = place.path.is_none().then(|| format!("run `kubectl cordon {node}`, or "));
    (!paths.is_empty()).then(|| {
        format!(
            "new volumes can still land on {place}; to stop that, {}set `cordon: true` on {} in a NodePathConfig with `nodeName: {node}`",
            of_node.unwrap_or_default(),
            Vec::from_iter(paths).join(" and ")
        )
    })
}

/// Says whether the place is safe to remove. Fails if anything is `left`.
fn conclude(world: &World, place: &Place, left: &[String]) -> Result {
    if !left.is_empty() {
        left.iter().try_for_each(|why| say(format!("Still there: {why}")))?;
        return Err(Error::Refused(format!("{place} is not empty, and NOT safe to remove")));
    }
    match remains(world, place).trash {
        0 => {}
        count => {
            say(format!("Only its trash would be lost with it. Volumes in the trash: {count}."))?
        }
    }
    let sharing = paths_on_same_disk(world, place);
    let advice = how_to_close(world, place);
    advice.iter().for_each(|advice| note(format!("warning: {advice}")));
    say(match (sharing.is_empty(), advice) {
        (false, _) => format!(
            "{place} is empty. Its disk also has {}, and is NOT safe to remove until each of those is empty too.",
            sharing.join(", ")
        ),
        (true, Some(_)) => format!(
            "{place} is empty now. It is safe to remove once it takes no new volumes and drain finds it empty again."
        ),
        (true, None) => format!("{place} is empty, and safe to remove."),
    })
}
