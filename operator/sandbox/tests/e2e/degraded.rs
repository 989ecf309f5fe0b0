//! Volumes that are there and not fit for use. Each test types the command that `why` prints.

use std::time::{Duration, Instant};

use crate::{backends::fill, harness::*};

/// How soon everything has to say so, and to stop saying so.
const PROMPTLY: Duration = Duration::from_secs(30);

/// Waits until the claim, its events, its pool and `why` all say that it is degraded.
#[track_caller]
fn assert_degraded(case: &Case, claim: &str, reason: &str) -> String {
    let began = Instant::now();
    let message = case.state(claim, "degraded", reason);
    case.event(claim, &format!("Warning {reason}: degraded: "));
    case.reports(POOL, &case.name, "Degraded", &format!("{claim} is degraded ({reason}): "));
    assert!(began.elapsed() < PROMPTLY, "{:?}", began.elapsed());
    assert_says(text(&case.get(POOL, &case.name)["status"]["attention"]), &["1 degraded"]);
    assert_says(
        &case.kubectl(&format!("localpool why pvc/{claim}")),
        &[&format!("is degraded ({reason})")],
    );
    message
}

#[track_caller]
fn assert_recovers(case: &Case, claim: &str) {
    let began = Instant::now();
    case.state(claim, "healthy", "InUse");
    case.wait(POOL, &case.name, |pool| !is(pool, "Degraded"));
    assert!(began.elapsed() < PROMPTLY, "{:?}", began.elapsed());
}

/// A pod that ends at once unless it can write a MiB, as a database does.
fn needs_to_write(name: &str, claims: &[&str]) -> Value {
    let script =
        "dd if=/dev/zero of=/data/log bs=1M count=1 conv=fsync; trap exit TERM; sleep 86400 & wait";
    let ready = json!({"exec": {"command": ["test", "-s", "/data/log"]}, "periodSeconds": 1});
    pod(name, claims)
        .spec(container(json!({"command": ["sh", "-ec", script], "readinessProbe": ready})))
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pod_that_crashes_on_a_full_volume_is_explained_everywhere_and_runs_after_the_printed_fix() {
    let case = Case::new("filled");
    case.serve(json!({"backend": "Image"}));
    case.apply(case.claim("data", "300Mi"));
    case.run("filler", &["data"]);
    fill(&case, "filler", "data", 350).unwrap_err();
    case.sh("filler", "dd if=/dev/zero of=/data/rest bs=4k 2>/dev/null || true");
    assert_says(&assert_degraded(&case, "data", "VolumeFull"), &["100% full"]);

    let df = case.sh("filler", "df -Pk /data | awk 'NR == 2 { print $5 }'");
    assert_eq!(df, "100%");
    assert_says(&case.kubectl("localpool volumes"), &["degraded", "VolumeFull", &df]);
    case.doctor_names(&["filled/data is degraded", "kubectl patch pvc data -n filled"]);
    let of_pool = case.kubectl("get events -n default --field-selector involvedObject.name=filled");
    assert_says(&of_pool, &["Warning", "VolumeFull"]);

    // It stays so with no pod, at no cost.
    case.remove(POD, "filler");
    let (writes, volume) = (Writes::from_now(), name_of(&case.bound("data")).to_owned());
    let is_full = || annotation(&case.get(CLAIM, "data"), names::REASON) == "VolumeFull";
    throughout(13, "the claim is full", is_full);
    let mut seen = writes.seen();
    seen.retain(|write| write.contains(&volume) || write.contains(" filled/"));
    assert_eq!(seen, [""; 0]);

    case.apply(needs_to_write("db", &["data"]));
    let why = || case.kubectl("localpool why pod/db");
    let answer =
        until("the crash", why, |answer| answer.contains("is not running: container main"));
    assert_says(&answer, &["VolumeFull"]);
    case.follow_advice("pod/db", "kubectl patch pvc");
    assert_recovers(&case, "data");
    case.running("db");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_volume_without_inodes_is_degraded_until_files_are_deleted() {
    let case = Case::new("inodes");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    case.apply(case.claim("data", "16Mi"));
    case.run("app", &["data"]);
    case.sh("app", "cd /data; seq 1100 | xargs touch 2>/dev/null || true");
    assert_says(&assert_degraded(&case, "data", "OutOfInodes"), &["100% of its inodes"]);
    case.sh("app", "rm /data/1*");
    case.sh("app", "rm /data/2*");
    assert_recovers(&case, "data");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_full_volume_of_a_stateful_set_grows_by_its_annotation_after_a_move_to_where_there_is_room() {
    let case = Case::new("full-set");
    case.pool(json!({"backend": "Image", "fsType": "ext4"}));
    let path = |capacity| json!([{"path": case.path, "reserved": "0", "capacity": capacity}]);
    case.config("node1", json!({"nodeName": "node1", "paths": path("17Mi")}));
    case.served_by("1/1");
    let set = stateful_set(1, &pod("db", &[]), &case.claim("data", "16Mi"));
    case.apply(set.annotated("localpool.dev/size.data", "16Mi"));
    case.running("db-0");
    let checksum = case.write("db-0", "data");
    case.config("node2", json!({"nodeName": "node2", "paths": path("100Mi")}));
    case.served_by("2/2");
    // Almost full, so that the files still fit in a new volume of the same size.
    case.sh("db-0", "dd if=/dev/zero of=/data/filler bs=1k count=$(df -Pk /data | awk 'NR == 2 { print $4 - 500 }') conv=fsync");

    assert_says(&assert_degraded(&case, "data-db-0", "VolumeFull"), &["node1 has no room"]);
    case.follow_advice("sts/db", "kubectl localpool move");
    case.follow_advice("sts/db", "kubectl annotate statefulset db");
    case.has_capacity("data-db-0", "32Mi");
    assert_eq!(case.running("db-0"), "node2");
    assert_recovers(&case, "data-db-0");
    assert_eq!(case.checksum("db-0", "data"), checksum);
    case.purge_old_copies();
}

#[test]
#[ignore = "needs the sandbox"]
fn a_directory_volume_on_a_full_disk_is_degraded() {
    let case = Case::new("shared-disk");
    let disk = case.serve_disk(json!({}), "node3", "ext4", "32M");
    case.apply(case.claim("data", "4Mi"));
    case.run("app", &["data"]);
    on("node3", &format!("dd if=/dev/zero of={}/other bs=64k 2>/dev/null || true", disk.path));
    assert_says(&assert_degraded(&case, "data", "DiskFull"), &[&disk.path, "100% full"]);
    on("node3", &format!("rm {}/other", disk.path));
    assert_recovers(&case, "data");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_damaged_image_is_degraded_and_the_printed_repair_brings_its_pod_up() {
    let case = Case::new("superblock");
    case.serve(json!({"backend": "Image"}));
    let (pv, checksum) = case.with_data("data", "300Mi");
    let (node, image) = (node_of(&pv), directory_of(&pv));
    on(node, &format!("dd if=/dev/zero of={image} bs=512 count=1 conv=notrunc,fsync"));
    case.apply(pod("app", &["data"]));
    assert_says(&assert_degraded(&case, "data", "FilesystemDamaged"), &["superblock", node]);

    let repair = case.advice("pod/app", "xfs_repair");
    case.remove(POD, "app");
    on(node, &repair);
    case.run("app", &["data"]);
    assert_recovers(&case, "data");
    assert_eq!(case.checksum("app", "data"), checksum);

    let mount = on(node, &format!("grep {}/mount /proc/mounts | cut -d' ' -f2", name_of(&pv)));
    on(node, &format!("xfs_io -x -c shutdown {mount}"));
    assert_says(&assert_degraded(&case, "data", "FilesystemDamaged"), &["Delete the claim's pods"]);
    case.remove(POD, "app");
    case.run("app", &["data"]);
    assert_recovers(&case, "data");
    assert_eq!(case.checksum("app", "data"), checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn whatever_else_keeps_a_volume_from_mounting_is_named() {
    let case = Case::new("unmountable");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    let [corrupt, short, link] =
        ["corrupt", "short", "link"].map(|claim| case.place(claim, "16Mi", "node1"));
    let [corrupt, short, link] = [corrupt, short, link].map(|pv| directory_of(&pv));
    // The superblock keeps its magic number, and loses its count of inodes and blocks.
    on("node1", &format!("cp {corrupt} {}-good", case.path));
    on("node1", &format!("dd if=/dev/zero of={corrupt} bs=8 seek=128 count=1 conv=notrunc,fsync"));
    on(
        "node1",
        &format!("truncate -s 8M {short}; mv {link} {0}-away; ln -s {0}-away {link}", case.path),
    );
    case.apply(pod("app", &["corrupt"]));

    assert_says(&case.state("corrupt", "degraded", "MountFailed"), &["e2fsck -f", "can lose"]);
    assert_says(&case.state("short", "degraded", "FilesystemDamaged"), &["cut short, to 8Mi"]);
    assert_says(&case.state("link", "lost", "DataMissing"), &[&link]);
    assert_says(
        &case.kubectl("localpool why pod/app"),
        &["has not started", "(FailedMount)", "MountFailed"],
    );

    case.remove(POD, "app");
    on(
        "node1",
        &format!("dd if={}-good of={corrupt} bs=1M conv=notrunc,fsync; rm {link}", case.path),
    );
    case.run("app", &["corrupt"]);
    case.state("corrupt", "healthy", "InUse");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pools_mount_options_reach_its_pods_and_a_misspelt_one_is_taken_out_by_the_printed_command() {
    for (name, spec) in
        [("options-image", json!({"backend": "Image", "fsType": "ext4"})), ("options", json!({}))]
    {
        let case = Case::new(name);
        case.serve(spec.with(json!({"mountOptions": ["noexec", "noatiem"]})));
        case.apply(case.claim("data", "16Mi"));
        case.apply(pod("app", &["data"]));
        assert_says(&assert_degraded(&case, "data", "InvalidMountOption"), &["noatiem"]);

        case.follow_advice("pod/app", "kubectl patch pv");
        case.remove(POD, "app");
        case.run("app", &["data"]);
        assert_recovers(&case, "data");
        assert_says(&case.sh("app", "grep ' /data ' /proc/mounts"), &["noexec"]);
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn the_printed_move_takes_a_volume_off_a_full_disk() {
    let case = Case::new("off-full-disk");
    let disk = case.serve_disk(json!({}), "node3", "ext4", "32M");
    case.apply(stateful_set(1, &pod("db", &[]), &case.claim("data", "4Mi")));
    case.running("db-0");
    let checksum = case.write("db-0", "data");
    let paths = json!([{"path": case.path, "reserved": "0"}]);
    case.config("node2", json!({"nodeName": "node2", "paths": paths}));
    case.served_by("2/2");
    on("node3", &format!("dd if=/dev/zero of={}/other bs=64k 2>/dev/null || true", disk.path));
    assert_degraded(&case, "data-db-0", "DiskFull");

    case.follow_advice("sts/db", "kubectl localpool move");
    assert_eq!(case.running("db-0"), "node2");
    case.state("data-db-0", "healthy", "InUse");
    assert_eq!(case.checksum("db-0", "data"), checksum);
    case.purge_old_copies();
}

#[test]
#[ignore = "needs the sandbox"]
fn the_printed_e2fsck_brings_the_pod_of_a_damaged_ext4_image_up() {
    let case = Case::new("e2fsck");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    let (pv, checksum) = case.with_data("data", "16Mi");
    let (node, image) = (node_of(&pv), directory_of(&pv));
    // The group descriptors follow the superblock. The first one's checksum no longer matches.
    let start =
        format!("$(od -An -tu1 -j1048 -N1 {image} | awk '{{ print $1 ? 2^($1+10) : 2048 }}')");
    on(node, &format!("printf XX | dd of={image} bs=1 seek=$(({start} + 14)) conv=notrunc,fsync"));
    case.apply(pod("app", &["data"]));
    assert_degraded(&case, "data", "MountFailed");

    let repair = case.advice("pod/app", "e2fsck");
    case.remove(POD, "app");
    // It asks its questions without a terminal too, and exits with 1 if it has mended something.
    on(node, &format!("yes | E2FSCK_FORCE_INTERACTIVE=1 {repair} || test $? = 1"));
    case.run("app", &["data"]);
    assert_recovers(&case, "data");
    assert_eq!(case.checksum("app", "data"), checksum);
}
