//! Objects that a later release has written to.

use localpool_api::{ClaimState::*, Reason::*};
use localpool_plan::{
    effect::patch,
    model::{Kind, Object, PvPhase, Work},
    reconcile::dispatch,
    rules::{
        claim::assess::explain,
        invariants::{breach::Breach, check::check},
    },
};
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::{
    agent::with_data,
    model::Api,
    objects::{POOL, requesting},
};

/// A list of commands, each with an ID and a number.
fn commands() -> impl Strategy<Value = Vec<(u8, u8)>> {
    let distinct = prop::collection::btree_map(0..6u8, 0..3u8, 0..6);
    distinct.prop_map(Vec::from_iter).prop_shuffle()
}

proptest! {
    #[test]
    fn a_patch_gives_the_new_value_and_leaves_each_unknown_field_with_its_item(
        before in commands(), after in commands(),
    ) {
        let spec = |items: &[(u8, u8)], has_more: &dyn Fn(u8) -> bool| {
            let item = |&(id, number): &(u8, u8)| match has_more(id) {
                true => json!({"id": id, "number": number, "later": id}),
                false => json!({"id": id, "number": number}),
            };
            json!({"commands": items.iter().map(item).collect::<Vec<_>>()})
        };
        let mut stored = json!({"spec": spec(&before, &|_| true)});
        stored["spec"]["later"] = json!(true);

        let operations = patch::between("/spec", Some(&spec(&before, &|_| false)), &spec(&after, &|_| false));
        json_patch::patch(&mut stored, &json_patch::Patch::deserialize(json!(operations)).unwrap()).unwrap();

        let mut expected = spec(&after, &|id| before.iter().any(|old| old.0 == id));
        expected["later"] = json!(true);
        prop_assert_eq!(&stored["spec"], &expected);
    }
}

#[test]
fn the_controller_keeps_unknown_fields_when_it_rewrites_a_spec_or_a_status() {
    let mut cluster = with_data();
    let volume = cluster.api.claim("a0").unwrap().volume_name();
    let later = json!({"spec": {"epoch": 7, "volume": {"tier": "cold"}}});
    cluster.api.edit(Kind::PoolVolume, volume.as_str(), later);
    cluster.api.edit(Kind::PoolNode, "node1", json!({"spec": {"peers": 2}}));
    cluster.api.edit(Kind::Pool, POOL, json!({"status": {"moves": 3}}));

    cluster.api.edit(Kind::Claim, "a0", json!({"spec": {"resources": requesting(2)}}));
    cluster.api.edit(Kind::Config, POOL, json!({"spec": {"volumeLimit": {"max": 5}}}));
    cluster.settle();

    let stored = |kind, name| cluster.api.get(&Api::target(kind, name)).unwrap();
    let (spec, node) = (
        &stored(Kind::PoolVolume, volume.as_str())["spec"],
        &stored(Kind::PoolNode, "node1")["spec"],
    );
    let status = &stored(Kind::Pool, POOL)["status"];
    assert_eq!(
        json!([spec["volume"]["size"], spec["epoch"], spec["volume"]["tier"]]),
        json!(["2Gi", 7, "cold"])
    );
    assert_eq!(json!([node["slots"].is_number(), node["peers"]]), json!([true, 2]));
    assert_eq!(json!([status["allocated"], status["moves"]]), json!(["2Gi", 3]));
}

#[test]
fn a_pool_volume_that_cannot_be_decoded_is_left_alone_and_its_claim_says_so() {
    for was_decoded_before in [true, false] {
        let mut cluster = with_data();
        let claim = cluster.api.claim("a0").unwrap().clone();
        let (volume, now) = (claim.volume_name(), cluster.api.now);
        let world = cluster.controllers_world();
        if !was_decoded_before {
            world.remove(Kind::PoolVolume, volume.key());
        }
        let wakes =
            world.put_undecodable(Kind::PoolVolume, volume.key(), "unknown variant `Move`".into());
        assert!(wakes.now.contains(&Work::Claim(claim.meta.key.clone())));

        let verdict = explain(world, &claim, now).unwrap();
        assert_eq!((verdict.state, verdict.cause.reason), (Degraded, Undecodable));
        let breaches: Vec<_> = check(world, now).into_iter().map(|it| it.kind).collect();
        assert_eq!(breaches, [Breach::Undecodable]);

        // With a PoolVolume that it could read, the controller would now have the data erased.
        let mut pv = world.pv(&volume).unwrap().clone();
        pv.phase = PvPhase::Released;
        world.put(Object::Pv(Box::new(pv)));
        world.remove(Kind::Claim, claim.meta.key);
        assert!(dispatch::plan(world, &Work::Volume(volume.clone()), now).is_quiet());
        let wakes = world.remove(Kind::PoolVolume, volume.key());
        assert!(wakes.now.contains(&Work::Volume(volume.clone())));
        assert!(!dispatch::plan(world, &Work::Volume(volume), now).is_quiet());
    }
}
