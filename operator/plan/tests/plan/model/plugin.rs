//! A running `kubectl localpool release`, `restore` or `adopt`: the real repair planners, driven as
//! the plugin drives them. Each step is one request, so anything can happen between two of them.

use std::{collections::VecDeque, time::Duration};

use localpool_api::NodeName;
use localpool_plan::{
    effect::Effect,
    model::{Key, Kind, Target, Timestamp, VolumeName, World, after},
    reconcile::repair::planner::{RepairPlanner, RepairStep},
};

use super::{
    api::{Api, Refusal},
    executor::{Executor, Sender},
};

/// How long the plugin waits for any one thing.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Command {
    Release(NodeName),
    /// With the name of the claim that is to get the volume.
    Restore(VolumeName, String),
    /// With the name of the claim.
    Adopt(String),
    /// `adopt --directory`, with a directory on node1 and the name of the claim.
    AdoptDirectory(String, String),
    /// `restore pvc/NAME --replace`.
    Replace(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Release,
    Restore,
    Adopt,
}

impl Command {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Release(_) => Verb::Release,
            Self::Restore(..) | Self::Replace(_) => Verb::Restore,
            Self::Adopt(_) | Self::AdoptDirectory(..) => Verb::Adopt,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Exit {
    Done,
    Refused(String),
    /// It waited in vain for this.
    TimedOut(String),
    /// It was killed, or got no answer to a request.
    Interrupted,
}

pub struct Plugin {
    pub command: Command,
    /// One for each volume. The first is under way.
    repairs: VecDeque<Box<dyn RepairPlanner>>,
    activity: Activity,
    /// What it waits for, and when it gives up.
    waiting: Option<(String, Timestamp)>,
    /// How it ends: one repair's failure does not stop the next.
    exit: Exit,
    /// How many effects it has sent.
    pub effects_sent: usize,
    /// What it has read for its next step, or its last.
    pub world: World,
}

enum Activity {
    /// It pauses between two looks at the cluster.
    Sleeping,
    /// It has these objects yet to read.
    Reading(VecDeque<Target>),
    Applying(VecDeque<Effect>),
}

impl Plugin {
    pub fn new(command: Command, repairs: Vec<Box<dyn RepairPlanner>>, exit: Exit) -> Self {
        let (repairs, activity, world) = (repairs.into(), Activity::Sleeping, World::default());
        Self { command, repairs, activity, waiting: None, exit, effects_sent: 0, world }
    }

    pub fn is_sleeping(&self) -> bool {
        matches!(self.activity, Activity::Sleeping)
    }

    /// Makes one request, or one decision. Returns how the command has ended, once it has.
    pub fn step(&mut self, api: &mut Api, executor: &mut Executor) -> Option<Exit> {
        let Some(repair) = self.repairs.front_mut() else { return Some(self.exit.clone()) };
        match &mut self.activity {
            Activity::Sleeping => {
                self.world = World::default();
                self.activity = Activity::Reading(repair.reads().objects.into());
            }
            Activity::Reading(left) => match left.pop_front() {
                Some(Target { kind, key, .. }) => self.read(kind, &key, api),
                None => self.decide(api),
            },
            Activity::Applying(left) => match left.pop_front() {
                Some(effect) => self.apply(&effect, api, executor),
                None => self.activity = Activity::Sleeping,
            },
        }
        None
    }

    fn read(&mut self, kind: Kind, key: &Key, api: &Api) {
        if let Some(object) = api.view(kind, key) {
            self.world.put(object);
        }
    }

    fn decide(&mut self, api: &Api) {
        if self.repairs[0].reads().pods_in.is_some() {
            api.truth.keys(Kind::Pod).iter().for_each(|pod| self.read(Kind::Pod, pod, api));
        }
        let step = self.repairs[0].next(&self.world);
        if api.verbose {
            println!("{:?}: {step:?}", self.command);
        }
        match step {
            RepairStep::Done => self.end_repair(None),
            RepairStep::Refused(why) => self.end_repair(Some(Exit::Refused(why))),
            RepairStep::Note(_) => self.activity = Activity::Sleeping,
            RepairStep::Apply { effects, waiting_for } => {
                match self.waiting.as_ref().filter(|(before, _)| *before == waiting_for) {
                    Some((_, deadline)) if api.now >= *deadline => {
                        return self.end_repair(Some(Exit::TimedOut(waiting_for)));
                    }
                    Some(_) => {}
                    None => self.waiting = Some((waiting_for, after(api.now, PATIENCE))),
                }
                self.activity = Activity::Applying(effects.into());
            }
        }
    }

    fn apply(&mut self, effect: &Effect, api: &mut Api, executor: &mut Executor) {
        self.effects_sent += 1;
        match executor.execute(effect, Sender::Plugin, api) {
            Ok(saved) => self.repairs[0].applied(effect, saved.as_ref()),
            Err(Refusal::NotFound | Refusal::Conflict) => self.activity = Activity::Sleeping,
            Err(Refusal::Timeout) => self.end_repair(Some(Exit::Interrupted)),
            Err(refusal) => {
                match self.repairs[0].explain_refusal(effect, &format!("{refusal:?}")) {
                    Some(why) => self.end_repair(Some(Exit::Refused(why))),
                    None => self.activity = Activity::Sleeping,
                }
            }
        }
    }

    fn end_repair(&mut self, failure: Option<Exit>) {
        self.repairs.pop_front();
        (self.activity, self.waiting) = (Activity::Sleeping, None);
        if let Some(failure) = failure {
            self.exit = failure;
        }
    }
}
