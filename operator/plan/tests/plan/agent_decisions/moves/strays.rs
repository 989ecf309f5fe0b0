//! What a move leaves without a PoolVolume.

use std::time::Duration;

use localpool_api::{Bytes, Intent, Phase, PoolNodeStatus, Reason, Stray, StrayKind};
use localpool_plan::{
    agent::*,
    model::{Key, Node, Pv, VolumeCopy},
};

use super::scene::*;

#[test]
fn an_uncommitted_target_is_erased_once_nothing_names_it_and_takes_room_until_then() {
    let mut scene = scene();
    let (target, soon) =
        (scene.target(Intent::Fill, None), SweepStep::Wait(Duration::from_secs(5)));
    let live = |pool_volume, pv| Some(LiveObjects { pool_volume, pv, successor: None });
    let table = [
        (None, SweepStep::ReadObjects),
        (live(None, None), SweepStep::Erase),
        (live(None, Some(scene.pv.clone())), SweepStep::Erase),
        (live(Some(target.clone()), None), soon),
        (live(None, Some(scene.uncommitted_pv())), soon),
        (live(None, Some(scene.committed_pv())), soon),
    ];
    for state in [Stored::Filling, Stored::Filled] {
        let (node, entry) = (&target.spec.node, Entry::new(scene.target_in(state)));
        for (row, (live, expected)) in table.iter().enumerate() {
            let step = next_sweep_step(node, &target.name, &entry, live.as_ref(), scene.now);
            assert_eq!(step, *expected, "row {row}");
        }
    }

    let found = Some(scene.target_in(Stored::Filled));
    scene.inventory.note_record(&CopyOnPath::of(&target), found, None);
    assert_eq!(scene.inventory.strays().count(), 0);
    let mut record = target.spec.volume;
    (record.directory, record.size) = ("third".into(), Bytes::gib(9));
    assert_eq!(scene.inventory.admit(&"new".into(), &record).unwrap_err().reason, Reason::NoRoom);
    record.size = Bytes::gib(8);
    assert_eq!(scene.inventory.admit(&"new".into(), &record), Ok(()));
}

#[test]
fn a_superseded_source_is_an_orphan_until_it_is_in_the_trash() {
    let mut scene = scene();
    scene.inventory.pool_volumes.clear();
    let successor = Some(place(&scene.target(Intent::Fill, None)));
    let trashed = Stored::Trashed { expires: scene.now };
    for (state, kind) in [(Stored::SetAside, StrayKind::Orphan), (trashed, StrayKind::Trash)] {
        let found = scene.superseded_in(state);
        scene.inventory.note_record(&scene.at, Some(found.clone()), None);
        let stray = scene.inventory.strays().next().unwrap();
        assert_eq!((stray.kind, &stray.superseded_by), (kind, &successor));

        let purge = |pv| {
            let live = LiveObjects { pv: Some(pv), ..LiveObjects::default() };
            check_purge(&scene.copy.spec.node, &scene.copy.name, &found, &live).is_ok()
        };
        assert!(purge(scene.committed_pv()) && !purge(scene.uncommitted_pv()));
    }
    let (entry, live) = (Entry::new(scene.superseded_in(Stored::SetAside)), LiveObjects::default());
    let (node, name) = (&scene.copy.spec.node, &scene.copy.name);
    assert_eq!(next_sweep_step(node, name, &entry, Some(&live), scene.now), SweepStep::Leave);
}

/// The live objects while the successor is served.
struct Live {
    pv: Option<Pv>,
    successor: LiveSuccessor,
    /// The successor as its node would list it without its PoolVolume.
    orphan: Stray,
}

impl Live {
    fn new(scene: &Scene) -> Self {
        let later = in_phase(&scene.target(Intent::Keep, None), Phase::Ready);
        let node = Node::from(k8s_openapi::api::core::v1::Node::default());
        let orphan = Stray {
            name: later.name.to_string(),
            kind: StrayKind::Orphan,
            expires: None,
            volume: later.spec.volume.clone(),
            superseded_by: None,
        };
        let mut pool_node = scene.inventory.pool_node.clone().unwrap();
        pool_node.status = Some(scene.inventory.report());
        let node = Some(Node { not_ready_since: None, ..node });
        let successor =
            LiveSuccessor { pool_volume: Some(later), node, pool_node: Some(pool_node) };
        Self { pv: Some(scene.committed_pv()), successor, orphan }
    }

    fn later(&mut self) -> &mut VolumeCopy {
        self.successor.pool_volume.as_mut().unwrap()
    }

    /// Deletes the volume, and gives what the successor's node reports.
    fn delete(&mut self) -> &mut PoolNodeStatus {
        (self.pv, self.successor.pool_volume) = (None, None);
        self.successor.pool_node.as_mut().unwrap().status.as_mut().unwrap()
    }
}

#[test]
fn a_moves_trash_expires_only_while_its_successor_is_well_or_once_that_was_deleted() {
    let scene = scene();
    type Change = fn(&mut Live);
    let table: [(Change, bool); 18] = [
        (|_| {}, true),
        (|it| it.later().status.as_mut().unwrap().phase = Phase::Unavailable, false),
        (|it| it.later().status.as_mut().unwrap().fault = Some(cause(Reason::DiskReadOnly)), false),
        (|it| it.later().spec.intent = Intent::Fill, false),
        (|it| it.pv.as_mut().unwrap().uncommitted = Some(Box::default()), false),
        (|it| it.successor.pool_volume = None, false),
        (|it| it.successor.node = None, false),
        (
            |it| it.successor.node.as_mut().unwrap().not_ready_since = Some(Default::default()),
            false,
        ),
        (|it| it.pv = None, false),
        (|it| _ = it.delete(), true),
        (|it| (_, it.successor.node) = (it.delete().clone(), None), false),
        (|it| it.delete().paths[0].disk = Some("another".into()), false),
        (|it| it.delete().paths[0].fault = Some(cause(Reason::DiskMissing)), false),
        (|it| it.delete().observed_generation -= 1, false),
        (|it| it.delete().strays = vec![it.orphan.clone()], false),
        (
            |it| it.delete().strays = vec![Stray { kind: StrayKind::Trash, ..it.orphan.clone() }],
            true,
        ),
        (
            |it| it.delete().paths[0].unreadable = vec![format!("{}: damaged", it.orphan.name)],
            false,
        ),
        (
            |it| {
                it.delete().unlisted_orphans = vec![Key::of_claim(&it.orphan.volume.claim).digest()]
            },
            false,
        ),
    ];
    let entry = Entry::new(scene.superseded_in(Stored::Trashed { expires: scene.now }));
    let sweep = |pv, successor| {
        let live = LiveObjects { pool_volume: None, pv, successor };
        next_sweep_step(&scene.copy.spec.node, &scene.copy.name, &entry, Some(&live), scene.now)
    };
    let stays = SweepStep::Wait(5 * MINUTE);
    for (row, (change, expires)) in table.into_iter().enumerate() {
        let mut live = Live::new(&scene);
        change(&mut live);
        let expected = if expires { SweepStep::Erase } else { stays };
        assert_eq!(sweep(live.pv, Some(live.successor)), expected, "row {row}");
    }
    assert_eq!(sweep(Some(scene.committed_pv()), None), SweepStep::ReadSuccessor);
    assert_eq!(sweep(Some(scene.pv.clone()), None), stays, "an old PV names it again");

    let moved_on = Pv { copy: scene.pv.name.copy(7), ..scene.committed_pv() };
    let to_read = |pv| successor_to_read(&entry.found, pv).unwrap().0.epoch();
    assert_eq!((to_read(Some(&moved_on)), to_read(None)), (7, 1));
}

#[test]
fn a_volume_that_has_moved_back_to_its_directory_does_not_keep_its_old_trash() {
    let scene = scene();
    let back = Pv { copy: scene.pv.name.copy(7), ..scene.pv.clone() };
    let (found, live) = (
        scene.superseded_in(Stored::Trashed { expires: scene.now }),
        LiveObjects { pv: Some(back), ..LiveObjects::default() },
    );
    assert_eq!(check_purge(&scene.copy.spec.node, &scene.copy.name, &found, &live), Ok(()));
}
