//! A workload that shows whether a move has lost a write.

use crate::harness::*;

/// Appends the next number to a journal ten times a second. Its last act is to append one more and
/// leave a note, which only a last round that follows the pod's end can copy. While the file `hold`
/// exists, it does not stop.
const SCRIPT: &str = r#"
cd /data; touch journal; count=$(wc -l <journal)
append() { count=$((count + 1)); echo $count >>journal; }
trap 'while [ -e hold ]; do sleep 0.1; done; append; echo $count >>stops; exit' TERM
while true; do append; sleep 0.1; done"#;

/// A pod that keeps that journal in `/data`.
pub fn journal_pod(name: &str, claims: &[&str]) -> Value {
    let command = container(json!({"command": ["sh", "-c", SCRIPT]}));
    pod(name, claims).spec(command).spec(json!({"terminationGracePeriodSeconds": 120}))
}

/// A StatefulSet of one such pod, `<name>-0`, with the claim `data-<name>-0`.
pub fn journal(name: &str, claim: &Value) -> Value {
    stateful_set(1, &journal_pod(name, &[]), claim)
}

/// Starts the workload with its volume on node1. Returns the checksum of a file that it has written.
#[track_caller]
pub fn start(case: &Case, name: &str, claim: Value) -> String {
    let own = claim.clone().with(json!({"metadata": {"name": format!("data-{name}-0")}}));
    case.apply(placed(own, "node1"));
    case.bound(&format!("data-{name}-0"));
    case.apply(journal(name, &claim));
    assert_eq!(case.running(&format!("{name}-0")), "node1");
    case.write(&format!("{name}-0"), "data")
}

/// Asserts that the pod runs on `node` with all that its `stops` predecessors wrote.
#[track_caller]
pub fn assert_whole(case: &Case, name: &str, node: &str, checksum: &str, stops: usize) {
    let pod = format!("{name}-0");
    assert_eq!(case.running(&pod), node);
    assert_eq!(case.checksum(&pod, "data"), checksum);
    assert_eq!(case.sh(&pod, "awk '$1 != NR' /data/journal"), "", "the journal has a gap");
    assert_eq!(case.sh(&pod, "cat /data/stops 2>/dev/null | wc -l"), stops.to_string());
    case.state(&format!("data-{pod}"), "healthy", "InUse");
}

/// Has the pod outlast its eviction, which keeps a move in Switching.
pub fn hold(case: &Case, name: &str) {
    case.sh(&format!("{name}-0"), "touch /data/hold");
}

pub fn let_go(case: &Case, name: &str) {
    case.sh(&format!("{name}-0"), "rm /data/hold");
}

/// Waits until a move has evicted the pod, and so has replaced its PV.
#[track_caller]
pub fn await_eviction(case: &Case, name: &str) {
    case.wait(POD, &format!("{name}-0"), |pod| !pod["metadata"]["deletionTimestamp"].is_null());
}

/// Waits until nothing is left of a move that did not end on `node`.
#[track_caller]
pub fn assert_no_trace(case: &Case, node: &str) {
    until("the PoolMove to go", || case.pool_moves(), Vec::is_empty);
    let search = format!("{} -name '*localpool-copy*'", case.path);
    until("the target to be erased", || find_files(node, &search), Vec::is_empty);
}
