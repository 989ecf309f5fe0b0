//! Snapshots and clones of a volume that keeps changing: how long its writer stalls, and how long a
//! clone takes against `cp`.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{figures::Samples, harness::*, watch::Stopwatch};

const SAMPLES: usize = 5;
const NODE_UNDER_TEST: &str = "node1";
/// How long the writer runs undisturbed before each sample.
const WARM_UP: Duration = Duration::from_secs(3);
/// Each backend, with the filesystem beneath it. ext4 is the node's own, and the others are on a loop
/// device.
const SETUPS: [(&str, &str); 5] = [
    ("Directory", "ext4"),
    ("Directory", "xfs"),
    ("Btrfs", "btrfs"),
    ("Image", "ext4"),
    ("Image", "xfs"),
];

/// One loop overwrites a MiB of a random file ten times a second, and the other appends a line a
/// hundred times. Both note when each step begins and ends, outside the volume.
const WRITE: &str = r#"cd /data; trap exit TERM
note() { read now idle </proc/uptime; echo $1 $now >>/tmp/steps; }
while :; do read began idle </proc/uptime; echo $began >>log; usleep 10000; note $began; done &
while :; do
    usleep 100000 &
    read began idle </proc/uptime
    dd if=/dev/urandom of=$((RANDOM % FILES)) bs=1M count=1 iflag=fullblock conv=notrunc 2>/dev/null
    note $began; wait $!
done"#;
const LONGEST_STEP: &str =
    "cd /tmp; mv steps last; awk '$2 - $1 > most { most = $2 - $1 } END { print most }' last";

pub fn run(percent: u64) {
    let files = (2000 * percent).div_ceil(100);
    println!(
        "2 GiB in 2,000 files, of which this run has {files}, and 10 MiB a second overwritten"
    );
    for (backend, filesystem) in SETUPS {
        println!("{backend} on {filesystem}");
        measure(backend, filesystem, files);
    }
}

fn measure(backend: &str, filesystem: &str, files: u64) {
    let case = Case::new(&format!("bench-{}-{filesystem}", backend.to_lowercase()));
    let snapshots = Snapshots::of(&case);
    let size = format!("{}Mi", files * 5 / 4 + 400);
    let path = serve(&case, backend, filesystem, files);
    let source = start_writer(&case, &size, files);
    let [claims, contents] = [case.all(CLAIM), CONTENT.all()].map(Stopwatch::on);
    let leftovers = format!("{path}/.localpool/volumes -maxdepth 1 -name '*.json'");
    let settle = || {
        until("the copy to go", || find_files(NODE_UNDER_TEST, &leftovers).len(), |it| *it == 1);
        on(NODE_UNDER_TEST, &format!("sync --file-system {path}"));
        sleep(WARM_UP);
        longest_step(&case);
    };

    let [mut idle, mut stall, mut ready, mut cp, mut clone] = [(); 5].map(|()| Samples::default());
    for sample in 0..SAMPLES {
        let name = format!("sample{sample}");
        settle();
        sleep(WARM_UP);
        idle.add(longest_step(&case));

        let take = || drop(case.apply(snapshot_of("data", &name)));
        let is_ready = |it: &Value| {
            it["spec"]["volumeSnapshotRef"]["name"] == name && it["status"]["readyToUse"] == true
        };
        ready.add(contents.time(take, is_ready).as_secs_f64());
        stall.add(longest_step(&case));
        snapshots.ready(&name);
        case.remove(SNAPSHOT, &name);

        settle();
        let begun = Instant::now();
        let copy = format!("cp -a --reflink=auto {source} {path}/cp; sync --file-system {path}/cp");
        on(NODE_UNDER_TEST, &copy);
        cp.add(begun.elapsed().as_secs_f64());
        on(NODE_UNDER_TEST, &format!("rm -r {path}/cp"));

        settle();
        let claim = placed(cloned_from("data", case.claim(&name, &size)), NODE_UNDER_TEST);
        let is_bound = |it: &Value| name_of(it) == name && it["status"]["phase"] == "Bound";
        clone.add(claims.time(|| drop(case.apply(claim)), is_bound).as_secs_f64());
        case.remove(CLAIM, &name);
    }
    println!("  the writer's longest step, undisturbed {idle}");
    println!("  the same during a snapshot {stall}");
    println!("  a snapshot, to ready {ready}");
    println!("  cp -a --reflink=auto and a sync {cp}");
    let (more, ratio) = (clone.median() - cp.median(), clone.median() / cp.median());
    println!("  a clone, to Bound {clone}: {more:+.2} s, {ratio:.2} times");
}

/// Creates the pool, and returns its path.
fn serve(case: &Case, backend: &str, filesystem: &str, files: u64) -> String {
    if filesystem == "ext4" {
        case.serve(json!({"backend": backend}));
        return case.path.clone();
    }
    let size = format!("{}M", files * 6 + 4000);
    let disk = case.serve_disk(json!({}), NODE_UNDER_TEST, filesystem, &size);
    if filesystem == "btrfs" {
        on(
            NODE_UNDER_TEST,
            &format!("btrfs quota enable {0}; btrfs quota rescan -w {0}", disk.path),
        );
    }
    case.pool(json!({"backend": backend}));
    case.wait(POOL, &case.name, |it| {
        is(it, "Ready") && it["status"]["observedGeneration"] == it["metadata"]["generation"]
    });
    disk.path
}

/// Returns where the node sees the volume's files.
fn start_writer(case: &Case, size: &str, files: u64) -> String {
    case.place("data", size, NODE_UNDER_TEST);
    let env = json!([{"name": "FILES", "value": files.to_string()}]);
    let command = container(json!({"command": ["sh", "-c", WRITE], "env": env}));
    case.apply(pod("writer", &["data"]).spec(command));
    case.running("writer");
    let uid = uid_of(&case.get(POD, "writer")).to_owned();
    let mount =
        on(NODE_UNDER_TEST, &format!("echo /var/lib/kubelet/pods/{uid}/volumes/*csi/*/mount"));
    let fill =
        format!("for f in $(seq 0 {}); do head -c 1073742 /dev/urandom >$f; done", files - 1);
    on(NODE_UNDER_TEST, &format!("cd {mount}; {fill}; sync --file-system ."));
    // A reflink needs both ends on one mount.
    let pv = case.bound("data");
    if annotation(&pv, localpool_api::names::BACKEND) == "Image" {
        mount
    } else {
        directory_of(&pv)
    }
}

/// In seconds, since the last call.
fn longest_step(case: &Case) -> f64 {
    case.sh("writer", LONGEST_STEP).parse().unwrap()
}
