//! Moves that cannot work, or not yet. None copies a byte or stops a pod before it says so.

use super::journal::*;
use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_move_that_cannot_work_says_so_and_touches_nothing() {
    let case = Case::new("move-blocked");
    case.serve(json!({}));
    let small = json!({"path": case.path, "reserved": "0", "capacity": "5Mi"});
    case.config("small", json!({"nodeName": "node3", "paths": [small]}));
    for claim in ["picky", "pinned", "idle"] {
        case.place(claim, "10Mi", "node1");
    }
    case.apply(workload(DEPLOYMENT, 1, &pod("picky", &["picky"]).spec(only_on(&["node1"]))));
    case.apply(workload(
        DEPLOYMENT,
        1,
        &pod("pinned", &["pinned"]).spec(json!({"nodeName": "node1"})),
    ));
    let template = json!({"spec": case.claim("scratch", "1Mi")["spec"]});
    let scratch =
        json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]});
    let mount = container(json!({"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}));
    case.apply(pod("brief", &[]).spec(scratch).spec(mount));
    case.running("brief");
    let pods = [case.replicas("picky", 1), case.replicas("pinned", 1)].concat();
    let image = json!({"claims": ["idle"], "pool": "no-such-pool"});

    for (name, spec, phase, reason, part) in [
        ("typo", json!({"claims": ["idel"]}), "Waiting", "UnknownClaim", "no claim"),
        (
            "node",
            json!({"claims": ["idle"], "node": "node9"}),
            "Waiting",
            "NodeDeleted",
            "no node named",
        ),
        ("pool", image, "Waiting", "UnknownPool", "no-such-pool"),
        (
            "path",
            json!({"claims": ["idle"], "path": "/mnt/none"}),
            "Waiting",
            "NoPath",
            "/mnt/none",
        ),
        ("room", json!({"claims": ["idle"], "node": "node3"}), "Waiting", "NoRoom", "node3 has"),
        (
            "picky",
            json!({"claims": ["picky"], "node": "node2"}),
            "Waiting",
            "NodeAffinity",
            "node affinity",
        ),
        ("pinned", json!({"claims": ["pinned"]}), "Waiting", "RestartNotAllowed", "spec.nodeName"),
        ("brief", json!({"claims": ["brief-scratch"]}), "Failed", "NotMovable", "ephemeral"),
    ] {
        case.start_move(name, spec);
        assert_says(&case.move_is(name, phase, reason), &[part]);
        case.event(name, &format!("Warning {reason}"));
    }

    case.doctor_names(&["VolumeMove move-blocked/room", "node3 has"]);
    assert_eq!(case.pool_moves(), Vec::<Value>::new());
    assert!(pods.iter().all(|pod| uid_of(&case.get(POD, name_of(pod))) == uid_of(pod)));

    // One that waited goes on by itself once the way is clear.
    case.config(
        "small",
        json!({"nodeName": "node3", "paths": [{"path": case.path, "reserved": "0"}]}),
    );
    case.move_is("room", "Done", "Moved");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_directory_that_holds_more_than_its_size_is_not_made_an_image() {
    let case = Case::new("move-over");
    case.serve(json!({}));
    let checksum = start(&case, "db", case.claim("data", "16Mi"));
    case.sh("db-0", "dd if=/dev/urandom of=/data/big bs=1M count=14");
    case.pool(json!({"backend": "Image", "fsType": "ext4"}));

    // It is within its size, so only the agent can tell that an image's own metadata leaves too little.
    case.start_move("db", json!({"claims": ["data-db-0"], "pool": case.name}));

    case.move_is("db", "Failed", "DoesNotFit");
    assert_whole(&case, "db", "node1", &checksum, 0);
    assert_no_trace(&case, "node1");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_move_keeps_copying_until_its_budget_or_its_pods_owner_lets_it_switch() {
    let case = Case::new("move-waits");
    case.serve(json!({}));
    let checksums =
        ["guarded", "manual"].map(|name| start(&case, name, case.claim("data", "20Mi")));
    let budget = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "guarded"}}});
    case.apply(object(BUDGET, "guard").spec(budget));
    case.wait(BUDGET, "guard", |it| it["status"]["currentHealthy"] == 1);

    case.start_move("guarded", json!({"claims": ["data-guarded-0"], "node": "node2"}));
    let never = json!({"claims": ["data-manual-0"], "node": "node2", "restartPods": "Never"});
    case.start_move("manual", never);
    assert_says(&case.move_is("guarded", "Copying", "DisruptionBudget"), &["guard allows 0"]);
    assert_says(&case.move_is("manual", "Copying", "WaitingForPods"), &["manual-0"]);
    assert_whole(&case, "guarded", "node1", &checksums[0], 0);
    assert_whole(&case, "manual", "node1", &checksums[1], 0);

    case.all(BUDGET).patch("guard", json!({"spec": {"maxUnavailable": 1}}));
    case.all(POD).delete("manual-0");

    for (name, checksum) in ["guarded", "manual"].iter().zip(&checksums) {
        case.move_is(name, "Done", "Moved");
        assert_whole(&case, name, "node2", checksum, 1);
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn only_the_mover_role_may_ask_for_a_move() {
    let case = Case::new("move-role");
    let may_move = |user: &str| {
        case.try_kubectl(&format!("auth can-i create volumemoves --as {user}")).is_ok()
    };
    case.kubectl("create rolebinding admin --clusterrole admin --user owner");
    case.kubectl("create rolebinding mover --clusterrole localpool-mover --user operator");

    eventually("the role to count", || may_move("operator"));
    assert!(!may_move("owner"));
}
