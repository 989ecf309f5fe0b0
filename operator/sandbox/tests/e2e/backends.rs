//! What each backend promises to a pod. The disk crate's conformance suite goes deeper.

use crate::harness::*;

/// kubelet's statistics of a claim's volume, once they satisfy `right`.
pub fn statistics(case: &Case, node: &str, claim: &str, right: impl Fn(&Value) -> bool) -> Value {
    let look = || {
        let summary = NODE.all().get(&format!("{node}/proxy/stats/summary"));
        let mut volumes = items(&summary["pods"]).iter().flat_map(|pod| items(&pod["volume"]));
        let wanted = json!({"name": claim, "namespace": case.name});
        volumes.find(|volume| volume["pvcRef"] == wanted).cloned().unwrap_or_default()
    };
    until("volume statistics", look, right)
}

pub fn fill(case: &Case, pod: &str, claim: &str, mib: u32) -> Result<String, String> {
    case.try_sh(pod, &format!("dd if=/dev/zero of=/{claim}/filler bs=1M count={mib} conv=fsync"))
}

#[test]
#[ignore = "needs the sandbox"]
fn an_image_volume_is_rounded_up_starts_empty_and_stops_a_write_past_its_size() {
    let case = Case::new("image");
    case.serve(json!({"backend": "Image"}));
    case.apply(case.claim("data", "10Mi"));
    let node = case.run("app", &["data"]);

    case.has_capacity("data", "300Mi");
    assert_says(&case.state("data", "healthy", "InUse"), &["rounded up from 10Mi"]);
    assert_eq!(case.sh("app", "ls -A /data"), "");
    assert_says(&case.sh("app", "grep ' /data ' /proc/mounts"), &["xfs"]);
    let pv = case.bound("data");
    let loops = loop_devices(&node, name_of(&pv));
    assert_eq!(
        loops.iter().map(|it| it.split_whitespace().nth(1)).collect::<Vec<_>>(),
        [Some("1")]
    );
    assert_says(&fill(&case, "app", "data", 350).unwrap_err(), &["No space left"]);

    case.remove(POD, "app");
    case.remove(CLAIM, "data");
    case.gone(PV, name_of(&pv));
    assert_eq!(loop_devices(&node, name_of(&pv)), [""; 0]);
    assert_eq!(volumes_in(&node, &case.path), [""; 0]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_raw_block_volume_keeps_its_bytes_and_grows_in_use() {
    let case = Case::new("block");
    case.serve(json!({"backend": "Image"}));
    case.apply(case.claim("raw", "8Mi").spec(json!({"volumeMode": "Block"})));
    let device =
        json!({"volumeMounts": null, "volumeDevices": [{"name": "raw", "devicePath": "/raw"}]});
    let start = |name| {
        case.apply(pod(name, &["raw"]).spec(container(device.clone())));
        case.running(name)
    };
    let node = start("writer");
    case.sh("writer", "dd if=/dev/urandom of=/raw bs=1M count=8 conv=fsync");
    let checksum = case.sh("writer", "head -c 8388608 /raw | sha256sum");

    case.request("raw", "16Mi");
    case.has_capacity("raw", "16Mi");
    assert_eq!(case.sh("writer", "blockdev --getsize64 /raw"), (16 << 20).to_string());

    case.remove(POD, "writer");
    start("reader");
    assert_eq!(case.sh("reader", "head -c 8388608 /raw | sha256sum"), checksum);
    let pv = case.bound("raw");
    case.remove(POD, "reader");
    case.remove(CLAIM, "raw");
    case.gone(PV, name_of(&pv));
    assert_eq!(loop_devices(&node, name_of(&pv)), [""; 0]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_btrfs_volume_stops_a_write_past_its_size_until_it_grows() {
    let case = Case::new("btrfs");
    let disk = case.disk("node2", "disk", "btrfs", "512M");
    case.pool(json!({"backend": "Btrfs"}));
    case.config("node2", json!({"nodeName": "node2", "paths": [{"path": disk.path}]}));
    let advice = format!("btrfs quota enable {}", disk.path);
    case.reports(POOL, "btrfs", "Degraded", &advice);
    on("node2", &advice);
    case.served_by("1/1");
    let kinds = [("csi", "csi"), ("local", "local"), ("host", "hostPath")];
    for (claim, kind) in kinds {
        case.apply(case.claim(claim, "20Mi").annotated("volumeType", kind));
    }
    case.run("app", &kinds.map(|(claim, _)| claim));
    for (claim, _) in kinds {
        let checksum = case.write("app", claim);
        assert_says(&fill(&case, "app", claim, 30).unwrap_err(), &["quota exceeded"]);

        case.state(claim, "degraded", "VolumeFull");
        case.request(claim, "80Mi");
        case.has_capacity(claim, "80Mi");

        fill(&case, "app", claim, 30).unwrap();
        assert_eq!(case.checksum("app", claim), checksum);
    }
    statistics(&case, "node2", "csi", |volume| volume["capacityBytes"] == 80 << 20);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_path_that_cannot_enforce_its_backend_says_what_to_enable() {
    let case = Case::new("no-quota");
    let disk = case.disk("node3", "disk", "xfs", "300M");
    case.pool(json!({"backend": "Quota"}));
    case.config("quota", json!({"nodeName": "node3", "paths": [{"path": disk.path}]}));
    case.apply(object(POOL, "no-btrfs").spec(json!({"backend": "Btrfs"})));
    let btrfs = json!({"pool": "no-btrfs", "nodeName": "node3", "paths": [{"path": disk.path}]});
    case.config("btrfs", btrfs);

    case.reports(POOL, "no-quota", "Degraded", "prjquota");
    case.reports(POOL, "no-btrfs", "Degraded", "Btrfs");
    assert!(!is(&case.get(POOL, "no-quota"), "Ready"));
    case.apply(placed(case.claim("data", "1Mi"), "node3"));
    assert_says(&case.state("data", "pending", "NoPath"), &["prjquota"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn a_directory_volume_has_its_own_statistics_and_excess_is_reported() {
    let case = Case::new("excess");
    case.serve(json!({}));
    assert_eq!(case.get(POOL, "excess")["status"]["sizesEnforced"], false);
    case.apply(case.claim("data", "10Mi"));
    let node = case.run("app", &["data"]);

    fill(&case, "app", "data", 20).unwrap();

    assert_says(&case.state("data", "degraded", "OverSize"), &["holds 20", "10Mi"]);
    let volume = statistics(&case, &node, "data", |it| it["usedBytes"].as_u64() >= Some(20 << 20));
    assert_eq!(volume["capacityBytes"], 10 << 20);
    case.remove(POD, "app");
    throughout(4, "it is over its size without a pod", || {
        annotation(&case.get(CLAIM, "data"), names::REASON) == "OverSize"
    });
    case.follow_advice("pvc/data", "kubectl patch pvc");
    case.state("data", "dangling", "Idle");
}
