//! Pods that are bound to one node while their claim's PV is on another.

use localpool_api::Reason::*;
use localpool_plan::model::Kind;
use serde_json::{Value, json};

use crate::{
    model::{Api, Cluster},
    objects,
};

/// Pod `a` is on node2 and older than the PV on node1, as when `restore` has replaced that.
fn misplaced(is_bare: bool) -> Cluster {
    let mut cluster = Cluster::new(0, json!({"resize": {"restartPods": "Never"}}));
    let created = cluster.api.now;
    cluster.api.place("a0", 1, "node1");
    cluster.settle();
    cluster.wait(10);
    let mut pod = objects::pod("a", &["a0".into()]);
    pod["spec"]["nodeName"] = json!("node2");
    if is_bare {
        pod["metadata"]["ownerReferences"] = Value::Null;
    } else {
        cluster.deploy("a", &[1]);
    }
    cluster.api.create(Kind::Pod, pod).unwrap();
    cluster.api.edit(Kind::Pod, "a", json!({"metadata": {"creationTimestamp": created}}));
    cluster
}

fn stays(api: &Api) -> bool {
    api.pod("a").is_some_and(|pod| !pod.meta.terminating && pod.node == Some("node2".into()))
}

#[test]
fn a_waiting_pod_follows_its_volume_through_a_crash_at_any_write() {
    for is_bare in [false, true] {
        let crashes_after = |writes: &u64| {
            let mut cluster = misplaced(is_bare);
            let last = cluster.api.writes + writes;
            let was_under_way = cluster.reaches(|api| api.writes >= last);
            cluster.restart_operator();
            cluster.settle();
            assert_eq!(cluster.api.runs_on("a"), Some("node1"));
            cluster.assert_at_rest(false);
            was_under_way
        };
        assert!((0..).take_while(crashes_after).count() > 4);
    }
}

#[test]
fn a_bare_pods_copy_is_kept_though_the_cache_lacks_its_deletion() {
    let mut cluster = misplaced(true);
    assert!(cluster.reaches(|api| !api.volume_of("a0").unwrap().spec.saved_pods.is_empty()));
    cluster.api.edit(Kind::Pod, "a", json!({"metadata": {"finalizers": ["example.com/x"]}}));

    cluster.behind_the_controllers_back(|api| api.delete(&Api::target(Kind::Pod, "a")).unwrap());
    cluster.settle();

    assert_eq!(cluster.api.runs_on("a"), Some("node1"));
}

#[test]
fn a_pod_that_has_run_anything_stays_though_the_cache_lacks_that() {
    let init = json!([{"name": "init", "state": {"running": {}}}]);
    for status in [json!({"phase": "Running"}), json!({"initContainerStatuses": init})] {
        let mut cluster = misplaced(false);

        cluster.behind_the_controllers_back(|api| {
            api.edit(Kind::Pod, "a", json!({"status": status}));
        });
        cluster.settle();

        assert!(stays(&cluster.api), "{status}");
        let is_reported = cluster.api.events.iter().any(|it| it.cause.reason == PodOnWrongNode);
        assert_eq!(is_reported, status["phase"] != "Running", "{status}");
    }
}

#[test]
fn a_pod_that_asked_for_its_node_or_has_a_finalizer_is_only_reported() {
    let later = misplaced(false).api.now;
    for (metadata, words) in [
        (json!({"creationTimestamp": later}), "without spec.nodeName"),
        (json!({"finalizers": ["example.com/x"]}), "finalizer example.com/x"),
    ] {
        let mut cluster = misplaced(false);
        cluster.api.edit(Kind::Pod, "a", json!({"metadata": metadata}));

        cluster.settle();

        assert!(stays(&cluster.api));
        assert_eq!(cluster.api.told("a", words), 1);
    }
}

#[test]
fn a_bare_pod_stays_until_it_could_be_created_again() {
    let mut cluster = misplaced(true);
    cluster.api.forbidden.insert("a".into());

    cluster.wait(100);

    assert!(stays(&cluster.api) && cluster.api.volume_of("a0").unwrap().spec.saved_pods.is_empty());
    let warnings = cluster.api.events.iter().filter(|it| it.cause.reason == PodOnWrongNode);
    assert_eq!(warnings.count(), 1);
    cluster.settle();
    assert_eq!(cluster.api.runs_on("a"), Some("node1"));
}
