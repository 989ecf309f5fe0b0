//! Volumes that grow by themselves.

use crate::admission::{limit_claims, set_quota};
use crate::harness::*;

/// Appends 7 MB a second to a file in `/<claim>`, and fails at the first write that is refused.
pub fn write_steadily(case: &Case, pod: &str, claim: &str, megabytes: u32) {
    // Each tenth of a second runs beside its write, so that the time of writing is not added to it.
    let tenth = format!("sleep 0.1 & head -c 700000 /dev/zero >>/{claim}/log; wait");
    case.sh(
        pod,
        &format!("for tenth in $(seq {}); do {tenth}; done; sync /{claim}/log", megabytes * 10 / 7),
    );
}

fn add(case: &Case, pod: &str, claim: &str, mib: u32) {
    case.sh(pod, &format!("fallocate -l {mib}M $(mktemp -p /{claim})"));
}

fn steps(case: &Case, claim: &str) -> Vec<String> {
    let events = case.events(claim).into_iter();
    let steps = events.filter(|line| line.starts_with("Normal GrowingAutomatically"));
    steps
        .map(|line| line.split_once("grows from ").unwrap().1.split(';').next().unwrap().into())
        .collect()
}

fn controllers_metrics(case: &Case) -> String {
    case.kubectl(&format!("get --raw {}/{}:8080/proxy/metrics", POD.within(SYSTEM).0, leader()))
}

#[test]
#[ignore = "needs the sandbox"]
fn an_image_that_fills_at_7_mb_a_second_reaches_its_limit_with_no_failed_write() {
    let case = Case::new("auto-image");
    case.serve(json!({"backend": "Image", "resize": {"auto": {"limit": "500Mi"}}}));
    let in_git = case.claim("data", "300Mi");
    let requested = case.apply(in_git.clone())["spec"]["resources"].clone();
    case.run("app", &["data"]);
    let (pod, checksum) = (case.get(POD, "app"), case.write("app", "data"));

    write_steadily(&case, "app", "data", 400);

    let claim = case.has_capacity("data", "500Mi");
    assert_eq!(claim["status"]["allocatedResources"]["storage"], "500Mi");
    assert_eq!(case.bound("data")["spec"]["capacity"]["storage"], "500Mi");
    assert_eq!(steps(&case, "data"), ["300Mi to 375Mi", "375Mi to 469Mi", "469Mi to 500Mi"]);
    assert_eq!(claim["spec"]["resources"], requested);
    assert_eq!(case.apply(in_git)["spec"], claim["spec"]);
    assert_eq!(
        case.get(POD, "app")["status"]["containerStatuses"],
        pod["status"]["containerStatuses"]
    );
    assert_eq!(case.checksum("app", "data"), checksum);

    assert_says(&case.event("data", "Warning GrowthLimitReached"), &["500Mi", "resize.auto.limit"]);
    assert_says(&case.kubectl("localpool why pvc/data"), &["Warning (GrowthLimitReached)"]);
    let metrics = controllers_metrics(&case);
    assert_says(
        &metrics,
        &[r#"claim_namespace="auto-image",claim="data",reason="GrowthLimitReached"} 1"#],
    );
    let count =
        metrics.lines().find_map(|it| it.strip_prefix("localpool_automatic_growths_total "));
    assert!(count.unwrap().parse::<u32>().unwrap() >= 3);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_btrfs_volume_grows_for_writes_that_are_not_committed_and_not_for_overwrites() {
    let case = Case::new("auto-btrfs");
    let disk = case.disk("node2", "disk", "btrfs", "1G");
    on("node2", &format!("btrfs quota enable {}", disk.path));
    case.pool(
        json!({"backend": "Btrfs", "resize": {"auto": {"threshold": "50%", "limit": "200Mi"}}}),
    );
    case.config(
        "node2",
        json!({"nodeName": "node2", "paths": [{"path": disk.path, "reserved": "0"}]}),
    );
    case.served_by("1/1");
    case.apply(case.claim("data", "100Mi"));
    case.run("app", &["data"]);

    let overwrite = "dd if=/dev/zero of=/data/file bs=1M count=30 conv=notrunc,fsync";
    case.sh("app", &format!("for round in 1 2 3 4 5 6; do {overwrite}; sleep 1; done"));
    assert_eq!(steps(&case, "data"), [""; 0]);

    write_steadily(&case, "app", "data", 120);
    case.has_capacity("data", "200Mi");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_quota_a_limit_range_and_the_disk_each_stop_it_with_what_fits_taken() {
    let case = Case::new("auto-stops");
    let auto = json!({"step": "100%", "limit": "10Gi"});
    case.serve_path(
        json!({"backend": "Image", "resize": {"auto": auto}}),
        json!({"capacity": "500Mi"}),
    );
    set_quota(&case, "340Mi");
    case.place("data", "300Mi", "node1");
    case.run("app", &["data"]);

    add(&case, "app", "data", 200);
    case.has_capacity("data", "340Mi");
    add(&case, "app", "data", 30);
    assert_says(&case.event("data", "ResourceQuota room"), &["Warning GrowthNotAllowed", "340Mi"]);
    case.wait(QUOTA, "room", |quota| quota["status"]["used"]["requests.storage"] == "340Mi");
    until(
        "`why` to tell",
        || case.kubectl("localpool why pvc/data"),
        |it| it.contains("ResourceQuota room"),
    );

    limit_claims(&case, "400Mi");
    set_quota(&case, "10Gi");
    case.has_capacity("data", "400Mi");
    add(&case, "app", "data", 50);
    assert_says(&case.event("data", "LimitRange"), &["Warning GrowthNotAllowed", "400Mi"]);

    case.remove(LIMIT_RANGE, "small");
    case.has_capacity("data", "500Mi");
    case.state("data", "healthy", "InUse");
    add(&case, "app", "data", 80);
    assert_says(&case.event("data", "Warning NoRoomToGrow"), &["node1", "kubectl localpool move"]);
    assert_eq!(steps(&case, "data"), ["300Mi to 340Mi", "340Mi to 400Mi", "400Mi to 500Mi"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn ext4_grows_for_its_files_and_evicts_its_pod_only_once_the_pool_allows_it() {
    let case = Case::new("auto-ext4");
    let pool = |restart_pods| {
        let resize = json!({"restartPods": restart_pods, "auto": {"step": "100%", "limit": "1Gi"}});
        json!({"backend": "Image", "fsType": "ext4", "resize": resize})
    };
    case.serve(pool("Never"));
    case.apply(stateful_set(1, &pod("db", &[]), &case.claim("data", "128Mi")));
    let before = case.replicas("db", 1).remove(0);

    let most = "$(( $(stat -f -c %c /data) * 85 / 100 ))";
    case.sh("db-0", &format!("cd /data; seq {most} | xargs touch"));

    case.state("data-db-0", "fs-resize-pending", "RestartNotAllowed");
    assert_eq!(uid_of(&case.get(POD, "db-0")), uid_of(&before));
    case.pool(pool("Owned"));
    case.has_capacity("data-db-0", "256Mi");
    case.wait(POD, "db-0", |pod| is_running(pod) && uid_of(pod) != uid_of(&before));
    assert_eq!(steps(&case, "data-db-0"), ["128Mi to 256Mi"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_grown_directory_is_cloned_and_restored_at_its_size_with_the_request_of_git() {
    let case = Case::new("auto-directory");
    case.serve(json!({"trashRetention": "1h", "resize": {"auto": {"limit": "16Mi"}}}));
    let in_git = case.claim("data", "4Mi");
    case.apply(in_git.clone());
    case.apply(case.claim("fixed", "4Mi").annotated(names::AUTO_GROW, "false"));
    case.run("app", &["data", "fixed"]);
    let checksum = case.write("app", "data");

    ["data", "fixed"].iter().for_each(|claim| add(&case, "app", claim, 12));

    case.has_capacity("data", "16Mi");
    case.state("fixed", "degraded", "OverSize");
    let source = json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}});
    case.apply(case.claim("clone", "4Mi").spec(source));
    case.assert_data("clone", &checksum);
    case.wait(CLAIM, "clone", |claim| claim["status"]["allocatedResources"]["storage"] == "16Mi");

    let pv = case.bound("data");
    case.remove(POD, "app");
    case.remove(CLAIM, "data");
    case.listed(node_of(&pv), name_of(&pv), "Trash");
    case.gone(PV, name_of(&pv));
    case.kubectl(&format!("localpool restore {} --yes", name_of(&pv)));
    assert_eq!(case.apply(in_git)["status"]["capacity"]["storage"], "16Mi");
    case.assert_data("data", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_mistake_in_the_rule_is_refused_with_advice() {
    let case = Case::new("auto-typos");
    let rows = [
        (json!({"threshold": "80%"}), "limit: Required"),
        (json!({"limit": 500}), "like 500Gi"),
        (json!({"limit": "0Gi"}), "above zero"),
        (json!({"limit": "500GB"}), "like 500Gi"),
        (json!({"limit": "1Gi", "threshold": 80}), "like 80%"),
        (json!({"limit": "1Gi", "threshold": "100%"}), "10% to 99%"),
        (json!({"limit": "1Gi", "step": 25}), "like 25%"),
        (json!({"limit": "1Gi", "step": "0%"}), "above zero"),
    ];
    for (auto, advice) in rows {
        let pool = object(POOL, &case.name).spec(json!({"resize": {"auto": auto}}));
        assert_says(&POOL.all().try_apply(&pool).unwrap_err(), &[advice]);
    }
}
