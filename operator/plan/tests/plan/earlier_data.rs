//! A claim that is created again while its earlier data exists, and `restore --replace`.

use localpool_api::{ClaimState::*, Reason::*};
use localpool_plan::{
    agent::Stored,
    model::{Kind, VolumeName},
    rules::invariants::check::check,
};
use serde_json::{Value, json};

use crate::{
    model::{Api, Cluster, Command, Exit, Milestone},
    objects,
};

/// Pod `a` has written to claim `a0`, and then to a new claim of that name. Returns both volumes.
fn recreated(pool: Value) -> (Cluster, [VolumeName; 2]) {
    let mut cluster = Cluster::new(0, pool);
    let volumes = [true, false].map(|is_deleted| {
        cluster.deploy("a", &[1]);
        cluster.wait(10);
        let volume = cluster.api.claim("a0").unwrap().volume_name();
        if is_deleted {
            cluster.undeploy("a");
            cluster.api.delete(&Api::target(Kind::Claim, "a0")).ok();
            cluster.wait(10);
        }
        volume
    });
    (cluster, volumes)
}

#[test]
fn a_new_claim_is_told_once_of_data_that_can_come_back() {
    let table = [
        (json!({"trashRetention": "1h"}), 1),
        (json!({"reclaimPolicy": "Retain"}), 1),
        (json!({}), 0),
    ];
    for (pool, times) in table {
        let (mut cluster, _) = recreated(pool);
        cluster.wait(600);
        assert_eq!(cluster.api.told("a0", "restore pvc/a0 -n shop --replace"), times);
        assert_eq!(cluster.api.state("a0"), (Healthy, InUse));
    }
}

#[test]
fn the_advice_follows_the_earlier_data_of_the_pods_other_claim() {
    let mut cluster = Cluster::new(0, json!({"reclaimPolicy": "Retain"}));
    cluster.deploy("a", &[1, 1]);
    cluster.wait(10);
    let other = cluster.api.claim("a1").unwrap().volume_name();
    cluster.undeploy("a");
    for claim in ["a0", "a1"] {
        cluster.api.delete(&Api::target(Kind::Claim, claim)).unwrap();
    }
    cluster.wait(10);
    cluster.api.create(Kind::Pod, objects::pod("a", &["a0".into(), "a1".into()])).unwrap();
    cluster.deploy("a", &[1, 1]);
    cluster.wait(10);
    assert_eq!(cluster.api.told("a0", "restore pvc/a0 pvc/a1 -n shop"), 1);
    assert_eq!(cluster.api.told("a0", "restore pvc/a0 -n shop"), 0);

    let erase = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    cluster.api.edit(Kind::Pv, other.as_str(), erase);
    cluster.wait(10);

    assert_eq!(cluster.api.told("a0", "restore pvc/a0 -n shop"), 1);
}

#[test]
fn replace_is_killed_after_each_effect_and_run_again_and_loses_neither_volume() {
    let command = Command::Replace("a0".into());
    for pool in [json!({"trashRetention": "1h"}), json!({"reclaimPolicy": "Retain"})] {
        let is_killed_after = |effects: &usize| {
            let (mut cluster, [old, new]) = recreated(pool.clone());
            let exit = cluster.run_up_to(&command, *effects);
            assert!(matches!(exit, Exit::Interrupted | Exit::Done), "{exit:?}");
            cluster.wait(5);
            // Git is quick to create what is missing.
            cluster.api.create(Kind::Claim, objects::claim("a0", 1)).ok();
            cluster.restart_operator();
            cluster.wait(20);

            // The second of these must find nothing to do.
            for _ in 0..2 {
                assert_eq!(cluster.run(&command), Exit::Done, "after {effects} effects");
                cluster.wait(20);
                assert_eq!(cluster.api.claim("a0").unwrap().volume_name(), old);
            }
            assert_eq!(cluster.api.state("a0"), (Healthy, InUse));
            assert!(cluster.milestones().any(|it| it == Milestone::PodReadRestoredData));
            let on_disks: Vec<_> = cluster.nodes.iter().flat_map(|node| node.disk.iter()).collect();
            assert_eq!(on_disks.len(), 2, "a third volume was made after {effects} effects");
            let (_, replaced) = on_disks.iter().find(|(name, _)| name.volume() == new).unwrap();
            let Stored::Trashed { expires } = replaced.found.state else {
                panic!("it is not in the trash")
            };
            assert!(
                expires.duration_since(cluster.api.now).as_hours() >= 23 && replaced.data.is_some()
            );
            exit == Exit::Interrupted
        };
        assert!((1..).take_while(is_killed_after).count() > 10);
    }
}

#[test]
fn replace_changes_nothing_if_the_claim_could_end_up_without_data() {
    type Obstacle = fn(&mut Cluster);
    let table: [(&str, Obstacle, &str); 3] = [
        ("90s", |_| {}, "could expire"),
        (
            "1h",
            |it| it.api.edit(Kind::Claim, "a0", json!({"spec": {"volumeMode": "Block"}})),
            "volumeMode",
        ),
        (
            "1h",
            |it| ["node1", "node2"].iter().for_each(|node| it.power_off(&(*node).into())),
            "NotReady",
        ),
    ];
    for (retention, obstacle, words) in table {
        let (mut cluster, _) = recreated(json!({"trashRetention": retention}));
        obstacle(&mut cluster);
        cluster.wait(5);
        let (writes, exit) = (cluster.api.writes, cluster.run(&Command::Replace("a0".into())));
        assert!(matches!(&exit, Exit::Refused(why) if why.contains(words)), "{exit:?}");
        assert_eq!(cluster.api.writes, writes);
    }
}

/// The command was killed once it had deleted the claim, and the pod has gone since.
fn interrupted() -> (Cluster, [VolumeName; 2]) {
    let has_deleted_the_claim = |effects| {
        let (mut cluster, volumes) = recreated(json!({"reclaimPolicy": "Retain"}));
        cluster.run_up_to(&Command::Replace("a0".into()), effects);
        cluster.api.claim("a0").is_none_or(|it| it.meta.terminating).then_some((cluster, volumes))
    };
    let (mut cluster, volumes) = (1..).find_map(has_deleted_the_claim).unwrap();
    cluster.api.delete(&Api::target(Kind::Pod, "a")).unwrap();
    cluster.wait(10);
    cluster.api.create(Kind::Claim, objects::claim("a0", 1)).ok();
    cluster.wait(10);
    (cluster, volumes)
}

#[test]
fn an_unfinished_replace_is_reported_and_its_way_back_works() {
    let (mut cluster, [_, new]) = interrupted();
    assert_eq!(cluster.api.state("a0"), (Pending, EarlierData));
    let reports = check(&cluster.api.truth, cluster.api.now);
    assert!(
        reports.iter().any(|it| it.message.contains("replacement that has not finished")),
        "{reports:?}"
    );

    assert_eq!(cluster.run(&Command::Restore(new.clone(), "a0".into())), Exit::Done);
    cluster.wait(10);
    assert_eq!(cluster.api.claim("a0").unwrap().volume_name(), new);
    assert_eq!(check(&cluster.api.truth, cluster.api.now), []);
}

#[test]
fn a_replaced_pv_that_is_bound_again_by_hand_loses_its_mark() {
    let (mut cluster, [_, new]) = interrupted();
    assert!(cluster.api.truth.pv(&new).unwrap().is_being_replaced());
    cluster.api.edit(Kind::Pv, new.as_str(), json!({"spec": {"claimRef": {"uid": null}}}));
    assert_eq!(cluster.api.truth.pv(&new).unwrap().replaced_by, None);
}
