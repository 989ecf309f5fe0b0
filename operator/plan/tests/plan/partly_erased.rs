//! A volume that is wanted back after erasing it has begun.

use localpool_api::Reason;
use localpool_plan::{
    agent::Stored,
    model::{Kind, Stage, VolumeName},
};

use crate::{
    agent::with_data,
    model::{Api, Cluster, Command, Exit},
};

/// The claim has been deleted, and the agent has yet to see that it is to erase the volume.
fn about_to_be_erased() -> (Cluster, VolumeName, Command) {
    let mut cluster = with_data();
    let volume = cluster.api.claim("a0").unwrap().volume_name();
    cluster.api.delete(&Api::target(Kind::Claim, "a0")).unwrap();
    assert!(
        cluster.reaches(|api| api.truth.active_copy(&volume).unwrap().stage() == Stage::Erasing)
    );
    (cluster, volume.clone(), Command::Restore(volume, "a0".into()))
}

#[track_caller]
fn assert_refused(exit: Exit, words: &str) {
    assert!(matches!(&exit, Exit::Refused(why) if why.contains(words)), "{exit:?}");
}

#[test]
fn restore_changes_nothing_while_the_agent_erases_and_nobody_is_warned() {
    let (mut cluster, volume, restore) = about_to_be_erased();
    assert!(
        cluster.reaches(|api| api.truth.active_copy(&volume).unwrap().partly_erased().is_some())
    );
    let writes = cluster.api.writes;

    assert_refused(cluster.run(&restore), "is being erased");
    assert_eq!(cluster.run(&Command::Release("node1".into())), Exit::Done);

    assert_eq!(cluster.api.writes, writes);
    cluster.settle();
    assert!(cluster.nodes[0].disk.is_empty());
    assert!(cluster.api.events.iter().all(|it| it.cause.reason != Reason::PartlyErased));
}

#[test]
fn retain_stops_erasing_and_deleting_the_pv_finishes_it() {
    let (mut cluster, volume, restore) = about_to_be_erased();
    assert!(
        cluster.reaches(|api| api.truth.active_copy(&volume).unwrap().partly_erased().is_some())
    );

    cluster.retain(&volume).unwrap();
    cluster.settle();

    assert_refused(cluster.run(&restore), "is partly erased");
    assert_eq!(cluster.nodes[0].disk.len(), 1);
    cluster.api.delete(&volume.target()).unwrap();
    cluster.settle();
    assert!(cluster.nodes[0].disk.is_empty());
}

#[test]
fn restore_does_not_trust_a_status_from_before_the_request_to_erase() {
    for has_begun in [false, true] {
        let (mut cluster, volume, restore) = about_to_be_erased();
        // The agent dies without a report, and its node stays Ready.
        if has_begun {
            cluster.nodes[0].disk.get_mut(volume.as_str()).unwrap().found.state = Stored::Erasing;
        }
        cluster.retain(&volume).unwrap();
        cluster.behind_the_controllers_back(|_| {});
        let copy = cluster.api.truth.active_copy(&volume).unwrap();
        assert!(
            copy.stage() == Stage::InService && copy.is_mountable() && !copy.is_status_recent()
        );

        cluster.start(restore);
        assert!((0..50).all(|_| cluster.step_plugin().is_none()));
        assert!(cluster.api.truth.pv(&volume).is_none());

        match has_begun {
            true => assert_refused(cluster.finish_command(usize::MAX), "is partly erased"),
            false => assert_eq!(cluster.finish_command(usize::MAX), Exit::Done),
        }
    }
}
