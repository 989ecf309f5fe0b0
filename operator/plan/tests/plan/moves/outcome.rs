//! What a finished move leaves.

use localpool_api::{Backend, MovePhase::*, Reason::*, StrayKind};
use localpool_plan::model::Kind;
use serde_json::json;

use super::scene::{running, running_with};
use crate::{
    model::{Api, Cluster},
    objects::{self, POOL},
};

fn moved() -> Cluster {
    let mut cluster = running();
    cluster.api.move_a0(json!({}));
    cluster.assert_ends_on("node2");
    cluster
}

/// Lets time pass in steps of a minute.
pub fn wait_minutes(cluster: &mut Cluster, minutes: u64) {
    for _ in 0..minutes {
        cluster.api.now += std::time::Duration::from_secs(59);
        cluster.wait(1);
    }
}

#[test]
fn the_claim_keeps_its_uid_and_the_pv_what_people_have_put_on_it() {
    let mut cluster = running();
    let (claim, volume) =
        (cluster.api.claim("a0").unwrap().meta.target(), cluster.api.pv_of("a0").name.clone());
    let theirs = json!({"labels": {"team": "shop"}, "annotations": {"backup": "daily"}});
    cluster.api.edit(Kind::Pv, volume.as_str(), json!({"metadata": theirs}));
    cluster.retain(&volume).unwrap();
    cluster.api.move_a0(json!({}));
    cluster.assert_ends_on("node2");

    let pv = cluster.api.get(&volume.target()).unwrap();
    assert_eq!(pv["metadata"]["labels"]["team"], "shop");
    assert_eq!(pv["metadata"]["annotations"]["backup"], "daily");
    assert_eq!(pv["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert!(cluster.api.get(&claim).is_ok());
    assert_eq!(cluster.api.evictions(), 1);
}

#[test]
fn a_finished_move_does_nothing_more() {
    let mut cluster = moved();
    cluster.api.ask_move("back", json!({"claims": ["a0"]}));
    cluster.assert_ends_on("node1");
    cluster.api.edit(Kind::Move, "m", json!({"spec": {"bandwidth": "1Mi"}}));
    cluster.settle();
    assert_eq!(cluster.api.volume_move("m").status.observed_generation, 2);

    let writes = cluster.api.writes;
    cluster.restart_operator();
    wait_minutes(&mut cluster, 30);
    assert_eq!((cluster.api.writes, cluster.api.progress("m")), (writes, Some((Done, Moved))));
}

#[test]
fn the_source_stays_in_the_trash_for_an_hour_and_while_its_successor_is_away() {
    let mut cluster = running_with(json!({"trashRetention": "0s"}), &[1]);
    cluster.api.move_a0(json!({}));
    cluster.assert_ends_on("node2");
    wait_minutes(&mut cluster, 58);
    assert_eq!(cluster.nodes[0].disk.len(), 1);
    cluster.power_off(&"node2".into());
    wait_minutes(&mut cluster, 10);
    assert_eq!(cluster.nodes[0].disk.len(), 1);
    cluster.settle();
    assert!(cluster.nodes[0].disk.is_empty());
}

#[test]
fn the_trash_of_a_move_does_not_hold_the_claims_name() {
    let mut cluster = moved();
    cluster.undeploy("a");
    cluster.api.remove(Kind::Claim, "a0");
    cluster.settle();
    assert!(cluster.api.truth.strays().all(|(_, stray)| stray.kind == StrayKind::Trash));
    cluster.deploy("a", &[1]);
    cluster.assert_ends_on("node1");
}

#[test]
fn pods_that_share_a_claim_move_together_with_their_other_claims() {
    let mut cluster = running();
    cluster.api.create(Kind::Claim, objects::claim("other", 1)).unwrap();
    cluster
        .api
        .create(Kind::Pod, objects::bare_pod("bare", &["a0".into(), "other".into()]))
        .unwrap();
    cluster.settle();
    cluster.api.move_a0(json!({"restartPods": "Any"}));
    cluster.assert_ends_on("node2");
    assert_eq!(cluster.api.runs_on("bare"), Some("node2"));
    assert_eq!(cluster.api.volume_move("m").status.claims, ["a0", "other"]);
}

#[test]
fn a_pool_counts_the_volumes_of_its_earlier_backend_until_they_are_converted() {
    let figures = |api: &Api| {
        let status = &api.get(&Api::target(Kind::Pool, POOL)).unwrap()["status"];
        (status["volumesOfOtherBackends"].as_u64().unwrap_or(0), status["sizesEnforced"].as_bool())
    };
    let mut cluster = running();
    assert_eq!(figures(&cluster.api), (0, Some(false)));
    cluster.api.edit(Kind::Pool, POOL, json!({"spec": {"backend": "Image", "fsType": "ext4"}}));
    cluster.settle();
    assert_eq!(figures(&cluster.api), (1, Some(false)));

    cluster.api.move_a0(json!({"pool": POOL}));
    cluster.assert_ends_on("node1");
    assert_eq!(cluster.api.volume_of("a0").unwrap().spec.volume.backend, Backend::Image);
    assert_eq!(figures(&cluster.api), (0, Some(true)));
}
