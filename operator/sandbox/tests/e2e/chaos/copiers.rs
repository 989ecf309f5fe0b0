//! Keeps cloning the writers' volumes and taking, restoring and deleting snapshots of them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    standing::Standing,
    storage::{DIRECTORY, EXT4, claim_of, disk_of},
    writers::{self, Writers},
};
use crate::harness::*;

const COPIES_AT_ONCE: usize = 3;
/// No writer grows past this.
const SIZE: &str = "200Mi";

/// A clone, or a snapshot and the claim that is restored from it. All have the same name.
struct Copy {
    source: String,
    is_snapshot: bool,
    /// What the source had acknowledged when the copy was asked for.
    files: BTreeSet<String>,
}

pub struct Copiers<'a> {
    case: &'a Case,
    under_way: BTreeMap<String, Copy>,
    /// The UID of every claim so far.
    made: Vec<String>,
    begun: usize,
    outcomes: BTreeMap<&'static str, usize>,
}

impl<'a> Copiers<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self {
            case,
            under_way: BTreeMap::new(),
            made: Vec::new(),
            begun: 0,
            outcomes: BTreeMap::new(),
        }
    }

    pub fn claims_made(&self) -> &[String] {
        &self.made
    }

    /// Checks and deletes the copies that are finished, gives up a few others, and begins one.
    pub fn churn(&mut self, rng: &mut fastrand::Rng, writers: &Writers, standing: &Standing) {
        self.review(writers, standing, || rng.u8(..20) == 0);
        if self.under_way.len() < COPIES_AT_ONCE
            && let Some(pv) = rng.choice(writers.volumes())
        {
            let is_snapshot = pv["spec"]["csi"].is_object() && !self.begun.is_multiple_of(3);
            self.begin(claim_of(&pv), is_snapshot, writers);
        }
    }

    fn begin(&mut self, source: &str, is_snapshot: bool, writers: &Writers) {
        self.begun += 1;
        let (name, files) = (format!("c{}", self.begun), writers.acknowledged(source));
        let claim = claim(&name, [DIRECTORY, EXT4][self.begun % 2], SIZE);
        let claim = match is_snapshot {
            true => {
                self.case.apply(snapshot_of(source, &name));
                restored_from(&name, claim)
            }
            false => cloned_from(source, claim),
        };
        self.made.push(uid_of(&self.case.apply(claim)).into());
        let at_data = container(json!({"volumeMounts": [{"mountPath": "/data"}]}));
        self.case.apply(workload(DEPLOYMENT, 1, &pod(&name, &[&name]).spec(at_data)));
        let files = files.into_iter().collect();
        self.under_way.insert(name, Copy { source: source.into(), is_snapshot, files });
    }

    /// Clones writers until an agent is caught in a pause, and leaves it stopped there. Returns the
    /// writer's PV.
    pub fn stop_an_agent_in_a_pause(
        &mut self,
        rng: &mut fastrand::Rng,
        writers: &Writers,
    ) -> Value {
        let catch = || {
            let pv = rng.choice(writers.volumes())?;
            let (node, note) = (node_of(&pv), format!("{PAUSE_NOTES}/{}*", name_of(&pv)));
            let agent = pid_of("agent", node)?;
            // A pause of so small a volume lasts only milliseconds.
            let script = format!(
                "timeout 20 nice -n -19 sh -c 'until test -e {note}; do :; done; kill -STOP {agent}'
                test -e {note} || {{ kill -CONT {agent}; false; }}"
            );
            let is_caught = std::thread::scope(|scope| {
                let watcher = scope.spawn(|| try_on(node, &script).is_ok());
                self.begin(claim_of(&pv), false, writers);
                watcher.join().unwrap()
            });
            is_caught.then_some(pv)
        };
        until("an agent to be caught in a pause", catch, Option::is_some).unwrap()
    }

    fn review(
        &mut self,
        writers: &Writers,
        standing: &Standing,
        mut gives_up: impl FnMut() -> bool,
    ) {
        for (name, copy) in std::mem::take(&mut self.under_way) {
            let outcome = match self.is_whole(&name, &copy, standing) {
                true if copy.is_snapshot => "snapshots restored",
                true => "clones made",
                false if self.has_no_source(&name, &copy, writers) => "left without a source",
                false if gives_up() => "deleted midway",
                false => {
                    self.under_way.insert(name, copy);
                    continue;
                }
            };
            *self.outcomes.entry(outcome).or_default() += 1;
            for kind in [SNAPSHOT, DEPLOYMENT, CLAIM] {
                drop(self.case.all(kind).try_delete(&name));
            }
        }
    }

    /// Fails if its pod lacks a file. Returns false if there is no pod to ask yet.
    fn is_whole(&self, name: &str, copy: &Copy, standing: &Standing) -> bool {
        let pv = writers::volume_of(self.case, name);
        let readable = pv.filter(|pv| !standing.blocks_reading(&disk_of(pv)));
        let Some(found) = readable.and_then(|_| writers::intact_files(self.case, name)) else {
            return false;
        };
        let lost: Vec<_> = copy.files.difference(&found).collect();
        assert!(lost.is_empty(), "{name}, a copy of {}, lacks {lost:?}", copy.source);
        true
    }

    /// Whether its source was deleted, or stopped being a csi volume, before it had been read.
    fn has_no_source(&self, name: &str, copy: &Copy, writers: &Writers) -> bool {
        let snapshot = self.case.get(SNAPSHOT, name);
        let source = writers::volume_of(self.case, &copy.source);
        let is_refused = copy.is_snapshot
            && snapshot["status"]["boundVolumeSnapshotContentName"].is_null()
            && source.is_some_and(|pv| pv["spec"]["csi"].is_null());
        let is_read = snapshot["status"]["readyToUse"] == true
            || writers::volume_of(self.case, name).is_some();
        is_refused || (!is_read && !writers.has(&copy.source))
    }

    /// The copies that have yet to be finished and checked, with what their claims say.
    pub fn unfinished(&mut self, writers: &Writers, standing: &Standing) -> Vec<String> {
        self.review(writers, standing, || false);
        let message = |name: &String| {
            let claim = self.case.get(CLAIM, name);
            format!("{name}: {}", annotation(&claim, localpool_api::names::MESSAGE))
        };
        self.under_way.keys().map(message).collect()
    }

    /// Whether both a clone and a restored snapshot have been checked.
    pub fn has_checked_both_kinds(&self) -> bool {
        ["snapshots restored", "clones made"].iter().all(|it| self.outcomes.contains_key(it))
    }

    pub fn summary(&self) -> String {
        format!("{} clones and snapshots: {:?}", self.begun, self.outcomes)
    }
}
