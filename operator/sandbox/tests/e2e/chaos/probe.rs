//! Probes take new volumes through their whole life, to show that a disk serves in good time.

use std::time::{Duration, Instant};

use super::storage::{PATTERN, Slot, Storage, XFS, disk_of};
use crate::harness::*;

/// No step on a healthy disk may take this long.
const HELD_UP: Duration = Duration::from_secs(30);
/// A sick disk has to be reported this soon.
const REPORTED: Duration = Duration::from_secs(45);
const CLASSES: [&str; 2] = [PATTERN, XFS];
/// The smallest XFS image.
const SIZE: &str = "300Mi";
const GROWN_SIZE: &str = "332Mi";

/// A pod with a Directory volume and an Image volume.
struct Probe {
    pod: String,
    node: &'static str,
    /// Each claim's name and class.
    claims: [(String, String); 2],
    /// Where the volumes have to be made, if that matters.
    disk: Option<Disk>,
}

pub struct Probes<'a> {
    case: &'a Case,
    /// The UID of every claim so far.
    made: Vec<String>,
    /// Numbers the pods and claims, so that no name is used twice.
    last_number: usize,
}

impl<'a> Probes<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self { case, made: Vec::new(), last_number: 0 }
    }

    pub fn claims_made(&self) -> &[String] {
        &self.made
    }

    pub fn await_working_cluster(&mut self) {
        let probes = NODES.map(|node| self.probe(node, CLASSES.map(Into::into), None));
        self.run(&probes, TIMEOUT);
    }

    /// Probes the other disk of each node twice: at once, through classes that name it, and when
    /// the sick disk has been reported, through classes that may use either. Returns the time of
    /// the slowest step.
    pub fn prove_others_are_not_held_up(
        &mut self,
        storage: &Storage,
        sick: &[(&'static str, Slot)],
    ) -> Duration {
        let sickened = Instant::now();
        let doomed = self.claim_sick_disks(sick);
        let (mut at_once, mut once_reported) = (Vec::new(), Vec::new());
        for &(node, slot) in sick {
            let healthy = storage.disk(node, slot.other());
            let naming_it = CLASSES.map(|class| slot.other().class_like(class));
            at_once.push(self.probe(node, naming_it, Some(healthy)));
            once_reported.push(self.probe(node, CLASSES.map(Into::into), Some(healthy)));
        }

        let slowest = self.run(&at_once, HELD_UP);
        for &(node, slot) in sick {
            await_report(storage.disk(node, slot), REPORTED.saturating_sub(sickened.elapsed()));
        }
        let slowest = slowest.max(self.run(&once_reported, HELD_UP));
        doomed.iter().for_each(|claim| self.case.all(CLAIM).delete(claim));
        slowest
    }

    /// Gives the agents work that they cannot finish, which the probes must not have to wait for.
    /// Returns the claims' names once each has reached its agent or has been refused.
    fn claim_sick_disks(&mut self, sick: &[(&str, Slot)]) -> Vec<String> {
        let mut doomed = Vec::new();
        for (node, slot) in sick {
            for class in CLASSES {
                let name = self.new_name("doomed");
                let uid =
                    self.make_claim(placed(claim(&name, &slot.class_like(class), SIZE), node));
                doomed.push((name, format!("pvc-{uid}")));
            }
        }
        for (name, volume) in &doomed {
            eventually("the controller to take up a claim", || {
                !POOL_VOLUME.all().get(volume).is_null()
                    || !annotation(&self.case.get(CLAIM, name), names::REASON).is_empty()
            });
        }
        doomed.into_iter().map(|(name, _)| name).collect()
    }

    fn probe(&mut self, node: &'static str, classes: [String; 2], disk: Option<&Disk>) -> Probe {
        let pod = self.new_name("probe");
        let claims = classes.map(|class| (format!("{pod}-{class}"), class));
        Probe { pod, node, claims, disk: disk.cloned() }
    }

    fn new_name(&mut self, stem: &str) -> String {
        self.last_number += 1;
        format!("{stem}{}", self.last_number)
    }

    /// Returns its UID.
    fn make_claim(&mut self, claim: Value) -> String {
        let uid = uid_of(&self.case.apply(claim)).to_owned();
        self.made.push(uid.clone());
        uid
    }

    /// Runs the probes side by side, with `limit` for each step. Returns the slowest step's time.
    fn run(&mut self, probes: &[Probe], limit: Duration) -> Duration {
        let case = self.case;
        let pods: Vec<&str> = probes.iter().map(|probe| probe.pod.as_str()).collect();
        let claims: Vec<&str> = probes.iter().flat_map(Probe::claim_names).collect();
        let mut steps = Steps { case, limit, slowest: Duration::ZERO };

        for probe in probes {
            for (name, class) in &probe.claims {
                self.make_claim(claim(name, class, SIZE));
            }
            case.apply(pod(&probe.pod, &probe.claim_names()).spec(only_on(&[probe.node])));
        }
        steps.wait("bind", CLAIM, &claims, |claim| claim["status"]["phase"] == "Bound");
        let pvs: Vec<Value> = probes.iter().flat_map(|probe| probe.volumes(case)).collect();
        steps.wait("start", POD, &pods, is_running);

        claims.iter().for_each(|claim| case.request(claim, GROWN_SIZE));
        steps.wait("grow", CLAIM, &claims, |it| it["status"]["capacity"]["storage"] == GROWN_SIZE);

        // kubelet removes a pod only once its volumes are unmounted.
        pods.iter().for_each(|pod| case.all(POD).delete(pod));
        steps.wait("go", POD, &pods, Value::is_null);

        claims.iter().for_each(|claim| case.all(CLAIM).delete(claim));
        steps.wait("go", PV, &pvs.iter().map(name_of).collect::<Vec<_>>(), Value::is_null);
        steps.slowest
    }
}

impl Probe {
    fn claim_names(&self) -> [&str; 2] {
        self.claims.each_ref().map(|(name, _)| name.as_str())
    }

    /// Its PVs. Fails if one is on the wrong disk.
    fn volumes(&self, case: &Case) -> [Value; 2] {
        let pvs = self.claim_names().map(|claim| case.bound(claim));
        if let Some(disk) = &self.disk {
            pvs.iter().for_each(|pv| assert_eq!(disk_of(pv), *disk, "of {}", self.pod));
        }
        pvs
    }
}

/// Times the steps of probes.
struct Steps<'a> {
    case: &'a Case,
    limit: Duration,
    slowest: Duration,
}

impl Steps<'_> {
    #[track_caller]
    fn wait(&mut self, verb: &str, kind: Kind, names: &[&str], is_done: impl Fn(&Value) -> bool) {
        let (start, mut waiting) = (Instant::now(), names.to_vec());
        let look = || {
            waiting.retain(|name| !is_done(&self.case.get(kind, name)));
            waiting.clone()
        };
        let what = format!("each {} on a healthy disk to {verb}", kind.name);
        within(self.limit, &what, look, Vec::is_empty);
        self.slowest = self.slowest.max(start.elapsed());
    }
}

fn await_report(disk: &Disk, patience: Duration) {
    let look = || {
        let node = POOL_NODE.all().get(&disk.node);
        let mut paths = items(&node["status"]["paths"]).iter();
        paths.find(|status| status["path"] == disk.path).cloned().unwrap_or_default()
    };
    // A read-only disk still serves its volumes, so its fault is listed under each pool.
    let is_reported = |status: &Value| {
        let has_fault = |part: &Value| part["fault"].is_object();
        has_fault(status) || items(&status["pools"]).iter().any(has_fault)
    };
    within(patience, &format!("a report of {disk:?}"), look, is_reported);
}
