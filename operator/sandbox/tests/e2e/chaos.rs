//! The fault run: claims churn and grow under writing pods while things break.
//!
//! `cargo sandbox chaos` runs it for longer, or with another seed.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::harness::*;

const MOST_WRITERS: usize = 6;
/// Each file is named after its checksum, and gets that name only once it is synced.
const WRITE: &str = r#"cd /data; trap exit TERM; while :; do
    dd if=/dev/urandom of=.$HOSTNAME bs=4k count=1 conv=fsync 2>/dev/null &&
        mv .$HOSTNAME "$(sha256sum <.$HOSTNAME | cut -c-64)" && sync .
    sleep 3 & wait
done"#;
const LIST_INTACT: &str =
    "cd /data; sha256sum * 2>/dev/null | awk '{ print $1 == $2 ? $1 : \"damaged\" }'";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillController,
    KillAgent,
    KillApiServer,
    PowerOff,
    Unmount,
    Fill,
}

struct Writer {
    mib: u64,
    /// The files that it has been seen to hold.
    files: BTreeSet<String>,
}

struct Run {
    case: Case,
    rng: fastrand::Rng,
    disks: [Disk; 3],
    writers: BTreeMap<String, Writer>,
    /// By node.
    standing: BTreeMap<usize, Fault>,
    /// The UID of every claim so far.
    made: Vec<String>,
    files_checked: usize,
}

impl Run {
    fn new(seed: u64) -> Self {
        let case = Case::alone("chaos");
        let disks = NODES.map(|node| case.disk(node, "disk", "ext4", "1G"));
        case.pool(json!({}));
        case.apply(object(POOL, "chaos-image").spec(json!({"backend": "Image", "fsType": "ext4"})));
        for pool in ["chaos", "chaos-image"] {
            case.config(pool, json!({"pool": pool, "paths": [{"path": disks[0].path}]}));
        }
        case.served_by("3/3");
        let (writers, standing) = Default::default();
        let rng = fastrand::Rng::with_seed(seed);
        Self { case, rng, disks, writers, standing, made: Vec::new(), files_checked: 0 }
    }

    fn add_writer(&mut self) {
        let number = self.made.len() + 1;
        let (name, class) = (format!("w{number}"), ["chaos", "chaos-image"][number % 2]);
        let mount =
            json!({"command": ["sh", "-c", WRITE], "volumeMounts": [{"mountPath": "/data"}]});
        self.made.push(uid_of(&self.case.apply(claim(&name, class, "32Mi"))).into());
        self.case.apply(workload(DEPLOYMENT, 1, &pod(&name, &[&name]).spec(container(mount))));
        self.writers.insert(name, Writer { mib: 32, files: BTreeSet::new() });
    }

    fn churn(&mut self) {
        let name = self.rng.choice(self.writers.keys()).unwrap().clone();
        self.inspect(&name);
        let is_bound = self.case.get(CLAIM, &name)["status"]["phase"] == "Bound";
        match self.rng.u8(..4) {
            _ if self.writers.len() < MOST_WRITERS => self.add_writer(),
            0 => {
                self.writers.remove(&name);
                [DEPLOYMENT, CLAIM].iter().for_each(|kind| self.case.all(*kind).delete(&name));
            }
            1 | 2 if is_bound => {
                let writer = self.writers.get_mut(&name).unwrap();
                writer.mib += 4;
                self.case.request(&name, &format!("{}Mi", writer.mib));
            }
            _ => {}
        }
    }

    /// Returns whether a pod could be reached.
    fn inspect(&mut self, name: &str) -> bool {
        let pods = self.case.all(POD).select(&format!("app={name}"));
        let is_off = |node: &Value| {
            self.standing.iter().any(|(at, fault)| *fault == Fault::PowerOff && node == NODES[*at])
        };
        let pod = pods.iter().find(|pod| is_running(pod) && !is_off(&pod["spec"]["nodeName"]));
        let Some(Ok(listing)) = pod.map(|pod| self.case.try_sh(name_of(pod), LIST_INTACT)) else {
            return false;
        };
        let found: BTreeSet<String> = listing.lines().map(Into::into).collect();
        let seen = &mut self.writers.get_mut(name).unwrap().files;
        let lost: Vec<_> = seen.difference(&found).collect();
        assert!(lost.is_empty() && !found.contains("damaged"), "{name} has lost data: {lost:?}");
        self.files_checked += found.len();
        *seen = found;
        true
    }

    fn inflict(&mut self) -> (Fault, &'static str) {
        use Fault::*;
        let index = self.rng.usize(..NODES.len());
        let faults = [KillController, KillAgent, KillApiServer, PowerOff, Unmount, Fill];
        let (fault, node, path) =
            (self.rng.choice(faults).unwrap(), NODES[index], self.disks[index].path.clone());
        // At most two nodes are ill at a time.
        let other = self.rng.usize(..NODES.len());
        self.heal(index);
        self.heal(if self.standing.len() > 1 {
            *self.standing.keys().next().unwrap()
        } else {
            other
        });
        match fault {
            KillController => pods_of("controller").iter().for_each(kill),
            KillAgent => kill(&agent_on(node)),
            KillApiServer => {
                SANDBOX.stop_apiserver().unwrap();
                SANDBOX.start_apiserver().unwrap();
            }
            PowerOff => SANDBOX.stop_node(node).unwrap(),
            Unmount => drop(on(node, &format!("umount --lazy {path}"))),
            Fill => drop(on(node, &format!("fallocate -l 1G {path}/filler || sync -f {path}"))),
        }
        self.standing.insert(index, fault);
        (fault, node)
    }

    fn heal(&mut self, index: usize) {
        let disk = &self.disks[index];
        match self.standing.remove(&index) {
            Some(Fault::PowerOff) => SANDBOX.start_node(&disk.node).unwrap(),
            Some(Fault::Unmount) => disk.mount(),
            Some(Fault::Fill) => drop(on(&disk.node, &format!("rm {}/filler", disk.path))),
            _ => {}
        }
    }

    fn doctor(&self) -> Vec<Value> {
        let report = self.case.try_type("kubectl localpool doctor -o json 2>/dev/null || true");
        items(&serde_json::from_str::<Value>(&report.unwrap()).unwrap()["faults"]).to_vec()
    }

    fn stuck_claims(&self) -> Vec<String> {
        let mut claims = self.case.all(CLAIM).list();
        // A deleted one waits for Kubernetes to collect its pods. The search for leaks covers it.
        claims.retain(|claim| self.writers.contains_key(name_of(claim)));
        claims.retain(|claim| {
            let size = self.writers.get(name_of(claim)).map(|writer| format!("{}Mi", writer.mib));
            claim["metadata"]["labels"][names::STATE] != "healthy"
                || claim["status"]["capacity"]["storage"] != json!(size)
        });
        claims
            .iter()
            .map(|it| format!("{}: {}", name_of(it), annotation(it, names::MESSAGE)))
            .collect()
    }

    fn leaks(&self) -> String {
        let on_node = |Disk { node, path }: &Disk| {
            let mounts = "grep -e kubernetes.io~csi /proc/mounts || true";
            on(node, &format!("find {path} -name '*pvc-*'; {mounts}"))
        };
        let of_volumes = |line: &String| self.made.iter().any(|uid| line.contains(uid));
        let devices = loop_devices("node1", "").into_iter().filter(of_volumes);
        self.disks.iter().map(on_node).chain(devices).collect()
    }
}

/// With SIGKILL, and its pod too, so that kubelet's back-off does not grow.
fn kill(pod: &Value) {
    let component = text(&pod["metadata"]["labels"]["app.kubernetes.io/component"]);
    if let Some(process) = process_of(component, text(&pod["spec"]["nodeName"])) {
        drop(try_on(text(&pod["spec"]["nodeName"]), &format!("kill -KILL {process}")));
    }
    if !pod.is_null() {
        drop(POD.within(SYSTEM).kill(name_of(pod)));
    }
}

#[test]
#[ignore = "needs the sandbox"]
fn no_byte_is_lost_nothing_leaks_and_no_claim_stays_stuck() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (faults, seed) = (setting("LOCALPOOL_FAULTS", 12), setting("LOCALPOOL_SEED", 1));
    let mut run = Run::new(seed);
    (0..4).for_each(|_| run.add_writer());
    for name in ["w1", "w2", "w3", "w4"] {
        eventually("the first data", || run.inspect(name) && !run.writers[name].files.is_empty());
    }

    let mut tally = BTreeMap::<Fault, u32>::new();
    for number in 1..=faults {
        run.churn();
        // This spreads the faults over the steps of whatever the churn has begun.
        sleep(Duration::from_millis(run.rng.u64(..1500)));
        let (fault, node) = run.inflict();
        println!("seed {seed}, fault {number} of {faults}: {fault:?} ({node})");
        *tally.entry(fault).or_default() += 1;
        sleep(Duration::from_millis(run.rng.u64(..4000)));
        if number % 10 == 0 {
            let found = run.doctor();
            assert!(found.iter().all(|fault| fault["grave"] == false), "{found:?}");
        }
    }
    (0..NODES.len()).for_each(|index| run.heal(index));

    let healed = Instant::now();
    within(Duration::from_secs(60), "every claim to recover", || run.stuck_claims(), Vec::is_empty);
    let recovery = healed.elapsed();
    until("a clean bill of health", || run.doctor(), Vec::is_empty);
    for name in run.writers.keys().cloned().collect::<Vec<_>>() {
        eventually("the data to be checked", || run.inspect(&name));
    }
    [DEPLOYMENT, CLAIM, POD].iter().for_each(|kind| run.case.all(*kind).delete_all());
    until("every directory, record, mount and loop device to go", || run.leaks(), String::is_empty);
    println!("{tally:?}");
    println!(
        "{} claims, {} file checksums matched, no claim stuck after {recovery:.0?}",
        run.made.len(),
        run.files_checked
    );
}
