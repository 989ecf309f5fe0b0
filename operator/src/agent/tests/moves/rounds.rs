//! Moves with real rounds. rsync is confined, which takes root.

use localpool_api::{Bytes, Incoming};

use super::*;

fn incoming(spec: &mut PoolVolumeSpec) -> &mut Incoming {
    spec.incoming.as_mut().unwrap()
}

fn is_caught_up(status: &PoolVolumeStatus) -> bool {
    status.fill.as_ref().is_some_and(|fill| fill.caught_up)
}

fn is_sending(side: &Side) -> bool {
    side.agent.long_jobs.running().iter().any(|job| job.operation == long_jobs::Operation::Send)
}

/// Writes to the source, has it set aside, and waits for the last round.
async fn last_round(it: &mut Move, content: &str) {
    fs::write(it.source.directory().join("table"), content).unwrap();
    let token = Some(it.switch().await);
    it.target.ask(|spec| incoming(spec).last_round.clone_from(&token));
    it.target.answer(|it| it.fill.as_ref().is_some_and(|fill| fill.complete == token)).await;
}

/// Commits the move, and returns what the target then has in the file of [`last_round`].
async fn commit(it: &mut Move) -> String {
    it.target.get_pv(true);
    it.target.ask(keep);
    it.target.answer(|it| it.phase == Phase::Ready).await;
    fs::read_to_string(it.target.directory().join("table")).unwrap()
}

/// A move whose first round would take minutes, and is under way.
async fn slow_move() -> Move {
    let mut it = Move::to("node2").await;
    fs::write(it.source.directory().join("large"), vec![7; 8 << 20]).unwrap();
    it.target.ask(|spec| incoming(spec).bandwidth = Some(Bytes(32 << 10)));
    it.target.answer(|it| it.fill.as_ref().is_some_and(|fill| fill.received.0 > 0)).await;
    it
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_write_before_the_last_round_arrives_by_each_way_and_also_after_a_cancel() {
    for (node, is_other_disk) in [("node2", true), ("node1", true), ("node1", false)] {
        let mut it = Move::to(node).await;
        if is_other_disk {
            // The target's agent takes a path that it does not know for a disk of its own.
            incoming(&mut it.target.spec).from.path = "/mnt/other".into();
        }
        it.target.ask(|_| {});
        it.target.answer(is_caught_up).await;
        last_round(&mut it, "second").await;

        it.target.ask(|spec| incoming(spec).last_round = None);
        it.source.get_pv(true);
        it.source.step(OutgoingStep::Resume);
        it.source.answer(|it| it.phase == Phase::Ready).await;
        last_round(&mut it, "thirds").await;

        assert_eq!(commit(&mut it).await, "thirds");
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_new_bandwidth_reaches_the_round_that_runs() {
    let mut it = slow_move().await;

    it.target.ask(|spec| incoming(spec).bandwidth = None);

    assert!(it.target.answer(is_caught_up).await.fill.unwrap().copied >= Bytes::mib(8));
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_slow_round_holds_up_neither_setting_aside_nor_the_last_round() {
    let mut it = slow_move().await;

    last_round(&mut it, "second").await;

    assert_eq!(commit(&mut it).await, "second");
    assert!(fs::read(it.target.directory().join("large")).unwrap() == vec![7; 8 << 20]);
}

#[tokio::test]
#[ignore = "needs root"]
async fn either_agent_can_restart_with_a_new_key_and_a_complete_copy_needs_no_source() {
    let mut it = slow_move().await;
    it.source.restart().await;
    it.target.restart().await;
    last_round(&mut it, "second").await;

    it.source.stop().await;
    it.target.restart().await;

    it.target.answer(|it| it.fill.as_ref().is_some_and(|fill| fill.complete.is_some())).await;
    assert_eq!(commit(&mut it).await, "second");
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_source_stops_sending_once_its_move_is_called_off() {
    let mut it = slow_move().await;
    until("round", || is_sending(&it.source)).await;

    it.source.ask(|spec| spec.outgoing = None);

    until("end of the round", || !is_sending(&it.source)).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_target_whose_directory_appears_during_the_copy_is_refused() {
    let mut it = Move::to("node2").await;
    it.target.ask(|_| {});
    it.target.answer(is_caught_up).await;
    fs::create_dir(it.target.directory()).unwrap();

    let status = it.target.answer(|it| it.phase == Phase::Refused).await;

    assert!(has_fault(Reason::DirectoryTaken)(&status), "{status:?}");
}
