//! Room and slots, over several paths, pools and filesystems.

use localpool_api::{Bytes, PoolNodeSpec, PoolNodeStatus, Reason};
use localpool_plan::{
    agent::{Inventory, Space, Zpool},
    rules::ledger::{Ledger, Need, Promise},
};
use proptest::prelude::*;
use serde_json::{Value, json};

const GIB: u64 = 1 << 30;
const POOLS: [&str; 2] = ["fast", "slow"];

/// `/a` and `/b` share a filesystem of 100Gi, and `/c` has one of 40Gi.
fn status() -> PoolNodeStatus {
    let pools = POOLS.map(|pool| json!({"pool": pool, "used": "0"}));
    let path = |(path, id)| json!({"path": path, "disk": path, "filesystem": id, "pools": pools});
    let filesystem =
        |(id, size)| json!({"id": id, "total": size, "usable": size, "holdsKubelet": false});
    serde_json::from_value(json!({
        "observedGeneration": 1,
        "version": "",
        "paths": ([("/a", "big"), ("/b", "big"), ("/c", "small")].map(path)),
        "filesystems": ([("big", "100Gi"), ("small", "40Gi")].map(filesystem)),
    }))
    .unwrap()
}

fn spec(paths: impl IntoIterator<Item = Value>, slots: Option<u32>) -> PoolNodeSpec {
    let with_defaults = |path: Value| {
        let mut full = json!({
            "pool": "fast", "config": "", "backend": "Directory", "overcommitPercent": 100,
            "requireMountPoint": false, "cordon": false, "reserved": "0",
        });
        json_patch::merge(&mut full, &path);
        full
    };
    let paths: Vec<_> = paths.into_iter().map(with_defaults).collect();
    serde_json::from_value(json!({"paths": paths, "slots": slots})).unwrap()
}

#[test]
fn free_room_follows_each_setting() {
    let table = [
        (json!([{"path": "/a"}]), 90, 90),
        (json!([{"path": "/a"}, {"path": "/b"}]), 90, 90),
        (json!([{"path": "/a"}, {"path": "/c"}]), 130, 90),
        (json!([{"path": "/a", "reserved": null}]), 85, 85),
        (json!([{"path": "/a", "reserved": "25%"}, {"path": "/b", "reserved": "5Gi"}]), 65, 65),
        (json!([{"path": "/a", "capacity": "30Gi"}, {"path": "/b", "capacity": "30Gi"}]), 50, 30),
        (json!([{"path": "/a", "cordon": true}, {"path": "/c"}]), 40, 40),
        (json!([{"path": "/a", "overcommitPercent": 200}]), 190, 190),
        (json!([{"path": "/a", "pool": "slow"}]), 0, 0),
    ];
    for (paths, free, largest) in table {
        let (spec, status) = (spec(paths.as_array().unwrap().clone(), None), status());
        let held = Promise { pool: "fast", path: "/a", size: Bytes(10 * GIB), slots: 1 };
        let ledger = Ledger::new(&spec, &status, [held]);
        let found = (ledger.free("fast", None).0, ledger.largest("fast", None).0);
        assert_eq!(found, (free * GIB, largest * GIB), "{paths}");
    }
}

#[test]
fn a_fifth_of_kubelets_filesystem_is_kept_unless_the_path_says_otherwise() {
    let mut status = status();
    status.filesystems[0].holds_kubelet = true;
    for (reserved, free) in [(json!(null), 80), (json!("1Gi"), 99)] {
        let spec = spec([json!({"path": "/a", "reserved": reserved})], None);
        assert_eq!(Ledger::new(&spec, &status, []).free("fast", None), Bytes::gib(free));
    }
}

#[test]
fn a_pods_claims_are_placed_together_or_not_at_all() {
    let (spec, status) = (spec([json!({"path": "/a"}), json!({"path": "/c"})], Some(3)), status());
    let place = |sizes: &[u64]| {
        let need = |gib: &u64| Need { pool: "fast", size: Bytes(gib * GIB), path: None };
        let needs: Vec<_> = sizes.iter().map(need).collect();
        let places = Ledger::new(&spec, &status, []).place_all(&needs).map_err(|it| it.reason)?;
        Ok(places.iter().map(|place| place.path).collect::<String>())
    };
    assert_eq!(place(&[30, 70]), Ok("/c/a".into()));
    assert_eq!(place(&[60, 60]), Err(Reason::NoRoom));
    assert_eq!(place(&[1, 1, 1, 1]), Err(Reason::NoSlot));
}

proptest! {
    #[test]
    fn no_order_of_creates_deletes_and_edits_hands_out_more_than_exists(
        moves in prop::collection::vec((0..4u8, 0..2usize, 1..60u64, 1..8u32), 0..60),
    ) {
        let (status, mut held) = (status(), Vec::<Promise>::new());
        let (mut capacity, mut slots) = (100, 8);
        for (action, pool, gib, count) in moves {
            let cap = format!("{capacity}Gi");
            let paths = POOLS.iter().flat_map(|pool| {
                ["/a", "/b", "/c"].map(|path| json!({"pool": pool, "path": path, "capacity": cap}))
            });
            let (spec, pool, size) = (spec(paths, Some(slots)), POOLS[pool], Bytes(gib * GIB));
            if action == 0 {
                (capacity, slots) = (gib, count);
            } else if action == 1 && !held.is_empty() {
                held.remove(count as usize % held.len());
            } else if let Ok(places) = Ledger::new(&spec, &status, held.clone())
                .place_all(&[Need { pool, size, path: None }; 2][..1 + count as usize % 2])
            {
                let paths = places.iter().map(|it| ["/a", "/b", "/c"].into_iter().find(|path| *path == it.path).unwrap());
                held.extend(paths.map(|path| Promise { pool, path, size, slots: 1 }));
                let sum = |counts: &dyn Fn(&Promise) -> bool| {
                    held.iter().filter(|it| counts(it)).map(|it| it.size.0 / GIB).sum::<u64>()
                };
                prop_assert!(held.len() <= slots as usize);
                prop_assert!(sum(&|it| it.path != "/c") <= 100 && sum(&|it| it.path == "/c") <= 40);
                for place in places {
                    prop_assert!(sum(&|it| (it.pool, it.path) == (pool, place.path)) <= capacity);
                }
            }
        }
    }
}

#[test]
fn datasets_share_the_room_of_their_zpool_and_each_keeps_its_quota() {
    // For /a, /b and /c: its zpool, and the Gi that it shows free. Each zpool has 100Gi free.
    // Then, with 30Gi promised on /a: the room on each path, and in all.
    let table = [
        ([("tank", 100), ("tank", 100), ("tank", 100)], [70, 70, 70], 70),
        ([("tank", 100), ("tank", 100), ("other", 100)], [70, 70, 100], 170),
        ([("tank", 100), ("tank", 10), ("", 40)], [70, 10, 40], 110),
        ([("tank", 40), ("tank", 20), ("tank", 20)], [10, 20, 20], 50),
    ];
    let paths = ["/a", "/b", "/c"];
    for (datasets, rooms, free) in table {
        let mut inventory = Inventory::default();
        for (path, (zpool, gib)) in paths.into_iter().zip(datasets) {
            let zpool = (!zpool.is_empty())
                .then(|| Zpool { name: zpool.into(), available: Bytes::gib(100) });
            let (total, available) = (Bytes::gib(gib), Bytes::gib(gib));
            inventory.paths.entry(path.into()).or_default();
            inventory.note_space(
                path,
                Space { id: path.into(), total, available, holds_kubelet: false, zpool },
            );
        }
        let mut status = PoolNodeStatus { paths: status().paths, ..inventory.report() };
        status.paths.iter_mut().for_each(|it| it.filesystem = Some(it.path.clone()));
        let spec = spec(paths.map(|path| json!({"path": path})), None);
        let held = Promise { pool: "fast", path: "/a", size: Bytes::gib(30), slots: 1 };

        let ledger = Ledger::new(&spec, &status, [held]);

        assert_eq!(
            paths.map(|path| ledger.room("fast", path)),
            rooms.map(Bytes::gib),
            "{datasets:?}"
        );
        assert_eq!(ledger.free("fast", None), Bytes::gib(free), "{datasets:?}");
    }
}
