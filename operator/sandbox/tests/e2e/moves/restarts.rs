//! Moves whose agents, controller or nodes go away in the middle.

use super::journal::*;
use crate::harness::*;

fn copied(case: &Case) -> u64 {
    let copied = text(&case.get(VOLUME_MOVE, "db")["status"]["copied"]).parse();
    copied.map_or(0, |bytes: localpool_api::Bytes| bytes.0)
}

#[test]
#[ignore = "needs the sandbox"]
fn a_move_goes_on_after_restarts_and_its_source_never_serves_again() {
    let case = Case::exclusive("move-restarts");
    case.serve(json!({"volumeType": "local"}));
    let checksum = start(&case, "db", case.claim("data", "100Mi"));
    let old = case.bound("data-db-0");
    case.sh(
        "db-0",
        "for n in $(seq 60); do dd if=/dev/urandom of=/data/part$n bs=1M count=1; done",
    );
    let parts = || case.sh("db-0", "cat /data/part* | sha256sum");
    let before = parts();
    hold(&case, "db");
    case.start_move("db", json!({"claims": ["data-db-0"], "node": "node2", "bandwidth": "2Mi"}));
    until("a part to be copied", || copied(&case), |bytes| *bytes > 4 << 20);

    // Each gets a new key, and what has been copied stays.
    let search = format!("{} -name 'part*' -size 1024k -printf '%i\\n'", case.path);
    let kept = find_files("node2", &search);
    restart_agent("node2");
    restart_agent("node1");
    case.all(VOLUME_MOVE).patch("db", json!({"spec": {"bandwidth": null}}));
    await_eviction(&case, "db");
    let now = find_files("node2", &search);
    assert!(!kept.is_empty() && kept.iter().all(|inode| now.contains(inode)), "{kept:?} {now:?}");
    scale_controller(0);
    let_go(&case, "db");
    case.wait(POD, "db-0", |pod| pod["spec"]["nodeName"] == "node2");
    assert_eq!(case.get(POD, "db-0")["status"]["phase"], "Pending");
    scale_controller(1);
    case.move_is("db", "Done", "Moved");
    assert_whole(&case, "db", "node2", &checksum, 1);
    assert_eq!(parts(), before);

    let new = case.bound("data-db-0");

    // The PV as it was before the move, as an etcd restore would bring it back.
    case.remove(STATEFUL_SET, "db");
    case.gone(POD, "db-0");
    scale_controller(0);
    PV.all().delete(name_of(&old));
    PV.all().patch(name_of(&old), json!({"metadata": {"finalizers": null}}));
    case.gone(PV, name_of(&old));
    let of_server = json!({"uid": null, "resourceVersion": null, "managedFields": null});
    PV.all().apply(&old.clone().with(json!({"metadata": of_server, "status": null})));
    case.all(CLAIM).patch("data-db-0", json!({"metadata": {"labels": {"touched": "yes"}}}));
    scale_controller(1);
    assert_says(&case.state("data-db-0", "lost", "Superseded"), &["node2"]);
    assert!(!exists("node1", &directory_of(&old)));

    case.listed("node2", annotation(&new, names::COPY), "Orphan");
    case.kubectl("localpool restore --yes");
    case.apply(journal("db", &case.claim("data", "100Mi")));
    assert_whole(&case, "db", "node2", &checksum, 2);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_block_volume_arrives_whole_though_its_node_loses_power_under_its_pod() {
    let case = Case::exclusive("move-block-power");
    case.serve(json!({"backend": "Image"}));
    case.apply(placed(case.claim("raw", "32Mi").spec(json!({"volumeMode": "Block"})), "node2"));
    case.bound("raw");
    let raw = json!({"name": "raw", "persistentVolumeClaim": {"claimName": "raw"}});
    let device = container(json!({"volumeDevices": [{"name": "raw", "devicePath": "/raw"}]}));
    case.apply(pod("app", &[]).spec(device).spec(json!({"volumes": [raw]})));
    case.running("app");
    let write = |mib| format!("dd if=/dev/urandom of=/raw bs=1M count={mib} conv=fsync");
    let read = || case.try_sh("app", "sha256sum </raw");
    case.sh("app", &write(30));
    let before = read();
    let slow =
        json!({"claims": ["raw"], "node": "node3", "restartPods": "Any", "bandwidth": "500Ki"});
    case.start_move("db", slow);
    until("a part to be copied", || copied(&case), |bytes| *bytes > 1 << 20);

    SANDBOX.stop_node("node2").unwrap();
    SANDBOX.start_node("node2").unwrap();

    assert_eq!(until("the pod to run again", read, Result::is_ok), before);
    // Over what the target has already.
    case.sh("app", &write(1));
    let after = read();
    case.all(VOLUME_MOVE).patch("db", json!({"spec": {"bandwidth": null}}));
    case.move_is("db", "Done", "Moved");
    assert_eq!(case.running("app"), "node3");
    assert_eq!(read(), after);
}
