//! Quotas, admission and finalizers hold, and nothing is deleted that could not be created again.

use crate::{harness::*, mistakes::force_away};

/// Returns once the quota is in force.
pub fn set_quota(case: &Case, storage: &str) {
    case.apply(object(QUOTA, "room").spec(json!({"hard": {"requests.storage": storage}})));
    case.wait(QUOTA, "room", |quota| quota["status"]["hard"]["requests.storage"] == storage);
}

/// Returns once the API server refuses larger claims.
pub fn limit_claims(case: &Case, max: &str) {
    let limit = json!({"type": "PersistentVolumeClaim", "max": {"storage": max}});
    case.apply(object(LIMIT_RANGE, "small").spec(json!({"limits": [limit]})));
    let (url, large) = (format!("{}?dryRun=All", case.all(CLAIM).0), case.claim("probe", "1Ti"));
    let refusal = || call("POST", &url, JSON, &large).err().unwrap_or_default();
    until("the LimitRange to hold", refusal, |it| it.contains("maximum storage usage"));
}

fn set_finalizers(case: &Case, kind: Kind, name: &str, finalizers: &[&str]) {
    case.all(kind).patch(name, json!({"metadata": {"finalizers": finalizers}}));
}

fn warnings(case: &Case, object: &str, part: &str) -> usize {
    let events = case.events(object);
    events.iter().filter(|line| line.starts_with("Warning") && line.contains(part)).count()
}

/// Whether it is the same object, and nobody has begun to delete it.
fn is_untouched(case: &Case, before: &Value) -> bool {
    let live = case.get(Kind::of(before), name_of(before));
    uid_of(&live) == uid_of(before) && live["metadata"]["deletionTimestamp"].is_null()
}

fn release(case: &Case, disk: &Disk, options: &str) -> Result<String, String> {
    case.try_kubectl(&format!("localpool release node1:{} --yes {options}", disk.path))
}

#[test]
#[ignore = "needs the sandbox"]
fn none_of_a_pods_stranded_claims_is_deleted_until_all_could_come_back() {
    let case = Case::new("limited");
    case.serve(json!({"recovery": {"strandedAfter": "1s"}}));
    let pvs = [("large", "64Mi"), ("small", "1Mi")].map(|it| case.place(it.0, it.1, "node1"));
    let claims = ["large", "small"].map(|claim| case.get(CLAIM, claim));
    limit_claims(&case, "32Mi");

    case.apply(pod("app", &["large", "small"]).spec(only_on(&["node2"])));

    for claim in &claims {
        let message = case.event(name_of(claim), "Warning NotReplaced");
        assert_says(&message, &["limited/large could not be created again", "32Mi"]);
        assert!(is_untouched(&case, claim));
    }
    for pv in &pvs {
        assert_eq!(case.get(POOL_VOLUME, name_of(pv))["spec"]["intent"], "Keep");
    }

    // The old claims fill this quota, and make room for the new ones.
    set_quota(&case, "65Mi");
    case.remove(LIMIT_RANGE, "small");

    assert_eq!(case.running("app"), "node2");
    assert_eq!(warnings(&case, "large", "could not be created again"), 1);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_bare_pod_is_not_evicted_under_a_finalizer_or_while_admission_refuses_it() {
    let case = Case::new("inadmissible");
    case.serve(json!({"backend": "Image", "fsType": "ext4", "resize": {"restartPods": "Any"}}));
    case.apply(case.claim("data", "32Mi"));
    case.run("app", &["data"]);
    let (first, checksum) = (case.get(POD, "app"), case.write("app", "data"));
    let enforce = |level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        NAMESPACE.all().patch(&case.name, json!({"metadata": {"labels": labels}}));
    };
    enforce("restricted");
    set_finalizers(&case, POD, "app", &["example.com/backup"]);

    case.request("data", "128Mi");

    case.event("data", "finalizer example.com/backup");
    set_finalizers(&case, POD, "app", &[]);
    assert_says(&case.event("data", "could not be created again"), &["pod app", "PodSecurity"]);
    assert!(is_untouched(&case, &first));
    let spec = &case.get(POOL_VOLUME, name_of(&case.bound("data")))["spec"];
    assert!(spec["holdMountsUntil"].is_null() && spec["savedPods"].is_null(), "{spec}");

    enforce("privileged");

    case.has_capacity("data", "128Mi");
    case.running("app");
    assert_eq!(case.checksum("app", "data"), checksum);
    assert_eq!(warnings(&case, "data", "could not be created again"), 1);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_waiting_pod_on_another_node_follows_its_restored_volume() {
    let case = Case::new("misplaced");
    case.serve(json!({"resize": {"restartPods": "Never"}}));
    case.place("data", "1Mi", "node1");
    let (pv, checksum) = case.with_data("data", "1Mi");
    force_away(&case, PV, name_of(&pv));
    case.state("data", "lost", "VolumeGone");
    case.apply(pod("app", &["data"]).spec(json!({"nodeName": "node2"})));

    case.kubectl(&format!("localpool restore {} --yes", name_of(&pv)));

    assert_eq!(case.running("app"), "node1");
    assert_eq!(case.checksum("app", "data"), checksum);
    case.event("app", "Normal PodRecreated");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_stateful_sets_size_waits_for_its_quota_and_limit_range() {
    let case = Case::new("size-quota");
    case.serve(json!({}));
    set_quota(&case, "32Mi");
    let set = stateful_set(1, &pod("db", &[]), &case.claim("d", "16Mi"));

    case.apply(set.clone().annotated("localpool.dev/size.d", "500Mi"));

    assert_eq!(case.bound("d-db-0")["spec"]["capacity"]["storage"], "16Mi");
    assert_says(&case.event("d-db-0", "Warning WriteRefused"), &["500Mi", "exceeded quota"]);
    case.running("db-0");
    set_quota(&case, "1Gi");
    case.has_capacity("d-db-0", "500Mi");
    assert_eq!(warnings(&case, "d-db-0", "WriteRefused"), 1);

    limit_claims(&case, "512Mi");
    case.apply(set.annotated("localpool.dev/size.d", "600Mi"));

    assert_says(&case.event("d-db-0", "maximum storage usage"), &["600Mi", "512Mi"]);
    assert_eq!(case.bound("d-db-0")["spec"]["capacity"]["storage"], "500Mi");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_chosen_node_that_is_no_node_name_is_handed_back() {
    let case = Case::new("no-node-name");
    case.serve(json!({}));
    let long = "n".repeat(5000);
    let choices = ["a/b", "..", "a%b", "node1/status", "", &long];
    let claims = ["c0", "c1", "c2", "c3", "c4", "c5"];

    for (claim, choice) in claims.into_iter().zip(choices) {
        case.apply(placed(case.claim(claim, "1Mi"), choice));
    }

    for claim in claims {
        case.event(claim, "HandedBack");
    }
    case.run("app", &claims);
}

#[test]
#[ignore = "needs the sandbox"]
fn release_keeps_to_the_namespace_that_is_named() {
    let case = Case::new("release-one");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "64M");
    let other = "release-one-other";
    until("an earlier run's namespace to go", || NAMESPACE.all().get(other), Value::is_null);
    case.apply(object(NAMESPACE, other));
    let theirs = || CLAIM.within(other).get("data");
    CLAIM.within(other).apply(&placed(case.claim("data", "1Mi"), "node1"));
    let before = until("their claim", theirs, |claim| claim["status"]["phase"] == "Bound");
    case.place("data", "1Mi", "node1");
    let ours = case.get(CLAIM, "data");
    disk.unmount();
    case.state("data", "lost", "DiskMissing");
    until("their claim", theirs, |claim| claim["metadata"]["labels"][names::STATE] == "lost");

    release(&case, &disk, "-n release-one").unwrap();

    assert!(!is_untouched(&case, &ours));
    assert_eq!(uid_of(&theirs()), uid_of(&before));
    // The context's namespace is no limit.
    release(&case, &disk, "").unwrap();
    assert_ne!(uid_of(&theirs()), uid_of(&before));
}

#[test]
#[ignore = "needs the sandbox"]
fn release_changes_nothing_of_a_pod_while_one_of_its_claims_could_not_go_or_come_back() {
    let case = Case::new("release-checks");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "64M");
    let pvs = [("large", "8Mi"), ("small", "1Mi")].map(|it| case.place(it.0, it.1, "node1"));
    disk.unmount();
    let claims = ["large", "small"].map(|claim| {
        case.state(claim, "lost", "DiskMissing");
        case.get(CLAIM, claim)
    });
    case.apply(pod("app", &["large", "small"]));
    let app = case.wait(POD, "app", |pod| pod["spec"]["nodeName"] == "node1");
    // Admission hears of each change a moment later.
    let rehearse = || release(&case, &disk, "--dry-run").unwrap();
    let assert_refused = |words: &[&str]| {
        until("the refusal", rehearse, |said| words.iter().all(|part| said.contains(part)));
        assert_says(&release(&case, &disk, "").unwrap_err(), words);
        assert!(claims.iter().chain([&app]).all(|object| is_untouched(&case, object)));
        for pv in pvs.iter().map(|pv| PV.all().get(name_of(pv))) {
            assert_eq!(pv["spec"]["persistentVolumeReclaimPolicy"], "Delete");
            assert_eq!(annotation(&pv, names::REPLACEMENT), "");
        }
    };
    let protection = "kubernetes.io/pvc-protection";

    limit_claims(&case, "4Mi");
    assert_refused(&["release-checks/large", "could not be created again", "4Mi"]);
    case.remove(LIMIT_RANGE, "small");

    set_finalizers(&case, CLAIM, "small", &[protection, "example.com/snapshot"]);
    assert_refused(&["release-checks/small", "finalizer example.com/snapshot"]);
    set_finalizers(&case, CLAIM, "small", &[protection]);

    set_finalizers(&case, POD, "app", &["example.com/backup"]);
    assert_refused(&["pod app", "finalizer example.com/backup"]);
    set_finalizers(&case, POD, "app", &[]);

    set_quota(&case, "8Mi");
    assert_refused(&["ResourceQuota room allows 8Mi of requests.storage"]);

    set_quota(&case, "9Mi");
    until("admission to allow it", rehearse, |said| !said.contains("left out"));
    release(&case, &disk, "").unwrap();
    for claim in &claims {
        assert!(!is_untouched(&case, claim));
        case.state(name_of(claim), "pending", "WaitingForConsumer");
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn a_released_claim_loses_its_data_source_and_waits_if_that_is_put_back() {
    let case = Case::new("release-source");
    let disk = case.serve_disk(json!({}), "node1", "ext4", "64M");
    let source = json!({"apiGroup": "backup.example", "kind": "Archive", "name": "monday"});
    let from_git = case.claim("data", "1Mi").spec(json!({"dataSourceRef": source}));
    // A populator fills a claim of its own, and hands that claim's PV over.
    let prime = format!("prime-{}", uid_of(&case.apply(from_git.clone())));
    let pv = case.place(&prime, "1Mi", "node1");
    let owner = json!({"name": "data", "uid": uid_of(&case.get(CLAIM, "data"))});
    case.wait(POOL_VOLUME, name_of(&pv), |volume| volume["spec"]["intent"] == "Keep");
    PV.all().patch(name_of(&pv), json!({"spec": {"claimRef": owner}}));
    case.state("data", "dangling", "Idle");
    case.remove(CLAIM, &prime);
    disk.unmount();
    case.state("data", "lost", "DiskMissing");

    release(&case, &disk, "").unwrap();

    let spec = &case.get(CLAIM, "data")["spec"];
    assert!(spec["dataSource"].is_null() && spec["dataSourceRef"].is_null(), "{spec}");
    disk.mount();
    case.state("data", "pending", "WaitingForConsumer");

    case.remove(CLAIM, "data");
    let prime = format!("prime-{}", uid_of(&case.apply(from_git)));
    assert_says(&case.state("data", "pending", "StaleDataSource"), &["Archive/monday"]);
    case.apply(placed(case.claim(&prime, "1Mi"), "node1"));
    case.state(&prime, "pending", "StaleDataSource");

    case.kubectl("annotate pvc data localpool.dev/released-source-");
    case.bound(&prime);
}
