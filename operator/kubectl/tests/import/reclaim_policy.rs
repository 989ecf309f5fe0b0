//! Whatever decides whether data is kept is carried over or refused.

use proptest::prelude::*;

use crate::*;

#[test]
fn each_class_in_helm_values_keeps_its_reclaim_policy() {
    let (resources, said) = import(VALUES);
    let specs: Vec<_> = resources.as_array().unwrap().iter().map(|it| &it["spec"]).collect();
    let expected = json!([
        {"defaultClass": true, "reclaimPolicy": "Retain"},
        {"pool": "databases", "paths": [{"path": "/mnt/db"}]},
        {},
        {"pool": "scratch", "paths": [{"path": "/mnt/scratch"}]},
    ]);
    assert_eq!(json!(specs), expected);
    assert_no_warning(said);
    assert_no_warning(assert_retains(retaining_values()));
}

#[test]
fn a_class_with_a_path_pattern_in_helm_values_keeps_its_reclaim_policy() {
    let settings = json!({"name": "db", "reclaimPolicy": "Retain", "pathPattern": "{{ .PVName }}"});
    let (resources, _) =
        import(json!({"nodePathMap": paths(), "storageClass": settings}).to_string());
    assert_eq!(resources[2]["metadata"]["name"], "db");
    assert_eq!(resources[2]["reclaimPolicy"], "Retain");
    assert_eq!(resources[2]["parameters"]["pathPattern"], "{{ .PVName }}");
}

#[test]
fn retain_is_kept_in_any_letter_case_and_where_the_chart_ignores_it() {
    assert_retains(json!({"nodePathMap": paths(), "storageclass": {"ReclaimPolicy": "retain"}}));
    let said = assert_retains(json!({
        "storageClass": {"reclaimPolicy": "Retain"},
        "storageClassConfigs": {"local-path": {"nodePathMap": paths()}},
    }));
    assert!(said.contains("the chart ignores"), "{said}");
    let renamed = class(json!({"provisioner": "example.com/disks", "reclaimPolicy": "Retain"}));
    assert_retains(documents(&[renamed, json!({"nodePathMap": paths()})]));
}

#[test]
fn a_class_whose_kind_is_misspelt_is_not_passed_over() {
    let misspelt = class(json!({"kind": "StorageClas", "reclaimPolicy": "Retain"}));
    assert_retains(documents(&[misspelt, json!({"nodePathMap": paths()})]));
}

#[test]
fn a_volume_type_in_helm_values_is_carried_over_unless_it_is_the_charts_default() {
    for (written, spec) in [("local", json!({"volumeType": "local"})), ("hostPath", json!({}))] {
        let settings = json!({"defaultVolumeType": written, "reclaimPolicy": "Delete"});
        let values = json!({"nodePathMap": paths(), "storageClass": settings});
        assert_no_warning(assert_pool(import(values.to_string()), spec));
    }
}

#[test]
fn values_without_paths_get_the_charts_path_and_a_warning() {
    let (resources, said) = import("storageClass:\n  reclaimPolicy: Retain\n");
    assert_eq!(resources[0]["spec"], json!({"reclaimPolicy": "Retain"}));
    assert_eq!(resources[1]["spec"]["paths"], json!([{"path": "/opt/local-path-provisioner"}]));
    assert!(said.contains("default path"), "{said}");
}

#[test]
fn what_is_not_understood_about_keeping_data_is_refused() {
    let in_values = [
        (json!({"reclaimPolicy": "Retain"}), "reclaimPolicy in config.json"),
        (json!({"storageClass": {"reclaim_policy": "Retain"}}), "reclaim_policy"),
        (json!({"storageClass": {"recalimPolicy": "Retain"}}), "recalimPolicy"),
        (json!({"storageClass": {"reclaimPolicy": "${POLICY}"}}), "write Retain or Delete"),
        (json!({"storageClass": {"reclaimPolicy": "Recycle"}}), "write Retain or Delete"),
        (json!({"storageClass": {"archiveOnDelete": true}}), "archiveOnDelete"),
        (json!({"storageClassConfigs": {"db": {"reclaimPolicy": "Retain"}}}), "class db"),
        (json!({"image": {}, "classes": [{"reclaimPolicy": "Retain"}]}), "classes.0.reclaimPolicy"),
        (json!({"configmap": {"teardownScript": "true"}}), "teardownScript"),
        (json!({"configmap": {"teardown": ["true"]}}), "teardown must be a string"),
        (json!({"extraArgs": ["--configmap-name=other"]}), "--configmap-name"),
        (json!({"TeardownCommand": "/manager"}), "/manager"),
        (json!({"sharedFileSystemPath": ["/nfs"]}), "must be a string"),
    ];
    for (mut values, cause) in in_values {
        values["nodePathMap"] = paths();
        assert_refused(values, cause);
    }
    let beside_config = [
        (vec![class(json!({"spec": {"reclaimPolicy": "Retain"}}))], "spec.reclaimPolicy"),
        (vec![class(json!({"parameters": {"onDelete": "archive"}}))], "parameters.onDelete"),
        (vec![class(json!({"reclaimPolicy": "Retain"})), class(json!({}))], "local-path twice"),
        (vec![class(json!({})), json!({"reclaimPolicy": "Retain"})], "without a kind"),
    ];
    for (mut objects, cause) in beside_config {
        objects.push(config_map(json!({"config.json": config()})));
        assert_refused(documents(&objects), cause);
    }
}

#[test]
fn a_teardown_command_does_not_matter_to_a_class_that_retains() {
    let config = json!({"nodePathMap": paths(), "teardownCommand": "/manager"});
    assert_no_warning(assert_retains(documents(&[
        config,
        class(json!({"reclaimPolicy": "Retain"})),
    ])));
}

#[test]
fn delete_comes_with_a_warning_where_the_input_does_not_show_the_policy() {
    let map = config_map(json!({"config.json": config(), "teardown": ERASE}));
    let not_created = json!({"create": false, "reclaimPolicy": "Delete"});
    let inputs = [
        config(),
        map.to_string(),
        documents(&[map, class(json!({"provisioner": null}))]),
        json!({"nodePathMap": paths(), "replicaCount": 1}).to_string(),
        json!({"nodePathMap": paths(), "storageClass": not_created}).to_string(),
        json!([{"op": "replace", "path": "/data/config.json", "value": config()}]).to_string(),
    ];
    for input in inputs {
        let said = assert_pool(import(&input), json!({}));
        assert!(said.contains("does not show the reclaimPolicy of class local-path"), "{input}");
    }
    let without_script = documents(&[class(json!({})), json!({"nodePathMap": paths()})]);
    assert!(assert_pool(import(without_script), json!({})).contains("no teardown script"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_file_that_loses_a_line_never_turns_retain_into_delete_in_silence(
        input in prop::sample::select(&[VALUES, HELM_RELEASE, KUSTOMIZATION]),
        lost in any::<prop::sample::Index>(),
    ) {
        let mut lines: Vec<&str> = input.lines().collect();
        lines.remove(lost.index(lines.len()));
        let (resources, said) = import(lines.join("\n"));
        let retains = resources.to_string().contains("Retain");
        prop_assert!(resources.is_null() || retains || said.contains("reclaimPolicy"), "{said}");
    }
}
