//! `import` without `-f`, which reads the cluster.

use serde_json::{Value, json};

use crate::run_plugin;

/// Two installs: the one in `keep` archives a volume, and the one in `erase` erases it.
fn config_maps() -> [Value; 2] {
    [("keep", "mv $VOL_DIR /archive"), ("erase", "rm -r $VOL_DIR")].map(|(namespace, teardown)| {
        let paths = [format!("/mnt/{namespace}")];
        let entry = json!({"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": paths});
        let config = json!({"nodePathMap": [entry]}).to_string();
        json!({
            "metadata": {"name": "local-path-config", "namespace": namespace},
            "data": {"config.json": config, "teardown": teardown},
        })
    })
}

fn items(request: &str) -> Vec<Value> {
    if request.contains("/storageclasses") {
        let metadata =
            json!({"name": "local-path", "managedFields": [{"fieldsV1": {"f:reclaimPolicy": {}}}]});
        return vec![
            json!({"metadata": metadata, "provisioner": "rancher.io/local-path", "reclaimPolicy": "Delete"}),
            json!({"metadata": {"name": "nfs"}, "provisioner": "nfs", "parameters": {"onDelete": "retain"}}),
        ];
    }
    let is_selected = |map: &Value| {
        let namespace = map["metadata"]["namespace"].as_str().unwrap();
        !request.contains("fieldSelector")
            || request.contains(&format!("fieldSelector=metadata.namespace%3D{namespace}"))
    };
    let maps = config_maps().into_iter().filter(|_| request.contains("/configmaps"));
    maps.filter(is_selected).collect()
}

/// The resources, or null after a refusal; and what it said.
fn import(options: &[&str]) -> (Value, String) {
    let output = run_plugin(&[&["import", "-o", "json"], options].concat(), items);
    let list: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (list["items"].clone(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_namespace_limits_where_the_config_map_is_looked_for() {
    let (resources, said) = import(&["-n", "keep"]);
    assert_eq!(resources[0]["spec"], json!({"reclaimPolicy": "Retain"}), "{said}");
    assert_eq!(resources[1]["spec"]["paths"], json!([{"path": "/mnt/keep"}]));

    let (resources, said) = import(&["-n", "erase"]);
    assert_eq!((&resources[0]["spec"], said.as_str()), (&json!({}), ""));
    assert_eq!(resources[1]["spec"]["paths"], json!([{"path": "/mnt/erase"}]));

    let (resources, said) = import(&["-n", "empty"]);
    assert!(resources.is_null() && said.contains("namespace empty: holds no"), "{said}");
}

#[test]
fn without_a_namespace_all_are_searched_whatever_the_contexts_is() {
    let (resources, said) = import(&[]);
    assert!(
        resources.is_null() && said.contains("holds 2") && said.contains("--namespace"),
        "{said}"
    );
}
