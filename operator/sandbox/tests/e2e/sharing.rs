//! ReadWriteMany on one node.

use crate::harness::*;

fn shared_claim(case: &Case, size: &str) -> Value {
    case.claim("files", size).spec(json!({"accessModes": ["ReadWriteMany"]}))
}

/// Three pods that are not root, and can write only through their fsGroup.
fn writers(case: &Case) -> Vec<Value> {
    let security =
        json!({"securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 2000}});
    case.apply(workload(DEPLOYMENT, 3, &pod("web", &["files"]).spec(security)));
    let pods = case.replicas("web", 3);
    for pod in &pods {
        case.sh(name_of(pod), "touch /files/$(hostname)");
        assert_eq!(pod["spec"]["nodeName"], node_of(&case.bound("files")));
    }
    assert_eq!(case.sh(name_of(&pods[0]), "stat -c %g /files/web-* | uniq -c | xargs"), "3 2000");
    pods
}

#[test]
#[ignore = "needs the sandbox"]
fn pods_share_an_image_through_their_fs_group_and_move_with_it() {
    let case = Case::new("many-image");
    let pool = json!({"backend": "Image", "directory": {"mode": "0700"}});
    case.serve(pool.clone());
    case.apply(shared_claim(&case, "300Mi"));
    assert_says(&case.state("files", "pending", "UnsupportedClaim"), &["allowReadWriteMany: true"]);

    case.pool(pool.with(json!({"allowReadWriteMany": true})));

    let before = writers(&case).remove(0);
    case.kubectl("localpool move pvc/files --yes");
    let after = case.replicas("web", 3);
    assert!(after.iter().all(|pod| pod["spec"]["nodeName"] != before["spec"]["nodeName"]));
    assert_eq!(case.sh(name_of(&after[0]), "touch /files/new; ls /files | wc -l"), "4");
    assert_eq!(case.bound("files")["spec"]["accessModes"], json!(["ReadWriteMany"]));
}

#[test]
#[ignore = "needs the sandbox"]
fn pods_share_a_local_volume_and_one_that_must_run_elsewhere_is_named() {
    let case = Case::new("many-local");
    case.serve(
        json!({"allowReadWriteMany": true, "volumeType": "local", "directory": {"mode": "0700"}}),
    );
    case.apply(placed(shared_claim(&case, "8Mi"), "node2"));
    case.bound("files");
    writers(&case);

    case.apply(pod("apart", &["files"]).spec(only_on(&["node1"])));

    assert_says(&case.event("files", "Warning SharedOnOneNode"), &["pod apart", "node2"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_shared_filesystem_of_local_path_is_imported_and_its_claims_adopted() {
    let case = Case::new("many-import");
    let (name, provisioner) = (&case.name, "example.com/many-import");
    case.apply(
        class(name, json!({})).with(json!({"provisioner": provisioner, "parameters": null})),
    );
    let config = json!({"sharedFileSystemPath": case.path}).to_string();
    case.apply(
        object(CONFIG_MAP, "local-path-config").with(json!({"data": {"config.json": config}})),
    );
    let claim = case.apply(shared_claim(&case, "8Mi"));
    on("node2", &format!("mkdir -p {0}/old; echo kept >{0}/old/note", case.path));
    // Such a PV names no node.
    PV.all().apply(&object(PV, name).spec(json!({
        "hostPath": {"path": format!("{}/old", case.path)},
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "8Mi"},
        "claimRef": {"namespace": name, "name": "files", "uid": uid_of(&claim)},
        "storageClassName": name,
    })));
    case.bound("files");

    let import = format!("localpool import -n {name} --provisioner {provisioner}");
    assert_says(&case.try_kubectl(&import).unwrap_err(), &["--node"]);
    let resources = case.kubectl(&format!("{import} --node node2 2>/dev/null"));
    case.delete_at_end(POOL, name);
    case.delete_at_end(CONFIG, &format!("{name}-node2"));
    case.remove(CLASS, name);
    case.try_type(&format!("kubectl apply -f - <<'END'\n{resources}\nEND")).unwrap();
    case.served_by("1/1");
    assert_says(&case.try_kubectl("localpool adopt files --yes").unwrap_err(), &["--node"]);
    case.kubectl("localpool adopt files --node node2 --yes");

    case.apply(shared_claim(&case, "8Mi").with(json!({"metadata": {"name": "new"}})));
    for pod in ["one", "two"] {
        assert_eq!(case.run(pod, &["files", "new"]), "node2");
        assert_eq!(case.sh(pod, "cat /files/note"), "kept");
    }
}
