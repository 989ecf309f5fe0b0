//! `snapshot`, `rollback`, and emptying a disk that has snapshots.

use super::counter;
use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_rollback_keeps_the_claim_and_puts_what_it_held_in_the_trash() {
    let case = Case::new("snapshot-rollback");
    let _snapshots = Snapshots::of(&case);
    case.serve(json!({}));
    case.apply(placed(case.claim("data", "20Mi"), "node3").annotated("volumeType", "local"));
    case.apply(workload(DEPLOYMENT, 1, &pod("app", &["data"])));
    let app = || name_of(&case.replicas("app", 1)[0]).to_owned();
    let monday = case.write(&app(), "data");
    let (claim, pv) = (case.get(CLAIM, "data"), case.bound("data"));

    // The advice for a volume that is not csi works as it is printed.
    case.apply(snapshot_of("data", "refused"));
    let advice = "kubectl localpool move pvc/data -n snapshot-rollback --volume-type csi";
    case.event("refused", advice);
    assert_says(&case.try_kubectl("localpool snapshot pvc/data --yes").unwrap_err(), &[advice]);
    case.remove(SNAPSHOT, "refused");
    case.try_type(&format!("{advice} --yes")).unwrap();

    assert_says(
        &case.kubectl("localpool snapshot pvc/data --name monday --yes"),
        &["monday is ready"],
    );
    assert_says(&case.kubectl("localpool snapshot data --name monday --yes"), &["Nothing to do"]);
    let tuesday = case.write(&app(), "data");
    case.sh(&app(), "touch /data/later");
    let replaced = annotation(&case.bound("data"), names::COPY).to_owned();
    assert_says(
        &case.try_kubectl("localpool rollback pvc/data sunday --yes").unwrap_err(),
        &["no VolumeSnapshot", "sunday"],
    );
    assert_says(
        &case.kubectl("localpool rollback pvc/data monday --dry-run"),
        &["back to snapshot monday", "trash", "restart pod", "was taken at", "to undo this"],
    );
    assert_says(
        &case.kubectl("localpool rollback pvc/data monday --yes"),
        &["rolled back to monday"],
    );

    assert_eq!(case.checksum(&app(), "data"), monday);
    assert_eq!(case.sh(&app(), "ls /data"), "file");
    assert_eq!(
        (uid_of(&case.get(CLAIM, "data")), name_of(&case.bound("data"))),
        (uid_of(&claim), name_of(&pv))
    );
    case.listed("node3", &replaced, "Trash");
    assert_eq!(
        on("node3", &format!("sha256sum <{}/.localpool/volumes/{replaced}.old/file", case.path)),
        tuesday
    );

    // As the manual says, what it held comes back once the claim has gone.
    case.remove(DEPLOYMENT, "app");
    case.remove(CLAIM, "data");
    case.gone(PV, name_of(&pv));
    case.kubectl(&format!("localpool restore {replaced} --from node3:{} --yes", case.path));
    case.assert_data("data", &tuesday);
}

#[test]
#[ignore = "needs the sandbox"]
fn drain_and_evacuate_take_snapshots_along() {
    let case = Case::new("snapshot-drain");
    let snapshots = Snapshots::of(&case);
    case.pool(json!({}));
    let config = |node: &str, more: Value| {
        let path = json!({"path": case.path, "reserved": "0"}).with(more);
        case.config(node, json!({"nodeName": node, "paths": [path]}))
    };
    config("node2", json!({}));
    case.served_by("1/1");
    let (source, checksum) = case.with_data("data", "20Mi");
    let content = snapshots.take("data", "monday");
    case.remove(CLAIM, "data");
    case.gone(POOL_VOLUME, name_of(&source));
    let files = |node| find_files(node, &format!("{} -mindepth 1 -name 'snapshot-*'", case.path));

    let drain = format!("localpool drain node2:{} --yes", case.path);
    assert_says(
        &case.try_kubectl(&drain).unwrap_err(),
        &["snapshot-drain/monday", "cannot be moved", "NOT safe to remove"],
    );
    config("node3", json!({}));
    case.served_by("2/2");
    assert_says(&case.kubectl(&drain), &["Copy snapshot snapshot-drain/monday", "is empty"]);
    assert_eq!((files("node2").len(), files("node3").len()), (0, 2));
    let handle = handle_of(&content);
    assert_says(&case.kubectl("localpool status"), &[&format!("{handle} ")]);
    assert_says(
        &case.try_kubectl(&format!("localpool purge {handle} --yes")).unwrap_err(),
        &["still names"],
    );

    config("node2", json!({"cordon": true}));
    case.wait(POOL_NODE, "node2", |it| {
        items(&it["spec"]["paths"]).iter().any(|it| it["pool"] == case.name && it["cordon"] == true)
    });
    let evacuated = config("node3", json!({"evacuate": true}));
    case.reports(CONFIG, &evacuated, "Degraded", "snapshot-drain/monday");
    assert_eq!(case.get(CONFIG, &evacuated)["status"]["volumesLeft"], 1);
    config("node2", json!({"cordon": false}));
    case.wait(CONFIG, &evacuated, |it| it["status"]["volumesLeft"] == 0);
    assert_eq!((files("node2").len(), files("node3").len()), (2, 0));

    assert_eq!(snapshots.content("monday")["status"], content["status"]);
    case.apply(restored_from("monday", case.claim("restored", "20Mi")));
    case.assert_data("restored", &checksum);
    case.remove(SNAPSHOT, "monday");
    assert_eq!(files("node2"), [""; 0]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_is_snapshotted_and_cloned_while_it_moves() {
    let case = Case::new("snapshot-moving");
    let snapshots = Snapshots::of(&case);
    case.serve(json!({"snapshots": {"maxPause": "60s"}}));
    case.apply(placed(case.claim("data", "32Mi"), "node2"));
    counter::start(&case, counter::writer(4));
    case.start_move("away", json!({"claims": ["data"], "node": "node3", "restartPods": "Never"}));
    case.wait(VOLUME_MOVE, "away", |it| it["status"]["phase"] == "Copying");
    let counted = counter::count(&case);
    snapshots.take("data", "copying");

    case.all(POD).delete("writer");
    case.wait(VOLUME_MOVE, "away", |it| it["status"]["phase"] != "Copying");
    case.apply(snapshot_of("data", "switching"));
    case.apply(placed(cloned_from("data", case.claim("clone", "32Mi")), "node2"));
    case.move_is("away", "Done", "Moved");
    for name in ["copying", "switching"] {
        snapshots.ready(name);
        case.apply(restored_from(name, case.claim(name, "32Mi")));
    }
    for claim in ["copying", "switching", "clone"] {
        counter::assert_one_instant(&case, claim, counted);
    }
}
