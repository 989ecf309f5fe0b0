//! PVs that are written or recorded late: most of them just after their PoolVolume was deleted, and
//! its empty copy discarded.

use localpool_api::{Bytes, ClaimState, Mode, Reason};
use localpool_plan::{
    agent::Stored,
    model::{CopyName, Kind, Stage},
};
use serde_json::json;

use crate::{
    model::{Api, Cluster},
    objects,
};

/// Runs the race, with the PV's write landing `delay` seconds after the discard.
fn race(delay: u64, meanwhile: impl FnOnce(&mut Cluster)) -> (Cluster, CopyName) {
    let start = || {
        let mut cluster = Cluster::new(0, json!({"directory": {"mode": "0750"}}));
        cluster.api.place("a0", 2, "node1");
        cluster
    };
    // A twin of the cluster runs ahead, to show what the controller is about to write.
    let mut twin = start();
    assert!(twin.reaches(|api| api.truth.pvs().count() == 1));
    let name = twin.api.volume_of("a0").unwrap().name.clone();
    let pv = twin.api.get(&name.volume().target()).unwrap().clone();

    let mut cluster = start();
    assert!(cluster.reaches(|api| api.volume_of("a0").is_some_and(|it| it.is_mountable())));
    assert_eq!((cluster.api.truth.pvs().count(), cluster.nodes[0].disk.len()), (0, 1));
    cluster.api.delete(&name.target()).unwrap();
    cluster.only_the_agent_acts(&name);
    assert!(cluster.nodes[0].disk.is_empty());

    cluster.api.now += std::time::Duration::from_secs(delay);
    meanwhile(&mut cluster);
    cluster.api.create(Kind::Pv, pv).unwrap();
    cluster.wait(5);
    (cluster, name)
}

impl Cluster {
    fn only_the_agent_acts(&mut self, name: &CopyName) {
        self.nodes[0].catch_up(&self.api);
        self.nodes[0].reconcile(name.as_str(), usize::MAX, &mut self.api, &Default::default());
    }
}

#[test]
fn the_copy_is_made_again_as_it_was_and_its_pod_runs() {
    let (mut cluster, name) = race(1, |cluster| cluster.restart_operator());

    assert_eq!(cluster.nodes[0].disk[&name].found.manifest.volume.access.mode, Mode(0o750));
    cluster.fill("a0");
    assert_eq!(cluster.api.state("a0").1, Reason::Idle);
    cluster.assert_at_rest(false);
}

#[test]
fn once_it_has_been_made_again_its_loss_is_a_loss() {
    let (mut cluster, name) = race(1, |_| {});
    cluster.fill("a0");

    cluster.nodes[0].disk.remove(&name);
    cluster.api.delete(&Api::target(Kind::PoolVolume, name.as_str())).unwrap();
    cluster.wait(5);

    assert_eq!(cluster.api.state("a0"), (ClaimState::Lost, Reason::DataMissing));
    assert!(cluster.nodes[0].disk.is_empty());
}

#[test]
fn it_waits_for_room_like_any_new_volume() {
    let (mut cluster, _) = race(1, |cluster| cluster.nodes[0].use_space(Bytes::gib(9)));
    assert!(cluster.nodes[0].disk.is_empty());
    assert_eq!(cluster.api.state("a0").1, Reason::NoRoom);

    cluster.nodes[0].use_space(Bytes::ZERO);
    cluster.wait(5);

    assert_eq!(cluster.api.state("a0").1, Reason::Idle);
}

#[test]
fn it_is_not_made_again_while_an_orphan_holds_its_claims_name() {
    let mut earlier = crate::agent::with_data();
    let (_, mut orphan) = earlier.nodes[0].disk.pop_first().unwrap();
    let record = &mut orphan.found.manifest.volume;
    (record.directory, record.claim.uid) = ("earlier".into(), "earlier".into());
    let (mut cluster, name) = race(1, |cluster| {
        cluster.nodes[0].disk.insert("pvc-earlier".into(), orphan);
    });
    assert!(!cluster.nodes[0].disk.contains_key(name.as_str()));
    assert_eq!(cluster.api.state("a0"), (ClaimState::Lost, Reason::OrphanHoldsName));

    cluster.nodes[0].disk.clear();
    cluster.wait(5);

    assert_eq!(cluster.api.state("a0").1, Reason::Idle);
}

#[test]
fn after_the_marker_has_expired_nothing_is_made() {
    let (cluster, _) = race(600, |_| {});

    assert_eq!(cluster.api.state("a0"), (ClaimState::Lost, Reason::DataMissing));
    assert!(cluster.nodes[0].disk.is_empty());
}

#[test]
fn a_late_request_to_create_a_deleted_volume_leaves_it_in_the_trash() {
    let mut cluster = Cluster::new(0, json!({"trashRetention": "1h"}));
    cluster.api.place("a0", 1, "node1");
    assert!(cluster.reaches(|api| api.volume_of("a0").is_some()));
    let name = cluster.api.volume_of("a0").unwrap().name.clone();
    let request = cluster.api.get(&name.target()).unwrap().clone();
    cluster.settle();
    cluster.fill("a0");
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.wait(5);

    cluster.api.create(Kind::PoolVolume, request).unwrap();
    let node = &mut cluster.nodes[0];
    node.catch_up(&cluster.api);
    node.reconcile(name.as_str(), usize::MAX, &mut cluster.api, &Default::default());
    cluster.wait(5);

    let kinds: Vec<_> = cluster.api.truth.strays().map(|(_, stray)| stray.kind).collect();
    assert_eq!(kinds, [localpool_api::StrayKind::Trash]);
}

#[test]
fn a_late_pool_volume_and_a_late_pv_do_not_erase_an_orphan() {
    for does_agent_answer_first in [false, true] {
        let mut cluster = Cluster::new(0, json!({}));
        cluster.api.place("a0", 1, "node1");
        assert!(cluster.reaches(|api| api.volume_of("a0").is_some()));
        let name = cluster.api.volume_of("a0").unwrap().name.clone();
        let request = cluster.api.get(&name.target()).unwrap().clone();
        assert!(cluster.reaches(|api| api.truth.pvs().count() == 1));
        let pv = cluster.api.get(&name.volume().target()).unwrap().clone();
        // A pod uses the volume, and everything is removed by force before the PV is recorded.
        let stored = cluster.nodes[0].disk.get_mut(name.as_str()).unwrap();
        (stored.found.mounted_once, stored.data) = (true, Some("data".into()));
        for target in [Api::target(Kind::Claim, "a0"), name.volume().target(), name.target()] {
            cluster.api.force(&target);
        }
        cluster.wait(5);

        cluster.api.create(Kind::PoolVolume, request).unwrap();
        if does_agent_answer_first {
            cluster.only_the_agent_acts(&name);
        }
        cluster.api.create(Kind::Pv, pv).unwrap();
        cluster.wait(5);

        assert_eq!(cluster.nodes[0].disk[&name].found.state, Stored::Ready);
        assert_eq!(cluster.api.told(name.as_str(), "is kept"), 1);
    }
}

#[test]
fn a_volume_whose_disk_failed_before_its_pv_was_recorded_is_erased_with_its_claim() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 1, "node1");
    assert!(cluster.reaches(|api| api.truth.pvs().count() == 1));
    cluster.api.create(Kind::Pod, objects::pod("writer", &["a0".into()])).unwrap();
    cluster.run_without_controller();
    assert_eq!(cluster.api.runs_on("writer"), Some("node1"));

    cluster.nodes[0].disk_is_away = true;
    cluster.run_without_controller();
    assert_eq!(cluster.api.volume_of("a0").unwrap().stage(), Stage::Refused);
    cluster.api.delete(&Api::target(Kind::Pod, "writer")).unwrap();
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.run_without_controller();
    assert!(cluster.api.claim("a0").is_none());

    cluster.nodes[0].disk_is_away = false;
    cluster.restart_operator();
    cluster.wait(5);

    assert_eq!((cluster.api.truth.pvs().count(), cluster.nodes[0].disk.len()), (0, 0));
}

#[test]
fn a_pv_from_saved_yaml_erases_nothing_though_the_first_pv_was_never_recorded() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 1, "node1");
    assert!(cluster.reaches(|api| api.truth.pvs().count() == 1));
    let name = cluster.api.volume_of("a0").unwrap().name.clone();
    let saved = cluster.api.get(&name.volume().target()).unwrap().clone();
    cluster.api.create(Kind::Pod, objects::pod("writer", &["a0".into()])).unwrap();
    cluster.run_without_controller();
    cluster.api.delete(&Api::target(Kind::Pod, "writer")).unwrap();
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    cluster.run_without_controller();

    cluster.api.force(&name.volume().target());
    cluster.api.now += std::time::Duration::from_secs(31);
    cluster.api.create(Kind::Pv, saved).unwrap();
    cluster.restart_operator();
    cluster.wait(5);

    assert!(cluster.nodes[0].disk[&name].data.is_some());
    assert_eq!(cluster.api.told(name.as_str(), "is kept"), 1);
}
