//! Paths, nodes and classes, from files as people save them.

use proptest::prelude::*;

use crate::*;

#[test]
fn volumes_go_to_the_same_paths_and_nodes() {
    let (resources, _) = import(CONFIG);
    let specs: Vec<_> = resources.as_array().unwrap().iter().map(|it| &it["spec"]).collect();
    let unlisted =
        json!({"key": "localpool.dev/node", "operator": "NotIn", "values": ["big", "master"]});
    let expected = json!([
        {},
        {"pool": "local-path", "nodeSelector": {"matchExpressions": [unlisted]}, "paths": [{"path": "/opt/volumes"}]},
        {"pool": "local-path", "nodeName": "big", "paths": [{"path": "/mnt/données"}, {"path": "/mnt/b"}]},
    ]);
    assert_eq!(json!(specs), expected);
}

#[test]
fn classes_keep_their_names_and_what_is_left_behind_is_named() {
    let (resources, said) = import(include_str!("../inputs/manifest.yaml"));
    assert_eq!(resources[0]["spec"], json!({"defaultClass": true, "volumeType": "local"}));
    let pattern = "{{ .PVC.Namespace }}/{{ .PVC.Name }}";
    let parameters =
        json!({"pool": "local-path", "nodePath": "/mnt/données", "pathPattern": pattern});
    assert_eq!(
        (&resources[2]["metadata"]["name"], &resources[2]["parameters"]),
        (&json!("by-name"), &parameters)
    );
    assert!(
        ["setup script", "permPattern", "\"/etc\""].iter().all(|it| said.contains(it)),
        "{said}"
    );
}

#[test]
fn a_provisioner_of_another_name_is_pointed_out_and_can_be_chosen() {
    let manifest = include_str!("../inputs/manifest.yaml");
    let renamed = manifest.replace("rancher.io/local-path", "example.com/disks");

    assert!(import(&renamed).1.contains("pass --provisioner"));
    assert_eq!(import_with(&["--provisioner=example.com/disks"], renamed), import(manifest));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_resources() {
    let utf16 = format!("\u{feff}{CONFIG}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let map = json!({"kind": "ConfigMap", "data": {"config.json": CONFIG}});
    let texts = [
        format!("\u{feff}{CONFIG}"),
        CONFIG.replace('\n', "\r\n"),
        CONFIG.replace("  ", "\t"),
        CONFIG.replace("nodePathMap", "NODEPATHMAP"),
        map.to_string(),
        json!({"kind": "List", "items": [map]}).to_string(),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(import(&saved).0, import(CONFIG).0, "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn what_cannot_be_imported_is_refused_with_its_cause() {
    let latin1 = CONFIG.chars().map(|letter| letter as u8).collect();
    let table: [(Vec<u8>, _); 8] = [
        ("".into(), "holds no nodePathMap"),
        (CONFIG[..60].into(), "neither JSON nor YAML"),
        (r#"{"storageClassConfigs": {"Fast": {}}}"#.into(), "class name \"Fast\" must be"),
        (latin1, "UTF-8"),
        (r#"{"nodePathMap": {}}"#.into(), "must be a list"),
        (r#"{"sharedFileSystemPath": "/nfs"}"#.into(), "shared filesystem"),
        (CONFIG.replace("master", "big").into(), "node big twice"),
        (vec![b' '; 5 << 20], "larger than 4Mi"),
    ];
    for (input, cause) in table {
        let (resources, said) = import(input);
        assert!(resources.is_null() && said.contains(cause), "{cause}: {said}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_damaged_file_gives_safe_paths_or_a_message(at in 0..CONFIG.len(), damage in r#"[\[\]{}",:/.\\ a]{0,4}"#) {
        let (before, after) = CONFIG.as_bytes().split_at(at);
        let (resources, said) = import([before, damage.as_bytes(), &after[1..]].concat());
        prop_assert!(!resources.to_string().contains("/../") && (resources.is_array() || said.contains("error")));
    }
}

#[test]
fn a_shared_filesystem_becomes_a_read_write_many_pool_on_the_node_that_is_named() {
    let shared = r#"{"nodePathMap": [], "sharedFileSystemPath": "/srv/shared/"}"#;
    assert!(import(shared).1.contains("name that with --node"));

    let (resources, said) = import_with(&["--node", "nas"], shared);

    assert_eq!(resources[0]["spec"], json!({"allowReadWriteMany": true}), "{said}");
    let config =
        json!({"pool": "local-path", "nodeName": "nas", "paths": [{"path": "/srv/shared"}]});
    assert_eq!((&resources[1]["spec"], &resources[2]), (&config, &Value::Null));
    assert!(said.contains("all pods of its claims will run there"), "{said}");
    assert_eq!(import_with(&["--node", "nas"], CONFIG).0, import(CONFIG).0);
}
