//! `recovery.stranded: Move`.

use localpool_api::ClaimState;
use localpool_plan::model::Kind;
use serde_json::json;

use super::{outcome::wait_minutes, scene::running_with};
use crate::model::Cluster;

/// Pod `a` has two claims with data, and can no longer run on their node.
fn stranded(policy: &str) -> Cluster {
    let mut cluster = running_with(json!({"recovery": {"stranded": policy}}), &[1, 1]);
    cluster.api.taint("node1", true);
    cluster.api.remove(Kind::Pod, "a");
    cluster
}

#[test]
fn a_stranded_claim_is_moved_at_most_once_an_hour() {
    let mut cluster = stranded("Move");
    assert!(cluster.reaches(|api| api.runs_on("a") == Some("node2")));
    cluster.api.taint("node1", false);
    cluster.api.taint("node2", true);
    cluster.api.remove(Kind::Pod, "a");
    wait_minutes(&mut cluster, 58);
    assert_eq!(cluster.api.state("a0").0, ClaimState::Stranded);
    assert!(cluster.api.told("a0", "less than an hour ago") > 0);
    wait_minutes(&mut cluster, 4);
    assert_eq!(cluster.api.runs_on("a"), Some("node1"));
}

#[test]
fn nothing_is_moved_off_a_cordoned_node_or_under_another_policy() {
    for (policy, is_cordoned) in [("Move", true), ("Reschedule", false)] {
        let mut cluster = stranded(policy);
        if is_cordoned {
            cluster.api.cordon("node1");
        }
        cluster.settle();
        assert_eq!(cluster.api.state("a0").0, ClaimState::Stranded);
        assert_eq!(cluster.api.history(Kind::Move).count(), 0);
    }
}

#[test]
fn a_rescue_is_withdrawn_if_the_pod_starts_after_all() {
    let mut cluster = stranded("Move");
    cluster.is_partitioned = true;
    assert!(cluster.reaches(|api| api.target_copy().is_some()));
    cluster.api.taint("node1", false);
    cluster.wait(10);
    cluster.assert_ends_on("node1");
    assert_eq!(cluster.api.evictions(), 0);
}
