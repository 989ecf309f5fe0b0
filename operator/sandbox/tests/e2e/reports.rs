//! The founding reports. `cargo sandbox demo` plays these in the order of their names.

use std::time::{Duration, Instant};

use crate::foreign::stage_stuck_resize;
use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_pool_from_git_keeps_what_a_pod_wrote() {
    let case = Case::exclusive("quickstart");
    case.delete_at_end(POOL, "local");
    case.delete_at_end(CONFIG, "local");
    case.show("apply -f samples/quickstart/pool.yaml");
    case.wait(POOL, "local", |pool| is(pool, "Ready") && pool["status"]["nodes"] == "3/3");
    case.show("apply -f samples/quickstart/app.yaml");
    case.running("writer");
    case.show("exec writer -- sh -c 'echo remember the milk >/notes/todo'");
    case.show("delete pod writer");

    case.run("reader", &["notes"]);

    assert_eq!(case.show("exec reader -- cat /notes/todo"), "remember the milk");
    case.state("notes", "healthy", "InUse");
    case.wait(POOL, "local", |pool| pool["status"]["volumes"] == 1);
    case.show("get pvc -L localpool.dev/state");
    assert_says(&case.show("get pools"), &["READY", "ATTENTION", "True", "3/3", "100Mi"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_requested_volume_type_is_honoured_or_refused_aloud() {
    let case = Case::new("volume-type");
    case.serve(json!({"volumeType": "hostPath"}));
    case.apply(class("volume-type-custom", json!({"pool": case.name})));
    let asking =
        |name, kind| claim(name, "volume-type-custom", "10Mi").annotated("volumeType", kind);

    println!("The pool makes hostPath volumes. A claim in a custom class asks for a local one.\n");
    case.apply(asking("data", "local"));
    case.run("app", &["data"]);
    let pv = case.bound("data");
    let columns = r"LOCAL:.spec.local.path,HOSTPATH:.spec.hostPath.path,CHOSEN-BY:.metadata.annotations.localpool\.dev/volume-type-from,VERSION:.metadata.annotations.localpool\.dev/version";
    let table = case.kubectl(&format!("get pv {} -o 'custom-columns={columns}'", name_of(&pv)));
    println!("{table}\n");
    assert_eq!(pv["spec"]["local"]["path"], directory_of(&pv));
    assert!(pv["spec"]["hostPath"].is_null());
    assert_eq!(annotation(&pv, names::VOLUME_TYPE_FROM), "claim");
    assert_eq!(annotation(&pv, names::VERSION), env!("CARGO_PKG_VERSION"));

    println!("One claim mistypes the value, and the bound one changes its mind.\n");
    case.apply(placed(asking("typo", "locale"), "node1"));
    case.apply(asking("data", "csi"));
    assert_says(&case.event("typo", "Warning InvalidVolumeType"), &["csi, local or hostPath"]);
    assert_says(&case.event("data", "Warning VolumeTypeMismatch"), &["csi", "is local"]);
    case.show("events --types=Warning");
    assert_eq!(case.get(CLAIM, "typo")["status"]["phase"], "Pending");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_resize_deadlock_under_another_driver_is_broken() {
    let case = Case::new("deadlock");
    let checksum = stage_stuck_resize(&case, "data");
    println!("The claim says Resizing, so its owner makes no pod, so kubelet never finishes.\n");
    let columns = "-o 'custom-columns=CAPACITY:.status.capacity.storage,CONDITIONS:.status.conditions[*].type'";
    case.show(&format!("get pvc data {columns}"));

    case.show("annotate pvc data localpool.dev/unstick-resize=5s");

    case.state("data", "dangling", "ResizeNeedsPod");
    let claim = case.has_capacity("data", "2Gi");
    assert!(!is(&claim, "Resizing") && !is(&claim, "FileSystemResizePending"));
    case.event("data", "MountPodCreated");
    eventually("the mount pod to go", || case.all(POD).list().is_empty());
    case.show("events --for pvc/data");
    case.show(&format!("get pvc data {columns}"));
    case.run("owner", &["data"]);
    assert_eq!(case.checksum("owner", "data"), checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_stranded_pod_moves_to_a_node_with_room() {
    let case = Case::exclusive("stranded");
    case.serve(json!({"recovery": {"strandedAfter": "5s"}}));
    let cpus: u64 = text(&NODE.all().get("node1")["status"]["allocatable"]["cpu"]).parse().unwrap();
    let hungry = container(json!({"resources": {"requests": {"cpu": format!("{}m", cpus * 600)}}}));
    case.apply(pod("neighbour", &[]).spec(hungry.clone()).spec(only_on(&["node1"])));
    case.running("neighbour");
    let first = case.place("data", "10Mi", "node1");

    println!("The volume is on node1, which has too little CPU left for its pod.\n");
    case.apply(pod("app", &["data"]).spec(hungry));
    let start = Instant::now();
    assert_says(&case.state("data", "stranded", "InsufficientResources"), &["node1", "cpu"]);
    case.show("get pvc -L localpool.dev/state");
    let node = case.running("app");
    let took = start.elapsed();

    case.show("events --for pvc/data");
    println!("The pod was Running on {node} after {took:.1?}, with strandedAfter: 5s.\n");
    assert_ne!(node, "node1");
    assert!(took < Duration::from_secs(5 + 10), "took {took:?}");
    case.gone(PV, name_of(&first));
    until("the unused volume to go", || volumes_in("node1", &case.path), Vec::is_empty);
}

#[test]
#[ignore = "needs the sandbox"]
fn eight_slots_with_one_reserved_take_seven_volumes() {
    let case = Case::exclusive("slots");
    case.serve(json!({}));
    let limit = json!({"max": 8, "reservedSlots": 1});
    case.config("limit", json!({"paths": [{"path": case.path}], "volumeLimit": limit}));
    for node in NODES {
        case.wait(CSI_NODE, node, |it| it["spec"]["drivers"][0]["allocatable"]["count"] == 7);
    }
    case.show("get csinodes -o 'custom-columns=NODE:.metadata.name,SLOTS:..allocatable.count'");

    println!("24 pods ask for a volume each.\n");
    case.apply(stateful_set(24, &pod("db", &[]), &case.claim("data", "10Mi")));

    let waiting = || {
        let pods = case.all(POD).list();
        let running = pods.iter().filter(|pod| is_running(pod)).count();
        (running, pods.into_iter().filter(|pod| pod["spec"]["nodeName"].is_null()).collect())
    };
    let settled = |(running, waiting): &(usize, Vec<Value>)| (*running, waiting.len()) == (21, 3);
    let (_, waiting) = until("21 pods to run and 3 to wait", waiting, settled);
    for pod in &waiting {
        let claim = format!("data-{}", name_of(pod));
        assert_says(&case.state(&claim, "pending", "NoSlot"), &["7 of its 7 volume slots"]);
    }
    for node in NODES {
        assert_eq!(volumes_in(node, &case.path).len(), 7);
    }
    case.show("get pods --field-selector status.phase=Pending -o wide");
    println!("{}\n", case.event(&format!("data-{}", name_of(&waiting[0])), "NoSlot"));
    case.wait(POOL, &case.name, |pool| pool["status"]["attention"] == "3 pending");
    case.show("get pool slots");
}

#[test]
#[ignore = "needs the sandbox"]
fn pods_are_recreated_when_a_filesystem_cannot_grow_mounted() {
    let case = Case::new("recreate");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    case.apply(stateful_set(1, &pod("db", &[]), &case.claim("data", "32Mi")));
    case.running("db-0");
    let (before, checksum) = (case.get(POD, "db-0"), case.write("db-0", "data"));
    case.state("data-db-0", "healthy", "InUse");
    case.show("exec db-0 -- df -h /data");

    println!("This kernel will not grow a mounted ext4 filesystem.\n");
    case.show("annotate statefulset db localpool.dev/size.data=128Mi");

    case.has_capacity("data-db-0", "128Mi");
    case.wait(POD, "db-0", |pod| is_running(pod) && uid_of(pod) != uid_of(&before));
    case.state("data-db-0", "healthy", "InUse");
    let story = || case.events("data-db-0").join("\n");
    let story = until("the last event", story, |it| it.matches("healthy:").count() > 1);
    let steps = ["healthy:", "fs-resize-pending:", "evicted pod db-0", "healthy:"];
    steps
        .iter()
        .try_fold(story.as_str(), |rest, step| Some(rest.split_once(step)?.1))
        .expect(&story);
    case.show("events --for pvc/data-db-0");
    case.show("exec db-0 -- df -h /data");
    assert!(case.df_mib("db-0", "data") > 100);
    assert_eq!(case.checksum("db-0", "data"), checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_stranded_pod_takes_its_data_to_a_node_with_room() {
    let case = Case::exclusive("rescued");
    case.serve(json!({"recovery": {"stranded": "Move", "strandedAfter": "2s"}}));
    case.place("data", "10Mi", "node1");
    let (_, checksum) = case.with_data("data", "10Mi");
    let cpus: u64 = text(&NODE.all().get("node1")["status"]["allocatable"]["cpu"]).parse().unwrap();
    let hungry = container(json!({"resources": {"requests": {"cpu": format!("{}m", cpus * 600)}}}));
    case.apply(pod("neighbour", &[]).spec(hungry.clone()).spec(only_on(&["node1"])));
    case.running("neighbour");

    println!("The volume holds data, and node1 has too little CPU left for its pod.\n");
    case.apply(pod("app", &["data"]).spec(hungry));
    let node = case.running("app");

    assert_ne!(node, "node1");
    assert_eq!(case.checksum("app", "data"), checksum);
    case.state("data", "healthy", "InUse");
    let moves =
        until("the move to be Done", || case.all(VOLUME_MOVE).list(), |it| is(&it[0], "Ready"));
    assert_eq!(moves.len(), 1);
    case.show("get volumemoves");
    case.show("events --for pvc/data");
    println!("The pod runs on {node}, with its data.\n");
}

#[test]
#[ignore = "needs the sandbox"]
fn one_command_drains_a_disk_under_running_pods() {
    let case = Case::new("drain");
    case.serve(json!({}));
    let pods = ["db-0", "db-1"];
    for pod in pods {
        case.place(&format!("data-{pod}"), "10Mi", "node1");
    }
    case.apply(stateful_set(2, &pod("db", &[]), &case.claim("data", "10Mi")));
    case.replicas("db", 2);
    let checksums = pods.map(|pod| case.write(pod, "data"));
    case.show("get pods -o wide");

    case.show(&format!("localpool drain node1:{} --yes", case.path));

    assert!(pods.iter().all(|pod| case.running(pod) != "node1"));
    assert_eq!(pods.map(|pod| case.checksum(pod, "data")), checksums);
    assert_eq!(volumes_in("node1", &case.path), Vec::<String>::new());
    case.show("get pods -o wide");
    case.show("get volumemoves");
}
