//! What the answer to a dry run means.

use k8s_openapi::api::core::v1::ResourceQuota;
use localpool_plan::{
    model::Kind,
    rules::admission::{dry_run::judge, refusal::Refusal},
};
use serde_json::{Value, json};

use crate::objects;

fn over_quota(requested: &str, used: &str, limited: &str) -> String {
    format!(
        "things \"a\" is forbidden: exceeded quota: q, requested: {requested}, used: {used}, limited: {limited}"
    )
}

fn quota(resource: &str, used: &str, hard: &str) -> ResourceQuota {
    let status = json!({"hard": {resource: hard}, "used": {resource: used}});
    serde_json::from_value(json!({"metadata": {"name": "other"}, "status": status})).unwrap()
}

fn pod(resources: Value) -> Value {
    let mut pod = objects::pod("a", &[]);
    pod["spec"]["containers"] = json!([{"name": "main", "resources": resources}]);
    pod
}

#[test]
fn only_the_name_being_taken_is_a_pass() {
    let claim = objects::claim("a", 2);
    assert_eq!(judge(Kind::Claim, &claim, "AlreadyExists", "\"a\" already exists", &[]), Ok(()));
    for (reason, message) in [
        ("Forbidden", "\"a\" is forbidden: maximum storage usage per PersistentVolumeClaim is 1Gi"),
        ("Forbidden", "\"a\" is forbidden: status unknown for quota: q"),
        ("Forbidden", "\"a\" is forbidden: exceeded quota: in words of a later version"),
        ("Conflict", "admission webhook \"w\" denied the request: a backup already exists"),
        ("InternalError", "failed calling webhook \"w\""),
    ] {
        let verdict = judge(Kind::Claim, &claim, reason, message, &[]);
        assert_eq!(verdict, Err(Refusal::Other(message.into())));
    }
}

#[test]
fn a_quota_counts_only_if_it_would_be_exceeded_without_the_old_object() {
    let claim = objects::claim("a", 2);
    let sized = pod(json!({"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi"}}));
    let of_class = "fast.storageclass.storage.k8s.io/requests.storage";
    let table = [
        (Kind::Claim, &claim, "requests.storage", ["2Gi", "3Gi", "3Gi"], true),
        (Kind::Claim, &claim, "requests.storage", ["2Gi", "3Gi", "3071Mi"], false),
        (Kind::Claim, &claim, of_class, ["2Gi", "2Gi", "3Gi"], true),
        (Kind::Claim, &claim, "persistentvolumeclaims", ["1", "1", "1"], true),
        (Kind::Claim, &claim, "count/persistentvolumeclaims", ["1", "1", "0"], false),
        (Kind::Pod, &sized, "pods", ["1", "4", "4"], true),
        (Kind::Pod, &sized, "cpu", ["500m", "1", "1"], true),
        (Kind::Pod, &sized, "requests.cpu", ["500m", "1200m", "1100m"], false),
        (Kind::Pod, &sized, "limits.memory", ["1Gi", "2Gi", "2Gi"], true),
        // A LimitRange's default makes the copy take what the old pod does not.
        (Kind::Pod, &sized, "limits.cpu", ["500m", "800m", "1"], false),
    ];
    for (kind, copy, resource, amounts, passes) in table {
        let [requested, used, limited] = amounts.map(|amount| format!("{resource}={amount}"));
        let message = over_quota(&requested, &used, &limited);
        assert_eq!(judge(kind, copy, "Forbidden", &message, &[]).is_ok(), passes, "{message}");
    }
}

#[test]
fn every_resource_and_every_quota_is_judged() {
    let claim = objects::claim("a", 2);
    let both = |count: u8, storage: &str| {
        format!("persistentvolumeclaims={count},requests.storage={storage}")
    };
    let verdict = |limited: String, other: ResourceQuota| {
        let message = over_quota(&both(1, "2Gi"), &both(3, "4Gi"), &limited);
        judge(Kind::Claim, &claim, "Forbidden", &message, &[other]).map_err(|it| it.to_string())
    };

    assert_eq!(verdict(both(3, "4Gi"), quota("pods", "9", "1")), Ok(()));
    let second_resource = verdict(both(3, "3Gi"), quota("pods", "0", "1")).unwrap_err();
    assert!(second_resource.starts_with("ResourceQuota q allows 3Gi of requests.storage"));
    let unnamed = verdict(both(3, "4Gi"), quota("requests.storage", "4Gi", "1Gi")).unwrap_err();
    assert!(unnamed.starts_with("ResourceQuota other allows 1Gi"));
}
