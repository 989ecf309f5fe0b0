//! From local-path-provisioner, by the steps of the migration guide.

use crate::harness::*;

const PROVISIONER: &str = "cluster.local/storage-local-path-provisioner";

/// Its class and ConfigMap, named after the case.
fn install_local_path(case: &Case) {
    let theirs =
        json!({"provisioner": PROVISIONER, "allowVolumeExpansion": null, "parameters": null});
    case.apply(class(&case.name, json!({})).with(theirs));
    let entries = [("DEFAULT_PATH_FOR_NON_LISTED_NODES", vec![&case.path]), ("node3", vec![])];
    let config =
        json!({"nodePathMap": entries.map(|(node, paths)| json!({"node": node, "paths": paths}))});
    let data = json!({"config.json": config.to_string(), "setup": "mkdir -m 0777 -p \"$VOL_DIR\""});
    case.apply(object(CONFIG_MAP, "local-path-config").with(json!({"data": data})));
}

/// A claim, a PV and a directory as it makes them.
fn local_path_volume(
    case: &Case,
    name: &str,
    node: &str,
    source: &str,
    size: &str,
) -> (Value, String) {
    let claim = case.apply(case.claim(name, size));
    let pv_name = format!("pvc-{}", uid_of(&claim));
    let directory = format!("{}/{pv_name}_{}_{name}", case.path, case.name);
    on(node, &format!("mkdir -m 0777 -p {directory}"));
    let kind = (source == "hostPath").then_some("DirectoryOrCreate");
    let pv = object(PV, &pv_name).annotated("pv.kubernetes.io/provisioned-by", PROVISIONER).spec(json!({
        source: json!({"path": directory}).with(json!({"type": kind})),
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "claimRef": {"namespace": case.name, "name": name, "uid": uid_of(&claim)},
        "persistentVolumeReclaimPolicy": "Delete",
        "storageClassName": case.name,
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [named(&[node])]}]}},
    }));
    PV.all().apply(&pv);
    (claim, case.with_data(name, size).1)
}

fn switch_class(case: &Case) -> String {
    let (name, file) = (&case.name, SANDBOX.dir().join(format!("tmp/{}.yaml", case.name)));
    let file = file.display();
    let warnings =
        case.kubectl(&format!("localpool import -n {name} --provisioner {PROVISIONER} >{file}"));
    case.own(POOL, name);
    case.own(CONFIG, name);
    case.kubectl(&format!("delete storageclass {name}"));
    case.kubectl(&format!("apply -f {file}"));
    case.served_by("2/2");
    warnings
}

#[test]
#[ignore = "needs the sandbox"]
fn a_class_moves_over_with_its_name_its_claims_and_their_directories() {
    let case = Case::alone("local-path");
    install_local_path(&case);
    let volumes = [("one", "node1", "hostPath", "8Mi"), ("two", "node2", "local", "100Ti")]
        .map(|(name, node, source, size)| local_path_volume(&case, name, node, source, size));
    local_path_volume(&case, "old", "node1", "hostPath", "8Mi");
    let old = case.bound("old");
    case.remove(CLAIM, "old");
    let released = case.wait(PV, name_of(&old), |pv| pv["status"]["phase"] == "Released");
    let directories = volumes_in("node1", &case.path);

    assert_says(
        &switch_class(&case),
        &["setup script", "node2 add up to 100Ti", "overcommitPercent"],
    );
    case.run("busy", &["two"]);
    let partly = case.try_kubectl("localpool adopt --class local-path --yes").unwrap_err();
    assert_says(&partly, &["local-path/one: done", "mounted by pod busy"]);
    case.remove(POD, "busy");
    case.kubectl("localpool adopt --class local-path --yes");

    for (claim, checksum) in &volumes {
        assert_eq!(case.bound(name_of(claim))["spec"]["csi"]["driver"], "localpool.dev");
        assert_eq!(uid_of(&case.get(CLAIM, name_of(claim))), uid_of(claim));
        case.assert_data(name_of(claim), checksum);
    }
    assert_eq!(volumes_in("node1", &case.path), directories);
    assert_eq!(case.get(PV, name_of(&old)), released);
    assert!(case.get(POOL_VOLUME, name_of(&old)).is_null());
    case.request("one", "16Mi");
    case.has_capacity("one", "16Mi");
    assert_eq!(node_of(&case.with_data("new", "1Mi").0), "node1");
    case.remove(CLAIM, "two");
    until("the data to go", || volumes_in("node2", &case.path), Vec::is_empty);
}

#[test]
#[ignore = "needs the sandbox"]
fn an_adoption_sets_retain_first_and_is_taken_up_again_wherever_it_stops() {
    let case = Case::alone("adopt-again");
    install_local_path(&case);
    let (_, checksum) = local_path_volume(&case, "data", "node1", "hostPath", "8Mi");
    switch_class(&case);
    case.kubectl("annotate storageclass adopt-again defaultVolumeType=local");
    let adopt_with_rights = |verbs: &str| {
        case.kubectl(&format!("create clusterrole adopt-again --verb={verbs} --resource='*.*'"));
        case.kubectl("create clusterrole adopt-again-2 --verb=create --resource=poolvolumes");
        for role in ["adopt-again", "adopt-again-2"] {
            case.kubectl(&format!(
                "create clusterrolebinding {role} --clusterrole={role} --user=half"
            ));
        }
        // The API server learns of a role a moment after it is written.
        let last = verbs.rsplit(',').next().unwrap();
        for right in [&format!("{last} persistentvolumes"), "create poolvolumes"] {
            eventually(right, || {
                case.try_kubectl(&format!("auth can-i {right} --as=half")).is_ok()
            });
        }
        let outcome = case.try_type(
            "kubectl config view --raw -o json | sed 's/\"user\": {/&\"as\": \"half\",/' >$KUBECONFIG.half; \
             kubectl localpool adopt data --yes --kubeconfig $KUBECONFIG.half",
        );
        case.kubectl("delete clusterroles,clusterrolebindings adopt-again adopt-again-2");
        outcome.unwrap_err()
    };

    assert_says(
        &adopt_with_rights("get,list,patch"),
        &["cannot delete resource \"persistentvolumes\""],
    );
    assert_eq!(case.bound("data")["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_says(
        &adopt_with_rights("get,list,patch,delete"),
        &["cannot create resource \"persistentvolumes\""],
    );
    case.wait(CLAIM, "data", |claim| claim["status"]["phase"] == "Lost");

    case.kubectl("localpool adopt data --yes");
    case.assert_data("data", &checksum);
    let pv = case.bound("data");
    assert_eq!(pv["spec"]["persistentVolumeReclaimPolicy"], "Delete");
    assert_eq!(pv["spec"]["local"]["path"], directory_of(&pv));
    assert_says(&case.kubectl("localpool adopt data --yes"), &["Nothing to do"]);
}
