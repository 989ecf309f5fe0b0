//! Clones and snapshots of PostgreSQL under load start, and have every commit.

use crate::harness::postgres::Postgres;
use crate::harness::*;

/// How often each database is cloned, and snapshotted.
fn rounds() -> usize {
    std::env::var("LOCALPOOL_COPIES").map_or(1, |count| count.parse().unwrap())
}

fn copy_under_load(name: &str, node: &str, backend: &str, filesystem: &str) {
    let case = Case::new(name);
    let snapshots = Snapshots::of(&case);
    let disk = case.serve_disk(json!({"backend": "Directory"}), node, filesystem, "3G");
    if filesystem == "btrfs" {
        on(node, &format!("btrfs quota enable {0}; btrfs quota rescan -w {0}", disk.path));
    }
    // On a machine that is busy with other tests, a pause can take seconds.
    case.pool(json!({"backend": backend, "snapshots": {"maxPause": "60s"}}));
    case.wait(POOL, &case.name, |it| {
        is(it, "Ready") && it["status"]["observedGeneration"] == it["metadata"]["generation"]
    });
    let server = Postgres::start_on_one_claim(&case, "db", &[node]);
    assert_eq!(annotation(&case.bound(&server.data_claim), names::BACKEND), backend);
    let client = server.put_under_load();

    for round in 0..rounds() {
        for kind in ["clone", "snapshot"] {
            let (name, before) = (format!("{kind}{round}"), client.acknowledged());
            let claim = case.claim(&format!("data-{name}-0"), "300Mi");
            if kind == "clone" {
                case.apply(cloned_from(&server.data_claim, claim));
            } else {
                let content = snapshots.take(&server.data_claim, &name);
                let record = on(
                    node,
                    &format!("cat {}/.localpool/volumes/{}.json", disk.path, handle_of(&content)),
                );
                let record: Value = serde_json::from_str(&record).unwrap();
                assert_eq!(
                    record["snapshot"]["sharesBlocks"],
                    backend != "Image" && filesystem != "ext4"
                );
                case.apply(restored_from(&name, claim));
            }
            let copy = server.apply_another(&name);
            copy.assert_holds(&before);
            copy.remove();
            drop(case.all(SNAPSHOT).try_delete(&name));
            assert!(
                client.acknowledged().transactions > before.transactions,
                "the source stood still"
            );
        }
    }
    server.assert_holds(&client.stop());
    assert_eq!(server.errors(), [""; 0]);
    assert_eq!(client.errors(), [""; 0]);
    assert_eq!(find_files(node, &format!("{} -name '*.instant'", disk.path)), [""; 0]);
}

#[test]
#[ignore = "needs the sandbox"]
fn postgres_in_a_directory_on_ext4() {
    copy_under_load("copies-directory-ext4", "node1", "Directory", "ext4");
}

#[test]
#[ignore = "needs the sandbox"]
fn postgres_in_a_directory_on_xfs() {
    copy_under_load("copies-directory-xfs", "node2", "Directory", "xfs");
}

#[test]
#[ignore = "needs the sandbox"]
fn postgres_in_an_image_on_ext4() {
    copy_under_load("copies-image-ext4", "node1", "Image", "ext4");
}

#[test]
#[ignore = "needs the sandbox"]
fn postgres_in_an_image_on_xfs() {
    copy_under_load("copies-image-xfs", "node2", "Image", "xfs");
}

#[test]
#[ignore = "needs the sandbox"]
fn postgres_in_a_btrfs_subvolume() {
    copy_under_load("copies-btrfs", "node1", "Btrfs", "btrfs");
}

/// The control: the same checks, on files that were copied with no pause.
#[test]
#[ignore = "needs the sandbox"]
fn postgres_that_is_copied_without_a_pause_fails_the_same_checks() {
    let case = Case::new("copies-control");
    case.serve(json!({}));
    let server = Postgres::start_on_one_claim(&case, "db", &["node2"]);
    let client = server.put_under_load();
    let source = directory_of(&case.bound(&server.data_claim));
    let target = directory_of(&case.place("data-copy-0", "300Mi", "node2"));
    let before = client.acknowledged();
    // Slowly, as a larger database would be, so that the WAL has moved on by the time it is read.
    on("node2", &format!("rsync -a --bwlimit=4M {source}/ {target}/ || test $? = 24"));
    client.stop();

    let copy = server.apply_another("copy");
    let has_crashed =
        |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0);
    let pod = case.wait(POD, &copy.pod, |pod| is_running(pod) || has_crashed(pod));
    assert!(has_crashed(&pod) || !copy.defects(&before).is_empty(), "the torn copy has passed");
}
