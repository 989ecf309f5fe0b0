//! Moves that are cancelled, and what else can happen to a claim during one.

use super::journal::*;
use crate::harness::*;

fn slowly_to_node2() -> Value {
    json!({"claims": ["data-db-0"], "node": "node2", "bandwidth": "100Ki"})
}

#[test]
#[ignore = "needs the sandbox"]
fn a_slow_copy_is_cancelled_and_the_next_follows_a_resize_and_a_new_bandwidth() {
    let case = Case::new("move-slow");
    case.serve(json!({"backend": "Image", "fsType": "xfs"}));
    let checksum = start(&case, "db", case.claim("data", "300Mi"));
    case.sh("db-0", "dd if=/dev/urandom of=/data/big bs=1M count=30");
    let has_begun = |it: &Value| it["status"]["copied"].as_str().is_some_and(|it| it != "0");

    case.start_move("first", slowly_to_node2());
    case.wait(VOLUME_MOVE, "first", has_begun);
    case.start_move("second", slowly_to_node2());
    assert_says(&case.move_is("second", "Waiting", "WaitingForTurn"), &["VolumeMove first"]);
    case.remove(VOLUME_MOVE, "second");
    case.remove(VOLUME_MOVE, "first");
    assert_no_trace(&case, "node2");
    assert_whole(&case, "db", "node1", &checksum, 0);

    case.start_move("third", slowly_to_node2());
    case.wait(VOLUME_MOVE, "third", has_begun);
    case.request("data-db-0", "400Mi");
    case.has_capacity("data-db-0", "400Mi");
    assert_eq!(case.get(VOLUME_MOVE, "third")["status"]["phase"], "Copying");
    let edit = |spec| case.all(VOLUME_MOVE).try_patch("third", json!({"spec": spec}));
    assert_says(&edit(json!({"node": "node3"})).unwrap_err(), &["node cannot change"]);
    assert_says(&edit(json!({"bandwidth": 100})).unwrap_err(), &["like 100Mi"]);
    edit(json!({"bandwidth": "1Gi"})).unwrap();

    case.move_is("third", "Done", "Moved");
    assert_whole(&case, "db", "node2", &checksum, 1);
    assert!(case.df_mib("db-0", "data") > 300);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_cancel_after_the_eviction_gives_the_source_back() {
    let case = Case::new("move-cancel");
    case.serve(json!({"volumeType": "hostPath"}));
    let checksum = start(&case, "db", case.claim("data", "20Mi"));
    let old = case.bound("data-db-0");
    hold(&case, "db");
    case.start_move("db", json!({"claims": ["data-db-0"], "node": "node2"}));
    await_eviction(&case, "db");
    case.state("data-db-0", "moving", "Switching");
    assert_ne!(annotation(&case.bound("data-db-0"), names::UNCOMMITTED), "");
    assert_eq!(volumes_in("node2", &case.path), Vec::<String>::new());

    case.remove(VOLUME_MOVE, "db");
    assert_no_trace(&case, "node2");
    let_go(&case, "db");

    assert_whole(&case, "db", "node1", &checksum, 1);
    assert_eq!(directory_of(&case.bound("data-db-0")), directory_of(&old));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_that_is_deleted_while_it_is_switched_takes_both_copies_with_it() {
    let case = Case::new("move-deleted");
    case.serve(json!({}));
    start(&case, "db", case.claim("data", "20Mi"));
    let pv = case.bound("data-db-0");
    hold(&case, "db");
    case.start_move("db", json!({"claims": ["data-db-0"], "node": "node2"}));
    await_eviction(&case, "db");

    case.all(STATEFUL_SET).delete("db");
    case.all(CLAIM).delete("data-db-0");
    assert_says(&case.move_is("db", "Failed", "UnknownClaim"), &["was deleted"]);
    assert!(is(&case.get(VOLUME_MOVE, "db"), "Stalled"));
    let_go(&case, "db");

    case.gone(PV, name_of(&pv));
    assert_no_trace(&case, "node2");
    assert_eq!(find_files("node1", &format!("{} -name 'pvc-*'", case.path)), Vec::<String>::new());
}

#[test]
#[ignore = "needs the sandbox"]
fn a_namespace_that_is_deleted_takes_its_moves_and_their_copies_with_it() {
    // Its two moves take both of node1's turns.
    let case = Case::exclusive("move-namespace");
    case.serve(json!({}));
    start(&case, "db", case.claim("data", "40Mi"));
    case.sh("db-0", "dd if=/dev/urandom of=/data/big bs=1M count=30");
    case.start_move("copying", slowly_to_node2());
    // A bare pod is saved in the PoolMove, and cannot be created again in a namespace that is going.
    let pv = case.place("data", "20Mi", "node1");
    case.apply(journal_pod("solo-0", &["data"]));
    case.running("solo-0");
    hold(&case, "solo");
    case.start_move(
        "switching",
        json!({"claims": ["data"], "node": "node2", "restartPods": "Any"}),
    );
    await_eviction(&case, "solo");
    assert_eq!(case.get(VOLUME_MOVE, "copying")["status"]["phase"], "Copying");
    let pvs = [pv.clone(), case.bound("data-db-0")];

    NAMESPACE.all().delete(&case.name);
    case.gone(POD, "db-0");
    on("node1", &format!("rm {}/hold", directory_of(&pv)));

    case.gone(NAMESPACE, &case.name);
    pvs.iter().for_each(|pv| case.gone(PV, name_of(pv)));
    assert_no_trace(&case, "node2");
    // Kubernetes deletes the pods first. So the move may commit, and leave its source in the trash.
    let leaks = || {
        case.purge_old_copies();
        find_files("node1", &format!("{} -name 'pvc-*'", case.path))
    };
    until("the sources to go", leaks, Vec::is_empty);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_switch_survives_the_loss_of_its_poolvolumes_and_is_cancelled_with_its_poolmove() {
    let case = Case::new("move-records");
    case.serve(json!({}));
    let checksum = start(&case, "db", case.claim("data", "20Mi"));
    hold(&case, "db");
    case.start_move("first", json!({"claims": ["data-db-0"], "node": "node2"}));
    await_eviction(&case, "db");
    let record = name_of(&case.pool_moves()[0]).to_owned();
    POOL_MOVE.all().patch(&record, json!({"metadata": {"finalizers": null}}));
    POOL_MOVE.all().delete(&record);
    case.move_is("first", "Failed", "MoveCancelled");
    let_go(&case, "db");
    assert_no_trace(&case, "node2");
    assert_whole(&case, "db", "node1", &checksum, 1);

    hold(&case, "db");
    case.start_move("second", json!({"claims": ["data-db-0"], "node": "node2"}));
    await_eviction(&case, "db");
    case.kubectl(&format!("delete poolvolumes --wait=false -l {}={}", names::POOL, case.name));
    let_go(&case, "db");
    case.move_is("second", "Done", "Moved");
    assert_whole(&case, "db", "node2", &checksum, 2);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_target_that_the_scheduler_refuses_does_not_leave_the_workload_down() {
    let case = Case::new("move-refused");
    case.serve(json!({}));
    // localpool does not weigh host ports, so only the scheduler knows of this clash.
    let port = container(json!({"ports": [{"containerPort": 80, "hostPort": 31913}]}));
    case.apply(pod("neighbour", &[]).spec(port.clone()).spec(only_on(&["node2"])));
    case.running("neighbour");
    case.place("data-db-0", "20Mi", "node1");
    case.apply(
        journal("db", &case.claim("data", "20Mi")).spec(json!({"template": {"spec": port}})),
    );
    case.running("db-0");
    let checksum = case.write("db-0", "data");

    case.start_move("db", json!({"claims": ["data-db-0"], "node": "node2"}));

    assert_says(&case.move_is("db", "Failed", "Unschedulable"), &["db-0", "free ports"]);
    assert_whole(&case, "db", "node1", &checksum, 1);
    assert_no_trace(&case, "node2");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pod_that_starts_on_files_in_the_sources_place_is_restarted_on_its_volume() {
    let case = Case::new("move-stand-in");
    case.serve(json!({"volumeType": "local"}));
    let checksum = start(&case, "db", case.claim("data", "20Mi"));
    let directory = directory_of(&case.bound("data-db-0"));
    // The replacement gets no node until the move gives up, so the source stays set aside.
    let port = container(json!({"ports": [{"containerPort": 80, "hostPort": 31914}]}));
    case.apply(pod("neighbour", &[]).spec(port.clone()).spec(only_on(&["node2"])));
    case.running("neighbour");
    let mut template = case.get(STATEFUL_SET, "db")["spec"]["template"].clone().spec(port);
    template["metadata"] = json!({});
    let edit = json!({"template": template, "updateStrategy": {"type": "OnDelete", "rollingUpdate": null}});
    case.all(STATEFUL_SET).patch("db", json!({"spec": edit}));
    case.start_move("db", json!({"claims": ["data-db-0"], "node": "node2"}));
    eventually("the source to be set aside", || !exists("node1", &directory));

    on("node1", &format!("mkdir {directory}; touch {directory}/foreign"));
    case.remove(VOLUME_MOVE, "db");
    case.state("data-db-0", "moving", "DirectoryTaken");
    assert_eq!(case.running("db-0"), "node1");
    let misled = case.get(POD, "db-0");
    on("node1", &format!("mv {directory} {directory}.away"));

    case.wait(POD, "db-0", |pod| is_running(pod) && uid_of(pod) != uid_of(&misled));
    assert_whole(&case, "db", "node1", &checksum, 1);
    assert_no_trace(&case, "node2");
}
