//! The real controller with thousands of volumes, on nodes that have no kubelet and simulated agents.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    figures::{footprint, with_cpu_time},
    floor,
    harness::*,
    speed::bind,
    watch::{Stopwatch, Watch, send},
};

const POOL_NAME: &str = "scale";
const VOLUMES_PER_NODE: usize = 20;
const NODES_PER_NAMESPACE: usize = 10;
/// How many claims may be under way.
const WINDOW: usize = 200;
const REST: Duration = Duration::from_secs(60);

pub fn run(sizes: &[usize]) {
    // Deleting it all would take as long as making it, and the cluster goes afterwards.
    let case = std::mem::ManuallyDrop::new(Case::new(POOL_NAME));
    case.serve(json!({}));
    let (_agents, claims) = (simulate_agents(&case), Stopwatch::on(case.all(CLAIM)));
    let healthy = Arc::new(AtomicUsize::new(0));
    let _counter = count_healthy(healthy.clone());
    let _floor = floor::start(&case);
    let time_binds =
        || floor::in_turn(POOL_NAME, 40, &|class, name| bind(&case, &claims, class, name, 1));
    let [empty_floor, empty] = time_binds();
    println!("A new claim on an empty cluster: {empty}; the floor {empty_floor}");

    let mut nodes = 0;
    for &size in sizes {
        let (before, begun) = (footprint("controller"), Instant::now());
        populate(nodes..size, &healthy);
        await_rest();
        let (after, added) = (footprint("controller"), (size - nodes) * VOLUMES_PER_NODE);
        nodes = size;
        println!(
            "{} volumes and pods on {size} simulated nodes, after {:.0?}",
            size * VOLUMES_PER_NODE,
            begun.elapsed()
        );
        println!(
            "  CPU per added volume: {:.2} ms",
            (after.cpu_seconds - before.cpu_seconds) * 1000. / added as f64
        );
        println!("  Resident memory: {:.1} MiB (peak {:.1})", after.resident_mib, after.peak_mib);
        let [floor, ours] = time_binds();
        for (what, now, at_first) in
            [("A new claim", ours, &empty), ("The floor", floor, &empty_floor)]
        {
            println!(
                "  {what}: {now}: {:.2}x the empty cluster's",
                now.median() / at_first.median()
            );
        }

        let ((took, bytes), cpu) = with_cpu_time(list_like_a_restart);
        println!(
            "  Only fetching the claims, PVs, PoolVolumes and pods: {took:.1?} for {} MB, using {cpu:.1} s of CPU time",
            bytes / 1_000_000
        );
        let (restarted, old) = (Instant::now(), leader());
        POD.within(SYSTEM).delete(&old);
        until("the old leader to stop", leader, |leader| *leader != old);
        bind(&case, &claims, POOL_NAME, &format!("restart{size}"), 1);
        println!("  From a restart to a new claim bound: {:.1?}", restarted.elapsed());
        await_rest();
        let writes = Writes::from_now();
        sleep(REST);
        let rested = footprint("controller");
        println!(
            "  Resident memory after it: {:.1} MiB (peak {:.1})",
            rested.resident_mib, rested.peak_mib
        );
        println!("  Writes in {REST:?} at rest, besides the lease: {:?}", writes.seen());
    }
}

/// Fetches what a controller needs before it can plan, in pages of its size, and decodes nothing.
/// Returns the time and the bytes.
fn list_like_a_restart() -> (Duration, usize) {
    let list = |kind: Kind| {
        let (mut bytes, mut token) = (0, String::new());
        loop {
            let url = format!("{}?limit=500&continue={token}", kind.all().0);
            let page = RUNTIME.block_on(send("GET", url, Value::Null)).unwrap().unwrap();
            bytes += page.len();
            let rest = page.split_once(r#""continue":""#).map_or("", |(_, rest)| rest);
            token = rest.split('"').next().unwrap().into();
            if token.is_empty() {
                return bytes;
            }
        }
    };
    let begun = Instant::now();
    let bytes = std::thread::scope(|scope| {
        let lists = [CLAIM, PV, POOL_VOLUME, POD].map(|kind| scope.spawn(move || list(kind)));
        lists.into_iter().map(|list| list.join().unwrap()).sum()
    });
    (begun.elapsed(), bytes)
}

fn await_rest() {
    let writes_in_a_while = || {
        let writes = Writes::from_now();
        sleep(Duration::from_secs(12));
        writes.seen().len()
    };
    within(TIMEOUT * 5, "the operator to rest", writes_in_a_while, |count| *count == 0);
}

fn finish(requests: impl IntoIterator<Item = tokio::task::JoinHandle<kube::Result<String>>>) {
    for request in requests.into_iter().collect::<Vec<_>>() {
        RUNTIME.block_on(request).unwrap().unwrap();
    }
}

fn populate(nodes: std::ops::Range<usize>, healthy: &AtomicUsize) {
    let await_healthy = |count: usize| {
        within(TIMEOUT * 5, "claims to bind", || healthy.load(Ordering::Relaxed), |it| *it >= count)
    };
    for index in nodes.clone() {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"pods": "110"}});
        let name = format!("sim-{index}");
        let labels = json!({"labels": {names::NODE: name}});
        finish([send(
            "POST",
            NODE.all().0,
            object(NODE, &name).with(json!({"metadata": labels, "status": status})),
        )]);
    }
    for index in nodes.clone() {
        let (node, namespace) =
            (format!("sim-{index}"), format!("sim-{}", index / NODES_PER_NAMESPACE));
        if index % NODES_PER_NAMESPACE == 0 {
            NAMESPACE.all().apply(&object(NAMESPACE, &namespace));
            ACCOUNT.within(&namespace).apply(&object(ACCOUNT, "default"));
        }
        let (pods, claims) = (POD.within(&namespace).0, CLAIM.within(&namespace).0);
        let each = || (0..VOLUMES_PER_NODE).map(|number| format!("database-{index}-{number}"));
        let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let requests = json!({"resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}});
        finish(each().map(|name| {
            let labels = json!({"metadata": {"labels": {"app": "database", "instance": name}}});
            let pod = pod(&name, &[&name]).with(labels).spec(json!({"nodeName": node}));
            send("POST", pods.clone(), pod.spec(container(requests.clone())))
        }));
        finish(each().map(|name| {
            send("POST", claims.clone(), placed(claim(&name, POOL_NAME, "10Gi"), &node))
        }));
        finish(each().map(|name| send("PATCH", format!("{pods}/{name}/status"), running.clone())));
        await_healthy(((index + 1) * VOLUMES_PER_NODE).saturating_sub(WINDOW));
    }
    await_healthy(nodes.end * VOLUMES_PER_NODE);
}

fn count_healthy(count: Arc<AtomicUsize>) -> Watch {
    let mut seen = BTreeSet::new();
    Watch::new(CLAIM.all(), move |claim| {
        if claim["metadata"]["labels"][names::STATE] == "healthy" {
            seen.insert(uid_of(&claim).to_owned());
            count.store(seen.len(), Ordering::Relaxed);
        }
    })
}

/// They answer as an agent with a terabyte would, and touch no disk.
fn simulate_agents(case: &Case) -> [Watch; 2] {
    let answer = |kind: Kind, object: &Value, status: Value| {
        let status = status.with(json!({"observedGeneration": object["metadata"]["generation"]}));
        send(
            "PATCH",
            format!("{}/{}/status", kind.all().0, name_of(object)),
            json!({"status": status}),
        );
    };
    let path = case.path.clone();
    let sites = Watch::new(POOL_NODE.all(), move |site| {
        let is_answered = site["status"]["observedGeneration"] == site["metadata"]["generation"];
        if name_of(&site).starts_with("sim-") && !is_answered {
            let pools = json!([{"pool": POOL_NAME, "used": "0"}]);
            answer(
                POOL_NODE,
                &site,
                json!({
                    "version": localpool_api::VERSION,
                    "paths": [{"path": path, "disk": names::digest(name_of(&site)), "filesystem": "fs", "pools": pools}],
                    "filesystems": [{"id": "fs", "total": "1Ti", "usable": "1Ti", "holdsKubelet": false}],
                }),
            );
        }
    });
    let volumes = Watch::new(POOL_VOLUME.all(), move |volume| {
        if text(&volume["spec"]["node"]).starts_with("sim-") && volume["status"].is_null() {
            answer(
                POOL_VOLUME,
                &volume,
                json!({"phase": "Ready", "size": volume["spec"]["volume"]["size"]}),
            );
        }
    });
    [sites, volumes]
}
