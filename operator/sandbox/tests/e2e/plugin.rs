//! The plugin's reading commands.

use crate::harness::*;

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
}
