//! The plugin's `move` and `drain`, and `restore` of a volume that has moved.

use crate::{harness::*, mistakes::force_away};

/// Writes to a new claim on node1, and moves it to node2. Returns its first PV, and the checksums of
/// its data before and after the move.
fn moved_and_written_to(case: &Case) -> (Value, String, String) {
    case.place("data", "4Mi", "node1");
    let (pv, old) = case.with_data("data", "4Mi");
    case.kubectl("localpool move pvc/data --node node2 --yes");
    case.listed("node1", name_of(&pv), "Trash");
    let (_, new) = case.with_data("data", "4Mi");
    (pv, old, new)
}

#[test]
#[ignore = "needs the sandbox"]
fn move_shows_its_plan_and_follows_the_same_move_after_an_interruption() {
    let case = Case::new("move-command");
    case.serve(json!({}));
    case.apply(placed(case.claim("data", "4Mi").annotated("volumeType", "hostPath"), "node1"));
    case.place("logs", "4Mi", "node1");
    case.run("app", &["data", "logs"]);
    let checksum = case.write("app", "data");
    let refusal = |flags| case.try_kubectl(&format!("localpool move {flags}")).unwrap_err();
    let command = "localpool move pvc/data --node node2 --volume-type csi --restart-pods Any";

    assert_says(&refusal("pvc/nothing --yes"), &["there is no claim move-command/nothing"]);
    assert_says(&refusal("pvc/data --yes"), &["pod move-command/app", "--restart-pods"]);
    let plan = case.kubectl(&format!("{command} --dry-run"));
    let route = format!("from node1:{0} to node2:{0}", case.path);
    assert_says(
        &plan,
        &[&route, "move-command/logs", "hostPath to csi", "fsGroup", "restart pod app"],
    );
    assert_says(&case.try_kubectl(&format!("{command} </dev/null")).unwrap_err(), &["Go ahead?"]);
    assert_eq!(case.all(VOLUME_MOVE).list(), Vec::<Value>::new());

    // At this rate the copy outlasts the test. The plugin is ended once it has reported that phase.
    let interrupted = case.try_type(&format!(
        "log=$(mktemp); timeout 120 kubectl {command} --bandwidth 1Ki --yes >$log 2>&1 & \
         while kill -0 $! && ! grep -q ': Copying' $log; do sleep 0.1; done; kill $!; cat $log; rm $log"
    ));
    assert_says(&interrupted.unwrap(), &["kubectl delete volumemove -n move-command move-data-"]);
    assert_says(&case.kubectl("localpool why pvc/logs"), &["is Copying", &route]);
    assert_says(&case.kubectl("localpool volumes"), &["MOVE", "Copying"]);
    assert_says(&case.kubectl("localpool status move-command"), &["Moves:", "data,logs"]);
    assert_says(&refusal("pvc/data --node node3 --yes"), &["asks for something else"]);

    let again = case.kubectl(&format!("{command} --bandwidth 1G --yes"));

    assert_says(&again, &["Follow VolumeMove", "Done: moved to node2"]);
    assert_eq!(case.all(VOLUME_MOVE).list().len(), 1);
    assert_eq!(case.running("app"), "node2");
    assert_eq!(case.checksum("app", "data"), checksum);
    assert_says(&case.kubectl(&format!("{command} --yes")), &["Nothing to do"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn drain_empties_a_disk_and_says_when_it_is_safe_to_remove() {
    let case = Case::new("drain-disk");
    let old = case.serve_disk(json!({"reclaimPolicy": "Retain"}), "node2", "ext4", "64M");
    let (pv, checksum) = case.with_data("data", "4Mi");
    let released = case.place("released", "4Mi", "node2");
    case.remove(CLAIM, "released");
    let drain = format!("localpool drain node2:{} --yes", old.path);
    assert_says(&case.try_kubectl(&drain).unwrap_err(), &["no node can take data", "NOT safe"]);
    let misspelt = case.try_kubectl(&format!("localpool drain node2:{}x --yes", old.path));
    assert_says(&misspelt.unwrap_err(), &["not found"]);
    let new = case.disk("node2", "new", "ext4", "64M");
    case.config(
        "new",
        json!({"nodeName": "node2", "paths": [{"path": new.path, "reserved": "0"}]}),
    );
    let plan = || case.try_kubectl(&format!("{drain} --dry-run")).unwrap_err();
    until("the new disk to serve", plan, |plan| plan.contains(&format!("to node2:{}", new.path)));

    let first = case.try_kubectl(&drain).unwrap_err();

    let left = format!("Still there: PV {} has no claim", name_of(&released));
    assert_says(&first, &["Done: moved", &left, "can still land", "NOT safe to remove"]);
    assert!(directory_of(&case.bound("data")).starts_with(&new.path));
    case.assert_data("data", &checksum);

    case.kubectl(&format!("localpool restore {} --yes", name_of(&released)));
    assert_says(&case.kubectl(&drain), &["is empty now", "can still land"]);
    case.listed("node2", name_of(&pv), "Trash");
    assert_says(&case.kubectl("localpool status drain-disk"), &["Old copies of moved volumes"]);
    let purged = case.kubectl(&format!("localpool purge {} --yes", name_of(&pv)));
    let erased = format!("Erase {} at node2:{} for good", name_of(&pv), old.path);
    assert_says(&purged, &[&erased, "as it was before a move", "The copy in use", "done"]);
    assert!(!purged.contains("warning"), "{purged}");
    case.assert_data("data", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn restore_takes_the_newest_copy_whether_the_pv_is_gone_or_is_from_before_the_move() {
    let case = Case::new("restore-newest");
    case.serve(json!({}));
    let (first, _, newest) = moved_and_written_to(&case);
    let (volume, restore) = (name_of(&first), "localpool restore -n restore-newest --yes");
    let copy = annotation(&case.bound("data"), names::COPY).to_owned();

    // As after an etcd restore.
    force_away(&case, PV, volume);
    let metadata = ["name", "labels", "annotations"].map(|it| (it, &first["metadata"][it]));
    let metadata = json!(std::collections::BTreeMap::from(metadata));
    PV.all().apply(&object(PV, volume).with(json!({"metadata": metadata, "spec": first["spec"]})));
    case.listed("node2", &copy, "Orphan");
    case.wait(POOL_VOLUME, volume, |it| it["status"]["fault"]["reason"] == "Superseded");
    case.doctor_names(&["is the newest copy", &format!("restore {copy} --from node2")]);
    let purge = case.try_kubectl(&format!("localpool purge {copy} --yes"));
    assert_says(&purge.unwrap_err(), &["may be the only one"]);
    case.kubectl(restore);
    case.assert_data("data", &newest);

    force_away(&case, PV, volume);
    case.remove(CLAIM, "data");
    case.listed("node2", &copy, "Orphan");
    case.listed("node1", volume, "Trash");
    case.kubectl(restore);

    let pv = case.bound("data");
    assert_eq!((name_of(&pv), node_of(&pv)), (volume, "node2"));
    case.assert_data("data", &newest);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_moves_source_comes_back_only_by_its_name_and_place_once_its_successor_is_lost() {
    let case = Case::new("restore-source");
    let disk = case.serve_disk(json!({}), "node2", "ext4", "64M");
    let paths = json!([{"path": case.path, "reserved": "0"}]);
    case.config("node1", json!({"nodeName": "node1", "paths": paths}));
    case.served_by("2/2");
    let (first, old, _) = moved_and_written_to(&case);
    let volume = name_of(&first);
    let by_name = format!("localpool restore {volume} --from node1:{}", case.path);
    assert_says(&case.try_kubectl(&format!("{by_name} --yes")).unwrap_err(), &["is intact"]);

    disk.unmount();
    case.state("data", "lost", "DiskMissing");
    for subject in ["pvc/data", volume, &format!("{volume} --from node1")] {
        let refusal = case.try_kubectl(&format!("localpool restore {subject} --yes"));
        assert_says(&refusal.unwrap_err(), &["only if that is gone for good", &by_name]);
    }
    let purge = case.kubectl(&format!("localpool purge {volume} --dry-run"));
    assert_says(&purge, &["may be the volume's only copy"]);
    let names = [("pvc-1234", volume), ("/mnt/nvme0", case.path.as_str())];
    let printed = case.runbook("A volume has moved, and its new disk is lost", &names).next_step();

    assert_says(&printed, &["nothing that was written since the move is in it"]);
    assert_eq!(node_of(&case.bound("data")), "node1");
    case.assert_data("data", &old);
    disk.mount();
    case.doctor_names(&["is a later copy", "restore-source/data"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_moves_source_that_loses_its_record_in_the_trash_is_kept_until_a_person_purges_it() {
    let case = Case::new("mend-source");
    case.serve(json!({}));
    let (first, _, new) = moved_and_written_to(&case);
    let (volume, place) = (name_of(&first), format!("node1:{}", case.path));
    let own_files = format!("{}/.localpool/volumes", case.path);
    on("node1", &format!("truncate --size=100 {own_files}/{volume}.json"));

    case.kubectl(&format!("localpool mend {place} --yes"));

    case.listed("node1", volume, "Orphan");
    let purge = format!("localpool purge {volume} --from {place}");
    case.doctor_names(&["until it was moved", &purge, "erases only this copy"]);
    for claim in ["data", "other"] {
        let restore = format!("localpool restore {volume} --from {place} --claim {claim} --yes");
        assert_says(&case.try_kubectl(&restore).unwrap_err(), &["is intact"]);
    }
    case.kubectl(&format!("{purge} --yes"));
    until("the old copy to go", || on("node1", &format!("ls {own_files}")), String::is_empty);
    case.assert_data("data", &new);
}
