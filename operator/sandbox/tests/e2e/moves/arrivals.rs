//! Moves that go through.

use super::journal::{assert_whole, start};
use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn each_volume_type_moves_to_another_node_under_its_writer() {
    let case = Case::new("move-types");
    case.serve(json!({}));
    let types = [("csi", "csi"), ("local", "local"), ("host", "hostPath")];
    let checksums = types.map(|(name, kind)| {
        start(&case, name, case.claim("data", "20Mi").annotated("volumeType", kind))
    });
    let before = types.map(|(name, _)| {
        let claim = case.get(CLAIM, &format!("data-{name}-0"));
        let edit =
            json!({"metadata": {"labels": {"team": "shop"}, "annotations": {"note": "kept"}}})
                .spec(json!({"persistentVolumeReclaimPolicy": "Retain"}));
        (PV.all().patch(text(&claim["spec"]["volumeName"]), edit), claim)
    });

    for (name, _) in types {
        case.start_move(name, json!({"claims": [format!("data-{name}-0")], "node": "node2"}));
    }

    for (((name, kind), checksum), (old, claim)) in types.iter().zip(&checksums).zip(&before) {
        case.move_is(name, "Done", "Moved");
        assert_whole(&case, name, "node2", checksum, 1);
        let new = case.bound(name_of(claim));
        let moved = case.get(CLAIM, name_of(claim));
        assert_eq!(
            (uid_of(&moved), annotation(&moved, names::SELECTED_NODE)),
            (uid_of(claim), "node2")
        );
        assert_eq!((name_of(&new), node_of(&new)), (name_of(old), "node2"));
        assert!(new["spec"][kind].is_object(), "{new}");
        assert_eq!(new["spec"]["persistentVolumeReclaimPolicy"], "Retain");
        assert_eq!(new["metadata"]["labels"]["team"], "shop");
        assert_eq!((annotation(&new, "note"), annotation(&new, names::UNCOMMITTED)), ("kept", ""));
        assert!(!exists("node1", &directory_of(old)));
        case.listed("node1", name_of(old), "Trash");
        assert!(is(&case.get(VOLUME_MOVE, name), "Ready"));
        case.event(name, "Normal Moved");
    }
    until("the PoolMoves to go", || case.pool_moves(), Vec::is_empty);
    let table = case.kubectl("get volumemoves");
    assert_says(
        &table,
        &["PHASE", "Done", &format!("node1:{}", case.path), &format!("node2:{}", case.path)],
    );
    case.wait(POOL, &case.name, |pool| pool["status"]["volumes"] == 3 && !is(pool, "Degraded"));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pools_new_backend_reaches_a_volume_by_a_move_on_its_node() {
    let case = Case::new("convert");
    case.serve(json!({}));
    let checksum = start(&case, "db", case.claim("data", "32Mi"));

    case.pool(json!({"backend": "Image", "fsType": "ext4"}));
    let pool = case.wait(POOL, &case.name, |it| it["status"]["volumesOfOtherBackends"] == 1);
    assert_eq!(pool["status"]["sizesEnforced"], false);
    assert_whole(&case, "db", "node1", &checksum, 0);
    case.run_move("convert", json!({"claims": ["data-db-0"], "pool": case.name}));

    assert_whole(&case, "db", "node1", &checksum, 1);
    assert!(case.df_mib("db-0", "data") <= 32);
    let pool = case.wait(POOL, &case.name, |it| it["status"]["volumesOfOtherBackends"].is_null());
    assert_eq!(pool["status"]["sizesEnforced"], true);

    // The same request again has nothing to do, and restarts no pod.
    case.start_move("again", json!({"claims": ["data-db-0"], "pool": case.name}));
    assert_says(&case.move_is("again", "Done", "Moved"), &["already"]);

    // A later copy is a volume like any: it grows, is converted back, and goes with its claim.
    case.request("data-db-0", "64Mi");
    case.has_capacity("data-db-0", "64Mi");
    assert_whole(&case, "db", "node1", &checksum, 2);
    case.pool(json!({"backend": "Directory"}));
    let back = json!({"claims": ["data-db-0"], "pool": case.name, "volumeType": "local"});
    case.run_move("back", back);
    assert_whole(&case, "db", "node1", &checksum, 3);
    let pv = case.bound("data-db-0");
    assert_eq!(pv["spec"]["local"]["path"], directory_of(&pv));
    assert_eq!(pv["spec"]["capacity"]["storage"], "64Mi");
    case.remove(STATEFUL_SET, "db");
    case.remove(CLAIM, "data-db-0");
    case.gone(PV, name_of(&pv));
    assert_eq!(volumes_in("node1", &case.path), Vec::<String>::new());
}

#[test]
#[ignore = "needs the sandbox"]
fn a_bare_pod_comes_along_with_its_block_device_and_its_other_claim() {
    let case = Case::new("move-block");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    case.apply(placed(case.claim("raw", "16Mi").spec(json!({"volumeMode": "Block"})), "node1"));
    case.bound("raw");
    case.place("data", "16Mi", "node1");
    let raw = json!({"name": "raw", "persistentVolumeClaim": {"claimName": "raw"}});
    let device = container(json!({"volumeDevices": [{"name": "raw", "devicePath": "/raw"}]}));
    case.apply(pod("app", &["data"]).spec(device).spec(json!({"volumes": [{}, raw]})));
    case.running("app");
    let read_device = || case.sh("app", "sha256sum </raw");
    case.sh("app", "dd if=/dev/urandom of=/raw bs=1M seek=3 count=5 conv=fsync");
    let checksums = (read_device(), case.write("app", "data"));

    case.start_move("owned", json!({"claims": ["raw"]}));
    assert_says(&case.move_is("owned", "Waiting", "RestartNotAllowed"), &["restartPods: Any"]);
    case.remove(VOLUME_MOVE, "owned");
    case.run_move("any", json!({"claims": ["raw"], "restartPods": "Any"}));

    let node = case.running("app");
    assert_ne!(node, "node1");
    assert_eq!(case.get(VOLUME_MOVE, "any")["status"]["claims"], json!(["raw", "data"]));
    assert_eq!((read_device(), case.checksum("app", "data")), checksums);
    // The nodes share one kernel, so each lists the other's loop devices too.
    let devices = || loop_devices("node1", &format!("{}/", case.path));
    until("only the targets to be attached", devices, |it| {
        it.len() == 2 && it.iter().all(|device| device.contains("-copy-"))
    });
}

#[test]
#[ignore = "needs the sandbox"]
fn a_patterned_directory_keeps_its_name_unless_its_source_has_it() {
    let case = Case::new("move-pattern");
    case.serve(json!({}));
    let class = case.patterned_class(&case.name, "{{ .PVC.Namespace }}/{{ .PVC.Name }}");
    case.apply(placed(claim("data", &class, "10Mi"), "node1"));
    case.bound("data");
    let (first, checksum) = case.with_data("data", "10Mi");

    case.run_move("there", json!({"claims": ["data"], "node": "node2"}));
    case.run_move("and-back", json!({"claims": ["data"], "node": "node1"}));
    assert_eq!(directory_of(&case.bound("data")), directory_of(&first));
    case.run_move("in-place", json!({"claims": ["data"], "volumeType": "hostPath"}));

    assert_ne!(directory_of(&case.bound("data")), directory_of(&first));
    case.assert_data("data", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_change_to_retain_in_either_pool_reaches_a_volume_that_has_moved_between_them() {
    let case = Case::new("move-retain");
    case.serve(json!({}));
    let other = format!("{}-other", case.name);
    let path = json!({"path": format!("{}-other", case.path), "reserved": "0"});
    case.apply(object(POOL, &other).spec(json!({})));
    case.apply(object(CONFIG, &other).spec(json!({"pool": other, "paths": [path]})));
    let pv = case.place("data", "10Mi", "node1");
    case.run_move("there", json!({"claims": ["data"], "pool": other}));
    let has_policy = |policy: &str| {
        case.wait(PV, name_of(&pv), |it| it["spec"]["persistentVolumeReclaimPolicy"] == policy);
        let copy = annotation(&case.bound("data"), names::COPY).to_owned();
        case.wait(POOL_VOLUME, &copy, |it| it["spec"]["poolReclaimPolicy"] == policy);
    };

    for pool in [&case.name, &other] {
        has_policy("Delete");
        POOL.all().patch(pool, json!({"spec": {"reclaimPolicy": "Retain"}}));
        has_policy("Retain");
        POOL.all().patch(pool, json!({"spec": {"reclaimPolicy": "Delete"}}));
        PV.all().patch(name_of(&pv), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    }
}
