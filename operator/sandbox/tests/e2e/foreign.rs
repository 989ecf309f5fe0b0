//! Resize deadlocks under other drivers, with a real kubelet to finish them.

use crate::harness::*;

/// A bound claim of 1Gi with a static `local` PV on node2, in a class of another provisioner.
fn foreign_claim(case: &Case, name: &str) {
    let (class_name, path) = (format!("{}-other", case.name), format!("{}/{name}", case.path));
    on("node2", &format!("mkdir -p {path}; chmod 700 {path}"));
    case.apply(class(&class_name, Value::Null).with(json!({"provisioner": "other.example"})));
    let pv = format!("{}-{name}", case.name);
    case.apply(object(PV, &pv).spec(json!({
        "storageClassName": class_name,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [named(&["node2"])]}]}},
    })));
    case.apply(claim(name, &class_name, "1Gi").spec(json!({"volumeName": pv})));
    case.bound(name);
}

/// Does what a driver's resizer does: grows the PV, and leaves the filesystem to kubelet.
fn resize_as_a_driver_would(case: &Case, name: &str) {
    case.request(name, "2Gi");
    let pv = case.bound(name);
    PV.all().patch(name_of(&pv), json!({"spec": {"capacity": {"storage": "2Gi"}}}));
    let conditions =
        ["Resizing", "FileSystemResizePending"].map(|it| json!({"type": it, "status": "True"}));
    let status = json!({
        "conditions": conditions,
        "allocatedResources": {"storage": "2Gi"},
        "allocatedResourceStatuses": {"storage": "NodeResizePending"},
    });
    case.all(CLAIM).patch(&format!("{name}/status"), json!({"status": status}));
}

/// A claim that holds data, waits for kubelet and has no pod. Returns the data's checksum.
pub fn stage_stuck_resize(case: &Case, name: &str) -> String {
    foreign_claim(case, name);
    case.run("writer", &[name]);
    let checksum = case.write("writer", name);
    case.remove(POD, "writer");
    let mounted = format!("grep -c {}-{name} /proc/mounts || true", case.name);
    eventually("kubelet to unmount", || on("node2", &mounted) == "0");
    resize_as_a_driver_would(case, name);
    checksum
}

fn opt_in(case: &Case, kind: Kind, name: &str, wait: &str) {
    case.all(kind).patch(name, json!({}).annotated(names::UNSTICK_RESIZE, wait));
}

fn mount_pods(case: &Case) -> Vec<Value> {
    case.all(POD).select(names::MOUNT_POD_FOR)
}

#[test]
#[ignore = "needs the sandbox"]
fn the_mount_pod_passes_restricted_pod_security_and_taints_and_changes_nothing() {
    let case = Case::exclusive("mount-pod");
    stage_stuck_resize(&case, "data");
    let look = || on("node2", &format!("stat -c '%a %u %g' {0}/data {0}/data/file", case.path));
    let before = look();
    case.kubectl("label namespace mount-pod pod-security.kubernetes.io/enforce=restricted");
    case.kubectl("label pvc data app=db");
    set_node_spec("node2", json!({"taints": [{"key": "databases", "effect": "NoSchedule"}]}));

    opt_in(&case, CLASS, "mount-pod-other", "1s");

    let pod = until("the mount pod", || mount_pods(&case), |pods| pods.len() == 1).remove(0);
    assert!(pod["metadata"]["labels"]["app"].is_null());
    assert!(pod["spec"]["activeDeadlineSeconds"].is_u64());
    case.has_capacity("data", "2Gi");
    case.state("data", "dangling", "Idle");
    until("the mount pod to go", || mount_pods(&case), Vec::is_empty);
    assert_eq!(look(), before);
}

#[test]
#[ignore = "needs the sandbox"]
fn the_mount_pod_makes_way_for_any_other_pod() {
    let case = Case::exclusive("makes-way");
    stage_stuck_resize(&case, "data");
    set_node_spec("node2", json!({"unschedulable": true}));
    SANDBOX.stop_node("node2").unwrap();
    opt_in(&case, CLAIM, "data", "1s");
    until("the mount pod", || mount_pods(&case), |pods| pods.len() == 1);
    case.state("data", "dangling", "ResizeNeedsPod");

    case.apply(pod("owner", &["data"]));

    until(
        "the mount pod to leave",
        || mount_pods(&case),
        |pods| pods.iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_string()),
    );
    case.state("data", "fs-resize-pending", "WaitingForKubelet");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_that_has_not_opted_in_is_left_alone_and_a_bad_value_is_named() {
    let case = Case::new("opt-in");
    stage_stuck_resize(&case, "data");

    opt_in(&case, CLAIM, "data", "yes please");

    assert_says(&case.event("data", "Warning InvalidAnnotation"), &["yes please", "duration"]);
    assert!(case.get(CLAIM, "data")["metadata"]["labels"][names::STATE].is_null());
    assert_eq!(mount_pods(&case), Vec::<Value>::new());
}

#[test]
#[ignore = "needs the sandbox"]
fn an_owned_pod_is_evicted_only_after_the_wait() {
    let case = Case::new("evict");
    foreign_claim(&case, "data");
    opt_in(&case, CLAIM, "data", "true");
    case.apply(workload(DEPLOYMENT, 1, &pod("app", &["data"])));
    let first = case.replicas("app", 1).remove(0);
    let checksum = case.write(name_of(&first), "data");
    // With the PV's capacity unchanged, kubelet sees nothing to finish under the running pod.
    case.request("data", "2Gi");
    let pending = json!([{"type": "FileSystemResizePending", "status": "True"}]);
    case.all(CLAIM).patch("data/status", json!({"status": {"conditions": pending}}));
    case.state("data", "fs-resize-pending", "WaitingForKubelet");
    throughout(60, "the pod runs", || is_running(&case.get(POD, name_of(&first))));

    opt_in(&case, CLAIM, "data", "1m");

    assert_says(&case.event("data", "PodEvicted"), &[name_of(&first), "2Gi"]);
    case.gone(POD, name_of(&first));
    let second = case.replicas("app", 1).remove(0);
    assert_eq!(case.checksum(name_of(&second), "data"), checksum);
}
