//! The phase Waiting: says what is in each VolumeMove's way, and begins the oldest that can.

use localpool_api::{Cause, MovePhase, PoolMoveSpec, Reason, RestartPods};

use super::{
    pv,
    status::{self, Report},
};
use crate::{
    effect::{Check, Effect, Plan, objects},
    model::{Clock, CopyName, Key, Kind, Move, Owner, Target, World},
    procedure::rebind::pod_dry_run,
    rules::moves::{
        evacuation::is_still_wanted,
        group::{pods_of, with_companions},
        obstacle::Obstacle,
        pods,
        proposal::{Proposal, propose},
        rollback,
        turn::check_turn,
    },
};

pub(crate) fn plan_queue(world: &World, clock: &Clock, plan: &mut Plan) {
    let finished = world.volume_moves().filter(|it| it.phase().is_final());
    finished.for_each(|volume_move| status::observe_finished(volume_move, plan));

    let has_record = |it: &Move| {
        let record = Target::named(Kind::PoolMove, Key::global(it.pool_move_name()));
        world.pool_move(&record.key.name).is_some() || world.decoding_error(&record).is_some()
    };
    let mut waiting: Vec<&Move> = (world.unfinished_moves())
        .filter(|it| !it.meta.terminating && !has_record(it) && is_still_wanted(world, it))
        .collect();
    waiting.sort_by_key(|it| it.created);
    for volume_move in waiting {
        let (phase, cause) = match begin(world, volume_move, clock, plan) {
            // The others are planned once the cache shows this one's room and turn as taken.
            Ok(Begun::Yes) => return,
            Ok(Begun::NothingToDo) => {
                let message = "nothing was moved, since the claims are already as asked";
                (MovePhase::Done, Cause::new(Reason::Moved, message))
            }
            Err(Obstacle { cause, is_final: true }) => (MovePhase::Failed, cause),
            Err(Obstacle { cause, .. }) => (MovePhase::Waiting, cause),
        };
        status::show(world, volume_move, Report { phase, cause }, clock.now, plan);
    }
}

enum Begun {
    Yes,
    NothingToDo,
}

fn begin(
    world: &World,
    volume_move: &Move,
    clock: &Clock,
    plan: &mut Plan,
) -> Result<Begun, Obstacle> {
    let (key, spec, name) =
        (&volume_move.meta.key, &volume_move.spec, volume_move.pool_move_name());
    // A refusal to create a pod again stands in the way until it has been asked about once more.
    let claims = with_companions(world, volume_move.claim_keys());
    for pod in pods_of(world, claims).into_iter().filter(|pod| pod.owner == Owner::None) {
        plan.retry_if_denied(world, &pod_dry_run(pod), clock);
    }
    rollback::check_is_meant(world, volume_move)?;
    let proposal = propose(world, &key.namespace, spec, clock.now)?;
    if proposal.volumes.is_empty() {
        return Ok(Begun::NothingToDo);
    }
    let dry_runs = dry_runs(world, &name, volume_move, &proposal);
    pv::check_not_refused(world, &dry_runs, clock, plan)?;
    check_turn(world, &proposal)?;

    // The cache may not show yet that this move has just finished.
    plan.confirm(Check::Present(volume_move.meta.unchanged()));
    plan.effects.extend(dry_runs);
    let record = PoolMoveSpec {
        claim_namespace: key.namespace.clone(),
        volume_move: key.name.clone(),
        restart_pods: spec.restart_pods,
        workloads: pods::workloads(&proposal.pods).into_iter().collect(),
        volumes: proposal.volumes,
        ..PoolMoveSpec::default()
    };
    plan.push(Effect::create(Kind::PoolMove, &objects::pool_move(&name, record)));
    Ok(Begun::Yes)
}

fn dry_runs(world: &World, name: &str, volume_move: &Move, proposal: &Proposal) -> Vec<Effect> {
    let pvs = proposal.volumes.iter().filter_map(|volume| {
        let pv = world.pv(&CopyName::from(volume.source.name.as_str()).volume())?;
        Some(Effect::DryRun(pv.meta.target(), pv::to_target(name, volume)))
    });
    let may_recreate = volume_move.spec.restart_pods == RestartPods::Any;
    let bare = pods::in_the_way(&proposal.pods).into_iter().filter(|pod| pod.owner == Owner::None);
    pvs.chain(bare.filter(|_| may_recreate).map(pod_dry_run)).collect()
}
