//! Claims that come, grow on request or by themselves, and go. Each has a pod that writes checksummed files.

use std::collections::{BTreeMap, BTreeSet};

use super::standing::Standing;
use super::storage::{DIRECTORY, EXT4, GROWTH_LIMIT_MIB, PATTERN, disks_of_copies};
use crate::harness::*;

const FIRST_WRITERS: usize = 4;
const MOST_WRITERS: usize = 6;
const CLASSES: [&str; 4] = [EXT4, PATTERN, EXT4, DIRECTORY];
/// Each file is named after its checksum, and gets that name only once it is synced. Then it is
/// acknowledged, outside the volume. The last is written as the pod stops, so that only the last
/// round of a move can copy it. `$1` is the MiB of a further file, which only takes room.
const WRITE: &str = r#"cd /data
fill() {
    test -e .bulk || {
        dd if=/dev/urandom of=.part bs=1M count=$1 conv=fsync 2>/dev/null && mv .part .bulk
    }
}
write() {
    dd if=/dev/urandom of=.$HOSTNAME bs=4k count=1 conv=fsync 2>/dev/null &&
        sum=$(sha256sum <.$HOSTNAME | cut -c-64) && mv .$HOSTNAME "$sum" && sync . &&
        echo "$sum" >>/acknowledged/$0
}
trap stopping=yes TERM
while test -z "$stopping"; do fill $1; write; test -n "$stopping" || { sleep 3 & wait; }; done
write"#;
/// The sync covers a name that the writer has yet to sync, which a shutdown may rightly lose.
const LIST_INTACT: &str = r#"cd /data
    sha256sum * 2>/dev/null | awk '{ print $1 == $2 ? $1 : "damaged" }'
    sync . || true"#;

struct Writer {
    /// What its claim asks for.
    mib: u64,
    /// Whether it holds enough to grow by itself, all the way to the limit.
    is_bulky: bool,
    /// The files that it has acknowledged, or has been seen to hold.
    files: BTreeSet<String>,
}

pub struct Writers<'a> {
    case: &'a Case,
    by_name: BTreeMap<String, Writer>,
    /// The UID of every claim so far.
    made: Vec<String>,
    files_checked: usize,
}

impl<'a> Writers<'a> {
    /// Returns once the first writers have acknowledged data.
    pub fn start(case: &'a Case) -> Self {
        let mut writers = Self { case, by_name: BTreeMap::new(), made: vec![], files_checked: 0 };
        (0..FIRST_WRITERS).for_each(|_| writers.add());
        let no_faults = Standing::new(case);
        for name in writers.names() {
            eventually("the first data", || {
                !writers.acknowledged(&name).is_empty() && writers.inspect(&name, &no_faults)
            });
        }
        writers
    }

    pub fn claims_made(&self) -> &[String] {
        &self.made
    }

    pub fn files_checked(&self) -> usize {
        self.files_checked
    }

    fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    /// The PVs of the writers that are bound. A move replaces a PV, so one can be missing.
    pub fn volumes(&self) -> Vec<Value> {
        self.by_name.keys().filter_map(|name| volume_of(self.case, name)).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    fn add(&mut self) {
        let (name, class) = (format!("w{}", self.made.len() + 1), self.made.len() % CLASSES.len());
        // The first writers start before there are faults to meet their growth.
        let is_bulky = self.made.len() >= FIRST_WRITERS && !self.made.len().is_multiple_of(3);
        let command = ["sh", "-c", WRITE, &name, if is_bulky { "16" } else { "0" }];
        let mounts = json!([{"mountPath": "/data"}, {"name": "log", "mountPath": "/acknowledged"}]);
        let log = json!({"path": self.log_directory(), "type": "DirectoryOrCreate"});
        let pod = pod(&name, &[&name])
            .spec(json!({"volumes": [{}, {"name": "log", "hostPath": log}]}))
            .spec(container(json!({"command": command, "volumeMounts": mounts})));
        self.made.push(uid_of(&self.case.apply(claim(&name, CLASSES[class], "32Mi"))).into());
        self.case.apply(workload(DEPLOYMENT, 1, &pod));
        self.by_name.insert(name, Writer { mib: 32, is_bulky, files: BTreeSet::new() });
    }

    /// Where each node keeps what the writers have acknowledged on it. No fault strikes that disk.
    fn log_directory(&self) -> String {
        format!("{}-acknowledged", self.case.path)
    }

    /// The files that a writer has acknowledged on the nodes that are up.
    pub fn acknowledged(&self, name: &str) -> Vec<String> {
        let read = |node| try_on(node, &format!("cat {}/{name}", self.log_directory())).ok();
        let logs: Vec<String> = NODES.into_iter().filter_map(read).collect();
        logs.iter().flat_map(|log| log.lines()).map(Into::into).collect()
    }

    /// Checks one writer, and adds, grows or deletes one. The `spared` one is not deleted.
    pub fn churn(&mut self, rng: &mut fastrand::Rng, standing: &Standing, spared: Option<&str>) {
        let name = rng.choice(self.names()).unwrap();
        self.inspect(&name, standing);
        match rng.u8(..4) {
            _ if self.by_name.len() < MOST_WRITERS => self.add(),
            0 if spared != Some(&name) => {
                self.by_name.remove(&name);
                [DEPLOYMENT, CLAIM].iter().for_each(|kind| self.case.all(*kind).delete(&name));
            }
            1 | 2 if volume_of(self.case, &name).is_some() => {
                let writer = self.by_name.get_mut(&name).unwrap();
                writer.mib += 4;
                self.case.request(&name, &format!("{}Mi", writer.mib));
            }
            _ => {}
        }
    }

    pub fn inspect_all(&mut self, standing: &Standing) {
        for name in self.names() {
            eventually("the data to be checked", || self.inspect(&name, standing));
        }
    }

    /// Fails if a file is gone or changed. Returns whether a pod could be reached.
    fn inspect(&mut self, name: &str, standing: &Standing) -> bool {
        let is_blocked = |pv| disks_of_copies(&pv).iter().any(|it| standing.blocks_reading(it));
        if volume_of(self.case, name).is_none_or(is_blocked) {
            return false;
        }
        let acknowledged = self.acknowledged(name);
        let Some(found) = intact_files(self.case, name) else { return false };
        let seen = &mut self.by_name.get_mut(name).unwrap().files;
        seen.extend(acknowledged);
        let lost: Vec<_> = seen.difference(&found).collect();
        assert!(lost.is_empty(), "{name} has lost data: {lost:?}");
        self.files_checked += found.len();
        *seen = found;
        true
    }

    /// The claims that are not healthy at their full size. A deleted one waits for Kubernetes to
    /// collect its pods, and the search for leaks covers it.
    pub fn stuck(&self) -> Vec<String> {
        let complaint = |(name, writer): (&String, &Writer)| {
            let claim = self.case.get(CLAIM, name);
            let mib = writer.mib.max(if writer.is_bulky { GROWTH_LIMIT_MIB } else { 0 });
            let is_well = claim["metadata"]["labels"][names::STATE] == "healthy"
                && claim["status"]["capacity"]["storage"] == format!("{mib}Mi");
            let (size, message) =
                (&claim["status"]["capacity"], annotation(&claim, names::MESSAGE));
            (!is_well).then(|| format!("{name}, with {size} of {mib}Mi: {message}"))
        };
        self.by_name.iter().filter_map(complaint).collect()
    }
}

pub fn volume_of(case: &Case, claim: &str) -> Option<Value> {
    let claim = case.get(CLAIM, claim);
    let is_bound = claim["status"]["phase"] == "Bound";
    is_bound.then(|| PV.all().get(text(&claim["spec"]["volumeName"]))).filter(Value::is_object)
}

/// The files that a pod of this workload has, if one can be reached. Fails if any is damaged.
pub fn intact_files(case: &Case, workload: &str) -> Option<BTreeSet<String>> {
    let pods = case.all(POD).select(&format!("app={workload}"));
    let listing =
        case.try_sh(name_of(pods.iter().find(|pod| is_running(pod))?), LIST_INTACT).ok()?;
    assert!(!listing.contains("damaged"), "{workload} has a damaged file");
    Some(listing.lines().map(Into::into).collect())
}
