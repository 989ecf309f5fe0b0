//! The fastest that any provisioner can be: it writes the PV at once, and does nothing else.

use std::collections::BTreeSet;

use crate::{
    harness::*,
    watch::{Watch, send},
};

pub const FLOOR: &str = "bench-floor";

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
