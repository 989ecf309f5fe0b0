//! A retained volume whose PV is deleted: how long its PoolVolume waits to note that on the disk.

use localpool_plan::Kind;
use serde_json::json;

use crate::{
    model::{Api, Cluster},
    objects::POOL,
};

#[test]
fn a_release_waits_for_a_missing_disk_until_its_path_leaves_the_configs() {
    for (disk_is_away, leaves, waits) in
        [(true, false, true), (true, true, false), (false, false, false)]
    {
        let mut cluster = Cluster::new(0, json!({"reclaimPolicy": "Retain"}));
        cluster.api.place("a0", 1, "node1");
        cluster.settle();
        let pv = cluster.api.claim("a0").unwrap().volume_name();
        cluster.nodes[0].disk_is_away = disk_is_away;
        cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
        cluster.api.delete(&Api::target(Kind::Pv, &pv)).unwrap();
        cluster.reaches(|_| false);

        if leaves {
            cluster.api.edit(Kind::Config, POOL, json!({"spec": {"nodeName": "node2"}}));
            cluster.reaches(|_| false);
        }

        assert!(cluster.api.truth.pv(&pv).is_none());
        assert_eq!(
            cluster.api.truth.volume(&pv).is_some(),
            waits,
            "away: {disk_is_away}, leaves: {leaves}"
        );
        assert!(cluster.nodes[0].disk.contains_key(&pv));
    }
}
