//! Provisioning and growth, against the floor.

use std::{cell::Cell, collections::BTreeSet, thread::sleep, time::Duration};

use crate::{
    breakdown,
    figures::footprint,
    floor::{self, BREATH, FLOOR},
    harness::*,
    watch::{Stopwatch, send},
};

const BATCH: usize = 100;

pub fn run(other_class: Option<&str>) {
    if let Some(name) = other_class.filter(|name| CLASS.all().get(name).is_null()) {
        eprintln!("there is no class {name}; run `cargo sandbox up` and install it first");
        std::process::exit(1);
    }
    let case = Case::new("bench");
    case.serve(json!({}));
    let _floor = floor::start(&case);
    let class = other_class.unwrap_or("bench");
    let (claims, pods) = (Stopwatch::on(case.all(CLAIM)), Stopwatch::on(case.all(POD)));
    let in_turn = |work: &str, count: usize, measure: &dyn Fn(&str, &str) -> Duration| {
        compare(work, class, count, measure);
        clear(&case);
    };

    in_turn("One claim with a chosen node, to Bound", 30, &|class, name| {
        bind(&case, &claims, class, name, 1)
    });
    in_turn("Claim and pod, to Running", 15, &|class, name| {
        let apply = || {
            [claim(name, class, "1Mi"), pod(name, &[name])]
                .into_iter()
                .for_each(|it| drop(case.apply(it)))
        };
        pods.time(apply, |pod| name_of(pod) == name && pod["status"]["phase"] == "Running")
    });
    in_turn("100 claims in one kubectl create, to Bound", 3, &|class, name| {
        clear(&case);
        let file = SANDBOX.dir().join("tmp/claims.json");
        bind_by(&claims, spread(class, name, BATCH), |all| {
            std::fs::write(
                &file,
                json!({"apiVersion": "v1", "kind": "List", "items": all}).to_string(),
            )
            .unwrap();
            case.kubectl(&format!("create --validate=false -f {}", file.display()));
        })
    });
    in_turn("100 claims over 100 connections, to Bound", 3, &|class, name| {
        clear(&case);
        bind(&case, &claims, class, name, BATCH)
    });
    if other_class.is_none() {
        breakdown::steps_of_a_bind(15, |name| {
            bind(&case, &claims, class, name, 1);
        });
        println!("Requests for each of 100 claims over 100 connections");
        for class in [FLOOR, class] {
            clear(&case);
            breakdown::requests_per_claim(class, BATCH, || {
                bind(&case, &claims, class, &format!("count-{class}"), BATCH);
            });
        }
        clear(&case);
        cost_of_a_batch(&case, &claims);
        growth(&case, &claims);
    }
}

/// Samples the floor and `class` in turn, and prints both with their ratio.
fn compare(work: &str, class: &str, count: usize, measure: &dyn Fn(&str, &str) -> Duration) {
    let [floor, ours] = floor::in_turn(class, count, measure);
    println!("{work}\n  floor {floor}\n  {class} {ours}: {:.2}x", ours.median() / floor.median());
}

/// Small claims, which are given to the nodes in turn.
fn spread(class: &str, stem: &str, count: usize) -> Vec<Value> {
    let each = (0..count).zip(NODES.iter().cycle());
    each.map(|(index, node)| placed(claim(&format!("{stem}-{index}"), class, "1Mi"), node))
        .collect()
}

/// Creates that many small claims all at once, and waits until each is bound.
pub fn bind(case: &Case, claims: &Stopwatch, class: &str, stem: &str, count: usize) -> Duration {
    bind_all(case, claims, spread(class, stem, count))
}

/// Does the same with these claims.
pub fn bind_all(case: &Case, claims: &Stopwatch, all: Vec<Value>) -> Duration {
    bind_by(claims, all, |all| {
        all.into_iter().for_each(|claim| drop(send("POST", case.all(CLAIM).0, claim)));
    })
}

fn bind_by(claims: &Stopwatch, all: Vec<Value>, create: impl FnOnce(Vec<Value>)) -> Duration {
    let mut waiting: BTreeSet<_> = all.iter().map(|claim| name_of(claim).to_owned()).collect();
    claims.time(
        || create(all),
        |claim| {
            claim["status"]["phase"] == "Bound"
                && waiting.remove(name_of(claim))
                && waiting.is_empty()
        },
    )
}

fn clear(case: &Case) {
    [POD, CLAIM].iter().for_each(|kind| case.all(*kind).delete_all());
    until("the claims to go", || case.all(CLAIM).list().len(), |count| *count == 0);
    until("the PVs to go", || case.delete_released_pvs(), Vec::is_empty);
    sleep(BREATH * 4);
}

fn cost_of_a_batch(case: &Case, claims: &Stopwatch) {
    let writes = Writes::from_now();
    bind(case, claims, "bench", "cost", BATCH);
    (0..BATCH).for_each(|index| drop(case.state(&format!("cost-{index}"), "dangling", "Idle")));
    sleep(BREATH * 10);
    println!(
        "API writes per volume, events included: {:.2}",
        writes.seen().len() as f64 / BATCH as f64
    );
    for component in ["controller", "agent"] {
        println!(
            "Resident memory of the {component} at 100 volumes: {:.1} MiB",
            footprint(component).resident_mib
        );
    }
    clear(case);
}

/// The floor grows nothing, so each growth is taken in turn with one of its binds.
fn growth(case: &Case, claims: &Stopwatch) {
    case.apply(object(POOL, "bench-image").spec(json!({"backend": "Image"})));
    case.config(
        "image",
        json!({"pool": "bench-image", "paths": [{"path": case.path, "reserved": "0"}]}),
    );
    for (class, backend) in [("bench", "Directory"), ("bench-image", "Image with XFS")] {
        case.apply(claim(class, class, "300Mi"));
        case.run(class, &[class]);
        let mebibytes = Cell::new(300);
        let grow = || {
            mebibytes.set(mebibytes.get() + 20);
            let size = format!("{}Mi", mebibytes.get());
            let has_grown =
                |it: &Value| name_of(it) == class && it["status"]["capacity"]["storage"] == size;
            claims.time(|| case.request(class, &size), has_grown)
        };
        let work = format!("Online growth ({backend}), patch to status.capacity, against a bind");
        compare(&work, class, 30, &|class, name| match class {
            FLOOR => bind(case, claims, FLOOR, name, 1),
            _ => grow(),
        });
    }
}
