//! Replicas that leave a lost node by themselves, and `release pvc/NAME`.

use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_replica_of_a_deleted_node_runs_elsewhere_and_its_old_data_is_there_when_the_node_returns() {
    let case = Case::exclusive("auto-release");
    case.serve(json!({"backend": "Image", "resize": {"auto": {"limit": "1Gi"}}}));
    // Not the controller's node, whose loss another test covers.
    let lost = NODES
        .into_iter()
        .find(|node| pods_of("controller")[0]["spec"]["nodeName"] != *node)
        .unwrap();
    let others = NODES.into_iter().filter(|node| *node != lost);
    for (ordinal, node) in [lost].into_iter().chain(others).enumerate() {
        case.place(&format!("data-db-{ordinal}"), "300Mi", node);
    }
    let set = stateful_set(3, &pod("db", &[]), &case.claim("data", "300Mi"));
    case.apply(set.annotated(names::RELEASE_AFTER, "3s"));
    case.place("alone", "300Mi", lost);
    case.replicas("db", 3);
    let checksum = case.write("db-0", "data");
    case.sh("db-0", "fallocate -l 200M /data/large");
    case.has_capacity("data-db-0", "375Mi");
    let (old, old_pod) = (case.bound("data-db-0"), case.get(POD, "db-0"));

    retire_node(lost);

    case.event("data-db-0", "Warning ReleasePending");
    assert_says(&case.event("data-db-0", "Warning ReleasedAutomatically"), &[&directory_of(&old)]);
    case.wait(POD, "db-0", |pod| is_running(pod) && pod["spec"]["nodeName"] != lost);
    assert_eq!(case.sh("db-0", "ls -A /data"), "");
    let claim = case.has_capacity("data-db-0", "375Mi");
    assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "300Mi");
    case.wait(CLAIM, "data-db-0", |claim| annotation(claim, names::RELEASED_AT).is_empty());
    case.state("alone", "lost", "NodeDeleted");

    SANDBOX.start_node(lost).unwrap();

    case.listed(lost, name_of(&old), "Orphan");
    assert_says(&case.event("data-db-0", "Warning EarlierData"), &["pvc/data-db-0", "--replace"]);
    case.state("alone", "dangling", "Idle");
    assert_eq!(on(lost, &format!("grep -c {} /proc/mounts || true", uid_of(&old_pod))), "0");
    case.kubectl(&format!("localpool restore {} --claim old --yes", name_of(&old)));
    case.assert_data("old", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn an_out_of_service_node_gives_up_a_replica_only_while_another_is_ready() {
    let case = Case::exclusive("out-of-service");
    case.serve(json!({}));
    CLASS.all().patch(&case.name, json!({}).annotated(names::RELEASE_AFTER, "1s"));
    case.place("data-db-0", "8Mi", "node3");
    case.place("data-db-1", "8Mi", "node2");
    let probe = json!({"exec": {"command": ["test", "!", "-e", "/data/sick"]}, "periodSeconds": 1, "failureThreshold": 1});
    let db = pod("db", &[]).spec(container(json!({"readinessProbe": probe})));
    case.apply(stateful_set(2, &db, &case.claim("data", "8Mi")));
    case.replicas("db", 2);
    case.write("db-0", "data");
    case.request("data-db-0", "16Mi");
    case.has_capacity("data-db-0", "16Mi");
    case.all(CLAIM).patch("data-db-0", json!({}).annotated(names::AUTO_GROW, "false"));
    let old = case.bound("data-db-0");
    case.sh("db-1", "touch /data/sick");
    case.wait(POD, "db-1", |pod| !is(pod, "Ready"));

    let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoSchedule"});
    set_node_spec("node3", json!({"taints": [taint]}));

    assert_says(
        &case.event("data-db-0", "Warning NotReleased"),
        &["no other pod of its owner is Ready"],
    );
    assert_says(&case.kubectl("localpool why pvc/data-db-0"), &["Warning (NotReleased)"]);
    assert_eq!(case.bound("data-db-0")["spec"], old["spec"]);

    case.sh("db-1", "rm /data/sick");

    case.wait(POD, "db-0", |pod| is_running(pod) && pod["spec"]["nodeName"] != "node3");
    // Whether the StatefulSet or the controller has created the claim again.
    assert_eq!(annotation(&case.has_capacity("data-db-0", "16Mi"), names::AUTO_GROW), "false");
    case.listed("node3", name_of(&old), "Released");
    assert!(exists("node3", &format!("{}/file", directory_of(&old))));
}

#[test]
#[ignore = "needs the sandbox"]
fn release_gives_up_only_the_claims_that_are_named() {
    let case = Case::new("release-named");
    let disk = case.serve_disk(json!({}), "node3", "ext4", "64M");
    let [(pv, _), (_, checksum), _] =
        ["data", "kept", "log"].map(|claim| case.with_data(claim, "4Mi"));
    let release = |arguments: &str| case.try_kubectl(&format!("localpool release {arguments}"));
    assert_says(&release("pvc/data --yes").unwrap_err(), &["is intact"]);
    assert_says(&release("pvc/nothing --yes").unwrap_err(), &["does not exist"]);
    assert_says(&release("node3 pvc/data --yes").unwrap_err(), &["name one NODE"]);
    disk.unmount();
    for claim in ["data", "kept", "log"] {
        case.state(claim, "lost", "DiskMissing");
    }
    case.apply(pod("app", &["data", "log"]));

    assert_says(
        &release("pvc/data --dry-run").unwrap(),
        &["once pvc/log is released too", "Dry run"],
    );
    release("pvc/data pvc/log --yes").unwrap();

    case.gone(PV, name_of(&pv));
    disk.mount();
    case.assert_data("kept", &checksum);
    assert!(exists("node3", &format!("{}/file", directory_of(&pv))));
    case.run("new", &["data"]);
    assert_eq!(case.sh("new", "ls -A /data"), "");
}
