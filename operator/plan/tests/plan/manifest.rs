//! The agent's part of a record, as format 1 stores it.

use localpool_plan::agent::Manifest;
use serde_json::{Value, json};

/// A manifest with every field of format 1.
fn stored() -> Value {
    json!({"released": true, "volume": {
        "pool": "fast", "path": "/mnt/disk", "disk": "d1", "directory": "shop/db",
        "backend": "Image", "fsType": "xfs", "size": "1536Mi",
        "access": {"mode": "2770", "uid": 7, "gid": 8},
        "volumeType": "hostPath", "volumeTypeFrom": "class",
        "storageClass": "tier", "mountOptions": ["noatime"],
        "claim": {
            "namespace": "shop", "name": "db", "uid": "c1",
            "accessModes": ["ReadWriteOnce"], "labels": {"app": "db"},
        },
        "pvUid": "p1", "trashRetention": "1h30m",
    }})
}

fn with(pointer: &str, value: Value) -> Value {
    let mut manifest = stored();
    *manifest.pointer_mut(pointer).unwrap() = value;
    manifest
}

#[test]
fn every_field_and_value_of_format_1_is_written_as_it_was_read() {
    let values = [
        ("/volume/backend", &["Directory", "Quota", "Btrfs", "Image"][..]),
        ("/volume/fsType", &["xfs", "ext4"]),
        ("/volume/volumeType", &["csi", "local", "hostPath"]),
        ("/volume/volumeTypeFrom", &["claim", "class", "pool"]),
    ];
    for (pointer, values) in values {
        for value in values {
            let stored = with(pointer, json!(value));
            assert_eq!(Manifest::decode(&stored).unwrap().encode(), stored);
        }
    }
}

#[test]
fn a_field_from_a_later_release_is_kept_at_every_depth() {
    let mut stored = stored();
    for object in ["", "/volume", "/volume/access", "/volume/claim"] {
        stored.pointer_mut(object).unwrap()["later"] = json!({"in": [object, null]});
    }
    let mut manifest = Manifest::decode(&stored).unwrap();
    (manifest.volume.claim.uid, manifest.volume.pv_uid) = ("c2".into(), None);

    let rewritten = manifest.encode_over(&stored).unwrap();

    stored["volume"]["claim"]["uid"] = json!("c2");
    stored["volume"].as_object_mut().unwrap().remove("pvUid");
    assert_eq!(rewritten, stored);
}

#[test]
fn a_value_from_a_later_release_is_never_read_as_another() {
    let fields = [
        "backend",
        "fsType",
        "volumeType",
        "volumeTypeFrom",
        "size",
        "trashRetention",
        "access/mode",
    ];
    for field in fields {
        let error = Manifest::decode(&with(&format!("/volume/{field}"), json!("later")));
        assert!(error.is_err(), "{field}");
    }
}
