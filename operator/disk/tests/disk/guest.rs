//! Runs a test in a QEMU guest, by booting this same test binary.

use std::{env, process::Command, thread};

const INSIDE: &str = "LOCALPOOL_IN_GUEST";
/// An unpacked kernel package. `cargo sandbox test` provides it.
const KERNEL: &str = "LOCALPOOL_GUEST_KERNEL";

pub fn in_guest(test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let kernel = env::var(KERNEL).expect("run this test with `cargo sandbox test`");
    let work = tempfile::tempdir().unwrap();
    let output = Command::new("sh")
        .args(["-c", include_str!("guest.sh"), "guest.sh", &kernel])
        .arg(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), INSIDE])
        .current_dir(work.path())
        .output()
        .unwrap();
    let console = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(console.contains("test result: ok. 1 passed"), "{console}{errors}");
}
