//! Limits and growth that need the guest's kernel.

use super::machine::*;
use crate::backends::fill;
use crate::harness::*;

/// Takes a claim from a Directory on node1 into a project quota, and back.
fn limit_grow_clone_and_move(storage: Storage, volume_type: &str, refusal: &str) {
    let case = Case::new(storage.name);
    serve_on_node1(&case);
    serve_on_guest(&case, &[storage]);
    let of_type = |claim: Value| claim.annotated("volumeType", volume_type);
    case.apply(stateful_set(1, &pod("db", &[]), &of_type(case.claim("data", "10Mi"))));
    case.running("db-0");
    let checksum = case.write("db-0", "data");

    case.run_move("in", json!({"claims": ["data-db-0"], "pool": storage.pool(&case)}));
    assert_eq!(case.running("db-0"), GUEST);
    assert_eq!(case.checksum("db-0", "data"), checksum);
    assert_eq!(case.df_mib("db-0", "data"), 10);

    assert_says(&fill(&case, "db-0", "data", 15).unwrap_err(), &[refusal]);
    case.state("data-db-0", "degraded", "VolumeFull");
    let before = case.get(POD, "db-0")["status"]["containerStatuses"].clone();
    case.request("data-db-0", "30Mi");
    case.has_capacity("data-db-0", "30Mi");
    fill(&case, "db-0", "data", 15).unwrap();
    case.state("data-db-0", "healthy", "InUse");
    assert_eq!(case.get(POD, "db-0")["status"]["containerStatuses"], before);

    // The clone has a limit of its own, against which the copied files count.
    case.apply(cloned_from("data-db-0", of_type(storage.claim(&case, "clone", "30Mi"))));
    case.run("reader", &["clone"]);
    assert_eq!(case.checksum("reader", "clone"), checksum);
    let write_more = "dd if=/dev/zero of=/clone/more bs=1M count=20 conv=fsync";
    assert_says(&case.try_sh("reader", write_more).unwrap_err(), &[refusal]);
    case.sh("db-0", "dd if=/dev/zero of=/data/more bs=1M count=5 conv=fsync");

    let auto = json!({"threshold": "50%", "step": "100%", "limit": "36Mi"});
    POOL.all().patch(&storage.pool(&case), json!({"spec": {"resize": {"auto": auto}}}));
    case.has_capacity("data-db-0", "36Mi");
    assert_eq!(case.df_mib("db-0", "data"), 36);

    // The guest's emulated CPU can take a minute to encrypt these.
    case.sh("db-0", "rm /data/filler /data/more");
    case.run_move("out", json!({"claims": ["data-db-0"], "pool": case.name}));
    assert_eq!(case.running("db-0"), "node1");
    assert_eq!(case.checksum("db-0", "data"), checksum);
    fill(&case, "db-0", "data", 40).unwrap();
    assert_nothing_is_left(&case);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_quota_volume_on_xfs_is_limited_grown_cloned_and_moved_in_and_out() {
    limit_grow_clone_and_move(QUOTA_XFS, "csi", "No space left");
}

#[test]
#[ignore = "needs the sandbox"]
fn a_quota_volume_on_ext4_is_limited_grown_cloned_and_moved_in_and_out() {
    limit_grow_clone_and_move(QUOTA_EXT4, "local", "quota exceeded");
}

#[test]
#[ignore = "needs the sandbox"]
fn an_ext4_image_grows_under_its_pod() {
    let case = Case::new("ext4-online");
    serve_on_guest(&case, &[IMAGE_EXT4]);
    case.apply(IMAGE_EXT4.claim(&case, "data", "32Mi"));
    // The pool could evict this pod, if it had to.
    case.apply(workload(STATEFUL_SET, 1, &pod("app", &["data"])));
    case.running("app-0");
    let (before, checksum) = (case.get(POD, "app-0"), case.write("app-0", "data"));
    assert!(case.df_mib("app-0", "data") < 32);

    case.request("data", "128Mi");
    case.has_capacity("data", "128Mi");

    fill(&case, "app-0", "data", 64).unwrap();
    assert_eq!(case.checksum("app-0", "data"), checksum);
    let containers = |pod: &Value| pod["status"]["containerStatuses"].clone();
    assert_eq!(containers(&case.get(POD, "app-0")), containers(&before));
}
