//! Claims that come, grow and go, each with a pod that writes checksummed files.

use std::collections::{BTreeMap, BTreeSet};

use super::standing::Standing;
use super::storage::{DIRECTORY, EXT4, PATTERN, disk_of};
use crate::harness::*;

const FIRST_WRITERS: usize = 4;
const MOST_WRITERS: usize = 6;
const CLASSES: [&str; 4] = [EXT4, PATTERN, EXT4, DIRECTORY];
/// Each file is named after its checksum, and gets that name only once it is synced.
const WRITE: &str = r#"cd /data; trap exit TERM; while :; do
    dd if=/dev/urandom of=.$HOSTNAME bs=4k count=1 conv=fsync 2>/dev/null &&
        mv .$HOSTNAME "$(sha256sum <.$HOSTNAME | cut -c-64)" && sync .
    sleep 3 & wait
done"#;
/// The sync covers a name that the writer has yet to sync, which a shutdown may rightly lose.
const LIST_INTACT: &str = r#"cd /data
    sha256sum * 2>/dev/null | awk '{ print $1 == $2 ? $1 : "damaged" }'
    sync . || true"#;

struct Writer {
    mib: u64,
    /// The files that it has been seen to hold.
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
    /// Returns once the first writers have data.
    pub fn start(case: &'a Case) -> Self {
        let mut writers = Self { case, by_name: BTreeMap::new(), made: vec![], files_checked: 0 };
        (0..FIRST_WRITERS).for_each(|_| writers.add());
        let no_faults = Standing::new(case);
        for name in writers.names() {
            eventually("the first data", || {
                writers.inspect(&name, &no_faults) && !writers.by_name[&name].files.is_empty()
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

    /// The PVs of the writers that are bound.
    pub fn volumes(&self) -> Vec<Value> {
        self.by_name.keys().filter_map(|name| self.volume(name)).collect()
    }

    fn volume(&self, name: &str) -> Option<Value> {
        let claim = self.case.get(CLAIM, name);
        let is_bound = claim["status"]["phase"] == "Bound";
        is_bound.then(|| PV.all().get(text(&claim["spec"]["volumeName"])))
    }

    fn add(&mut self) {
        let (name, class) = (format!("w{}", self.made.len() + 1), self.made.len() % CLASSES.len());
        let mount =
            json!({"command": ["sh", "-c", WRITE], "volumeMounts": [{"mountPath": "/data"}]});
        self.made.push(uid_of(&self.case.apply(claim(&name, CLASSES[class], "32Mi"))).into());
        self.case.apply(workload(DEPLOYMENT, 1, &pod(&name, &[&name]).spec(container(mount))));
        self.by_name.insert(name, Writer { mib: 32, files: BTreeSet::new() });
    }

    /// Checks one writer, and adds, grows or deletes one. None is deleted from the `spared` disk.
    pub fn churn(&mut self, rng: &mut fastrand::Rng, standing: &Standing, spared: Option<&Disk>) {
        let name = rng.choice(self.names()).unwrap();
        self.inspect(&name, standing);
        let disk = self.volume(&name).as_ref().map(disk_of);
        let is_spared = spared.is_some() && spared == disk.as_ref();
        match rng.u8(..4) {
            _ if self.by_name.len() < MOST_WRITERS => self.add(),
            0 if !is_spared => {
                self.by_name.remove(&name);
                [DEPLOYMENT, CLAIM].iter().for_each(|kind| self.case.all(*kind).delete(&name));
            }
            1 | 2 if disk.is_some() => {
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
        if self.volume(name).is_none_or(|pv| standing.blocks_reading(&disk_of(&pv))) {
            return false;
        }
        let pods = self.case.all(POD).select(&format!("app={name}"));
        let pod = pods.iter().find(|pod| is_running(pod));
        let Some(Ok(listing)) = pod.map(|pod| self.case.try_sh(name_of(pod), LIST_INTACT)) else {
            return false;
        };
        let found: BTreeSet<String> = listing.lines().map(Into::into).collect();
        let seen = &mut self.by_name.get_mut(name).unwrap().files;
        let lost: Vec<_> = seen.difference(&found).collect();
        assert!(lost.is_empty() && !found.contains("damaged"), "{name} has lost data: {lost:?}");
        self.files_checked += found.len();
        *seen = found;
        true
    }

    /// The claims that are not healthy at their full size. A deleted one waits for Kubernetes to
    /// collect its pods, and the search for leaks covers it.
    pub fn stuck(&self) -> Vec<String> {
        let complaint = |(name, writer): (&String, &Writer)| {
            let claim = self.case.get(CLAIM, name);
            let is_well = claim["metadata"]["labels"][names::STATE] == "healthy"
                && claim["status"]["capacity"]["storage"] == format!("{}Mi", writer.mib);
            (!is_well).then(|| format!("{name}: {}", annotation(&claim, names::MESSAGE)))
        };
        self.by_name.iter().filter_map(complaint).collect()
    }
}
