//! Volumes that grow by themselves: by how much, how often, and what stops them.

use localpool_api::{Bytes, ClaimState::*, Reason, Reason::*, names};
use localpool_plan::{
    model::Kind,
    rules::{
        admission::growth::{GrowthRefusal, refusal_of},
        claim::warnings::warnings,
    },
};
use serde_json::{Value, json};

use crate::{
    model::{Api, Cluster, Command},
    objects::{self, PATH, POOL},
};

const CLAIM: &str = "a0";

/// A pod on a claim of 1Gi, in a pool with this `resize.auto`.
fn growing(auto: Value) -> Cluster {
    with_pool(json!({"resize": {"auto": auto}}))
}

fn with_pool(pool: Value) -> Cluster {
    let mut cluster = Cluster::new(0, pool);
    cluster.deploy("a", &[1]);
    cluster.settle();
    cluster
}

fn fill(cluster: &mut Cluster, claim: &str, percent: u64) -> Bytes {
    cluster.fill_to(claim, percent).unwrap();
    cluster.wait(3);
    cluster.api.claim(claim).unwrap().capacity
}

/// What `why` prints beside the state.
fn warned(cluster: &Cluster, claim: &str) -> Vec<Reason> {
    let world = cluster.snapshot();
    let claim = world.claim(&Api::target(Kind::Claim, claim).key).unwrap();
    warnings(&world, claim, cluster.api.now).into_iter().map(|it| it.reason).collect()
}

fn events(cluster: &Cluster, reason: Reason) -> usize {
    cluster.api.events.iter().filter(|it| it.cause.reason == reason).count()
}

#[test]
fn one_reading_causes_one_step_and_the_request_stays() {
    let mut cluster = growing(json!({"limit": "9Gi"}));
    assert_eq!(fill(&mut cluster, CLAIM, 80), Bytes::gib(1));

    assert_eq!(fill(&mut cluster, CLAIM, 95), Bytes::mib(1280));
    cluster.restart_operator();
    cluster.wait(120);

    let claim = cluster.api.claim(CLAIM).unwrap();
    let pv = cluster.api.truth.pv(&claim.volume_name()).unwrap();
    assert_eq!([claim.capacity, claim.allocated, pv.capacity], [Bytes::mib(1280); 3]);
    assert_eq!((claim.request, claim.conditions.len()), (Bytes::gib(1), 0));
    assert_eq!(
        (events(&cluster, GrowingAutomatically), cluster.api.state(CLAIM)),
        (1, (Healthy, InUse))
    );
    cluster.assert_at_rest(false);
}

#[test]
fn a_report_that_the_agent_never_renews_causes_one_step() {
    let mut cluster = growing(json!({"limit": "9Gi"}));
    cluster.fill_to(CLAIM, 95).unwrap();
    assert!(cluster.reaches(|api| api.volume_of(CLAIM).unwrap().over_threshold().is_some()));
    cluster.power_off(&cluster.api.volume_of(CLAIM).unwrap().spec.node.clone());
    for _ in 0..3 {
        cluster.wait(20);
        cluster.restart_operator();
    }
    assert_eq!(cluster.api.volume_of(CLAIM).unwrap().spec.volume.size, Bytes::mib(1280));
    assert_eq!(events(&cluster, GrowingAutomatically), 1);
}

#[test]
fn a_directory_far_over_its_size_catches_up_in_one_step() {
    let mut cluster = growing(json!({"limit": "9Gi", "step": "1Gi"}));
    assert_eq!(fill(&mut cluster, CLAIM, 400), Bytes::gib(6));
    assert_eq!(
        (events(&cluster, GrowingAutomatically), cluster.api.state(CLAIM)),
        (1, (Healthy, InUse))
    );
}

#[test]
fn the_last_step_ends_at_the_limit_with_one_warning_and_a_higher_limit_goes_on() {
    let mut cluster = growing(json!({"limit": "1100Mi"}));
    assert_eq!(fill(&mut cluster, CLAIM, 82), Bytes::mib(1100));
    assert_eq!(warned(&cluster, CLAIM), [GrowthLimitReached]);
    assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::mib(1100));
    assert_eq!(cluster.api.told(CLAIM, "raise resize.auto.limit in pool fast"), 1);

    cluster.set_auto_growth(json!({"limit": "2Gi"}));
    cluster.wait(3);
    assert_eq!(cluster.api.claim(CLAIM).unwrap().capacity, Bytes::mib(1375));
    assert_eq!(warned(&cluster, CLAIM), []);
}

#[test]
fn it_takes_the_room_that_is_left_and_goes_on_when_there_is_more() {
    let mut cluster = growing(json!({"limit": "9Gi", "step": "100%"}));
    let set_capacity = |cluster: &mut Cluster, capacity| {
        let paths = json!([{"path": PATH, "reserved": "0", "capacity": capacity}]);
        cluster.api.edit(Kind::Config, POOL, json!({"spec": {"paths": paths}}));
        cluster.wait(3);
    };
    set_capacity(&mut cluster, "1500Mi");
    assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::mib(1500));
    assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::mib(1500));
    assert_eq!((warned(&cluster, CLAIM), events(&cluster, NoRoomToGrow)), (vec![NoRoomToGrow], 1));

    set_capacity(&mut cluster, "8Gi");
    assert_eq!(cluster.api.claim(CLAIM).unwrap().capacity, Bytes::mib(3000));
}

#[test]
fn a_step_that_the_agent_has_no_room_for_is_made_smaller() {
    let mut cluster = growing(json!({"limit": "9Gi", "step": "4Gi"}));
    cluster.fill_to(CLAIM, 90).unwrap();
    assert!(cluster.reaches(|api| api.volume_of(CLAIM).unwrap().spec.growth_target.is_some()));
    cluster.nodes.iter_mut().for_each(|node| node.use_space(Bytes::gib(8)));
    cluster.wait(5);
    let claim = cluster.api.claim(CLAIM).unwrap();
    assert_eq!((claim.capacity, claim.allocated), (Bytes::gib(2), Bytes::gib(2)));
    assert_eq!(cluster.api.state(CLAIM), (Healthy, InUse));
}

#[test]
fn claims_that_fill_together_share_what_a_quota_has_left() {
    let mut cluster = growing(json!({"limit": "9Gi", "step": "1Gi"}));
    cluster.deploy("b", &[1]);
    cluster.settle();
    cluster.api.storage_quota = Some("3584Mi");
    let sizes = |cluster: &Cluster| ["a0", "b0"].map(|it| cluster.api.claim(it).unwrap().capacity);
    for _ in 0..2 {
        ["a0", "b0"].iter().for_each(|claim| cluster.fill_to(claim, 90).unwrap());
        cluster.wait(10);
        assert_eq!(sizes(&cluster).into_iter().sum::<Bytes>(), Bytes::mib(3584));
    }
    assert_eq!(warned(&cluster, CLAIM), [GrowthNotAllowed]);
    cluster.wait(600);
    assert_eq!(cluster.api.told(CLAIM, "ResourceQuota storage has no storage left"), 1);

    let before = sizes(&cluster);
    cluster.api.storage_quota = None;
    cluster.wait(61);
    assert_eq!(sizes(&cluster), before.map(|size| size + Bytes::gib(1)));
    assert_eq!(warned(&cluster, CLAIM), []);
}

#[test]
fn a_refusal_tells_how_much_would_be_allowed() {
    let forbidden = r#"persistentvolumeclaims "notes" is forbidden: "#;
    let table = [
        (
            "exceeded quota: q, requested: requests.storage=1948Mi, used: requests.storage=100Mi, limited: requests.storage=1500Mi",
            GrowthRefusal::Quota("q", Bytes::mib(1500)),
        ),
        (
            "exceeded quota: q, requested: a=1Gi,b=1Gi, used: a=5Gi,b=1Gi, limited: a=5632Mi,b=1280Mi",
            GrowthRefusal::Quota("q", Bytes::mib(1280)),
        ),
        (
            "maximum storage usage per PersistentVolumeClaim is 1200Mi, but request is 2Gi",
            GrowthRefusal::LimitRange(Bytes::mib(1200)),
        ),
        ("only dynamically provisioned pvc can be resized", GrowthRefusal::Other),
    ];
    for (words, expected) in table {
        assert_eq!(refusal_of(Bytes::gib(2), &format!("{forbidden}{words}")), expected);
    }
}

#[test]
fn any_other_refusal_is_quoted_once_and_asked_again_rarely() {
    let mut cluster = growing(json!({"limit": "9Gi"}));
    cluster.api.forbidden.insert(CLAIM.into());
    cluster.fill_to(CLAIM, 90).unwrap();
    cluster.wait(600);
    assert_eq!(cluster.api.claim(CLAIM).unwrap().capacity, Bytes::gib(1));
    assert_eq!(cluster.api.told(CLAIM, "refuses it: refusal number"), 1);
    assert!(cluster.api.refusals < 15, "it was asked {} times", cluster.api.refusals);
}

#[test]
fn the_annotation_turns_it_off_or_lowers_the_limit_and_a_mistake_is_named() {
    let table: [(_, _, &[Reason]); 8] = [
        ("false", 1024, &[]),
        (" False\n", 1024, &[]),
        ("true", 2048, &[]),
        ("1500Mi", 1500, &[GrowthLimitReached]),
        ("20Gi", 2048, &[InvalidAnnotation]),
        ("off", 1024, &[InvalidAnnotation]),
        ("5", 1024, &[InvalidAnnotation]),
        ("5GB", 1024, &[InvalidAnnotation]),
    ];
    for (value, mib, reasons) in table {
        let mut cluster = growing(json!({"limit": "9Gi", "step": "100%"}));
        cluster.api.annotate(CLAIM, names::AUTO_GROW, value);
        cluster.wait(1);
        assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::mib(mib), "{value}");
        assert_eq!(warned(&cluster, CLAIM), reasons, "{value}");
    }
    let mut cluster = with_pool(json!({}));
    cluster.api.annotate(CLAIM, names::AUTO_GROW, "5Gi");
    assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::gib(1));
    assert_eq!(cluster.api.told(CLAIM, "pool fast has no resize.auto"), 1);
}

#[test]
fn a_stateful_sets_annotation_holds_for_claims_without_their_own() {
    let mut cluster = Cluster::new(0, json!({"resize": {"auto": {"limit": "9Gi"}}}));
    cluster.run_stateful_set(2);
    cluster.settle();
    let annotations = json!({"metadata": {"annotations": {names::AUTO_GROW: "false"}}});
    cluster.api.edit(Kind::StatefulSet, "db", annotations);
    cluster.api.annotate("data-db-1", names::AUTO_GROW, "2Gi");
    cluster.wait(1);
    assert_eq!(fill(&mut cluster, "data-db-0", 90), Bytes::gib(1));
    assert_eq!(fill(&mut cluster, "data-db-1", 90), Bytes::mib(1280));
    assert_eq!(events(&cluster, InvalidAnnotation), 0);
}

#[test]
fn a_block_volume_says_that_it_cannot() {
    let pool = json!({"backend": "Image", "resize": {"auto": {"limit": "9Gi"}}});
    let mut cluster = Cluster::new(0, pool);
    cluster.api.place(CLAIM, 1, "node1");
    cluster.api.edit(Kind::Claim, CLAIM, json!({"spec": {"volumeMode": "Block"}}));
    cluster.settle();
    assert_eq!(warned(&cluster, CLAIM), [UsageUnknown]);
    cluster.api.annotate(CLAIM, names::AUTO_GROW, "false");
    assert_eq!(warned(&cluster, CLAIM), []);
}

#[test]
fn a_pod_is_evicted_only_if_the_pool_allows_it() {
    for (policy, state, evictions) in
        [("Never", (FsResizePending, RestartNotAllowed), 0), ("Owned", (Healthy, InUse), 1)]
    {
        let resize = json!({"restartPods": policy, "auto": {"limit": "9Gi"}});
        let mut cluster =
            with_pool(json!({"backend": "Image", "fsType": "ext4", "resize": resize}));
        cluster.fill_to(CLAIM, 90).unwrap();
        cluster.wait(900);
        assert_eq!(
            (cluster.api.state(CLAIM), cluster.api.told(CLAIM, "evicted pod")),
            (state, evictions)
        );
        assert_eq!(events(&cluster, GrowingAutomatically), 1, "{policy}");
    }
}

#[test]
fn storage_that_has_grown_is_named_with_its_size_after_its_pool_volume_is_rebuilt() {
    let resize = json!({"restartPods": "Never", "auto": {"limit": "9Gi"}});
    let mut cluster = with_pool(json!({"backend": "Image", "fsType": "ext4", "resize": resize}));
    fill(&mut cluster, CLAIM, 90);
    let pool_volume = cluster.api.volume_of(CLAIM).unwrap().meta.target();
    cluster.api.force(&pool_volume);
    cluster.settle();

    assert_eq!(cluster.api.state(CLAIM), (FsResizePending, RestartNotAllowed));
    assert_eq!(cluster.api.told(CLAIM, "has grown to 1Gi"), 0);
    cluster.assert_at_rest(true);
}

#[test]
fn a_request_counts_only_above_what_the_volume_has_grown_to() {
    let mut cluster = growing(json!({"limit": "9Gi", "step": "2Gi"}));
    assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::gib(3));
    for (request, capacity) in [(2, 3), (4, 4)] {
        cluster.api.edit(
            Kind::Claim,
            CLAIM,
            json!({"spec": {"resources": objects::requesting(request)}}),
        );
        cluster.settle();
        assert_eq!(cluster.api.claim(CLAIM).unwrap().capacity, Bytes::gib(capacity));
    }
}

#[test]
fn a_grown_volume_keeps_its_size_and_goes_on_growing_after_a_move() {
    let mut cluster = growing(json!({"limit": "9Gi", "step": "1Gi"}));
    assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::gib(2));
    cluster
        .api
        .create(Kind::Move, objects::volume_move("away", json!({"claims": [CLAIM]})))
        .unwrap();
    cluster.settle();
    assert!(cluster.api.volume_of(CLAIM).unwrap().name.epoch() > 0);
    assert_eq!(fill(&mut cluster, CLAIM, 90), Bytes::gib(3));
}

#[test]
fn a_restored_claim_has_its_old_request_and_annotation_and_its_grown_size() {
    let auto = json!({"limit": "9Gi", "step": "1Gi"});
    let mut cluster = with_pool(json!({"trashRetention": "1h", "resize": {"auto": auto}}));
    cluster.api.annotate(CLAIM, names::AUTO_GROW, "5Gi");
    fill(&mut cluster, CLAIM, 90);
    let volume = cluster.api.claim(CLAIM).unwrap().volume_name();
    cluster.undeploy("a");
    cluster.api.delete(&Api::target(Kind::Claim, CLAIM)).unwrap();
    cluster.wait(10);

    cluster.run(&Command::Restore(volume, CLAIM.into()));
    cluster.wait(10);

    let claim = cluster.api.claim(CLAIM).unwrap();
    assert_eq!([claim.request, claim.capacity, claim.allocated], [1, 2, 2].map(Bytes::gib));
    assert_eq!(claim.annotation(names::AUTO_GROW), Some("5Gi"));
}
