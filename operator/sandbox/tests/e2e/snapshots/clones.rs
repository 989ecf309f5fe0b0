//! A claim whose data source is another claim.

use super::counter;
use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn a_busy_volume_of_each_type_is_cloned_to_another_node_and_outlives_its_source() {
    let case = Case::new("clone-types");
    case.serve(json!({}));
    for (kind, node) in [("csi", "node1"), ("local", "node2"), ("hostPath", "node3")] {
        case.apply(placed(case.claim("data", "32Mi"), "node1").annotated("volumeType", kind));
        counter::start(&case, counter::writer(4));
        let (counted, name) = (counter::count(&case), kind.to_lowercase());
        case.apply(
            placed(cloned_from("data", case.claim(&name, "64Mi")), node)
                .annotated("volumeType", kind),
        );
        let pv = case.bound(&name);
        assert_eq!((node_of(&pv), text(&pv["spec"]["capacity"]["storage"])), (node, "64Mi"));

        counter::await_progress(&case);
        case.remove(POD, "writer");
        case.remove(CLAIM, "data");
        counter::assert_one_instant(&case, &name, counted);
        case.remove(CLAIM, &name);
        case.gone(PV, name_of(&pv));
        assert_eq!(find_files(node, &format!("{} -name '*{}*'", case.path, name_of(&pv))), [""; 0]);
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn a_claim_that_cannot_be_cloned_says_why_and_is_never_bound_empty() {
    let case = Case::new("clone-refusals");
    case.serve(json!({"backend": "Image", "fsType": "ext4"}));
    let (_, checksum) = case.with_data("data", "32Mi");
    let clone = |name: &str, source: &str, size: &str| {
        placed(cloned_from(source, case.claim(name, size)), "node2")
    };
    case.apply(clone("small", "data", "20Mi"));
    case.apply(clone("raw", "data", "32Mi").spec(json!({"volumeMode": "Block"})));
    case.apply(clone("early", "later", "32Mi"));
    assert_says(&case.state("small", "pending", "UnsupportedClaim"), &["20Mi", "32Mi"]);
    assert_says(&case.state("raw", "pending", "UnsupportedClaim"), &["volumeMode: Filesystem"]);
    assert_says(
        &case.state("early", "pending", "SourceUnavailable"),
        &["clone-refusals/later", "does not exist"],
    );

    case.apply(clone("later", "data", "32Mi"));
    case.bound("early");
    case.assert_data("early", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_clone_rises_to_the_size_of_its_source_within_quota() {
    let case = Case::new("clone-rise");
    case.serve(json!({}));
    let images = "clone-rise-images";
    case.apply(object(POOL, images).spec(json!({"backend": "Image", "fsType": "ext4"})));
    case.config("images", json!({"pool": images, "paths": [{"path": case.path, "reserved": "0"}]}));
    // The smallest image is larger than this request.
    case.apply(claim("data", images, "2Mi"));
    let (_, checksum) = case.with_data("data", "2Mi");
    let quota = |limit: &str| {
        case.apply(object(QUOTA, "storage").spec(json!({"hard": {"requests.storage": limit}})));
        case.wait(QUOTA, "storage", |it| it["status"]["hard"]["requests.storage"] == limit);
    };
    quota("10Mi");
    case.apply(placed(cloned_from("data", case.claim("clone", "2Mi")), "node1"));
    assert_says(&case.state("clone", "pending", "WriteRefused"), &["16Mi", "quota"]);
    assert_says(&case.kubectl("localpool why pvc/clone"), &["16Mi", "quota"]);

    quota("20Mi");
    case.has_capacity("clone", "16Mi");
    case.assert_data("clone", &checksum);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_source_is_kept_while_it_is_read_and_a_deleted_clone_leaves_nothing() {
    let case = Case::exclusive("clone-deleted");
    case.serve(json!({}));
    case.place("data", "32Mi", "node1");
    let (source, checksum) = case.with_data("data", "32Mi");
    // With the source's agent stopped, the copies stay under way for as long as the test needs.
    let agent = pid_of("agent", "node1").unwrap();
    on("node1", &format!("kill -STOP {agent}"));
    for name in ["kept", "deleted"] {
        case.apply(placed(cloned_from("data", case.claim(name, "32Mi")), "node2"));
    }
    let parts = || find_files("node2", &format!("{} -name '*.part'", case.path));
    until("both copies", parts, |parts| parts.len() == 2);
    case.wait(CLAIM, "data", |it| {
        it["metadata"]["finalizers"].to_string().contains(names::CLONE_FINALIZER)
    });
    case.all(CLAIM).delete("data");
    case.remove(CLAIM, "deleted");
    until("one copy to go", parts, |parts| parts.len() == 1);
    assert_eq!(case.get(CLAIM, "kept")["status"]["phase"], "Pending");
    assert!(!case.get(CLAIM, "data").is_null());

    on("node1", &format!("kill -CONT {agent}"));
    case.gone(PV, name_of(&source));
    case.assert_data("kept", &checksum);
    assert_eq!(
        find_files("node2", &format!("{} -name 'pvc-*'", case.path)).len(),
        2,
        "one record, and its data"
    );
}

#[test]
#[ignore = "needs the sandbox"]
fn a_busy_block_volume_is_copied_with_reflinks_and_without() {
    let case = Case::new("clone-block");
    let snapshots = Snapshots::of(&case);
    let disk = case.disk("node2", "xfs", "xfs", "600M");
    case.pool(json!({"backend": "Image", "snapshots": {"maxPause": "30s"}}));
    case.config(
        "xfs",
        json!({"nodeName": "node2", "paths": [{"path": disk.path, "reserved": "0"}]}),
    );
    case.config(
        "ext4",
        json!({"nodeName": "node3", "paths": [{"path": case.path, "reserved": "0"}]}),
    );
    case.served_by("2/2");
    let block = |name: &str, node: &str| {
        placed(case.claim(name, "32Mi"), node).spec(json!({"volumeMode": "Block"}))
    };
    let with_device = |name: &str, script: &str| {
        let device = json!({"command": ["sh", "-c", script], "volumeMounts": null, "volumeDevices": [{"name": name, "devicePath": "/dev/data"}]});
        case.apply(pod(name, &[name]).spec(container(device)));
        case.running(name);
    };
    // Writes each number at the start of the device, and then at its end.
    let count = "trap exit TERM; while :; do n=$((n + 1)); for at in 0 31; do echo $n | dd of=/dev/data bs=1M seek=$at 2>/dev/null; done; usleep 10000; done";
    let number = |pod: &str, at: u32| {
        let read = format!(
            "dd if=/dev/data bs=4k skip={} count=1 2>/dev/null | head -1 | tr -d '\\0'",
            at * 256
        );
        case.sh(pod, &read).parse::<u64>().unwrap_or(0)
    };
    for (node, other) in [("node2", "node3"), ("node3", "node2")] {
        case.apply(block(node, node));
        with_device(node, count);
        let counted = until("a first number", || number(node, 31), |it| *it > 0);
        let (clone, restored) = (format!("clone-{node}"), format!("restored-{node}"));
        case.apply(cloned_from(node, block(&clone, other)));
        snapshots.take(node, node);
        case.apply(restored_from(node, block(&restored, other)));
        for copy in [&clone, &restored] {
            with_device(copy, "trap exit TERM; sleep 86400 & wait");
            let (first, last) = (number(copy, 0), number(copy, 31));
            assert!(
                last >= counted && (last..=last + 1).contains(&first),
                "{copy}: {first}, {last}, {counted}"
            );
        }
    }
    for copy in snapshots.copies() {
        let held: localpool_api::Bytes = text(&copy["spec"]["volume"]["size"]).parse().unwrap();
        assert!(
            held < localpool_api::Bytes::mib(16),
            "a snapshot holds only what was written: {held}"
        );
    }
}
