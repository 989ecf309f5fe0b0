//! What is said about a node whose agent cannot start, or has yet to report.

use k8s_openapi::api::core::v1::Pod;
use localpool_api::{ClaimState, Reason, names};
use localpool_plan::{
    model::{Install, Kind, World},
    rules::agent_health,
};
use serde_json::{Value, json};

use crate::model::{Api, Cluster};

fn agent_pod(container: &Value) -> Value {
    let mut status =
        json!({"name": "agent", "ready": false, "restartCount": 1, "image": "", "imageID": ""});
    json_patch::merge(&mut status, container);
    let labels =
        json!({"app.kubernetes.io/name": "localpool", "app.kubernetes.io/component": "agent"});
    let env = json!([{"name": "KUBELET_DIR", "value": "/var/lib/k0s/kubelet"}]);
    json!({
        "metadata": {"namespace": "system", "name": "agent", "labels": labels},
        "spec": {"nodeName": "node1", "containers": [{"name": "agent", "env": env}]},
        "status": {"containerStatuses": [status]},
    })
}

#[test]
fn the_status_of_an_agents_pod_leads_to_the_setting_that_is_wrong() {
    let unshared = r#"path "/" is mounted on "/" but it is not a shared mount"#;
    let exited = |code: u8| json!({"terminated": {"exitCode": code}});
    let (backs_off, runs) =
        (json!({"waiting": {"reason": "CrashLoopBackOff"}}), json!({"running": {}}));
    let wrong = exited(names::EXIT_WRONG_KUBELET_DIR);
    let (share, set) = (
        "mount --make-rshared /",
        "KUBELET_DIR in the DaemonSet localpool-agent, which is kubeletDir",
    );
    // The container's status, whether it is sure that it cannot start, and what is said.
    let table = [
        (json!({"state": {"waiting": {"message": unshared}}}), true, share),
        (json!({"state": {"terminated": {"exitCode": 128, "message": unshared}}}), true, share),
        (json!({"state": exited(names::EXIT_UNSHARED_KUBELET_DIR)}), true, share),
        (json!({"state": wrong}), true, "does not use /var/lib/k0s/kubelet"),
        (json!({"state": backs_off, "lastState": wrong}), true, set),
        (json!({"state": runs, "lastState": wrong}), true, set),
        (json!({"state": runs}), false, "if that lasts, set KUBELET_DIR"),
        (json!({"state": backs_off, "lastState": exited(1)}), false, "agent that is not Ready"),
    ];
    for (container, is_sure, words) in table {
        let world = &mut World::new(Install {
            namespace: "system".into(),
            image: String::new(),
            scheduler_ignores_capacity: false,
        });
        world.put(serde_json::from_value::<Pod>(agent_pod(&container)).unwrap());
        assert_eq!(agent_health::cannot_start(world, &"node1".into()), is_sure, "{container}");
        let message = agent_health::check(world, &"node1".into()).unwrap_err().message;
        assert!(message.contains(words), "{container}: {message}");
    }
}

#[test]
fn a_claim_that_waits_for_an_agents_first_report_follows_what_becomes_of_the_node() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.cordon("node2");
    cluster.settle();
    cluster.power_off_unnoticed(&"node1".into());
    cluster.api.remove(Kind::PoolNode, "node1");
    cluster.deploy("a", &[1]);
    let mark = |api: &Api| api.claim("a0").unwrap().mark();
    let waits = Some((ClaimState::Pending, Reason::WaitingForAgents));
    assert!(cluster.reaches(|api| mark(api) == waits));

    cluster.power_off(&"node1".into());
    cluster.wait(120);
    assert_eq!(mark(&cluster.api), Some((ClaimState::Pending, Reason::WaitingForScheduler)));
}
