//! A writer whose files show whether a copy holds one instant.

use crate::harness::*;

/// Appends each number to `a`, and then to `z`. The ballast between them takes a while to copy, and
/// keeps changing.
const COUNT: &str = "cd /data; trap exit TERM; test -e m || dd if=/dev/urandom of=m bs=1M count=$BALLAST
    while :; do n=$((n + 1)); echo $n >>a; echo $n >>z; echo $n | dd of=m conv=notrunc 2>/dev/null; usleep 10000; done";

/// A pod named `writer` that counts in the claim `data`.
pub fn writer(ballast_mib: u32) -> Value {
    let env = json!([{"name": "BALLAST", "value": ballast_mib.to_string()}]);
    pod("writer", &["data"]).spec(container(json!({"command": ["sh", "-c", COUNT], "env": env})))
}

/// Applies the writer, and returns once it counts.
#[track_caller]
pub fn start(case: &Case, writer: Value) {
    case.apply(writer);
    case.running("writer");
    await_progress(case);
}

pub fn count(case: &Case) -> usize {
    case.try_sh("writer", "wc -l </data/z").map_or(0, |lines| lines.parse().unwrap())
}

#[track_caller]
pub fn await_progress(case: &Case) {
    let before = count(case);
    until("the writer to go on", || count(case), |now| *now > before.max(1));
}

/// Fails unless the claim has the writer's files as they were at one instant, with at least `counted`.
#[track_caller]
pub fn assert_one_instant(case: &Case, claim: &str, counted: usize) {
    let reader = format!("reader-of-{claim}");
    case.run(&reader, &[claim]);
    let lines =
        |file| case.sh(&reader, &format!("wc -l </{claim}/{file}")).parse::<usize>().unwrap();
    let (first, last) = (lines("a"), lines("z"));
    assert!(
        last >= counted && (last..=last + 1).contains(&first),
        "a: {first}, z: {last}, earlier: {counted}"
    );
    case.remove(POD, &reader);
}
