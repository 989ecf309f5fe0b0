//! How the plugin drives a repair: read a few objects, ask for the next step, apply it, and repeat.

use serde_json::Value;

use crate::{
    effect::Effect,
    model::{Target, World},
};

/// What a repair has to see before each step.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub objects: Vec<Target>,
    /// A namespace whose pods are all needed.
    pub pods_in: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RepairStep {
    /// Apply the effects, if any, up to the first that fails. A conflict or a missing object only
    /// means that the cluster has moved on. `waiting_for` names what has to happen, for a timeout.
    Apply {
        effects: Vec<Effect>,
        waiting_for: String,
    },
    /// Tell the user this, and go on.
    Note(String),
    Done,
    /// The repair stops. The message says what to do instead.
    Refused(String),
}

impl RepairStep {
    pub(super) fn apply(effects: impl IntoIterator<Item = Effect>, waiting_for: String) -> Self {
        Self::Apply { effects: effects.into_iter().collect(), waiting_for }
    }

    pub(super) fn wait(waiting_for: String) -> Self {
        Self::apply([], waiting_for)
    }
}

/// One repair of one volume. Whatever a second run needs is in the cluster, so the first may be
/// interrupted at any point.
pub trait RepairPlanner {
    fn reads(&self) -> Reads;

    /// `world` has what [`Self::reads`] names, as it is now.
    fn next(&mut self, world: &World) -> RepairStep;

    /// Takes in an effect that succeeded, with what it stored if it is an [`Effect::Save`].
    fn applied(&mut self, effect: &Effect, saved: Option<&Value>);

    /// What to tell the user when the API server refuses an effect. `None` to try again.
    fn explain_refusal(&self, effect: &Effect, refusal: &str) -> Option<String>;
}
