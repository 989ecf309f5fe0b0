//! Fields and values of a later release, as after a downgrade or in the middle of an upgrade.

use crate::harness::*;

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema/properties";

/// Widens the PoolVolume CRD as a later release might, until it is dropped.
struct WiderCrd<'a>(&'a Case);

impl<'a> WiderCrd<'a> {
    fn install(case: &'a Case) -> Self {
        let text = json!({"type": "string"});
        let patch = json!([
            {"op": "add", "path": format!("{SCHEMA}/spec/properties/later"), "value": text},
            {"op": "add", "path": format!("{SCHEMA}/status/properties/later"), "value": text},
            {"op": "add", "path": format!("{SCHEMA}/spec/properties/intent/enum/0"), "value": "Later"},
        ]);
        case.kubectl(&format!("patch crd poolvolumes.localpool.dev --type json -p '{patch}'"));
        Self(case)
    }
}

impl Drop for WiderCrd<'_> {
    fn drop(&mut self) {
        let added =
            ["spec/properties/later", "status/properties/later", "spec/properties/intent/enum/0"];
        let patch =
            json!(added.map(|it| json!({"op": "remove", "path": format!("{SCHEMA}/{it}")})));
        self.0.kubectl(&format!("patch crd poolvolumes.localpool.dev --type json -p '{patch}'"));
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn an_unknown_field_is_kept_and_a_volume_with_an_unknown_value_is_left_alone_and_reported() {
    let case = Case::exclusive("later-release");
    case.serve(json!({}));
    let (pv, checksum) = case.with_data("data", "8Mi");
    let (name, volumes) = (name_of(&pv), case.all(POOL_VOLUME));
    let _crd = WiderCrd::install(&case);
    let write_fields = || {
        volumes.patch(name, json!({"spec": {"later": "a"}}));
        let status = json!({"status": {"later": "b"}});
        case.kubectl(&format!(
            "patch poolvolume {name} --subresource status --type merge -p '{status}'"
        ));
        volumes.get(name)
    };
    let has_fields = |it: &Value| it["spec"]["later"] == "a" && it["status"]["later"] == "b";
    until("the API server to take the new fields", write_fields, has_fields);

    case.request("data", "16Mi");
    case.has_capacity("data", "16Mi");
    assert!(has_fields(&volumes.get(name)));

    let later = volumes.patch(name, json!({"spec": {"intent": "Later"}}));
    assert_says(&case.state("data", "degraded", "Undecodable"), &["Later", "upgrade localpool"]);
    assert_says(&case.kubectl("localpool why pvc/data"), &["degraded (Undecodable)"]);
    case.doctor_names(&[name, "is left alone"]);
    case.reports(POOL, &case.name, "Degraded", "Undecodable");
    case.request("data", "24Mi");
    case.place("other", "8Mi", node_of(&pv));
    assert_eq!(volumes.get(name), later);

    volumes.patch(name, json!({"spec": {"intent": "Keep"}}));
    case.has_capacity("data", "24Mi");
    case.assert_data("data", &checksum);
}
