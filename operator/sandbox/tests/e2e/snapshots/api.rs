//! The contract of the snapshot API, as backup tools rely on it.

use localpool_api::Bytes;

use crate::harness::*;

fn files_of(case: &Case, node: &str, content: &Value) -> Vec<String> {
    find_files(node, &format!("{} -name '{}*'", case.path, handle_of(content)))
}

/// A VolumeSnapshot `name` in `namespace`, and its content, for a snapshot that exists.
fn pre_provision(namespace: &str, name: &str, handle: &str, policy: &str) -> String {
    let content = format!("{namespace}-{name}");
    SNAPSHOT.within(namespace).apply(
        &object(SNAPSHOT, name).spec(json!({"source": {"volumeSnapshotContentName": content}})),
    );
    CONTENT.all().apply(&object(CONTENT, &content).spec(json!({
        "driver": names::DRIVER,
        "deletionPolicy": policy,
        "source": {"snapshotHandle": handle},
        "volumeSnapshotRef": {"namespace": namespace, "name": name},
    })));
    content
}

#[test]
#[ignore = "needs the sandbox"]
fn a_snapshot_takes_room_and_no_slot_and_is_restored_anywhere_after_its_source_has_gone() {
    let case = Case::new("snapshot-life");
    let snapshots = Snapshots::of(&case);
    case.serve_path(json!({}), json!({"capacity": "100Mi"}));
    let images = "snapshot-life-images";
    case.apply(object(POOL, images).spec(json!({"backend": "Image", "fsType": "ext4"})));
    case.config("images", json!({"pool": images, "paths": [{"path": case.path, "reserved": "0"}]}));
    case.place("data", "20Mi", "node1");
    let (source, checksum) = case.with_data("data", "20Mi");

    let before = k8s_openapi::jiff::Timestamp::now().as_second();
    let content = snapshots.take("data", "monday");
    assert_eq!(content["status"]["restoreSize"], Bytes::mib(20).0);
    assert!(content["status"]["creationTime"].as_i64().unwrap() / 1_000_000_000 >= before);
    case.wait(CONTENT, name_of(&content), |it| {
        !it["metadata"]["annotations"].to_string().contains("being-created")
    });
    let status = json!(["1 (1Mi)", 1, "21Mi", "279Mi"]);
    case.wait(POOL, &case.name, |it| {
        json!(["snapshots", "volumes", "allocated", "free"].map(|field| &it["status"][field]))
            == status
    });
    assert_says(&case.kubectl("localpool volumes"), &["SNAPSHOTS", "1 (1Mi)"]);
    assert_says(
        &case.kubectl("localpool status"),
        &[handle_of(&content), "snapshot-life/monday", "Ready"],
    );
    let metrics = case.kubectl(&format!(
        "get --raw /api/v1/namespaces/{SYSTEM}/pods/{}:8080/proxy/metrics",
        name_of(&agent_on("node1"))
    ));
    assert!(metrics.lines().any(|it| it.starts_with("localpool_snapshot_bytes")
        && it.contains(handle_of(&content))
        && it.ends_with(" 1048576")));

    assert_ne!(case.with_data("data", "20Mi").1, checksum);
    case.remove(CLAIM, "data");
    case.gone(PV, name_of(&source));
    case.apply(placed(restored_from("monday", case.claim("small", "10Mi")), "node1"));
    assert_says(&case.state("small", "pending", "UnsupportedClaim"), &["10Mi", "20Mi"]);
    case.remove(CLAIM, "small");
    case.apply(placed(restored_from("monday", case.claim("data", "20Mi")), "node1"));
    case.apply(placed(restored_from("monday", claim("image", images, "64Mi")), "node3"));
    assert_eq!(node_of(&case.bound("image")), "node3");
    case.bound("data");

    case.remove(SNAPSHOT, "monday");
    assert_eq!(files_of(&case, "node1", &content), [""; 0]);
    case.assert_data("data", &checksum);
    case.assert_data("image", &checksum);
    until("its PoolVolume to go", || snapshots.copies(), Vec::is_empty);
}

#[test]
#[ignore = "needs the sandbox"]
fn the_steps_of_veleros_data_mover_back_a_claim_up_and_restore_it() {
    let case = Case::new("snapshot-velero");
    let snapshots = Snapshots::of(&case);
    case.serve(json!({}));
    case.place("data", "20Mi", "node1");
    let (_, checksum) = case.with_data("data", "20Mi");
    let velero = case.second_namespace();
    ACCOUNT.within(&velero).apply(&object(ACCOUNT, "default"));

    let first = snapshots.take("data", "backup");
    let size = case.get(SNAPSHOT, "backup")["status"]["restoreSize"].clone();
    let second = pre_provision(&velero, "upload", handle_of(&first), "Delete");
    CONTENT.all().patch(name_of(&first), json!({"spec": {"deletionPolicy": "Retain"}}));
    case.remove(SNAPSHOT, "backup");
    case.remove(CONTENT, name_of(&first));

    let read_only = json!({"accessModes": ["ReadOnlyMany"]});
    CLAIM
        .within(&velero)
        .apply(&restored_from("upload", case.claim("upload", text(&size))).spec(read_only));
    POD.within(&velero).apply(&pod("mover", &["upload"]).spec(only_on(&["node2"])));
    until("the mover", || POD.within(&velero).get("mover"), is_running);
    let in_mover =
        |script: &str| case.try_kubectl(&format!("exec -n {velero} mover -- sh -c '{script}'"));
    assert_eq!(in_mover("sha256sum </upload/file").unwrap().trim(), checksum);
    assert_says(&in_mover("touch /upload/new").unwrap_err(), &["Read-only"]);

    for (kind, name) in [(POD, "mover"), (CLAIM, "upload"), (SNAPSHOT, "upload")] {
        kind.within(&velero).delete(name);
    }
    case.gone(CONTENT, &second);
    assert_eq!(files_of(&case, "node1", &first), [""; 0]);

    // To restore, it fills a claim of its own on the chosen node, and hands the PV over.
    CLAIM.within(&velero).apply(&placed(case.claim("download", "20Mi"), "node3"));
    POD.within(&velero).apply(&pod("restorer", &["download"]));
    until("the restorer", || POD.within(&velero).get("restorer"), is_running);
    let download = "cd /download; head -c 1000000 /dev/urandom >file; sha256sum <file";
    let checksum = case.kubectl(&format!("exec -n {velero} restorer -- sh -c '{download}'"));
    let pv = text(&CLAIM.within(&velero).get("download")["spec"]["volumeName"]).to_owned();
    PV.all().patch(&pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    POD.within(&velero).delete("restorer");
    CLAIM.within(&velero).delete("download");
    case.wait(PV, &pv, |it| it["status"]["phase"] == "Released");
    case.apply(case.claim("restored", "20Mi").spec(json!({"volumeName": pv})));
    let owner =
        json!({"namespace": case.name, "name": "restored", "uid": null, "resourceVersion": null});
    PV.all().patch(&pv, json!({"spec": {"claimRef": owner}}));
    case.bound("restored");
    PV.all().patch(&pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    case.assert_data("restored", checksum.trim());
}

#[test]
#[ignore = "needs the sandbox"]
fn a_snapshot_stays_while_any_content_names_it_and_under_retain_until_it_is_purged() {
    let case = Case::new("snapshot-retain");
    let snapshots = Snapshots::of(&case);
    case.serve(json!({}));
    case.place("data", "20Mi", "node2");
    let (_, checksum) = case.with_data("data", "20Mi");
    let content = snapshots.take("data", "monday");
    let handle = handle_of(&content);
    let second = pre_provision(&case.name, "second", handle, "Retain");
    assert_eq!(snapshots.ready("second")["status"], content["status"]);
    assert_says(
        &case.try_kubectl(&format!("localpool purge {handle} --yes")).unwrap_err(),
        &["still names"],
    );

    case.remove(SNAPSHOT, "monday");
    case.remove(SNAPSHOT, "second");
    case.remove(CONTENT, &second);
    let is_listed = |it: &Value| it["status"]["snapshots"].to_string().contains(handle);
    case.wait(POOL_NODE, "node2", is_listed);
    assert_says(&case.kubectl("localpool status"), &[handle, "Retained"]);

    // It loses its record too, and still comes back.
    on("node2", &format!("rm {}/.localpool/volumes/{handle}.json", case.path));
    case.kubectl(&format!("localpool mend node2:{} --yes", case.path));
    case.wait(POOL_NODE, "node2", |it| {
        items(&it["status"]["snapshots"])
            .iter()
            .any(|it| it["name"] == handle && it["volume"]["claim"]["name"] == "")
    });
    case.kubectl(&format!("localpool restore {handle} --yes"));
    case.apply(restored_from(handle, case.claim("restored", "20Mi")));
    case.assert_data("restored", &checksum);

    let content_name = name_of(&snapshots.content(handle)).to_owned();
    case.remove(SNAPSHOT, handle);
    case.remove(CONTENT, &content_name);
    case.gone(POOL_VOLUME, handle);
    case.wait(POOL_NODE, "node2", is_listed);
    case.kubectl(&format!("localpool purge {handle} --yes"));
    assert_eq!(files_of(&case, "node2", &content), [""; 0]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_snapshot_that_is_lost_or_does_not_fit_says_so_and_fills_no_claim() {
    let case = Case::new("snapshot-lost");
    let snapshots = Snapshots::of(&case);
    case.serve_path(json!({}), json!({"capacity": "22Mi"}));
    case.place("data", "20Mi", "node3");
    let (source, checksum) = case.with_data("data", "20Mi");
    let content = snapshots.take("data", "monday");
    on("node3", &format!("head -c 2M /dev/urandom >{}/more", directory_of(&source)));
    case.apply(snapshot_of("data", "large"));
    assert_says(&snapshots.failed("large", "needs 3Mi"), &["has 1Mi free", "free room"]);

    let data = format!("{}/.localpool/volumes/{}.snap", case.path, handle_of(&content));
    on("node3", &format!("mv {data} {}-away", case.path));
    snapshots.failed("monday", "is missing or incomplete");
    case.apply(placed(restored_from("monday", case.claim("restored", "20Mi")), "node1"));
    assert_says(
        &case.state("restored", "pending", "SourceUnavailable"),
        &["node3", "is missing or incomplete"],
    );
    on("node3", &format!("mv {}-away {data}", case.path));
    case.assert_data("restored", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn snapshots_are_noticed_when_their_crds_appear_and_outlive_them() {
    let case = Case::exclusive("snapshot-crds");
    case.serve(json!({}));
    case.place("data", "20Mi", "node1");
    let (_, checksum) = case.with_data("data", "20Mi");
    let snapshots = Snapshots::of(&case);
    let content = snapshots.take("data", "monday");

    // All of the snapshot API is lost, with every object and PoolVolume, as with a lost cluster.
    let definitions = SNAPSHOT_KINDS.map(|kind| CRD.all().get(&definition_of(kind)));
    for definition in &definitions {
        CRD.all().delete(name_of(definition));
        eventually("the CRD to go", || {
            drop(case.all(SNAPSHOT).try_patch("monday", json!({"metadata": {"finalizers": null}})));
            drop(CONTENT.all().try_patch(
                name_of(&content),
                json!({"spec": {"deletionPolicy": "Retain"}, "metadata": {"finalizers": null}}),
            ));
            CRD.all().get(name_of(definition)).is_null()
        });
    }
    drop(POOL_VOLUME.all().try_delete(handle_of(&content)));
    scale_controller(0);
    scale_controller(1);
    case.apply(placed(cloned_from("data", case.claim("clone", "20Mi")), "node2"));
    case.assert_data("clone", &checksum);
    assert_says(
        &case.try_kubectl("localpool snapshot pvc/data --yes").unwrap_err(),
        &["no VolumeSnapshots", "external-snapshotter"],
    );
    case.apply(placed(restored_from("monday", case.claim("restored", "20Mi")), "node3"));
    assert_says(
        &case.state("restored", "pending", "SourceUnavailable"),
        &["lacks the snapshot CRDs"],
    );

    for old in definitions {
        let metadata = json!({"annotations": old["metadata"]["annotations"]});
        CRD.all().apply(
            &object(CRD, name_of(&old)).with(json!({"metadata": metadata, "spec": old["spec"]})),
        );
    }
    let class = case.wait(SNAPSHOT_CLASS, names::SNAPSHOT_CLASS, |it| !it.is_null());
    assert_eq!(class["deletionPolicy"], "Delete");
    assert_says(
        &case.kubectl("localpool restore -n snapshot-crds --yes"),
        &["VolumeSnapshot snapshot-crds/monday: done"],
    );
    assert_eq!(snapshots.ready("monday")["status"], content["status"]);
    case.assert_data("restored", &checksum);
}
