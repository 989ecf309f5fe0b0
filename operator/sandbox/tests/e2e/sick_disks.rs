//! Disks that hang, fail or turn read-only, beside one that works.

use std::time::{Duration, Instant};

use crate::harness::*;

/// The pool on two disks of node2. The first is the roomier, so it is chosen while it works.
fn two_disks(case: &Case, spec: Value) -> [Disk; 2] {
    let disks = [("big", "900M"), ("small", "400M")]
        .map(|(name, size)| case.disk("node2", name, "xfs", size));
    case.pool(spec);
    let paths = disks.each_ref().map(|disk| json!({"path": disk.path, "reserved": "0"}));
    case.config("node2", json!({"nodeName": "node2", "paths": paths}));
    case.served_by("1/1");
    disks
}

fn path_of(pv: &Value) -> &str {
    annotation(pv, names::PATH)
}

#[test]
#[ignore = "needs the sandbox"]
fn a_frozen_disk_and_then_a_read_only_one_are_named_passed_over_and_hold_up_no_other() {
    let case = Case::exclusive("frozen");
    let [sick, healthy] = two_disks(&case, json!({"backend": "Image", "fsType": "ext4"}));
    let on_healthy = json!({"pool": case.name, "nodePath": healthy.path});
    case.apply(class("frozen-healthy", on_healthy));
    let (pv, checksum) = case.with_data("old", "16Mi");
    assert_eq!(path_of(&pv), sick.path);
    case.run("app", &["old"]);
    let mut procedure = case.runbook("A disk hangs or is read-only", &[("/mnt/nvme0", &sick.path)]);

    sick.freeze();
    let frozen_at = Instant::now();
    // More than a disk has threads. They go to the frozen one, which is not known to hang yet.
    let burst: Vec<String> = (0..36).map(|index| format!("burst-{index}")).collect();
    for name in &burst {
        case.apply(placed(case.claim(name, "1Mi").spec(json!({"volumeMode": "Block"})), "node2"));
    }
    case.apply(claim("beside", "frozen-healthy", "16Mi"));
    case.run("beside", &["beside"]);
    assert!(frozen_at.elapsed() < Duration::from_secs(19), "the healthy disk had to wait");

    case.reports(POOL, "frozen", "Degraded", &format!("{} is not answering", sick.path));
    assert!(frozen_at.elapsed() < Duration::from_secs(45));
    case.state("old", "degraded", "DiskNotAnswering");
    burst.iter().for_each(|name| assert_eq!(path_of(&case.bound(name)), healthy.path));
    case.remove(POD, "app");
    assert_says(&case.kubectl("localpool volumes"), &["beside", "degraded"]);
    let free = || case.get(POOL, "frozen")["status"]["free"].clone();
    let before = free();
    on("node2", &format!("fallocate -l 64M {}/other", healthy.path));
    until("the free space to follow", free, |now| *now != before);

    procedure.next_step();

    case.assert_data("old", &checksum);
    until(
        "the creations that hung to be undone",
        || volumes_in("node2", &sick.path),
        |it| it.len() == 1,
    );
    case.wait(POOL, "frozen", |pool| !is(pool, "Degraded"));

    sick.remount("ro");
    assert_eq!(path_of(&case.with_data("new", "16Mi").0), healthy.path);
    case.reports(POOL, "frozen", "Degraded", &format!("{} is mounted read-only", sick.path));
    case.state("old", "degraded", "DiskReadOnly");
    case.doctor_names(&[&sick.path, "read-only"]);

    procedure.next_step();

    case.state("old", "dangling", "Idle");
    assert_eq!(path_of(&case.place("last", "16Mi", "node2")), sick.path);
}

#[test]
#[ignore = "needs the sandbox"]
fn an_agent_that_started_while_a_disk_was_read_only_writes_to_it_once_the_node_does() {
    let case = Case::exclusive("remounted");
    let disk = case.serve_disk(json!({}), "node2", "ext4", "64M");
    let (_, checksum) = case.with_data("old", "2Mi");
    disk.remount("ro");
    restart_agent("node2");
    case.state("old", "degraded", "DiskReadOnly");

    disk.remount("rw");

    case.state("old", "dangling", "Idle");
    case.assert_data("old", &checksum);
    case.with_data("new", "2Mi");

    // A mount that is read-only over a writable filesystem is somebody's choice, and stays so.
    disk.remount("bind,ro");
    restart_agent("node2");
    case.state("old", "degraded", "DiskReadOnly");
    disk.remount("bind,rw");
    case.state("old", "dangling", "Idle");
}

#[test]
#[ignore = "needs the sandbox"]
fn an_agent_stops_on_sigterm_while_a_mount_hangs() {
    let case = Case::exclusive("sigterm");
    let disk = case.serve_disk(json!({}), "node2", "ext4", "64M");
    case.place("data", "1Mi", "node2");
    let agent = pid_of("agent", "node2").unwrap();
    disk.freeze();
    // The first mount writes to the record.
    case.apply(pod("app", &["data"]));
    let threads_that_hang =
        || on("node2", &format!("cat /proc/{agent}/task/*/stat | grep -c ') D ' || true"));
    until("the probe and the mount to hang", threads_that_hang, |count| {
        count.parse::<u32>().unwrap() >= 2
    });

    on("node2", &format!("kill {agent}"));

    // It has exited, and only the kernel keeps the threads that wait for the disk.
    let state = || on("node2", &format!("cut -d' ' -f3 /proc/{agent}/stat"));
    within(Duration::from_secs(14), "the agent to exit", state, |state| state == "Z");
    disk.thaw();
    case.running("app");
}

#[test]
#[ignore = "needs the sandbox"]
fn pods_leave_a_disk_that_has_shut_down_and_its_volumes_return_with_it() {
    let case = Case::new("shut-down");
    let [sick, healthy] = two_disks(&case, json!({"backend": "Image", "fsType": "ext4"}));
    let (_, checksum) = case.with_data("data", "16Mi");
    case.run("app", &["data"]);

    sick.shut_down();

    case.remove(POD, "app");
    case.state("data", "lost", "DiskMissing");
    assert_eq!(path_of(&case.with_data("new", "16Mi").0), healthy.path);
    sick.unmount();
    sick.mount();
    case.assert_data("data", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_volume_that_cannot_be_made_on_one_path_is_made_on_the_next() {
    let case = Case::new("next-path");
    let [blocked, other] = two_disks(&case, json!({}));
    on("node2", &format!("touch {}/next-path", blocked.path));
    let class = case.patterned_class(&case.name, "{{ .PVC.Namespace }}/{{ .PVC.Name }}");

    case.apply(claim("data", &class, "1Mi"));

    assert_eq!(path_of(&case.with_data("data", "1Mi").0), other.path);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pod_cannot_give_away_the_room_of_its_block_volume() {
    let case = Case::new("discard");
    case.serve(json!({"backend": "Image"}));
    case.apply(case.claim("raw", "8Mi").spec(json!({"volumeMode": "Block"})));
    let device =
        json!({"volumeMounts": null, "volumeDevices": [{"name": "raw", "devicePath": "/raw"}]});
    case.apply(pod("app", &["raw"]).spec(container(device)));
    let (node, image) = (case.running("app"), directory_of(&case.bound("raw")));
    let allocated_kib = || on(&node, &format!("du -k {image} | cut -f1")).parse::<u64>().unwrap();

    assert_says(&case.try_sh("app", "blkdiscard /raw").unwrap_err(), &["not supported"]);
    assert!(allocated_kib() >= 8192);

    // Zeroing a range punches holes too, and no setting stops that.
    on(&node, &format!("fallocate --punch-hole --length 4M {image}"));
    until("the holes to be refilled", allocated_kib, |kib| *kib >= 8192);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_deletion_that_waits_for_a_frozen_disk_can_be_taken_back() {
    let case = Case::new("taken-back");
    let disk = case.serve_disk(json!({}), "node3", "ext4", "64M");
    let (pv, checksum) = case.with_data("data", "2Mi");
    disk.freeze();
    case.remove(CLAIM, "data");
    case.wait(POOL_VOLUME, name_of(&pv), |volume| volume["spec"]["intent"] == "Erase");

    let refusal = case.try_kubectl("localpool restore pvc/data --yes").unwrap_err();

    assert_says(&refusal, &["not answering", "run restore again"]);
    disk.thaw();
    case.wait(POOL_VOLUME, name_of(&pv), |volume| volume["status"]["phase"] == "Ready");
    case.kubectl("localpool restore pvc/data --yes");
    case.assert_data("data", &checksum);
}
