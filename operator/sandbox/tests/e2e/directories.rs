//! Pools, patterns and restores that want each other's directories.

use crate::harness::*;

/// Another pool of the case, on one path of node1. Returns its name.
fn second_pool(case: &Case, path: &str) -> String {
    let name = format!("{}-2", case.name);
    case.apply(object(POOL, &name));
    let paths = json!([{"path": path, "reserved": "0"}]);
    case.apply(
        object(CONFIG, &name).spec(json!({"pool": name, "nodeName": "node1", "paths": paths})),
    );
    name
}

#[test]
#[ignore = "needs the sandbox"]
fn a_path_in_a_volume_is_refused_and_keeps_that_volume_until_it_leaves_the_config() {
    let case = Case::new("path-inside");
    let disk = case.serve_disk(json!({"trashRetention": "3s"}), "node1", "ext4", "64M");
    case.apply(claim("outer", &case.patterned_class(&case.name, "{{ .PVC.Name }}"), "4Mi"));
    let (pv, _) = case.with_data("outer", "4Mi");

    let inner = second_pool(&case, &format!("{}/outer/db", disk.path));

    case.reports(POOL, &inner, "Degraded", &format!("lies in volume {}", name_of(&pv)));
    assert_eq!(on("node1", &format!("ls -A {}/outer", disk.path)), "file");
    case.remove(CLAIM, "outer");
    case.reports(POOL, &case.name, "Degraded", &format!("the path {}/outer/db", disk.path));
    assert!(exists("node1", &format!("{}/outer/file", disk.path)));
    case.remove(CONFIG, &inner);
    case.gone(PV, name_of(&pv));
}

#[test]
#[ignore = "needs the sandbox"]
fn of_two_volumes_in_nested_paths_that_would_overlap_the_second_is_refused() {
    let case = Case::new("nested");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "64M");
    let inner_pool = second_pool(&case, &format!("{}/inner", disk.path));
    case.wait(POOL, &inner_pool, |pool| is(pool, "Ready"));
    let around = case.patterned_class(&inner_pool, "shared");
    let within = case.patterned_class(&case.name, "inner/shared/{{ .PVC.Name }}");
    case.apply(claim("first", &around, "4Mi"));
    let (first, _) = case.with_data("first", "4Mi");

    case.apply(placed(claim("second", &within, "4Mi"), "node1"));

    let message = case.state("second", "pending", "ProvisioningFailed");
    assert_says(&message, &[&format!("overlaps volume {}", name_of(&first))]);
    assert_eq!(on("node1", &format!("ls -A {}", directory_of(&first))), "file");
    case.remove(CLAIM, "first");
    case.bound("second");
}

#[test]
#[ignore = "needs the sandbox"]
fn restore_writes_no_pv_before_its_directory_is_held_and_avoids_files_that_are_in_the_way() {
    let case = Case::new("held-first");
    let disk = case.serve_disk(
        json!({"trashRetention": "1h", "volumeType": "hostPath"}),
        "node3",
        "ext4",
        "64M",
    );
    case.apply(claim("db", &case.patterned_class(&case.name, "{{ .PVC.Name }}"), "4Mi"));
    let (pv, checksum) = case.with_data("db", "4Mi");
    case.remove(CLAIM, "db");
    case.listed("node3", name_of(&pv), "Trash");
    let own = format!("{}/{}_held-first_db", disk.path, name_of(&pv));
    on("node3", &format!("mkdir {0} {own}; echo theirs >{0}/file", directory_of(&pv)));

    let refusal = case.try_kubectl("localpool restore pvc/db --yes").unwrap_err();

    assert_says(&refusal, &["no PV was written", "exists already"]);
    assert!(case.get(PV, name_of(&pv)).is_null());
    case.doctor_names(&["held-first/db", "has not finished"]);
    on("node3", &format!("rmdir {own}"));
    case.wait(POOL_VOLUME, name_of(&pv), |volume| volume["status"]["phase"] == "Ready");
    case.kubectl("localpool restore pvc/db --yes");
    assert_eq!(directory_of(&case.bound("db")), own);
    case.assert_data("db", &checksum);
    assert_eq!(on("node3", &format!("cat {}/file", directory_of(&pv))), "theirs");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_namespace_limits_restore_purge_and_status() {
    let case = Case::new("only-mine");
    let other = case.second_namespace();
    case.serve_disk(json!({}), "node1", "ext4", "64M");
    let pvs = [case.name.as_str(), &other].map(|namespace| {
        CLAIM.within(namespace).apply(&placed(case.claim("data", "1Mi"), "node1"));
        let is_bound = |claim: &Value| claim["status"]["phase"] == "Bound";
        let claim = until("the claim", || CLAIM.within(namespace).get("data"), is_bound);
        let pv = text(&claim["spec"]["volumeName"]).to_owned();
        case.wait(POOL_VOLUME, &pv, |volume| volume["spec"]["intent"] == "Keep");
        PV.all().delete(&pv);
        PV.all().patch(&pv, json!({"metadata": {"finalizers": null}}));
        until(
            "the claim",
            || CLAIM.within(namespace).get("data"),
            |it| it["status"]["phase"] == "Lost",
        );
        pv
    });

    case.kubectl("localpool restore -n only-mine --yes");

    assert_eq!(name_of(&case.bound("data")), pvs[0]);
    assert!(case.get(PV, &pvs[1]).is_null());
    POOL_VOLUME.all().delete(&pvs[1]);
    case.listed("node1", &pvs[1], "Orphan");
    let still_named = case.try_kubectl(&format!("localpool purge {} --yes", pvs[1]));
    assert_says(&still_named.unwrap_err(), &["still names"]);
    CLAIM.within(&other).delete("data");
    until("the claim to go", || CLAIM.within(&other).get("data"), Value::is_null);
    for command in ["restore", "purge"] {
        let refusal =
            case.try_kubectl(&format!("localpool {command} {} -n only-mine --yes", pvs[1]));
        assert_says(&refusal.unwrap_err(), &["namespace only-mine"]);
    }
    // `status` quotes the pool's conditions, which name the lost claim for a moment after it has gone.
    case.wait(POOL, &case.name, |pool| {
        !pool["status"].to_string().contains(&format!("{other}/data"))
    });
    assert!(!case.kubectl("localpool status -n only-mine").contains(&format!("{other}/data")));
    assert!(case.kubectl("localpool status").contains(&format!("{other}/data")));
    case.kubectl(&format!("localpool purge {} -n {other} --yes", pvs[1]));
}

#[test]
#[ignore = "needs the sandbox"]
fn the_directory_of_a_lost_local_pv_goes_to_no_other_claim_on_the_new_disk() {
    let case = Case::new("still-named");
    let disk = case.serve_disk(json!({"volumeType": "local"}), "node1", "ext4", "64M");
    let class = case.patterned_class(&case.name, "db");
    case.apply(claim("old", &class, "4Mi"));
    case.with_data("old", "4Mi");
    disk.unmount();
    disk.format("ext4", "64M");
    disk.mount();
    case.state("old", "lost", "DiskMissing");
    case.kubectl(&format!("localpool accept node1:{} --yes", disk.path));

    case.apply(placed(claim("new", &class, "4Mi"), "node1"));

    assert_says(&case.state("new", "pending", "ProvisioningFailed"), &["still-named/old"]);
    case.kubectl(&format!("localpool release node1:{} --yes", disk.path));
    case.bound("new");
}
