//! Where the time of a bind goes, and which requests a batch of claims costs.

use std::{
    collections::BTreeMap,
    sync::mpsc::channel,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{figures::Samples, floor::BREATH, harness::*, watch::Watch};

/// Tells from an object that a step has ended.
type HasEnded = fn(&Value) -> bool;

const STEPS: [(&str, Kind, HasEnded); 5] = [
    ("The claim is stored", CLAIM, |_| true),
    ("The controller has written the PoolVolume", POOL_VOLUME, |_| true),
    ("The agent has made and synced the volume", POOL_VOLUME, |it| {
        it["status"]["phase"] == "Ready"
    }),
    ("The controller has written the PV", PV, |_| true),
    ("Kubernetes has bound the claim", CLAIM, |it| it["status"]["phase"] == "Bound"),
];

/// Prints how long each step takes. `bind` makes one new claim, with the name that it is given.
/// The cluster must have no other claims.
pub fn steps_of_a_bind(count: usize, bind: impl Fn(&str)) {
    let (sender, ends) = channel();
    let _watches = [CLAIM, POOL_VOLUME, PV].map(|kind| {
        let sender = sender.clone();
        Watch::new(kind.all(), move |object| {
            for (step, (_, of, has_ended)) in STEPS.iter().enumerate() {
                if of.all().0 == kind.all().0 && has_ended(&object) {
                    sender.send((step, Instant::now())).ok();
                }
            }
        })
    });
    let mut samples = STEPS.map(|_| Samples::default());
    for index in 0..count {
        // An earlier claim gets its label after 2 s, and that must not count for this one.
        sleep(Duration::from_secs(2) + BREATH);
        ends.try_iter().for_each(drop);
        let mut last = Instant::now();
        bind(&format!("steps{index}"));
        let mut first_ends = BTreeMap::new();
        while first_ends.len() < STEPS.len() {
            let (step, time) = ends.recv_timeout(TIMEOUT).unwrap();
            first_ends.entry(step).or_insert(time);
        }
        for (step, time) in first_ends {
            samples[step].add(time.saturating_duration_since(last).as_secs_f64() * 1000.);
            last = last.max(time);
        }
    }
    println!("The steps of one bind, as medians of {count}");
    for ((step, ..), samples) in STEPS.iter().zip(samples) {
        println!("  {step}: {:.1} ms", samples.median());
    }
}

/// Prints the writes of kube-controller-manager's binder during `work`, for each of `claims` claims.
pub fn requests_per_claim(what: &str, claims: usize, work: impl FnOnce()) {
    let before = binders_requests();
    work();
    let each = binders_requests().into_iter().map(|(kind, count)| {
        format!("{kind} {:.2}", (count - before.get(&kind).unwrap_or(&0.)) / claims as f64)
    });
    println!("  {what}: {}", each.collect::<Vec<_>>().join(", "));
}

/// The API server's counts so far. Only the binder replaces claims and PVs whole, since localpool
/// patches them. The events are everybody's.
fn binders_requests() -> BTreeMap<String, f64> {
    let metrics = CLIENT.request_text(request("GET", "/metrics", JSON, &Value::Null));
    let mut counts = BTreeMap::new();
    let metrics = RUNTIME.block_on(metrics).unwrap();
    for line in metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
        let label = |name: &str| {
            let (_, rest) = line.split_once(&format!(",{name}=\"")).unwrap();
            rest.split_once('"').unwrap().0
        };
        let (verb, resource) = (label("verb"), label("resource"));
        if (verb == "PUT" && resource.starts_with("persistentvolume"))
            || (matches!(verb, "POST" | "PATCH") && resource == "events")
        {
            let kind = format!("{verb} {resource}/{}", label("subresource"));
            let count: f64 = line.rsplit_once(' ').unwrap().1.parse().unwrap();
            *counts.entry(kind.trim_end_matches('/').to_owned()).or_default() += count;
        }
    }
    counts
}
