//! What a real agent costs as the volumes on one of its paths grow in number.

use std::{thread::sleep, time::Duration};

use crate::{
    figures::{Footprint, footprint_on},
    harness::*,
    speed::bind_all,
    watch::Stopwatch,
};

const POOL_NAME: &str = "density";
const NODE_NAME: &str = "node1";
/// The creations that are measured at each size, one after another.
const CREATIONS: usize = 200;
/// The creations that are under way together while the path is filled.
const BATCH: usize = 100;
/// Long enough to include each of the agent's periodic checks.
const REST: Duration = Duration::from_secs(120);
/// Lets each new volume be measured twice and pass a thorough probe.
const SETTLING: Duration = Duration::from_secs(45);

pub fn run(sizes: &[usize], backend: &str) {
    // Deleting it all would take as long as making it, and the cluster goes afterwards.
    let case = std::mem::ManuallyDrop::new(Case::new(POOL_NAME));
    serve(&case, backend);
    let size_of_each = if backend == "Directory" { "1Gi" } else { "16Mi" };
    let claims = Stopwatch::on(case.all(CLAIM));
    let add = |volumes: &mut usize, count: usize| {
        let names = (*volumes..*volumes + count).map(|number| format!("volume-{number}"));
        let all = names.map(|name| placed(claim(&name, POOL_NAME, size_of_each), NODE_NAME));
        bind_all(&case, &claims, all.collect());
        *volumes += count;
    };

    let (mut volumes, mut first_cost) = (0, None);
    for &size in sizes {
        while volumes < size {
            let count = BATCH.min(size - volumes);
            add(&mut volumes, count);
        }
        sleep(SETTLING);
        println!("{volumes} {backend} volumes on one path");
        let (seconds, rested) = cost_of(|| sleep(REST));
        println!(
            "  At rest: {:.1} mCPU, {:.1} MiB (peak {:.1})",
            seconds * 1000. / REST.as_secs_f64(),
            rested.resident_mib,
            rested.peak_mib
        );
        let (seconds, _) = cost_of(|| (0..CREATIONS).for_each(|_| add(&mut volumes, 1)));
        let cost = seconds * 1000. / CREATIONS as f64;
        let ratio = cost / *first_cost.get_or_insert(cost);
        println!(
            "  CPU per creation, over the next {CREATIONS}: {cost:.2} ms: {ratio:.2}x the first"
        );
    }
}

/// Directory volumes lie on the node's own disk. The others get a sparse one.
fn serve(case: &Case, backend: &str) {
    let spec = json!({"backend": backend});
    match backend {
        "Btrfs" => {
            let path = case.disk(NODE_NAME, "disk", "btrfs", "64G").path;
            on(NODE_NAME, &format!("btrfs quota enable {path}"));
            case.pool(spec);
            case.config(NODE_NAME, json!({"nodeName": NODE_NAME, "paths": [{"path": path}]}));
            case.served_by("1/1");
        }
        "Image" => {
            case.serve_disk(spec.with(json!({"fsType": "ext4"})), NODE_NAME, "xfs", "64G");
        }
        _ => case.serve(spec.with(json!({"overcommitPercent": 10000}))),
    }
}

/// The agent's seconds of CPU time during `work`, and its footprint afterwards.
fn cost_of(work: impl FnOnce()) -> (f64, Footprint) {
    let read = || footprint_on("agent", NODE_NAME).expect("the agent is not running");
    let before = read();
    work();
    let after = read();
    (after.cpu_seconds - before.cpu_seconds, after)
}
