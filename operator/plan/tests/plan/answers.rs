//! An agent that is slow, silent or refuses. The tests play the agent's part themselves.

use localpool_api::{ClaimState::*, Reason::*};
use localpool_plan::model::Kind;
use serde_json::{Value, json};

use crate::{
    model::{Api, Cluster},
    objects::{PATH, POOL},
};

fn without_agents() -> Cluster {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.nodes.clear();
    cluster
}

fn answer(cluster: &mut Cluster, claim: &str, mut status: Value) {
    let name = cluster.api.claim(claim).unwrap().volume_name();
    status["observedGeneration"] = json!(1);
    status["size"] = json!("1Gi");
    cluster.api.edit(Kind::PoolVolume, name.as_str(), json!({"status": status}));
}

#[test]
fn an_agent_that_works_through_a_burst_is_not_called_unavailable_until_it_stops() {
    let mut cluster = without_agents();
    let claims = ["a", "b", "c", "d", "last"];
    claims.iter().for_each(|claim| cluster.api.place(claim, 1, "node1"));

    for claim in &claims[..4] {
        cluster.wait(25);
        answer(&mut cluster, claim, json!({"phase": "Ready"}));
    }
    cluster.wait(29);

    assert!(cluster.api.events.iter().all(|event| event.cause.reason != AgentUnavailable));
    assert_eq!(cluster.api.state("last"), (Pending, Provisioning));
    cluster.wait(4);
    assert_eq!(cluster.api.told("last", "does not answer"), 1);
}

#[test]
fn later_volumes_do_not_hide_one_that_is_stuck() {
    let mut cluster = without_agents();
    cluster.api.place("stuck", 1, "node1");

    for claim in ["a", "b", "c", "d"] {
        cluster.wait(20);
        cluster.api.place(claim, 1, "node1");
        cluster.wait(0);
        answer(&mut cluster, claim, json!({"phase": "Ready"}));
    }
    cluster.wait(0);

    assert_eq!(cluster.api.state("stuck"), (Pending, AgentUnavailable));
}

#[test]
fn a_create_that_fails_goes_to_the_next_path_at_once_and_then_round_again_with_pauses() {
    let mut cluster = without_agents();
    let paths = [(PATH, "9Gi"), ("/mnt/second", "8Gi"), ("/mnt/third", "7Gi")];
    let wanted = paths.map(|(path, capacity)| json!({"path": path, "capacity": capacity}));
    cluster.api.edit(Kind::Config, POOL, json!({"spec": {"paths": wanted}}));
    let pool_node = cluster.api.get(&Api::target(Kind::PoolNode, "node1")).unwrap();
    let found = paths.map(|(path, _)| {
        let mut found = pool_node["status"]["paths"][0].clone();
        found["path"] = json!(path);
        found
    });
    cluster.api.edit(Kind::PoolNode, "node1", json!({"status": {"paths": found}}));
    cluster.wait(0);
    cluster.deploy("a", &[1]);
    cluster.api.cordon("node2");
    let start = cluster.api.now;

    let mut tries = Vec::new();
    for _ in 0..6 {
        assert!(cluster.reaches(|api| api.volume_of("a0").is_some_and(|it| it.status.is_none())));
        let path = cluster.api.volume_of("a0").unwrap().spec.volume.path.clone();
        tries.push((path, cluster.api.now.duration_since(start).as_secs()));
        let fault = json!({"reason": "ProvisioningFailed", "message": "read-only file system"});
        answer(&mut cluster, "a0", json!({"phase": "Refused", "fault": fault}));
    }

    let in_turn = paths.iter().cycle().map(|(path, _)| path.to_string());
    assert_eq!(tries, in_turn.zip([0, 0, 0, 1, 3, 7]).collect::<Vec<_>>());
}
