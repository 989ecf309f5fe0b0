//! What each released format left on disks and in the API. Never edit `fixtures/`: add a directory.

#![cfg(test)]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use k8s_openapi::api::core::v1::PersistentVolume;
use localpool_api::{LocalStoragePool, NodePathConfig, PoolNode, PoolVolume};
use localpool_disk::{FORMAT_VERSION, Host, MOVED_FORMAT_VERSION, State};
use localpool_plan::{
    agent::{Manifest, decode_successor, encode_successor},
    model::{ActiveCopy, read_pv},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

const PATH: &str = "/mnt/formats";

fn each_format(check: impl Fn(&Path)) {
    (1..=FORMAT_VERSION).for_each(|version| check(&fixture(version)));
}

fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/v{version}"))
}

/// Decodes, and checks that encoding again would drop or change nothing.
fn whole<T: DeserializeOwned + Serialize>(stored: &Value) -> T {
    fn assert_keeps(kept: &Value, stored: &Value) {
        match stored {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, it)| assert_keeps(&kept[key], it))
            }
            Value::Array(list) => {
                list.iter().enumerate().for_each(|(at, it)| assert_keeps(&kept[at], it))
            }
            _ => assert_eq!(kept, stored),
        }
    }
    let decoded = T::deserialize(stored).unwrap();
    assert_keeps(&json!(decoded), stored);
    decoded
}

/// A node that has the fixture's files.
fn node_with(fixture: &Path) -> (TempDir, Host) {
    let node = tempfile::tempdir().unwrap();
    let lay_out = "mkdir -p mnt kubelet/plugins/localpool.dev; cp -r $0/path mnt/formats
        [ ! -d $0/records ] || cp $0/records/* mnt/formats/.localpool/volumes
        cp $0/paths.json kubelet/plugins/*/";
    let copied = Command::new("sh").args(["-ec", lay_out]).arg(fixture).current_dir(&node).status();
    assert!(copied.unwrap().success());
    let host = Host::new(node.path(), "/kubelet");
    (node, host)
}

#[test]
fn rewriting_a_file_with_the_same_contents_gives_the_same_bytes() {
    each_format(|fixture| {
        let (_node, host) = node_with(fixture);
        let disk = host.identify(PATH).unwrap().unwrap();
        let store = host.open(PATH, &disk).unwrap();
        let assert_rewrites = |file: &str, rewrite: &dyn Fn()| {
            let read = || fs::read_to_string(host.local_path(file).unwrap()).unwrap();
            let before = read();
            rewrite();
            assert_eq!(read(), before);
        };

        let records = store.records().unwrap().0;
        assert_eq!(records.len(), 8);
        for record in records {
            assert_rewrites(&format!("{PATH}/.localpool/volumes/{}.json", record.name), &|| {
                // A record that has not changed is not written.
                store.set_manifest(&record.name, Value::Null).unwrap();
                let manifest = Manifest::decode(&record.manifest).unwrap();
                store.set_manifest(&record.name, manifest.encode()).unwrap();
            });
        }
        assert_rewrites(&format!("{PATH}/.localpool/identity.json"), &|| {
            host.replace_identity(PATH, Some(disk.clone()), false).unwrap();
        });
        assert_rewrites("/kubelet/plugins/localpool.dev/paths.json", &|| {
            host.forget(PATH).unwrap();
            host.remember(PATH, &disk).unwrap();
        });
    });
}

#[test]
fn every_disk_opens_with_its_records_data_and_trash() {
    each_format(|fixture| {
        let (_node, host) = node_with(fixture);
        let store = host.open(PATH, &host.known_paths().unwrap()[Path::new(PATH)]).unwrap();

        let (records, unreadable) = store.records().unwrap();

        assert_eq!((records.len(), unreadable), (8, vec![]));
        let mut with_data = Vec::new();
        for record in records {
            let volume = Manifest::decode(&record.manifest).unwrap().volume;
            if matches!(record.state, State::Trashed { .. }) {
                store.untrash(&record.name, &record.directory).unwrap();
            }
            with_data
                .extend(fs::read_to_string(host.local_path(volume.location() + "/file").unwrap()));
        }
        with_data.sort();
        assert_eq!(
            with_data,
            ["csi", "host", "local", "trashed"].map(|it| format!("the data of {it}\n"))
        );
    });
}

#[test]
fn the_records_of_moves_are_rewritten_as_they_were_and_lead_to_their_data() {
    let (_node, host) = node_with(&fixture(MOVED_FORMAT_VERSION));
    let store = host.open(PATH, &host.known_paths().unwrap()[Path::new(PATH)]).unwrap();
    let read = |file: String| fs::read_to_string(host.local_path(file).unwrap()).unwrap();

    let (records, unreadable) = store.records().unwrap();

    let states = Vec::from_iter(records.iter().map(|record| record.state));
    let trashed = State::Trashed { expires: 4_908_669_209 };
    assert_eq!(states, [State::SetAside, State::Ready, State::Filled, State::Filling, trashed]);
    assert_eq!(unreadable, []);
    for record in records {
        let (name, manifest) = (&record.name, Manifest::decode(&record.manifest).unwrap());
        let file = || read(format!("{PATH}/.localpool/volumes/{name}.json"));
        let before = file();
        store.set_manifest(name, Value::Null).unwrap();
        store.set_manifest(name, manifest.encode()).unwrap();
        assert_eq!(file(), before);

        if let Some(superseded) = &record.superseded {
            let successor = decode_successor(&superseded.successor).unwrap();
            assert_eq!(encode_successor(&successor), superseded.successor);
            store.untrash(name, &record.directory).unwrap();
        } else {
            if record.state == State::Filling {
                store.mark_filled(name, "token").unwrap();
            }
            store.commit(name).unwrap();
        }
        let data = read(manifest.volume.location() + "/file");
        assert_eq!(data, format!("the data of {}\n", manifest.volume.claim.name));
    }
}

#[test]
fn a_snapshot_is_rewritten_as_it_was_and_its_record_agrees_with_its_pool_volume() {
    let fixture = fixture(MOVED_FORMAT_VERSION).with_file_name("v2-snapshots");
    let (_node, host) = node_with(&fixture);
    let store = host.open(PATH, &host.known_paths().unwrap()[Path::new(PATH)]).unwrap();
    let read = |file: String| fs::read_to_string(host.local_path(file).unwrap()).unwrap();
    let (records, unreadable) = store.records().unwrap();
    assert_eq!((records.len(), records[0].state, unreadable), (1, State::Snapshot, vec![]));

    let (name, manifest) = (&records[0].name, Manifest::decode(&records[0].manifest).unwrap());
    let file = || read(format!("{PATH}/.localpool/volumes/{name}.json"));
    let before = file();
    store.set_manifest(name, Value::Null).unwrap();
    store.set_manifest(name, manifest.encode()).unwrap();
    assert_eq!(file(), before);
    assert_eq!(read(manifest.volume.location() + "/file"), "the data of monday\n");

    let stored = fs::read_to_string(fixture.join("resources.jsonl")).unwrap();
    let pool_volume = whole::<PoolVolume>(&serde_json::from_str(&stored).unwrap());
    assert_eq!(pool_volume.spec.volume, manifest.volume);
}

#[test]
fn every_stored_resource_decodes_whole_and_each_pv_rebuilds_its_volume() {
    each_format(|fixture| {
        let (mut volumes, mut pvs) = (Vec::new(), Vec::new());
        for line in fs::read_to_string(fixture.join("resources.jsonl")).unwrap().lines() {
            let stored: Value = serde_json::from_str(line).unwrap();
            match stored["kind"].as_str().unwrap() {
                "LocalStoragePool" => drop(whole::<LocalStoragePool>(&stored)),
                "NodePathConfig" => drop(whole::<NodePathConfig>(&stored)),
                "PoolNode" => drop(whole::<PoolNode>(&stored)),
                "PoolVolume" => volumes.push(whole::<PoolVolume>(&stored).spec),
                _ => pvs.push(read_pv(&whole::<PersistentVolume>(&stored)).unwrap()),
            }
        }
        assert_eq!((volumes.len(), pvs.len()), (6, 6));
        for (spec, ActiveCopy { node, record: rebuilt }) in volumes.into_iter().zip(pvs) {
            let essence = |it: localpool_api::VolumeRecord| {
                (
                    it.location(),
                    it.disk,
                    it.backend,
                    it.fs_type,
                    it.size,
                    it.volume_type,
                    it.claim.uid,
                )
            };
            assert_eq!((node, essence(rebuilt)), (spec.node, essence(spec.volume)));
        }
    });
}
