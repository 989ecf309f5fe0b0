//! The stages of a copy: how the released fields map to them, and the ways through them.

use std::{cell::RefCell, fs};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Intent, Phase, PoolVolumeSpec, PoolVolumeStatus};
use localpool_plan::model::Stage::{self, *};
use localpool_plan::model::{Kind, VolumeCopy, VolumeName};
use serde_json::json;

use crate::model::{Api, Cluster};

/// An intent, the agent's phase, whether that answers the present spec, and the stage.
const STAGES: [(Intent, Option<Phase>, bool, Stage); 19] = [
    (Intent::Create, None, false, Creating),
    (Intent::Create, Some(Phase::Refused), true, Refused),
    (Intent::Create, Some(Phase::Ready), true, Created),
    (Intent::Adopt, Some(Phase::Unavailable), true, Adopting),
    (Intent::Adopt, Some(Phase::Ready), true, Adopted),
    (Intent::Keep, None, false, InService),
    (Intent::Keep, Some(Phase::Unavailable), true, InService),
    (Intent::Keep, Some(Phase::Fenced), false, InService),
    (Intent::Fence, Some(Phase::Used), true, Fencing),
    (Intent::Fence, Some(Phase::Fenced), false, Fencing),
    (Intent::Fence, Some(Phase::Fenced), true, Fenced),
    (Intent::Discard, Some(Phase::Fenced), false, Discarding),
    (Intent::Discard, Some(Phase::Done), true, Discarded),
    (Intent::Erase, Some(Phase::Unavailable), true, Erasing),
    (Intent::Erase, Some(Phase::Done), false, Erasing),
    (Intent::Erase, Some(Phase::Done), true, Erased),
    (Intent::Release, Some(Phase::Ready), false, Retaining),
    (Intent::Release, Some(Phase::Done), false, Retaining),
    (Intent::Release, Some(Phase::Done), true, Retained),
];

#[test]
fn the_released_fields_give_one_stage_and_an_old_answer_does_not_count() {
    for (intent, phase, is_current, stage) in STAGES {
        let spec = PoolVolumeSpec { intent, ..Default::default() };
        let observed_generation = if is_current { 2 } else { 1 };
        let status = phase.map(|phase| PoolVolumeStatus {
            phase,
            observed_generation,
            ..Default::default()
        });
        assert_eq!(Stage::of(&spec, status.as_ref(), 2), stage, "{intent} {phase:?} {is_current}");
    }
    let keep = PoolVolumeSpec::default;
    let table = [
        (
            PoolVolumeSpec { hold_mounts_until: Some(Time(Default::default())), ..keep() },
            RecreatingPods,
        ),
        (
            PoolVolumeSpec { saved_pods: [("uid".into(), "{}".into())].into(), ..keep() },
            RecreatingPods,
        ),
        (
            PoolVolumeSpec { intent: Intent::Fence, saved_claim: Some("{}".into()), ..keep() },
            ReplacingClaim,
        ),
    ];
    for (spec, stage) in table {
        assert_eq!(Stage::of(&spec, None, 1), stage);
    }
}

#[test]
fn the_manual_draws_every_stage() {
    let page =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/architecture.md"));
    let page = page.unwrap();
    for stage in STAGES.map(|row| row.3).into_iter().chain([RecreatingPods, ReplacingClaim]) {
        assert!(page.contains(&format!("--> {stage:?}")), "nothing leads to {stage:?}");
    }
}

/// The stages that the first copy of claim `a0` is seen in, until the cluster is at rest.
fn stages_until_rest(cluster: &mut Cluster, volume: &VolumeName) -> Vec<Stage> {
    let seen = RefCell::new(Vec::new());
    cluster.reaches(|api| {
        seen.borrow_mut().extend(api.truth.active_copy(volume).map(VolumeCopy::stage));
        false
    });
    let mut seen = seen.into_inner();
    seen.dedup();
    seen
}

#[test]
fn a_volume_is_made_served_and_then_erased_or_retained() {
    for (policy, end) in [("Delete", [Erasing, Erased]), ("Retain", [Retaining, Retained])] {
        let mut cluster = Cluster::new(0, json!({"reclaimPolicy": policy}));
        cluster.api.place("a0", 1, "node1");
        let volume = cluster.api.claim("a0").unwrap().volume_name();
        assert_eq!(stages_until_rest(&mut cluster, &volume), [Creating, Created, InService]);

        cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
        cluster.api.delete(&volume.target()).unwrap();

        assert_eq!(stages_until_rest(&mut cluster, &volume), [InService, end[0], end[1]]);
        assert!(cluster.api.truth.active_copy(&volume).is_none());
    }
}

#[test]
fn a_stranded_unused_volume_is_fenced_before_its_claim_is_replaced() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 1, "node1");
    cluster.settle();
    let volume = cluster.api.claim("a0").unwrap().volume_name();

    cluster.api.cordon("node1");
    cluster.deploy("a", &[1]);

    let expected = [InService, Fencing, Fenced, ReplacingClaim, Discarding, Discarded];
    assert_eq!(stages_until_rest(&mut cluster, &volume), expected);
}

#[test]
fn an_edit_that_a_claim_gets_after_it_was_saved_is_on_its_replacement() {
    let mut cluster = Cluster::new(0, json!({}));
    cluster.api.place("a0", 1, "node1");
    cluster.settle();
    cluster.api.cordon("node1");
    cluster.deploy("a", &[1]);
    assert!(
        cluster.reaches(|api| api.volume_of("a0").is_some_and(|it| it.stage() == ReplacingClaim))
    );

    cluster.api.edit(Kind::Claim, "a0", json!({"metadata": {"labels": {"backup": "daily"}}}));
    cluster.settle();

    assert_eq!(cluster.api.runs_on("a"), Some("node2"));
    assert_eq!(cluster.api.claim("a0").unwrap().labels.get("backup"), Some("daily"));
}
