//! What `why` says of a pod: the state that `kubectl get pods` shows, in a sentence.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use localpool_plan::model::{Key, World};

use crate::{cluster::Cluster, error::Result};

pub fn describe(cluster: &Cluster, world: &World, key: &Key) -> Result<String> {
    let is_down =
        |node: &str| world.node(&node.into()).is_some_and(|it| it.not_ready_since.is_some());
    let state =
        cluster.get::<Pod>(key)?.map_or("has just been deleted".into(), |pod| state(&pod, is_down));
    Ok(format!("pod {key} {state}"))
}

fn state(pod: &Pod, is_down: impl Fn(&str) -> bool) -> String {
    let status = pod.status.clone().unwrap_or_default();
    let condition = |type_: &str| status.conditions.iter().flatten().find(|it| it.type_ == type_);
    let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) else {
        return match condition("PodScheduled").and_then(|it| it.message.as_ref()) {
            Some(refusal) => format!("has no node; the scheduler says: {refusal}"),
            None => "waits for the scheduler".into(),
        };
    };
    let containers = [&status.init_container_statuses, &status.container_statuses];
    let trouble = containers.into_iter().flatten().flatten().find_map(trouble);
    match (status.phase.as_deref(), status.message.clone().or(trouble)) {
        (Some("Succeeded"), _) => "has finished".into(),
        (Some("Failed"), why) => {
            format!("has failed on {node}: {}", why.unwrap_or("kubelet gives no reason".into()))
        }
        (phase, _) if phase == Some("Unknown") || is_down(node) => {
            format!("is in an unknown state, since its node {node} does not report")
        }
        _ if pod.metadata.deletion_timestamp.is_some() => format!("is being deleted on {node}"),
        (_, Some(why)) => format!("is on {node} and is not running: {why}"),
        (Some("Running"), None) if condition("Ready").is_some_and(|it| it.status == "True") => {
            format!("has started on {node}")
        }
        (Some("Running"), None) => format!("is on {node} and is not Ready"),
        _ => format!("is on {node} and has not started"),
    }
}

/// What is wrong with a container, unless it runs, has done its work, or is only being created.
fn trouble(container: &ContainerStatus) -> Option<String> {
    let (name, state) = (&container.name, container.state.as_ref()?);
    if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
        let reason = end.reason.as_deref().unwrap_or("Error");
        return Some(format!("container {name} has ended with code {} ({reason})", end.exit_code));
    }
    let reason = state.waiting.as_ref()?.reason.as_deref()?;
    (!matches!(reason, "ContainerCreating" | "PodInitializing"))
        .then(|| format!("container {name} is in {reason}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_runs_and_is_ready_is_said_to_have_started() {
        let running = |state| json!({"phase": "Running", "containerStatuses": [{"name": "db", "state": state}]});
        let ready =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let cases = [
            (ready.clone(), "up", "has started on up"),
            (ready, "down", "is in an unknown state, since its node down does not report"),
            (
                json!({"phase": "Unknown"}),
                "up",
                "is in an unknown state, since its node up does not report",
            ),
            (json!({"phase": "Pending"}), "up", "is on up and has not started"),
            (json!({"phase": "Succeeded"}), "up", "has finished"),
            (json!({"phase": "Failed", "message": "Evicted"}), "up", "has failed on up: Evicted"),
            (running(json!({"running": {}})), "up", "is on up and is not Ready"),
            (
                running(json!({"waiting": {"reason": "CrashLoopBackOff"}})),
                "up",
                "is on up and is not running: container db is in CrashLoopBackOff",
            ),
            (
                running(json!({"terminated": {"exitCode": 255, "reason": "Unknown"}})),
                "up",
                "is on up and is not running: container db has ended with code 255 (Unknown)",
            ),
        ];
        for (status, node, expected) in cases {
            let pod = json!({"spec": {"nodeName": node, "containers": []}, "status": status});
            assert_eq!(
                state(&serde_json::from_value(pod).unwrap(), |node| node == "down"),
                expected
            );
        }
    }
}
