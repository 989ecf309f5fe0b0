//! A move of an idle volume, against tar piped over TCP between the same nodes.

use std::{
    fs::File,
    thread,
    time::{Duration, Instant},
};

use localpool_sandbox::{Run, program};

use super::site::{ENDS, Files, Site};
use crate::{
    figures::{Samples, with_cpu_time},
    harness::*,
};

const PAIRS: usize = 5;
const PORT: u16 = 7000;
/// With records of 128 KiB, which are faster than tar's usual 10 KiB.
const TAR: &str = "/usr/bin/tar --blocking-factor=256 --numeric-owner --file=-";

pub fn run(site: &Site) {
    ENDS.iter().for_each(|node| install_busybox(site, node));
    let small = Files::Small { count: site.scaled(200) * 1000 };
    for (claim, files) in [("large", site.large_files()), ("small", small)] {
        site.volume(claim, files);
        let [mut tars, mut moves, mut ratios, mut tar_cpu, mut move_cpu] =
            [(); 5].map(|()| Samples::default());
        // Each goes first in turn, since a copy can leave the disk busy.
        for pair in 0..PAIRS {
            let early = (pair % 2 == 0).then(|| time_tar(site, claim));
            settle(site, claim);
            let (ours, our_cpu) = with_cpu_time(|| site.move_over(claim).whole);
            site.erase_old_copy();
            let (theirs, their_cpu) = early.unwrap_or_else(|| time_tar(site, claim));
            tars.add(theirs.as_secs_f64());
            moves.add(ours.as_secs_f64());
            ratios.add(theirs.div_duration_f64(ours));
            tar_cpu.add(their_cpu);
            move_cpu.add(our_cpu);
        }
        println!("{files}, to another node\n  tar over TCP {tars}");
        println!("  move, to Done {moves}: {:.2}x the rate", ratios.median());
        println!("  the machine's CPU time: tar {tar_cpu}, move {move_cpu}");
        site.clear();
    }
}

/// Gives each sample the same source, whatever came before it: in the page cache, and idle. A move
/// leaves its large files out of the cache, and reads files again that changed just before it.
fn settle(site: &Site, claim: &str) {
    let ([node, _], source) = (site.ends(claim), directory_of(&site.case.bound(claim)));
    on(node, &format!("find {source} -type f -exec cat {{}} + >/dev/null"));
    let recent = format!("find {source} -newerct '3 seconds ago' -print -quit");
    eventually("the files to be idle", || on(node, &recent).is_empty());
}

fn busybox(site: &Site) -> String {
    format!("{}-tools/busybox", site.case.path)
}

/// A node has no `nc` unless the host has one.
fn install_busybox(site: &Site, node: &str) {
    let script = format!("install -D /dev/stdin {}", busybox(site));
    let binary = File::open(program("busybox").unwrap()).unwrap();
    SANDBOX.exec(node).unwrap().args(["sh", "-ec", &script]).stdin(binary).run().unwrap();
}

/// Copies the claim's files to the other node, syncs them, and removes them again. `nc -e` hands
/// its socket to tar, so nothing lies between the two. Returns the time and the CPU time.
fn time_tar(site: &Site, claim: &str) -> (Duration, f64) {
    let ([from, to], nc) = (site.ends(claim), format!("{} nc", busybox(site)));
    let (source, target) =
        (directory_of(&site.case.bound(claim)), format!("{}-tar", site.case.path));
    let receive = format!(
        "mkdir {target}; cd {target}
        {nc} -l -p {PORT} -e {TAR} --read-full-records --extract
        sync --file-system ."
    );
    let send = format!("cd {source}; {nc} {} {PORT} -e {TAR} --create .", address_of(to));

    settle(site, claim);
    let receiver = thread::spawn(move || drop(on(to, &receive)));
    let listeners = || on(to, &format!("ss --no-header --listening --tcp sport = {PORT}"));
    until("tar to listen", listeners, |found| !found.is_empty());
    let times = with_cpu_time(|| {
        let begun = Instant::now();
        on(from, &send);
        receiver.join().unwrap();
        begun.elapsed()
    });

    let sizes = |directory| format!("find {directory} -type f -printf '%P %s\\n' | sort | cksum");
    assert_eq!(on(to, &sizes(&target)), on(from, &sizes(&source)), "tar's copy differs");
    on(to, &format!("rm -r {target}; sync --file-system {}", site.case.path));
    times
}

fn address_of(node: &str) -> String {
    let node = NODE.all().get(node);
    let internal = items(&node["status"]["addresses"]).iter().find(|it| it["type"] == "InternalIP");
    text(&internal.unwrap()["address"]).into()
}
