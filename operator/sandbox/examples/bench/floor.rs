//! The fastest that any provisioner can be: it writes the PV at once, and does nothing else.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use crate::{
    figures::Samples,
    harness::*,
    watch::{Watch, send},
};

/// The class that the floor serves.
pub const FLOOR: &str = "bench-floor";
/// Lets the controller manager's rate limiter fill up again, so that no sample pays for the last.
pub const BREATH: Duration = Duration::from_millis(500);

pub fn start(case: &Case) -> Watch {
    case.apply(class(FLOOR, json!({})).with(json!({"provisioner": "example.com/floor"})));
    let (path, mut served) = (format!("{}-floor", case.path), BTreeSet::new());
    Watch::new(case.all(CLAIM), move |claim| {
        let (node, uid, spec) =
            (annotation(&claim, names::SELECTED_NODE), uid_of(&claim), &claim["spec"]);
        if spec["storageClassName"] == FLOOR && !node.is_empty() && served.insert(uid.to_owned()) {
            let namespace = &claim["metadata"]["namespace"];
            let pv = object(PV, &format!("pvc-{uid}")).spec(json!({
                "accessModes": spec["accessModes"],
                "capacity": spec["resources"]["requests"],
                "claimRef": {"namespace": namespace, "name": name_of(&claim), "uid": uid},
                "hostPath": {"path": format!("{path}/{uid}"), "type": "DirectoryOrCreate"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [named(&[node])]}]}},
                "storageClassName": FLOOR,
            }));
            send("POST", PV.all().0, pv);
        }
    })
}

/// Samples of the floor and of `class`. `measure` gets a class, and a name that nothing has yet.
pub fn in_turn(
    class: &str,
    count: usize,
    measure: &dyn Fn(&str, &str) -> Duration,
) -> [Samples; 2] {
    let mut samples = [Samples::default(), Samples::default()];
    for index in 0..count * 2 {
        sleep(BREATH);
        let name = format!("c{:08x}", fastrand::u32(..));
        samples[index % 2].add(measure([FLOOR, class][index % 2], &name).as_secs_f64());
    }
    samples
}
