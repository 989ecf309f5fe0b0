//! What the controller remembers between plans. Losing it costs time or a repeated event, never
//! data: whatever must survive a crash is written to an object.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Cause, ClaimState, NodeName, Reason, VolumeRecord, names, names::digest};

use super::{
    Wakes, Work, World,
    denials::{Denial, Question},
};
use crate::{
    Notice, Plan, Timestamp, admission,
    view::{Claim, Key},
};

/// Something that a plan asks the world to remember.
#[derive(Clone, Debug, PartialEq)]
pub struct Memo(pub(crate) Note);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Note {
    Seen(Key, Seen),
    Steer(Key, Option<Steer>),
    Refusal(Key, Refusal),
    /// The node publishes more than it has, which cannot wait for the usual delay.
    Refused(NodeName),
    /// Room that the plan's writes promise, counted until the cache shows them.
    Promise(String, NodeName, Box<VolumeRecord>),
    /// A workload's turn that the plan's writes take, held likewise.
    Turn(Key, Key),
}

/// A claim's verdict, and how long it has held.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seen {
    pub state: ClaimState,
    pub state_since: Timestamp,
    pub reason: Reason,
    pub reason_since: Timestamp,
}

/// Keeps the scheduler off the nodes that cannot take a claim together with its siblings.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Steer {
    pub until: Timestamp,
    pub count: u32,
}

/// An agent's refusal, which stands for a while so that asking again is no hot loop.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub node: NodeName,
    pub cause: Cause,
    pub until: Timestamp,
    /// How many pauses there have been.
    pub count: u32,
    /// The node's paths on which a volume has failed, the latest last.
    pub failed_paths: Vec<String>,
    /// The UID of the PoolVolume that failed last, which may be seen again before it is gone.
    pub volume: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    seen: BTreeMap<Key, Seen>,
    /// Claims that wait for something in the rest of the cluster to change.
    pub unsettled: BTreeSet<Key>,
    steers: BTreeMap<Key, Steer>,
    refusals: BTreeMap<Key, Refusal>,
    promises: BTreeMap<String, (NodeName, Box<VolumeRecord>)>,
    turns: BTreeMap<Key, Key>,
    /// By UID.
    pub denials: BTreeMap<String, BTreeMap<Question, Denial>>,
    /// The [`names::RELEASED_SOURCE`] of deleted claims, until a namesake has it or does not need it.
    released_sources: BTreeMap<Key, String>,
    /// By UID: the faults told of, each with a digest of its message.
    announced: BTreeMap<String, Vec<(Reason, String)>>,
}

impl Memory {
    pub fn forget_claim(&mut self, claim: &Key) {
        self.seen.remove(claim);
        self.unsettled.remove(claim);
        self.refusals.remove(claim);
    }

    pub fn forget_object(&mut self, uid: &str) {
        self.announced.remove(uid);
        self.denials.remove(uid);
    }

    /// A data source can be put back only by deleting the claim, which takes its annotations too.
    pub fn carry_released_source(&mut self, [old, new]: [Option<&Claim>; 2]) {
        if let Some(old) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid))
            && let Some(source) = old.annotation(names::RELEASED_SOURCE)
        {
            self.released_sources.insert(old.meta.key.clone(), source.into());
        }
        if let Some(new) = new
            && (new.annotation(names::RELEASED_SOURCE).is_some()
                || new.source_name.as_ref() != self.released_sources.get(&new.meta.key))
        {
            self.released_sources.remove(&new.meta.key);
        }
    }
}

/// Messages that quote moving numbers count as the same news.
fn news(cause: &Cause) -> (Reason, String) {
    use Reason::*;
    let moving = matches!(
        cause.reason,
        NoRoom | NoSlot | NoPath | Infeasible | OverSize | InsufficientResources | Unschedulable
    );
    let message = admission::without_refusal(&cause.message);
    (cause.reason, if moving { String::new() } else { digest(message) })
}

impl Plan {
    pub(crate) fn remember(&mut self, note: Note) {
        self.memos.push(Memo(note));
    }
}

impl World {
    /// Takes in a plan's memos. Nothing else may be planned between the plan and this call.
    pub fn begin(&mut self, plan: &Plan) -> Wakes {
        let mut wakes = Wakes::default();
        let memory = &mut self.memory;
        for Memo(note) in plan.memos.iter().cloned() {
            match note {
                Note::Seen(claim, seen) => {
                    if seen.reason.is_fault() || seen.state == ClaimState::FsResizePending {
                        memory.unsettled.insert(claim.clone());
                    } else {
                        memory.unsettled.remove(&claim);
                    }
                    memory.seen.insert(claim, seen);
                }
                Note::Steer(claim, steer) => {
                    match steer {
                        Some(steer) => memory.steers.insert(claim, steer),
                        None => memory.steers.remove(&claim),
                    };
                    wakes.now.extend(self.sites.keys().cloned().map(Work::Node));
                }
                Note::Refusal(claim, refusal) => drop(memory.refusals.insert(claim, refusal)),
                Note::Refused(node) => drop(wakes.now.insert(Work::Node(node))),
                Note::Promise(name, node, record) => {
                    memory.promises.insert(name, (node, record));
                }
                Note::Turn(workload, claim) => drop(memory.turns.insert(workload, claim)),
            }
        }
        wakes
    }

    /// Drops what was held for a plan, once it has failed or the cache shows its writes. Others may
    /// have given way to a hold that came to nothing, and no write would wake them.
    pub fn end(&mut self, plan: &Plan) -> Wakes {
        let mut wakes = Wakes::default();
        for Memo(note) in &plan.memos {
            match note {
                Note::Promise(name, node, record) => {
                    self.memory.promises.remove(name);
                    if self.volume(name).is_none_or(|volume| volume.promised() != record.size) {
                        wakes.soon.insert(Work::Node(node.clone()));
                        wakes.soon.insert(Work::Pool(record.pool.clone()));
                        self.wake_unsettled(&mut wakes);
                    }
                }
                Note::Turn(workload, _) => {
                    self.memory.turns.remove(workload);
                    self.wake_unsettled(&mut wakes);
                }
                Note::Seen(..) | Note::Steer(..) | Note::Refusal(..) | Note::Refused(_) => {}
            }
        }
        wakes
    }

    /// Notes that an event was written.
    pub fn announced(&mut self, notice: &Notice) {
        const KEPT: usize = 16;
        if let Some(uid) = &notice.about.uid
            && notice.cause.reason.is_fault()
            && !self.has_announced(notice)
        {
            let told = self.memory.announced.entry(uid.clone()).or_default();
            told.truncate(KEPT - 1);
            told.insert(0, news(&notice.cause));
        }
    }

    pub fn has_announced(&self, notice: &Notice) -> bool {
        let told = notice.about.uid.as_ref().and_then(|uid| self.memory.announced.get(uid));
        told.is_some_and(|told| told.contains(&news(&notice.cause)))
    }

    pub(crate) fn seen(&self, claim: &Key) -> Option<&Seen> {
        self.memory.seen.get(claim)
    }

    pub(crate) fn steers(&self) -> &BTreeMap<Key, Steer> {
        &self.memory.steers
    }

    pub(crate) fn refusal(&self, claim: &Key) -> Option<&Refusal> {
        self.memory.refusals.get(claim)
    }

    /// The [`names::RELEASED_SOURCE`] that the claim has yet to take over from its predecessor.
    pub(crate) fn inherited_source(&self, claim: &Key) -> Option<&str> {
        self.memory.released_sources.get(claim).map(String::as_str)
    }

    /// Promises that are on their way to the API server, by volume name.
    pub(crate) fn promises(&self) -> &BTreeMap<String, (NodeName, Box<VolumeRecord>)> {
        &self.memory.promises
    }

    /// The claims that hold the turn of a workload, given by namespace and UID.
    pub(crate) fn turn_holders(&self, workload: &Key) -> impl Iterator<Item = &Key> {
        self.turn_holders.get(workload).chain(self.memory.turns.get(workload))
    }
}
