//! Whether a volume with a million files delays its neighbours.

use std::{thread::sleep, time::Instant};

use crate::{figures::Samples, floor::BREATH, harness::*, speed::bind, watch::Stopwatch};

pub fn run() {
    let case = Case::new("files");
    case.serve(json!({}));
    let (claims, pods) = (Stopwatch::on(case.all(CLAIM)), Stopwatch::on(case.all(POD)));
    // The first claim of each batch goes to node1, where the big volume is.
    let neighbours = |phase: &str, goes_on: &dyn Fn(usize) -> bool| {
        let (mut binds, mut starts) = (Samples::default(), Samples::default());
        for index in (0..).take_while(|index| goes_on(*index)) {
            let name = format!("{phase}{index}");
            binds.add(bind(&case, &claims, "files", &name, 1).as_secs_f64());
            let apply = || drop(case.apply(pod(&name, &[&format!("{name}-0")])));
            let runs = |pod: &Value| name_of(pod) == name && pod["status"]["phase"] == "Running";
            starts.add(pods.time(apply, runs).as_secs_f64());
            sleep(BREATH);
        }
        println!("  {phase}: to Bound {binds}; pod to Running {starts}");
    };

    println!("Claims and mounts beside a volume with a million files");
    neighbours("absent", &|index| index < 10);
    let big = case.place("big", "1Gi", "node1");
    let fill = "for d in $(seq 1000); do mkdir $d; (cd $d; seq 1000 | xargs touch); done; sync";
    on(
        "node1",
        &format!(
            "mkdir {0}-tree; cd {0}-tree; {fill}; mv {0}-tree {1}",
            case.path,
            directory_of(&big)
        ),
    );
    // A walk begins within 12 s of a change in free space, and this one takes 200 s.
    on("node1", &format!("head -c 1M /dev/zero >{}/change; sleep 13", directory_of(&big)));
    neighbours("measured", &|index| index < 10);
    let begun = Instant::now();
    case.all(CLAIM).delete("big");
    neighbours("deleted", &|_| !PV.all().get(name_of(&big)).is_null());
    println!("  the deletion took at most {:.0?}", begun.elapsed());
}
