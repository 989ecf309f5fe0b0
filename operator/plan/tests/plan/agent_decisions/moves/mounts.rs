//! Which copy kubelet gets during a move, and when it waits.

use localpool_api::{Bytes, Intent, OutgoingStep as Asked, Phase, Reason};
use localpool_plan::agent::*;

use super::scene::*;

#[test]
fn a_move_on_one_node_gives_kubelet_the_source_and_then_the_committed_target() {
    use Stored::*;
    // The source, the target, the epoch that is located, and whether a new mount waits.
    let table = [
        ((Asked::Send, Some(Ready)), (Intent::Fill, None), Some(0), false),
        ((Asked::Send, Some(Ready)), (Intent::Fill, Some(Filling)), Some(0), false),
        ((Asked::Hold, Some(Ready)), (Intent::Fill, Some(Filling)), Some(0), false),
        ((Asked::SetAside, Some(Ready)), (Intent::Fill, Some(Filling)), Some(0), true),
        ((Asked::SetAside, Some(SetAside)), (Intent::Fill, Some(Filled)), None, true),
        ((Asked::SetAside, Some(SetAside)), (Intent::Keep, Some(Filled)), None, true),
        ((Asked::SetAside, Some(SetAside)), (Intent::Keep, Some(Ready)), Some(1), false),
        ((Asked::Retire, None), (Intent::Keep, Some(Ready)), Some(1), false),
        ((Asked::Resume, Some(Ready)), (Intent::Fill, Some(Filled)), Some(0), false),
        ((Asked::Send, Some(SetAside)), (Intent::Fill, Some(Ready)), Some(1), false),
    ];
    for (row, ((step, source), (intent, target), epoch, waits)) in table.into_iter().enumerate() {
        let mut scene = scene();
        let volume = scene.pv.name.clone();
        let source = source.map(|state| match state {
            SetAside => scene.superseded_in(state),
            _ => scene.found_in(state),
        });
        scene.put(&scene.source(step), source);
        scene.put(&scene.target(intent, None), target.map(|state| scene.target_in(state)));
        let locate = |scene: &Scene| scene.inventory.locate(&volume).map(|(name, _)| name.epoch());

        assert_eq!(
            (locate(&scene), scene.inventory.awaits_commit(&volume)),
            (epoch, waits),
            "{row}"
        );
        scene.inventory.pool_volumes.clear();
        assert_eq!(locate(&scene), epoch, "row {row}, from the records alone");
    }
}

#[test]
fn a_mount_waits_only_for_a_target_that_can_be_committed_and_blocks_no_unmount() {
    let mut scene = scene();
    let (volume, target) = (scene.pv.name.clone(), scene.target(Intent::Fill, None));
    let mut source = scene.source(Asked::SetAside);
    source.status.as_mut().unwrap().fault = Some(cause(Reason::StillMounted));
    scene.put(&source, Some(scene.found.clone()));
    scene.put(&target, Some(scene.target_in(Stored::Filling)));
    assert!(!scene.inventory.awaits_commit(&volume));

    // The source is elsewhere, and an earlier copy lies here as an orphan.
    scene.inventory.pool_volumes.remove(&source.name);
    assert!(scene.inventory.awaits_commit(&volume) && scene.inventory.locate(&volume).is_none());
    assert_eq!(
        scene.inventory.refusal_by_move(&volume),
        Some(MountRefusal::Moving(volume.clone()))
    );

    scene.put(&in_phase(&target, Phase::Refused), None);
    assert!(!scene.inventory.awaits_commit(&volume));
}

#[test]
fn a_source_takes_no_new_mount_from_hold_until_it_resumes_and_none_once_superseded() {
    let mut scene = scene();
    let (name, volume) = (scene.copy.name.clone(), scene.pv.name.clone());
    let refuse = MountStep::Refuse(MountRefusal::Moving(volume.clone()));
    let table = [
        (Asked::Send, MountStep::Mount),
        (Asked::Hold, refuse.clone()),
        (Asked::SetAside, refuse.clone()),
        (Asked::Retire, refuse),
        (Asked::Resume, MountStep::Mount),
    ];
    for (step, expected) in table {
        scene.put(&scene.source(step), Some(scene.found.clone()));
        let sizes = (Bytes::gib(1), Bytes::gib(1));
        assert_eq!(scene.inventory.next_mount_step(&name, sizes, None, scene.now), expected);
    }

    scene.put(&scene.copy.clone(), Some(scene.superseded_in(Stored::SetAside)));
    assert!(scene.inventory.locate(&volume).is_none());
    assert_eq!(scene.inventory.refusal_by_move(&volume), Some(MountRefusal::Superseded(volume)));
}
