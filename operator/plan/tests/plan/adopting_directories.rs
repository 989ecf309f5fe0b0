//! `adopt --directory`, for a new claim and for one that waits.

use localpool_api::ReclaimPolicy;
use localpool_plan::model::{Binding, Kind};
use serde_json::json;

use crate::{
    model::{Api, Cluster, Command, Exit},
    objects,
};

const CLAIM: &str = "photos";

fn adopt(directory: &str, claim: &str) -> Command {
    Command::AdoptDirectory(directory.into(), claim.into())
}

/// node1 has the directory `pictures`.
fn with_directory(has_claim: bool) -> Cluster {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.nodes[0].foreign_directories.insert("pictures".into(), Some("holiday".into()));
    if has_claim {
        cluster.api.create(Kind::Claim, objects::claim(CLAIM, 1)).unwrap();
    }
    cluster
}

fn assert_refused(exit: Exit, words: &str) {
    assert!(matches!(&exit, Exit::Refused(why) if why.contains(words)), "{exit:?}");
}

#[test]
fn a_second_run_finishes_wherever_the_first_was_interrupted() {
    for has_claim in [false, true] {
        for requests in 0.. {
            let mut cluster = with_directory(has_claim);
            let exit = cluster.run_up_to(&adopt("pictures", CLAIM), requests);
            cluster.wait(60);
            assert_eq!(cluster.run(&adopt("pictures", CLAIM)), Exit::Done, "{requests}");
            cluster.settle();

            let claim = cluster.api.claim(CLAIM).unwrap();
            let pv = cluster.api.truth.pv(&claim.volume_name()).unwrap();
            assert_eq!((claim.binding, pv.reclaim_policy), (Binding::Bound, ReclaimPolicy::Retain));
            let on_disk: Vec<_> =
                cluster.nodes[0].disk.iter().map(|(name, it)| (name, it.data.as_deref())).collect();
            assert_eq!(on_disk, [(&pv.copy, Some("holiday"))], "{requests}");
            cluster.assert_at_rest(false);
            if exit == Exit::Done {
                break;
            }
        }
    }
}

#[test]
fn a_directory_that_the_agent_refuses_leaves_everything_as_it_was() {
    for has_claim in [false, true] {
        let mut cluster = with_directory(has_claim);
        assert_refused(cluster.run(&adopt("picutres", CLAIM)), "picutres is not adopted");
        cluster.settle();
        assert_eq!(
            cluster.api.claim(CLAIM).map(|claim| claim.volume.clone()),
            has_claim.then_some(None)
        );
        assert_eq!(cluster.api.truth.copy_count(), 0);
        assert_eq!(cluster.run(&adopt("pictures", CLAIM)), Exit::Done);
    }
}

#[test]
fn neither_a_claim_nor_a_directory_is_given_away_twice() {
    let mut cluster = with_directory(false);
    cluster.api.place("other", 1, "node1");
    cluster.settle();
    assert_refused(cluster.run(&adopt("pictures", "other")), "has the volume pvc-");
    assert_eq!(cluster.run(&adopt("pictures", CLAIM)), Exit::Done);
    assert_refused(cluster.run(&adopt("pictures/2020", "year")), "of claim shop/photos");

    let volume = cluster.api.claim(CLAIM).unwrap().volume_name();
    cluster.api.delete(&Api::target(Kind::Claim, CLAIM)).unwrap();
    cluster.api.delete(&volume.target()).unwrap();
    cluster.settle();
    assert_refused(cluster.run(&adopt("pictures", CLAIM)), &format!("restore {volume}`"));
}
