//! `release`, `restore` and `adopt`, each killed after every one of its effects and run again.
//!
//! Whenever a pod starts, the oracle checks that it finds the data that it should.

use localpool_api::{Bytes, ClaimState::*, Reason::*, ReclaimPolicy};
use localpool_plan::model::{Kind, VolumeName};
use serde_json::json;

use crate::{
    model::{Api, Cluster, Command, Exit, Milestone},
    objects::{self, POOL},
};

/// Kills the command after one effect, after two, and so on, each time in a new cluster. `check`
/// gets the cluster as the killed command has left it. Returns how many effects a whole run has.
fn kill_after_each_effect(
    prepare: impl Fn() -> (Cluster, VolumeName, Command),
    check: impl Fn(Cluster, &VolumeName, &Command),
) -> usize {
    let is_killed_after = |effects: &usize| {
        let (mut cluster, volume, command) = prepare();
        let exit = cluster.run_up_to(&command, *effects);
        assert!(matches!(exit, Exit::Interrupted | Exit::Done), "{exit:?}");
        cluster.reaches(|_| false);
        check(cluster, &volume, &command);
        exit == Exit::Interrupted
    };
    (1..).take_while(is_killed_after).count()
}

/// Pod `a` has written to claim `a0` on node1.
fn in_use() -> (Cluster, VolumeName) {
    let mut cluster = Cluster::new(0, json!({"trashRetention": "1h"}));
    cluster.deploy("a", &[1]);
    cluster.settle();
    let volume = cluster.api.claim("a0").unwrap().volume_name();
    (cluster, volume)
}

fn on_dead_node() -> (Cluster, VolumeName, Command) {
    let (mut cluster, volume) = in_use();
    cluster.power_off(&"node1".into());
    cluster.reaches(|_| false);
    (cluster, volume, Command::Release("node1".into()))
}

fn foreign() -> (Cluster, VolumeName, Command) {
    let mut cluster = Cluster::new(0, json!({}));
    let volume = cluster.create_foreign_volume("a0", 1, &"node2".into()).unwrap();
    (cluster, volume, Command::Adopt("a0".into()))
}

#[track_caller]
fn assert_old_data_is_kept(cluster: &Cluster, volume: &VolumeName) {
    assert!(cluster.nodes[0].disk[&volume.first_copy()].data.is_some());
    cluster.assert_at_rest(false);
}

/// Runs the command again, and then has pod `a` read claim `a0`.
#[track_caller]
fn assert_pod_gets(mut cluster: Cluster, volume: &VolumeName, command: &Command, read: Milestone) {
    assert_eq!(cluster.run(command), Exit::Done);
    cluster.api.delete(&Api::target(Kind::Pod, "a")).ok();
    cluster.deploy("a", &[1]);
    cluster.settle();
    assert_eq!(cluster.api.claim("a0").unwrap().volume_name(), *volume);
    assert_eq!(cluster.api.state("a0"), (Healthy, InUse));
    assert!(cluster.milestones().any(|it| it == read));
    cluster.assert_at_rest(false);
}

#[test]
fn release_moves_the_workload_and_erases_nothing() {
    let effects = kill_after_each_effect(on_dead_node, |mut cluster, volume, command| {
        assert_eq!(cluster.run(command), Exit::Done);
        cluster.reaches(|_| false);
        assert_eq!(cluster.api.runs_on("a"), Some("node2"));
        cluster.settle();
        assert_old_data_is_kept(&cluster, volume);
    });
    assert!(effects > 8, "{effects}");
}

#[test]
fn restore_brings_back_a_pv_that_was_removed_by_force() {
    let without_pv = || {
        let (mut cluster, volume) = in_use();
        cluster.force_away_pv(&volume);
        cluster.settle();
        assert_eq!(cluster.api.state("a0"), (Lost, VolumeGone));
        (cluster, volume.clone(), Command::Restore(volume, "a0".into()))
    };
    let effects = kill_after_each_effect(without_pv, |cluster, volume, command| {
        assert_pod_gets(cluster, volume, command, Milestone::PodReadRestoredData);
    });
    assert!(effects > 4, "{effects}");
}

#[test]
fn restore_brings_back_a_deleted_claim_from_its_pv_or_from_the_trash() {
    for is_retained in [true, false] {
        let without_claim = || {
            let (mut cluster, volume) = in_use();
            if is_retained {
                cluster.retain(&volume);
            }
            cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
            cluster.api.delete(&Api::target(Kind::Pod, "a")).unwrap();
            cluster.wait(5);
            assert_eq!(cluster.api.truth.pv(&volume).is_some(), is_retained);
            (cluster, volume.clone(), Command::Restore(volume, "a0".into()))
        };
        let effects = kill_after_each_effect(without_claim, |cluster, volume, command| {
            assert_pod_gets(cluster, volume, command, Milestone::PodReadRestoredData);
        });
        assert!(effects > 2, "{effects}");
    }
}

#[test]
fn adopt_keeps_the_data_and_a_change_to_retain() {
    let effects = kill_after_each_effect(foreign, |mut cluster, volume, command| {
        let had_pv = cluster.retain(volume).is_some();
        assert_eq!(cluster.run(command), Exit::Done);
        let pv = cluster.api.truth.pv(volume).unwrap();
        assert_eq!(pv.reclaim_policy == ReclaimPolicy::Retain, had_pv);
        assert_pod_gets(cluster, volume, command, Milestone::PodReadAdoptedData);
    });
    assert!(effects > 8, "{effects}");
}

#[test]
fn release_is_finished_though_the_node_has_come_back() {
    kill_after_each_effect(on_dead_node, |mut cluster, volume, command| {
        cluster.settle();
        let has_old_claim = (cluster.api.claim("a0"))
            .is_some_and(|it| it.volume_name() == *volume && !it.meta.terminating);
        let exit = cluster.run(command);
        assert_eq!(matches!(exit, Exit::Refused(_)), has_old_claim, "{exit:?}");
        cluster.settle();
        assert!(cluster.api.runs_on("a").is_some());
        assert_old_data_is_kept(&cluster, volume);
    });
}

#[test]
fn release_deletes_a_replacement_pod_that_was_scheduled_after_it_began() {
    let (mut cluster, volume) = in_use();
    cluster.nodes[0].disk_is_away = true;
    cluster.reaches(|_| false);
    cluster.start(Command::Release("node1".into()));
    cluster.api.delete(&Api::target(Kind::Pod, "a")).unwrap();
    cluster.reaches(|_| false);
    assert!(cluster.api.pod("a").is_some_and(|pod| pod.node.is_some() && !pod.started));
    assert_eq!(cluster.finish_command(usize::MAX), Exit::Done);
    cluster.settle();
    assert_eq!(cluster.api.runs_on("a"), Some("node2"));
    assert_old_data_is_kept(&cluster, &volume);
}

#[test]
fn release_does_not_call_a_volume_intact_that_has_no_report() {
    let (mut cluster, volume) = in_use();
    cluster.nodes[0].disk_is_away = true;
    cluster.reaches(|_| false);
    cluster.api.delete(&volume.first_copy().target()).unwrap();
    let release = Command::Release("node1".into());

    let exit = cluster.run(&release);

    assert!(matches!(&exit, Exit::Refused(why) if why.contains("has not said yet")), "{exit:?}");
    cluster.reaches(|_| false);
    assert_eq!(cluster.run(&release), Exit::Done);
    assert_ne!(cluster.api.claim("a0").unwrap().volume_name(), volume);
}

#[test]
fn an_adoption_whose_claim_is_deleted_writes_no_pv() {
    let (mut cluster, volume, command) = foreign();
    cluster.start(command);
    while !cluster.api.truth.pv(&volume).unwrap().meta.terminating {
        assert_eq!(cluster.step_plugin(), None);
        cluster.round(&|_| false);
    }
    cluster.retain(&volume).unwrap();
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.reaches(|_| false);
    assert!(matches!(cluster.finish_command(usize::MAX), Exit::Refused(_)));
    cluster.settle();
    assert!(cluster.api.truth.pv(&volume).is_none());
    assert!(cluster.nodes[1].disk[&volume.first_copy()].data.is_some());
}

#[test]
fn an_abandoned_adoption_is_forgotten_once_its_claim_has_gone() {
    let (mut cluster, volume, command) = foreign();
    assert_eq!(cluster.run_up_to(&command, 2), Exit::Interrupted);
    assert!(cluster.api.truth.active_copy(&volume).is_some());
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.settle();
    assert!(cluster.api.truth.active_copy(&volume).is_none());
    assert!(cluster.api.truth.pv(&volume).is_some_and(|pv| pv.ours.is_none()));
}

#[test]
fn a_claim_that_names_a_released_pv_is_told_to_run_restore() {
    let (mut cluster, volume) = in_use();
    cluster.retain(&volume);
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.api.delete(&Api::target(Kind::Pod, "a")).unwrap();
    cluster.settle();
    let mut claim = objects::claim("a0", 1);
    claim["spec"]["volumeName"] = json!(volume);
    cluster.api.create(Kind::Claim, claim).unwrap();
    cluster.settle();
    assert_eq!(cluster.api.claim("a0").unwrap().mark(), Some((Pending, WaitingForVolume)));
    assert_eq!(cluster.api.told("a0", &format!("kubectl localpool restore {volume}")), 1);
}

#[test]
fn the_pools_status_follows_an_adopted_claim_of_another_class() {
    let (mut cluster, _, command) = foreign();
    assert_eq!(cluster.run(&command), Exit::Done);
    cluster.api.delete(&Api::target(Kind::Class, "local-path")).unwrap();
    cluster.settle();
    cluster.deploy("a", &[1]);
    cluster.settle();
    let status = cluster.api.truth.pool(POOL).unwrap().status.as_ref().unwrap();
    assert_eq!(status.claims, [("healthy".into(), 1)].into());
}

#[test]
fn a_claim_without_a_pod_is_told_of_an_orphan_that_turns_up_later() {
    let (mut cluster, volume) = in_use();
    cluster.power_off(&"node1".into());
    cluster.force_away_pv(&volume);
    cluster.api.force(&Api::target(Kind::Claim, "a0"));
    cluster.api.create(Kind::Claim, objects::claim("a0", 1)).unwrap();
    cluster.undeploy("a");
    cluster.api.force(&Api::target(Kind::Pod, "a"));
    cluster.reaches(|_| false);
    assert_eq!(cluster.api.claim("a0").unwrap().mark(), Some((Pending, WaitingForConsumer)));
    cluster.settle();
    assert_eq!(cluster.api.claim("a0").unwrap().mark(), Some((Pending, OrphanHoldsName)));
}

#[test]
fn adopt_does_not_bring_back_the_pv_of_an_adoption_that_has_finished() {
    let (mut cluster, volume, command) = foreign();
    assert_eq!(cluster.run(&command), Exit::Done);
    cluster.settle();
    cluster.retain(&volume).unwrap();
    cluster.force_away_pv(&volume);
    cluster.settle();

    // The saved PV still has the policy Delete.
    assert!(matches!(cluster.run(&command), Exit::Refused(_)));

    assert!(cluster.api.truth.pv(&volume).is_none());
    let restore = Command::Restore(volume.clone(), "a0".into());
    assert_pod_gets(cluster, &volume, &restore, Milestone::PodReadRestoredData);
}

#[test]
fn a_restored_pv_has_the_size_that_the_volume_reached_and_not_one_that_was_refused() {
    let (mut cluster, volume) = in_use();
    cluster.nodes[0].use_space(Bytes::gib(7));
    cluster.behind_the_controllers_back(|api| {
        api.edit(Kind::PoolVolume, volume.as_str(), json!({"spec": {"volume": {"size": "6Gi"}}}));
        api.edit(Kind::Claim, "a0", json!({"spec": {"resources": objects::requesting(6)}}));
    });
    cluster.wait(5);
    cluster.force_away_pv(&volume);
    cluster.wait(5);
    assert_eq!(cluster.api.volume_of("a0").unwrap().spec.volume.size, Bytes::gib(6));

    assert_eq!(cluster.run(&Command::Restore(volume.clone(), "a0".into())), Exit::Done);
    cluster.wait(5);

    assert_eq!(cluster.api.truth.pv(&volume).unwrap().capacity, Bytes::gib(1));
    assert_eq!(cluster.api.state("a0"), (Resizing, Infeasible));
}
