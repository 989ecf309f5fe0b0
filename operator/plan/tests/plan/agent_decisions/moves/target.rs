//! A target, from its admission to its commit.

use localpool_api::{Bytes, Intent, Phase::*, Reason, Repair};
use localpool_plan::{
    agent::*,
    model::{Pv, PvPhase, VolumeCopy},
};

use super::scene::{Answer::*, *};
use crate::objects::PATH;

fn running(scene: &Scene, token: Option<&str>) -> Findings {
    let mut findings = Findings::default();
    findings.rounds.begin(token.map(Into::into), None, scene.now);
    findings
}

fn ended(scene: &Scene, token: Option<&str>, end: RoundEnd) -> Findings {
    let mut findings = running(scene, token);
    findings.rounds.end(end, Figures::default(), scene.now);
    findings
}

#[test]
fn a_target_is_made_as_often_as_it_takes_and_a_refusal_is_for_good() {
    let scene = scene();
    let new = scene.target(Intent::Fill, None);
    let (filling, refused) = (in_phase(&new, Filling), in_phase(&new, Refused));
    let stored = |state| present(&scene.target_in(state));
    let vanished = Lookup::DataMissing(Box::new(scene.target_in(Stored::Filled)));
    let away = Lookup::Fault(cause(Reason::DiskMissing));
    let damaged = Lookup::Fault(cause(Reason::RecordUnreadable));
    let (none, erasing) =
        (Findings::default, Findings { is_erase_job_running: true, ..Findings::default() });
    let table = [
        (&new, Lookup::Absent, none(), Do(Step::CreateIncoming)),
        (&filling, Lookup::Absent, none(), Do(Step::CreateIncoming)),
        (&filling, stored(Stored::Creating), none(), Do(Step::CreateIncoming)),
        (&filling, vanished, none(), Do(Step::Erase)),
        (&filling, stored(Stored::Erasing), none(), Do(Step::Erase)),
        (&filling, stored(Stored::Erasing), erasing, Say(Filling, None)),
        (&new, Lookup::Absent, failed(Reason::NoRoom), Say(Refused, Some(Reason::NoRoom))),
        (&new, Lookup::Unrecorded, none(), Do(Step::CreateIncoming)),
        (&new, Lookup::InTrashAndInPlace, none(), Say(Refused, Some(Reason::DirectoryTaken))),
        (&new, away.clone(), none(), Say(Refused, Some(Reason::DiskMissing))),
        (&filling, away, none(), Say(Unavailable, Some(Reason::DiskMissing))),
        (&filling, damaged, none(), Say(Refused, Some(Reason::RecordUnreadable))),
        (&filling, Lookup::Replaced, none(), Say(Refused, Some(Reason::DiskChanged))),
        (&refused, Lookup::Absent, none(), Say(Refused, None)),
        (&refused, stored(Stored::Filling), none(), Say(Refused, None)),
    ];
    for (row, (copy, lookup, findings, expected)) in table.into_iter().enumerate() {
        assert_eq!(scene.answer(copy, &lookup, &findings), expected, "row {row}");
    }
}

#[test]
fn a_committed_copy_is_never_written_to_or_erased_for_an_outdated_fill() {
    let scene = scene();
    let ready = scene.target_in(Stored::Ready);
    let gone = Say(Unavailable, Some(Reason::DataMissing));
    let table = [
        (present(&ready), Say(Ready, None)),
        (Lookup::DataMissing(Box::new(ready)), gone.clone()),
        (present(&scene.target_in(Stored::Trashed { expires: scene.now })), gone),
        (
            present(&scene.superseded_in(Stored::SetAside)),
            Say(Unavailable, Some(Reason::Superseded)),
        ),
    ];
    for (lookup, expected) in table {
        for token in [None, Some("t2")] {
            let copy = scene.target(Intent::Fill, token);
            assert_eq!(scene.answer(&copy, &lookup, &Findings::default()), expected);
        }
    }
}

#[test]
fn the_last_round_begins_at_once_and_its_token_keeps_the_copy_unwritten() {
    use RoundEnd::{Cancelled, Failed, Finished};
    let scene = scene();
    let (token, other) = (Some(TOKEN), Some("t2"));
    let start = |last: Option<&str>| Do(Step::StartRound { last: last.map(Into::into) });
    let (failure, too_large) = (cause(Reason::CopyFailed), cause(Reason::DoesNotFit));
    // The token that is asked for, the record, and the rounds so far.
    let table = [
        (None, Stored::Filling, Findings::default(), start(None)),
        (None, Stored::Filling, running(&scene, None), Say(Filling, None)),
        (None, Stored::Filling, ended(&scene, None, Finished), Say(Filling, None)),
        (token, Stored::Filling, running(&scene, None), Do(Step::StopRound)),
        (token, Stored::Filling, ended(&scene, None, Finished), start(token)),
        (token, Stored::Filling, ended(&scene, None, Failed(failure.clone())), start(token)),
        (token, Stored::Filling, running(&scene, token), Say(Filling, None)),
        (token, Stored::Filling, ended(&scene, token, Cancelled), start(token)),
        (token, Stored::Filling, ended(&scene, token, Failed(failure)), Say(Filling, None)),
        (
            token,
            Stored::Filling,
            ended(&scene, token, Finished),
            Do(Step::MarkFilled(TOKEN.into())),
        ),
        (
            token,
            Stored::Filling,
            Findings {
                failure: Some(cause(Reason::DirectoryTaken)),
                ..ended(&scene, token, Finished)
            },
            Say(Refused, Some(Reason::DirectoryTaken)),
        ),
        (other, Stored::Filling, ended(&scene, token, Finished), start(other)),
        (other, Stored::Filling, running(&scene, token), Do(Step::StopRound)),
        (None, Stored::Filling, running(&scene, token), Do(Step::StopRound)),
        (token, Stored::Filled, Findings::default(), Say(Filling, None)),
        (other, Stored::Filled, Findings::default(), Do(Step::ResumeFilling)),
        (None, Stored::Filled, Findings::default(), Do(Step::ResumeFilling)),
        (
            None,
            Stored::Filling,
            ended(&scene, None, RoundEnd::Refused(too_large)),
            Say(Refused, Some(Reason::DoesNotFit)),
        ),
    ];
    for (row, (token, state, findings, expected)) in table.into_iter().enumerate() {
        let (copy, found) = (scene.target(Intent::Fill, token), scene.target_in(state));
        let answer = scene.answer(&copy, &present(&found), &findings);
        assert_eq!(answer, expected, "row {row}");
        if answer == Say(Filling, None) {
            let status = scene.status(&copy, &found, &findings);
            assert_eq!(status.fill.as_ref().unwrap().complete, found.filled_from, "row {row}");
            let rests = next_retry(&copy, &status, &findings, scene.now).is_none();
            assert_eq!(rests, state == Stored::Filled, "row {row}");
        }
    }
}

#[test]
fn growth_interrupts_a_round_once_and_is_then_tried_between_rounds() {
    let scene = scene();
    let (mut copy, found) = (scene.target(Intent::Fill, None), scene.target_in(Stored::Filling));
    copy.spec.volume.size = Bytes::gib(2);
    let answer = |copy: &VolumeCopy, findings| scene.answer(copy, &present(&found), &findings);
    let grow = Do(Step::Grow(Bytes::gib(2)));

    assert_eq!(answer(&copy, running(&scene, None)), Do(Step::StopRound));
    assert_eq!(answer(&copy, Findings::default()), grow);
    let status = scene.status(&copy, &found, &failed(Reason::NoRoom));
    assert_eq!((status.phase, status.size, &status.fault), (Filling, Bytes::gib(1), &None));
    assert_eq!(status.growth.as_ref().unwrap().fault, Some(cause(Reason::NoRoom)));

    copy.status = Some(status.clone());
    assert_eq!(answer(&copy, Findings::default()), Do(Step::StartRound { last: None }));
    assert_eq!(scene.status(&copy, &found, &running(&scene, None)), status);
    assert_eq!(answer(&copy, ended(&scene, None, RoundEnd::Finished)), grow);
}

#[test]
fn only_a_live_pv_that_is_committed_to_a_filled_copy_commits_it() {
    let scene = scene();
    let (filled, filling) = (scene.target_in(Stored::Filled), scene.target_in(Stored::Filling));
    let mut recorded = filled.clone();
    recorded.manifest.volume.pv_uid = Some("new".into());
    let (committed, uncommitted) = (scene.committed_pv(), scene.uncommitted_pv());
    let mut elsewhere = committed.clone();
    elsewhere.ours.as_mut().unwrap().node = "node2".into();
    let released = Pv { phase: PvPhase::Released, ..committed.clone() };
    let mut from_yaml = released.clone();
    from_yaml.meta.uid = "other".into();
    let record = Do(Step::Record(Box::new(recorded.manifest.clone())));
    let waits = Say(Unavailable, Some(Reason::Switching));
    let incomplete = Say(Unavailable, Some(Reason::CopyFailed));
    let table = [
        (Intent::Keep, &filled, Findings::default(), Do(Step::ReadPv)),
        (Intent::Keep, &filled, read(Some(&committed)), record.clone()),
        (Intent::Keep, &recorded, read(Some(&committed)), Do(Step::Commit)),
        (Intent::Keep, &recorded, read(Some(&uncommitted)), waits.clone()),
        (Intent::Keep, &recorded, read(Some(&scene.pv)), waits.clone()),
        (Intent::Keep, &recorded, read(Some(&elsewhere)), waits.clone()),
        (Intent::Keep, &recorded, read(None), waits.clone()),
        (Intent::Adopt, &recorded, read(None), waits),
        (Intent::Keep, &filling, read(Some(&committed)), incomplete.clone()),
        (Intent::Adopt, &filling, read(Some(&committed)), incomplete),
        (Intent::Erase, &filled, read(Some(&released)), record),
        (Intent::Erase, &filled, read(Some(&from_yaml)), Do(Step::Commit)),
        (Intent::Release, &recorded, read(Some(&released)), Do(Step::Commit)),
        (Intent::Erase, &filled, read(Some(&uncommitted)), Say(Done, None)),
    ];
    for (row, (intent, found, findings, expected)) in table.into_iter().enumerate() {
        let copy = VolumeCopy { saved_pv: Some("{}".into()), ..scene.target(intent, None) };
        assert_eq!(scene.answer(&copy, &present(found), &findings), expected, "row {row}");
    }
}

#[test]
fn a_target_needs_room_and_a_slot_and_no_free_claim_name() {
    type Change = fn(&mut Scene);
    let table: [(Change, _, _); 3] = [
        (|_| {}, 10, Some(Reason::NoRoom)),
        (
            |it| it.inventory.pool_node.as_mut().unwrap().spec.slots = Some(1),
            1,
            Some(Reason::NoSlot),
        ),
        (|it| it.inventory.pool_volumes.clear(), 1, None),
    ];
    for (change, gib, refusal) in table {
        let mut scene = scene();
        change(&mut scene);
        let mut copy = scene.target(Intent::Fill, None);
        copy.spec.volume.size = Bytes::gib(gib);
        let admitted = scene.inventory.admit(&copy.name, &copy.spec.volume);
        assert_eq!(admitted.err().map(|it| it.reason), refusal);
    }
}

#[test]
fn nothing_but_its_own_data_is_taken_for_a_copy_that_is_out_of_sight() {
    let mut scene = scene();
    let (fill, keep) = (scene.target(Intent::Fill, None), scene.target(Intent::Keep, None));
    // Its data is gone, and somebody's files are in its directory.
    let answers = Answers {
        has_data: Some(false),
        has_unclaimed_data: Some(true),
        is_directory_unclaimed: Some(true),
        ..Answers::default()
    };
    let repair = Repair { directories: vec!["second".into()], ..Repair::default() };
    for found in [scene.target_in(Stored::Filled), scene.superseded_in(Stored::SetAside)] {
        let missing = Lookup::DataMissing(Box::new(found.clone()));
        let looking = scene.inventory.look_up(&keep, Some(&found), &answers);
        assert_eq!(looking, Looking::Known(missing.clone()));
        assert_eq!(mend_record(&repair, &keep, &missing, false), RecordMend::Leave);
    }

    let discarded = Answers {
        has_unclaimed_data: Some(false),
        recorded_owner: Some(None),
        has_files: Some(false),
        marker: Some(Some(keep.spec.volume.clone())),
        ..Answers::default()
    };
    assert_eq!(scene.inventory.look_up(&keep, None, &discarded), Looking::Known(Lookup::Absent));

    scene.put(&fill, None);
    let expected = scene.inventory.expected_copies(PATH, &fill.spec.volume.disk);
    assert!(expected.iter().all(|(name, _)| name != fill.name.as_str()));
    assert!(!is_confirmed(&fill, Some(&scene.committed_pv())));
}
