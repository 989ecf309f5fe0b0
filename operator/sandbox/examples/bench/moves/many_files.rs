//! What a move of a million files costs its two nodes: memory, and the time of new claims.

use std::thread::sleep;

use super::{
    memory::{PeakMeter, Usage},
    site::{ENDS, Files, Site},
};
use crate::{figures::Samples, floor::BREATH, harness::*, watch::Stopwatch};

const USUAL_SAMPLES: usize = 15;
const ROLES: [&str; 2] = ["source", "target"];

pub struct Measure {
    pub memory: bool,
    pub claims: bool,
}

pub fn run(site: &Site, measure: Measure) {
    let (case, files) = (&site.case, Files::Empty { count: site.scaled(1000) * 1000 });
    site.volume("many", files);
    let claims = Stopwatch::on(case.all(CLAIM));
    let bind_on_each_node = |samples: &mut [Samples; 2]| {
        for (node, samples) in ENDS.iter().zip(samples) {
            sleep(BREATH);
            samples.add(bind(case, &claims, node));
        }
    };

    let (mut usual, mut meanwhile) = Default::default();
    if measure.claims {
        (0..USUAL_SAMPLES).for_each(|_| bind_on_each_node(&mut usual));
    }
    let meters = measure.memory.then(|| ENDS.map(PeakMeter::start));
    let times = match measure.claims {
        true => site.move_while("many", || bind_on_each_node(&mut meanwhile)),
        false => site.move_over("many"),
    };

    println!("{files}, to another node in {:.1?}", times.whole);
    times.switching.inspect(|time| println!("  of which Switching {time:.1?}"));
    for (role, meter) in ROLES.iter().zip(meters.into_iter().flatten()) {
        let (at_rest, Usage { resident_mib, processes }) =
            (meter.at_rest.resident_mib, meter.peak());
        println!("  resident memory of agent and rsync on the {role}");
        println!("    at rest {at_rest:.1} MiB");
        println!("    at most {resident_mib:.1} MiB, in {processes} processes");
    }
    if measure.claims {
        for (role, (usual, meanwhile)) in ROLES.iter().zip(usual.iter().zip(&meanwhile)) {
            println!("  a new claim on the {role}, to Bound\n    usually {usual}");
            println!("    meanwhile {meanwhile}: {:.2}x", meanwhile.median() / usual.median());
        }
    }
}

/// The seconds that a new claim takes to be bound on this node.
fn bind(case: &Case, claims: &Stopwatch, node: &str) -> f64 {
    let name = format!("c{:08x}", fastrand::u32(..));
    let create = || drop(case.apply(placed(case.claim(&name, "1Mi"), node)));
    claims.time(create, |it| name_of(it) == name && it["status"]["phase"] == "Bound").as_secs_f64()
}
