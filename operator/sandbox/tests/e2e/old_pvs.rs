//! A PV from saved YAML, whose directory a `pathPattern` has since given to another volume.

use crate::{damage::record_of, harness::*};

/// A PV whose volume has been erased, and the later volume in its directory with its checksum.
struct Reused {
    old_pv: Value,
    pv: Value,
    checksum: String,
}

fn reuse_directory(case: &Case) -> Reused {
    let class = case.patterned_class(&case.name, "{{ .PVC.Name }}");
    let fill = || {
        case.apply(claim("db", &class, "2Mi"));
        case.with_data("db", "2Mi")
    };
    let (old_pv, _) = fill();
    case.remove(CLAIM, "db");
    case.gone(PV, name_of(&old_pv));
    let (pv, checksum) = fill();
    Reused { old_pv, pv, checksum }
}

/// Applies a saved PV again, and binds it to the claim `old`.
fn apply_again(case: &Case, pv: &Value) {
    let of_server = json!({"uid": null, "resourceVersion": null, "managedFields": null});
    let spec = json!({"claimRef": {"name": "old", "uid": null, "resourceVersion": null}});
    PV.all().apply(&pv.clone().with(json!({"metadata": of_server, "spec": spec, "status": null})));
    let class = pv["spec"]["storageClassName"].as_str().unwrap();
    case.apply(claim("old", class, "2Mi").with(json!({"spec": {"volumeName": name_of(pv)}})));
}

fn delete_again(case: &Case, pv: &Value) {
    case.remove(CLAIM, "old");
    case.remove(PV, name_of(pv));
    case.gone(POOL_VOLUME, name_of(pv));
}

#[test]
#[ignore = "needs the sandbox"]
fn an_old_pv_does_not_get_the_files_of_an_orphan_whose_record_is_damaged() {
    let case = Case::new("old-pv-orphan");
    let disk = case.serve_disk(json!({"trashRetention": "0s"}), "node1", "ext4", "64M");
    let Reused { old_pv, pv, checksum } = reuse_directory(&case);
    PV.all().patch(name_of(&pv), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    case.remove(CLAIM, "db");
    case.remove(PV, name_of(&pv));
    case.listed("node1", name_of(&pv), "Released");
    on("node1", &format!("truncate -s 30 {}", record_of(&pv)));
    let mend = format!("localpool mend node1:{} --yes", disk.path);

    apply_again(&case, &old_pv);

    case.state("old", "lost", "RecordMissing");
    // The first attempt must leave the damaged record there for the second.
    for _ in 0..2 {
        assert_says(&case.try_kubectl(&mend).unwrap_err(), &[name_of(&pv), "whose files these"]);
    }
    delete_again(&case, &old_pv);
    case.kubectl(&format!("{mend} --directory db"));
    let name = format!("pvc-{}", names::digest(&format!("{} db", annotation(&pv, names::DISK))));
    case.listed("node1", &name, "Orphan");
    case.kubectl(&format!("localpool restore {name} --claim db -n {} --yes", case.name));
    case.assert_data("db", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn two_pvs_without_a_record_for_one_directory_name_each_other_until_one_is_deleted() {
    let case = Case::new("old-pv-live");
    let disk = case.serve_disk(json!({"trashRetention": "0s"}), "node1", "ext4", "64M");
    let Reused { old_pv, pv, checksum } = reuse_directory(&case);
    on("node1", &format!(": >{}", record_of(&pv)));
    let mend = format!("localpool mend node1:{} --yes", disk.path);

    apply_again(&case, &old_pv);

    let names_both = |claim: &Value| {
        [&pv, &old_pv].iter().all(|pv| annotation(claim, names::MESSAGE).contains(name_of(pv)))
    };
    case.wait(CLAIM, "old", names_both);
    for command in [&mend, &mend, &format!("{mend} --directory db")] {
        assert_says(&case.try_kubectl(command).unwrap_err(), &["whose files these are"]);
    }
    case.wait(CLAIM, "db", names_both);
    delete_again(&case, &old_pv);
    case.kubectl(&mend);
    case.assert_data("db", &checksum);
}
