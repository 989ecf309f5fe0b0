//! Writes to the controller's memory, and reads from it.

use std::{collections::BTreeMap, time::Duration};

use localpool_api::{Bytes, Cause, ClaimState, NodeName, Reason, VolumeRecord, names};

use super::{
    memory::{AdmissionRequest, AgentRefusal, Denial, Event, LastVerdict, LoweredCapacity, Memo},
    tables::World,
    work::{Wakes, Work},
};
use crate::model::{
    names::CopyName,
    object::{Key, Target},
    text::without_refusal,
    time::{Timestamp, after},
};

const FIRST_PAUSE_AFTER_DENIAL: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_AFTER_DENIAL: Duration = Duration::from_secs(60);
/// How many different warnings are remembered for one object.
const WARNINGS_KEPT: usize = 16;

impl World {
    /// Takes in a plan's memos. Nothing else may be planned between the plan and this call.
    pub fn begin(&mut self, memos: &[Memo]) -> Wakes {
        let mut wakes = Wakes::default();
        let memory = &mut self.memory;
        for memo in memos.iter().cloned() {
            match memo {
                Memo::Verdict(claim, verdict) => {
                    if verdict.reason.is_fault()
                        || verdict.reason == Reason::WaitingForScheduler
                        || verdict.reason == Reason::WaitingForAgents
                        || verdict.state == ClaimState::FsResizePending
                    {
                        memory.waiting_claims.insert(claim.clone());
                    } else {
                        memory.waiting_claims.remove(&claim);
                    }
                    memory.verdicts.insert(claim, verdict);
                }
                Memo::LoweredCapacity(claim, lowered) => {
                    match lowered {
                        Some(lowered) => memory.lowered_capacities.insert(claim, lowered),
                        None => {
                            // If the claim still waits, its tries start again.
                            wakes.soon.insert(Work::Claim(claim.clone()));
                            memory.lowered_capacities.remove(&claim)
                        }
                    };
                    wakes.now.extend(self.pool_nodes.keys().cloned().map(Work::Node));
                }
                Memo::AgentRefusal(claim, refusal) => {
                    memory.agent_refusals.insert(claim, refusal);
                }
                Memo::CapacityIsStale(node) => {
                    wakes.now.insert(Work::Node(node));
                }
                Memo::Promise(name, node, record) => {
                    memory.promises.insert(name, (node, record));
                }
                Memo::Turn { workload, claim } => {
                    memory.turns.insert(workload, claim);
                }
                Memo::SnapshotMissing(uid, since) => {
                    match since {
                        Some(since) => memory.missing_snapshots.insert(uid, since),
                        None => memory.missing_snapshots.remove(&uid),
                    };
                }
                Memo::PodStays(uid, since) => {
                    match since {
                        Some(since) => memory.staying_pods.insert(uid, since),
                        None => memory.staying_pods.remove(&uid),
                    };
                }
            }
        }
        wakes
    }

    /// Drops a plan's promises and turns, once it has failed or the cache shows its writes. Other
    /// claims may have given way to one that came to nothing, and no write would wake them.
    pub fn end(&mut self, memos: &[Memo]) -> Wakes {
        let mut wakes = Wakes::default();
        for memo in memos {
            match memo {
                Memo::Promise(name, node, record) => {
                    self.memory.promises.remove(name);
                    if self.copy(name).is_none_or(|copy| copy.promised() != record.size) {
                        wakes.soon.insert(Work::Node(node.clone()));
                        wakes.soon.insert(Work::Pool(record.pool.clone()));
                        self.wake_waiting_claims(&mut wakes);
                    }
                }
                Memo::Turn { workload, .. } => {
                    self.memory.turns.remove(workload);
                    self.wake_waiting_claims(&mut wakes);
                }
                _ => {}
            }
        }
        wakes
    }

    /// Notes that admission control refused a request about an object.
    pub fn note_denied(
        &mut self,
        (object, request): (&Target, AdmissionRequest),
        message: &str,
        now: Timestamp,
    ) -> Wakes {
        let denials =
            self.memory.denials.entry(object.uid.clone().unwrap_or_default()).or_default();
        let pause = denials.get(&request).map_or(FIRST_PAUSE_AFTER_DENIAL, |before| {
            (before.pause * 2).min(LONGEST_PAUSE_AFTER_DENIAL)
        });
        let denial = Denial { message: message.into(), pause, ask_again_at: after(now, pause) };
        // Automatic growth asks for ever new sizes, so those that it no longer asks for are dropped.
        denials.retain(|request, it| {
            !matches!(request, AdmissionRequest::Grow(_)) || is_recent(it, now)
        });
        denials.insert(request, denial);
        self.wake_claims_behind(object)
    }

    /// Notes that admission control passed a request about an object.
    pub fn note_admitted(&mut self, (object, request): (&Target, AdmissionRequest)) -> Wakes {
        let denials = object.uid.as_ref().and_then(|uid| self.memory.denials.get_mut(uid));
        match denials.and_then(|denials| denials.remove(&request)) {
            Some(_) => self.wake_claims_behind(object),
            None => Wakes::default(),
        }
    }

    /// The sizes that the claim with this UID may not grow to by itself, the smallest first.
    pub(crate) fn denied_growth(
        &self,
        uid: &str,
        now: Timestamp,
    ) -> impl Iterator<Item = (Bytes, &Denial)> {
        let denials = self.memory.denials.get(uid).into_iter().flatten();
        denials.filter_map(move |(request, denial)| match request {
            AdmissionRequest::Grow(size) if is_recent(denial, now) => Some((*size, denial)),
            _ => None,
        })
    }

    /// The denial that stands against a request about the object with this UID.
    pub fn denial(&self, uid: &str, request: AdmissionRequest) -> Option<&Denial> {
        self.memory.denials.get(uid)?.get(&request)
    }

    /// Notes that an event was written, so that a warning is not repeated.
    pub fn note_event(&mut self, event: &Event) {
        if let Some(uid) = &event.about.uid
            && event.cause.reason.is_fault()
            && !self.has_warned(event)
        {
            let warnings = self.memory.warnings.entry(uid.clone()).or_default();
            warnings.truncate(WARNINGS_KEPT - 1);
            warnings.insert(0, fingerprint(&event.cause));
        }
    }

    pub fn has_warned(&self, event: &Event) -> bool {
        let warnings = event.about.uid.as_ref().and_then(|uid| self.memory.warnings.get(uid));
        warnings.is_some_and(|warnings| warnings.contains(&fingerprint(&event.cause)))
    }

    pub(crate) fn last_verdict(&self, claim: &Key) -> Option<&LastVerdict> {
        self.memory.verdicts.get(claim)
    }

    /// The claims for which capacity is lowered, or was a short while ago.
    pub(crate) fn lowered_capacities(&self) -> &BTreeMap<Key, LoweredCapacity> {
        &self.memory.lowered_capacities
    }

    pub(crate) fn agent_refusal(&self, claim: &Key) -> Option<&AgentRefusal> {
        self.memory.agent_refusals.get(claim)
    }

    /// The [`names::RELEASED_SOURCE`] of the claim that had this name before.
    pub(crate) fn remembered_released_source(&self, claim: &Key) -> Option<&str> {
        self.memory.released_sources.get(claim).map(String::as_str)
    }

    pub(crate) fn missing_since(&self, content_uid: &str) -> Option<Timestamp> {
        self.memory.missing_snapshots.get(content_uid).copied()
    }

    pub(crate) fn pod_stays_since(&self, uid: &str) -> Option<Timestamp> {
        self.memory.staying_pods.get(uid).copied()
    }

    /// Room that is promised by writes which the cache does not show yet.
    pub(crate) fn promises(&self) -> &BTreeMap<CopyName, (NodeName, Box<VolumeRecord>)> {
        &self.memory.promises
    }

    /// The claims that hold the turn of a workload, given by namespace and UID.
    pub(crate) fn turn_holders(&self, workload: &Key) -> impl Iterator<Item = &Key> {
        self.turn_holders.get(workload).chain(self.memory.turns.get(workload))
    }
}

/// Whether the request is still being asked again. Otherwise the quota may long have been raised.
fn is_recent(denial: &Denial, now: Timestamp) -> bool {
    now < after(denial.ask_again_at, LONGEST_PAUSE_AFTER_DENIAL)
}

/// Whether two messages say the same, but for numbers that keep changing.
pub(crate) fn is_same_warning(one: &Cause, other: &Cause) -> bool {
    fingerprint(one) == fingerprint(other)
}

/// What tells one warning from another. Messages that differ only in changing numbers are the same.
fn fingerprint(cause: &Cause) -> (Reason, String) {
    use Reason::*;
    let has_changing_numbers = matches!(
        cause.reason,
        NoRoom | NoSlot | NoPath | Infeasible | InsufficientResources | Unschedulable
    );
    let message = without_refusal(&cause.message);
    (cause.reason, if has_changing_numbers { String::new() } else { names::digest(message) })
}
