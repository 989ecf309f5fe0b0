//! What a real agent costs with few volumes on a path, and with many. Each number has a node of its
//! own, and they are measured side by side, since the machine's speed varies.

use std::{thread::sleep, time::Duration};

use crate::{
    figures::{Footprint, footprint_on},
    harness::*,
    speed::bind_all,
    watch::Stopwatch,
};

const POOL_NAME: &str = "density";
/// The creations that are measured on each node, one after another.
const CREATIONS: usize = 200;
/// The creations that are under way together while a path is filled.
const BATCH: usize = 100;
/// Long enough to include each of the agent's periodic checks.
const REST: Duration = Duration::from_secs(120);
/// Lets each new volume be measured twice and pass a thorough probe.
const SETTLING: Duration = Duration::from_secs(45);

pub fn run(sizes: &[usize], backend: &str) {
    assert!(sizes.len() <= NODES.len(), "give --volumes at most {} numbers", NODES.len());
    let nodes = &NODES[..sizes.len()];
    // Deleting it all would take as long as making it, and the cluster goes afterwards.
    let case = std::mem::ManuallyDrop::new(Case::new(POOL_NAME));
    serve(&case, nodes, backend);
    let size_of_each = if backend == "Directory" { "1Gi" } else { "16Mi" };
    let (claims, mut made) = (Stopwatch::on(case.all(CLAIM)), 0);
    let mut add = |node: &str, count: usize| {
        let names = (made..made + count).map(|number| format!("volume-{number}"));
        let all = names.map(|name| placed(claim(&name, POOL_NAME, size_of_each), node));
        bind_all(&case, &claims, all.collect());
        made += count;
    };

    for (node, &size) in nodes.iter().zip(sizes) {
        (0..size).step_by(BATCH).for_each(|done| add(node, BATCH.min(size - done)));
    }
    sleep(SETTLING);
    let at_rest = cost_of(nodes, || sleep(REST));
    let in_turn = nodes.iter().cycle().take(CREATIONS * nodes.len());
    let creating = cost_of(nodes, || in_turn.for_each(|node| add(node, 1)));

    for ((size, (resting, rested)), (seconds, _)) in sizes.iter().zip(at_rest).zip(&creating) {
        println!("{size} {backend} volumes on one path");
        println!(
            "  At rest: {:.1} mCPU, {:.1} MiB (peak {:.1})",
            resting * 1000. / REST.as_secs_f64(),
            rested.resident_mib,
            rested.peak_mib
        );
        let (cost, ratio) = (seconds * 1000. / CREATIONS as f64, seconds / creating[0].0);
        println!(
            "  CPU per creation, over the next {CREATIONS}: {cost:.2} ms: {ratio:.2}x the first"
        );
    }
}

/// Directory volumes lie on the node's own disk. The others get a sparse one.
fn serve(case: &Case, nodes: &[&str], backend: &str) {
    let (spec, filesystem) = match backend {
        "Btrfs" => (json!({}), "btrfs"),
        "Image" => (json!({"fsType": "ext4"}), "xfs"),
        _ => return case.serve(json!({"overcommitPercent": 10000})),
    };
    case.pool(spec.with(json!({"backend": backend})));
    for node in nodes {
        let path = case.disk(node, "disk", filesystem, "64G").path;
        if filesystem == "btrfs" {
            on(node, &format!("btrfs quota enable {path}"));
        }
        case.config(node, json!({"nodeName": node, "paths": [{"path": path}]}));
    }
    case.served_by(&format!("{0}/{0}", nodes.len()));
}

/// Each agent's seconds of CPU time during `work`, and its footprint afterwards.
fn cost_of(nodes: &[&str], work: impl FnOnce()) -> Vec<(f64, Footprint)> {
    let read = |node: &&str| footprint_on("agent", node).expect("the agent is not running");
    let before: Vec<Footprint> = nodes.iter().map(read).collect();
    work();
    let both = before.into_iter().zip(nodes.iter().map(read));
    both.map(|(before, after)| (after.cpu_seconds - before.cpu_seconds, after)).collect()
}
