//! Plans every move that it takes to empty a node or one of its paths.

use std::collections::BTreeSet;

use localpool_api::{Bytes, Cause, RestartPods, VolumeMoveSpec};

use super::{
    group::{split_into_moves, with_companions},
    preview::Preview,
    remains::{Remains, remains},
    snapshots::{self, SnapshotTarget},
};
use crate::{
    model::{CopyName, Key, Memo, Timestamp, World},
    rules::place::Place,
};

/// The most claims that a VolumeMove can name.
pub const CLAIM_LIMIT: usize = 32;

#[derive(Clone, Debug)]
pub struct DrainRequest {
    pub place: Place,
    /// Only the claims of this namespace are moved.
    pub namespace: Option<String>,
    pub restart_pods: RestartPods,
    pub bandwidth: Option<Bytes>,
}

#[derive(Debug, Default)]
pub struct DrainPlan {
    /// They all fit at once.
    pub moves: Vec<Preview>,
    /// The unfinished VolumeMoves that already have claims of the place.
    pub under_way: BTreeSet<Key>,
    /// The claims that cannot leave now, by the move that they would share.
    pub blocked: Vec<(Vec<Key>, Cause)>,
    /// The snapshots that leave after the claims, each with a sentence that says how.
    pub snapshots: Vec<(CopyName, String)>,
    /// What else stays, one sentence each.
    pub unmovable: Vec<String>,
}

/// `world` is left as it was. It is borrowed to note the room that each move takes from the next.
pub fn plan_drain(world: &mut World, request: &DrainRequest, now: Timestamp) -> DrainPlan {
    let Remains { claims, snapshots, others, .. } = remains(world, &request.place);
    let mut plan = DrainPlan { unmovable: others, ..DrainPlan::default() };
    let is_chosen = |key: &Key| request.namespace.as_ref().is_none_or(|it| *it == key.namespace);
    let (claims, foreign): (BTreeSet<Key>, BTreeSet<Key>) = claims.into_iter().partition(is_chosen);
    plan.unmovable.extend(
        foreign
            .iter()
            .map(|key| format!("claim {key} is in another namespace; leave out --namespace")),
    );
    for claims in split_into_moves(world, claims) {
        let together = with_companions(world, claims.iter().cloned());
        let running = together.iter().filter_map(|claim| world.unfinished_move_of(claim));
        let running: Vec<Key> = running.map(|it| it.meta.key.clone()).collect();
        let Some(first) = claims.first().filter(|_| running.is_empty()) else {
            plan.under_way.extend(running);
            continue;
        };
        match Preview::new(world, "drain", &first.namespace, spec_for(request, &claims), now) {
            Ok(preview) => {
                world.begin(&preview.promises);
                plan.moves.push(preview);
            }
            Err(obstacle) => plan.blocked.push((claims, obstacle.cause)),
        }
    }
    let promises = plan_snapshots(world, request, &snapshots, now, &mut plan);
    world.end(&promises);
    plan.moves.iter().for_each(|preview| drop(world.end(&preview.promises)));
    plan
}

/// Returns the promises of room that it has begun in `world`.
fn plan_snapshots(
    world: &mut World,
    request: &DrainRequest,
    names: &BTreeSet<CopyName>,
    now: Timestamp,
    plan: &mut DrainPlan,
) -> Vec<Memo> {
    let mut promises = Vec::new();
    for name in names {
        let Some(copy) = world.snapshot_copy(name) else { continue };
        let what = snapshots::describe(copy);
        if request.namespace.as_ref().is_some_and(|it| *it != copy.spec.volume.claim.namespace) {
            plan.unmovable.push(format!("{what} is in another namespace; leave out --namespace"));
        } else if !snapshots::awaits_move(world, copy) {
            plan.snapshots.push((
                name.clone(),
                format!("Wait for {what}, which is being taken, moved or deleted."),
            ));
        } else {
            match snapshots::choose_target(world, copy, &request.place, now) {
                Err(cause) => {
                    plan.unmovable.push(format!("{what} cannot be moved: {}", cause.message))
                }
                Ok(SnapshotTarget { name: new, node, record }) => {
                    plan.snapshots.push((
                        name.clone(),
                        format!(
                            "Copy {what} ({}) to {node}:{}, and then erase it here.",
                            record.size, record.path
                        ),
                    ));
                    let promise = [Memo::Promise(new, node, Box::new(record))];
                    world.begin(&promise);
                    promises.extend(promise);
                }
            }
        }
    }
    promises
}

/// With claims alone a move leaves the node. Claims beyond the limit come along if it does.
fn spec_for(request: &DrainRequest, claims: &[Key]) -> VolumeMoveSpec {
    VolumeMoveSpec {
        claims: claims.iter().take(CLAIM_LIMIT).map(|key| key.name.clone()).collect(),
        leave_path: request.place.path.is_some(),
        restart_pods: request.restart_pods,
        bandwidth: request.bandwidth,
        ..VolumeMoveSpec::default()
    }
}
