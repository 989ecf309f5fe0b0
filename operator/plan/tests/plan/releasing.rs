//! After a release: how long the PoolVolume waits to note it on the disk, and the claim's data source.

use localpool_api::{ClaimState::*, Reason::*, names};
use localpool_plan::rules::releasable::lost_volumes;
use localpool_plan::{effect::saved, model::Kind};
use serde_json::json;

use crate::{
    model::{Api, Cluster},
    objects::{self, POOL},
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
        cluster.api.delete(&Api::target(Kind::Pv, pv.as_str())).unwrap();
        cluster.reaches(|_| false);

        if leaves {
            cluster.api.edit(Kind::Config, POOL, json!({"spec": {"nodeName": "node2"}}));
            cluster.reaches(|_| false);
        }

        assert!(cluster.api.truth.pv(&pv).is_none());
        assert_eq!(
            cluster.api.truth.active_copy(&pv).is_some(),
            waits,
            "away: {disk_is_away}, leaves: {leaves}"
        );
        assert!(cluster.nodes[0].disk.contains_key(pv.as_str()));
    }
}

#[test]
fn a_released_claim_waits_while_it_has_its_old_data_source_and_so_does_its_populator() {
    for (name, waits) in [("monday", true), ("today", false)] {
        let mut cluster = Cluster::new(0, json!({}));
        let mut from_git = objects::claim("a0", 1);
        from_git["spec"]["dataSourceRef"] =
            json!({"apiGroup": "backup.example", "kind": "Archive", "name": name});
        cluster.api.create(Kind::Claim, saved::unbound_claim(&from_git)).unwrap();
        cluster.api.annotate("a0", names::RELEASED_SOURCE, "Archive/monday");
        cluster.settle();
        assert_eq!(cluster.api.state("a0"), (Pending, WaitingForConsumer));

        cluster.api.force(&Api::target(Kind::Claim, "a0"));
        cluster.api.create(Kind::Claim, from_git).unwrap();
        let prime = format!("prime-{}", cluster.api.claim("a0").unwrap().meta.uid);
        cluster.api.place(&prime, 1, "node1");
        cluster.settle();
        assert_eq!(cluster.api.told("a0", "its data source Archive/monday"), usize::from(waits));
        cluster.restart_operator();
        cluster.settle();

        assert_eq!(cluster.api.volume_of(&prime).is_none(), waits);
        let accepted = json!({"metadata": {"annotations": {names::RELEASED_SOURCE: null}}});
        cluster.api.edit(Kind::Claim, "a0", accepted);
        cluster.settle();
        assert_eq!(cluster.api.state(&prime), (Dangling, Idle));
    }
}

#[test]
fn a_controller_that_restarts_during_a_release_finds_the_old_data_source_on_the_pv() {
    let mut cluster = Cluster::new(0, json!({"reclaimPolicy": "Retain"}));
    cluster.api.place("a0", 1, "node1");
    cluster.settle();
    let volume = cluster.api.claim("a0").unwrap().volume_name();
    let mut from_git = objects::claim("a0", 1);
    from_git["spec"]["dataSourceRef"] =
        json!({"apiGroup": "backup.example", "kind": "Archive", "name": "monday"});
    let saved = saved::Replacement::ReleasedClaim.build(&from_git).to_string();
    cluster.api.edit(
        Kind::Pv,
        volume.as_str(),
        json!({"metadata": {"annotations": {names::REPLACEMENT: saved}}}),
    );

    cluster.api.force(&Api::target(Kind::Claim, "a0"));
    cluster.api.create(Kind::Claim, from_git).unwrap();
    cluster.restart_operator();
    cluster.settle();

    assert_eq!(cluster.api.state("a0"), (Pending, StaleDataSource));
    let claim = cluster.api.claim("a0").unwrap();
    assert_eq!(claim.annotation(names::RELEASED_SOURCE), Some("Archive/monday"));
}

#[test]
fn a_release_that_has_deleted_the_claim_is_finished_though_the_node_has_come_back() {
    for (is_saved, is_deleted) in [(true, true), (true, false), (false, true)] {
        let mut cluster = Cluster::new(0, json!({"reclaimPolicy": "Retain"}));
        cluster.api.place("a0", 1, "node1");
        cluster.settle();
        let volume = cluster.api.claim("a0").unwrap().volume_name();
        let saved = is_saved.then(|| objects::claim("a0", 1).to_string());
        cluster.api.edit(
            Kind::Pv,
            volume.as_str(),
            json!({"metadata": {"annotations": {names::REPLACEMENT: saved}}}),
        );
        if is_deleted {
            cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
        }
        cluster.settle();

        let lost = lost_volumes(&cluster.api.truth, &"node1".parse().unwrap(), |_| true);

        assert_eq!(lost.is_ok_and(|lost| lost.len() == 1), is_saved && is_deleted);
    }
}
