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
    // The scheduler ignores a PV's node if the claim is bound in the middle of its pod's scheduling.
    case.bound(name);
    (claim, case.with_data(name, size).1)
}

fn switch_class(case: &Case) -> String {
    let (name, file) = (&case.name, SANDBOX.dir().join(format!("tmp/{}.yaml", case.name)));
    let file = file.display();
    let warnings =
        case.kubectl(&format!("localpool import -n {name} --provisioner {PROVISIONER} >{file}"));
    case.delete_at_end(POOL, name);
    case.delete_at_end(CONFIG, name);
    case.kubectl(&format!("delete storageclass {name}"));
    case.kubectl(&format!("apply -f {file}"));
    case.served_by("2/2");
    warnings
}

#[test]
#[ignore = "needs the sandbox"]
fn a_class_moves_over_with_its_name_its_claims_and_their_directories() {
    let case = Case::exclusive("local-path");
    install_local_path(&case);
    let volumes = [("one", "node1", "hostPath", "8Mi"), ("two", "node2", "local", "100Ti")]
        .map(|(name, node, source, size)| local_path_volume(&case, name, node, source, size));
    local_path_volume(&case, "old", "node1", "hostPath", "8Mi");
    let old = case.bound("old");
    case.remove(CLAIM, "old");
    let released = case.wait(PV, name_of(&old), |pv| pv["status"]["phase"] == "Released");
    let directories = volumes_in("node1", &case.path);

    assert_says(&switch_class(&case), &["node2 add up to 100Ti", "overcommitPercent"]);
    case.run("busy", &["two"]);
    let partly = case.try_kubectl("localpool adopt --class local-path --yes").unwrap_err();
    assert_says(&partly, &["local-path/one: done", "mounted by pod busy"]);
    case.remove(POD, "busy");
    case.kubectl("localpool adopt --class local-path --yes");
    assert_eq!(case.bound("one")["spec"]["hostPath"]["type"], "Directory");
    assert!(case.bound("two")["spec"]["local"].is_object());

    for (claim, checksum) in &volumes {
        assert_eq!(annotation(&case.bound(name_of(claim)), names::PROVISIONED_BY), "localpool.dev");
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
fn an_adoption_changes_no_file_unless_another_type_is_asked_for() {
    let case = Case::exclusive("adopt-type");
    install_local_path(&case);
    local_path_volume(&case, "data", "node1", "hostPath", "8Mi");
    local_path_volume(&case, "other", "node1", "hostPath", "8Mi");
    let file = format!("{}/file", text(&case.bound("data")["spec"]["hostPath"]["path"]));
    on("node1", &format!("chmod 600 {file}"));
    switch_class(&case);

    let inner = object(PV, "adopt-type-inner").spec(json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "storageClassName": "none",
        "hostPath": {"path": file.replace("/file", "/inner")},
    }));
    case.apply(inner);
    assert_says(
        &case.try_kubectl("localpool adopt data --yes").unwrap_err(),
        &["PV adopt-type-inner"],
    );
    let other = text(&case.bound("other")["spec"]["hostPath"]["path"]).to_owned();
    let mend =
        case.try_kubectl(&format!("localpool mend node1:{} --directory {other} --yes", case.path));
    assert_says(&mend.unwrap_err(), &["the directory of PV"]);
    case.remove(PV, "adopt-type-inner");

    case.kubectl("localpool adopt data --yes");
    case.apply(pod("app", &["data"]).spec(json!({"securityContext": {"fsGroup": 2000}})));
    case.running("app");

    assert_eq!(on("node1", &format!("stat -c '%a %g' {file}")), "600 0");
    let plan = case.kubectl("localpool adopt other --volume-type csi --yes");
    assert_says(&plan, &["warning", "fsGroup"]);
    assert_eq!(case.bound("other")["spec"]["csi"]["driver"], "localpool.dev");
}

/// While this lives, the API server refuses the requests on PVs that `condition` matches.
struct Refusing<'a>(&'a Case);

impl<'a> Refusing<'a> {
    fn all(case: &'a Case, operation: &str, condition: &str) -> Self {
        let name = &case.name;
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["persistentvolumes"]});
        let expression = format!("!({condition}) && request.name != 'canary'");
        let specs = [
            (
                "ValidatingAdmissionPolicy",
                json!({
                    "matchConstraints": {"resourceRules": [rule, rule.clone().with(json!({"operations": ["CREATE"]}))]},
                    "validations": [{"expression": expression, "message": "the test forbids it"}],
                }),
            ),
            (
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": name, "validationActions": ["Deny"]}),
            ),
        ];
        for (kind, spec) in specs {
            let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
            case.try_type(&format!("kubectl apply -f - <<'END'\n{object}\nEND")).unwrap();
        }
        eventually("the policy to take effect", Self::is_in_force);
        Self(case)
    }

    fn is_in_force() -> bool {
        let canary = object(PV, "canary").spec(json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1"}, "hostPath": {"path": "/none"},
        }));
        call("POST", &format!("{}?dryRun=All", PV.all().0), JSON, &canary).is_err()
    }
}

impl Drop for Refusing<'_> {
    fn drop(&mut self) {
        let kinds = "validatingadmissionpolicybindings,validatingadmissionpolicies";
        self.0.kubectl(&format!("delete {kinds} {}", self.0.name));
        eventually("the policy to lapse", || !Self::is_in_force());
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn an_adoption_removes_no_pv_that_it_could_not_replace_and_is_taken_up_again_wherever_it_stops() {
    let case = Case::exclusive("adopt-again");
    install_local_path(&case);
    let (_, checksum) = local_path_volume(&case, "data", "node1", "hostPath", "8Mi");
    switch_class(&case);
    let old = case.bound("data");
    let adopt = || case.try_kubectl("localpool adopt data --yes");
    let adopt_refusing = |operation, condition| {
        let _refusing = Refusing::all(&case, operation, condition);
        adopt().unwrap_err()
    };
    let edit_pv =
        |patch: Value| case.kubectl(&format!("patch pv {} --patch '{patch}'", name_of(&old)));

    assert_says(&adopt_refusing("CREATE", "true"), &["is left as it is", "the test forbids it"]);
    assert_eq!(case.bound("data"), old);
    edit_pv(json!({"metadata": {"finalizers": ["example.com/busy"]}}));
    assert_says(&adopt().unwrap_err(), &["another controller's finalizer, example.com/busy"]);
    edit_pv(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.com/busy"]}}));

    // It has saved the PV and deleted it, and stops before it takes the finalizers off.
    adopt_refusing("UPDATE", "request.operation == 'UPDATE' && !has(object.metadata.finalizers)");
    assert!(case.bound("data")["metadata"]["deletionTimestamp"].is_string());
    let later = json!({"metadata": {"annotations": {"example.com/note": "kept"}}});
    edit_pv(later.spec(json!({"persistentVolumeReclaimPolicy": "Retain"})));
    adopt_refusing("CREATE", "!request.dryRun");
    case.wait(CLAIM, "data", |claim| claim["status"]["phase"] == "Lost");

    adopt().unwrap();
    case.assert_data("data", &checksum);
    let pv = case.bound("data");
    assert_eq!(pv["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(annotation(&pv, "example.com/note"), "kept");
    assert_eq!(pv["spec"]["hostPath"]["path"], directory_of(&pv));
    assert_says(&adopt().unwrap(), &["Nothing to do"]);
}
