//! How long a pause may be, and what follows when that is too short.

use localpool_api::Reason;
use localpool_plan::{agent::Stored, model::Kind, rules::data_source};
use serde_json::{Value, json};

use super::scene::*;
use crate::objects::POOL;

#[test]
fn the_strictest_liveness_probe_of_a_container_with_the_volume_shortens_the_pause() {
    let container = |volume: &str, probe: Value| {
        let mounts = json!([{"name": volume, "mountPath": "/data"}]);
        json!({"name": "c", "volumeMounts": mounts, "livenessProbe": probe})
    };
    let strict = || json!({"periodSeconds": 2, "failureThreshold": 2, "timeoutSeconds": 1});
    let cases = [
        (vec![container("a0", Value::Null)], 60_000, 0),
        // Kubernetes' defaults: three failures, 10 s apart, of 1 s each.
        (vec![container("a0", json!({}))], 20_500, 11),
        (vec![container("a0", strict())], 2500, 3),
        (vec![container("a0", json!({"failureThreshold": 1}))], 500, 11),
        (vec![container("a0", json!({"periodSeconds": 100}))], 60_000, 101),
        (vec![container("a0", json!({})), container("a0", strict())], 2500, 11),
        (vec![container("other", strict())], 60_000, 0),
    ];
    for (containers, milliseconds, rest) in cases {
        let mut cluster = running();
        cluster.api.edit(Kind::Pool, POOL, json!({"spec": {"snapshots": {"maxPause": "1m"}}}));
        cluster.api.edit(Kind::Pod, "a", json!({"spec": {"containers": containers}}));
        let source = cluster.api.volume_of("a0").unwrap();
        let limit = data_source::incoming(&cluster.api.truth, source).instant.unwrap();
        assert_eq!(
            (limit.milliseconds, limit.rest_seconds),
            (milliseconds, rest),
            "{containers:?}"
        );
        assert_eq!(limit.probe_of.as_deref(), (milliseconds < 60_000).then_some("shop/a"));
    }
}

#[test]
fn three_spoiled_tries_fail_a_copy_and_a_longer_limit_has_it_tried_at_once() {
    let mut cluster = running();
    let limit = |limit| json!({"spec": {"snapshots": {"maxPause": limit}}});
    cluster.api.edit(Kind::Pool, POOL, limit("0s"));
    cluster.api.take_snapshot("s", "a0");
    cluster.deploy_copy("x", 1, Kind::Claim, "a0");
    cluster.wait(30);
    assert_eq!(cluster.api.state("x0").1, Reason::PauseFailed);
    assert!(cluster.api.content_for("s").status.error.is_some());
    assert_eq!(cluster.kept().concat(), [Stored::Ready]);

    let writes = cluster.api.writes;
    cluster.wait(300);
    assert_eq!(cluster.api.writes, writes, "the pod is paused again and again");

    cluster.api.edit(Kind::Pool, POOL, limit("5s"));
    cluster.wait(10);
    assert!(cluster.api.runs_on("x").is_some());
    assert_eq!(cluster.api.content_for("s").status.ready_to_use, Some(true));
}
