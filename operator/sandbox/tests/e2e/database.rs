//! A real database keeps every commit through what localpool does to its volumes.

use localpool_api::Bytes;

use crate::harness::postgres::{Client, Postgres};
use crate::harness::*;

#[test]
#[ignore = "needs the sandbox"]
fn postgres_keeps_every_commit_when_it_moves_to_another_node_and_then_to_images() {
    let case = Case::new("database");
    case.serve(json!({}));
    let images = "database-images";
    case.apply(object(POOL, images).spec(json!({"backend": "Image"})));
    case.config("images", json!({"pool": images, "paths": [{"path": case.path, "reserved": "0"}]}));
    let server = Postgres::start(&case, "db", &["node1", "node2"]);
    let client = server.put_under_load();
    let (first_node, claims) = (server.node(), [&server.data_claim, &server.wal_claim]);

    move_under_load(&case, &server, &client, "away", json!({"claims": [server.data_claim]}));
    let second_node = server.node();
    assert_ne!(second_node, first_node);
    claims.iter().for_each(|claim| assert_eq!(node_of(&case.bound(claim)), second_node));

    move_under_load(&case, &server, &client, "convert", json!({"claims": claims, "pool": images}));
    assert_eq!(server.node(), second_node);
    let filesystems = "awk '$2 == \"/data\" || $2 == \"/wal\" { print $1, $3 }' /proc/mounts";
    let mounts = case.sh(&server.pod, filesystems);
    let is_image = |mount: &&str| mount.starts_with("/dev/loop") && mount.ends_with(" xfs");
    assert_eq!(mounts.lines().filter(is_image).count(), 2, "{mounts}");

    let all = client.stop();
    server.assert_holds(&all);
    println!("{} rows and {} transactions were acknowledged", all.rows.len(), all.transactions);
}

/// Checks the database after the move, and leaves the client working on it.
#[track_caller]
fn move_under_load(case: &Case, server: &Postgres, client: &Client, name: &str, spec: Value) {
    let old_pod = case.get(POD, &server.pod);
    // The limit makes the first round last, so that the files change while they are copied.
    case.start_move(name, spec.with(json!({"bandwidth": "16Mi"})));
    let before = client.acknowledged();
    case.move_is(name, "Done", "Moved");
    let after = client.stop();

    assert!(after.rows.len() > before.rows.len(), "nothing was committed during the move");
    assert!(after.transactions > before.transactions, "pgbench did not run during the move");
    let status = &case.get(VOLUME_MOVE, name)["status"];
    let copied: Bytes = serde_json::from_value(status["copied"].clone()).unwrap();
    assert!(copied > Bytes::mib(32), "pgbench's tables alone are larger: {status}");
    let new_pod = case.wait(POD, &server.pod, is_running);
    assert_ne!(uid_of(&new_pod), uid_of(&old_pod));
    assert_eq!(new_pod["status"]["containerStatuses"][0]["restartCount"], 0);
    server.assert_holds(&after);
    client.connect(server);
}
