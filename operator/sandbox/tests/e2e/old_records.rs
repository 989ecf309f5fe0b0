//! An old copy of a disk's records, put back under volumes that have moved on.

use crate::{damage::record_of, harness::*};

#[test]
#[ignore = "needs the sandbox"]
fn where_a_pv_and_a_record_disagree_nothing_is_erased_or_served_until_a_person_decides() {
    let case = Case::new("old-records");
    let disk = case.serve_disk(json!({"trashRetention": "1h"}), "node3", "ext4", "64M");
    let class = case.patterned_class(&case.name, "{{ .PVC.Name }}");
    let (records, backup) =
        (format!("{}/.localpool/volumes", disk.path), format!("{}/.localpool/backup", disk.path));
    let fill = |name| {
        case.apply(claim(name, &class, "2Mi"));
        case.with_data(name, "2Mi")
    };
    let [(old_db, in_trash), (old_logs, _)] = ["db", "logs"].map(fill);
    on("node3", &format!("cp -a {records} {backup}"));
    for (claim, pv) in [("db", &old_db), ("logs", &old_logs)] {
        case.remove(CLAIM, claim);
        case.gone(PV, name_of(pv));
    }
    case.listed("node3", name_of(&old_logs), "Trash");
    case.kubectl(&format!("localpool purge {} --yes", name_of(&old_logs)));
    let [(db, of_db), (logs, of_logs)] = ["db", "logs"].map(fill);

    on(
        "node3",
        &format!("rm {} {}; cp {backup}/*.json {records}", record_of(&db), record_of(&logs)),
    );

    let vouch = format!("localpool mend node3:{} --directory db", disk.path);
    let names_it = |claim: &Value| annotation(claim, names::MESSAGE).contains(&vouch);
    case.wait(CLAIM, "db", names_it);
    case.state("db", "lost", "RecordMissing");
    case.listed("node3", name_of(&old_db), "Orphan");
    case.doctor_names(&[&format!("{} overlaps", name_of(&old_db)), &vouch]);
    case.kubectl(&format!("localpool mend node3:{} --yes", disk.path));
    for command in ["purge", "restore --claim stale"] {
        let refusal = case.try_kubectl(&format!("localpool {command} {} --yes", name_of(&old_db)));
        assert_says(&refusal.unwrap_err(), &["overlaps"]);
    }

    // If the cluster is right, the claim keeps its data, and the earlier volume is found in the trash.
    case.kubectl(&format!("{vouch} --yes"));
    case.assert_data("db", &of_db);
    case.listed("node3", name_of(&old_db), "Trash");
    case.kubectl(&format!(
        "localpool restore {} --claim earlier -n old-records --yes",
        name_of(&old_db)
    ));
    case.assert_data("earlier", &in_trash);
    let twice =
        case.try_kubectl(&format!("localpool restore {} --claim two --yes", name_of(&old_db)));
    assert_says(&twice.unwrap_err(), &["belongs to claim old-records/earlier"]);

    // If the disk is right, as after an etcd restore, the files go to the volume that it records.
    case.remove(CLAIM, "logs");
    case.doctor_names(&[&format!("PV {} has no claim", name_of(&logs)), "whose files these are"]);
    case.remove(PV, name_of(&logs));
    case.gone(POOL_VOLUME, name_of(&logs));
    case.kubectl(&format!("localpool restore {} --yes", name_of(&old_logs)));
    case.assert_data("logs", &of_logs);
}

#[test]
#[ignore = "needs the sandbox"]
fn an_old_copy_of_the_trash_does_not_roll_a_restored_claim_back() {
    let case = Case::new("old-trash");
    let disk = case.serve_disk(json!({"trashRetention": "1h"}), "node2", "ext4", "64M");
    let (records, backup) =
        (format!("{}/.localpool/volumes", disk.path), format!("{}/.localpool/backup", disk.path));
    let (pv, outdated) = case.with_data("db", "4Mi");
    case.remove(CLAIM, "db");
    case.gone(PV, name_of(&pv));
    case.listed("node2", name_of(&pv), "Trash");
    on("node2", &format!("cp -a {records} {backup}"));
    case.kubectl("localpool restore pvc/db --yes");
    let (pv, latest) = case.with_data("db", "4Mi");
    assert_ne!(latest, outdated);

    on("node2", &format!("mv {backup}/*.data {records}; mv {backup}/*.json {records}"));

    let directory = annotation(&pv, names::DIRECTORY);
    let vouch = format!("localpool mend node2:{} --directory {directory}", disk.path);
    assert_says(&case.state("db", "lost", "RecordMissing"), &["in the trash", &vouch]);
    let restore = case.try_kubectl(&format!("localpool restore {} --yes", name_of(&pv)));
    assert_says(&restore.unwrap_err(), &[&vouch]);
    case.kubectl(&format!("{vouch} --yes"));
    case.assert_data("db", &latest);
}
