//! Keeps the writers' volumes moving, and cancels some of the moves.

use std::collections::BTreeMap;

use super::storage::{DIRECTORY, EXT4, Storage, claim_of};
use super::writers::Writers;
use crate::harness::*;

const MOVES_AT_ONCE: usize = 3;
/// One move in so many is to be cancelled.
const CANCEL_EVERY: usize = 3;
const VOLUME_TYPES: [&str; 3] = ["csi", "local", "hostPath"];

/// What a move is sure to change. Moves take these in turn.
#[derive(Clone, Copy, Debug)]
enum Change {
    Node,
    Backend,
    Disk,
    VolumeType,
    NodeAndBackend,
}

const CHANGES: [Change; 5] =
    [Change::Node, Change::Backend, Change::Disk, Change::VolumeType, Change::NodeAndBackend];

struct Move {
    claim: String,
    is_to_be_cancelled: bool,
}

pub struct Movers<'a> {
    case: &'a Case,
    storage: &'a Storage,
    under_way: BTreeMap<String, Move>,
    begun: usize,
    done: usize,
    /// Counts by the phase that they were in.
    cancelled: BTreeMap<String, usize>,
    /// Counts by reason.
    failed: BTreeMap<String, usize>,
}

impl<'a> Movers<'a> {
    pub fn new(case: &'a Case, storage: &'a Storage) -> Self {
        let (under_way, cancelled, failed) = Default::default();
        Self { case, storage, under_way, begun: 0, done: 0, cancelled, failed }
    }

    /// Counts the moves that have ended, perhaps cancels some, and begins others.
    pub fn churn(&mut self, rng: &mut fastrand::Rng, writers: &Writers) {
        self.review(|| rng.bool());
        let mut volumes = writers.volumes();
        volumes.retain(|pv| self.under_way.values().all(|it| it.claim != claim_of(pv)));
        rng.shuffle(&mut volumes);
        for pv in volumes.iter().take(MOVES_AT_ONCE - self.under_way.len()) {
            let change = CHANGES[self.begun % CHANGES.len()];
            self.begun += 1;
            let (name, claim) = (format!("m{}", self.begun), claim_of(pv).to_owned());
            let spec = json!({"claims": [claim]}).with(self.spec(change, pv, rng));
            self.case.start_move(&name, spec);
            let is_to_be_cancelled = self.begun.is_multiple_of(CANCEL_EVERY);
            self.under_way.insert(name, Move { claim, is_to_be_cancelled });
        }
    }

    /// A spec with a path or a volume type names its pool, so that it is valid whatever an earlier
    /// move, which was cancelled too late, has made of the volume.
    fn spec(&self, change: Change, pv: &Value, rng: &mut fastrand::Rng) -> Value {
        let mut other = |all: &[&str], own: &str| {
            rng.choice(all.iter().filter(|it| **it != own).collect::<Vec<_>>()).map(|it| json!(it))
        };
        let (node, volume_type) = (other(&NODES, node_of(pv)), other(&VOLUME_TYPES, type_of(pv)));
        let path = other(&self.storage.paths(), annotation(pv, names::PATH));
        let pool = if annotation(pv, names::BACKEND) == "Image" { DIRECTORY } else { EXT4 };
        match change {
            // With no node, localpool chooses one.
            Change::Node => json!({"node": node.filter(|_| rng.bool())}),
            Change::Backend => json!({"pool": pool}),
            Change::Disk => json!({"pool": DIRECTORY, "path": path}),
            Change::VolumeType => json!({"pool": DIRECTORY, "volumeType": volume_type}),
            Change::NodeAndBackend => json!({"node": node, "pool": pool}),
        }
    }

    /// Deletes the moves that have ended, or whose claim has gone. One that is to be cancelled is
    /// deleted if `is_time` says so.
    fn review(&mut self, mut is_time: impl FnMut() -> bool) {
        let moves = self.case.all(VOLUME_MOVE);
        self.under_way.retain(|name, planned| {
            let seen = moves.get(name);
            let [phase, reason, message] =
                ["phase", "reason", "message"].map(|field| text(&seen["status"][field]));
            let has_no_claim = || self.case.get(CLAIM, &planned.claim).is_null();
            match phase {
                // A move that finds its claim as it asks has no target.
                "Done" => self.done += usize::from(seen["status"]["to"].is_string()),
                "Failed" => {
                    println!("      move {name} failed: {message}");
                    *self.failed.entry(reason.into()).or_default() += 1;
                }
                "" => return true,
                _ if (planned.is_to_be_cancelled && is_time())
                    || (phase == "Waiting" && has_no_claim()) =>
                {
                    *self.cancelled.entry(phase.into()).or_default() += 1;
                }
                _ => return true,
            }
            moves.delete(name);
            false
        });
    }

    /// The moves that have yet to end, and the cancels that have yet to be carried out.
    pub fn unfinished(&mut self) -> Vec<String> {
        self.review(|| true);
        let status = |name| format!("{name}: {}", self.case.get(VOLUME_MOVE, name)["status"]);
        let stage = |it: Value| format!("{}: {}", it["spec"]["volumeMove"], it["spec"]["stage"]);
        let records = self.case.pool_moves().into_iter().map(stage);
        self.under_way.keys().map(String::as_str).map(status).chain(records).collect()
    }

    pub fn done(&self) -> usize {
        self.done
    }

    pub fn summary(&self) -> String {
        let Self { begun, done, cancelled, failed, .. } = self;
        let [cancels, failures] = [cancelled, failed].map(|it| it.values().sum::<usize>());
        format!(
            "{begun} moves: {done} done, {cancels} cancelled {cancelled:?}, {failures} failed {failed:?}"
        )
    }
}

fn type_of(pv: &Value) -> &'static str {
    VOLUME_TYPES.into_iter().find(|source| pv["spec"][source].is_object()).unwrap()
}
