//! Growth that restarts nothing.

use std::time::{Duration, Instant};

use crate::backends::fill;
use crate::harness::*;

fn assert_resize_is_over(claim: &Value) {
    assert_eq!(items(&claim["status"]["conditions"]), [Value::Null; 0]);
    assert!(claim["status"]["allocatedResourceStatuses"].is_null());
}

#[test]
#[ignore = "needs the sandbox"]
fn xfs_grows_under_its_pod_within_a_second() {
    let case = Case::exclusive("online");
    case.serve(json!({"backend": "Image"}));
    case.apply(case.claim("data", "300Mi"));
    case.run("app", &["data"]);
    let (before, checksum) = (case.get(POD, "app"), case.write("app", "data"));
    let size = case.df_mib("app", "data");

    let start = Instant::now();
    case.request("data", "400Mi");
    let claim = case.has_capacity("data", "400Mi");

    assert!(start.elapsed() < Duration::from_secs(1), "took {:?}", start.elapsed());
    assert_resize_is_over(&claim);
    assert_eq!(case.bound("data")["spec"]["capacity"]["storage"], "400Mi");
    assert_eq!(case.df_mib("app", "data"), size + 100);
    // The agent has written to it last, and that has not brought its field managers back.
    let pool_volume = POOL_VOLUME.all().get(name_of(&case.bound("data")));
    assert_eq!(pool_volume["status"]["size"], "400Mi");
    assert_eq!(pool_volume["metadata"]["managedFields"], Value::Null);
    assert_eq!(
        case.get(POD, "app")["status"]["containerStatuses"],
        before["status"]["containerStatuses"]
    );
    assert_eq!(case.checksum("app", "data"), checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn every_type_and_filesystem_grows_with_no_pod() {
    let case = Case::new("podless");
    case.serve(json!({}));
    for fs in ["xfs", "ext4"] {
        let pool = format!("podless-{fs}");
        case.apply(object(POOL, &pool).spec(json!({"backend": "Image", "fsType": fs})));
        case.config(fs, json!({"pool": pool, "paths": [{"path": case.path, "reserved": "0"}]}));
        case.apply(placed(claim(fs, &pool, "300Mi"), "node3"));
    }
    for kind in ["csi", "local", "hostpath"] {
        case.apply(placed(case.claim(kind, "300Mi").annotated("volumeType", kind), "node3"));
    }
    let claims = ["xfs", "ext4", "csi", "local", "hostpath"];
    claims.iter().for_each(|claim| drop(case.bound(claim)));
    case.run("writer", &claims);
    let checksums = claims.map(|claim| case.write("writer", claim));
    case.remove(POD, "writer");

    claims.iter().for_each(|claim| case.request(claim, "500Mi"));

    claims.iter().for_each(|claim| assert_resize_is_over(&case.has_capacity(claim, "500Mi")));
    case.run("reader", &claims);
    assert_eq!(claims.map(|claim| case.checksum("reader", claim)), checksums);
    assert!(case.df_mib("reader", "xfs") > 400 && case.df_mib("reader", "ext4") > 400);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_request_beyond_the_disk_is_infeasible_reserves_nothing_and_can_be_lowered() {
    let case = Case::new("infeasible");
    case.serve_path(json!({}), json!({"capacity": "100Mi"}));
    case.place("data", "10Mi", "node1");
    case.run("app", &["data"]);

    case.request("data", "10Ti");

    assert_says(&case.state("data", "resizing", "Infeasible"), &["10Ti", "90Mi free"]);
    let claim = case.wait(CLAIM, "data", |claim| is(claim, "ControllerResizeError"));
    assert!(!is(&claim, "Resizing"));
    assert_eq!(
        claim["status"]["allocatedResourceStatuses"]["storage"],
        "ControllerResizeInfeasible"
    );
    case.place("other", "80Mi", "node1");

    case.request("data", "20Mi");
    assert_resize_is_over(&case.has_capacity("data", "20Mi"));
    case.state("data", "healthy", "InUse");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_full_volume_grows_under_a_pod_that_crashes_on_it() {
    let case = Case::new("full");
    case.serve(json!({"backend": "Image"}));
    case.apply(case.claim("data", "300Mi"));
    case.run("filler", &["data"]);
    let checksum = case.write("filler", "data");
    fill(&case, "filler", "data", 400).unwrap_err();
    let script = "dd if=/dev/zero of=/data/log bs=1M count=8 conv=fsync && exec sleep 86400";
    let needy = pod("app", &["data"]).spec(container(json!({"command": ["sh", "-c", script]})));
    case.apply(needy.spec(json!({"terminationGracePeriodSeconds": 1})));
    case.wait(POD, "app", |pod| {
        pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0)
    });

    case.request("data", "400Mi");

    case.has_capacity("data", "400Mi");
    eventually("the pod to write its log", || {
        case.try_sh("filler", "stat -c %s /data/log").is_ok_and(|size| size == "8388608")
    });
    assert_eq!(case.checksum("filler", "data"), checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_stateful_set_grows_from_its_annotation_and_bad_values_are_named() {
    let case = Case::new("from-git");
    case.serve(json!({}));
    let set = |replicas| stateful_set(replicas, &pod("db", &[]), &case.claim("data", "10Mi"));
    case.apply(set(2));
    case.replicas("db", 2);

    case.apply(set(2).annotated("localpool.dev/size.data", "20Mi"));
    case.has_capacity("data-db-0", "20Mi");
    case.has_capacity("data-db-1", "20Mi");
    let applied = case.apply(set(3).annotated("localpool.dev/size.data", "20Mi"));
    case.has_capacity("data-db-2", "20Mi");
    let template = &applied["spec"]["volumeClaimTemplates"][0]["spec"];
    assert_eq!(template["resources"]["requests"]["storage"], "10Mi");

    let rows = [
        ("data", "lots", "lots"),
        ("data", "5Mi", "cannot shrink"),
        ("data", "15Mi", "keeps its size"),
        ("logs", "1Gi", "names no volumeClaimTemplate"),
    ];
    for (template, size, words) in rows {
        case.apply(set(3).annotated(&format!("localpool.dev/size.{template}"), size));
        assert!(case.event("db", words).starts_with("Warning InvalidAnnotation"));
    }
    case.has_capacity("data-db-0", "20Mi");
}
