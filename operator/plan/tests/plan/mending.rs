//! What the agent makes of damaged files, second copies and disks that hang.

use localpool_api::{Cause, ClaimState, GrowthStatus, Intent, Phase, Reason};
use localpool_plan::{
    agent::{
        Findings, IdentityFile::*, IdentityMend::*, LiveObjects, Lookup, Next, Remover, Step,
        Stored, Traces, is_needed, mend_identity, next,
    },
    model::{Kind, Origin, VolumeCopy, origin},
    rules::claim::assess::explain,
};
use serde_json::json;

use crate::{agent::with_data, model::Cluster};

#[test]
fn an_identity_is_written_anew_only_for_a_disk_that_shows_it_is_the_expected_one() {
    let write = |disk: &str| Some(Write(Some(disk.into())));
    // The file, the disks that PVs and records name, whether the PVs' data is there, and the mend.
    // The node expects "ours".
    let table = [
        (Says("ours"), &["ours"][..], &["ours"][..], true, None),
        (Damaged, &["ours"], &["ours"], true, write("ours")),
        (Missing, &["ours"], &["ours"], true, write("ours")),
        (Says("other"), &["ours"], &["ours"], true, write("ours")),
        // All of .localpool is gone, or something has written to the bare mount point.
        (Missing, &["ours"], &[], true, Some(AskAbout("db".into()))),
        (Damaged, &["ours"], &[], true, Some(AskAbout("db".into()))),
        (Says("other"), &["ours"], &[], true, Some(AskAbout("db".into()))),
        // The disk is not mounted, or is blank.
        (Missing, &["ours"], &[], false, None),
        // Another disk is mounted, perhaps with directories of the same names or a stray record.
        (Says("other"), &["ours"], &["other"], true, None),
        (Says("other"), &["ours"], &["other", "ours"], true, None),
        (Missing, &["ours"], &["other"], true, None),
        (Damaged, &["ours"], &["other"], true, write("other")),
        (Damaged, &["ours"], &[], false, Some(Write(None))),
        // Nothing was ever made there, so nothing can be mistaken.
        (Damaged, &[], &[], false, write("ours")),
        // paths.json came from another node.
        (Says("other"), &["other"], &["other"], false, Some(Remember("other".into()))),
    ];
    for (file, of_pvs, of_records, has_data_of_pvs, mend) in table {
        let disks_of_records = of_records.iter().map(|disk| disk.to_string()).collect();
        let directory_with_data = has_data_of_pvs.then(|| "db".into());
        let mut traces = Traces { disks_of_records, directory_with_data, is_vouched_for: false };
        assert_eq!(mend_identity(file, Some("ours"), of_pvs, &traces), mend, "{file:?} {traces:?}");

        // A person's word settles only what was asked. It does not overrule another disk's records.
        traces.is_vouched_for = has_data_of_pvs;
        let mend = if matches!(mend, Some(AskAbout(_))) { write("ours") } else { mend };
        assert_eq!(mend_identity(file, Some("ours"), of_pvs, &traces), mend, "{file:?} {traces:?}");
    }
}

#[test]
fn only_a_directory_that_is_named_as_ours_tells_its_origin() {
    let name = "pvc-4ef7f9b4-35d7-44a9-afb3-0e5f97402be5";
    let of_claim = Some(Origin { name, claim: Some(("shop", "db")) });
    assert_eq!(origin(&format!("{name}_shop_db")), of_claim);
    assert_eq!(
        origin(&format!(".localpool/volumes/{name}.data")),
        Some(Origin { name, claim: None })
    );
    for theirs in ["photos", "shop/db", "pvc-1_shop_db", name, &format!("{name}_shop_db/inner")] {
        assert_eq!(origin(theirs), None, "{theirs}");
    }
}

#[test]
fn a_copy_of_a_disk_goes_on_a_persons_word_and_never_by_itself() {
    let Cluster { api, nodes, .. } = with_data();
    let volume = api.volume_of("a0").unwrap();
    let pv = api.truth.pv(&volume.name.volume()).cloned();
    let live = LiveObjects { pool_volume: Some(volume.clone()), pv, successor: None };
    let table = [
        ("node1", None, Remover::Person, true),
        ("node2", None, Remover::Person, false),
        ("node1", Some("/mnt/copy"), Remover::Person, false),
        ("node2", None, Remover::Agent, true),
        ("node1", Some("/mnt/copy"), Remover::Agent, true),
    ];
    for (node, path, remover, is_kept) in table {
        let mut found = nodes[0].disk[&volume.name].found.clone();
        found.manifest.volume.path = path.map_or(found.manifest.volume.path, Into::into);
        assert_eq!(
            is_needed(&node.into(), &volume.name, &found, &live, remover),
            is_kept,
            "{node} {path:?}"
        );
    }
}

fn answer(volume: &VolumeCopy, lookup: &Lookup, findings: &Findings) -> (Phase, Option<Reason>) {
    match next(volume, lookup, findings, Default::default()) {
        Next::Report(status) => (status.phase, status.fault.map(|fault| fault.reason)),
        other => panic!("{other:?}"),
    }
}

#[test]
fn on_a_disk_that_hangs_a_ready_volume_stays_ready_and_nothing_else_is_vouched_for() {
    let Cluster { api, .. } = with_data();
    let hang = Lookup::NotAnswering(Cause::new(Reason::DiskNotAnswering, "it hangs"));
    let table = [
        (Intent::Keep, Some(Phase::Ready), Phase::Ready, Reason::DiskNotAnswering),
        (Intent::Create, None, Phase::Refused, Reason::DiskNotAnswering),
        (Intent::Fence, Some(Phase::Fenced), Phase::Unavailable, Reason::DiskNotAnswering),
        (Intent::Adopt, Some(Phase::Ready), Phase::Unavailable, Reason::DiskNotAnswering),
        (Intent::Erase, Some(Phase::Ready), Phase::Unavailable, Reason::DeleteFailed),
    ];
    for (intent, before, phase, reason) in table {
        let mut volume = api.volume_of("a0").unwrap().clone();
        volume.spec.intent = intent;
        volume.status = volume.status.zip(before).map(|(mut status, before)| {
            status.phase = before;
            status
        });
        assert_eq!(answer(&volume, &hang, &Findings::default()), (phase, Some(reason)), "{intent}");
    }

    let mut growing = api.volume_of("a0").unwrap().clone();
    let size = growing.spec.volume.size;
    growing.status.as_mut().unwrap().growth =
        Some(GrowthStatus { target: size, storage: size, fault: None });
    let Next::Report(status) = next(&growing, &hang, &Findings::default(), api.now) else {
        panic!()
    };
    assert!(status.growth.unwrap().fault.is_some(), "its pods would be evicted in vain");
}

#[test]
fn a_claim_on_a_sick_disk_is_degraded_and_not_healthy() {
    let Cluster { mut api, .. } = with_data();
    let name = api.volume_of("a0").unwrap().meta.name().to_owned();
    let fault = Cause::new(Reason::DiskReadOnly, "it is read-only");

    api.edit(Kind::PoolVolume, &name, json!({"status": {"fault": fault}}));

    let claim = api.truth.claims().next().unwrap();
    let verdict = explain(&api.truth, claim, api.now).unwrap();
    assert_eq!((verdict.state, verdict.cause.reason), (ClaimState::Degraded, Reason::DiskReadOnly));
}

#[test]
fn data_without_a_record_is_neither_declared_deleted_nor_recorded_unasked() {
    let Cluster { api, .. } = with_data();
    let table = [
        (Intent::Keep, Phase::Unavailable, Some(Reason::RecordMissing)),
        (Intent::Adopt, Phase::Unavailable, Some(Reason::RecordMissing)),
        (Intent::Erase, Phase::Unavailable, Some(Reason::DeleteFailed)),
        (Intent::Release, Phase::Done, None),
    ];
    for (intent, phase, reason) in table {
        let mut volume = api.volume_of("a0").unwrap().clone();
        volume.spec.intent = intent;
        assert_eq!(answer(&volume, &Lookup::Unrecorded, &Findings::default()), (phase, reason));
    }
}

#[test]
fn a_directory_that_is_recorded_for_another_volume_is_neither_served_nor_erased() {
    let Cluster { api, .. } = with_data();
    let table = [
        (Intent::Keep, Phase::Unavailable, Some(Reason::RecordMissing)),
        (Intent::Erase, Phase::Unavailable, Some(Reason::NotDeleted)),
        (Intent::Release, Phase::Done, None),
    ];
    for (intent, phase, reason) in table {
        let mut volume = api.volume_of("a0").unwrap().clone();
        volume.spec.intent = intent;
        let lookup = Lookup::RecordedFor("pvc-other".into());
        assert_eq!(answer(&volume, &lookup, &Findings::default()), (phase, reason), "{intent}");
    }
}

#[test]
fn a_volume_to_restore_is_ready_only_in_a_directory_that_is_its_alone() {
    let Cluster { api, nodes, .. } = with_data();
    let mut volume = api.volume_of("a0").unwrap().clone();
    (volume.spec.intent, volume.status) = (Intent::Adopt, None);
    let found = nodes[0].disk[&volume.name].found.clone();
    let lookup =
        |state| Lookup::Found(Box::new(localpool_plan::agent::Found { state, ..found.clone() }));
    let taken =
        Findings { failure: Some(Cause::new(Reason::DirectoryTaken, "")), ..Findings::default() };
    let held = Findings { holds_directory: true, ..Findings::default() };

    let in_trash = Stored::Trashed { expires: api.now };
    for (state, step) in [(Stored::Ready, Step::CheckDirectory), (in_trash, Step::Untrash)] {
        assert_eq!(next(&volume, &lookup(state), &Findings::default(), api.now), Next::Do(step));
        assert_eq!(
            answer(&volume, &lookup(state), &taken),
            (Phase::Unavailable, Some(Reason::DirectoryTaken))
        );
    }
    assert_eq!(answer(&volume, &lookup(Stored::Ready), &held), (Phase::Ready, None));

    // Where no restore is under way, as after an etcd restore, the message asks for one.
    let mut bound = volume.clone();
    bound.spec.intent = Intent::Keep;
    let Next::Report(status) = next(&bound, &lookup(in_trash), &taken, api.now) else { panic!() };
    assert!(status.fault.unwrap().message.contains("kubectl localpool restore pvc-"));

    volume.spec.volume.directory = "elsewhere".into();
    assert_eq!(
        answer(&volume, &lookup(Stored::Ready), &held),
        (Phase::Unavailable, Some(Reason::DataMissing))
    );
}
