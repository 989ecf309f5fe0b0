//! The runbook's procedures, word for word. The others are run by tests in `damage`, `hardware`,
//! `lifecycle` and `sick_disks`.

use crate::harness::*;

#[test]
fn every_procedure_is_run_by_a_test() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e")).unwrap();
    let tests: String = files.flat_map(|it| std::fs::read_to_string(it.unwrap().path())).collect();
    assert!(!procedures().is_empty());
    for (heading, _) in procedures() {
        assert!(tests.contains(&format!("\"{heading}\"")), "no test runs {heading:?}");
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn a_full_disk_gets_room_from_its_trash() {
    let case = Case::new("book-full");
    let disk = case.serve_disk(json!({"trashRetention": "1h"}), "node2", "ext4", "32M");
    let (pv, _) = case.with_data("data", "4Mi");
    on(
        "node2",
        &format!("dd if=/dev/zero of={}/more bs=1k 2>/dev/null || true", directory_of(&pv)),
    );
    case.remove(CLAIM, "data");
    case.listed("node2", name_of(&pv), "Trash");

    let printed = case.runbook("A disk is full", &[("pvc-1234", name_of(&pv))]).next_step();

    assert_says(&printed, &[&disk.path, "Trash", "book-full/data"]);
    case.with_data("next", "4Mi");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_disk_is_swapped_while_its_node_is_off_and_every_kind_of_pod_starts_afresh() {
    let case = Case::exclusive("book-swap");
    let disk = case.serve_disk(json!({}), "node2", "ext4", "64M");
    let kinds = ["csi", "local", "hostpath"];
    for kind in kinds {
        let template = case.claim("data", "4Mi").annotated("volumeType", kind);
        case.apply(stateful_set(1, &pod(kind, &[]), &template));
    }
    let old_pods = kinds.map(|kind| case.replicas(kind, 1).remove(0));
    old_pods.iter().for_each(|pod| drop(case.write(name_of(pod), "data")));
    let blank = Disk { node: "node2".into(), path: format!("{}-blank", disk.path) };
    blank.format("ext4", "64M");

    SANDBOX.stop_node("node2").unwrap();
    std::fs::rename(blank.image_on_host(), disk.image_on_host()).unwrap();
    SANDBOX.start_node("node2").unwrap();
    case.state("data-csi-0", "lost", "DiskMissing");
    // The refused mount is what made kubelet lose track of the volume.
    case.event("csi-0", "has lost its identity");
    case.doctor_names(&[&disk.path, "kubectl localpool accept"]);

    case.runbook("A disk is missing or was swapped", &[("/mnt/nvme0", &disk.path)]).next_step();

    for old in &old_pods {
        case.wait(POD, name_of(old), |pod| uid_of(pod) != uid_of(old) && is_running(pod));
        assert_eq!(case.sh(name_of(old), "ls -A /data"), "");
    }
    until("doctor to find no fault", || case.try_kubectl("localpool doctor"), Result::is_ok)
        .unwrap();
}

#[test]
#[ignore = "needs the sandbox"]
fn volumes_move_to_a_larger_disk() {
    let case = Case::new("book-larger");
    let disk =
        case.serve_disk(json!({"backend": "Image", "fsType": "ext4"}), "node2", "ext4", "64M");
    let larger = case.disk("node2", "larger", "ext4", "256M");
    let (pv, checksum) = case.with_data("data", "16Mi");

    let names = [("/mnt/nvme0", disk.path.as_str()), ("/mnt/larger", &larger.path)];
    case.runbook("Moving to a larger disk", &names).next_step();

    case.assert_data("data", &checksum);
    let free = |pool: &Value| text(&pool["status"]["free"]).trim_end_matches("Mi").parse::<f64>();
    case.wait(POOL, "book-larger", |pool| free(pool).is_ok_and(|mib| mib > 150.0));
    case.request("data", "128Mi");
    case.has_capacity("data", "128Mi");
    case.remove(CLAIM, "data");
    case.gone(PV, name_of(&pv));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_copy_of_a_disk_is_told_from_the_original_by_node_and_path() {
    let case = Case::new("book-copy");
    case.pool(json!({}));
    let give_path = |node| {
        case.config(
            node,
            json!({"nodeName": node, "paths": [{"path": case.path, "reserved": "0"}]}),
        )
    };
    give_path("node2");
    let [(one, first), (two, second)] = ["one", "two"].map(|claim| case.with_data(claim, "1Mi"));
    let copy = format!(
        "cp -a {0}/node2{1} {0}/node3{1}",
        SANDBOX.dir().join("cluster/nodes").display(),
        case.path
    );
    case.try_type(&copy).unwrap();
    give_path("node3");

    let command = format!("kubectl localpool purge {} --from node3:{}", name_of(&one), case.path);
    case.doctor_names(&["second copy", "in use at node2", &command]);
    let original =
        case.try_kubectl(&format!("localpool purge {} --from node2 --yes", name_of(&one)));
    let refusal = original.unwrap_err();
    assert_says(&refusal, &["nothing is erased"]);
    assert!(!refusal.contains("delete its claim"), "advice that erases the original: {refusal}");
    let names = |pv| [("pvc-1234", name_of(pv)), ("/mnt/copy", case.path.as_str())];
    let mut procedure = case.runbook("A disk was copied", &names(&one));
    procedure.next_step();

    assert!(!exists("node3", &directory_of(&one)));
    case.assert_data("one", &first);

    let switch =
        || case.try_kubectl(&format!("localpool restore {} --from node3 --yes", name_of(&two)));
    case.run("app", &["two"]);
    let record = format!("{}/.localpool/volumes/{}.json", case.path, name_of(&two));
    on("node2", &format!(": >{record}"));
    case.state("two", "lost", "RecordUnreadable");
    assert_says(&switch().unwrap_err(), &["its own data is not gone"]);
    on("node2", &format!("rm -r {record} {}", directory_of(&two)));
    case.state("two", "lost", "DataMissing");
    assert_says(&switch().unwrap_err(), &["pod app may still be writing"]);
    case.remove(POD, "app");
    let unasked = case.try_kubectl("localpool restore -n book-copy --yes");
    assert_says(&unasked.unwrap_err(), &["may be older"]);
    let last_copy = case.try_kubectl(&format!("localpool purge {} --yes", name_of(&two)));
    assert_says(&last_copy.unwrap_err(), &["may be the only one"]);
    procedure.rename(name_of(&one), name_of(&two));
    procedure.next_step();

    assert_eq!(node_of(&case.bound("two")), "node3");
    case.assert_data("two", &second);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_deleted_claim_comes_back_in_its_place_or_beside_its_successor() {
    let case = Case::new("book-deleted");
    case.serve_disk(json!({"trashRetention": "1h", "volumeType": "local"}), "node1", "ext4", "64M");
    let class = case.patterned_class(&case.name, "{{ .PVC.Namespace }}/{{ .PVC.Name }}");
    let write_db = || {
        case.apply(claim("db", &class, "4Mi"));
        case.with_data("db", "4Mi")
    };
    let delete_db = |pv: &Value| {
        case.remove(CLAIM, "db");
        case.listed("node1", name_of(pv), "Trash");
    };
    let (pv, old) = write_db();
    delete_db(&pv);
    let mut procedure =
        case.runbook("Something was deleted by mistake", &[("pvc-1234", name_of(&pv))]);

    procedure.next_step();

    case.assert_data("db", &old);
    assert_eq!(directory_of(&case.bound("db")), directory_of(&pv));

    PV.all().patch(name_of(&pv), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    delete_db(&pv);
    let (successor, new) = write_db();
    assert_eq!(directory_of(&successor), directory_of(&pv));

    procedure.next_step();
    case.assert_data("db", &old);

    // The volume that was replaced is in the trash now.
    case.listed("node1", name_of(&successor), "Trash");
    procedure.rename(name_of(&pv), name_of(&successor));
    procedure.next_step();
    assert_ne!(case.bound("db-old")["spec"]["local"]["path"], directory_of(&case.bound("db")));
    case.assert_data("db-old", &new);
    case.assert_data("db", &old);
}
