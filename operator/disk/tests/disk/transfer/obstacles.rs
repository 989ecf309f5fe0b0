//! What must stop a move before its commit.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use localpool_disk::{Backend, Error, Progress, PublishOptions};
use serde_json::json;

use super::pair::*;
use crate::rig::*;

fn failure(pair: &Pair<'_>) -> Error {
    pair.try_round(None, &Progress::default()).unwrap_err()
}

#[test]
#[ignore = "needs root"]
fn a_process_that_holds_a_part_of_a_source_keeps_it_from_being_set_aside() {
    let rig = Rig::on(EXT4, 64);
    let store = rig.store();
    let wait = "echo ready; read line";
    for (name, script, how) in [
        ("a", format!("exec 3>>a/d/f; {wait}"), "a/d/f\" open"),
        ("b", format!("cd b/d; {wait}"), "b/d\" as its working directory"),
        ("c", format!("exec c/d/sh -c '{wait}'"), "c/d/sh\" mapped"),
    ] {
        store.create(directory_at(name, name)).unwrap();
        store.create(directory_at(&format!("{name}2"), &format!("{name}2"))).unwrap();
        rig.sh(&format!("mkdir {name}/d; cp /bin/sh {name}/d; touch {name}/d/f"));
        rig.sh(&format!("cp -r {name}/d {name}2"));
        let mut holder = Command::new("sh")
            .args(["-ec", &script])
            .current_dir(rig.at(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        let refusal = store.set_aside(name, json!("b")).unwrap_err().to_string();
        assert!(refusal.contains(&format!("process {} (sh)", holder.id())), "{refusal}");
        assert!(refusal.contains(how), "{refusal}");
        eventually("a copy with the same names is set aside", || {
            store.set_aside(&format!("{name}2"), json!("b")).ok()
        });

        drop(holder.stdin.take());
        holder.wait().unwrap();
        eventually("it is set aside", || store.set_aside(name, json!("b")).ok());
    }
}

#[test]
#[ignore = "needs root"]
fn a_target_whose_directory_is_taken_is_neither_filled_nor_completed() {
    let rig = Rig::on(EXT4, 64);
    let pair = Pair::plain(&rig);
    pair.round();
    rig.sh("mkdir a.copy_shop_data");
    assert!(matches!(failure(&pair), Error::Conflict { .. }));
    assert!(matches!(rig.store().mark_filled(&pair.target, "t"), Err(Error::Conflict { .. })));

    rig.sh("rmdir a.copy_shop_data");
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn a_time_that_the_target_cannot_store_is_named_in_an_early_round() {
    let (from, to) = (Rig::on(XFS, 320), Rig::on(EXT4, 64));
    let pair = Pair::new("a", (&from, Backend::Directory, 1), (&to, Backend::Directory, 1));
    pair.sh("touch -d 2100-01-01 near; touch -d 2470-01-01 far");
    match failure(&pair) {
        Error::CannotKeep { file, .. } => assert_eq!(file.to_str(), Some("/far")),
        other => panic!("{other}"),
    }

    pair.sh("touch far");
    pair.switch_and_compare();
}

#[test]
#[ignore = "needs root"]
fn an_image_target_is_made_only_if_its_filesystem_takes_the_mount_options() {
    let rig = Rig::on(EXT4, 512);
    let options = PublishOptions { read_only: false, mount_flags: vec!["commit=30".into()] };
    let make = |backend| rig.store().create_incoming_for(volume("a", backend, 320 * MIB), &options);

    let error = make(XFS_IMAGE).unwrap_err();
    assert!(error.to_string().contains("xfs refuses option commit=30"), "{error}");
    assert!(rig.store().record("a").unwrap().is_none());
    rig.await_detached();
    make(EXT4_IMAGE).unwrap();
}

#[test]
#[ignore = "needs root"]
fn the_advice_says_whether_the_disk_or_the_volume_is_too_small() {
    let (from, to) = (Rig::on(EXT4, 256), Rig::on(EXT4, 64));
    for (name, backend, advice) in
        [("a", Backend::Directory, "free room on its disk"), ("b", EXT4_IMAGE, "make it larger")]
    {
        let pair = Pair::new(name, (&from, Backend::Directory, 1), (&to, backend, 16));
        pair.sh("head -c 70M /dev/zero >f");
        let error = failure(&pair).to_string();
        assert!(error.contains(advice), "{error}");
    }
}
