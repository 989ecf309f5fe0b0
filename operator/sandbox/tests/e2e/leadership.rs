//! Which controller acts.

use k8s_openapi::jiff::Timestamp;

use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_silent_leaders_lease_is_taken_early_only_if_its_pod_is_gone() {
    let _case = Case::exclusive("takeover");
    let leases = LEASE.within(SYSTEM);
    let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
    // An agent stands for a controller that exists and is cut off.
    for (holder, is_early) in [("gone", true), (name_of(&agent_on("node1")), false)] {
        scale_controller(0);
        let lease = leases.patch(names::LEASE, json!({"spec": {"holderIdentity": holder}}));

        scale_controller(1);

        let heir = pods_of("controller").remove(0);
        until("the takeover", leader, |name| name == name_of(&heir));
        let started =
            time(&heir["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]);
        let waited = time(&leases.get(names::LEASE)["spec"]["acquireTime"]).duration_since(started);
        let duration = lease["spec"]["leaseDurationSeconds"].as_i64().unwrap();
        assert_eq!(waited.as_secs() < duration, is_early, "waited {waited:?} for {holder}");
    }
}
