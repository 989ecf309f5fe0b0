//! The records of a move's source and target.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use localpool_disk::{Backend, Error, NewCopy, State};
use serde_json::{Value, json};

use super::pair::*;
use crate::rig::*;

fn incoming() -> NewCopy {
    NewCopy { epoch: 7, ..directory_at("b", "b") }
}

#[test]
fn only_a_record_that_a_move_has_touched_is_in_format_2() {
    let rig = Rig::plain();
    let store = rig.store();
    let version = |name: &str| {
        let file = fs::read(rig.at(&format!(".localpool/volumes/{name}.json"))).unwrap();
        serde_json::from_slice::<Value>(&file).unwrap()["version"].as_u64().unwrap()
    };
    store.create(directory_at("a", "a")).unwrap();
    store.create_incoming(incoming()).unwrap();
    assert_eq!((version("a"), version("b")), (1, 2));
    store.set_aside("a", json!("b")).unwrap();
    assert_eq!(version("a"), 2);
    store.put_back("a").unwrap();
    assert_eq!(version("a"), 1);
    store.set_aside("a", json!("b")).unwrap();
    store.trash("a", 99).unwrap();
    store.mark_filled("b", "token").unwrap();
    store.commit("b").unwrap();
    assert_eq!((version("a"), version("b")), (2, 2));
    store.untrash("a", "elsewhere").unwrap();
    assert_eq!(version("a"), 1);
}

#[test]
fn neither_end_of_a_move_can_be_used_or_lose_its_directory() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(directory_at("a", "a")).unwrap();
    store.set_aside("a", json!("b")).unwrap();
    store.create_incoming(incoming()).unwrap();
    assert!(matches!(store.commit("b"), Err(Error::WrongState { .. })));
    let assert_unusable = |name: &str| {
        let outcomes = [
            store.publish(name, Rig::target(name), &Default::default()),
            store.fence(name).map(drop),
            store.adopt(directory_at(name, name)).map(drop),
            store.create(directory_at(name, name)).map(drop),
            store.discard(name),
        ];
        assert!(
            outcomes.iter().all(|it| matches!(it, Err(Error::WrongState { .. }))),
            "{outcomes:?}"
        );
        assert!(matches!(store.create(directory_at("c", name)), Err(Error::Conflict { .. })));
        assert!(!rig.at(name).exists());
    };
    assert_unusable("a");
    assert_unusable("b");
    store.mark_filled("b", "token").unwrap();
    assert_unusable("b");
    assert!(store.trash("b", 99).is_err() && store.untrash("b", "b").is_err());
    assert!(store.mark_filled("b", "another").is_err());
    assert_eq!(store.unrecorded(9).unwrap(), [""; 0]);
}

#[test]
fn a_rebuilt_record_makes_neither_end_of_a_move_the_volume() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create(directory_at("a", "a")).unwrap();
    write_data(&rig.at("a"));
    let token = store.set_aside("a", json!("b")).unwrap().superseded.unwrap().token;
    store.create_incoming(incoming()).unwrap();
    store.mark_filled("b", "token").unwrap();
    rig.sh("mkdir a b; cd .localpool/volumes; touch b.part/half; rm a.json b.json");
    assert_eq!(
        store.unrecorded(9).unwrap(),
        [".localpool/volumes/a.old", ".localpool/volumes/b.part"]
    );

    let (source, target) =
        (store.rebuild(directory_at("a", "a")).unwrap(), store.rebuild(incoming()).unwrap());

    assert_eq!((source.state, target.state, target.epoch), (State::SetAside, State::Filling, 7));
    assert_ne!(source.superseded.unwrap().token, token);
    store.untrash("a", "back").unwrap();
    assert_data(&rig.at("back"));
}

#[test]
fn a_target_whose_data_is_gone_is_made_again_and_never_committed() {
    let rig = Rig::plain();
    let store = rig.store();
    store.create_incoming(incoming()).unwrap();
    store.mark_filled("b", "token").unwrap();
    rig.sh("rmdir .localpool/volumes/b.part");
    assert!(matches!(store.commit("b"), Err(Error::DataMissing { .. })));
    assert_eq!(store.create_incoming(incoming()).unwrap().state, State::Filling);
}

#[test]
#[ignore = "needs root"]
fn a_mount_in_another_namespace_keeps_a_source_from_being_set_aside() {
    let rig = Rig::on(EXT4, 128);
    for (name, backend, part) in
        [("a", Backend::Directory, "/sub"), ("b", EXT4_IMAGE, "/sub"), ("c", BLOCK, "")]
    {
        let store = rig.store();
        store.create(volume(name, backend, 16 * MIB)).unwrap();
        let script = format!(
            "if [ -d $0 ]; then mkdir $0/sub $0-pod; else touch $0-pod; fi
             mount --bind $0{part} $0-pod; umount $0; exec 3<$0-pod; echo ready; read line"
        );
        let mut container = Command::new("unshare")
            .args(["--mount", "sh", "-ec", &script])
            .arg(rig.publish(name))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(container.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        rig.unpublish(name);

        eventually("the container is named", || {
            let refusal = store.set_aside(name, json!("b")).unwrap_err().to_string();
            refusal
                .contains(&format!(
                    "(sh) has a mount at {}-pod",
                    rig.root.path().join("kubelet").join(name).display()
                ))
                .then_some(())
        });

        assert_eq!(store.record(name).unwrap().unwrap().state, State::Ready);
        drop(container.stdin.take());
        container.wait().unwrap();
        eventually("it is set aside", || store.set_aside(name, json!("b")).ok());
    }
}
