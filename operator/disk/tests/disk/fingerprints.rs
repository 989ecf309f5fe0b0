//! A copy's fingerprint must change with anything that could make its record or its data unfit.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use localpool_disk::{Backend, ImageFormat, NewCopy};

use crate::rig::*;

fn fingerprint(rig: &Rig) -> Option<u64> {
    rig.store().reindex(&[]).unwrap().remove("a")
}

#[test]
fn a_directorys_fingerprint_follows_its_record_and_its_root_but_not_its_files() {
    let table = [
        ("echo data >a/file; mkdir a/more", true),
        ("cd .localpool/volumes; cp a.json copy; mv copy a.json", true),
        // The record keeps its length.
        ("sed -i s/creating/CREATING/ .localpool/volumes/a.json", false),
        (": >.localpool/volumes/a.json", false),
        ("rm .localpool/volumes/a.json", false),
        ("mkdir .localpool/volumes/a.data", false),
        ("rmdir a", false),
        ("mv a b; mkdir -m 777 a", false),
        ("mv a b; ln -s b a", false),
        ("rmdir a; touch a", false),
    ];
    for (script, stays) in table {
        let rig = Rig::plain();
        rig.store().create(directory_at("a", "a")).unwrap();
        let before = fingerprint(&rig).unwrap();
        rig.sh(script);
        assert_eq!(fingerprint(&rig) == Some(before), stays, "{script}");
    }
}

#[test]
fn an_images_fingerprint_follows_any_write_to_it() {
    let rig = Rig::plain();
    let image = volume("a", Backend::Image(ImageFormat::Block), MIB);
    rig.store().create(NewCopy { directory: "a".into(), ..image }).unwrap();
    // An image has none just after a change, when a second change might not show in its times.
    let await_fingerprint = || {
        let begun = Instant::now();
        loop {
            match fingerprint(&rig) {
                Some(fingerprint) => return fingerprint,
                None => assert!(begun.elapsed() < Duration::from_secs(30), "it never gets one"),
            }
            sleep(Duration::from_millis(50));
        }
    };
    let before = await_fingerprint();
    assert_eq!(fingerprint(&rig), Some(before));

    rig.sh("printf x | dd of=a conv=notrunc status=none");

    assert_ne!(fingerprint(&rig), Some(before));
    assert_ne!(await_fingerprint(), before);
}
