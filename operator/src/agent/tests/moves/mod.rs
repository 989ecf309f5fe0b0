//! Both agents' parts in a move.

mod rig;
mod rounds;

use localpool_api::{OutgoingStep, Phase, PoolVolumeStatus, Reason, StrayKind};
use localpool_disk::PublishOptions;
use localpool_plan::agent::MountRefusal;

use self::rig::{Move, Side, TARGET};
use super::*;
use crate::agent::{mount::MountError, transport::Request};

fn has_fault(reason: Reason) -> impl Fn(&PoolVolumeStatus) -> bool {
    move |status| status.fault.as_ref().is_some_and(|fault| fault.reason == reason)
}

fn keep(spec: &mut PoolVolumeSpec) {
    (spec.intent, spec.incoming, spec.volume.pv_uid) = (Intent::Keep, None, Some(TARGET.into()));
}

/// Makes the target, asks to keep it, and records it as complete without a round.
async fn fill_by_hand(target: &mut Side) {
    target.ask(|spec| spec.incoming = None);
    target.answer(|it| it.phase == Phase::Filling).await;
    target.ask(keep);
    target.answer(has_fault(Reason::CopyFailed)).await;
    target.store().mark_filled(TARGET, "t1").unwrap();
}

#[tokio::test]
async fn a_source_comes_back_only_once_the_live_pv_names_it_again() {
    let mut it = Move::to("node2").await;
    let first = it.switch().await;
    assert!(!it.source.directory().exists());
    it.source.restart().await;
    assert_eq!(it.source.answer(|it| it.set_aside.is_some()).await.set_aside, Some(first.clone()));

    it.source.step(OutgoingStep::Resume);
    it.source.answer(has_fault(Reason::Switching)).await;
    it.source.get_pv(true);

    it.source.answer(|it| it.phase == Phase::Ready).await;
    assert_eq!(fs::read_to_string(it.source.directory().join("table")).unwrap(), "first");
    assert_ne!(it.switch().await, first);
}

#[tokio::test]
async fn a_retired_source_is_trash_that_names_its_successor_and_that_no_old_pv_brings_back() {
    let mut it = Move::to("node2").await;
    it.switch().await;
    it.target.get_pv(true);
    it.source.step(OutgoingStep::Retire);
    it.source.answer(|it| it.phase == Phase::Done).await;
    it.source.delete();

    let stray = it.source.agent.inventory.lock().strays().next().unwrap();
    assert_eq!((stray.kind, stray.superseded_by), (StrayKind::Trash, Some(it.target.place())));

    it.source.get_pv(true);
    it.source.ask(|spec| spec.outgoing = None);
    it.source.answer(has_fault(Reason::Superseded)).await;
    assert!(!it.source.directory().exists());
}

#[tokio::test]
async fn mend_makes_neither_side_servable_and_keeps_the_epoch() {
    let mut it = Move::to("node2").await;
    it.switch().await;
    fill_by_hand(&mut it.target).await;
    it.source.ask(|spec| spec.outgoing = None);
    it.target.ask(keep);

    for (side, fault) in
        [(&mut it.source, Reason::Superseded), (&mut it.target, Reason::CopyFailed)]
    {
        side.answer(|it| it.phase == Phase::Unavailable).await;
        fs::write(side.file(&format!(".localpool/volumes/{}.json", side.name)), "").unwrap();
        side.get_pv(true);
        let repair = Repair { path: Some(PATH.into()), ..Repair::default() };
        side.agent.blocking(move |agent| agent.mend(&repair)).await.unwrap().unwrap();

        side.ask(|_| {});
        side.answer(has_fault(fault)).await;
        assert!(!side.directory().exists());
    }
    assert_eq!(it.target.store().record(TARGET).unwrap().unwrap().epoch, 7);
}

#[tokio::test]
async fn a_mount_waits_for_the_commit_and_the_target_counts_only_from_then() {
    let Move { mut target, .. } = Move::to("node2").await;
    fill_by_hand(&mut target).await;
    target.get_pv(false);
    target.ask(keep);
    target.answer(has_fault(Reason::Switching)).await;
    assert_eq!(gauges::used_bytes(target.agent.usages().await), "{}");
    // Asking for a block device takes the call as far as the copy, without the right to mount.
    let (agent, options) = (target.agent.clone(), PublishOptions::default());
    let mount = tokio::spawn(async move {
        agent.publish_volume(NAME.into(), "/kubelet/pod".into(), true, options).await
    });
    until("waiting mount", || target.agent.reconciled.receiver_count() == 1).await;
    target.ask(|_| {});
    target.answer(has_fault(Reason::Switching)).await;
    assert!(!mount.is_finished() && !target.directory().exists());

    target.get_pv(true);

    let outcome = mount.await.unwrap();
    assert!(
        matches!(outcome, Err(MountError::Refused(MountRefusal::OtherMode(..)))),
        "{outcome:?}"
    );
    assert!(target.directory().exists());
    let readings = target.agent.usages().await;
    let page = target.agent.page(readings).into_response().into_body();
    let page = axum::body::to_bytes(page, usize::MAX).await.unwrap();
    let series = r#"volume_size_bytes{node="node2",pool="fast",volume="pvc-1","#;
    assert!(String::from_utf8_lossy(&page).contains(series));
}

#[tokio::test]
async fn a_source_that_cannot_be_reached_is_named_and_a_cancelled_target_leaves_nothing() {
    let Move { source, mut target } = Move::to("node2").await;
    source.stop().await;
    let address = source.agent.inventory.lock().transfer.clone().unwrap().address;

    target.ask(|_| {});
    let status = target.answer(has_fault(Reason::PeerUnreachable)).await;
    assert!(status.fault.unwrap().message.contains(&address));
    assert!(!status.fill.unwrap().caught_up);

    target.delete();
    let files = || fs::read_dir(target.file(".localpool/volumes")).unwrap().count();
    until("end of the target", || files() == 0).await;
}

#[tokio::test]
async fn a_known_node_is_refused_any_copy_but_the_one_that_is_sent_to_it() {
    let Move { mut source, target } = Move::to("node2").await;
    let endpoint = source.agent.inventory.lock().transfer.clone().unwrap();
    (source.name, source.spec.volume.directory) = ("pvc-2", "other".into());
    source.ask(|spec| (spec.intent, spec.outgoing) = (Intent::Create, None));
    source.answer(|it| it.phase == Phase::Ready).await;
    source.ask(|spec| spec.intent = Intent::Keep);
    let ask = async |copy: &str, reader: &str| {
        let request = Request { copy: copy.into(), reader: reader.into(), node: "node2".into() };
        let outcome = transport::dial(&target.agent.identity, &endpoint, &request).await;
        outcome.map(drop).map_err(|error| error.to_string())
    };

    assert!(ask("pvc-2", TARGET).await.unwrap_err().contains("asked to send pvc-2"));
    assert!(ask(NAME, "pvc-3").await.unwrap_err().contains("asked to send pvc-1"));
    assert_eq!(ask(NAME, TARGET).await, Ok(()));
}

#[tokio::test]
async fn a_target_whose_backend_takes_no_such_mount_option_is_refused() {
    let Move { mut target, .. } = Move::to("node2").await;
    target.ask(|spec| spec.volume.mount_options = vec!["nouuid".into()]);

    let status = target.answer(|it| it.phase == Phase::Refused).await;

    assert!(status.fault.unwrap().message.contains("nouuid"));
    assert_eq!(target.state(), None);
}

#[tokio::test]
async fn a_mount_stops_waiting_once_the_pv_names_the_source_again() {
    let Move { source, mut target } = Move::to("node2").await;
    fill_by_hand(&mut target).await;
    source.get_pv(true);

    let (pod, options) = ("/kubelet/pod".into(), PublishOptions::default());
    let mount = target.agent.publish_volume(NAME.into(), pod, true, options);

    let outcome = tokio::time::timeout(Duration::from_secs(30), mount).await.unwrap();
    assert!(matches!(outcome, Err(MountError::Refused(MountRefusal::Moving(_)))), "{outcome:?}");
}

#[tokio::test]
async fn a_source_whose_directory_is_taken_says_so_and_comes_back_once_it_is_free() {
    let mut it = Move::to("node2").await;
    it.switch().await;
    fs::create_dir(it.source.directory()).unwrap();
    it.source.get_pv(true);
    it.source.step(OutgoingStep::Resume);

    let status = it.source.answer(has_fault(Reason::DirectoryTaken)).await;

    assert!(status.fault.unwrap().message.contains("move those files away"));
    fs::remove_dir(it.source.directory()).unwrap();
    it.source.step(OutgoingStep::Resume);
    it.source.answer(|it| it.phase == Phase::Ready).await;
}

#[tokio::test]
async fn a_commit_that_finds_its_directory_taken_says_so() {
    let mut it = Move::to("node2").await;
    fill_by_hand(&mut it.target).await;
    fs::create_dir(it.target.directory()).unwrap();
    it.target.get_pv(true);
    it.target.ask(keep);

    let status = it.target.answer(has_fault(Reason::DirectoryTaken)).await;

    assert!(status.fault.unwrap().message.contains("move those files away"));
}
