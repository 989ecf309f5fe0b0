//! Whose directory is this? Paths that nest, patterns that collide, symlinks and bind mounts.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::symlink},
    path::{Path, PathBuf},
};

use localpool_disk::{Error, Host, Store};
use proptest::{prelude::*, sample::select, test_runner::TestRunner};

use crate::rig::*;

/// `/mnt/link` and `/mnt/deep` are symlinks into the first.
const PATHS: &[&str] = &[PATH, "/mnt/disk/a", "/mnt/disk/a/b", "/mnt/link/b", "/mnt/deep"];
const NAMES: &[&str] = &["v0", "v1", "v2", "v3", "v4"];

fn open(host: &Host, path: &str) -> Result<Store, Error> {
    let disk = host.stamp(path, false)?;
    host.remember(path, &disk)?;
    host.open(path, &disk)
}

/// An agent that starts afresh, and knows only what the node has on file.
fn restarted(rig: &Rig) -> Host {
    Host::new(rig.root.path(), KUBELET)
}

/// Makes what the previous release could, which looked at one path at a time.
fn unaware_of_other_paths(rig: &Rig) -> Host {
    Host::new(rig.root.path(), "/another-kubelet")
}

#[derive(Clone, Debug)]
enum Operation {
    Create { path: &'static str, directory: String, is_written: bool },
    CreateUnchecked { path: &'static str, directory: String },
    Adopt { path: &'static str, directory: String },
    Trash,
    Untrash { directory: String },
    Erase,
    Discard,
    LoseAndRebuildRecord { directory: String },
    PlantSymlink { at: String, to: String },
    Restart,
}

fn operations() -> impl Strategy<Value = Vec<(&'static str, Operation)>> {
    let directory = || "[ab](/[ab]){0,2}";
    let place = || (select(PATHS), directory());
    let operation = prop_oneof![
        6 => (place(), any::<bool>()).prop_map(|((path, directory), is_written)| {
            Operation::Create { path, directory, is_written }
        }),
        2 => place().prop_map(|(path, directory)| Operation::CreateUnchecked { path, directory }),
        2 => place().prop_map(|(path, directory)| Operation::Adopt { path, directory }),
        4 => Just(Operation::Trash),
        4 => directory().prop_map(|directory| Operation::Untrash { directory }),
        4 => Just(Operation::Erase),
        1 => Just(Operation::Discard),
        1 => directory().prop_map(|directory| Operation::LoseAndRebuildRecord { directory }),
        1 => (directory(), directory()).prop_map(|(at, to)| Operation::PlantSymlink { at, to }),
        1 => Just(Operation::Restart),
    ];
    prop::collection::vec((select(NAMES), operation), 1..30)
}

struct Node {
    rig: Rig,
    host: Host,
    /// Each volume's path, and its directory, held open so that it is seen wherever it goes.
    volumes: BTreeMap<&'static str, (&'static str, File)>,
}

impl Node {
    fn new() -> Self {
        let rig = Rig::in_memory();
        symlink("disk", rig.root.path().join("mnt/link")).unwrap();
        symlink("/mnt/disk/b/a", rig.root.path().join("mnt/deep")).unwrap();
        let host = restarted(&rig);
        Self { rig, host, volumes: BTreeMap::new() }
    }

    /// Where each volume but `except` is, and every file in it.
    fn others(&self, except: &str) -> BTreeMap<&str, Vec<PathBuf>> {
        let others = self.volumes.iter().filter(|(name, _)| **name != except);
        others.map(|(name, (_, directory))| (*name, tree(&location(directory)))).collect()
    }

    fn track(&mut self, name: &'static str, path: &'static str, directory: &str) -> PathBuf {
        let local = self.host.local_path(path).unwrap().join(directory);
        self.volumes.insert(name, (path, File::open(&local).unwrap()));
        local
    }

    /// `None` if the operation does not apply to the volume as it is.
    fn apply(&mut self, name: &'static str, operation: &Operation) -> Option<Result<(), Error>> {
        let store = self.volumes.get(name).and_then(|(path, _)| {
            self.host
                .open(path, &self.host.identify(path).unwrap().expect("its path is there"))
                .ok()
        });
        Some(match (operation, store) {
            (Operation::Create { path, directory, is_written }, None) => {
                let made =
                    open(&self.host, path).and_then(|it| it.create(directory_at(name, directory)));
                made.map(|_| {
                    let local = self.track(name, path, directory);
                    if *is_written {
                        fs::write(local.join(name), name).unwrap();
                    }
                })
            }
            (Operation::CreateUnchecked { path, directory }, None) => {
                let unaware = unaware_of_other_paths(&self.rig);
                let disk = unaware.stamp(path, false).ok()?;
                self.host.remember(path, &disk).unwrap();
                let made = unaware.open(path, &disk).unwrap().create(directory_at(name, directory));
                self.host = restarted(&self.rig);
                made.map(|_| fs::write(self.track(name, path, directory).join(name), name).unwrap())
            }
            (Operation::Adopt { path, directory }, None) => {
                let theirs = self.host.local_path(Path::new(path).join(directory)).ok()?;
                if !self.volumes.values().any(|(_, volume)| theirs.starts_with(location(volume))) {
                    fs::create_dir_all(theirs).ok();
                }
                let adopted =
                    open(&self.host, path).and_then(|it| it.adopt(directory_at(name, directory)));
                adopted.map(|_| drop(self.track(name, path, directory)))
            }
            (Operation::Trash, Some(store)) => store.trash(name, 1),
            (Operation::Untrash { directory }, Some(store)) => store.untrash(name, directory),
            (Operation::Erase, Some(store)) => {
                store.erase(name).map(|()| drop(self.volumes.remove(name)))
            }
            (Operation::Discard, Some(store)) => {
                store.discard(name).map(|()| drop(self.volumes.remove(name)))
            }
            (Operation::LoseAndRebuildRecord { directory }, Some(store)) => {
                // The PV that it is rebuilt from may be stale, and name another volume's directory.
                let file = self.host.local_path(store.path()).unwrap();
                let file = file.join(format!(".localpool/volumes/{name}.json"));
                let sound = fs::read(&file).unwrap();
                fs::write(&file, "").unwrap();
                let rebuilt = store.rebuild(directory_at(name, directory));
                match &rebuilt {
                    Ok(record) if record.holds_directory => {
                        self.track(name, self.volumes[name].0, directory);
                    }
                    Ok(_) => {}
                    Err(_) => {
                        fs::write(&file, sound).unwrap();
                        store.reindex(&[]).unwrap();
                    }
                }
                rebuilt.map(drop)
            }
            (Operation::PlantSymlink { at, to }, _) => {
                // A symlink that gave a path another place would be a swap of its disk.
                let leads_to_a_path = PATHS.iter().any(|path| {
                    self.host.local_path(path).is_ok_and(|local| local.starts_with(self.rig.at(at)))
                });
                if !leads_to_a_path {
                    symlink(self.rig.at(to), self.rig.at(at)).ok();
                }
                return None;
            }
            (Operation::Restart, _) => {
                self.host = restarted(&self.rig);
                return None;
            }
            _ => return None,
        })
    }
}

fn location(directory: &File) -> PathBuf {
    fs::read_link(format!("/proc/self/fd/{}", directory.as_raw_fd())).unwrap()
}

/// A directory and all in it. A path that the previous release made in it is no part of it.
fn tree(directory: &Path) -> Vec<PathBuf> {
    let mut found = vec![directory.to_owned()];
    for name in names_in(directory) {
        let entry = directory.join(name);
        match entry.symlink_metadata().unwrap().is_dir() {
            true if entry.ends_with(".localpool") => return vec![directory.to_owned()],
            true => found.extend(tree(&entry)),
            false => found.push(entry),
        }
    }
    found
}

#[test]
fn no_operation_changes_another_volumes_files() {
    let outcomes = std::cell::RefCell::new(BTreeMap::<(String, bool), u32>::new());
    let mut runner = TestRunner::new(ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::with_cases(cases())
    });
    let outcome = runner.run(&operations(), |history| {
        let mut node = Node::new();
        for (name, operation) in &history {
            let before: BTreeMap<String, _> = node
                .others(name)
                .into_iter()
                .map(|(name, files)| (name.to_owned(), files))
                .collect();
            let Some(outcome) = node.apply(name, operation) else { continue };
            if !matches!(operation, Operation::CreateUnchecked { .. }) {
                for (other, files) in node.others(name) {
                    prop_assert_eq!(
                        &files,
                        &before[other],
                        "{:?} of {} changed {}",
                        operation,
                        name,
                        other
                    );
                }
            }
            let kind = format!("{operation:?}").split(' ').next().unwrap().to_owned();
            let by_the_gate = outcome.as_ref().is_err_and(|it| it.to_string().contains("overlaps"));
            if outcome.is_ok() || by_the_gate {
                *outcomes.borrow_mut().entry((kind, by_the_gate)).or_default() += 1;
            }
        }
        Ok(())
    });
    outcome.unwrap();
    // Refusing everything would pass as well.
    for kind in ["Create", "Adopt", "Trash", "Untrash", "Erase"] {
        for was_refused in [false, true] {
            let outcomes = outcomes.borrow();
            assert!(outcomes.contains_key(&(kind.into(), was_refused)), "{outcomes:?}");
        }
    }
}

fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").map_or(500, |count| count.parse().unwrap())
}

#[test]
fn a_path_in_a_volume_is_refused_before_anything_is_made_there() {
    let rig = Rig::plain();
    rig.store().create(directory_at("outer", "outer")).unwrap();
    symlink("/mnt/disk/outer", rig.root.path().join("link")).unwrap();

    for path in ["/mnt/disk/outer", "/mnt/disk/outer/db", "/link/db"] {
        let refusal = restarted(&rig).stamp(path, false).unwrap_err().to_string();
        assert!(refusal.contains("lies in volume outer"), "{path}: {refusal}");
    }
    assert_eq!(names_in(&rig.at("outer")), [""; 0]);
}

#[test]
fn a_volume_that_the_previous_release_put_around_another_is_kept_after_a_restart() {
    let rig = Rig::plain();
    let inner_path = open(&rig.host, "/mnt/disk/inner").unwrap();
    inner_path.create(directory_at("outer", "a")).unwrap();
    let unaware = unaware_of_other_paths(&rig).open(PATH, &rig.disk).unwrap();
    unaware.create(directory_at("inner", "inner/a/b")).unwrap();
    write_data(&rig.at("inner/a/b"));

    let store = open(&restarted(&rig), "/mnt/disk/inner").unwrap();

    for refusal in [store.erase("outer"), store.trash("outer", 1)] {
        assert!(refusal.unwrap_err().to_string().contains("overlaps volume inner"));
    }
    assert_data(&rig.at("inner/a/b"));
}

#[test]
fn erasing_stops_at_a_volume_or_a_path_that_somebody_moved_into_the_tree() {
    for (moved, after_restart) in [("b", false), ("path", false), ("path", true)] {
        let rig = Rig::plain();
        open(&rig.host, "/mnt/disk/path").unwrap();
        for name in ["a", "b"] {
            rig.store().create(directory_at(name, name)).unwrap();
        }
        write_data(&rig.at(moved));
        rig.sh(&format!("mv {moved} a/moved"));
        rig.store().reindex(&[]).unwrap();
        let host = if after_restart { restarted(&rig) } else { rig.host.clone() };

        let refusal = host.open(PATH, &rig.disk).unwrap().erase("a");

        assert!(matches!(refusal, Err(Error::Protected { .. })), "{moved}: {refusal:?}");
        assert_data(&rig.at("a/moved"));
    }
}

#[test]
fn a_backup_of_a_path_in_a_volume_does_not_keep_that_volume() {
    let rig = Rig::plain();
    rig.store().create(directory_at("a", "a")).unwrap();
    rig.sh("cp -a .localpool a/");

    rig.store().erase("a").unwrap();

    rig.assert_nothing_is_left();
}

#[test]
fn erasing_the_trash_spares_an_empty_volume_where_its_parent_was() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(directory_at("old", "shop/db")).unwrap();
    store.trash("old", 1).unwrap();
    store.create(directory_at("new", "shop")).unwrap();

    store.erase("old").unwrap();

    assert!(rig.at("shop").is_dir());
}

#[test]
fn a_volume_whose_record_is_lost_is_protected_once_the_caller_names_it() {
    let rig = Rig::plain();
    rig.store().create(directory_at("a", "a")).unwrap();
    rig.sh("rm .localpool/volumes/a.json");
    let store = restarted(&rig).open(PATH, &rig.disk).unwrap();

    store.reindex(&[("a".into(), "a".into())]).unwrap();

    for refusal in [store.create(directory_at("b", "a/b")), store.adopt(directory_at("b", "a"))] {
        assert!(matches!(refusal, Err(Error::Conflict { .. })), "{refusal:?}");
    }
}

#[test]
fn an_old_copy_of_the_records_does_not_take_a_directory_from_a_volume_that_the_caller_names() {
    let rig = Rig::plain();
    rig.store().create(directory_at("old", "db")).unwrap();
    rig.sh("cp .localpool/volumes/old.json .");
    rig.store().erase("old").unwrap();
    rig.store().create(directory_at("live", "db")).unwrap();
    write_data(&rig.at("db"));
    rig.sh("rm .localpool/volumes/live.json; mv old.json .localpool/volumes");
    let store = restarted(&rig).open(PATH, &rig.disk).unwrap();

    store.reindex(&[("live".into(), "db".into())]).unwrap();

    for refusal in [store.erase("old"), store.trash("old", 1)] {
        assert!(matches!(refusal, Err(Error::Protected { .. })), "{refusal:?}");
    }
    assert!(matches!(store.check_directory_is_own("old"), Err(Error::Conflict { .. })));
    assert_eq!(store.recorded_owner("live", "db").unwrap().as_deref(), Some("old"));
    assert_data(&rig.at("db"));
}

#[test]
fn the_gate_answers_without_reading_the_other_records() {
    let rig = Rig::plain();
    rig.store().create(directory_at("a", "a")).unwrap();
    // Opening a socket fails, and listing the records would meet it.
    std::os::unix::net::UnixListener::bind(rig.at("x.json")).unwrap();
    rig.sh("mv x.json .localpool/volumes/a.json");

    let refusal = rig.store().create(directory_at("b", "a/b")).unwrap_err();

    assert!(refusal.to_string().contains("overlaps volume a"), "{refusal}");
}

#[test]
fn of_volumes_that_want_one_directory_at_once_through_two_paths_one_gets_it() {
    for _ in 0..20 {
        let rig = Rig::in_memory();
        let stores =
            [(rig.store(), "inner/a/b"), (open(&rig.host, "/mnt/disk/inner").unwrap(), "a")];
        let made = std::thread::scope(|scope| {
            let create =
                |(store, directory): &(Store, &str)| store.create(directory_at("v", directory));
            let threads = stores.each_ref().map(|it| scope.spawn(move || create(it)));
            threads.map(|thread| thread.join().unwrap().is_ok())
        });
        assert!(made[0] != made[1], "{made:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_bind_mount_or_another_filesystem_hides_no_volume_around_a_path() {
    let rig = Rig::on(EXT4, 64);
    rig.store().create(directory_at("outer", "outer")).unwrap();
    rig.sh("mkdir outer/db outer/other ../bound; mount --bind outer/db ../bound");
    rig.sh("mount -t tmpfs none outer/other");

    for path in ["/mnt/bound", "/mnt/disk/outer/other"] {
        let refusal = rig.host.stamp(path, false).unwrap_err().to_string();
        assert!(refusal.contains("lies in volume outer"), "{path}: {refusal}");
    }
}
