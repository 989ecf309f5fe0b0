//! A pause stops the right containers, is no longer than allowed, and always ends.

use super::counter;
use crate::harness::*;

const NODE_UNDER_TEST: &str = "node2";

/// Takes snapshots until the agent is caught in a pause, and leaves it stopped there.
fn stop_agent_in_a_pause(case: &Case, is_paused: impl Fn() -> bool) -> u32 {
    let agent = until("the agent", || pid_of("agent", NODE_UNDER_TEST), Option::is_some).unwrap();
    let stop = format!(
        "timeout 100 sh -c 'until test -e {PAUSE_NOTES}/pvc-*; do sleep 0.005; done'; sleep 0.1; kill -STOP {agent}"
    );
    eventually("a pause", || {
        case.apply(snapshot_of("data", &format!("try-{}", fastrand::u32(..))));
        on(NODE_UNDER_TEST, &stop);
        is_paused() || !on(NODE_UNDER_TEST, &format!("kill -CONT {agent}")).is_empty()
    });
    agent
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pause_stops_only_writers_and_ends_whichever_process_dies() {
    let case = Case::exclusive("pause-ends");
    let snapshots = Snapshots::of(&case);
    case.serve(json!({"snapshots": {"maxPause": "10m"}}));
    case.apply(placed(case.claim("data", "400Mi"), NODE_UNDER_TEST));
    let idle = pod("idle", &[])["spec"]["containers"][0].clone();
    let reader = json!({"name": "reader", "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": true}]});
    let others = json!({"containers": [{}, idle.clone().with(json!({"name": "sidecar"})), idle.with(reader)]});
    counter::start(&case, counter::writer(300).spec(others));
    let statuses = case.get(POD, "writer")["status"]["containerStatuses"].clone();
    let main = items(&statuses).iter().find(|it| it["name"] == "main").unwrap();
    let is_paused = || !frozen(NODE_UNDER_TEST).is_empty();

    // The agent's whole container is killed. No new one starts, since kubelet stands still.
    let agent = stop_agent_in_a_pause(&case, is_paused);
    assert_eq!(
        frozen(NODE_UNDER_TEST),
        [text(&main["containerID"]).trim_start_matches("containerd://")]
    );
    let kubelet = "$(grep -lsx kubelet /proc/[0-9]*/comm | cut -d/ -f3)";
    let container = format!(
        "$(for it in /proc/[0-9]*; do cmp -s $it/cgroup /proc/{agent}/cgroup && echo ${{it##*/}}; done; true)"
    );
    on(NODE_UNDER_TEST, &format!("kill -STOP {kubelet}; kill -KILL {container}"));
    eventually("the watchdog to thaw", || !is_paused());
    assert_eq!(pid_of("agent", NODE_UNDER_TEST), None);
    on(NODE_UNDER_TEST, &format!("kill -CONT {kubelet}"));
    restart_agent(NODE_UNDER_TEST);

    // The watchdog dies too, and the next agent thaws.
    let agent = stop_agent_in_a_pause(&case, is_paused);
    on(
        NODE_UNDER_TEST,
        &format!("kill -KILL $(grep -lsx thaw-watchdog /proc/[0-9]*/comm | cut -d/ -f3) {agent}"),
    );
    restart_agent(NODE_UNDER_TEST);
    counter::await_progress(&case);

    // A pod that is deleted in a pause goes when the pause has had its time.
    for snapshot in case.all(SNAPSHOT).list() {
        snapshots.ready(name_of(&snapshot));
    }
    case.pool(json!({"snapshots": {"maxPause": "4s"}}));
    let counted = counter::count(&case);
    let earlier: Vec<_> =
        case.all(SNAPSHOT).list().iter().map(|it| name_of(it).to_owned()).collect();
    let agent = stop_agent_in_a_pause(&case, is_paused);
    case.all(POD).delete("writer");
    eventually("the watchdog to thaw", || !is_paused());
    on(NODE_UNDER_TEST, &format!("kill -CONT {agent}"));
    case.gone(POD, "writer");

    let last = case
        .all(SNAPSHOT)
        .list()
        .into_iter()
        .find(|it| !earlier.iter().any(|name| name == name_of(it)))
        .unwrap();
    case.apply(restored_from(name_of(&last), case.claim("restored", "400Mi")));
    counter::assert_one_instant(&case, "restored", counted);
    assert_eq!(on(NODE_UNDER_TEST, &format!("ls {PAUSE_NOTES}")), "");
}

#[test]
#[ignore = "needs the sandbox"]
fn an_images_filesystem_is_thawed_when_the_agent_is_killed() {
    let case = Case::exclusive("pause-image");
    let snapshots = Snapshots::of(&case);
    case.serve(json!({"backend": "Image", "snapshots": {"maxPause": "10m"}}));
    case.apply(placed(case.claim("data", "500Mi"), NODE_UNDER_TEST));
    counter::start(&case, counter::writer(300));
    let has_written = |seconds: &str| {
        case.try_sh(
            "writer",
            &format!("n=$(wc -l </data/z); sleep {seconds}; test $(wc -l </data/z) -gt $n"),
        )
        .is_ok()
    };

    let agent = stop_agent_in_a_pause(&case, || !has_written("1"));
    assert_eq!(frozen(NODE_UNDER_TEST), [""; 0]);
    on(NODE_UNDER_TEST, &format!("touch {}/the-nodes-own-filesystem-takes-writes", case.path));
    let kubelet = "$(grep -lsx kubelet /proc/[0-9]*/comm | cut -d/ -f3)";
    let file =
        format!("/var/lib/kubelet/pods/{}/volumes/*/*/mount/z", uid_of(&case.get(POD, "writer")));
    let lines = || on(NODE_UNDER_TEST, &format!("cat {file} | wc -l"));
    let before = lines();
    on(NODE_UNDER_TEST, &format!("kill -STOP {kubelet}; kill -KILL {agent}"));
    until("the watchdog to thaw", lines, |now| *now != before);
    on(NODE_UNDER_TEST, &format!("kill -CONT {kubelet}"));
    restart_agent(NODE_UNDER_TEST);

    let taken = case.all(SNAPSHOT).list().remove(0);
    snapshots.ready(name_of(&taken));
    case.apply(restored_from(name_of(&taken), case.claim("restored", "500Mi")));
    counter::assert_one_instant(&case, "restored", 1);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_pause_that_is_too_short_fails_the_copy_says_what_helps_and_trips_no_probe() {
    let case = Case::new("pause-short");
    let snapshots = Snapshots::of(&case);
    case.serve(json!({"snapshots": {"maxPause": "0s"}}));
    case.apply(placed(case.claim("data", "32Mi"), "node3"));
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 10, "timeoutSeconds": 10, "failureThreshold": 3});
    counter::start(&case, counter::writer(4).spec(container(json!({"livenessProbe": probe}))));

    case.apply(snapshot_of("data", "first"));
    case.apply(placed(cloned_from("data", case.claim("clone", "32Mi")), "node3"));
    assert_says(
        &snapshots.failed("first", "three tries"),
        &["within a pause of 0", "snapshots.maxPause", "reflinks"],
    );
    assert_says(&case.state("clone", "pending", "PauseFailed"), &["snapshots.maxPause"]);
    case.wait(POOL, &case.name, |it| text(&it["status"]["attention"]).contains("1 bad snapshot"));
    case.doctor_names(&["pause-short/first", "snapshots.maxPause"]);
    until(
        "the failed copies to go",
        || find_files("node3", &format!("{} -name '*.part'", case.path)),
        Vec::is_empty,
    );

    // The advice works at once, and the probe shortens the new limit.
    let counted = counter::count(&case);
    case.pool(json!({"snapshots": {"maxPause": "10m"}}));
    assert!(snapshots.ready("first")["status"]["error"].is_null());
    counter::assert_one_instant(&case, "clone", counted);
    assert_says(&case.kubectl("localpool snapshot pvc/data --dry-run"), &["up to 25s"]);
    assert_eq!(case.get(POD, "writer")["status"]["containerStatuses"][0]["restartCount"], 0);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_writer_that_cannot_be_paused_fails_the_snapshot() {
    let case = Case::new("pause-outsider");
    let snapshots = Snapshots::of(&case);
    case.serve(json!({}));
    let directory = directory_of(&case.place("data", "32Mi", "node1"));
    // It writes on the node itself, until its directory goes.
    let outsider = format!(
        "setsid sh -c 'while echo x >>{directory}/log; do sleep 0.005; done' >/dev/null 2>&1 & echo $!"
    );
    let pid = on("node1", &outsider);
    case.apply(snapshot_of("data", "first"));
    let failure = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        snapshots.failed("first", "three tries")
    }));
    on("node1", &format!("kill {pid}"));
    assert_says(&failure.unwrap(), &["a process outside the claim's pods"]);
}
