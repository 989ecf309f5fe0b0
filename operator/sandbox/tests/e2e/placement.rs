//! Room and slots.

use std::time::Duration;

use crate::harness::*;

/// The pool, with so much room on each of these nodes.
fn serve_room(case: &Case, room: &[(&str, &str)]) {
    case.pool(json!({}));
    room.iter().for_each(|(node, capacity)| set_room(case, node, capacity));
    case.served_by(&format!("{0}/{0}", room.len()));
}

fn set_room(case: &Case, node: &str, capacity: &str) {
    let path = json!({"path": case.path, "reserved": "0", "capacity": capacity});
    case.config(node, json!({"nodeName": node, "paths": [path]}));
}

/// Waits until the scheduler is told this much for the only node of a class.
fn published(class: &str, capacity: &str, largest: &str) {
    let look = || {
        let all = CAPACITY.within(SYSTEM).list().into_iter();
        let ours = all.filter(|it| it["storageClassName"] == class);
        ours.map(|it| json!([it["capacity"], it["maximumVolumeSize"]])).collect::<Vec<_>>()
    };
    until("published room", look, |seen| *seen == [json!([capacity, largest])]);
}

fn count_bound(case: &Case) -> usize {
    case.all(CLAIM).list().iter().filter(|claim| claim["status"]["phase"] == "Bound").count()
}

#[test]
#[ignore = "needs the sandbox"]
fn what_does_not_fit_gives_the_numbers_and_starts_when_room_appears() {
    let case = Case::new("no-room");
    serve_room(&case, &[("node1", "40Mi")]);
    published("no-room", "40Mi", "40Mi");
    for size in [30, 40, 50] {
        let name = format!("data{size}");
        case.apply(case.claim(&name, &format!("{size}Mi")).annotated("volumeType", "local"));
        case.apply(pod(&format!("app{size}"), &[&name]));
        case.running("app30");
    }
    published("no-room", "10Mi", "10Mi");
    for size in [40, 50] {
        let event = case.event(&format!("data{size}"), "Warning NoRoom");
        assert_says(&event, &[&format!("needs {size}Mi"), "node1 has 10Mi", "overcommitPercent"]);
    }
    case.wait(POOL, "no-room", |it| is(it, "Ready") && it["status"]["attention"] == "2 pending");

    set_room(&case, "node1", "120Mi");

    within(Duration::from_secs(20), "the claims to bind", || count_bound(&case), |it| *it == 3);
    case.running("app50");
    published("no-room", "0", "0");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pods_claims_go_together_to_a_node_that_fits_them_all() {
    let case = Case::new("together");
    serve_room(&case, &[("node1", "100Mi"), ("node2", "200Mi")]);
    case.apply(case.claim("a", "60Mi"));
    case.apply(case.claim("b", "60Mi"));

    case.apply(pod("app", &["a", "b"]).spec(preferring("node1")));

    assert_eq!(case.running("app"), "node2");
    assert_eq!(volumes_in("node1", &case.path), [""; 0]);
    let handed_back = case.events("a").iter().filter(|it| it.contains("HandedBack")).count();
    assert!(handed_back <= 2, "{:#?}", case.events("a"));
}

#[test]
#[ignore = "needs the sandbox"]
fn claims_that_fit_nowhere_together_wait_quietly_and_take_nothing() {
    let case = Case::new("nowhere");
    serve_room(&case, &[("node1", "100Mi"), ("node2", "100Mi")]);
    case.apply(case.claim("a", "60Mi"));
    case.apply(case.claim("b", "60Mi"));
    case.apply(pod("app", &["a", "b"]));
    for claim in ["a", "b"] {
        assert_says(&case.state(claim, "pending", "NoRoom"), &["need 120Mi", "has 100Mi"]);
        case.event(claim, "NoRoom");
    }
    let writes = Writes::from_now();
    throughout(5, "nothing is retried", || {
        !writes.seen().iter().any(|it| it.contains(" nowhere/"))
    });
    assert_eq!(count_bound(&case), 0);

    set_room(&case, "node3", "120Mi");

    within(Duration::from_secs(25), "the claims to bind", || count_bound(&case), |it| *it == 2);
    assert_eq!(case.running("app"), "node3");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_preferred_node_that_is_full_cordoned_or_pathless_is_passed_over() {
    let case = Case::new("passed-over");
    serve_room(&case, &[("node1", "5Mi"), ("node2", "100Mi")]);
    let lands = |name: &str, kind: &str, preferred: &str| {
        case.apply(case.claim(name, "10Mi").annotated("volumeType", kind));
        case.apply(pod(name, &[name]).spec(preferring(preferred)));
        case.running(name)
    };
    assert_eq!(lands("full", "hostPath", "node1"), "node2");
    assert_eq!(lands("pathless", "local", "node3"), "node2");

    let cordoned = json!({"path": case.path, "reserved": "0", "cordon": true});
    case.config("node2", json!({"nodeName": "node2", "paths": [cordoned]}));
    set_room(&case, "node1", "50Mi");
    published("passed-over", "50Mi", "50Mi");
    assert_eq!(lands("cordoned", "csi", "node2"), "node1");
    case.write("full", "full");
}

#[test]
#[ignore = "needs the sandbox"]
fn pools_share_a_filesystem_with_each_other_and_with_its_other_users() {
    let case = Case::new("sharing");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "256M");
    case.apply(object(POOL, "sharing-too").spec(json!({"overcommitPercent": 200})));
    let path = json!({"path": format!("{}/too", disk.path), "reserved": "20Mi"});
    case.config("too", json!({"pool": "sharing-too", "nodeName": "node1", "paths": [path]}));
    let free = |pool: &str| {
        let free = case.get(POOL, pool)["status"]["free"].clone();
        text(&free).parse::<localpool_api::Bytes>().map_or(0, |bytes| bytes.0 >> 20)
    };
    let both = || (free("sharing"), free("sharing-too"));
    let (at_first, _) =
        until("both pools", both, |(one, too)| *one > 0 && too.abs_diff(one * 2) < 4);

    let pv = case.place("data", "100Mi", "node1");
    let near = |expected: u64| {
        move |(one, too): &(u64, u64)| one.abs_diff(expected) < 5 && too.abs_diff(expected * 2) < 10
    };
    until("the promise to count", both, near(at_first - 100));
    on("node1", &format!("head -c 50M /dev/zero >{}/file", directory_of(&pv)));
    on("node1", &format!("head -c 30M /dev/zero >{}/stranger; sync", disk.path));
    until("written bytes to count once", both, near(at_first - 130));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pods_claims_are_spread_over_the_nodes_disks() {
    let case = Case::new("spread");
    let disks = ["a", "b"].map(|name| case.disk("node2", name, "ext4", "128M"));
    case.pool(json!({}));
    let paths = disks.each_ref().map(|disk| json!({"path": disk.path, "requireMountPoint": true}));
    case.config("node2", json!({"nodeName": "node2", "paths": paths}));
    case.served_by("1/1");
    case.apply(case.claim("a", "70Mi"));
    case.apply(case.claim("b", "70Mi"));

    case.run("app", &["a", "b"]);

    assert_eq!(
        disks.map(|disk| on("node2", &format!("ls -d {}/pvc-* | wc -l", disk.path))),
        ["1"; 2]
    );
}

#[test]
#[ignore = "needs the sandbox"]
fn concurrent_claims_never_get_the_same_bytes_across_a_leader_change() {
    let case = Case::exclusive("leaders");
    serve_room(&case, &[("node1", "100Mi")]);
    scale_controller(3);
    let first = until("a leader", leader, |name| !name.is_empty());
    for index in 0..30 {
        case.apply(placed(case.claim(&format!("data{index}"), "10Mi"), "node1"));
        if index == 5 {
            POD.within(SYSTEM).kill(&first).unwrap();
        }
    }

    let refused = || case.all(CLAIM).select(&format!("{}=pending", names::STATE)).len();
    until("20 refusals", || (count_bound(&case), refused()), |counts| *counts == (10, 20));
    assert_ne!(leader(), first);
    assert_eq!(volumes_in("node1", &case.path).len(), 10);
}

#[test]
#[ignore = "needs the sandbox"]
fn slots_follow_edits_survive_a_restart_and_hold_for_every_type() {
    let case = Case::exclusive("slot-edits");
    case.pool(json!({}));
    let limit = |max: u32| {
        let (path, limit) =
            (json!({"path": case.path, "reserved": "0"}), json!({"max": max, "reservedSlots": 1}));
        case.config("node1", json!({"nodeName": "node1", "paths": [path], "volumeLimit": limit}));
    };
    let advertises = |count: Value| {
        case.wait(CSI_NODE, "node1", |it| {
            let driver = &it["spec"]["drivers"][0];
            driver.is_object() && driver["allocatable"]["count"] == count
        });
    };
    let agent = agent_on("node1");
    limit(3);
    advertises(json!(2));
    for (name, kind) in [("a", "local"), ("b", "hostPath"), ("c", "local")] {
        case.apply(placed(case.claim(name, "1Mi").annotated("volumeType", kind), "node1"));
        case.bound("a");
        if name == "b" {
            case.bound("b");
        }
    }
    assert_says(&case.state("c", "pending", "NoSlot"), &["2 of its 2", "volumeLimit"]);
    published("slot-edits", "0", "0");

    limit(4);
    advertises(json!(3));
    case.bound("c");
    assert_eq!(
        agent_on("node1")["status"]["containerStatuses"],
        agent["status"]["containerStatuses"]
    );

    restart_agent("node1");
    advertises(json!(3));
    case.remove(CONFIG, "slot-edits-node1");
    advertises(Value::Null);
}
