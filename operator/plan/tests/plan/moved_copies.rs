//! What `restore`, `release` and `doctor` make of a volume that has moved.

use localpool_api::{CopyPlace, Phase, Reason, StrayKind};
use localpool_plan::{
    model::{Key, Timestamp, World},
    reconcile::repair::{release::Release, restore::Restore},
    rules::{
        claim::assess::explain,
        invariants::{breach::Breach, check::check},
        releasable::{arriving_volumes, lost_volumes},
        restorable::Candidate,
        restore_choice::{Subject, choose, choose_all},
    },
};
use serde_json::json;

use crate::{
    by_hand::Built,
    objects::{self, NAMESPACE},
};

const OLD: &str = "db@node1:/a";
const NEW: &str = "db.localpool-copy-7@node2:/a";
const NEWEST: &str = "db.localpool-copy-9@node2:/b";
const BESIDE: &str = "db.localpool-copy-7@node1:/a";

type Scene = fn(&mut Built) -> &mut Built;

fn world(scene: Scene) -> World {
    let mut built = Built::new();
    scene(&mut built);
    built.0
}

/// What `restore ARGUMENTS` would bring back, or why it would not.
fn restore(world: &World, arguments: &str) -> Result<String, String> {
    let (name, from) = arguments.split_once("--from ").unwrap_or((arguments, ""));
    let from = (!from.is_empty()).then(|| from.parse().unwrap());
    let chosen = match name.trim() {
        "" => choose_all(world, from.as_ref(), |_| true)
            .chosen
            .into_iter()
            .collect::<Result<_, _>>()?,
        "pvc/db" => Vec::from_iter(choose(
            world,
            &Subject::Claim(Key::new(NAMESPACE, "db")),
            from.as_ref(),
        )?),
        name => Vec::from_iter(choose(world, &Subject::Name(name.into()), from.as_ref())?),
    };
    let check = |candidate: Candidate| {
        let Restore { candidate, .. } = Restore::new(world, candidate, None, NAMESPACE)?;
        Ok(format!("{}@{}", candidate.name, candidate.place()))
    };
    chosen.into_iter().map(check).collect()
}

#[track_caller]
fn assert_restores(scene: Scene, table: &[(&str, Result<&str, &str>)]) {
    let world = world(scene);
    for (arguments, expected) in table {
        let outcome = restore(&world, arguments);
        let is_right = match (&outcome, expected) {
            (Ok(copy), Ok(expected)) => copy == expected,
            (Err(why), Err(expected)) => why.contains(expected),
            _ => false,
        };
        assert!(is_right, "restore {arguments}: {outcome:?}, and not {expected:?}");
    }
}

const BY_NAME: &str = "run `kubectl localpool restore db --from node1:/a`";

#[test]
fn from_the_disks_alone_the_copy_that_no_move_has_replaced_is_the_volume() {
    assert_restores(
        |it| it.trashed_by_move(OLD, NEW).set_aside(NEW, NEWEST).orphan(NEWEST),
        &[
            ("", Ok(NEWEST)),
            ("db", Ok(NEWEST)),
            ("pvc/db", Ok(NEWEST)),
            ("--from node1:/a", Ok("")),
            ("db --from node1", Err(BY_NAME)),
            ("pvc/db --from node1:/a", Err(BY_NAME)),
            ("db --from node1:/a", Ok(OLD)),
            ("db --from node2:/a", Err("restore db.localpool-copy-7 --from node2:/a")),
            ("db.localpool-copy-7", Err("gone for good")),
            ("db.localpool-copy-7 --from node2:/a", Ok(NEW)),
        ],
    );
}

#[test]
fn a_source_is_not_taken_for_a_successor_that_nobody_reports() {
    let table = [("", Err(BY_NAME)), ("db", Err(BY_NAME)), ("db --from node1:/a", Ok(OLD))];
    assert_restores(|it| it.set_aside(OLD, NEW), &table);
    // `mend` has written its record, and does not know the successor.
    assert_restores(|it| it.stray(OLD, StrayKind::Orphan, Some(CopyPlace::default())), &table);
    assert_restores(|it| it.trashed_by_move(OLD, NEW), &[("", Ok("")), ("pvc/db", Err(BY_NAME))]);
}

#[test]
fn after_a_conversion_the_place_does_not_say_which_copy_is_meant() {
    assert_restores(
        |it| it.trashed_by_move(OLD, BESIDE).orphan(BESIDE),
        &[
            ("db", Ok(BESIDE)),
            ("--from node1:/a", Ok(BESIDE)),
            ("db --from node1:/a", Err("restore db.localpool-copy-0 --from node1:/a")),
            ("db.localpool-copy-0 --from node1:/a", Ok(OLD)),
        ],
    );
}

#[test]
fn nobody_guesses_between_two_copies_that_may_both_have_been_written_to() {
    let several = Err("name one of these");
    assert_restores(
        |it| it.orphan(OLD).orphan(NEW),
        &[
            ("", several),
            ("db", several),
            ("pvc/db", several),
            ("db --from node1", Ok(OLD)),
            ("db.localpool-copy-7", Ok(NEW)),
        ],
    );
    assert_restores(|it| it.stray(OLD, StrayKind::Trash, None).orphan(NEW), &[("", several)]);
    let moved_on = Err("was moved to copy db.localpool-copy-9");
    assert_restores(
        |it| it.orphan(OLD).trashed_by_move(NEW, NEWEST),
        &[("", moved_on), ("db", moved_on)],
    );
    assert_restores(
        |it| it.in_use(OLD).not_ready("node1").orphan(NEW),
        &[("", Err("may be older")), ("db", Err("may be older")), ("db --from node2", Ok(NEW))],
    );
}

#[test]
fn a_pv_from_before_the_move_gives_way_to_the_newest_copy() {
    let table = [("", Ok(NEW)), ("db", Ok(NEW)), ("pvc/db", Ok(NEW))];
    assert_restores(|it| it.lost(OLD, Reason::Superseded).orphan(NEW), &table);
    assert_restores(|it| it.lost(OLD, Reason::DataMissing).orphan(NEW), &table);
    assert_restores(
        |it| it.lost(OLD, Reason::Superseded),
        &[("", Err(BY_NAME)), ("pvc/db", Err(BY_NAME)), ("db --from node1:/a", Ok(OLD))],
    );
}

#[test]
fn a_source_comes_back_only_once_its_successor_is_lost_and_has_no_writer() {
    fn writer(built: &mut Built) -> &mut Built {
        built.running(objects::pod("app", &["db".into()]), "node2")
    }
    let table: [(Scene, Result<&str, &str>); 8] = [
        (|it| it.in_use(NEW), Err("is intact at node2:/a")),
        (|it| it.bound(NEW), Err("nothing is known yet")),
        (|it| it.lost(NEW, Reason::Switching), Err("has not said yet")),
        (|it| it.lost(NEW, Reason::RecordMissing), Err("is not gone")),
        (|it| writer(it.lost(NEW, Reason::DiskMissing)), Err("stop it first")),
        (|it| writer(it.in_use(NEW).not_ready("node2")), Err("--force")),
        (|it| it.lost(NEW, Reason::DiskMissing), Ok(OLD)),
        (|it| it.bound(NEW).pool_volume(NEW, Phase::Filling, None).not_ready("node2"), Ok(OLD)),
    ];
    for (row, (scene, expected)) in table.into_iter().enumerate() {
        let (mut trashed, mut aside) = (Built::new(), Built::new());
        scene(trashed.trashed_by_move(OLD, NEW));
        scene(aside.pool_volume(OLD, Phase::SetAside, None));
        for built in [trashed, aside] {
            match (restore(&built.0, "db --from node1:/a"), expected) {
                (Ok(copy), Ok(expected)) => assert_eq!(copy, expected),
                (Err(why), Err(expected)) => assert!(why.contains(expected), "row {row}: {why}"),
                (outcome, _) => panic!("row {row}: {outcome:?}"),
            }
        }
    }
    let healthy: Scene = |it| it.trashed_by_move(OLD, NEW).in_use(NEW);
    assert_restores(healthy, &[("", Ok("")), ("db", Ok("")), ("pvc/db", Ok(""))]);
    let elsewhere = Err("node3:/a has no copy of db, which is in use at node2:/a");
    assert_restores(healthy, &[("db --from node2:/a", Ok("")), ("db --from node3:/a", elsewhere)]);
}

#[test]
fn until_the_commit_restore_waits_and_release_goes_by_the_source() {
    let cancel = Err("delete its VolumeMove");
    assert_restores(
        |it| it.switching(OLD, NEW),
        &[("", Ok("")), ("db", cancel), ("pvc/db", cancel)],
    );

    let release = |world: &World, node: &str| -> Vec<Result<(), String>> {
        let lost = lost_volumes(world, &node.parse().unwrap(), |_| true).unwrap();
        lost.into_iter().map(|pv| Release::new(world, pv).check(world).map(drop)).collect()
    };
    assert_eq!(release(&world(|it| it.switching(OLD, NEW).not_ready("node2")), "node2"), []);
    let refused = release(&world(|it| it.switching(OLD, NEW).not_ready("node1")), "node1");
    assert!(matches!(&refused[..], [Err(why)] if why.contains("delete its VolumeMove")));
    let committed = world(|it| it.trashed_by_move(OLD, NEW).in_use(NEW).not_ready("node2"));
    assert_eq!(release(&committed, "node2"), [Ok(())]);
}

#[test]
fn release_waits_only_for_the_moves_of_its_own_path_and_namespace() {
    let world = world(|it| it.between_pvs(OLD, NEW).lost("log@node1:/b", Reason::DiskMissing));
    let release = |place: &str, namespace: &str| {
        let lost = lost_volumes(&world, &place.parse().unwrap(), |it| it == namespace);
        lost.map(|lost| lost.iter().map(|pv| pv.name.as_str()).collect::<Vec<_>>())
    };

    for place in ["node1", "node1:/a"] {
        assert!(release(place, NAMESPACE).unwrap_err().contains("is switching volume db"));
        assert_eq!(release(place, "another"), Ok(vec![]));
    }
    assert_eq!(release("node1:/b", NAMESPACE), Ok(vec!["log"]));
}

#[test]
fn release_tells_only_of_the_moves_into_its_own_path() {
    let table = [
        (NEW, "node2", 1),
        (NEW, "node2:/a", 1),
        (NEW, "node2:/b", 0),
        (NEW, "node1", 0),
        // The source is there too, so the claim is not left alone.
        (BESIDE, "node1:/a", 0),
    ];
    for (target, place, expected) in table {
        let mut built = Built::new();
        built.switching(OLD, target).in_use("log@node2:/a");
        let arriving = arriving_volumes(&built.0, &place.parse().unwrap()).count();
        assert_eq!(arriving, expected, "{target} and {place}");
    }
}

#[test]
fn a_source_holds_its_claims_name_until_it_is_in_the_trash() {
    let table: [(Scene, Option<&str>); 3] = [
        (|it| it.trashed_by_move(OLD, NEW), None),
        (|it| it.set_aside(OLD, NEW), Some("only if that is gone for good")),
        (
            |it| it.set_aside(OLD, NEW).orphan(NEW),
            Some("restore db.localpool-copy-7 --from node2:/a`"),
        ),
    ];
    for (scene, expected) in table {
        let mut built = Built::new();
        let class = json!({
            "metadata": {"name": objects::POOL}, "provisioner": localpool_api::names::DRIVER,
            "volumeBindingMode": "WaitForFirstConsumer",
            "parameters": {localpool_api::names::POOL_PARAMETER: objects::POOL},
        });
        scene(&mut built).put::<k8s_openapi::api::storage::v1::StorageClass>(class);
        built.put::<k8s_openapi::api::core::v1::PersistentVolumeClaim>(objects::claim("db", 1));
        let claim = built.0.claim(&Key::new(NAMESPACE, "db")).unwrap();
        let cause = explain(&built.0, claim, Timestamp::default()).unwrap().cause;
        assert_eq!(cause.reason == Reason::OrphanHoldsName, expected.is_some(), "{cause:?}");
        assert!(cause.message.contains(expected.unwrap_or_default()), "{cause:?}");
    }
}

#[test]
fn doctor_advises_a_purge_only_of_a_copy_that_another_outlives() {
    // The advice about the first orphan, and whether that names `purge`.
    let table: [(Scene, &str, bool); 6] = [
        (|it| it.set_aside(OLD, NEW).in_use(NEW), "erases only this copy", true),
        (|it| it.set_aside(OLD, NEW).orphan(NEW), "once that copy works", true),
        (|it| it.in_use(OLD).orphan(NEW), "copy out what you need", true),
        (|it| it.set_aside(OLD, NEW), "may be its only copy", false),
        (|it| it.set_aside(OLD, NEW).lost(NEW, Reason::DiskMissing), "gone for good", false),
        (|it| it.lost(OLD, Reason::Superseded).orphan(NEW), "is the newest copy", false),
    ];
    let orphans = |scene| {
        let found = check(&world(scene), Timestamp::default()).into_iter();
        found.filter(|it| it.kind == Breach::Orphan).map(|it| it.message).collect::<Vec<_>>()
    };
    for (scene, advice, purges) in table {
        let message = &orphans(scene)[0];
        assert!(message.contains(advice) && message.contains("purge") == purges, "{message}");
    }
    assert_eq!(orphans(|it| it.trashed_by_move(OLD, NEW).in_use(NEW)), Vec::<String>::new());
}
