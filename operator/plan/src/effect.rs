//! What a plan is made of.

use std::time::Duration;

use localpool_api::{Bytes, Cause, Reason};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Memo, Timestamp, World, after,
    view::{Key, Meta},
};

/// The kinds of object that the controller watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Pool,
    Config,
    PoolNode,
    PoolVolume,
    Class,
    Capacity,
    Claim,
    Pv,
    Node,
    Pod,
    Budget,
    StatefulSet,
}

/// An object, and the preconditions under which it may be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: Kind,
    pub key: Key,
    /// Guards against a namesake made since.
    pub uid: Option<String>,
    /// Guards against any change since.
    pub version: Option<String>,
}

impl Target {
    /// Whatever has this name.
    pub fn named(kind: Kind, key: Key) -> Self {
        Self { kind, key, uid: None, version: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Object,
    Status,
}

/// A fact that is read from the API server itself, because a cache may be behind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// No object meets the target's name and preconditions.
    Absent(Target),
    /// An object does.
    Present(Target),
    /// An object does, and nobody has begun to delete it.
    NotTerminating(Target),
    /// The pod is there, and [has yet to run anything](crate::view::Pod::is_waiting).
    PodWaiting(Target),
    /// No pod that waits for a node names the claim.
    NoUnscheduledPod(Key),
    /// No pod that has a node names the claim, in any phase.
    NoScheduledPod(Key),
}

/// An event about an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub about: Target,
    pub cause: Cause,
}

/// One request to the API server.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Confirm(Check),
    Create(Kind, Value),
    /// Creates a saved object. A namesake, or a namespace that is going or gone, counts as done.
    Recreate(Kind, Value),
    /// Reads a claim or a pod, and [judges](crate::admission::judge) a dry run of creating its
    /// [copy](crate::saved::copy). The outcome goes to [`World::admitted`] or [`World::denied`].
    DryRun(Target),
    /// Raises a claim's request. The outcome goes to the world likewise.
    Raise(Target, Bytes),
    /// Applies a JSON merge patch.
    Merge(Target, Part, Value),
    /// Replaces the whole spec.
    SetSpec(Target, Value),
    /// Replaces the whole status.
    SetStatus(Target, Value),
    /// Reads `source` and merges [`saved::patch`](crate::saved::patch) of it into a PoolVolume.
    Save {
        source: Target,
        volume: Target,
    },
    Delete(Target),
    Evict(Target),
    Announce(Notice),
}

/// Our types and Kubernetes' have string keys only, so this never falls back.
pub(crate) fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

impl Effect {
    pub(crate) fn create(kind: Kind, object: &impl Serialize) -> Self {
        Self::Create(kind, to_json(object))
    }

    /// Sets annotations, and removes those whose value is null.
    pub(crate) fn annotate(target: Target, annotations: Value) -> Self {
        Self::Merge(target, Part::Object, json!({ "metadata": { "annotations": annotations } }))
    }
}

/// What to do about one piece of work.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Carried out in order, up to the first that fails.
    pub effects: Vec<Effect>,
    /// Labels, events and published room. Each is tried whatever else fails.
    pub reports: Vec<Effect>,
    /// Taken in by the world before anything else is planned.
    pub memos: Vec<Memo>,
    /// When time alone changes the answer.
    pub wake_at: Option<Timestamp>,
}

impl Plan {
    /// Whether the plan sends nothing to the API server.
    pub fn is_quiet(&self) -> bool {
        self.effects.is_empty() && self.reports.is_empty()
    }

    pub(crate) fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub(crate) fn confirm(&mut self, check: Check) {
        self.push(Effect::Confirm(check));
    }

    /// Whether `time` has come. If not, the work is planned again then.
    pub(crate) fn reached(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if now < time {
            self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
        now >= time
    }

    pub(crate) fn look_again(&mut self, delay: Duration, now: Timestamp) {
        self.reached(after(now, delay), now);
    }

    /// Tells of the effects so far, if they succeed.
    pub(crate) fn tell(&mut self, about: &Meta, reason: Reason, message: impl Into<String>) {
        let notice = Notice { about: about.target(), cause: Cause::new(reason, message) };
        self.push(Effect::Announce(notice));
    }

    /// Tells of a standing fault, once.
    pub(crate) fn warn(&mut self, world: &World, about: &Meta, cause: Cause) {
        let notice = Notice { about: about.target(), cause };
        if !world.has_announced(&notice) {
            self.reports.push(Effect::Announce(notice));
        }
    }
}
