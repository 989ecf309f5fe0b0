//! An agent's list of strays, read beside PoolVolumes that are newer.

use localpool_api::{Bytes, Stray, StrayKind, VolumeRecord};
use localpool_plan::{
    Kind, Work,
    invariants::{self, Breach},
    offer, plan,
};
use serde_json::json;

use crate::{model::Cluster, objects::POOL};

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
            name: volume.meta.name().into(),
            kind: StrayKind::Orphan,
            expires: None,
            volume: VolumeRecord { disk: disk.into(), ..volume.spec.volume.clone() },
        };

        cluster.api.edit(Kind::PoolNode, node, json!({"status": {"strays": [listed]}}));

        let (world, now) = (&cluster.api.truth, cluster.api.now);
        let orphans =
            invariants::check(world, now).into_iter().filter(|it| it.kind == Breach::Orphan);
        let status = format!("{:?}", plan(world, &Work::Pool(POOL.into()), now).reports);
        let counts = [world.strays().count(), orphans.count(), status.matches("1 orphan").count()];
        assert_eq!(counts, [strays; 3], "{disk} on {node}");
        let free = offer::PoolRoom::of(world, POOL).free;
        assert_eq!(free, Bytes((18 - 2 * strays as u64) << 30), "{disk} on {node}");
    }
}
