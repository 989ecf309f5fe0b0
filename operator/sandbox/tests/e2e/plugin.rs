//! The plugin's reading commands.

use crate::{harness::*, mistakes::force_away};

fn as_json(case: &Case, arguments: &str) -> Value {
    serde_json::from_str(&case.kubectl(&format!("localpool {arguments} -o json"))).unwrap()
}

#[test]
#[ignore = "needs the sandbox"]
fn why_gives_the_numbers_node_by_node_and_the_controllers_reason() {
    let case = Case::new("why");
    case.pool(json!({}));
    let path = json!({"path": case.path, "reserved": "0", "capacity": "1Gi"});
    case.config("node1", json!({"nodeName": "node1", "paths": [path]}));
    case.served_by("1/1");
    case.apply(case.claim("big", "50Gi"));
    case.apply(pod("app", &["big", "absent"]));
    let message = case.state("big", "pending", "NoRoom");

    let answer = case.kubectl("localpool why pod/app");

    let parts =
        ["needs 50Gi", "node1 has 1Gi free", "node2 has no path in pool why", "overcommitPercent"];
    assert_says(&answer, &parts);
    assert_says(&answer, &["why/absent does not exist"]);
    assert_eq!(as_json(&case, "why pvc/big")["claims"][0]["message"], message);
    assert_says(
        &case.try_kubectl("localpool why pvc/none").unwrap_err(),
        &["pvc/none in namespace why"],
    );
}

#[test]
#[ignore = "needs the sandbox"]
fn why_knows_of_a_refusal_that_only_the_agent_could_give() {
    let case = Case::new("why-refused");
    case.serve(json!({}));
    let class = case.patterned_class(&case.name, "shared");
    case.apply(placed(claim("first", &class, "4Mi"), "node1"));
    case.bound("first");

    case.apply(placed(claim("second", &class, "4Mi"), "node1"));
    case.state("second", "pending", "ProvisioningFailed");

    // The first tries are a second or two apart.
    throughout(8, "`why` gives the refusal", || {
        let answer = case.kubectl("localpool why pvc/second");
        answer.contains("(ProvisioningFailed)") && answer.contains("  node1 refused the volume")
    });
    case.remove(CLAIM, "first");
    case.state("second", "dangling", "Idle");
    assert_eq!(annotation(&case.get(CLAIM, "second"), "localpool.dev/facts"), "");
}

#[test]
#[ignore = "needs the sandbox"]
fn status_and_volumes_follow_kubectls_habits() {
    let case = Case::new("habits");
    case.serve(json!({}));
    let (pv, _) = case.with_data("data", "8Mi");

    let used = || case.kubectl("localpool volumes");
    let table = until("the agent's measurement", used, |table| table.contains(" 1Mi"));
    assert_says(&table, &["data", "dangling", node_of(&pv), "8Mi"]);
    assert!(!table.contains('\x1b') && !table.contains("NAMESPACE"));
    assert_says(&case.kubectl("localpool volumes -A -o wide"), &["NAMESPACE", &directory_of(&pv)]);
    assert!(!case.kubectl("localpool volumes -n default").contains("dangling"));
    assert_says(&case.kubectl("localpool volumes -o yaml"), &["claim: data"]);
    assert_says(&case.kubectl("localpool status habits"), &["node3", &case.path]);
    assert_says(&as_json(&case, "status habits").to_string(), &[&case.path]);

    let versions = as_json(&case, "version").to_string();
    assert!(versions.matches(localpool_api::VERSION).count() >= 3, "{versions}");
    let elsewhere =
        "file=$KUBECONFIG; KUBECONFIG=/none kubectl localpool version --kubeconfig $file";
    case.try_type(elsewhere).unwrap();
    assert_says(&case.try_kubectl("localpool version --context nope").unwrap_err(), &["nope"]);
    assert_eq!(case.try_type("kubectl localpool status | true"), Ok(String::new()));
    assert_says(&case.kubectl("localpool completion bash"), &["restore"]);
    let tab = |typed| case.kubectl(&format!("__complete localpool {typed}"));
    assert_says(&tab("re"), &["restore\tBring volumes and snapshots back", "release"]);
    assert_says(&tab("volumes -o ''"), &["json", "yaml", "wide"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn why_gives_the_controllers_reason_and_the_way_out_for_every_state() {
    let case = Case::new("every-state");
    let (resize, recovery) = (json!({"restartPods": "Never"}), json!({"stranded": "Report"}));
    let pool =
        json!({"backend": "Image", "fsType": "ext4", "resize": resize, "recovery": recovery});
    case.serve_path(pool, json!({"capacity": "200Mi"}));
    // Each claim is named after its state.
    let table = [
        ("lost", "VolumeGone", "kubectl localpool restore"),
        ("pending", "WaitingForConsumer", "when a pod uses the claim"),
        ("stranded", "NodeAffinity", "node2 cannot reach claim every-state/stranded on node1"),
        ("dangling", "Idle", "normal after a scale-down"),
        ("fs-resize-pending", "RestartNotAllowed", "once pod app is stopped"),
        ("resizing", "Infeasible", "lower the request"),
        ("degraded", "DiskReadOnly", "mount it read-write"),
        ("healthy", "InUse", "volume of 16Mi at node1:"),
        ("moving", "Switching", "VolumeMove every-state/away"),
    ];
    assert_eq!(json!(table.map(|row| row.0)), json!(localpool_api::ClaimState::ALL));
    for (claim, ..) in table.iter().filter(|row| !["pending", "degraded"].contains(&row.0)) {
        case.place(claim, "16Mi", "node1");
    }
    let disk = case.disk("node1", "sick", "ext4", "64M");
    case.config("sick", json!({"nodeName": "node1", "paths": [{"path": disk.path}]}));
    case.apply(class("every-state-sick", json!({"pool": case.name, "nodePath": disk.path})));
    case.apply(placed(claim("degraded", "every-state-sick", "16Mi"), "node1"));
    let sick_volume = name_of(&case.bound("degraded")).to_owned();
    case.wait(POOL_VOLUME, &sick_volume, |volume| volume["spec"]["intent"] == "Keep");
    disk.remount("ro");
    case.apply(case.claim("pending", "16Mi"));
    case.apply(pod("elsewhere", &["stranded"]).spec(only_on(&["node2"])));
    case.run("app", &["fs-resize-pending", "healthy"]);
    // It outlasts its eviction, which keeps the move in Switching.
    case.apply(slow_pod("slow", "moving"));
    case.running("slow");
    case.start_move("away", json!({"claims": ["moving"], "restartPods": "Any"}));
    case.request("fs-resize-pending", "32Mi");
    case.request("resizing", "1Ti");
    force_away(&case, PV, name_of(&case.bound("lost")));

    for (claim, reason, words) in table {
        case.state(claim, claim, reason);
        let answer = case.kubectl(&format!("localpool why pvc {claim}"));
        assert_says(&answer, &[&format!("is {claim} ({reason})"), words]);
    }
    assert_says(&case.kubectl("localpool why pod/app"), &["has started on node1", "is healthy"]);
    disk.remount("rw");
    case.wait(POD, "slow", |pod| !pod["metadata"]["deletionTimestamp"].is_null());
    // The command may end with its container.
    drop(case.try_sh("slow", "touch /moving/stop"));
    case.move_is("away", "Done", "Moved");
}

#[test]
#[ignore = "needs the sandbox"]
fn colour_and_progress_appear_only_on_a_terminal() {
    let case = Case::new("terminal");
    case.serve(json!({}));
    case.apply(placed(case.claim("big", "1Ei"), "node1"));
    case.state("big", "pending", "NoRoom");
    let doctor = |around: &str| {
        let line = format!("unset CLICOLOR CLICOLOR_FORCE NO_COLOR; TERM=xterm {around}");
        case.try_type(&line.replace("{}", "kubectl localpool doctor")).unwrap_err()
    };
    let (red, progress) = ("\x1b[31mUnplaceable", "looking again");

    assert_says(&doctor("script -qec '{}' /dev/null"), &[red, progress]);
    assert!(!doctor("NO_COLOR=1 script -qec '{}' /dev/null").contains(red));
    let piped = doctor("{}");
    assert!(piped.contains("Unplaceable") && !piped.contains('\x1b') && !piped.contains(progress));
}
