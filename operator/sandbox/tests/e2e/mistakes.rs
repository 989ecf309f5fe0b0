//! Things that people delete by mistake, and the ways back.

use crate::harness::*;

/// Takes an object out of etcd, whatever holds it.
pub fn force_away(case: &Case, kind: Kind, name: &str) {
    drop(case.all(kind).try_delete(name));
    eventually("the object to go", || {
        case.all(kind).try_patch(name, json!({"metadata": {"finalizers": null}})).is_err()
    });
}

fn stray(case: &Case, pv: &Value, kind: &str) {
    case.listed(node_of(pv), name_of(pv), kind);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_deleted_claim_comes_back_from_the_trash_until_it_is_purged_or_expires() {
    let case = Case::new("trash");
    case.serve_path(json!({"trashRetention": "1d"}), json!({"capacity": "100Mi"}));
    let (pv, checksum) = case.with_data("data", "60Mi");
    case.remove(CLAIM, "data");
    case.gone(PV, name_of(&pv));
    stray(&case, &pv, "Trash");
    case.wait(POOL, "trash", |pool| pool["status"]["free"] == "240Mi");
    assert_says(&case.kubectl("localpool status trash"), &[name_of(&pv), "trash/data"]);

    assert_says(&case.kubectl("localpool restore pvc/data --dry-run"), &["nothing was changed"]);
    case.try_type("echo n | kubectl localpool restore pvc/data").unwrap_err();
    assert!(case.get(CLAIM, "data").is_null());
    case.kubectl("localpool restore pvc/data --yes");
    assert_says(&case.kubectl("localpool restore pvc/data --yes"), &["Nothing to do"]);
    case.assert_data("data", &checksum);
    let refusal = case.try_kubectl(&format!("localpool purge --yes {}", name_of(&pv)));
    assert_says(&refusal.unwrap_err(), &["delete its claim"]);

    let (purged, _) = case.with_data("purged", "1Mi");
    case.remove(CLAIM, "purged");
    stray(&case, &purged, "Trash");
    case.kubectl(&format!("localpool purge --yes {}", name_of(&purged)));
    assert!(!has_trace(&purged));

    case.pool(json!({"trashRetention": "3s"}));
    let (brief, _) = case.with_data("brief", "1Mi");
    case.remove(CLAIM, "brief");
    eventually("the trash to expire", || !has_trace(&brief));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_purge_that_has_expired_or_is_for_another_disk_or_a_live_volume_erases_nothing() {
    let case = Case::exclusive("stale-purge");
    case.serve(json!({"trashRetention": "1d"}));
    let [trashed, live] = ["trashed", "live"].map(|claim| case.place(claim, "1Mi", "node1"));
    case.remove(CLAIM, "trashed");
    stray(&case, &trashed, "Trash");
    let command = |id: &str, pv: &Value, disk: &str, expires: &str| {
        let (path, volume) = (&case.path, name_of(pv));
        json!({"id": id, "action": "Purge", "path": path, "disk": disk, "volume": volume, "expires": expires})
    };
    let (disk, later) = (annotation(&live, names::DISK), "2999-01-01T00:00:00Z");
    // Each is named after the words of its refusal.
    let commands = [
        command("has expired", &trashed, disk, "2020-01-01T00:00:00Z"),
        command("is not expected to hold disk", &trashed, "another", later),
        command("has a PV", &live, disk, later),
    ];

    // The controller would drop the expired one before the agent saw it.
    scale_controller(0);
    POOL_NODE.all().patch("node1", json!({"spec": {"commands": commands}}));
    // An earlier test's request keeps its answer until it expires.
    let own_answers = || {
        let mut answers = items(&POOL_NODE.all().get("node1")["status"]["answers"]).to_vec();
        answers.retain(|answer| commands.iter().any(|command| command["id"] == answer["id"]));
        answers
    };
    let answers = until("the answers", own_answers, |answers| answers.len() == 3);
    POOL_NODE.all().patch("node1", json!({"spec": {"commands": null}}));

    for answer in &answers {
        assert_says(text(&answer["refusal"]), &[text(&answer["id"])]);
    }
    assert!(has_trace(&trashed) && has_trace(&live));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_partly_erased_volume_is_not_restored_and_deleting_its_pv_erases_the_rest() {
    let case = Case::new("partly-erased");
    let _disk = case.serve_disk(json!({"volumeType": "local"}), "node1", "ext4", "64M");
    let (pv, _) = case.with_data("data", "1Mi");
    let (name, file) = (name_of(&pv), format!("{}/immutable", directory_of(&pv)));
    // Erasing stops at this file.
    on("node1", &format!("touch {file} && chattr +i {file}"));
    case.remove(CLAIM, "data");
    case.wait(POOL_VOLUME, name, |copy| copy["status"]["fault"]["reason"] == "DeleteFailed");

    PV.all().patch(name, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    case.wait(POOL_VOLUME, name, |copy| copy["status"]["fault"]["reason"] == "PartlyErased");
    on("node1", &format!("chattr -i {file}"));

    let refusal = case.try_kubectl(&format!("localpool restore {name} --yes")).unwrap_err();
    assert_says(&refusal, &["is partly erased", &format!("delete PV {name}")]);
    assert!(case.get(CLAIM, "data").is_null() && has_trace(&pv));
    PV.all().delete(name);
    eventually("the rest to be erased", || !has_trace(&pv));
}

fn has_trace(pv: &Value) -> bool {
    let (path, name) = (annotation(pv, localpool_api::names::PATH), name_of(pv));
    !find_files(node_of(pv), &format!("{path} -name '*{name}*'")).is_empty()
}

#[test]
#[ignore = "needs the sandbox"]
fn deleting_the_pv_first_keeps_the_data_until_the_claim_goes_and_leaks_nothing() {
    let case = Case::new("pv-first");
    case.serve(json!({}));
    let (pv, checksum) = case.with_data("data", "1Mi");

    PV.all().delete(name_of(&pv));
    case.assert_data("data", &checksum);
    case.remove(CLAIM, "data");

    case.gone(PV, name_of(&pv));
    assert!(!has_trace(&pv));
}

#[test]
#[ignore = "needs the sandbox"]
fn deleting_our_own_resources_deletes_no_data_and_purges_no_trash() {
    let case = Case::new("unapplied");
    case.serve(json!({"trashRetention": "1d"}));
    let (pv, checksum) = case.with_data("data", "1Mi");
    let (trashed, _) = case.with_data("trashed", "1Mi");
    case.remove(CLAIM, "trashed");
    stray(&case, &trashed, "Trash");
    let before = case.get(POOL_VOLUME, name_of(&pv));

    case.remove(CONFIG, "unapplied-all");
    case.remove(POOL, "unapplied");
    POOL_VOLUME.all().delete(name_of(&pv));

    case.wait(POOL_VOLUME, name_of(&pv), |new| {
        uid_of(new) != uid_of(&before) && new["status"]["phase"] == "Ready"
    });
    case.assert_data("data", &checksum);
    assert!(has_trace(&trashed));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pv_that_was_forced_away_is_reported_and_restored_under_its_claim() {
    let case = Case::new("forced");
    case.serve(json!({}));
    let (pv, checksum) = case.with_data("data", "1Mi");

    force_away(&case, PV, name_of(&pv));

    assert_says(&case.state("data", "lost", "VolumeGone"), &["kubectl localpool restore"]);
    assert_says(&case.try_kubectl("localpool doctor").unwrap_err(), &["forced/data is lost"]);
    case.kubectl("localpool restore pvc/data --yes");
    case.assert_data("data", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_host_path_volume_outlives_a_claim_that_was_forced_away_until_its_pod_stops() {
    let case = Case::new("forced-claim");
    case.serve(json!({"volumeType": "hostPath"}));
    // Each has room for the data, or its reason turns to OverSize once the agent has measured it.
    let claims = ["running", "waiting", "retained"];
    claims.iter().for_each(|claim| drop(case.place(claim, "10Mi", "node2")));
    let [running, waiting, retained] = claims.map(|claim| case.with_data(claim, "10Mi"));
    case.run("app", &["running", "retained"]);
    // kubelet sets its volume up, and then cannot start its container.
    let unstartable = container(json!({"envFrom": [{"configMapRef": {"name": "absent"}}]}));
    case.apply(pod("stuck", &["waiting"]).spec(unstartable));
    case.wait(POD, "stuck", |pod| !pod["spec"]["nodeName"].is_null());
    case.state("waiting", "healthy", "InUse");
    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    PV.all().patch(name_of(&retained.0), retain);

    claims.iter().for_each(|claim| force_away(&case, CLAIM, claim));

    case.doctor_names(&[name_of(&running.0), "pod forced-claim/app still uses it"]);
    case.doctor_names(&[name_of(&waiting.0), "pod forced-claim/stuck still uses it"]);
    case.remove(PV, name_of(&retained.0));
    stray(&case, &retained.0, "Released");
    let purge = || case.try_kubectl(&format!("localpool purge {} --yes", name_of(&retained.0)));
    assert_says(&purge().unwrap_err(), &["pod forced-claim/app may still use"]);
    assert_eq!(case.checksum("app", "running"), running.1);
    assert_eq!(case.checksum("app", "retained"), retained.1);

    ["app", "stuck"].iter().for_each(|pod| case.remove(POD, pod));
    purge().unwrap();
    for (pv, _) in [running, waiting, retained] {
        case.gone(PV, name_of(&pv));
        assert!(!has_trace(&pv));
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pv_applied_from_saved_yaml_looks_deletable_and_its_data_stays() {
    let case = Case::exclusive("saved-yaml");
    case.serve(json!({}));
    let (pv, checksum) = case.with_data("data", "1Mi");
    scale_controller(0);
    case.remove(CLAIM, "data");
    force_away(&case, PV, name_of(&pv));
    let of_server = json!({"uid": null, "resourceVersion": null, "managedFields": null});
    PV.all().apply(&pv.clone().with(json!({"metadata": of_server, "status": null})));
    scale_controller(1);

    case.reports(POOL, "saved-yaml", "Degraded", "restore from YAML");

    case.kubectl("localpool restore pvc/data --yes");
    case.assert_data("data", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn after_an_etcd_restore_a_claim_made_again_gets_its_data_and_no_empty_volume() {
    let case = Case::exclusive("etcd-restore");
    case.serve(json!({}));
    let (pv, checksum) = case.with_data("data", "1Mi");
    scale_controller(0);
    case.remove(CLAIM, "data");
    [PV, POOL_VOLUME].into_iter().for_each(|kind| force_away(&case, kind, name_of(&pv)));
    stray(&case, &pv, "Orphan");
    scale_controller(1);

    case.apply(case.claim("data", "1Mi"));
    case.apply(pod("app", &["data"]));

    assert_says(&case.state("data", "pending", "OrphanHoldsName"), &[&directory_of(&pv)]);
    case.follow_advice("pod/app", "kubectl localpool restore");
    case.running("app");
    assert_eq!(case.checksum("app", "data"), checksum);
    assert_eq!(case.bound("data")["spec"]["persistentVolumeReclaimPolicy"], "Retain");
}

#[test]
#[ignore = "needs the sandbox"]
fn three_controllers_and_fifty_churning_claims_leave_nothing_released() {
    let case = Case::exclusive("three-replicas");
    case.serve(json!({}));
    scale_controller(3);
    let writes = Writes::from_now();
    for index in 0..50 {
        case.apply(placed(case.claim(&format!("c{index}"), "1Mi"), NODES[index % 3]));
    }
    for index in 0..50 {
        case.bound(&format!("c{index}"));
        case.all(CLAIM).delete(&format!("c{index}"));
    }

    until(
        "the PVs to go",
        || PV.all().select("localpool.dev/pool=three-replicas").len(),
        |it| *it == 0,
    );
    NODES.iter().for_each(|node| assert_eq!(volumes_in(node, &case.path), [""; 0]));
    let made = writes.seen().iter().filter(|it| it.starts_with("create persistentvolumes")).count();
    assert!((50..60).contains(&made), "{made} PVs were created, so there were several actors");
}
