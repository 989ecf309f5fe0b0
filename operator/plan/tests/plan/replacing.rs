//! Stranded claims: which are re-placed, and what may happen on the way.

use std::time::Duration;

use localpool_api::{ClaimState::*, Intent, Phase, Reason::*, names};
use localpool_plan::{
    model::{Key, Kind, after},
    rules::claim::node_verdicts::node_verdicts,
};
use serde_json::{Value, json};

use crate::{
    model::{Api, Cluster},
    objects,
};

/// Pod `a` is about to find its unused volume on a cordoned node.
fn stranded() -> Cluster {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 2, "node1");
    cluster.settle();
    cluster.api.cordon("node1");
    cluster.deploy("a", &[2]);
    cluster
}

fn uid(cluster: &Cluster, claim: &str) -> String {
    cluster.api.claim(claim).unwrap().meta.uid.clone()
}

fn is_fenced(api: &Api) -> bool {
    api.volume_of("a0").is_some_and(|volume| volume.in_phase(Phase::Fenced))
}

fn is_saved(api: &Api) -> bool {
    api.volume_of("a0").is_some_and(|volume| volume.spec.saved_claim.is_some())
}

fn on_node1() -> Value {
    json!({"spec": {"nodeName": "node1"}})
}

#[track_caller]
fn assert_moved_once(cluster: &Cluster) {
    assert_eq!(cluster.api.runs_on("a"), Some("node2"));
    assert_eq!(cluster.api.claim("a0").unwrap().count(names::REPLACED), 1);
    assert!(cluster.nodes[0].disk.is_empty());
    cluster.assert_at_rest(false);
}

#[test]
fn it_resumes_after_a_crash_at_any_write() {
    let crashes_after = |writes: &u64| {
        let mut cluster = stranded();
        let last = cluster.api.writes + writes;
        let was_under_way = cluster.reaches(|api| api.writes >= last);
        cluster.restart_operator();
        cluster.settle();
        assert_moved_once(&cluster);
        was_under_way
    };
    assert!((0..).take_while(crashes_after).count() > 20);
}

#[test]
fn a_claim_is_replaced_three_times_and_no_more() {
    for (so_far, node, complaints) in [("2", Some("node2"), 0), ("3", None, 1)] {
        let mut cluster = stranded();
        cluster.api.annotate("a0", names::REPLACED, so_far);

        cluster.settle();

        assert_eq!(cluster.api.runs_on("a"), node);
        assert_eq!(cluster.api.claim("a0").unwrap().count(names::REPLACED), 3);
        assert_eq!(cluster.api.told("a0", "another node 3 times"), complaints);
    }
}

#[test]
fn a_scheduled_pod_in_any_phase_keeps_the_claim_though_the_cache_lacks_it() {
    for phase in ["Pending", "Succeeded", "Failed"] {
        let mut cluster = stranded();
        let before = uid(&cluster, "a0");
        assert!(cluster.reaches(is_fenced));

        cluster.behind_the_controllers_back(|api| {
            api.create(Kind::Pod, objects::pod("other", &["a0".into()])).unwrap();
            api.edit(Kind::Pod, "other", on_node1());
            api.edit(Kind::Pod, "other", json!({"status": {"phase": phase}}));
        });
        cluster.settle();

        assert!(uid(&cluster, "a0") == before && !is_saved(&cluster.api), "{phase}");
        assert!(!is_fenced(&cluster.api), "{phase}");
    }
}

#[test]
fn an_owned_pod_that_slips_in_is_deleted() {
    let mut cluster = stranded();
    assert!(cluster.reaches(is_saved));

    cluster.api.edit(Kind::Pod, "a", on_node1());
    cluster.settle();

    assert_moved_once(&cluster);
}

#[test]
fn a_bare_pod_that_slips_in_is_reported_and_never_starts() {
    let mut cluster = stranded();
    assert!(cluster.reaches(is_saved));

    cluster.api.edit(Kind::Pod, "a", json!({"metadata": {"ownerReferences": null}}));
    cluster.api.edit(Kind::Pod, "a", on_node1());
    cluster.settle();

    assert_eq!(cluster.api.told("a", "delete the pod and create it again"), 1);
    assert!(cluster.api.pod("a").is_some_and(|pod| !pod.started && !pod.meta.terminating));
    cluster.api.delete(&Api::target(Kind::Pod, "a")).unwrap();
    cluster.settle();
    assert_moved_once(&cluster);
}

#[test]
fn a_stateful_set_may_create_the_claim_first() {
    let mut cluster = stranded();
    assert!(cluster.reaches(|api| api.claim("a0").is_none()));

    cluster.api.create(Kind::Claim, objects::claim("a0", 2)).unwrap();
    let theirs = uid(&cluster, "a0");
    cluster.settle();

    assert_eq!(uid(&cluster, "a0"), theirs);
    assert_moved_once(&cluster);
}

#[test]
fn the_fence_is_lifted_when_the_pv_is_lost() {
    let mut cluster = stranded();
    assert!(cluster.reaches(is_fenced));

    let pv = cluster.api.claim("a0").unwrap().volume_name();
    cluster.api.force(&Api::target(Kind::Pv, pv.as_str()));
    cluster.settle();

    assert_eq!(cluster.api.state("a0"), (Lost, VolumeGone));
    assert!(!is_fenced(&cluster.api));
}

#[test]
fn the_fence_is_lifted_when_the_other_nodes_room_is_taken() {
    let mut cluster = stranded();
    cluster.api.create(Kind::Claim, objects::claim("rival", 9)).unwrap();
    assert!(cluster.reaches(|api| api.volume_of("a0").unwrap().spec.intent == Intent::Fence));
    let is_lifted = |api: &Api| api.volume_of("a0").unwrap().spec.intent == Intent::Keep;
    let is_reported = |api: &Api| api.told("a0", "no other node could take pod shop/a") > 0;

    // The agents are down, so neither an answer nor a report wakes the claim.
    cluster.nodes.clear();
    let later = after(cluster.api.now, Duration::from_secs(60));
    cluster.reaches(|api| api.now >= later);
    assert!(!is_lifted(&cluster.api));
    cluster.api.annotate("rival", names::SELECTED_NODE, "node2");

    assert!(cluster.reaches(|api| is_lifted(api) && is_reported(api)));
}

#[test]
fn a_claim_that_lost_its_pv_still_ties_its_pod_to_the_node_with_its_data() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 1, "node1");
    cluster.settle();
    let pv = cluster.api.claim("a0").unwrap().volume_name();

    cluster.api.force(&Api::target(Kind::Pv, pv.as_str()));

    let (api, claims) = (&cluster.api, [Key::new(objects::NAMESPACE, "a0")]);
    let nodes = node_verdicts(&api.truth, None, &claims, api.now);
    let obstacles: Vec<_> = nodes.iter().map(|(_, it)| Some(&*it.as_ref()?.message)).collect();
    assert_eq!(obstacles, [None, Some("cannot reach claim shop/a0 on node1")]);
}

#[test]
fn of_claims_on_two_nodes_the_unused_one_joins_the_data() {
    let table: [(&[&str], _); 3] =
        [(&["a0"], Some("node1")), (&["a1"], Some("node2")), (&["a0", "a1"], None)];
    for (with_data, node) in table {
        let mut cluster = Cluster::new(0, json!({}));
        cluster.api.place("a0", 1, "node1");
        cluster.api.place("a1", 1, "node2");
        cluster.settle();
        with_data.iter().for_each(|claim| cluster.fill(claim));

        cluster.deploy("a", &[1, 1]);
        cluster.settle();

        assert_eq!(cluster.api.runs_on("a"), node);
        if node.is_none() {
            assert_eq!(cluster.api.state("a0"), (Stranded, NodeAffinity));
            assert_eq!(cluster.api.told("a0", "cannot reach claim shop/a1 on node2"), 1);
        }
    }
}

#[test]
fn another_drivers_volume_out_of_the_nodes_reach_strands_the_claim() {
    let mut cluster = stranded();
    assert!(cluster.reaches(|api| api.pod("a").is_some_and(|pod| pod.unschedulable.is_some())));
    let api = &mut cluster.api;
    api.edit(Kind::Node, "node1", json!({"spec": null}));
    let in_zone = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]});
    let spec = json!({
        "claimRef": {"namespace": objects::NAMESPACE, "name": "theirs"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
    });
    api.create(Kind::Pv, json!({"metadata": {"name": "zonal"}, "spec": spec})).unwrap();
    api.create(Kind::Claim, objects::claim("theirs", 1)).unwrap();
    api.edit(Kind::Claim, "theirs", json!({"spec": {"volumeName": "zonal"}}));

    api.edit(Kind::Pod, "a", objects::pod("a", &["a0".into(), "theirs".into()]));
    assert_eq!(api.state("a0"), (Stranded, NodeAffinity));
    api.edit(Kind::Node, "node1", json!({"metadata": {"labels": {"zone": "b"}}}));
    assert_eq!(api.state("a0"), (Healthy, InUse));
}

#[test]
fn a_year_on_a_node_that_is_not_ready_deletes_no_claim() {
    let mut cluster = stranded();
    let before = uid(&cluster, "a0");
    let ready =
        json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": cluster.api.now});
    cluster.api.edit(Kind::Node, "node1", json!({"status": {"conditions": [ready]}}));
    cluster.settle();

    cluster.api.now = after(cluster.api.now, Duration::from_secs(365 * 86_400));
    cluster.restart_operator();
    cluster.settle();

    assert_eq!(uid(&cluster, "a0"), before);
    assert_eq!(cluster.api.state("a0"), (Stranded, NodeNotReady));
}

#[test]
fn no_claim_of_a_pod_is_fenced_or_deleted_until_all_could_be_created_again() {
    let mut cluster = Cluster::new(0, json!({}));
    let claims = ["a0", "a1"];
    claims.iter().for_each(|claim| cluster.api.place(claim, 2, "node1"));
    cluster.settle();
    let generations = |api: &Api| claims.map(|claim| api.volume_of(claim).unwrap().generation);
    let before = (claims.map(|claim| uid(&cluster, claim)), generations(&cluster.api));
    cluster.api.cordon("node1");
    cluster.api.forbidden.insert("a1".into());

    cluster.deploy("a", &[2, 2]);
    cluster.wait(300);

    assert_eq!((claims.map(|claim| uid(&cluster, claim)), generations(&cluster.api)), before);
    for claim in claims {
        assert_eq!(cluster.api.told(claim, "shop/a1 could not be created again"), 1);
    }
    assert!(cluster.api.refusals < 20, "it was asked {} times", cluster.api.refusals);
    cluster.settle();
    assert_moved_once(&cluster);
}

#[test]
fn a_refusal_or_a_finalizer_that_comes_late_keeps_the_claim_and_lifts_the_fence() {
    let refuse: fn(&mut Api) = |api| api.forbidden.extend(["a0".into()]);
    let hold: fn(&mut Api) = |api| {
        api.edit(Kind::Claim, "a0", json!({"metadata": {"finalizers": ["example.com/x"]}}));
    };
    for (obstruct, words) in [(refuse, "could not be created again"), (hold, "example.com/x")] {
        for stage in [is_fenced, is_saved] {
            let mut cluster = stranded();
            let before = uid(&cluster, "a0");
            assert!(cluster.reaches(stage));

            cluster.behind_the_controllers_back(obstruct);
            cluster.wait(100);

            assert_eq!(uid(&cluster, "a0"), before);
            assert!(!cluster.api.claim("a0").unwrap().meta.terminating, "{words}");
            assert!(!is_fenced(&cluster.api) && !is_saved(&cluster.api), "{words}");
            assert_eq!(cluster.api.told("a0", words), 1);
        }
    }
}

#[test]
fn no_claim_of_a_pod_stays_fenced_while_another_has_lost_its_data() {
    let mut cluster = stranded();
    cluster.api.place("b0", 1, "node1");
    cluster.api.place("b1", 1, "node1");
    cluster.settle();
    let lost = cluster.api.claim("b0").unwrap().volume_name().first_copy();
    cluster.nodes[0].disk.remove(&lost).unwrap();
    cluster.deploy("b", &[1, 1]);
    cluster.settle();
    assert_eq!(cluster.api.volume_of("b1").unwrap().spec.intent, Intent::Keep);
    assert_eq!(cluster.api.told("b1", "shop/b0 cannot be proved empty"), 1);
}

#[test]
fn a_claim_is_stranded_when_the_room_for_its_sibling_goes() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 1, "node1");
    cluster.settle();
    cluster.fill("a0");
    // Without a report the controller knows of no obstacle.
    cluster.power_off(&"node1".into());
    cluster.api.delete(&Api::target(Kind::PoolNode, "node1")).unwrap();
    cluster.deploy("a", &[1, 11]);
    cluster.wait(40);
    cluster.api.edit(Kind::Node, "node1", objects::node("node1"));
    cluster.wait(5);
    assert_eq!(cluster.api.claim("a0").unwrap().mark(), Some((Healthy, InUse)));
    cluster.settle();
    assert_eq!(cluster.api.claim("a0").unwrap().mark(), Some((Stranded, NoRoom)));
}

#[test]
fn the_fence_is_lifted_if_a_person_deletes_the_claim_and_a_pod_holds_it() {
    let mut cluster = stranded();
    assert!(cluster.reaches(is_fenced));

    cluster.api.edit(Kind::Pod, "a", on_node1());
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.settle();

    assert_eq!(cluster.api.volume_of("a0").unwrap().spec.intent, Intent::Keep);
}
