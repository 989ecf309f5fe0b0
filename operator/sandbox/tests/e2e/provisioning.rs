//! Creating, mounting and deleting volumes.

use crate::harness::*;

const TYPES: [&str; 3] = ["csi", "local", "hostPath"];

fn typed(case: &Case, kind: &str) -> (String, Value) {
    let name = kind.to_lowercase();
    let claim = case.claim(&name, "10Mi").annotated("volumeType", &kind.to_uppercase());
    (name, claim)
}

#[test]
#[ignore = "needs the sandbox"]
fn every_volume_type_keeps_data_between_pods_and_goes_with_its_claim() {
    let case = Case::new("types");
    case.serve(json!({}));
    let claims = TYPES.map(|kind| name_of(&case.apply(typed(&case, kind).1)).to_owned());
    let claims = claims.each_ref().map(String::as_str);
    let node = case.run("writer", &claims);
    for (claim, kind) in claims.iter().zip(TYPES) {
        assert!(case.bound(claim)["spec"][kind].is_object());
        assert_eq!(case.sh("writer", &format!("ls -A /{claim}")), "");
    }
    assert_eq!(case.bound("hostpath")["spec"]["hostPath"]["type"], "Directory");
    let checksums = claims.map(|claim| case.write("writer", claim));
    case.remove(POD, "writer");
    case.state("csi", "dangling", "Idle");

    assert_eq!(case.run("reader", &claims), node);
    assert_eq!(claims.map(|claim| case.checksum("reader", claim)), checksums);

    let pvs = claims.map(|claim| case.bound(claim));
    case.remove(POD, "reader");
    case.all(CLAIM).delete_all();
    for pv in &pvs {
        case.gone(PV, name_of(pv));
        case.gone(POOL_VOLUME, name_of(pv));
    }
    assert_eq!(volumes_in(&node, &case.path), [""; 0]);
    assert_eq!(on(&node, &format!("ls {}/.localpool/volumes", case.path)), "");
}

#[test]
#[ignore = "needs the sandbox"]
fn the_claim_then_the_class_then_the_pool_choose_the_type() {
    let case = Case::new("type-order");
    case.serve(json!({"volumeType": "hostPath"}));
    let custom = class("type-order-custom", json!({"pool": case.name}));
    case.apply(custom.annotated("defaultVolumeType", "Local"));
    let in_class = |name| claim(name, "type-order-custom", "1Mi");
    let rows = [
        (in_class("claim").annotated("volumeType", "csi"), "csi"),
        (in_class("class"), "local"),
        (case.claim("pool", "1Mi"), "hostPath"),
    ];
    for (claim, kind) in rows {
        let pv = case.bound(name_of(&case.apply(placed(claim.clone(), "node1"))));
        assert!(pv["spec"][kind].is_object(), "{pv}");
        assert_eq!(annotation(&pv, names::VOLUME_TYPE_FROM), name_of(&claim));
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn retain_reaches_existing_volumes_and_delete_never_does() {
    let case = Case::new("retain");
    case.serve(json!({}));
    let pv = case.place("data", "10Mi", "node1");
    on("node1", &format!("echo kept >{}/file", directory_of(&pv)));
    let policy = |pv: &Value| pv["spec"]["persistentVolumeReclaimPolicy"].clone();

    case.pool(json!({"reclaimPolicy": "Retain"}));
    case.wait(PV, name_of(&pv), |pv| policy(pv) == "Retain");
    case.pool(json!({"reclaimPolicy": "Delete"}));
    assert_eq!(policy(&case.place("later", "10Mi", "node1")), "Delete");
    case.remove(CLAIM, "data");

    let released = case.wait(PV, name_of(&pv), |pv| pv["status"]["phase"] == "Released");
    assert_eq!(policy(&released), "Retain");
    case.remove(PV, name_of(&pv));
    case.gone(POOL_VOLUME, name_of(&pv));
    assert_eq!(on("node1", &format!("cat {}/file", directory_of(&pv))), "kept");
}

#[test]
#[ignore = "needs the sandbox"]
fn what_cannot_be_served_is_refused_with_the_fix_and_stalls_nothing() {
    let case = Case::new("refusals");
    case.serve(json!({}));
    let in_class = |name: &str, more: Value| {
        let class_name = format!("refusals-{name}");
        case.apply(class(&class_name, json!({"pool": case.name})).with(more));
        claim(name, &class_name, "1Mi")
    };
    let with = |name, spec| case.claim(name, "1Mi").spec(spec);
    let snapshot =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "a"});
    let rows = [
        (in_class("now", json!({"volumeBindingMode": "Immediate"})), "WaitForFirstConsumer"),
        (in_class("odd", json!({"parameters": {"speed": "high"}})), "unknown parameter \"speed\""),
        (in_class("nopool", json!({"parameters": {"pool": "nope"}})), "apply a LocalStoragePool"),
        (
            in_class("key", json!({}).annotated("DefaultVolumeType", "local")),
            "rename it to defaultVolumeType",
        ),
        (
            with("selector", json!({"selector": {"matchLabels": {"a": "b"}}})),
            "remove spec.selector",
        ),
        (with("many", json!({"accessModes": ["ReadWriteMany"]})), "use ReadWriteOnce"),
        (with("block", json!({"volumeMode": "Block"})), "backend: Image"),
        (with("snapshot", json!({"dataSource": snapshot})), "VolumeSnapshot"),
        (
            with("clone", json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "a"}})),
            "the claim to clone",
        ),
    ];
    for (claim, _) in &rows {
        case.apply(placed(claim.clone(), "node1"));
    }

    case.place("good", "1Mi", "node1");
    for (claim, fix) in &rows {
        assert!(case.event(name_of(claim), fix).starts_with("Warning"));
        assert_eq!(case.get(CLAIM, name_of(claim))["status"]["phase"], "Pending");
    }
    assert_eq!(volumes_in("node1", &case.path).len(), 1);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_single_pod_claim_and_an_ephemeral_one_work_for_a_pod_with_a_node_name() {
    let case = Case::new("ephemeral");
    case.serve(json!({}));
    case.apply(case.claim("single", "10Mi").spec(json!({"accessModes": ["ReadWriteOncePod"]})));
    let template = json!({"volumeClaimTemplate": {"spec": case.claim("", "10Mi")["spec"]}});
    let volumes = json!([{}, {"persistentVolumeClaim": null, "ephemeral": template}]);
    let spec = json!({"volumes": volumes, "nodeName": "node3"});
    case.apply(pod("app", &["single", "scratch"]).spec(spec));

    case.running("app");
    assert_ne!(case.write("app", "single"), case.write("app", "scratch"));

    let scratch = case.bound("app-scratch");
    case.remove(POD, "app");
    case.gone(PV, name_of(&scratch));
    assert_eq!(volumes_in("node3", &case.path).len(), 1);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_non_root_pod_writes_through_fs_group_and_a_sub_path() {
    let case = Case::new("fs-group");
    case.serve(json!({"directory": {"mode": "0750", "uid": 7, "gid": 8}}));
    let claims: Vec<_> = (0..10).map(|index| format!("data{index}")).collect();
    claims.iter().for_each(|it| drop(case.apply(placed(case.claim(it, "1Mi"), "node1"))));
    claims.iter().for_each(|it| drop(case.bound(it)));
    let modes = on("node1", &format!("stat -c '%a %u %g' {}/*", case.path));
    assert_eq!(modes, ["750 7 8"; 10].join("\n"));

    let user = json!({"securityContext": {"runAsUser": 1000, "fsGroup": 2000}});
    let sub_path = container(json!({"volumeMounts": [{"subPath": "inner"}]}));
    case.apply(pod("app", &["data0"]).spec(user).spec(sub_path));
    case.running("app");
    case.write("app", "data0");

    let file = format!("{}/inner/file", directory_of(&case.bound("data0")));
    assert_eq!(on("node1", &format!("stat -c '%u %g' {file}")), "1000 2000");
}

#[test]
#[ignore = "needs the sandbox"]
fn claims_deleted_while_being_provisioned_leave_nothing() {
    let case = Case::new("hasty");
    case.serve(json!({}));
    for index in 0..30 {
        let name = format!("data{index}");
        case.apply(placed(case.claim(&name, "1Mi"), "node1"));
        // Spreads the deletes over the steps of provisioning.
        std::thread::sleep(std::time::Duration::from_millis(index * 3));
        case.all(CLAIM).delete(&name);
    }

    let selector = format!("{}={}", names::POOL, case.name);
    eventually("claims, PVs and directories to go", || {
        case.all(CLAIM).list().is_empty()
            && PV.all().select(&selector).is_empty()
            && POOL_VOLUME.all().select(&selector).is_empty()
            && on("node1", &format!("ls {0}; ls {0}/.localpool/volumes", case.path)).is_empty()
    });
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_whose_chosen_node_is_gone_goes_elsewhere() {
    let case = Case::new("gone-node");
    case.serve(json!({}));
    case.apply(placed(case.claim("data", "1Mi"), "retired"));

    case.run("app", &["data"]);

    assert_says(&case.event("data", "HandedBack"), &["retired does not exist"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_users_class_keeps_its_policy_options_topology_and_pattern() {
    let case = Case::new("own-class");
    case.serve(json!({}));
    let topology = json!({"key": "kubernetes.io/hostname", "values": ["node3"]});
    let pattern = "{{ .PVC.Namespace }}/{{ .PVC.Name }}";
    let parameters = json!({"pool": case.name, "nodePath": case.path, "pathPattern": pattern});
    case.apply(class("own-class-kept", parameters).with(json!({
        "reclaimPolicy": "Retain",
        "mountOptions": ["noexec"],
        "allowedTopologies": [{"matchLabelExpressions": [topology]}],
    })));
    case.apply(claim("data", "own-class-kept", "1Mi"));

    assert_eq!(case.run("app", &["data"]), "node3");

    let pv = case.bound("data");
    assert_eq!(pv["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(directory_of(&pv), format!("{}/own-class/data", case.path));
    assert_says(&case.sh("app", "grep ' /data ' /proc/mounts"), &["noexec"]);
}
