//! What stuck claims and their owners are told. Where `why` prints a command, the test types it.

use crate::{harness::*, mistakes::force_away};

#[test]
#[ignore = "needs the sandbox"]
fn a_drained_node_is_uncordoned_or_its_volume_moved_and_the_claim_is_not_to_be_deleted() {
    let case = Case::exclusive("drained");
    case.serve(json!({}));
    case.apply(stateful_set(1, &pod("db", &[]), &case.claim("data", "4Mi")));
    let node = case.running("db-0");
    let checksum = case.write("db-0", "data");
    let drain = || {
        case.kubectl(&format!("drain {node} --ignore-daemonsets --pod-selector app=db"));
        case.state("data-db-0", "stranded", "NodeCordoned")
    };

    let message = drain();
    let places = ["kubectl uncordon", "kubectl localpool move", "do not delete the claim"]
        .map(|it| message.find(it).unwrap());
    assert!(places.is_sorted(), "{message}");
    case.doctor_names(&["drained/data-db-0 is stranded"]);
    case.follow_advice("sts/db", "kubectl uncordon");
    assert_eq!(case.running("db-0"), node);

    drain();
    case.follow_advice("sts/db", "kubectl localpool move");
    assert_ne!(case.running("db-0"), node);
    assert_eq!(case.checksum("db-0", "data"), checksum);
    case.purge_old_copies();
}

#[test]
#[ignore = "needs the sandbox"]
fn the_release_that_is_printed_for_a_node_that_stays_not_ready_starts_the_pod_elsewhere() {
    let case = Case::exclusive("not-ready");
    case.serve(json!({}));
    case.place("data", "4Mi", "node3");
    let (pv, checksum) = case.with_data("data", "4Mi");
    SANDBOX.stop_node("node3").unwrap();
    until("node3 to be NotReady", || NODE.all().get("node3"), |node| !is(node, "Ready"));
    case.apply(workload(DEPLOYMENT, 1, &pod("app", &["data"])));
    assert_says(&case.state("data", "stranded", "NodeNotReady"), &["without their data"]);

    case.follow_advice("pvc/data", "kubectl localpool release node3");
    assert_ne!(case.replicas("app", 1)[0]["spec"]["nodeName"], "node3");

    SANDBOX.start_node("node3").unwrap();
    case.listed("node3", name_of(&pv), "Released");
    case.kubectl(&format!("localpool restore {} --claim old --yes", name_of(&pv)));
    case.assert_data("old", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn doctor_names_a_claim_that_fits_nowhere_two_default_classes_and_an_idle_config() {
    let case = Case::exclusive("doctor-all");
    case.serve(json!({"defaultClass": true}));
    case.apply(case.claim("big", "1Ei"));
    case.apply(pod("app", &["big"]));
    case.apply(
        class("doctor-all-2", json!({"pool": case.name})).annotated(names::DEFAULT_CLASS, "true"),
    );
    case.config("typo", json!({"nodeName": "nod1", "paths": [{"path": case.path}]}));
    case.wait(POOL, &case.name, |pool| is(pool, "Degraded"));

    let report = case.try_kubectl("localpool doctor").unwrap_err();
    let faults = [
        "claim doctor-all/big is pending",
        "2 StorageClasses are the default",
        "NodePathConfig doctor-all-typo has no effect",
    ];
    assert_says(&report, &faults);
}

#[test]
#[ignore = "needs the sandbox"]
fn trash_that_holds_the_room_is_named_and_purged_and_ephemeral_volumes_never_get_there() {
    let case = Case::new("trash-room");
    case.pool(json!({"backend": "Image", "fsType": "ext4", "trashRetention": "1h"}));
    let path = json!({"path": case.path, "reserved": "0", "capacity": "40Mi"});
    case.config("node1", json!({"nodeName": "node1", "paths": [path]}));
    case.served_by("1/1");

    let template = json!({"volumeClaimTemplate": {"spec": case.claim("", "16Mi")["spec"]}});
    let volumes = json!({"volumes": [{"persistentVolumeClaim": null, "ephemeral": template}]});
    case.apply(pod("job", &["scratch"]).spec(volumes));
    case.running("job");
    case.write("job", "scratch");
    let scratch = case.bound("job-scratch");
    case.remove(POD, "job");
    case.gone(PV, name_of(&scratch));
    assert_eq!(
        find_files("node1", &format!("{} -name '{}*'", case.path, name_of(&scratch))),
        [""; 0]
    );

    for claim in ["one", "two"] {
        let (pv, _) = case.with_data(claim, "16Mi");
        case.remove(CLAIM, claim);
        case.listed("node1", name_of(&pv), "Trash");
    }
    case.apply(case.claim("next", "32Mi"));
    case.apply(pod("app", &["next"]));
    let message = case.state("next", "pending", "NoRoom");
    assert_says(&message, &["The trash holds 32Mi", "for good"]);
    assert!(!message.contains("overcommitPercent"), "{message}");
    case.follow_advice("pod/app", "kubectl localpool purge --trash");
    case.running("app");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_host_path_volume_that_ignores_fs_group_is_explained_and_converted() {
    let case = Case::new("ignored-group");
    case.serve(json!({"volumeType": "hostPath", "directory": {"mode": "0750"}}));
    let user = json!({"securityContext": {"runAsUser": 999, "runAsGroup": 999, "fsGroup": 999}});
    case.apply(stateful_set(1, &pod("db", &[]).spec(user), &case.claim("data", "4Mi")));
    case.running("db-0");
    assert_says(&case.try_sh("db-0", "touch /data/file").unwrap_err(), &["Permission denied"]);
    case.event("data-db-0", "Warning FsGroupIgnored");

    case.follow_advice("pod/db-0", "kubectl localpool move");
    case.running("db-0");
    case.write("db-0", "data");
    case.purge_old_copies();
}

#[test]
#[ignore = "needs the sandbox"]
fn the_commands_for_a_lost_pv_and_a_damaged_record_bring_the_pod_up() {
    let case = Case::new("lost-advice");
    case.serve(json!({}));
    let (pv, checksum) = case.with_data("data", "4Mi");
    let start = |command| {
        case.apply(pod("app", &["data"]));
        case.follow_advice("pod/app", command);
        case.running("app");
        assert_eq!(case.checksum("app", "data"), checksum);
        case.remove(POD, "app");
    };
    force_away(&case, PV, name_of(&pv));
    start("kubectl localpool restore");
    on(node_of(&pv), &format!(": >{}/.localpool/volumes/{}.json", case.path, name_of(&pv)));
    start("kubectl localpool mend");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_size_annotation_that_was_too_high_is_followed_down_and_unknown_annotations_are_named() {
    let case = Case::new("too-high");
    case.serve_path(json!({}), json!({"capacity": "100Mi"}));
    let set = stateful_set(1, &pod("db", &[]), &case.claim("data", "4Mi"));
    case.apply(set.annotated("localpool.dev/size", "8Mi"));
    assert_says(&case.event("db", "Warning InvalidAnnotation"), &["localpool.dev/size.TEMPLATE"]);
    case.running("db-0");

    let annotate =
        |size| case.kubectl(&format!("annotate sts db --overwrite localpool.dev/size.data={size}"));
    for (corrected, capacity) in [("4Mi", "5Mi"), ("20Mi", "20Mi")] {
        annotate("4Ti");
        assert_says(
            &case.state("data-db-0", "resizing", "Infeasible"),
            &["localpool.dev/size.data"],
        );
        annotate(corrected);
        case.has_capacity("data-db-0", capacity);
        case.state("data-db-0", "healthy", "InUse");
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn why_gives_the_true_state_of_a_failed_pod_and_of_a_claim_with_an_empty_class() {
    let case = Case::new("true-state");
    case.serve(json!({}));
    case.apply(case.claim("data", "4Mi"));
    let fails = container(json!({"command": ["sh", "-c", "exit 3"]}))
        .with(json!({"restartPolicy": "Never"}));
    case.apply(pod("once", &["data"]).spec(fails));
    case.wait(POD, "once", |pod| pod["status"]["phase"] == "Failed");
    assert_says(&case.kubectl("localpool why pod/once"), &["has failed on", "code 3 (Error)"]);

    case.apply(claim("static", "", "4Mi"));
    assert_says(&case.kubectl("localpool why pvc/static"), &["turns provisioning off"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pool_tells_of_an_edit_that_it_undoes_and_of_volumes_from_before_it_was_recreated() {
    let case = Case::new("reverted");
    case.serve(json!({}));
    case.place("old", "4Mi", "node1");
    case.kubectl("patch storageclass reverted -p '{\"allowVolumeExpansion\": false}'");
    let events =
        || case.kubectl("get events -n default --field-selector involvedObject.name=reverted");
    until("the event", events, |events| events.contains("ClassReverted"));

    case.remove(POOL, "reverted");
    case.pool(json!({"backend": "Image"}));
    let status = case.wait(POOL, "reverted", |pool| is(pool, "Ready"))["status"].clone();
    assert_eq!(
        (&status["sizesEnforced"], &status["volumesOfOtherBackends"]),
        (&json!(false), &json!(1))
    );
    case.remove(CLAIM, "old");
    case.wait(POOL, "reverted", |pool| pool["status"]["sizesEnforced"] == true);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_that_is_being_deleted_is_told_how_to_keep_its_data() {
    let case = Case::new("last-chance");
    case.serve(json!({}));
    case.apply(case.claim("data", "4Mi"));
    case.run("app", &["data"]);
    let (checksum, pv) = (case.write("app", "data"), case.bound("data"));
    case.state("data", "healthy", "InUse");
    case.all(CLAIM).delete("data");

    assert_says(&case.kubectl("localpool volumes"), &["terminating"]);
    let doctor =
        case.try_kubectl("localpool doctor -n last-chance").unwrap_or_else(|report| report);
    assert_says(&doctor, &["Warning: claim last-chance/data is being deleted", "erased for good"]);
    assert_says(
        &case.try_kubectl("localpool restore pvc/data --yes").unwrap_err(),
        &["is being deleted"],
    );
    case.follow_advice("pvc/data", "kubectl patch pv");
    let restore = case.advice("pvc/data", "kubectl localpool restore");
    case.remove(POD, "app");
    case.wait(PV, name_of(&pv), |pv| pv["status"]["phase"] == "Released");
    case.try_type(&format!("{restore} --yes")).unwrap();
    case.assert_data("data", &checksum);
}
