//! The forms that people keep in git: umbrella charts, Flux, Argo CD and kustomize.

use crate::*;

#[test]
fn values_under_an_umbrella_charts_key_are_imported() {
    let other = json!({"storageClass": {"reclaimPolicy": "Delete"}});
    for key in ["local-path-provisioner", "disks"] {
        assert_no_warning(assert_retains(json!({key: retaining_values(), "nfs": other})));
    }
    assert_retains(json!({"platform": {"storage": retaining_values()}}));
    assert_refused(json!({"a": retaining_values(), "b": retaining_values()}), "holds 2");
}

#[test]
fn a_flux_helm_release_is_imported_if_all_its_values_are_in_the_file() {
    assert_no_warning(assert_retains(HELM_RELEASE));
    let unrelated =
        json!({"kind": "HelmRelease", "spec": {"valuesFrom": [{"kind": "Secret", "name": "web"}]}});
    assert_retains(format!("{HELM_RELEASE}{}", documents(&[unrelated])));

    let from = |kind: &str| {
        let inline = HELM_RELEASE.replace("reclaimPolicy: Retain", "create: true");
        format!("{inline}  valuesFrom: [{{kind: {kind}, name: site}}]\n")
    };
    let data = json!({"values.yaml": "storageClass: {reclaimPolicy: Retain}"});
    let site =
        documents(&[json!({"kind": "ConfigMap", "metadata": {"name": "site"}, "data": data})]);
    assert_retains(from("ConfigMap") + &site);
    assert_refused(from("ConfigMap"), "ConfigMap site in valuesFrom");
    assert_refused(from("Secret") + &site, "Secret site in valuesFrom");
    let with_files =
        HELM_RELEASE.replace("    spec:\n", "    spec:\n      valuesFiles: [a.yaml]\n");
    assert_refused(with_files, "a.yaml");
}

#[test]
fn what_overrules_a_helm_releases_values_is_applied_or_refused() {
    let deleting = HELM_RELEASE.replace("Retain", "Delete");
    let patch = json!({"target": {"kind": "StorageClass"}, "patch": "reclaimPolicy: Retain"});
    let renderers = json!([{"kustomize": {"patches": [patch]}}]);
    assert_retains(format!("{deleting}  postRenderers: {renderers}\n"));
    let spec = json!({"values": {"storageClass": {"reclaimPolicy": "Retain"}}});
    let overlay = json!({"kind": "HelmRelease", "metadata": {"name": "storage"}, "spec": spec});
    assert_refused(deleting + &documents(&[overlay]), "HelmRelease storage twice");
}

#[test]
fn an_argo_cd_application_is_imported_unless_it_names_values_files() {
    assert_no_warning(assert_retains(APPLICATION));
    let sources =
        json!([{"ref": "git"}, {"helm": {"valuesObject": {"disks": retaining_values()}}}]);
    assert_retains(json!({"kind": "Application", "spec": {"sources": sources}}));
    assert_refused(format!("{APPLICATION}      valueFiles: [site.yaml]\n"), "site.yaml");
    assert_refused(format!("{APPLICATION}      valuesObject: {{debug: true}}\n"), "valuesObject");
}

#[test]
fn the_manifests_of_k3s_are_imported() {
    let spec = json!({
        "chart": "local-path-provisioner",
        "valuesContent": config(),
        "set": {"storageClass.reclaimPolicy": "Retain"},
    });
    assert_retains(json!({"kind": "HelmChart", "spec": spec}));
    let template = with_scripts(CREATE, ERASE).replace("/mnt/db", "%{DEFAULT_LOCAL_STORAGE_PATH}%");
    let (resources, said) = import(template);
    assert_eq!(resources[1]["spec"]["paths"], json!([{"path": "/var/lib/rancher/k3s/storage"}]));
    assert!(said.contains("--default-local-storage-path"), "{said}");
}

#[test]
fn kustomize_patches_are_imported() {
    assert_no_warning(assert_retains(KUSTOMIZATION));
    let map = config_map(json!({"config.json": config(), "teardown": "true"}));
    let literals = [format!("config.json={}", config()), "teardown=true".into()];
    let inputs = [
        json!({"patchesStrategicMerge": [map.to_string()]}),
        json!({"kind": "Kustomization", "spec": {"patches": [{"patch": map.to_string()}]}}),
        json!({"configMapGenerator": [{"name": "local-path-config", "literals": literals}]}),
        json!({"helmCharts": [{"name": "local-path-provisioner", "valuesInline": retaining_values()}]}),
    ];
    for input in inputs {
        assert_retains(input);
    }
    let class_patch = class(json!({"provisioner": null, "reclaimPolicy": "Retain"}));
    for patch in [class_patch, config_map(json!({"teardown": "true"}))] {
        assert_retains(with_scripts(CREATE, ERASE) + &documents(&[patch]));
    }
    assert_refused(format!("{KUSTOMIZATION}components: [../keep]\n"), "components");
    assert_refused(KUSTOMIZATION.replace("name: local-path\n", "name: local-.*\n"), "local-.*");
}

#[test]
fn the_files_that_a_kustomization_names_are_read_or_it_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(directory.path().join(name), text).unwrap();
    write("kustomization.yaml", "resources: [base.yaml]\npatches: [{path: keep.yaml}]\n");
    write("base.yaml", &with_scripts(CREATE, ERASE));
    let file = directory.path().join("kustomization.yaml");
    let import_file = || run(&["-f", file.to_str().unwrap()], "");

    let (resources, said) = import_file();
    assert!(resources.is_null() && said.contains("the patch file keep.yaml"), "{said}");

    write("keep.yaml", &config_map(json!({"teardown": "true"})).to_string());
    assert_pool(import_file(), json!({"reclaimPolicy": "Retain"}));
}
