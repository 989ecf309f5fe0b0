//! localpool's own files: empty, cut short, missing, or copied from elsewhere.

use crate::harness::*;

const MEND: &str = "A file of localpool's is damaged";
const KNOWN_PATHS: &str = "/var/lib/kubelet/plugins/localpool.dev/paths.json";

/// The four kinds of damage to `file`, as commands. `other` is a sound file of the same kind.
fn damages(file: &str, other: &str) -> [String; 4] {
    [
        format!(": >{file}"),
        format!("truncate -s 30 {file}"),
        format!("rm {file}"),
        format!("cp {other} {file}"),
    ]
}

pub fn record_of(pv: &Value) -> String {
    format!("{}/.localpool/volumes/{}.json", annotation(pv, names::PATH), name_of(pv))
}

#[test]
#[ignore = "needs the sandbox"]
fn every_damaged_record_is_named_and_one_command_mends_them_all() {
    let case = Case::new("records");
    let disk = case.serve_disk(json!({"trashRetention": "1h"}), "node2", "ext4", "64M");
    let class = case.patterned_class(&case.name, "shop/{{ .PVC.Name }}");
    let claims = ["empty", "short", "missing", "copied", "sound", "trashed", "orphan", "db"];
    for name in claims {
        case.apply(claim(
            name,
            if ["copied", "sound", "db"].contains(&name) { &class } else { &case.name },
            "2Mi",
        ));
    }
    case.run("writer", &claims);
    let volumes = claims.map(|claim| (case.bound(claim), case.write("writer", claim)));
    case.remove(POD, "writer");
    let [.., (sound, _), (trashed, _), (orphan, _), (db, _)] = &volumes;
    for (pv, claim, kind) in
        [(trashed, "trashed", "Trash"), (orphan, "orphan", "Released"), (db, "db", "Released")]
    {
        if kind == "Released" {
            PV.all()
                .patch(name_of(pv), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
            PV.all().delete(name_of(pv));
        }
        case.remove(CLAIM, claim);
        case.listed("node2", name_of(pv), kind);
    }

    for (index, (pv, _)) in volumes[..4].iter().enumerate() {
        on("node2", &damages(&record_of(pv), &record_of(sound))[index]);
    }
    on("node2", &format!(": >{}; rm {} {}", record_of(trashed), record_of(orphan), record_of(db)));
    // A record of another disk, which names the directory of a volume here.
    let foreign = format!("{}/.localpool/volumes/pvc-foreign.json", disk.path);
    let rename =
        format!("s/{}/pvc-foreign/; s/{}/another/", name_of(sound), annotation(sound, names::DISK));
    on("node2", &format!("sed '{rename}' {} >{foreign}", record_of(sound)));

    // And one from an earlier copy of this disk, when that directory was another volume's.
    let stale = foreign.replace("foreign", "stale");
    on("node2", &format!("sed 's/{}/pvc-stale/' {} >{stale}", name_of(sound), record_of(sound)));

    let command = format!("kubectl localpool mend node2:{}", disk.path);
    for (claim, reason) in claims.into_iter().zip([
        "RecordUnreadable",
        "RecordUnreadable",
        "RecordMissing",
        "RecordUnreadable",
    ]) {
        assert_says(&case.state(claim, "lost", reason), &[&command]);
    }
    case.doctor_names(&[&format!("{}.json is damaged", name_of(trashed)), &command]);
    case.doctor_names(&[&directory_of(orphan), "has no record", &command]);
    case.doctor_names(&["pvc-foreign"]);
    let release = case.kubectl(&format!("localpool release node2:{} --dry-run", disk.path));
    assert_says(&release, &["the data of claim records/missing is not gone"]);
    assert_says(&case.kubectl("localpool status records"), &["without a record", "shop/db"]);
    let mut procedure = case.runbook(MEND, &[("/mnt/nvme0", &disk.path)]);

    procedure.next_step();
    procedure.next_step();

    assert!(!exists("node2", &foreign) && !exists("node2", &stale));
    let strays = POOL_NODE.all().get("node2")["status"]["strays"].clone();
    let named_anew =
        items(&strays).iter().find(|it| it["volume"]["directory"] == "shop/db").unwrap();
    case.kubectl(&format!("localpool restore {} --claim db --yes", text(&named_anew["name"])));
    case.kubectl(&format!("localpool restore {} --claim trashed --yes", name_of(trashed)));
    case.kubectl("localpool restore pvc/orphan --yes");
    case.run("reader", &claims);
    for (claim, (_, checksum)) in claims.iter().zip(&volumes) {
        assert_eq!(case.checksum("reader", claim), *checksum, "{claim}");
    }
    case.wait(POOL, "records", |pool| !is(pool, "Degraded"));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_record_is_mended_though_the_controller_has_yet_to_record_its_pv() {
    let case = Case::exclusive("mend-early");
    let disk = case.serve_disk(json!({}), "node2", "ext4", "64M");
    let claims = ["empty", "missing", "adopted"];
    let volumes = claims.map(|claim| case.with_data(claim, "2Mi"));
    let [empty, missing, adopted] = volumes.each_ref().map(|(pv, _)| pv);
    let has_phase = |pv: &Value, phase: &str| {
        case.wait(POOL_VOLUME, name_of(pv), |it| it["status"]["phase"] == phase);
    };

    // The PoolVolume of an adopted PV is rebuilt as an adoption, which a damaged record holds up.
    on("node2", &format!(": >{}", record_of(adopted)));
    let origin = json!({names::ADOPTED_FROM: "rancher.io/local-path"});
    PV.all().patch(name_of(adopted), json!({"metadata": {"annotations": origin}}));
    POOL_VOLUME.all().delete(name_of(adopted));
    case.wait(POOL_VOLUME, name_of(adopted), |it| it["spec"]["intent"] == "Adopt");
    has_phase(adopted, "Unavailable");

    // A controller that dies just after it has written a PV leaves its PoolVolume like this.
    scale_controller(0);
    on("node2", &format!(": >{}; rm {}", record_of(empty), record_of(missing)));
    for pv in [empty, missing] {
        let spec = json!({"intent": "Create", "volume": {"pvUid": null}});
        POOL_VOLUME.all().patch(name_of(pv), json!({"spec": spec}));
        has_phase(pv, "Refused");
    }

    case.kubectl(&format!("localpool mend node2:{} --yes", disk.path));

    for (pv, _) in &volumes {
        on("node2", &format!("test -s {}", record_of(pv)));
    }
    scale_controller(1);
    for (claim, (pv, checksum)) in claims.iter().zip(&volumes) {
        case.assert_data(claim, checksum);
        case.remove(CLAIM, claim);
        case.gone(PV, name_of(pv));
    }
    assert_eq!(disk.volume_files(), Vec::<String>::new());
}

#[test]
#[ignore = "needs the sandbox"]
fn a_restore_that_was_interrupted_goes_on_once_its_record_is_mended() {
    let case = Case::new("mend-restore");
    let disk = case.serve_disk(json!({"trashRetention": "1h"}), "node3", "ext4", "64M");
    let class = case.patterned_class(&case.name, "{{ .PVC.Name }}");
    case.apply(claim("db", &class, "4Mi"));
    let (pv, checksum) = case.with_data("db", "4Mi");
    case.remove(CLAIM, "db");
    case.listed("node3", name_of(&pv), "Trash");
    let has_phase = |phase: &str| {
        case.wait(POOL_VOLUME, name_of(&pv), |it| it["status"]["phase"] == phase);
    };
    // Both directories that the volume could have are taken, so `restore` stops before the PV.
    let taken = format!("{} {}/{}_mend-restore_db", directory_of(&pv), disk.path, name_of(&pv));
    on("node3", &format!("mkdir {taken}"));
    case.try_kubectl("localpool restore pvc/db --yes").unwrap_err();
    on("node3", &format!("rmdir {taken}"));
    has_phase("Ready");
    on("node3", &format!("rm {}", record_of(&pv)));

    case.kubectl(&format!("localpool mend node3:{} --yes", disk.path));

    on("node3", &format!("test -s {}", record_of(&pv)));
    has_phase("Ready");
    case.kubectl("localpool restore pvc/db --yes");
    let restored = case.bound("db");
    assert_eq!(restored["spec"]["storageClassName"], class);
    assert_eq!(restored["spec"]["capacity"], pv["spec"]["capacity"]);
    case.assert_data("db", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_deleted_claim_leaves_no_data_unreported_and_no_pv_behind() {
    let case = Case::new("leftovers");
    let disk = case.serve_disk(json!({"trashRetention": "1h"}), "node3", "ext4", "64M");
    let [(no_record, _), (no_data, _)] =
        ["no-record", "no-data"].map(|it| case.with_data(it, "2Mi"));
    on("node3", &format!("rm -r {} {}", record_of(&no_record), directory_of(&no_data)));

    case.remove(CLAIM, "no-data");
    case.remove(CLAIM, "no-record");

    case.gone(PV, name_of(&no_data));
    case.doctor_names(&[&directory_of(&no_record), "is missing", "localpool mend"]);
    let plan = case.kubectl(&format!("localpool mend node3:{} --yes", disk.path));
    assert_says(&plan, &["the volume's deletion then goes on"]);
    case.gone(PV, name_of(&no_record));
    case.listed("node3", name_of(&no_record), "Trash");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_damaged_identity_is_named_and_mended_and_an_absent_disk_is_not_vouched_for() {
    let case = Case::new("identity");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "64M");
    let (pv, checksum) = case.with_data("data", "2Mi");
    let (file, other) =
        (format!("{}/.localpool/identity.json", disk.path), format!("{}.json", case.path));
    on("node1", &format!(r#"echo '{{"version": 1, "id": "another"}}' >{other}"#));
    let place = format!("node1:{}", disk.path);
    let vouch = format!("--directory {}", annotation(&pv, names::DIRECTORY));
    let all_of_ours = [
        format!("rm -r {}/.localpool/volumes", disk.path),
        // The agent's probe, every few seconds, can make a file in it while the first `rm` runs.
        format!("rm -r {0}/.localpool || rm -r {0}/.localpool", disk.path),
    ];

    for (index, damage) in damages(&file, &other).into_iter().chain(all_of_ours).enumerate() {
        on("node1", &damage);

        case.state("data", "lost", "IdentityDamaged");
        case.doctor_names(&[
            &format!("{}/.localpool/", disk.path),
            &format!("localpool mend {place}"),
        ]);
        // Whoever takes it for a swapped disk loses nothing either.
        let command = if index == 0 { "accept" } else { "mend" };
        // Once the records are gone too, it takes a person's word that this is the disk.
        let word = if damage.ends_with("/.localpool") { vouch.as_str() } else { "" };
        let plan = case.kubectl(&format!("localpool {command} {place} {word} --yes"));
        assert_eq!(plan.contains("the disk of claims [identity/data]"), !word.is_empty(), "{plan}");
        case.state("data", "dangling", "Idle");
    }
    case.assert_data("data", &checksum);

    on("node1", &format!("rm {other}"));
    disk.unmount();
    case.state("data", "lost", "DiskMissing");
    let refusal = case.try_kubectl(&format!("localpool mend {place} --yes")).unwrap_err();
    assert_says(&refusal, &["mount its disk"]);
    assert_eq!(on("node1", &format!("ls -A {}", disk.path)), "");

    // As a backup job with a hostPath would, on the bare mount point.
    on("node1", &format!("mkdir -p {0}/dumps; echo dump >{0}/dumps/monday", directory_of(&pv)));
    let refusal = case.try_kubectl(&format!("localpool mend {place} --yes")).unwrap_err();
    assert_says(&refusal, &["mount the right one", &vouch]);
    assert!(!exists("node1", &format!("{}/.localpool", disk.path)));
    on("node1", &format!("rm -r {}", directory_of(&pv)));
    disk.mount();
    case.assert_data("data", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn data_without_a_record_holds_its_claims_name_and_a_copy_of_it_is_recorded_only_by_name() {
    let case = Case::new("no-record");
    let disk = case.serve_disk(json!({"reclaimPolicy": "Retain"}), "node1", "ext4", "64M");
    let (pv, checksum) = case.with_data("db", "2Mi");
    let (directory, mend) = (directory_of(&pv), format!("localpool mend node1:{}", disk.path));
    case.remove(CLAIM, "db");
    case.remove(PV, name_of(&pv));
    case.listed("node1", name_of(&pv), "Released");
    on("node1", &format!("rm {}", record_of(&pv)));
    case.doctor_names(&[&directory, "has no record"]);

    case.apply(placed(case.claim("db", "2Mi"), "node1"));

    assert_says(&case.state("db", "pending", "OrphanHoldsName"), &[&directory, &mend]);
    case.kubectl(&format!("{mend} --yes"));
    on("node1", &format!("cp -a {directory} {directory}.bak"));
    case.kubectl(&format!("{mend} --directory {directory}.bak --yes"));
    let is_copy =
        |stray: &&Value| text(&stray["volume"]["directory"]).ends_with("no-record_db.bak");
    case.wait(POOL_NODE, "node1", |it| {
        items(&it["status"]["strays"]).iter().any(|it| is_copy(&it))
    });
    case.kubectl("localpool restore pvc/db --yes");
    assert_eq!(directory_of(&case.bound("db")), directory);
    case.assert_data("db", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn an_accept_that_meets_the_old_disk_without_its_identity_gives_no_volume_up() {
    let case = Case::exclusive("late-accept");
    case.serve(json!({}));
    let pv = case.place("data", "1Mi", "node1");
    on("node1", &format!("rm {}/.localpool/identity.json", case.path));
    let (disk, expires) = (annotation(&pv, names::DISK), "2999-01-01T00:00:00Z");
    let accept = json!({"id": "late", "action": "Accept", "path": case.path, "disk": disk, "expires": expires});

    POOL_NODE.all().patch("node1", json!({"spec": {"commands": [accept]}}));
    let answer = |node: &Value| {
        items(&node["status"]["answers"]).iter().find(|it| it["id"] == "late").cloned()
    };
    let node = case.wait(POOL_NODE, "node1", |node| answer(node).is_some());
    POOL_NODE.all().patch("node1", json!({"spec": {"commands": null}}));

    assert_says(text(&answer(&node).unwrap()["refusal"]), &["localpool mend"]);
    case.kubectl(&format!("localpool mend node1:{} --yes", case.path));
    case.state("data", "dangling", "Idle");
}

#[test]
#[ignore = "needs the sandbox"]
fn the_agent_starts_with_a_damaged_list_of_paths_and_one_command_mends_it() {
    let case = Case::exclusive("known-paths");
    case.serve(json!({}));
    case.place("data", "1Mi", "node1");
    let (pv, checksum) = case.with_data("data", "1Mi");
    let of_node2 = format!("{}/of-node2.json", case.path);
    on(
        "node1",
        &format!("cat >{of_node2} <<'END'\n{}\nEND", on("node2", &format!("cat {KNOWN_PATHS}"))),
    );
    let is_sound =
        || try_on("node1", &format!("grep {} {KNOWN_PATHS}", annotation(&pv, names::DISK))).is_ok();

    for damage in damages(KNOWN_PATHS, &of_node2) {
        on("node1", &damage);
        restart_agent("node1");

        if damage.starts_with(':') {
            case.assert_data("data", &checksum);
        }
        // A missing list is what a new node has, so the agent writes it unasked.
        if !damage.starts_with("rm") {
            case.doctor_names(&["paths.json", "kubectl localpool mend node1"]);
            case.kubectl("localpool mend node1 --yes");
        }
        eventually("the list to be sound", is_sound);
    }
    case.assert_data("data", &checksum);
    case.wait(POOL, "known-paths", |pool| !is(pool, "Degraded"));
}
