//! A StatefulSet's size annotation, which admission has a say in.

use localpool_api::{Bytes, ClaimState::*, Reason::*};
use localpool_plan::model::Kind;
use serde_json::json;

use crate::{
    model::{Api, Cluster, node::Sickness},
    objects::{self, NAMESPACE},
};

const CLAIM: &str = "data-db-0";

fn annotated(size: &str) -> Cluster {
    let mut cluster = Cluster::new(0, json!({}));
    let annotations = json!({"localpool.dev/size.data": size});
    let templates = json!([objects::claim("data", 1)]);
    let set = json!({
        "metadata": {"namespace": NAMESPACE, "name": "db", "annotations": annotations},
        "spec": {"selector": {}, "template": {}, "volumeClaimTemplates": templates},
    });
    cluster.api.create(Kind::StatefulSet, set).unwrap();
    cluster.api.place(CLAIM, 1, "node1");
    cluster
}

#[test]
fn a_volume_is_no_larger_than_admission_allows_and_grows_once_it_does() {
    let mut cluster = annotated("5Gi");
    cluster.api.forbidden.insert(CLAIM.into());

    cluster.wait(600);

    assert_eq!(cluster.api.volume_of(CLAIM).unwrap().promised(), Bytes::gib(1));
    assert_eq!(cluster.api.told(CLAIM, "stays at 1Gi, since the 5Gi"), 1);
    assert!(cluster.api.refusals < 15, "it was asked {} times", cluster.api.refusals);

    cluster.api.forbidden.clear();
    cluster.wait(60);

    assert_eq!(cluster.api.claim(CLAIM).unwrap().capacity, Bytes::gib(5));
}

#[test]
fn a_new_claim_goes_only_where_it_could_grow_to_the_annotated_size() {
    let mut cluster = annotated("11Gi");

    cluster.settle();

    assert_eq!(cluster.api.state(CLAIM), (Pending, NoRoom));
}

#[test]
fn a_claim_that_is_raised_on_a_hung_disk_names_the_disk() {
    let mut cluster = annotated("1Gi");
    cluster.settle();
    cluster.nodes[0].sickness = Some(Sickness::Hung);
    cluster.api.edit(Kind::Claim, CLAIM, json!({"spec": {"resources": objects::requesting(2)}}));
    cluster.reaches(|_| false);
    assert_eq!(cluster.api.state(CLAIM), (Resizing, DiskNotAnswering));
}

#[test]
fn a_disk_whose_size_is_unknown_is_not_called_full() {
    let mut cluster = annotated("1Gi");
    cluster.settle();
    cluster.nodes[0].sickness = Some(Sickness::Hung);
    cluster.restart_operator();
    cluster.reaches(|_| false);
    cluster.api.edit(Kind::Claim, CLAIM, json!({"spec": {"resources": objects::requesting(2)}}));
    cluster.reaches(|_| false);
    assert_eq!(cluster.api.state(CLAIM), (Resizing, DiskNotAnswering));
}

#[test]
fn growth_that_failed_holds_no_room_once_the_claim_has_gone() {
    let mut cluster = annotated("1Gi");
    cluster.settle();
    cluster.nodes[0].sickness = Some(Sickness::ReadOnly);
    cluster.api.edit(Kind::Claim, CLAIM, json!({"spec": {"resources": objects::requesting(8)}}));
    cluster.reaches(|_| false);
    assert_eq!(cluster.api.state(CLAIM), (Resizing, GrowthFailed));
    cluster.api.delete(&Api::target(Kind::Claim, CLAIM)).unwrap();
    cluster.reaches(|_| false);
    assert_eq!(cluster.api.truth.copies().next().unwrap().promised(), Bytes::gib(1));
}

#[test]
fn a_pv_is_not_raised_for_growth_that_the_agent_has_not_tried() {
    let mut cluster = annotated("1Gi");
    cluster.settle();
    cluster.nodes[0].sickness = Some(Sickness::ReadOnly);
    cluster.api.edit(Kind::Claim, CLAIM, json!({"spec": {"resources": objects::requesting(8)}}));
    cluster.reaches(|_| false);
    // What the agent reports while the copy is fenced.
    let copy = cluster.api.volume_of(CLAIM).unwrap().meta.target();
    cluster.power_off(&"node1".into());
    cluster.api.overwrite(&copy, &json!({"status": {"growth": {"fault": null}}}));
    cluster.wait(5);
    assert_eq!(cluster.api.truth.pvs().next().unwrap().capacity, Bytes::gib(1));
}
