//! fio in a pod, against the same disk used directly.

use crate::{figures::Samples, harness::*};

const ROUNDS: usize = 9;
const COMMON: &str =
    "--name=bench --size=256M --runtime=2 --time_based --direct=1 --output-format=json";
const LOADS: [(&str, &str, &str); 3] = [
    ("4k random reads", "read", "--rw=randread --bs=4k"),
    ("8k synced writes", "write", "--rw=randwrite --bs=8k --fdatasync=1"),
    ("1M sequential writes", "write", "--rw=write --bs=1M"),
];

pub fn run() {
    for backend in ["Directory", "Btrfs", "Image"] {
        let case = Case::new(&format!("fio-{}", backend.to_lowercase()));
        let mut path = case.path.clone();
        if backend == "Btrfs" {
            path = case.disk("node1", "disk", "btrfs", "8G").path;
            on("node1", &format!("btrfs quota enable {path}"));
        }
        case.pool(json!({"backend": backend}));
        case.config(
            "node1",
            json!({"nodeName": "node1", "paths": [{"path": path, "reserved": "0"}]}),
        );
        case.apply(case.claim("data", "3Gi"));
        case.apply(borrowing_the_nodes_programs(pod("fio", &["data"])));
        case.running("fio");

        compare(backend, &path, |fio| case.sh("fio", &format!("{fio} --directory=/data")));
        if backend == "Image" {
            bare_loop_device(&path);
        }
    }
}

/// A loop device with direct I/O, and no filesystem or pod on it. It shows what the device alone costs.
fn bare_loop_device(path: &str) {
    let attach = format!(
        "dd if=/dev/zero of={path}/bare bs=1M count=256 conv=fsync status=none
         losetup --find --show --direct-io=on --sector-size=4096 {path}/bare"
    );
    let device = on("node1", &attach);
    compare("a bare loop device", path, |fio| on("node1", &format!("{fio} --filename={device}")));
    on("node1", &format!("losetup --detach {device}; rm {path}/bare"));
}

/// Runs each load directly in `path`, and in turn through `run`, which adds where fio is to write.
fn compare(what: &str, path: &str, run: impl Fn(&str) -> String) {
    println!("fio on {what}, in operations a second");
    for (load, direction, options) in LOADS {
        let [mut direct, mut through, mut ratio] = [(); 3].map(|()| Samples::default());
        let rate = |report: String| {
            let report: Value = serde_json::from_str(&report).unwrap();
            report["jobs"][0][direction]["iops"].as_f64().unwrap()
        };
        let fio = format!("/usr/bin/fio {COMMON} {options}");
        let outside = || rate(on("node1", &format!("{fio} --directory={path}")));
        // Each goes first in turn, since a run can leave the disk busy.
        for round in 0..ROUNDS {
            let early = (round % 2 == 0).then(outside);
            let (ours, theirs) = (rate(run(&fio)), early.unwrap_or_else(outside));
            direct.add(theirs);
            through.add(ours);
            ratio.add(ours / theirs);
        }
        println!(
            "  {load}: direct {:.0}, through it {:.0}: {:.2}x",
            direct.median(),
            through.median(),
            ratio.median()
        );
    }
}

/// No image holds fio.
fn borrowing_the_nodes_programs(pod: Value) -> Value {
    let names = ["usr", "lib", "lib64"];
    let volumes = names.map(|name| json!({"name": name, "hostPath": {"path": format!("/{name}")}}));
    let mounts =
        names.map(|name| json!({"name": name, "mountPath": format!("/{name}"), "readOnly": true}));
    let after_the_claim = |more: [Value; 3]| [&[json!({})], &more[..]].concat();
    pod.spec(json!({"volumes": after_the_claim(volumes)}))
        .spec(container(json!({"volumeMounts": after_the_claim(mounts)})))
}
