//! Emptying a node or a disk from git.

use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_node_with_twenty_mixed_volumes_is_evacuated_and_deleted_with_nothing_lost() {
    let case = Case::exclusive("evacuate");
    case.serve(json!({}));
    let images = format!("{}-images", case.name);
    case.apply(object(POOL, &images).spec(json!({"backend": "Image", "fsType": "ext4"})));
    let configure_images = |name: &str, node: Option<&str>, evacuate: bool| {
        let path =
            json!({"path": format!("{}-images", case.path), "reserved": "0", "evacuate": evacuate});
        case.apply(
            object(CONFIG, name)
                .spec(json!({"pool": images, "paths": [path]}))
                .spec(json!({"nodeName": node})),
        );
    };
    configure_images(&images, None, false);
    case.wait(POOL, &images, |pool| pool["status"]["nodes"] == "3/3");
    let kinds =
        [(&case.name, "csi"), (&images, "csi"), (&case.name, "local"), (&case.name, "hostPath")];
    let numbered = |stem: &str, count| (0..count).map(|n| format!("{stem}{n}")).collect::<Vec<_>>();
    let (used, idle, unused) = (numbered("used", 4), numbered("idle", 6), numbered("unused", 4));
    let (guarded, shared) = (numbered("data-guarded-", 3), numbered("shared", 3));
    let all = [&used[..], &idle, &unused, &guarded, &shared].concat();
    assert_eq!(all.len(), 20);
    for (name, (class, kind)) in all.iter().zip(kinds.iter().cycle()) {
        case.apply(placed(claim(name, class, "16Mi").annotated("volumeType", kind), "node3"));
    }
    all.iter().for_each(|name| drop(case.bound(name)));

    fn names(claims: &[String]) -> Vec<&str> {
        claims.iter().map(String::as_str).collect()
    }
    case.apply(pod("filler", &names(&idle)));
    case.apply(workload(DEPLOYMENT, 1, &pod("one", &names(&used[..1]))));
    case.apply(workload(DEPLOYMENT, 1, &pod("three", &names(&used[1..]))));
    case.apply(workload(DEPLOYMENT, 2, &pod("sharers", &names(&shared))));
    case.apply(stateful_set(3, &pod("guarded", &[]), &case.claim("data", "16Mi")));
    let budget = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "guarded"}}});
    case.apply(object(BUDGET, "guard").spec(budget));
    let each_used = |act: &dyn Fn(&str, &str) -> String| {
        let mut results = Vec::new();
        for (app, replicas, claims) in
            [("one", 1, &used[..1]), ("three", 1, &used[1..]), ("sharers", 2, &shared)]
        {
            let pod = case.replicas(app, replicas).remove(0);
            results.extend(claims.iter().map(|claim| act(name_of(&pod), claim)));
        }
        results.extend(case.replicas("guarded", 3).iter().map(|pod| act(name_of(pod), "data")));
        results
    };
    let of_used = each_used(&|pod, claim| case.write(pod, claim));
    case.running("filler");
    let of_idle: Vec<String> = idle.iter().map(|claim| case.write("filler", claim)).collect();
    case.remove(POD, "filler");

    let path = json!({"path": case.path, "reserved": "0", "evacuate": true});
    let configs = [
        case.config("node3", json!({"nodeName": "node3", "paths": [path]})),
        format!("{images}-node3"),
    ];
    configure_images(&configs[1], Some("node3"), true);
    let left = || {
        let running =
            case.all(POD).select("app=guarded").iter().filter(|it| is_running(it)).count();
        assert!(running >= 2, "the budget was broken");
        let records = case.pool_moves();
        configs
            .each_ref()
            .map(|name| (CONFIG.all().get(name)["status"]["volumesLeft"].as_u64(), records.len()))
    };
    within(TIMEOUT * 3, "the node to be empty", left, |left| *left == [(Some(0), 0); 2]);
    let moves = case.all(VOLUME_MOVE).list();
    assert!(moves.iter().all(|it| it["status"]["phase"] == "Done"), "{moves:?}");

    retire_node("node3");
    assert_eq!(each_used(&|pod, claim| case.checksum(pod, claim)), of_used);
    for (claim, checksum) in idle.iter().zip(&of_idle) {
        let pv = case.bound(claim);
        if annotation(&pv, names::BACKEND) == "Image" {
            case.assert_data(claim, checksum);
        } else {
            assert_eq!(
                &on(node_of(&pv), &format!("sha256sum <{}/file", directory_of(&pv))),
                checksum
            );
        }
    }
    for claim in [idle, unused].concat() {
        assert_ne!(node_of(&case.bound(&claim)), "node3");
        case.state(&claim, "dangling", "Idle");
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn an_evacuation_without_room_evicts_nobody_and_goes_on_when_a_disk_is_added() {
    let case = Case::new("evacuate-disk");
    case.pool(json!({}));
    let configure =
        |paths: Value| case.config("node1", json!({"nodeName": "node1", "paths": paths}));
    let old = json!({"path": case.path, "reserved": "0"});
    configure(json!([old]));
    case.served_by("1/1");
    case.apply(stateful_set(1, &pod("db", &[]), &case.claim("data", "20Mi")));
    case.running("db-0");
    let (pod, checksum) = (case.get(POD, "db-0"), case.write("db-0", "data"));

    let old = old.with(json!({"evacuate": true}));
    let config = configure(json!([old]));
    assert_says(&case.reports(CONFIG, &config, "Degraded", "data-db-0"), &["no node can take"]);
    assert_eq!(CONFIG.all().get(&config)["status"]["volumesLeft"], 1);
    assert_eq!(uid_of(&case.get(POD, "db-0")), uid_of(&pod));

    // A misspelt node holds nothing, and must not be called empty.
    let typo = case.config("typo", json!({"nodeName": "nodel", "paths": [old]}));
    case.reports(CONFIG, &typo, "Degraded", "no node named");
    assert!(CONFIG.all().get(&typo)["status"]["volumesLeft"].is_null());

    let new = format!("{}-new", case.path);
    configure(json!([old, {"path": new, "reserved": "0"}]));
    case.wait(CONFIG, &config, |it| it["status"]["volumesLeft"] == 0 && !is(it, "Degraded"));
    assert_eq!(case.running("db-0"), "node1");
    assert_eq!(annotation(&case.bound("data-db-0"), names::PATH), new);
    assert_eq!(case.checksum("db-0", "data"), checksum);
}
