//! The data that `restore` offers.

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::Time};
use localpool_api::{
    Intent, PoolNode, PoolNodeStatus, PoolVolume, PoolVolumeSpec, Stray, StrayKind, VolumeRecord,
};
use localpool_plan::{model::World, rules::restorable::candidates};

#[test]
fn a_second_restore_from_the_trash_keeps_the_directory_that_the_first_chose() {
    let mut record = VolumeRecord { directory: "db".into(), ..Default::default() };
    (record.claim.namespace, record.claim.name) = ("shop".into(), "db".into());
    let (kind, expires) = (StrayKind::Trash, Some(Time(Default::default())));
    let trash =
        Stray { name: "pvc-1".into(), kind, expires, volume: record.clone(), superseded_by: None };
    let mut node = PoolNode::new("node1", Default::default());
    node.status = Some(PoolNodeStatus { strays: vec![trash], ..Default::default() });
    let mut world = World::default();
    world.put(node);
    let directories = |world: &World| -> Vec<String> {
        candidates(world).into_iter().map(|it| it.record.directory).collect()
    };
    assert_eq!(directories(&world), ["db"]);

    let mut claim = PersistentVolumeClaim::default();
    (claim.metadata.namespace, claim.metadata.name) = (Some("shop".into()), Some("db".into()));
    claim.spec.get_or_insert_default().volume_name = Some("pvc-1".into());
    let volume = VolumeRecord { directory: "pvc-1_shop_db".into(), ..record };
    let (node, intent) = ("node1".into(), Intent::Adopt);
    let spec = PoolVolumeSpec { node, volume, intent, ..Default::default() };
    world.put(claim);
    world.put(PoolVolume::new("pvc-1", spec));

    assert_eq!(directories(&world), ["pvc-1_shop_db"]);
}
