//! What rsync can reach while it runs.

use std::{env, fs, os::unix::fs::MetadataExt, path::Path, process::Command, thread};

use localpool_disk::{Ending, Host, Progress, Round};
use rustix::process::{Pid, Signal, kill_process};

use super::{failures::during_a_round, pair::*};
use crate::rig::*;

/// The directories in `/proc` of the processes whose jail holds one of the two copies.
pub fn rsyncs_of(pair: &Pair<'_>) -> Vec<String> {
    let inode = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let ours = [inode(&pair.mounted), inode(&pair.incoming())];
    let processes = names_in(Path::new("/proc")).into_iter().map(|pid| format!("/proc/{pid}"));
    processes.filter(|it| ours.contains(&inode(&Path::new(it).join("root/volume/data")))).collect()
}

#[test]
#[ignore = "needs root"]
fn rsync_has_one_volume_no_network_and_few_privileges() {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    pair.sh(FOR_RSYNC);
    let inspect = |_: &_| {
        let processes = rsyncs_of(&pair);
        assert_eq!(processes.len(), 3, "a sender, a generator and a receiver");
        for process in processes {
            let read = |file| fs::read_to_string(format!("{process}/{file}")).unwrap();
            let is_sender = read("cmdline").contains("--daemon");
            for mount in read("mounts").lines().map(|line| Vec::from_iter(line.split(' '))) {
                assert!(
                    ["/", "/proc", "/usr", "/lib", "/lib64", "/volume/data"].contains(&mount[1])
                );
                let is_writable = mount[1] == "/volume/data" && !is_sender;
                assert_eq!(mount[3].starts_with("rw"), is_writable, "{mount:?}");
                assert!(mount[3].contains("nodev"), "{mount:?}");
            }
            for kind in ["net", "pid", "mnt"] {
                let namespace = |of: &str| fs::read_link(format!("{of}/ns/{kind}")).unwrap();
                assert_ne!(namespace(&process), namespace("/proc/self"));
            }
            assert_eq!(read("stat").split(' ').nth(18), Some("19"), "its nice value");
            let status = read("status");
            assert!(status.contains("CapPrm:\t00000000882000db"), "{status}");
            assert!(
                status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1"),
                "{status}"
            );
        }
    };
    assert_eq!(during_a_round(&pair, MIB, inspect).unwrap(), Ending::Finished);
}

#[test]
#[ignore = "needs root"]
fn a_symlink_that_appears_during_a_round_leads_nowhere() {
    [FOR_RSYNC, FOR_PATCHING].into_iter().for_each(swaps_directories_for_symlinks);
}

fn swaps_directories_for_symlinks(ballast: &str) {
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    rig.sh("mkdir outside; echo secret >outside/read");
    let untouched = describe(&rig.at("outside"));
    pair.sh(ballast);
    pair.sh("mkdir y z; echo public >y/read; echo ours >z/written");
    let swap = |_: &_| {
        let outside = rig.at("outside");
        pair.sh(&format!("rm -r y; ln -s {} y", outside.display()));
        sh(&pair.incoming(), &format!("rm -r z; ln -s {} z", outside.display()));
    };

    // The round may fail or not.
    let _ = during_a_round(&pair, MIB, swap);

    assert_same(&untouched, &describe(&rig.at("outside")));
    assert_eq!(sh(&pair.incoming(), "grep -rl secret . || true"), "");
    pair.switch_and_compare();
    assert_same(&untouched, &describe(&rig.at("outside")));
}

#[test]
#[ignore = "needs root"]
fn rsync_dies_with_the_agent() {
    const NODE: &str = "LOCALPOOL_TEST_NODE";
    if let Some(root) = env::var_os(NODE) {
        let (host, round) = (Host::new(root, KUBELET), Round::default());
        let store = host.open(PATH, &host.identify(PATH).unwrap().unwrap()).unwrap();
        round.meter.set_bandwidth(Some(MIB / 4));
        panic!(
            "{:?}",
            store.receive_local("a.copy", &store, "a", None, &round, &Progress::default())
        );
    }
    let rig = Rig::on(EXT4, 128);
    let pair = Pair::plain(&rig);
    // Within one node, only small files are left to rsync.
    pair.sh("head -c 30M /dev/urandom | split -b 512K");
    let mut agent = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", thread::current().name().unwrap()])
        .env(NODE, rig.root.path())
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let started = eventually("rsync runs", || Some(rsyncs_of(&pair)).filter(|it| it.len() == 3));
    // Stopped, they cannot notice that their sockets close.
    for process in started {
        let pid = process.trim_start_matches("/proc/").parse().ok().and_then(Pid::from_raw);
        kill_process(pid.unwrap(), Signal::STOP).unwrap();
    }

    agent.kill().and_then(|()| agent.wait()).unwrap();

    eventually("rsync is gone", || rsyncs_of(&pair).is_empty().then_some(()));
    pair.switch_and_compare();
}
