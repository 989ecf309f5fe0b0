//! An agent's list of strays, read beside PoolVolumes that are newer.

use localpool_api::{Bytes, Reason, Stray, StrayKind, VolumeRecord};
use localpool_plan::{
    agent::{Entry, LISTED_STRAYS},
    model::{Kind, Work},
    reconcile::dispatch,
    rules::{
        invariants::{breach::Breach, check::check},
        offer,
    },
};
use serde_json::json;

use crate::{
    agent::with_data,
    model::Cluster,
    objects::{NAMESPACE, PATH, POOL},
};

#[test]
fn a_listed_copy_is_a_stray_to_every_reader_unless_a_pool_volume_means_it() {
    let table =
        [("node1", "disk-of-node1", 0), ("node1", "another", 1), ("node2", "disk-of-node1", 1)];
    for (node, disk, strays) in table {
        let mut cluster = Cluster::new(0, json!({}));
        cluster.api.place("a0", 2, "node1");
        cluster.settle();
        let volume = cluster.api.volume_of("a0").unwrap();
        let listed = Stray {
            superseded_by: None,
            name: volume.meta.name().into(),
            kind: StrayKind::Orphan,
            expires: None,
            volume: VolumeRecord { disk: disk.into(), ..volume.spec.volume.clone() },
        };

        cluster.api.edit(Kind::PoolNode, node, json!({"status": {"strays": [listed]}}));

        let (world, now) = (&cluster.api.truth, cluster.api.now);
        let orphans = check(world, now).into_iter().filter(|it| it.kind == Breach::Orphan);
        let status = format!("{:?}", dispatch::plan(world, &Work::Pool(POOL.into()), now).reports);
        let counts = [world.strays().count(), orphans.count(), status.matches("1 orphan").count()];
        assert_eq!(counts, [strays; 3], "{disk} on {node}");
        let free = offer::PoolRoom::of(world, POOL).free;
        assert_eq!(free, Bytes((18 - 2 * strays as u64) << 30), "{disk} on {node}");
    }
}

#[test]
fn every_orphan_holds_its_claims_name_though_the_node_lists_only_some() {
    let Cluster { mut api, mut nodes, .. } = with_data();
    let inventory = &mut nodes[0].inventory;
    let entries = &mut inventory.paths.get_mut(PATH).unwrap().entries;
    let found = entries.values().next().unwrap().found.clone();
    let claims: Vec<String> = (0..LISTED_STRAYS + 3).map(|index| format!("db-{index}")).collect();
    for claim in &claims {
        let mut orphan = found.clone();
        orphan.manifest.volume.claim.name.clone_from(claim);
        entries.insert(format!("pvc-of-{claim}").into(), Entry::new(orphan));
    }

    api.edit(Kind::PoolNode, "node1", json!({"status": inventory.report()}));

    assert_eq!(api.truth.strays().count(), LISTED_STRAYS);
    for claim in claims.iter().map(String::as_str).chain(["new"]) {
        api.place(claim, 1, "node2");
        assert_eq!(api.state(claim).1 == Reason::OrphanHoldsName, claim != "new", "{claim}");
    }
}

#[test]
fn data_that_has_lost_its_record_holds_its_claims_name_unless_it_is_a_copy_of_known_data() {
    let name = "pvc-4ef7f9b4-35d7-44a9-afb3-0e5f97402be5";
    let volume = VolumeRecord { path: PATH.into(), ..VolumeRecord::default() };
    let released = Stray {
        name: name.into(),
        kind: StrayKind::Released,
        expires: None,
        volume,
        superseded_by: None,
    };
    let table = [("db", vec![], true), ("db", vec![released], false), ("other", vec![], false)];
    for (claim, strays, waits) in table {
        let Cluster { mut api, .. } = Cluster::new(0, json!({}));
        let paths = json!([{"path": PATH, "unrecorded": [format!("{name}_{NAMESPACE}_db")]}]);
        api.edit(Kind::PoolNode, "node1", json!({"status": {"paths": paths, "strays": strays}}));

        api.place(claim, 1, "node2");

        assert_eq!(api.state(claim).1 == Reason::OrphanHoldsName, waits, "{claim} {strays:?}");
    }
}
