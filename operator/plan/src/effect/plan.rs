//! What a planner returns.

use localpool_api::{Cause, Reason};

use super::api_call::{Check, Effect};
use crate::{
    model::{Clock, Event, Memo, Meta, Timestamp, World},
    rules::annotations,
};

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

    /// Makes the effects that follow depend on a live check.
    pub(crate) fn confirm(&mut self, check: Check) {
        self.push(Effect::Confirm(check));
    }

    pub(crate) fn remember(&mut self, memo: Memo) {
        self.memos.push(memo);
    }

    /// Writes an event about the effects so far, if they succeed.
    pub(crate) fn tell(&mut self, about: &Meta, reason: Reason, message: impl Into<String>) {
        let event = Event { about: about.target(), cause: Cause::new(reason, message) };
        self.push(Effect::Event(event));
    }

    /// Writes an event about a standing fault, once.
    pub(crate) fn warn(&mut self, world: &World, about: &Meta, cause: Cause) {
        let event = Event { about: about.target(), cause };
        if !world.has_warned(&event) {
            self.reports.push(Effect::Event(event));
        }
    }

    /// Warns of each of an object's annotation keys that has no effect.
    pub(crate) fn warn_of_ignored(
        &mut self,
        world: &World,
        about: &Meta,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        for cause in annotations::ignored(about.kind, keys) {
            self.warn(world, about, cause);
        }
    }

    /// Why admission control last refused `effect`, if it did. When its pause is over, the plan sends
    /// the effect again.
    pub(crate) fn retry_if_denied<'a>(
        &mut self,
        world: &'a World,
        effect: &Effect,
        clock: &Clock,
    ) -> Option<&'a str> {
        let (object, request) = effect.admission_request()?;
        let denial = world.denial(object.uid.as_ref()?, request)?;
        if clock.reached(denial.ask_again_at) {
            self.reports.push(effect.clone());
        }
        Some(&denial.message)
    }

    /// Drops every write to an object that cannot be decoded, and the effects that depend on it.
    pub(crate) fn leave_undecodable_alone(&mut self, world: &World) {
        if world.undecodable().next().is_none() {
            return;
        }
        let is_blocked = |effect: &Effect| {
            effect.written().is_some_and(|it| world.decoding_error(&it).is_some())
        };
        if let Some(first) = self.effects.iter().position(is_blocked) {
            self.effects.truncate(first);
        }
        self.reports.retain(|report| !is_blocked(report));
    }
}
