//! A source at each step of a move, and once it is superseded.

use localpool_api::{Intent, OutgoingStep as Asked, Phase::*, Reason};
use localpool_plan::{
    agent::*,
    model::{Pv, PvPhase, VolumeCopy, after},
};

use super::scene::{Answer::*, *};

#[test]
fn each_step_changes_the_disk_only_as_far_as_the_live_pv_allows() {
    let scene = scene();
    let (ready, aside) = (present(&scene.found), present(&scene.superseded_in(Stored::SetAside)));
    let trashed = present(&scene.superseded_in(Stored::Trashed { expires: scene.now }));
    let hung = Lookup::NotAnswering(cause(Reason::DiskNotAnswering));
    let (own, committed, uncommitted) = (&scene.pv, &scene.committed_pv(), &scene.uncommitted_pv());
    let moved_on = &Pv { copy: own.name.copy(7), ..committed.clone() };
    let set_aside = Do(Step::SetAside(place(&scene.target(Intent::Fill, None))));
    let trash = Do(Step::Trash { expires: after(scene.now, 60 * MINUTE) });
    let (none, waits) = (Findings::default, Say(SetAside, Some(Reason::Switching)));
    let superseded = Say(Unavailable, Some(Reason::Superseded));
    let table = [
        (Asked::Send, &ready, none(), Say(Ready, None)),
        (Asked::Hold, &ready, none(), Say(Ready, None)),
        (Asked::Send, &aside, none(), Say(SetAside, None)),
        (Asked::Hold, &aside, none(), Say(SetAside, None)),
        (Asked::Send, &trashed, none(), superseded.clone()),
        (Asked::SetAside, &ready, none(), set_aside.clone()),
        (
            Asked::SetAside,
            &ready,
            failed(Reason::StillMounted),
            Say(Ready, Some(Reason::StillMounted)),
        ),
        (Asked::SetAside, &aside, none(), set_aside),
        (Asked::SetAside, &Lookup::Absent, none(), Say(Unavailable, Some(Reason::DataMissing))),
        (Asked::Resume, &aside, none(), Do(Step::ReadPv)),
        (Asked::Resume, &aside, read(Some(own)), Do(Step::PutBack)),
        (Asked::Resume, &aside, read(None), Do(Step::PutBack)),
        (Asked::Resume, &aside, read(Some(uncommitted)), waits.clone()),
        (Asked::Resume, &aside, read(Some(committed)), waits.clone()),
        (Asked::Resume, &trashed, read(Some(own)), superseded),
        (Asked::Resume, &ready, none(), Say(Ready, None)),
        (Asked::Resume, &hung, none(), Say(Unavailable, Some(Reason::DiskNotAnswering))),
        (Asked::Retire, &aside, none(), Do(Step::ReadPv)),
        (Asked::Retire, &aside, read(Some(committed)), trash.clone()),
        (Asked::Retire, &aside, read(Some(moved_on)), trash.clone()),
        (Asked::Retire, &aside, read(None), trash),
        (Asked::Retire, &aside, read(Some(uncommitted)), waits.clone()),
        (Asked::Retire, &aside, read(Some(own)), waits),
        (Asked::Retire, &ready, read(Some(committed)), Say(Ready, Some(Reason::NotDeleted))),
        (Asked::Retire, &trashed, none(), Say(Done, None)),
        (Asked::Retire, &Lookup::Absent, none(), Say(Done, None)),
        (Asked::Retire, &Lookup::Replaced, none(), Say(Done, None)),
    ];
    for (row, (step, lookup, findings, expected)) in table.into_iter().enumerate() {
        assert_eq!(scene.answer(&scene.source(step), lookup, &findings), expected, "row {row}");
    }
}

#[test]
fn the_token_is_given_once_the_step_has_succeeded_and_every_spec_is_answered() {
    let scene = scene();
    let (mut copy, aside) = (scene.source(Asked::Hold), scene.superseded_in(Stored::SetAside));
    copy.status.as_mut().unwrap().observed_generation = copy.generation - 1;
    let held = changed_status(&copy, scene.status(&copy, &scene.found, &Findings::default()));
    assert_eq!(held.unwrap().observed_generation, copy.generation);

    let (mut copy, in_use) = (scene.source(Asked::SetAside), failed(Reason::StillMounted));
    let status = scene.status(&copy, &scene.found, &in_use);
    assert_eq!(next_retry(&copy, &status, &in_use, scene.now), Some(Retry::Quickly));
    assert_eq!(scene.status(&copy, &aside, &in_use).set_aside, None);

    let status =
        scene.status(&copy, &aside, &Findings { is_set_aside: true, ..Default::default() });
    assert_eq!(status.set_aside.as_deref(), Some(TOKEN));
    copy.status = Some(status.clone());
    assert_eq!(scene.status(&copy, &aside, &Findings::default()), status);
}

#[test]
fn a_pools_longer_trash_retention_holds_for_a_source() {
    let scene = scene();
    let (mut copy, aside) = (scene.source(Asked::Retire), scene.superseded_in(Stored::SetAside));
    copy.spec.volume.trash_retention = Some("2h".parse().unwrap());
    let trash = Do(Step::Trash { expires: after(scene.now, 120 * MINUTE) });
    assert_eq!(scene.answer(&copy, &present(&aside), &read(None)), trash);
}

#[test]
fn after_a_cancel_the_record_takes_the_new_pvs_uid_even_if_its_claim_is_gone() {
    let scene = scene();
    let with_uid = |pv: &Pv, phase| {
        let mut pv = Pv { phase, ..pv.clone() };
        pv.meta.uid = "third".into();
        pv
    };
    let table = [
        (Asked::Resume, with_uid(&scene.pv, PvPhase::Released), true),
        (Asked::Resume, with_uid(&scene.pv, PvPhase::Bound), true),
        (Asked::Resume, scene.pv.clone(), false),
        (Asked::Resume, with_uid(&scene.uncommitted_pv(), PvPhase::Bound), false),
        (Asked::Send, with_uid(&scene.pv, PvPhase::Released), false),
    ];
    for (row, (step, pv, takes)) in table.into_iter().enumerate() {
        let mut copy = scene.source(step);
        copy.spec.volume.pv_uid = Some("third".into());
        let answer = scene.answer(&copy, &present(&scene.found), &read(Some(&pv)));
        assert_eq!(matches!(answer, Do(Step::Record(_))), takes, "row {row}: {answer:?}");
    }
}

#[test]
fn only_restore_brings_a_superseded_copy_back() {
    let scene = scene();
    let superseded = Say(Unavailable, Some(Reason::Superseded));
    for state in [Stored::SetAside, Stored::Trashed { expires: scene.now }] {
        let (found, findings) = (scene.superseded_in(state), read(Some(&scene.pv)));
        let mut copy = scene.copy.clone();
        let message = scene.status(&copy, &found, &findings).fault.unwrap().message;
        let restore = format!("`kubectl localpool restore {} --from node1:", copy.name);
        assert!(message.contains(scene.second_name().as_str()) && message.contains(&restore));

        use Intent::*;
        // An outdated PV must be able to go, and takes nothing with it.
        for intent in [Discard, Erase, Release] {
            copy.spec.intent = intent;
            assert_eq!(
                scene.answer(&copy, &present(&found), &findings),
                Say(Done, None),
                "{intent}"
            );
        }
        for intent in [Create, Keep, Fence, Fill, Adopt] {
            copy.spec.intent = intent;
            assert_eq!(scene.answer(&copy, &present(&found), &findings), superseded, "{intent}");
        }
        let mut restoring = VolumeCopy { saved_pv: Some("{}".into()), ..copy };
        assert_eq!(scene.answer(&restoring, &present(&found), &findings), superseded);
        restoring.spec.even_if_superseded = true;
        assert_eq!(scene.answer(&restoring, &present(&found), &findings), Do(Step::Untrash));
    }
}

#[test]
fn a_copy_that_one_move_has_set_aside_does_not_obey_another() {
    let scene = scene();
    let (aside, findings) = (scene.superseded_in(Stored::SetAside), read(Some(&scene.pv)));
    let mut mended = aside.clone();
    mended.superseded.as_mut().unwrap().successor = None;
    let superseded = Say(Unavailable, Some(Reason::Superseded));
    let table = [
        (Asked::SetAside, &aside, superseded.clone()),
        (Asked::Resume, &aside, superseded.clone()),
        (Asked::SetAside, &mended, superseded),
        (Asked::Resume, &mended, Do(Step::PutBack)),
    ];
    for (step, found, expected) in table {
        let mut copy = scene.source(step);
        copy.spec.outgoing.as_mut().unwrap().to.name = scene.pv.name.copy(7).to_string();
        assert_eq!(scene.answer(&copy, &present(found), &findings), expected, "{step:?}");
    }
}

#[test]
fn a_source_is_read_only_by_the_copy_and_node_that_it_names() {
    let mut scene = scene();
    let (name, reader, other) =
        (scene.copy.name.clone(), scene.second_name(), scene.pv.name.copy(7));
    let (ready, aside) = (scene.found.clone(), scene.superseded_in(Stored::SetAside));
    let mut for_other = aside.clone();
    for_other.superseded.as_mut().unwrap().successor.as_mut().unwrap().name = other.to_string();
    let table = [
        (Asked::Send, Some(ready.clone()), "node1", &reader, true),
        (Asked::Hold, Some(ready.clone()), "node1", &reader, true),
        (Asked::SetAside, Some(aside.clone()), "node1", &reader, true),
        (Asked::Resume, Some(ready.clone()), "node1", &reader, true),
        (Asked::Retire, Some(aside), "node1", &reader, false),
        (Asked::Send, Some(ready.clone()), "node2", &reader, false),
        (Asked::Send, Some(ready.clone()), "node1", &other, false),
        (Asked::Send, Some(for_other), "node1", &reader, false),
        (Asked::Send, Some(scene.found_in(Stored::Erasing)), "node1", &reader, false),
        (Asked::Send, None, "node1", &reader, false),
    ];
    for (row, (step, found, node, reader, may)) in table.into_iter().enumerate() {
        scene.put(&scene.source(step), found);
        let outcome = scene.inventory.check_reader(&name, &node.into(), reader);
        assert_eq!(outcome.is_ok(), may, "row {row}");
    }
    assert!(
        scene.inventory.sends_to(&"node1".into()) && !scene.inventory.sends_to(&"node2".into())
    );

    scene.put(&scene.copy.clone(), Some(ready));
    assert!(scene.inventory.check_reader(&name, &"node1".into(), &reader).is_err());
    assert!(!scene.inventory.sends_to(&"node1".into()));
}
