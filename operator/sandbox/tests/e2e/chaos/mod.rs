//! The fault run: claims churn, grow, move and are copied under writing pods while things break.
//!
//! It goes in rounds. Each begins in a cluster that works, with one sick disk on every node, and
//! proves that the other disks are not held up. Then faults of every kind follow one another with
//! no time to recover. `cargo sandbox chaos` runs it for longer, or with another seed.

mod copiers;
mod fault;
mod movers;
mod probe;
mod standing;
mod storage;
mod writers;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use self::copiers::Copiers;
use self::fault::Fault;
use self::movers::Movers;
use self::probe::Probes;
use self::standing::Standing;
use self::storage::Storage;
use self::writers::Writers;
use crate::harness::*;

const FAULTS_PER_ROUND: u64 = 50;
const FAULTS_PER_DOCTOR: u64 = 10;
const RECOVERY: Duration = Duration::from_secs(60);
/// A move whose switch was cancelled rests for a minute before it tries again.
const RECOVERY_OF_MOVES: Duration = Duration::from_secs(120);
/// A copy that a disk has refused is tried again after a minute, and the scheduler backs off too.
const RECOVERY_OF_COPIES: Duration = Duration::from_secs(180);
/// Claims get at least this long after the last move has ended.
const SETTLING: Duration = Duration::from_secs(30);

struct Run<'a> {
    case: &'a Case,
    storage: &'a Storage,
    seed: u64,
    rng: fastrand::Rng,
    writers: Writers<'a>,
    movers: Movers<'a>,
    copiers: Copiers<'a>,
    probes: Probes<'a>,
    standing: Standing<'a>,
    started: Instant,
    /// How many faults the run has in all.
    faults: u64,
    tally: BTreeMap<Fault, u64>,
    /// The copies whose records it has damaged.
    damaged: Vec<(Disk, String)>,
}

#[test]
#[ignore = "needs the sandbox"]
fn no_byte_is_lost_nothing_leaks_and_no_claim_stays_stuck() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (faults, seed) = (setting("LOCALPOOL_FAULTS", 13), setting("LOCALPOOL_SEED", 1));
    let case = Case::exclusive("chaos");
    let storage = Storage::serve(&case);
    let snapshots = Snapshots::of(&case);
    let mut run = Run {
        case: &case,
        storage: &storage,
        seed,
        rng: fastrand::Rng::with_seed(seed),
        writers: Writers::start(&case),
        movers: Movers::new(&case, &storage),
        copiers: Copiers::new(&case),
        probes: Probes::new(&case),
        standing: Standing::new(&case),
        started: Instant::now(),
        faults,
        tally: BTreeMap::new(),
        damaged: Vec::new(),
    };

    while run.inflicted() < faults {
        let end_of_round = faults.min(run.inflicted() + FAULTS_PER_ROUND);
        if run.inflicted() > 0 {
            run.recover();
        }
        run.kill_an_agent_in_a_pause();
        run.sicken_a_disk_of_each_node();
        run.storm(end_of_round);
    }
    run.finish(&snapshots);
}

impl Run<'_> {
    fn inflicted(&self) -> u64 {
        self.tally.values().sum()
    }

    fn tell(&self, what: &str) {
        println!("{:>4}s seed {}, {what}", self.started.elapsed().as_secs(), self.seed);
    }

    fn inflict(&mut self, fault: Fault, disk: &Disk, victim: Option<&Value>) {
        self.standing.inflict(fault, disk, victim);
        self.damaged.extend(victim.map(|pv| (disk.clone(), storage::copy_of(pv).into())));
        *self.tally.entry(fault).or_default() += 1;
        let (number, Disk { node, path }) = (self.inflicted(), disk);
        self.tell(&format!("fault {number} of {}: {fault:?} ({node}:{path})", self.faults));
    }

    /// Heals everything and waits until volumes work on every node. Kubernetes' own components
    /// back off after a storm, and that must not count against a sick disk.
    fn recover(&mut self) {
        self.standing.heal_all();
        self.probes.await_working_cluster();
        // The disks would fill up in the hour for which these are kept.
        self.case.purge_old_copies();
        self.tell("the cluster works again");
    }

    fn kill_an_agent_in_a_pause(&mut self) {
        let pv = self.copiers.stop_an_agent_in_a_pause(&mut self.rng, &self.writers);
        let (disk, writer) = (storage::disk_of(&pv), storage::claim_of(&pv));
        self.inflict(Fault::KillAgentInPause, &disk, None);
        let before = self.writers.acknowledged(writer).len();
        until(
            "the writer to go on",
            || self.writers.acknowledged(writer).len(),
            |now| *now > before,
        );
        self.standing.heal_all();
        self.probes.await_working_cluster();
    }

    /// The disks stay sick into the storm that follows.
    fn sicken_a_disk_of_each_node(&mut self) {
        let mut faults = Fault::OF_SICK_DISKS;
        self.rng.shuffle(&mut faults);
        let left = usize::try_from(self.faults - self.inflicted()).unwrap();
        let mut sick = Vec::new();
        self.movers.churn(&mut self.rng, &self.writers);
        for (node, fault) in NODES.into_iter().zip(faults).take(left) {
            let slot = fault.choose_slot(&mut self.rng);
            self.inflict(fault, self.storage.disk(node, slot), None);
            sick.push((node, slot));
        }
        let slowest = self.probes.prove_others_are_not_held_up(self.storage, &sick);
        self.tell(&format!("no step on a healthy disk took over {slowest:.1?}"));
    }

    /// Meets each other kind of fault once, and then any, until `last` have been inflicted.
    fn storm(&mut self, last: u64) {
        let mut unmet = Fault::OTHERS.to_vec();
        self.rng.shuffle(&mut unmet);
        while self.inflicted() < last {
            let fault = unmet.pop().unwrap_or_else(|| Fault::any(&mut self.rng));
            let victim = fault.damages_a_record().then(|| self.choose_victim());
            let disk = victim.as_ref().map_or_else(|| self.choose_disk(fault), storage::disk_of);
            self.standing.make_way_on(&disk.node, &mut self.rng);
            // There has to be a record left to damage.
            let spared = victim.as_ref().map(storage::claim_of);
            self.writers.churn(&mut self.rng, &self.standing, spared);
            self.movers.churn(&mut self.rng, &self.writers);
            self.copiers.churn(&mut self.rng, &self.writers, &self.standing);
            // This spreads the faults over the steps of whatever the churn has begun.
            sleep(Duration::from_millis(self.rng.u64(..1000)));
            self.inflict(fault, &disk, victim.as_ref());
            if self.inflicted().is_multiple_of(FAULTS_PER_DOCTOR) {
                let found = self.case.doctor();
                assert!(found.iter().all(|fault| fault["grave"] == false), "{found:?}");
            } else {
                sleep(Duration::from_millis(self.rng.u64(..1000)));
            }
            self.movers.churn(&mut self.rng, &self.writers);
        }
    }

    fn choose_disk(&mut self, fault: Fault) -> Disk {
        let node = self.rng.choice(NODES).unwrap();
        self.storage.disk(node, fault.choose_slot(&mut self.rng)).clone()
    }

    /// A PV whose copy keeps its record whatever becomes of a move. An uncommitted one may be erased.
    fn choose_victim(&mut self) -> Value {
        let candidates = || {
            let mut pvs = self.writers.volumes();
            pvs.retain(|pv| annotation(pv, names::UNCOMMITTED).is_empty());
            pvs
        };
        if candidates().is_empty() {
            self.standing.heal_all();
        }
        self.rng.choice(until("a bound claim", candidates, |pvs| !pvs.is_empty())).unwrap()
    }

    /// A move can end between the choice of a victim and the damage, which then strikes the old copy.
    /// Its expiry is lost with its record, so `mend` makes it an orphan, for a person to purge.
    fn purge_damaged_old_copies(&self) {
        for (Disk { node, path }, copy) in &self.damaged {
            let is_it = |stray: &Value| {
                stray["name"] == *copy
                    && stray["kind"] == "Orphan"
                    && stray["supersededBy"].is_object()
            };
            let is_listed =
                || items(&POOL_NODE.all().get(node)["status"]["strays"]).iter().any(is_it);
            if is_listed() {
                self.case.kubectl(&format!("localpool purge {copy} --from {node}:{path} --yes"));
                eventually("the orphan to be purged", || !is_listed());
            }
        }
    }

    fn finish(mut self, snapshots: &Snapshots) {
        // The time to recover is localpool's, whose processes are left as they are.
        SANDBOX.restart_controllers().unwrap();
        self.standing.heal_all();
        let healed = Instant::now();
        within(RECOVERY_OF_MOVES, "every move to end", || self.movers.unfinished(), Vec::is_empty);
        let left = RECOVERY.saturating_sub(healed.elapsed()).max(SETTLING);
        within(left, "every claim to recover", || self.writers.stuck(), Vec::is_empty);
        let recovery = healed.elapsed();
        within(
            RECOVERY_OF_COPIES,
            "every copy to be made",
            || self.copiers.unfinished(&self.writers, &self.standing),
            Vec::is_empty,
        );
        let faults = || {
            self.purge_damaged_old_copies();
            self.case.doctor()
        };
        until("a clean bill of health", faults, Vec::is_empty);
        self.writers.inspect_all(&self.standing);

        [DEPLOYMENT, CLAIM, POD].iter().for_each(|kind| self.case.all(*kind).delete_all());
        let claims =
            [self.writers.claims_made(), self.probes.claims_made(), self.copiers.claims_made()]
                .concat();
        // The old copies of finished moves are all that may stay, and only until they are purged.
        let leaks = || {
            self.case.purge_old_copies();
            self.storage.leaks(&claims)
        };
        until("every directory, record, mount and loop device to go", leaks, Vec::is_empty);
        assert_eq!(snapshots.copies(), Vec::<Value>::new());
        for node in NODES {
            assert_eq!(frozen(node), [""; 0]);
            assert_eq!(on(node, &format!("ls {PAUSE_NOTES} 2>/dev/null || true")), "");
        }
        println!("{:?}", self.tally);
        println!("{}", self.movers.summary());
        assert!(self.movers.done() > 0, "no move was done");
        println!("{}", self.copiers.summary());
        assert!(self.copiers.has_checked_both_kinds());
        println!(
            "{} claims, {} file checksums matched, no claim stuck after {recovery:.0?}",
            claims.len(),
            self.writers.files_checked()
        );
    }
}
