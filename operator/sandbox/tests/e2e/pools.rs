//! Pools and configs: their schema, their status, and the class that a pool makes.

use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn mistakes_are_rejected_at_apply_with_the_fix() {
    let pool = |spec| object(POOL, "mistaken").spec(spec);
    let config = |spec| {
        object(CONFIG, "mistaken")
            .spec(json!({"pool": "a", "paths": [{"path": "/mnt/a"}]}))
            .spec(spec)
    };
    let path = |entry| config(json!({"paths": [entry]}));
    let many: Vec<_> = (0..33).map(|index| json!({"path": format!("/mnt/{index}")})).collect();
    let rows = [
        (pool(json!({"fsType": "xfs"})), "Image backend only"),
        (pool(json!({"backend": "Image", "volumeType": "local"})), "set volumeType: csi"),
        (pool(json!({"backend": "ZFS"})), "\"Directory\", \"Quota\", \"Btrfs\", \"Image\""),
        (pool(json!({"overcommitPercent": 50})), "runs from 100"),
        (pool(json!({"directory": {"mode": 511}})), "in octal and in quotes"),
        (pool(json!({"trashRetention": "1 week"})), "s, m, h"),
        (pool(json!({"backnd": "Image"})), "backnd"),
        (object(POOL, &"a".repeat(64)).spec(json!({})), "63"),
        (path(json!({"reserved": 5})), "reserved needs a unit"),
        (path(json!({"capacity": "500"})), "capacity needs a unit"),
        (path(json!({"path": "mnt/a"})), "must be absolute"),
        (path(json!({"path": "/mnt/../etc"})), ".."),
        (path(json!({"path": "/"})), "system directory"),
        (path(json!({"path": "/etc/volumes"})), "system directory"),
        (path(json!({"path": format!("/{}", "a".repeat(512))})), "512"),
        (config(json!({"paths": many})), "at most 32"),
        (object(CONFIG, "mistaken").spec(json!({"pool": "a", "paths": []})), "at least 1"),
        (config(json!({"nodeName": "a", "nodeSelector": {}})), "not both"),
        (config(json!({"volumeLimit": {"max": 1, "reservedSlots": 1}})), "below max"),
    ];
    for (object, fix) in rows {
        assert_says(&Kind::of(&object).all().try_apply(&object).unwrap_err(), &[fix]);
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn an_empty_spec_gets_every_default() {
    let case = Case::new("defaults");
    let pool = case.apply(object(POOL, "defaults").spec(json!({})));

    let expected = json!({
        "allowReadWriteMany": false, "backend": "Directory", "volumeType": "csi", "reclaimPolicy": "Delete",
        "defaultClass": false, "overcommitPercent": 100, "directory": {"mode": "0777"},
        "trashRetention": "0s", "resize": {"restartPods": "Owned"},
        "snapshots": {"maxPause": "5s"},
        "recovery": {"stranded": "Reschedule", "strandedAfter": "15s"},
    });
    assert_eq!(pool["spec"], expected);
    assert_eq!(pool["status"]["observedGeneration"], -1);
    assert_says(&case.kubectl("explain lsp.spec.resize.restartPods"), &["Owned", "controller"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn apply_order_does_not_matter_and_paths_are_picked_up_live() {
    let case = Case::new("order");
    let (first, second) = (case.path.clone(), format!("{}-second", case.path));
    let on_node1 = |path| json!({"nodeName": "node1", "paths": [{"path": path, "reserved": "0"}]});
    case.apply(placed(case.claim("early", "1Mi"), "node1"));
    let config = case.config("one", on_node1(&first));
    let waiting = case.wait(CONFIG, &config, |it| it["status"]["observedGeneration"] == 1);
    assert_eq!(condition(&waiting, "Ready")["reason"], "UnknownPool");

    case.pool(json!({}));
    assert_eq!(annotation(&case.bound("early"), names::PATH), first);
    case.wait(CONFIG, &config, |config| is(config, "Ready"));

    case.config("one", on_node1(&second));
    case.reports(POOL, "order", "Degraded", &first);
    assert_eq!(annotation(&case.place("late", "1Mi", "node1"), names::PATH), second);
    case.run("app", &["early", "late"]);
    let pool = case.wait(POOL, "order", |pool| pool["status"]["volumes"] == 2);
    assert_eq!(
        (&pool["metadata"]["generation"], &pool["metadata"]["finalizers"]),
        (&json!(1), &Value::Null)
    );
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pool_makes_its_class_again_but_never_somebody_elses() {
    let case = Case::new("classes");
    let foreign = class("classes", Value::Null).with(json!({"provisioner": "other.example"}));
    let foreign = case.apply(foreign);
    case.pool(json!({}));
    case.config("all", json!({"paths": [{"path": case.path}]}));
    case.reports(POOL, "classes", "Stalled", "other.example");
    assert_eq!(uid_of(&case.get(CLASS, "classes")), uid_of(&foreign));

    CLASS.all().delete("classes");
    case.served_by("3/3");
    case.pool(json!({"reclaimPolicy": "Retain"}));
    let ours = case.wait(CLASS, "classes", |class| class["reclaimPolicy"] == "Retain");
    assert_eq!(ours["volumeBindingMode"], "WaitForFirstConsumer");
    assert_eq!(ours["allowVolumeExpansion"], true);

    case.remove(POOL, "classes");
    case.gone(CLASS, "classes");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_default_class_serves_claims_that_name_none() {
    let case = Case::exclusive("default-class");
    case.serve(json!({"defaultClass": true}));
    case.apply(case.claim("data", "1Mi").spec(json!({"storageClassName": null})));

    case.run("app", &["data"]);

    assert_eq!(case.bound("data")["spec"]["storageClassName"], "default-class");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_bad_path_degrades_the_pool_and_the_other_nodes_serve() {
    let case = Case::new("bad-path");
    case.pool(json!({}));
    on("node2", &format!("touch {}", case.path));
    on("node3", &format!("ln -s /etc {}", case.path));
    let config = case.config("all", json!({"paths": [{"path": case.path, "reserved": "0"}]}));

    case.served_by("1/3");
    case.reports(CONFIG, &config, "Degraded", "node2");
    assert_says(&case.reports(POOL, "bad-path", "Degraded", "node3"), &["belongs to the system"]);
    case.apply(case.claim("data", "1Mi"));
    assert_eq!(case.run("app", &["data"]), "node1");
    assert!(!exists("node3", "/etc/.localpool"));

    on("node2", &format!("rm {}", case.path));
    case.served_by("2/3");
}

#[test]
#[ignore = "needs the sandbox"]
fn nothing_but_the_lease_is_written_at_rest() {
    let case = Case::exclusive("at-rest");
    case.serve_disk(json!({}), "node1", "ext4", "64M");
    case.apply(case.claim("used", "1Mi"));
    case.run("app", &["used"]);
    case.place("idle", "1Mi", "node1");
    case.apply(placed(case.claim("refused", "1Ti"), "node1"));
    case.state("used", "healthy", "InUse");
    case.state("idle", "dangling", "Idle");
    case.state("refused", "pending", "NoRoom");
    case.reports(POOL, "at-rest", "Degraded", "refused");
    let claims = json!({"healthy": 1, "dangling": 1, "pending": 1});
    case.wait(POOL, "at-rest", |pool| pool["status"]["claims"] == claims);

    let writes = Writes::from_now();
    throughout(20, "nothing is written", || {
        writes.seen().iter().inspect(|it| eprintln!("{it}")).count() == 0
    });
}
