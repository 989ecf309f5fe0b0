//! What `drain` plans, and when it calls a node or a disk empty.

use localpool_api::{Cause, Reason, RestartPods, StrayKind, VolumeMove};
use localpool_plan::{
    model::{Key, Timestamp},
    rules::moves::{
        drain::{DrainPlan, DrainRequest, plan_drain},
        remains::{is_known, open_paths, paths_on_same_disk, remains},
    },
};
use serde_json::json;

use crate::{
    by_hand::Built,
    objects::{self, NAMESPACE},
};

fn request(place: &str) -> DrainRequest {
    let (place, restart_pods) = (place.parse().unwrap(), RestartPods::Owned);
    DrainRequest { place, namespace: None, restart_pods, bandwidth: None }
}

fn plan(built: &mut Built, request: &DrainRequest) -> DrainPlan {
    plan_drain(&mut built.0, request, Timestamp::default())
}

/// Each move's claims with their targets.
fn routes(plan: &DrainPlan) -> Vec<String> {
    let moves = plan.moves.iter().map(|preview| {
        let targets = preview.volumes.iter().map(|it| &it.target);
        let each =
            targets.map(|it| format!("{}>{}:{}", it.volume.claim.name, it.node, it.volume.path));
        each.collect::<Vec<_>>().join(" ")
    });
    moves.collect()
}

fn blocked(plan: &DrainPlan) -> Vec<(&str, Reason)> {
    plan.blocked.iter().map(|(claims, cause)| (claims[0].name.as_str(), cause.reason)).collect()
}

#[test]
fn room_is_added_up_across_the_moves_and_given_back_afterwards() {
    let mut built = Built::new();
    built.in_use("a@node1:/a").in_use("b@node1:/a").in_use("c@node1:/b");
    built.in_use("x@node2:/a").in_use("y@node2:/b");

    for _ in 0..2 {
        let plan = plan(&mut built, &request("node1"));
        assert_eq!(routes(&plan), ["a>node2:/a", "b>node2:/b"]);
        assert_eq!(blocked(&plan), [("c", Reason::NoRoom)]);
        assert!(plan.moves.iter().all(|it| it.spec.node.is_none() && !it.spec.leave_path));
    }
}

#[test]
fn a_disks_volumes_stay_on_their_node_while_it_has_room() {
    let mut built = Built::new();
    built.in_use("a@node1:/a").in_use("b@node1:/a").in_use("c@node1:/b");

    let plan = plan(&mut built, &request("node1:/a"));

    assert_eq!(routes(&plan), ["a>node1:/b", "b>node2:/a"]);
    assert!(plan.moves.iter().all(|it| it.spec.leave_path));
}

#[test]
fn the_claims_of_a_pod_share_a_move_and_a_bare_pod_needs_consent() {
    let mut built = Built::new();
    built.in_use("a@node1:/a").in_use("b@node1:/b").in_use("c@node1:/b");
    built.running(objects::pod("db", &["a".into(), "b".into()]), "node1");
    built.running(objects::bare_pod("tool", &["c".into()]), "node1");

    let owned = plan(&mut built, &request("node1"));
    let any =
        plan(&mut built, &DrainRequest { restart_pods: RestartPods::Any, ..request("node1") });

    assert_eq!(
        (owned.moves.len(), &owned.moves[0].spec.claims),
        (1, &vec!["a".into(), "b".into()])
    );
    assert_eq!(owned.moves[0].pods, ["db"]);
    assert_eq!(blocked(&owned), [("c", Reason::RestartNotAllowed)]);
    assert_eq!((any.moves.len(), any.blocked.len()), (2, 0));
}

#[test]
fn a_second_run_follows_an_unfinished_move_and_repeats_a_failed_one_under_another_name() {
    let mut built = Built::new();
    built.in_use("a@node1:/a");
    let first = plan(&mut built, &request("node1")).moves.remove(0);
    let created = |phase| {
        let metadata = json!({"namespace": NAMESPACE, "name": first.key.name});
        json!({"metadata": metadata, "spec": first.spec, "status": {"phase": phase}})
    };

    let again = plan(built.put::<VolumeMove>(created("Waiting")), &request("node1"));
    assert_eq!((again.moves.len(), Vec::from_iter(&again.under_way)), (0, vec![&first.key]));

    let again = plan(built.put::<VolumeMove>(created("Failed")), &request("node1"));
    assert!(again.under_way.is_empty() && again.moves[0].key != first.key);
}

#[test]
fn a_claim_of_another_namespace_is_left_and_counted() {
    let mut built = Built::new();
    built.in_use("a@node1:/a");

    let plan =
        plan(&mut built, &DrainRequest { namespace: Some("other".into()), ..request("node1") });

    assert!(plan.moves.is_empty() && plan.unmovable[0].contains("claim shop/a is in another"));
}

#[test]
fn a_place_is_empty_only_if_nothing_could_be_lost_with_it() {
    const OLD: &str = "a@node1:/a";
    const NEW: &str = "a.localpool-copy-7@node2:/a";
    const RESTORE_OLD: &str = "the only copy of claim shop/a, whose new copy is lost or has no PV; \
                               restore it with `kubectl localpool restore a --from node1:/a`";
    fn report(built: &mut Built, edit: fn(&mut localpool_api::PathStatus)) -> &mut Built {
        built.edit_node("node1", |it| edit(&mut it.status.as_mut().unwrap().paths[0]))
    }
    type Scene = fn(&mut Built) -> &mut Built;
    let table: [(Scene, Option<&str>); 16] = [
        (|it| it.in_use("a@node1:/b"), None),
        (|it| it.stray(OLD, StrayKind::Trash, None), None),
        (|it| it.trashed_by_move(OLD, NEW).in_use(NEW), None),
        (|it| it.trashed_by_move(OLD, NEW).lost(NEW, Reason::DiskMissing), Some("the only copy")),
        // With no PV, the new copy has either gone with its claim, or been lost.
        (|it| it.trashed_by_move(OLD, NEW), None),
        (|it| it.trashed_by_move(OLD, NEW).not_ready("node2"), Some("the only copy")),
        (|it| it.trashed_by_move(OLD, NEW).orphan(NEW), Some(RESTORE_OLD)),
        (|it| it.set_aside(OLD, NEW), Some("until it was moved")),
        (|it| it.released(OLD), Some("PV a has no claim")),
        (|it| it.orphan(OLD), Some("localpool restore a`")),
        (|it| it.stray(OLD, StrayKind::Released, None), Some("localpool restore a`")),
        (|it| it.switching("a@node2:/a", "a.localpool-copy-7@node1:/a"), Some("moved here")),
        (|it| it.not_ready("node1"), Some("is NotReady")),
        (|it| report(it, |path| path.unrecorded.push("x".into())), Some("/a/x has no record")),
        (|it| report(it, |path| path.unreadable.push("damaged".into())), Some("damaged")),
        (
            |it| report(it, |path| path.fault = Some(Cause::new(Reason::DiskMissing, "away"))),
            Some("is not known: away"),
        ),
    ];
    let place = "node1:/a".parse().unwrap();
    for (row, (scene, expected)) in table.into_iter().enumerate() {
        let left = remains(&scene(&mut Built::new()).0, &place);
        assert_eq!(left.is_empty(), expected.is_none(), "row {row}: {left:?}");
        assert!(left.others.concat().contains(expected.unwrap_or_default()), "row {row}: {left:?}");
    }
    // Until the commit the source is the volume, whatever the PV names.
    let left = remains(&Built::new().switching(OLD, NEW).0, &place);
    assert_eq!(Vec::from_iter(left.claims), [Key::new(NAMESPACE, "a")]);
}

#[test]
fn a_misspelt_place_an_open_path_and_a_shared_disk_are_noticed() {
    let mut built = Built::new();
    let [node, path, no_node, no_path] =
        ["node1", "node1:/a/", "node9", "node1:/c"].map(|it| it.parse().unwrap());
    let known = [&node, &path, &no_node, &no_path].map(|place| is_known(&built.0, place));
    assert_eq!(known, [true, true, false, false]);
    assert_eq!(
        (open_paths(&built.0, &path).len(), paths_on_same_disk(&built.0, &path)),
        (1, vec![])
    );

    built.edit_node("node1", |it| {
        it.spec.paths[0].cordon = true;
        it.status.as_mut().unwrap().paths[1].filesystem = Some("/a".into());
    });

    assert_eq!([&node, &path].map(|place| open_paths(&built.0, place).len()), [1, 0]);
    assert_eq!(paths_on_same_disk(&built.0, &path), ["/b"]);
}
