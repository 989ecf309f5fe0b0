//! Reboots, missing and swapped disks, full disks and dead nodes.

use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn no_pod_starts_on_an_empty_stand_in_while_the_disk_is_away() {
    let case = Case::new("disk-away");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "64M");
    let kinds = ["csi", "local", "hostpath"];
    let checksums = kinds.map(|kind| {
        case.apply(case.claim(kind, "4Mi").annotated("volumeType", kind));
        case.with_data(kind, "4Mi").1
    });

    disk.unmount();

    for kind in kinds {
        case.apply(pod(kind, &[kind]));
        case.state(kind, "lost", "DiskMissing");
        case.event(kind, "Warning FailedMount");
    }
    case.apply(placed(case.claim("new", "1Mi"), "node1"));
    case.state("new", "pending", "NoPath");
    assert_eq!(on("node1", &format!("ls -A {}", disk.path)), "");

    disk.mount();

    for (kind, checksum) in kinds.iter().zip(checksums) {
        case.running(kind);
        assert_eq!(case.checksum(kind, kind), checksum);
    }
    case.bound("new");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_swapped_disk_is_used_only_once_accepted_and_its_claims_only_once_released() {
    let case = Case::new("swapped");
    let disk = case.serve_disk(json!({}), "node2", "ext4", "64M");
    let (pv, _) = case.with_data("data", "4Mi");
    let place = format!("node2:{}", disk.path);
    let refusal = case.try_kubectl(&format!("localpool release {place} --yes"));
    assert_says(&refusal.unwrap_err(), &["intact"]);

    disk.unmount();
    disk.format("ext4", "64M");
    disk.mount();

    case.state("data", "lost", "DiskMissing");
    case.follow_advice("pvc/data", "kubectl localpool accept");
    assert_says(&case.kubectl(&format!("localpool accept {place} --yes")), &["Nothing to do"]);
    case.served_by("1/1");
    case.state("data", "lost", "DiskChanged");
    assert_eq!(volumes_in("node2", &disk.path), ["lost+found"]);

    // A finalizer keeps the PV for the second run to see, as a slow controller would.
    let edit_pv = |field: &str| {
        let patch = json!({"metadata": {field: ["example.com/slow"]}});
        case.kubectl(&format!("patch pv {} --patch '{patch}'", name_of(&pv)))
    };
    edit_pv("finalizers");
    case.follow_advice("pvc/data", "kubectl localpool release");
    assert_says(&case.kubectl(&format!("localpool release {place} --yes")), &["Nothing to do"]);
    edit_pv("$deleteFromPrimitiveList/finalizers");
    case.gone(PV, name_of(&pv));
    case.run("app", &["data"]);
    assert_eq!(case.sh("app", "ls -A /data"), "");
}

#[test]
#[ignore = "needs the sandbox"]
fn release_makes_the_claim_again_though_its_pv_was_deleted_first() {
    let case = Case::new("release-late");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "64M");
    let (pv, _) = case.with_data("data", "4Mi");
    let old = case.get(CLAIM, "data");
    disk.unmount();
    case.state("data", "lost", "DiskMissing");
    PV.all().delete(name_of(&pv));
    // While the plugin waits for this pod to go, the PV can vanish unseen.
    case.apply(pod("app", &["data"]));
    case.event("app", "Warning FailedMount");

    case.kubectl(&format!("localpool release node1:{} --yes", disk.path));

    case.gone(PV, name_of(&pv));
    assert_ne!(uid_of(&case.get(CLAIM, "data")), uid_of(&old));
    case.state("data", "pending", "WaitingForConsumer");
    disk.mount();
    case.gone(POOL_VOLUME, name_of(&pv));
    assert!(exists("node1", &format!("{}/file", directory_of(&pv))));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_dead_disk_that_is_released_and_leaves_the_config_is_forgotten_and_not_erased() {
    let case = Case::new("not-replaced");
    let disk = case.serve_disk(json!({}), "node3", "ext4", "64M");
    let (pv, checksum) = case.with_data("data", "4Mi");
    let use_path = |path: &str| {
        case.config(
            "node3",
            json!({"nodeName": "node3", "paths": [{"path": path, "reserved": "0"}]}),
        )
    };
    disk.unmount();
    case.state("data", "lost", "DiskMissing");
    case.kubectl(&format!("localpool release node3:{} --yes", disk.path));
    case.gone(PV, name_of(&pv));

    use_path(&case.path);

    case.gone(POOL_VOLUME, name_of(&pv));
    case.wait(POOL, "not-replaced", |pool| is(pool, "Ready") && !is(pool, "Degraded"));
    disk.mount();
    use_path(&disk.path);
    case.reports(POOL, "not-replaced", "Degraded", &directory_of(&pv));
    case.kubectl(&format!("localpool restore {} --claim old --yes", name_of(&pv)));
    case.assert_data("old", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_is_deleted_from_a_disk_with_no_byte_free() {
    let case = Case::new("disk-full");
    let disk = case.serve_disk(json!({}), "node3", "ext4", "32M");
    let (pv, _) = case.with_data("data", "4Mi");
    on("node3", &format!("dd if=/dev/zero of={}/other bs=1k 2>/dev/null || sync", disk.path));
    case.wait(POOL, "disk-full", |pool| pool["status"]["free"] == "0");

    case.remove(CLAIM, "data");

    case.gone(PV, name_of(&pv));
    assert_eq!(volumes_in("node3", &disk.path), ["lost+found", "other"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_is_deleted_from_a_node_under_disk_pressure() {
    let case = Case::exclusive("disk-pressure");
    case.serve(json!({}));
    case.place("data", "1Mi", "node3");
    let (pv, _) = case.with_data("data", "1Mi");
    let ordinary = pod("ordinary", &[]).spec(json!({"nodeName": "node3"}));
    case.apply(ordinary);
    case.running("ordinary");

    let _pressure = DiskPressure::on("node3");
    case.wait(POD, "ordinary", |pod| pod["status"]["reason"] == "Evicted");
    case.remove(CLAIM, "data");

    case.gone(PV, name_of(&pv));
    assert!(!exists("node3", &directory_of(&pv)));
    assert!(is(&case.get(NODE, "node3"), "DiskPressure"));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_deletion_that_hangs_holds_up_no_other_volume_of_the_node() {
    let case = Case::new("hung-delete");
    let disk = case.serve_disk(json!({}), "node2", "ext4", "64M");
    let (pv, _) = case.with_data("data", "1Mi");
    let paths = json!([{"path": disk.path, "cordon": true}, {"path": case.path, "reserved": "0", "capacity": "1Gi"}]);
    case.config("node2", json!({"nodeName": "node2", "paths": paths}));
    case.wait(POOL, "hung-delete", |pool| pool["status"]["free"] == "1Gi");

    disk.freeze();
    case.remove(CLAIM, "data");
    case.wait(POOL_VOLUME, name_of(&pv), |volume| volume["spec"]["intent"] == "Erase");

    let (other, _) = case.with_data("other", "1Mi");
    case.remove(CLAIM, "other");
    case.gone(PV, name_of(&other));
    assert!(exists("node2", &directory_of(&pv)));
    disk.thaw();
    case.gone(PV, name_of(&pv));
}

#[test]
#[ignore = "needs the sandbox"]
fn every_node_cold_starts_with_the_controller_down_and_volumes_mount() {
    let case = Case::exclusive("cold-start");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    let checksums = NODES.map(|node| {
        case.place(node, "16Mi", node);
        case.run(node, &[node]);
        case.write(node, node)
    });
    scale_controller(0);

    NODES.iter().for_each(|node| SANDBOX.stop_node(node).unwrap());
    NODES.iter().for_each(|node| SANDBOX.start_node(node).unwrap());

    for (node, checksum) in NODES.into_iter().zip(checksums) {
        let read = || case.try_sh(node, &format!("sha256sum </{node}/file"));
        assert_eq!(until("the pod to run again", read, Result::is_ok), Ok(checksum));
    }
    assert_eq!(loop_devices("node1", &case.path).len(), 3);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_deleted_node_rejoins_intact_and_a_dead_ones_claims_are_released_without_erasing() {
    let case = Case::exclusive("dead-node");
    case.serve(json!({}));
    case.place("data", "1Mi", "node3");
    let (pv, checksum) = case.with_data("data", "1Mi");
    let delete_node = || {
        retire_node("node3");
        case.state("data", "lost", "NodeDeleted")
    };

    assert_says(&delete_node(), &["kubectl localpool release node3"]);
    SANDBOX.start_node("node3").unwrap();
    case.assert_data("data", &checksum);

    case.apply(workload(DEPLOYMENT, 1, &pod("app", &["data"])));
    case.replicas("app", 1);
    delete_node();
    let mut procedure = case.runbook("A node is dead", &[("pvc-1234", name_of(&pv))]);
    procedure.next_step();
    assert_ne!(case.replicas("app", 1)[0]["spec"]["nodeName"], "node3");

    SANDBOX.start_node("node3").unwrap();
    case.reports(POOL, "dead-node", "Degraded", &directory_of(&pv));
    procedure.next_step();
    case.assert_data("db-old", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_record_from_a_newer_version_is_reported_and_its_volume_is_not_deleted() {
    let case = Case::new("newer-record");
    case.serve(json!({}));
    let (pv, _) = case.with_data("data", "1Mi");
    let record = format!("{}/.localpool/volumes/{}.json", case.path, name_of(&pv));
    let set_version =
        |version| on(node_of(&pv), &format!("sed -i '2s/[0-9]\\+/{version}/' {record}"));

    set_version(99);
    case.remove(CLAIM, "data");

    case.reports(POOL, "newer-record", "Degraded", "upgrade localpool");
    assert!(exists(node_of(&pv), &format!("{}/file", directory_of(&pv))));
    set_version(1);
    case.gone(PV, name_of(&pv));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_node_that_comes_back_blank_under_its_old_name_is_not_taken_for_the_old_one() {
    let case = Case::exclusive("blank-node");
    case.serve(json!({}));
    case.place("data", "1Mi", "node2");
    let (_, checksum) = case.with_data("data", "1Mi");
    let path = &case.path;

    on(
        "node2",
        &format!("mv {path} {path}-aside; rm /var/lib/kubelet/plugins/localpool.dev/paths.json"),
    );
    restart_agent("node2");

    case.state("data", "lost", "DiskMissing");
    assert!(!exists("node2", path));
    on("node2", &format!("mv {path}-aside {path}"));
    case.assert_data("data", &checksum);
}
