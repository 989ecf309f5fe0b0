//! What the controller remembers between plans. Losing it costs time or a repeated event, never
//! data: whatever must survive a crash is written to an object.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use localpool_api::{Bytes, Cause, ClaimState, NodeName, Reason, VolumeRecord, names};

use crate::model::{
    names::CopyName,
    object::{Key, Target},
    time::Timestamp,
    view::claim::Claim,
};

/// Something that a plan asks the world to remember.
#[derive(Clone, Debug, PartialEq)]
pub enum Memo {
    Verdict(Key, LastVerdict),
    /// Lowers the published capacity for a claim, or stops doing so.
    LoweredCapacity(Key, Option<LoweredCapacity>),
    AgentRefusal(Key, AgentRefusal),
    /// The node publishes more room than it has. Correcting that cannot wait for the usual delay.
    CapacityIsStale(NodeName),
    /// Room that the plan's writes promise, counted until the cache shows them.
    Promise(CopyName, NodeName, Box<VolumeRecord>),
    /// The claim takes the workload's turn to have pods recreated, until the cache shows that.
    Turn {
        workload: Key,
        claim: Key,
    },
    /// Since when the saved pod with this UID is to stay after all, or `None` if it is to go.
    PodStays(String, Option<Timestamp>),
    /// Since when no disk is known to have the snapshot of the content with this UID.
    SnapshotMissing(String, Option<Timestamp>),
}

/// A claim's state and reason, and since when each has held.
#[derive(Clone, Debug, PartialEq)]
pub struct LastVerdict {
    pub state: ClaimState,
    pub state_since: Timestamp,
    pub reason: Reason,
    pub reason_since: Timestamp,
}

/// While this lasts, each node that cannot take a claim together with its pod's other claims
/// publishes a `maximumVolumeSize` just below that claim's size. The scheduler then passes it over.
#[derive(Clone, Debug, PartialEq)]
pub struct LoweredCapacity {
    pub until: Timestamp,
    /// How often it has been lowered for this claim.
    pub count: u32,
}

/// An agent's refusal of a claim, which stands for a while so that asking again is no hot loop.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentRefusal {
    pub node: NodeName,
    pub cause: Cause,
    pub until: Timestamp,
    /// How many pauses there have been.
    pub count: u32,
    /// The node's paths on which a copy has failed, the latest last.
    pub failed_paths: Vec<String>,
    /// The UID of the PoolVolume that failed last, which may be seen again before it is gone.
    pub last_copy: Option<String>,
}

/// What is asked of admission control about an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdmissionRequest {
    /// May it be created again?
    Recreate,
    /// May the claim's request be set to this?
    SetRequest(Bytes),
    /// Could it be, if somebody asked? The volume is to grow to this size by itself.
    Grow(Bytes),
}

/// A refusal by admission control. It stands until the same request passes, so nothing is begun and
/// undone over and over. Quotas and policies are not watched, so it is asked again now and then.
#[derive(Debug)]
pub struct Denial {
    /// The API server's words.
    pub message: String,
    pub pause: Duration,
    pub ask_again_at: Timestamp,
}

/// A Kubernetes event about an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub about: Target,
    pub cause: Cause,
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    pub verdicts: BTreeMap<Key, LastVerdict>,
    /// Claims that wait for something in the rest of the cluster to change.
    pub waiting_claims: BTreeSet<Key>,
    pub lowered_capacities: BTreeMap<Key, LoweredCapacity>,
    pub agent_refusals: BTreeMap<Key, AgentRefusal>,
    pub promises: BTreeMap<CopyName, (NodeName, Box<VolumeRecord>)>,
    /// The claim that has the turn, by workload.
    pub turns: BTreeMap<Key, Key>,
    /// By the pod's UID; see [`Memo::PodStays`].
    pub staying_pods: BTreeMap<String, Timestamp>,
    /// By the content's UID; see [`Memo::SnapshotMissing`].
    pub missing_snapshots: BTreeMap<String, Timestamp>,
    /// By the object's UID.
    pub denials: BTreeMap<String, BTreeMap<AdmissionRequest, Denial>>,
    /// The [`names::RELEASED_SOURCE`] of deleted claims, until a namesake has it or does not need it.
    pub released_sources: BTreeMap<Key, String>,
    /// By the object's UID: the Warning events written, each with a digest of its message.
    pub warnings: BTreeMap<String, Vec<(Reason, String)>>,
}

impl Memory {
    pub fn forget_claim(&mut self, claim: &Key) {
        self.verdicts.remove(claim);
        self.waiting_claims.remove(claim);
        self.agent_refusals.remove(claim);
    }

    pub fn forget_object(&mut self, uid: &str) {
        self.warnings.remove(uid);
        self.denials.remove(uid);
        self.staying_pods.remove(uid);
        self.missing_snapshots.remove(uid);
    }

    /// Keeps the annotation of a released claim for the next claim of its name. A data source can be
    /// put back only by deleting the claim, which takes its annotations too.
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
