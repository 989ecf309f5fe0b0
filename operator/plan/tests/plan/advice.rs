//! What people are told about settings that have no effect, or not the one that they meant.

use localpool_api::{Bytes, ClaimState::*, Reason::*, Span, names};
use localpool_plan::{
    model::Kind,
    rules::{annotations::ignored, request::pool_of},
};
use serde_json::json;

use crate::{
    model::{Api, Cluster},
    objects::{self, POOL},
};

#[test]
fn an_annotation_that_has_no_effect_is_answered_with_the_nearest_known_one() {
    let table = [
        (Kind::StatefulSet, "localpool.dev/size", Some("localpool.dev/size.TEMPLATE")),
        (Kind::StatefulSet, "localpool.dev/szie.a-long-template-name", Some("size.TEMPLATE")),
        (Kind::StatefulSet, "localpool.dev/size.data", None),
        (Kind::Claim, "localpool.dev/size.data", Some("goes on a StatefulSet")),
        (Kind::Claim, "localpool.dev/unstuck-resize", Some("is localpool.dev/unstick-resize")),
        (Kind::Claim, names::UNSTICK_RESIZE, None),
        (Kind::Claim, names::RAISED_TO, None),
        (Kind::Pod, "localpool.dev/volume-type", Some("is volumeType, which goes on a claim")),
        (Kind::Pod, "example.com/size", None),
    ];
    for (kind, key, words) in table {
        match (ignored(kind, [key]).as_slice(), words) {
            ([], None) => {}
            ([only], Some(words)) if only.message.contains(words) => {}
            (other, _) => panic!("{key} on a {kind:?}: {other:?}"),
        }
    }
}

#[test]
fn each_kind_of_object_is_warned_of_an_unknown_annotation_once() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.deploy("a", &[1]);
    cluster.api.create(Kind::StatefulSet, objects::stateful_set("db", 1, false)).unwrap();
    cluster.settle();
    let objects = [
        (Kind::Claim, "a0"),
        (Kind::Pod, "a"),
        (Kind::StatefulSet, "db"),
        (Kind::Pool, POOL),
        (Kind::Config, POOL),
        (Kind::Class, POOL),
    ];
    for (kind, name) in objects {
        let key = format!("localpool.dev/on-{kind:?}");
        cluster.api.edit(kind, name, json!({"metadata": {"annotations": {&key: "1"}}}));
        cluster.wait(60);
        assert_eq!(cluster.api.told(name, &key), 1, "{kind:?}");
    }
}

#[test]
fn local_paths_owner_patterns_on_a_class_are_answered_with_the_pools_field() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.deploy("a", &[1]);
    let annotations = json!({"userPattern": "999", "groupPattern": "70", "permPattern": "0700"});
    cluster.api.edit(Kind::Class, POOL, json!({"metadata": {"annotations": annotations}}));
    cluster.wait(120);
    for key in names::OWNER_PATTERNS {
        let words = format!("{key} of class {POOL} has no effect; set uid, gid and mode");
        assert_eq!([POOL, "a0"].map(|object| cluster.api.told(object, &words)), [1, 1], "{key}");

        let mut class = cluster.api.truth.class(POOL).unwrap().clone();
        class.object.parameters.get_or_insert_default().insert(key.into(), "1".into());
        let refusal = pool_of(&cluster.api.truth, &class).unwrap_err().message;
        assert!(refusal.contains(key) && refusal.contains("directory field"), "{refusal}");
    }
}

#[test]
fn only_an_edit_by_hand_to_the_pools_class_is_reported_as_undone() {
    let mut cluster = Cluster::new(0, json!({}));
    let class = |cluster: &Cluster| cluster.api.truth.class(POOL).unwrap().clone();
    cluster.api.edit(Kind::Class, POOL, json!({"mountOptions": ["nodev"]}));
    cluster.settle();
    assert_eq!(class(&cluster).mount_options(), ["nodev"]);
    for (options, default) in [(vec!["noatime"], true), (vec![], false)] {
        cluster.api.edit(
            Kind::Pool,
            POOL,
            json!({"spec": {"mountOptions": options, "defaultClass": default}}),
        );
        cluster.settle();
        assert_eq!(class(&cluster).mount_options(), options);
        assert_eq!(class(&cluster).is_default(), default);
    }
    assert_eq!(cluster.api.told(POOL, "was undone"), 0);

    cluster.api.edit(
        Kind::Class,
        POOL,
        json!({"metadata": {"annotations": {names::DEFAULT_CLASS: "true"}}}),
    );
    cluster.settle();
    assert!(!class(&cluster).is_default());
    // On the class, and on the pool.
    assert_eq!(cluster.api.told(POOL, "set spec.defaultClass"), 2);
}

#[test]
fn a_block_volume_gets_none_of_its_pools_mount_options() {
    let mut cluster = Cluster::new(0, json!({"backend": "Image", "mountOptions": ["noatime"]}));
    cluster.api.place("files", 1, "node1");
    cluster.api.place("raw", 1, "node1");
    cluster.api.edit(Kind::Claim, "raw", json!({"spec": {"volumeMode": "Block"}}));
    cluster.settle();
    let options = |claim| cluster.api.volume_of(claim).unwrap().spec.volume.mount_options.len();
    assert_eq!((options("files"), options("raw")), (1, 0));
}

#[test]
fn only_a_request_that_localpool_has_raised_follows_the_annotation_down() {
    for (is_raised_by_owner, request) in [(false, Bytes::gib(2)), (true, Bytes::gib(900))] {
        let mut cluster = Cluster::new(0, json!({}));
        cluster.api.create(Kind::StatefulSet, objects::stateful_set("db", 1, false)).unwrap();
        cluster.api.place("data-db-0", 1, "node1");
        let annotate = |cluster: &mut Cluster, size: &str| {
            let patch = json!({"metadata": {"annotations": {"localpool.dev/size.data": size}}});
            cluster.api.edit(Kind::StatefulSet, "db", patch);
            cluster.settle();
        };
        annotate(&mut cluster, "1Gi");
        annotate(&mut cluster, "200Gi");
        assert_eq!(cluster.api.state("data-db-0"), (Resizing, Infeasible));
        if is_raised_by_owner {
            cluster.api.edit(
                Kind::Claim,
                "data-db-0",
                json!({"spec": {"resources": objects::requesting(900)}}),
            );
        }
        annotate(&mut cluster, "2Gi");
        assert_eq!(cluster.api.claim("data-db-0").unwrap().request, request);
        assert_eq!(cluster.api.told("db", "keeps its size"), usize::from(is_raised_by_owner));
    }
}

#[test]
fn only_an_ephemeral_volume_skips_the_trash_of_the_claims_that_a_pod_owns() {
    for (claim, retention) in [("db-0-scratch", 0), ("db-0-out", 3600), ("data-db-0", 3600)] {
        let mut cluster = Cluster::new(0, json!({"trashRetention": "1h"}));
        cluster.api.place(claim, 1, "node1");
        cluster.settle();
        let mut pod = objects::bare_pod("db-0", &["db-0-out".into(), "data-db-0".into()]);
        pod["spec"]["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "scratch", "ephemeral": {}}));
        cluster.api.create(Kind::Pod, pod).unwrap();
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "db-0", "uid": "1", "controller": true});
        cluster.api.edit(Kind::Claim, claim, json!({"metadata": {"ownerReferences": [owner]}}));
        cluster.settle();
        cluster.api.force(&Api::target(Kind::Pod, "db-0"));
        cluster.settle();
        let record = &cluster.api.volume_of(claim).unwrap().spec.volume;
        assert_eq!(record.trash_retention, Some(Span::seconds(retention)), "{claim}");
    }
}

#[test]
fn a_record_keeps_a_claims_short_annotations_and_none_of_kubernetes() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 1, "node1");
    cluster.settle();
    cluster.api.annotate("a0", "meta.helm.sh/release-name", "shop");
    cluster.api.annotate("a0", "kubectl.kubernetes.io/last-applied-configuration", "{}");
    for (key, length) in [("a", 900), ("b", 901), ("c", 902), ("d", 5000)] {
        cluster.api.annotate("a0", key, &"x".repeat(length));
    }
    cluster.settle();
    let found = &cluster.nodes[0].disk.values().next().unwrap().found;
    let keys = Vec::from_iter(found.manifest.volume.claim.annotations.keys());
    assert_eq!(keys, ["a", "b", "meta.helm.sh/release-name"]);
}

#[test]
fn a_pool_has_one_event_when_a_kind_of_problem_appears_and_one_when_all_have_gone() {
    let mut cluster = Cluster::new(0, json!({}));
    for claim in ["big", "bigger"] {
        cluster.api.place(claim, 99, "node1");
        cluster.settle();
    }
    assert_eq!(cluster.api.told(POOL, "is pending (NoRoom)"), 1);
    for claim in ["big", "bigger"] {
        cluster.api.delete(&Api::target(Kind::Claim, claim)).unwrap();
        cluster.settle();
    }
    assert_eq!(cluster.api.told(POOL, "nothing needs attention"), 1);
}

#[test]
fn another_pools_trash_is_named_only_if_purging_it_gives_room() {
    for (capacity, times) in [(None, 1), (Some("1Gi"), 0)] {
        let mut cluster = Cluster::new(0, json!({"trashRetention": "1h"}));
        cluster.deploy("a", &[4]);
        cluster.wait(10);
        cluster.undeploy("a");
        cluster.api.remove(Kind::Claim, "a0");
        let (mut pool, mut config) = (objects::pool(json!({})), objects::config());
        (pool["metadata"]["name"], config["metadata"]["name"]) = (json!("other"), json!("other"));
        config["spec"]["pool"] = json!("other");
        config["spec"]["paths"][0]["capacity"] = json!(capacity);
        cluster.api.create(Kind::Pool, pool).unwrap();
        cluster.api.create(Kind::Config, config).unwrap();
        cluster.wait(10);

        let mut big = objects::claim("b0", 11);
        big["spec"]["storageClassName"] = json!("other");
        cluster.api.create(Kind::Claim, big).unwrap();
        cluster.deploy("b", &[11]);
        cluster.wait(10);

        assert_eq!(cluster.api.state("b0"), (Pending, NoRoom));
        assert_eq!(cluster.api.told("b0", "purge --trash"), times, "capacity {capacity:?}");
    }
}

#[test]
fn the_advice_for_a_full_volume_follows_the_room_on_its_node() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.cordon("node2");
    // With no slot left, the published capacity is 0 throughout.
    let limit = json!({"spec": {"volumeLimit": {"max": 2, "reservedSlots": 0}}});
    cluster.api.edit(Kind::Config, POOL, limit);
    cluster.nodes[0].volumes_fill_up = true;
    cluster.deploy("a", &[1]);
    cluster.settle();
    // An adopted claim has no such annotation.
    let no_node = json!({"metadata": {"annotations": {names::SELECTED_NODE: null}}});
    cluster.api.edit(Kind::Claim, "a0", no_node);
    cluster.settle();
    let says = |api: &Api, words| {
        api.claim("a0").unwrap().annotation(names::MESSAGE).unwrap().contains(words)
    };
    assert!(says(&cluster.api, "grow it with"));

    cluster.deploy("b", &[1]);
    cluster.settle();
    cluster.api.annotate("a0", names::AUTO_GROW, "false");
    cluster.set_auto_growth(json!({"limit": "9Gi", "step": "100%"}));
    for _ in 0..4 {
        cluster.fill_to("b0", 90).unwrap();
        cluster.settle();
    }
    assert_eq!(cluster.api.claim("b0").unwrap().capacity, Bytes::gib(9));
    assert!(says(&cluster.api, "node1 has no room to grow it"));
}
