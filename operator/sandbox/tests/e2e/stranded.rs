//! Claims whose node cannot run their pod.

use crate::harness::*;

fn serve(case: &Case) {
    case.serve(json!({"recovery": {"strandedAfter": "1s"}}));
}

fn away_from_node1(pod: Value) -> Value {
    pod.spec(only_on(&["node2", "node3"]))
}

#[test]
#[ignore = "needs the sandbox"]
fn a_stale_choice_is_handed_back_before_anything_is_made() {
    let case = Case::new("stale-choice");
    serve(&case);
    case.apply(away_from_node1(pod("app", &["data"])));
    case.wait(POD, "app", |pod| condition(pod, "PodScheduled")["status"] == "False");

    let claim = case.apply(placed(case.claim("data", "1Mi"), "node1"));

    assert_ne!(case.running("app"), "node1");
    assert_says(&case.event("data", "HandedBack"), &["node1", "affinity"]);
    assert_eq!(uid_of(&case.get(CLAIM, "data")), uid_of(&claim));
}

#[test]
#[ignore = "needs the sandbox"]
fn unused_volumes_are_replaced_for_a_deployment_and_a_stateful_set() {
    let case = Case::new("replace");
    serve(&case);
    for name in ["a", "b", "data-db-0"] {
        let claim = case.claim(name, "1Mi").with(json!({"metadata": {"labels": {"team": "x"}}}));
        case.apply(placed(claim.annotated("note", "kept"), "node1"));
        case.bound(name);
    }

    case.apply(workload(DEPLOYMENT, 1, &away_from_node1(pod("web", &["a", "b"]))));
    case.apply(stateful_set(1, &away_from_node1(pod("db", &[])), &case.claim("data", "1Mi")));

    case.replicas("web", 1);
    case.running("db-0");
    let claim = case.get(CLAIM, "a");
    assert_eq!(claim["metadata"]["labels"]["team"], "x");
    assert_eq!((annotation(&claim, "note"), annotation(&claim, names::REPLACED)), ("kept", "1"));
    until("the unused volumes to go", || volumes_in("node1", &case.path), Vec::is_empty);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_that_holds_data_is_reported_with_its_obstacle_and_never_deleted() {
    let case = Case::exclusive("holds-data");
    serve(&case);
    case.place("data", "10Mi", "node1");
    case.run("writer", &["data"]);
    let (claim, checksum) = (case.get(CLAIM, "data"), case.write("writer", "data"));
    case.remove(POD, "writer");
    add_extended_resource("node2", "example.test/widget", 1);
    let widget = container(json!({"resources": {"limits": {"example.test/widget": "1"}}}));
    let taint = json!({"taints": [{"key": "busy", "effect": "NoSchedule"}]});
    let rows = [
        (json!({}), widget, "InsufficientResources"),
        (json!({}), only_on(&["node2"]), "NodeAffinity"),
        (taint, json!({}), "NodeTainted"),
        (json!({"taints": [], "unschedulable": true}), json!({}), "NodeCordoned"),
    ];
    for (node, spec, reason) in rows {
        set_node_spec("node1", node);
        case.apply(pod("app", &["data"]).spec(spec));
        assert_says(&case.state("data", "stranded", reason), &["node1", "delete the claim"]);
        case.event("data", "holds data");
        case.wait(POOL, "holds-data", |pool| pool["status"]["attention"] == "1 stranded");
        case.remove(POD, "app");
    }

    set_node_spec("node1", json!({"unschedulable": false}));
    case.run("app", &["data"]);
    assert_eq!(uid_of(&case.get(CLAIM, "data")), uid_of(&claim));
    assert_eq!(case.checksum("app", "data"), checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_volume_that_cannot_be_proved_unused_stays() {
    let case = Case::new("unproved");
    serve(&case);
    case.apply(placed(case.claim("local", "1Mi").annotated("volumeType", "local"), "node1"));
    case.bound("local");
    let seeded = case.place("seeded", "1Mi", "node1");
    on("node1", &format!("touch {}/copied-in", directory_of(&seeded)));

    for claim in ["local", "seeded"] {
        case.apply(away_from_node1(pod(claim, &[claim])));
    }

    assert_says(&case.event("local", "NotReplaced"), &["mounts without the agent"]);
    assert_says(&case.event("seeded", "NotReplaced"), &["holds data"]);
    case.run("reader", &["seeded"]);
    assert_eq!(case.sh("reader", "ls /seeded"), "copied-in");
}

#[test]
#[ignore = "needs the sandbox"]
fn the_report_policy_waits_for_a_person() {
    let case = Case::new("report-only");
    case.serve(json!({"recovery": {"stranded": "Report", "strandedAfter": "1s"}}));
    let pv = case.place("data", "1Mi", "node1");
    case.apply(away_from_node1(pod("app", &["data"])));
    case.state("data", "stranded", "NodeAffinity");
    throughout(3, "the volume stays", || name_of(&case.bound("data")) == name_of(&pv));

    serve(&case);

    assert_ne!(case.running("app"), "node1");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pods_unused_claim_on_another_node_joins_the_one_with_data() {
    let case = Case::new("apart");
    serve(&case);
    case.place("data", "1Mi", "node1");
    case.place("logs", "1Mi", "node2");
    case.place("archive", "1Mi", "node3");
    let [checksum, _] = ["data", "archive"].map(|claim| case.with_data(claim, "1Mi").1);

    case.apply(pod("torn", &["data", "archive"]));
    let message = case.state("data", "stranded", "NodeAffinity");
    assert_says(
        &message,
        &[
            "cannot reach claim apart/archive on node3",
            "together on one node",
            "localpool move pvc/",
        ],
    );
    case.remove(POD, "torn");

    assert_eq!(case.run("app", &["data", "logs"]), "node1");
    assert_eq!(case.checksum("app", "data"), checksum);
}
