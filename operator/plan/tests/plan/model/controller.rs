//! The real planners behind a cache that lags, with plans that interleave effect by effect.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use localpool_plan::{
    Check, Effect, Install, Kind, Plan, Timestamp, Wakes, Work, World, after, saved, view::Key,
};
use serde_json::json;

use super::{
    api::{Api, Outcome, Refusal, Watch},
    oracle::Oracle,
};

pub const KINDS: [Kind; 11] = {
    use Kind::*;
    [Pool, Config, PoolNode, PoolVolume, Class, Capacity, Claim, Pv, Node, Pod, StatefulSet]
};

pub struct Controller {
    pub world: World,
    watch: Watch,
    queue: BTreeSet<Work>,
    timers: BTreeMap<Work, Timestamp>,
    running: Vec<Run>,
}

struct Run {
    work: Work,
    plan: Plan,
    next: usize,
    failed: bool,
}

impl Controller {
    pub fn start(api: &Api) -> Self {
        let world = World::new(Install { namespace: "system".into(), image: "localpool".into() });
        let (watch, queue, timers, running) = Default::default();
        let mut controller = Self { world, watch, queue, timers, running };
        controller.catch_up(api);
        controller
    }

    pub fn catch_up(&mut self, api: &Api) {
        KINDS.into_iter().for_each(|kind| self.hear(api, kind, usize::MAX));
    }

    pub fn hear(&mut self, api: &Api, kind: Kind, limit: usize) {
        for (key, object) in self.watch.advance(api, kind, limit) {
            let wakes = match object {
                Some(object) => self.world.put((*object).clone()),
                None => self.world.remove(kind, key),
            };
            self.wake(wakes);
        }
    }

    fn wake(&mut self, wakes: Wakes) {
        self.queue.extend(wakes.now.into_iter().chain(wakes.soon));
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.values().min().copied()
    }

    /// Plans one piece of work, or carries out one effect. Returns whether there was anything to do.
    pub fn step(&mut self, api: &mut Api, oracle: &Oracle, rng: &mut fastrand::Rng) -> bool {
        let due = self.timers.extract_if(.., |_, time| *time <= api.now);
        self.queue.extend(due.map(|(work, _)| work));
        let idle = self.queue.iter().filter(|work| self.running.iter().all(|it| it.work != **work));
        let work = rng.choice(idle.collect::<Vec<_>>()).cloned();
        match work.filter(|_| rng.usize(..=self.running.len()) == 0) {
            Some(work) => {
                self.queue.remove(&work);
                let plan = localpool_plan::plan(&self.world, &work, api.now);
                let wakes = self.world.begin(&plan);
                self.wake(wakes);
                self.running.push(Run { work, plan, next: 0, failed: false });
                if self.running.last().is_some_and(|run| run.plan.is_quiet()) {
                    self.advance(self.running.len() - 1, api, oracle);
                }
            }
            None if self.running.is_empty() => return false,
            None => self.advance(rng.usize(..self.running.len()), api, oracle),
        }
        true
    }

    /// The answer to a request is lost, so its plan goes no further.
    pub fn lose_an_answer(&mut self) {
        if let Some(run) = self.running.first_mut() {
            (run.failed, run.next) = (true, run.next.max(run.plan.effects.len()));
        }
    }

    fn advance(&mut self, index: usize, api: &mut Api, oracle: &Oracle) {
        let run = &mut self.running[index];
        let Some(effect) = run.plan.effects.iter().chain(&run.plan.reports).nth(run.next) else {
            let Run { work, plan, failed, .. } = self.running.remove(index);
            let wakes = self.world.end(&plan);
            self.wake(wakes);
            let again =
                if failed { Some(after(api.now, Duration::from_secs(1))) } else { plan.wake_at };
            self.timers.remove(&work);
            return self.timers.extend(again.map(|time| (work, time)));
        };
        run.next += 1;
        if api.verbose {
            println!("{:?}: {effect:?}", run.work);
        }
        let wakes = match execute(effect, api, oracle) {
            Ok(()) => {
                if let Effect::Announce(notice) = effect {
                    self.world.announced(notice);
                }
                Some(self.world.admitted(effect))
            }
            Err(refusal) => {
                run.next = run.next.max(run.plan.effects.len());
                // Like a quota's, the message differs each time.
                let message = format!("refusal number {}", api.refusals);
                let denied = || self.world.denied(effect, &message, api.now);
                (refusal == Refusal::Forbidden).then(denied).flatten()
            }
        };
        run.failed |= wakes.is_none();
        self.wake(wakes.unwrap_or_default());
    }
}

fn execute(effect: &Effect, api: &mut Api, oracle: &Oracle) -> Outcome {
    match effect {
        Effect::Confirm(check) => holds(check, api).then_some(()).ok_or(Refusal::Conflict),
        Effect::Announce(notice) => {
            api.events.push(notice.clone());
            Ok(())
        }
        Effect::Create(kind, object) => api.create(*kind, object.clone()),
        Effect::Recreate(kind, object) => {
            api.admit(object["metadata"]["name"].as_str().unwrap())?;
            api.create(*kind, object.clone()).or(Ok(()))
        }
        Effect::DryRun(target) => {
            holds(&Check::NotTerminating(target.clone()), api)
                .then_some(())
                .ok_or(Refusal::NotFound)?;
            api.admit(&target.key.name)?;
            api.recreatable.extend(target.uid.clone());
            Ok(())
        }
        Effect::Raise(target, size) => {
            api.admit(&target.key.name)?;
            api.merge(target, &json!({"spec": {"resources": {"requests": {"storage": size}}}}))
        }
        Effect::Merge(target, _, patch) => api.merge(target, patch),
        Effect::SetSpec(target, spec) => api.update(target, |it| it["spec"] = spec.clone()),
        Effect::SetStatus(target, status) => api.update(target, |it| it["status"] = status.clone()),
        Effect::Save { source, volume } => {
            let live = api.get(source)?;
            if !live["metadata"]["deletionTimestamp"].is_null() {
                return Err(Refusal::NotFound);
            }
            api.merge(volume, &saved::patch(source.kind, live))
        }
        Effect::Delete(target) | Effect::Evict(target) => {
            api.get(target)?;
            oracle.controller_deletes(target, api);
            api.delete(target)
        }
    }
}

fn holds(check: &Check, api: &Api) -> bool {
    let has_pod = |claim: &Key, scheduled| {
        api.truth.pods_naming(claim).any(|pod| pod.node.is_some() == scheduled)
    };
    match check {
        Check::Present(target) => api.get(target).is_ok(),
        Check::Absent(target) => api.get(target).is_err(),
        Check::NotTerminating(target) => {
            api.get(target).is_ok_and(|live| live["metadata"]["deletionTimestamp"].is_null())
        }
        Check::PodWaiting(target) => {
            api.get(target).is_ok() && api.truth.pod(&target.key).unwrap().is_waiting()
        }
        Check::NoUnscheduledPod(claim) => !has_pod(claim, false),
        Check::NoScheduledPod(claim) => !has_pod(claim, true),
    }
}
