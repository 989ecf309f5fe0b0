//! How long a pod that keeps writing is down: when it moves, and when it is deleted in place.

use std::{thread::sleep, time::Duration};

use super::site::{Files, LARGE_FILES, Site};
use crate::{figures::Samples, harness::*};

const PAIRS: usize = 5;
/// How long a pod writes before it is disturbed.
const WARM_UP: Duration = Duration::from_secs(3);
const CLAIM_NAME: &str = "data";
const WRITER: &str = "writer-0";

pub fn run(site: &Site) {
    let files @ Files::Large { mib_each } = site.large_files() else { return };
    let random = "dd if=/dev/urandom bs=1M count=1 iflag=fullblock 2>/dev/null";
    let place = format!("of=$((RANDOM % {LARGE_FILES})) seek=$((RANDOM % {mib_each}))");
    let changes = [
        ("appended to a log", format!("{random} >>log")),
        ("overwritten anywhere", format!("{random} conv=notrunc {place}")),
    ];
    for (how, change) in changes {
        site.volume(CLAIM_NAME, files);
        site.case.apply(writer(&change));
        site.case.running(WRITER);
        let [mut in_place, mut moved] = [(); 2].map(|()| Samples::default());
        for _ in 0..PAIRS {
            in_place.add(downtime(&site.case, || site.case.all(POD).delete(WRITER)));
            moved.add(downtime(&site.case, || {
                site.move_over(CLAIM_NAME);
            }));
            site.erase_old_copy();
        }
        println!("Downtime, with {files} and 1 MiB a second {how}");
        println!("  deleted in place {in_place}");
        println!("  moved {moved}: {:+.2} s", moved.median() - in_place.median());
        site.clear();
    }
}

/// A StatefulSet whose pod notes in the volume when it stops. Its successor notes when it starts.
/// All nodes have one kernel, and so one uptime.
fn writer(change: &str) -> Value {
    let script = format!(
        "cd /{CLAIM_NAME}; read now idle </proc/uptime; echo $now >/tmp/started
        trap 'read now idle </proc/uptime; echo $now >stopped; exit' TERM
        while :; do sleep 1 & {change}; wait; done"
    );
    let command = container(json!({"command": ["sh", "-c", script]}));
    workload(STATEFUL_SET, 1, &pod("writer", &[CLAIM_NAME]).spec(command))
}

/// The seconds from the pod's last act to its successor's first.
fn downtime(case: &Case, disturb: impl FnOnce()) -> f64 {
    sleep(WARM_UP);
    let old = case.get(POD, WRITER);
    disturb();
    case.wait(POD, WRITER, |new| uid_of(new) != uid_of(&old) && is_running(new));
    // Removing the note keeps a later sample from using it, should that pod leave none.
    let notes = case.sh(WRITER, &format!("cd /{CLAIM_NAME}; cat stopped /tmp/started; rm stopped"));
    let (stopped, started) = notes.split_once('\n').unwrap();
    started.parse::<f64>().unwrap() - stopped.parse::<f64>().unwrap()
}
