//! The plugin assesses a claim as the controller does, though it has only the objects to go by.

use localpool_api::{ClaimState, Reason, names};
use localpool_api::{ClaimState::*, Reason::*};
use localpool_plan::{
    model::{Kind, Object, World},
    rules::claim::assess::explain,
};
use serde_json::json;

use crate::{
    model::{Api, Cluster},
    objects::{self, requesting},
};

fn plugins_verdict(api: &Api, claim: &str) -> (ClaimState, Reason) {
    let truth = &api.truth;
    let mut world = World::default();
    macro_rules! read {
        ($($all:ident: $variant:ident),+) => {$(
            truth.$all().for_each(|it| drop(world.put(Object::$variant(Box::new(it.clone())))));
        )+};
    }
    read!(pools: Pool, configs: Config, pool_nodes: PoolNode, copies: Copy, classes: Class);
    read!(claims: Claim, pvs: Pv, nodes: Node, pods: Pod);
    world.recall_published_facts();
    let verdict = explain(&world, api.claim(claim).unwrap(), api.now).unwrap();
    (verdict.state, verdict.cause.reason)
}

#[test]
fn an_agents_refusal_is_seen_between_two_tries_and_is_gone_once_the_claim_is_bound() {
    let mut cluster = Cluster::new(0, json!({}));
    let agents = std::mem::take(&mut cluster.nodes);
    cluster.api.place("a0", 1, "node1");
    let volume = cluster.api.claim("a0").unwrap().volume_name();
    let fault = json!({"reason": "ProvisioningFailed", "message": "no space left on device"});
    let refusal = json!({"status": {"observedGeneration": 1, "size": "0", "phase": "Refused", "fault": fault}});
    for _ in 0..3 {
        assert!(cluster.reaches(|api| api.volume_of("a0").is_some_and(|it| it.status.is_none())));
        cluster.api.edit(Kind::PoolVolume, volume.as_str(), refusal.clone());
    }
    cluster.wait(3);

    assert!(cluster.api.volume_of("a0").is_none());
    assert_eq!(cluster.api.claim("a0").unwrap().mark(), Some((Pending, ProvisioningFailed)));
    assert_eq!(plugins_verdict(&cluster.api, "a0"), (Pending, ProvisioningFailed));

    cluster.nodes = agents;
    cluster.settle();
    assert_eq!(plugins_verdict(&cluster.api, "a0"), (Dangling, Idle));
    assert_eq!(cluster.api.claim("a0").unwrap().annotation(names::FACTS), None);
}

#[test]
fn a_bare_pod_that_admission_would_not_take_back_is_seen_as_the_reason_for_a_stuck_resize() {
    let pool = json!({"backend": "Image", "fsType": "ext4", "resize": {"restartPods": "Any"}});
    let mut cluster = Cluster::new(0, pool);
    cluster.api.place("a0", 1, "node1");
    let mut pod = objects::pod("bare", &["a0".into()]);
    pod["metadata"]["ownerReferences"] = json!([]);
    cluster.api.create(Kind::Pod, pod).unwrap();
    cluster.settle();

    cluster.api.forbidden.insert("bare".into());
    cluster.api.edit(Kind::Claim, "a0", json!({"spec": {"resources": requesting(2)}}));
    cluster.wait(3);

    assert_eq!(cluster.api.claim("a0").unwrap().mark(), Some((FsResizePending, RestartNotAllowed)));
    assert_eq!(plugins_verdict(&cluster.api, "a0"), (FsResizePending, RestartNotAllowed));
}

#[test]
fn a_refusal_is_the_answer_after_every_write_of_every_retry() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.nodes.clear();
    cluster.api.cordon("node2");
    cluster.deploy("a", &[1]);
    let fault = json!({"reason": "ProvisioningFailed", "message": "no space left on device"});
    let refusal = json!({"status": {"observedGeneration": 1, "size": "0", "phase": "Refused", "fault": fault}});
    let refused = (Pending, ProvisioningFailed);
    for tries in 0..8 {
        assert!(cluster.reaches(|api| {
            // The label is written once the refusal has held for two seconds.
            if tries > 3 {
                assert_eq!(api.claim("a0").unwrap().mark(), Some(refused));
                assert_eq!(plugins_verdict(api, "a0"), refused);
            }
            api.volume_of("a0").is_some_and(|it| it.status.is_none())
        }));
        cluster.wait(3);
        let volume = cluster.api.claim("a0").unwrap().volume_name();
        cluster.api.edit(Kind::PoolVolume, volume.as_str(), refusal.clone());
    }
    assert_eq!(cluster.api.told("a0", "refused the volume"), 1);
}
