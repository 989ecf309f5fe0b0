//! Seeded histories of use, mistakes, faults and repairs.
//!
//! `LOCALPOOL_HISTORIES=1000000` runs more of them, and `LOCALPOOL_SEED=N` replays one, printing
//! every write. With both, the histories begin at that seed. `LOCALPOOL_TRACE=1` prints every write of
//! a scripted test too.

use std::{collections::BTreeSet, iter, panic::catch_unwind, sync::Mutex, thread, time::Duration};

use localpool_api::Reason;
use localpool_plan::{
    model::{Kind, Stage},
    rules::invariants::breach::Holds,
};
use serde_json::json;

use crate::model::{
    AROUND_ETCD_RESTORE, AROUND_MOVES, AROUND_SNAPSHOTS, Action, COPYING, Cluster, DEPLOYMENTS,
    HARDWARE_FAULTS, MISTAKES, MISTAKES_WITH_MOVES, MOVES, Milestone, ORDINARY_USE, Sender,
    UNATTENDED, Verb,
};

const HISTORIES: u64 = 3000;
/// Each has found a fault that the first 3,000 miss. A change to the model may give a seed another
/// history, so most of those faults have a story of their own too.
const RARE_SEEDS: [u64; 11] = [
    188_479, 193_061, 220_167, 251_888, 301_341, 384_853, 407_785, 518_772, 588_141, 598_381,
    607_487,
];
const ACTIONS_PER_HISTORY: usize = 10;

fn history(seed: u64, verbose: bool) -> BTreeSet<Milestone> {
    if seed % 16 == 15 {
        return history_with_etcd_restore(seed, verbose);
    }
    let pool = if seed.is_multiple_of(3) {
        json!({"backend": "Image", "fsType": "ext4", "resize": {"restartPods": "Any"}})
    } else {
        json!({})
    };
    let mut cluster = Cluster::new(seed, pool);
    cluster.api.verbose |= verbose;

    cluster.nodes[0].volumes_fill_up = seed.is_multiple_of(5);
    // Each history draws from only some of the actions, so that it repeats those and goes deeper.
    let (has_mistakes, has_hardware_faults) = (cluster.rng.bool(), cluster.rng.bool());
    let (has_moves, has_snapshots) = (seed % 2 == 1, seed % 8 >= 5);
    let mut actions: Vec<Action> = [DEPLOYMENTS.as_slice(), &ORDINARY_USE].concat();
    actions.extend(AROUND_MOVES.iter().filter(|_| has_moves));
    actions.extend(MISTAKES_WITH_MOVES.iter().filter(|_| has_moves && has_mistakes));
    actions.extend(AROUND_SNAPSHOTS.iter().filter(|_| has_snapshots));
    actions.extend(MISTAKES.iter().filter(|_| has_mistakes));
    actions.extend(HARDWARE_FAULTS.iter().filter(|_| has_hardware_faults));
    actions.retain(|_| cluster.rng.bool());
    actions.extend(cluster.rng.choice(DEPLOYMENTS));

    let is_unattended = seed % 7 < 2;
    if is_unattended {
        cluster.set_auto_growth(json!({"limit": "5Gi"}));
        cluster.release_after_a_while();
        cluster.run_stateful_set(3);
        cluster.rests_within(Duration::ZERO);
    }
    if has_moves || has_snapshots {
        cluster.rng.choice(DEPLOYMENTS).unwrap()(&mut cluster);
        cluster.rests_within(Duration::ZERO);
    }

    for _ in 0..ACTIONS_PER_HISTORY {
        let is_idle = cluster.api.truth.pool_moves().next().is_none();
        if has_moves && is_idle && cluster.rng.bool() {
            cluster.rng.choice(MOVES).unwrap()(&mut cluster);
            // Up to three actions meet the move, at any of its writes.
            run_some_writes(&mut cluster, 60);
            for _ in 0..cluster.rng.u8(..3) {
                cluster.rng.choice(&actions).unwrap()(&mut cluster);
                run_some_writes(&mut cluster, 15);
            }
        }
        if has_snapshots && cluster.rng.bool() {
            cluster.rng.choice(COPYING).unwrap()(&mut cluster);
            run_some_writes(&mut cluster, 25);
            (0..cluster.rng.u8(..60)).for_each(|_| cluster.step());
        }
        if is_unattended && cluster.rng.bool() {
            cluster.rng.choice(UNATTENDED).unwrap()(&mut cluster);
            (0..cluster.rng.u8(..60)).for_each(|_| cluster.step());
        }
        // An action may find nothing to act on.
        (0..4).find_map(|_| cluster.rng.choice(&actions)?(&mut cluster));
        // Calm rounds take volumes far into their lives, so that faults meet them there too.
        for _ in 0..cluster.rng.u8(..4) {
            cluster.round(&|_| false);
            (0..cluster.rng.u8(..60)).for_each(|_| cluster.step());
        }
        cluster.assert_holds(|violation| violation.kind.holds() == Holds::Always);
    }

    // First with whatever is broken, and then with everything mended.
    let mut reached = BTreeSet::new();
    cluster.stop_faults();
    let is_disturbed = has_mistakes || has_hardware_faults || is_unattended;
    if is_disturbed {
        if cluster.rests_within(Duration::from_secs(200)) {
            reached.extend(cluster.assert_reasons_are_true());
        }
        reached.extend(cluster.assert_labels_match_the_plugin());
    }
    cluster.settle();
    cluster.rerun_unfinished_commands();
    reached.extend(cluster.assert_at_rest(is_disturbed));
    cluster.read_repaired_claims();
    reached.extend(cluster.milestones());
    reached
}

fn run_some_writes(cluster: &mut Cluster, most: u64) {
    let end = cluster.api.writes + cluster.rng.u64(..=most);
    cluster.run_until(Duration::from_secs(30), |api| api.writes >= end);
}

/// Moves, cancels and power cuts, with a backup of etcd and its restore somewhere among them. A person
/// may then have to restore a volume, so only the data is judged.
fn history_with_etcd_restore(seed: u64, verbose: bool) -> BTreeSet<Milestone> {
    let mut cluster = Cluster::new(seed, json!({}));
    cluster.api.verbose |= verbose;
    let sizes = cluster.rng.choice([&[1][..], &[1, 1]]).unwrap();
    cluster.deploy("a", sizes);
    cluster.settle();
    let live = |cluster: &mut Cluster| {
        for _ in 0..cluster.rng.u8(1..4) {
            let is_idle = cluster.api.truth.pool_moves().next().is_none();
            let action =
                if is_idle { Some(MOVES[0]) } else { cluster.rng.choice(AROUND_ETCD_RESTORE) };
            action.unwrap()(cluster);
            run_some_writes(cluster, 60);
            (0..cluster.rng.u8(..40)).for_each(|_| cluster.step());
        }
    };
    live(&mut cluster);
    let backup = cluster.api.backup();
    live(&mut cluster);
    cluster.restore_etcd(&backup);
    if !cluster.keep_within_limits_of_etcd_restores() {
        return BTreeSet::new();
    }
    (0..cluster.rng.u8(..200)).for_each(|_| cluster.step());
    live(&mut cluster);
    cluster.settle();
    cluster.assert_nothing_broken_is_called_healthy();
    cluster.milestones().chain([Milestone::EtcdRestored]).collect()
}

/// What some history must reach, or the checks would pass for want of anything to check.
fn required_milestones() -> Vec<Milestone> {
    use {Milestone::*, Reason::*};
    let events = [
        HandedBack,
        Replacing,
        Resized,
        PodEvicted,
        NotDeleted,
        NotReplaced,
        WriteRefused,
        OrphanHoldsName,
        GrowingAutomatically,
        GrowthLimitReached,
        NoRoomToGrow,
        GrowthNotAllowed,
        ReleasedAutomatically,
        NotReleased,
    ];
    let reasons_at_rest = [
        NoRoom,
        NoSlot,
        NoPath,
        NodeDeleted,
        VolumeGone,
        DiskMissing,
        DataMissing,
        DiskNotAnswering,
        DiskReadOnly,
        NodeNotReady,
        NodeCordoned,
        NodeAffinity,
        Infeasible,
        DisruptionBudget,
        RestartNotAllowed,
        Idle,
        InUse,
        VolumeFull,
        WaitingForSource,
        SourceUnavailable,
        PauseFailed,
    ];
    let stages = {
        use self::Stage::*;
        [
            Creating,
            Refused,
            Created,
            Adopting,
            Adopted,
            InService,
            RecreatingPods,
            Fencing,
            Fenced,
            ReplacingClaim,
            Discarding,
            Discarded,
            Erasing,
            Erased,
            Retaining,
            Retained,
        ]
    };
    let mut all = vec![
        EtcdRestored,
        FactsRecalled,
        EvictionRefused,
        ClaimRaisedForStatefulSet,
        StatefulSetRecreatedClaim,
        PvBoundByName,
        LostClaimBoundAgain,
        ClaimCameBack,
        BarePodCameBack,
        PodReadRestoredData,
        PodReadAdoptedData,
        PodReadCopiedData(Kind::Claim),
        PodReadCopiedData(Kind::Snapshot),
        RolledBack,
        AgentKilledInPause,
        SnapshotFailed,
        SnapshotErased,
        SnapshotRetained,
        SnapshotMoved,
    ];
    all.extend(events.map(Event));
    all.extend(reasons_at_rest.map(ReasonAtRest));
    all.extend(stages.map(Milestone::Stage));
    for sender in [Sender::Controller, Sender::Plugin] {
        all.extend([LateWriteApplied(sender), LateWriteRefused(sender)]);
    }
    for verb in [Verb::Release, Verb::Restore, Verb::Adopt] {
        all.extend([Finished(verb), Resumed(verb)]);
    }
    all.extend(["csi", "local", "hostPath"].map(|it| PodReadMovedData(it.into())));
    all.extend(["Copying", "Switching", "Committed", "Cancelling"].map(|it| MoveStage(it.into())));
    all.extend(["node", "backend", "type"].map(Changed));
    all.extend(["None", "Some(Evacuate)", "Some(Stranded)"].map(|it| MoveDone(it.into())));
    let cancels = [("Copy", true), ("Wait", false), ("Fail", false), ("Fail", true)];
    all.extend(
        cancels.map(|(then, while_switching)| Cancelled { then: then.into(), while_switching }),
    );
    let obstacles = [
        UnknownClaim,
        NoRoom,
        NoPath,
        DisruptionBudget,
        WaitingForPods,
        WaitingForTurn,
        RestartNotAllowed,
    ];
    all.extend(obstacles.map(MoveWaitsAtRest));
    all
}

#[test]
fn no_history_loses_data_overfills_a_node_or_ends_stuck() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (start, count) = match (number("LOCALPOOL_SEED"), number("LOCALPOOL_HISTORIES")) {
        (Some(seed), None) => return drop(history(seed, true)),
        (seed, count) => (seed.unwrap_or(0), count.unwrap_or(HISTORIES)),
    };
    let threads = thread::available_parallelism().unwrap().get();
    let reached = Mutex::new(BTreeSet::new());
    let fails = |seed: &u64| {
        let outcome = catch_unwind(|| history(*seed, false));
        let outcome = outcome.inspect_err(|_| println!("that was LOCALPOOL_SEED={seed}"));
        outcome.map(|milestones| reached.lock().unwrap().extend(milestones)).is_err()
    };
    // Histories with moves take longer, so the threads share one queue.
    let seeds = Mutex::new((start..start + count).chain(RARE_SEEDS));
    let failures =
        || iter::from_fn(|| seeds.lock().unwrap().next()).filter(fails).take(5).collect();
    let failed: Vec<Vec<u64>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(failures)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let mut missed = required_milestones();
    missed.retain(|milestone| !reached.lock().unwrap().contains(milestone));
    assert!(failed.concat().is_empty(), "replay with LOCALPOOL_SEED= one of {:?}", failed.concat());
    assert!(missed.is_empty(), "no history got as far as {missed:?}");
}
