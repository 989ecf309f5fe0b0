//! Pods in the way of a resize. The nodes' kernel really refuses to grow a mounted ext4.

use crate::harness::*;

fn serve(case: &Case, restart_pods: &str) {
    let resize = json!({"restartPods": restart_pods});
    case.serve(json!({"backend": "Image", "fsType": "ext4", "resize": resize}));
}

/// Applies a claim of 32Mi and its user, and returns the checksum of what the first pod wrote.
fn start(case: &Case, user: Value) -> (Value, String) {
    case.apply(case.claim("data", "32Mi"));
    let replicas = user["spec"]["replicas"].as_u64().unwrap_or(1) as usize;
    case.apply(user.with(json!({"metadata": {"labels": {"app": "app"}}})));
    let first = case.replicas("app", replicas).remove(0);
    let checksum = case.write(name_of(&first), "data");
    (first, checksum)
}

fn assert_grown(case: &Case, replicas: usize, checksum: &str) {
    case.has_capacity("data", "128Mi");
    for pod in case.replicas("app", replicas) {
        assert!(case.df_mib(name_of(&pod), "data") > 100);
        assert_eq!(case.checksum(name_of(&pod), "data"), checksum);
    }
    case.state("data", "healthy", "InUse");
}

fn budget(case: &Case, app: &str, unavailable: u32) {
    let spec = json!({"maxUnavailable": unavailable, "selector": {"matchLabels": {"app": app}}});
    case.apply(object(BUDGET, "guard").spec(spec));
    case.wait(BUDGET, "guard", |it| it["status"]["disruptionsAllowed"] == unavailable);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_stateful_set_waits_for_its_budget_and_goes_one_pod_at_a_time() {
    let case = Case::new("one-by-one");
    serve(&case, "Owned");
    case.apply(stateful_set(3, &pod("db", &[]), &case.claim("data", "32Mi")));
    case.replicas("db", 3);
    let pods = ["db-0", "db-1", "db-2"];
    let checksums = pods.map(|pod| case.write(pod, "data"));
    budget(&case, "db", 0);

    case.kubectl("annotate statefulset db localpool.dev/size.data=128Mi");
    for pod in pods {
        let message = case.state(&format!("data-{pod}"), "fs-resize-pending", "DisruptionBudget");
        assert_says(&message, &["PodDisruptionBudget guard"]);
    }
    // A budget that would allow all three shows that the turns are localpool's own.
    case.all(BUDGET).patch("guard", json!({"spec": {"maxUnavailable": 3}}));

    eventually("all three to grow", || {
        let running = case.all(POD).list().iter().filter(|pod| is_running(pod)).count();
        assert!(running >= 2, "two pods were down at once");
        let grown = |claim: &Value| claim["status"]["capacity"]["storage"] == "128Mi";
        running == 3 && case.all(CLAIM).list().iter().all(grown)
    });
    assert_eq!(pods.map(|pod| case.checksum(pod, "data")), checksums);
    assert!(pods.iter().all(|pod| case.df_mib(pod, "data") > 100));
}

#[test]
#[ignore = "needs the sandbox"]
fn a_deployments_quick_replacement_waits_until_the_filesystem_has_grown() {
    let case = Case::new("quick");
    serve(&case, "Owned");
    let script =
        "trap 'until [ -e /data/stop ]; do sleep 0.1; done; exit' TERM; sleep 86400 & wait";
    let slow_to_stop = container(json!({"command": ["sh", "-c", script]}))
        .with(json!({"terminationGracePeriodSeconds": 120}));
    let (first, checksum) =
        start(&case, workload(DEPLOYMENT, 1, &pod("app", &["data"]).spec(slow_to_stop)));

    case.request("data", "128Mi");

    let mut pods = until("the replacement", || case.all(POD).list(), |pods| pods.len() == 2);
    pods.retain(|pod| uid_of(pod) != uid_of(&first));
    assert_says(&case.event(name_of(&pods[0]), "waits for its old pods"), &["code = Unavailable"]);
    // The pod ends as soon as the file is there, which can cut this command off.
    drop(case.try_sh(name_of(&first), "touch /data/stop"));
    assert_grown(&case, 1, &checksum);
    assert_eq!(case.events("data").iter().filter(|it| it.contains("PodEvicted")).count(), 1);
    let metrics = format!("get --raw {}/{}:8080/proxy/metrics", POD.within(SYSTEM).0, leader());
    let metrics = case.kubectl(&metrics);
    let recreated =
        metrics.lines().find_map(|it| it.strip_prefix("localpool_pods_recreated_total "));
    assert!(recreated.is_some_and(|count| count != "0"), "{metrics}");
}

#[test]
#[ignore = "needs the sandbox"]
fn two_pods_on_one_claim_go_together_or_not_at_all() {
    let case = Case::new("two-pods");
    serve(&case, "Owned");
    let (_, checksum) = start(&case, workload(DEPLOYMENT, 2, &pod("app", &["data"])));
    budget(&case, "app", 1);

    case.request("data", "128Mi");
    assert_says(&case.state("data", "fs-resize-pending", "DisruptionBudget"), &["needs 2"]);
    assert!(!case.events("data").join("\n").contains("PodEvicted"));
    case.all(BUDGET).delete("guard");

    assert_grown(&case, 2, &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_bare_pod_is_reported_under_owned_and_recreated_under_any() {
    let case = Case::new("bare");
    serve(&case, "Owned");
    let (first, checksum) = start(&case, pod("app", &["data"]).annotated("note", "kept"));

    case.request("data", "128Mi");
    assert_says(
        &case.state("data", "fs-resize-pending", "RestartNotAllowed"),
        &["restartPods: Any"],
    );
    assert_eq!(uid_of(&case.get(POD, "app")), uid_of(&first));
    serve(&case, "Any");

    assert_grown(&case, 1, &checksum);
    let second = case.get(POD, "app");
    assert_ne!(uid_of(&second), uid_of(&first));
    assert_eq!(annotation(&second, "note"), "kept");
}

#[test]
#[ignore = "needs the sandbox"]
fn never_leaves_the_restart_to_a_person() {
    let case = Case::new("never");
    serve(&case, "Never");
    let (first, checksum) = start(&case, workload(DEPLOYMENT, 1, &pod("app", &["data"])));

    case.request("data", "128Mi");
    assert_says(&case.state("data", "fs-resize-pending", "RestartNotAllowed"), &["is Never"]);
    assert!(is_running(&case.get(POD, name_of(&first))));
    case.all(POD).delete(name_of(&first));

    assert_grown(&case, 1, &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_resize_finishes_though_the_pod_is_deleted_midway_and_its_owner_waits() {
    let case = Case::new("midway");
    serve(&case, "Owned");
    let (_, checksum) = start(&case, pod("app", &["data"]));
    case.request("data", "128Mi");
    case.wait(CLAIM, "data", |claim| is(claim, "FileSystemResizePending"));

    case.remove(POD, "app");

    // The owner in the report makes no pod while the claim has either condition.
    case.wait(CLAIM, "data", |it| !is(it, "Resizing") && !is(it, "FileSystemResizePending"));
    case.apply(pod("app", &["data"]).with(json!({"metadata": {"labels": {"app": "app"}}})));
    assert_grown(&case, 1, &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_jobs_pod_is_never_evicted() {
    let case = Case::new("job");
    serve(&case, "Any");
    case.apply(case.claim("data", "32Mi"));
    let spec = pod("work", &["data"]).spec(json!({"restartPolicy": "Never"}))["spec"].clone();
    let template = json!({"metadata": {"labels": {"app": "work"}}, "spec": spec});
    case.apply(object(JOB, "work").spec(json!({"template": template})));
    let worker = case.replicas("work", 1).remove(0);

    case.request("data", "128Mi");

    assert_says(
        &case.state("data", "fs-resize-pending", "RestartNotAllowed"),
        &["runs to completion"],
    );
    assert!(is_running(&case.get(POD, name_of(&worker))));
}

#[test]
#[ignore = "needs the sandbox"]
fn after_growth_has_failed_the_pod_runs_at_the_old_size() {
    let case = Case::new("damaged");
    serve(&case, "Never");
    case.apply(case.claim("data", "32Mi"));
    let node = case.run("writer", &["data"]);
    let checksum = case.write("writer", "data");
    case.sh("writer", "echo lost >/data/unlinked");
    case.remove(POD, "writer");
    let image = directory_of(&case.bound("data"));
    until("the image to detach", || loop_devices(&node, &image), Vec::is_empty);
    // The kernel mounts this, and e2fsck will not mend it unasked.
    on(&node, &format!("debugfs -w -R 'unlink data/unlinked' {image}"));

    case.request("data", "128Mi");

    assert_says(&case.state("data", "resizing", "GrowthFailed"), &["e2fsck"]);
    assert!(!is(&case.get(CLAIM, "data"), "Resizing"));
    case.run("app", &["data"]);
    assert!(case.df_mib("app", "data") < 32);
    assert_eq!(case.checksum("app", "data"), checksum);
}
