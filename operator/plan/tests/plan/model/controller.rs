//! The real planners behind a cache that lags, with plans that interleave effect by effect.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use localpool_plan::{
    effect::{Effect, Plan},
    model::{Install, Kind, Timestamp, Wakes, Work, World, after},
    reconcile::dispatch,
};

use super::{
    api::{Api, Refusal, Watch},
    executor::{Executor, Sender},
};

pub const KINDS: [Kind; 17] = {
    use Kind::*;
    [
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
        StatefulSet,
        Budget,
        Move,
        PoolMove,
        Snapshot,
        Content,
        SnapshotClass,
    ]
};

pub struct Controller {
    pub world: World,
    watch: Watch,
    /// How many writes the API server had made when the cache was last complete.
    caught_up_at: u64,
    queue: BTreeSet<Work>,
    /// The statuses of pools and configs that are due. Like the real controller, this one lets them
    /// wait, so that a burst of changes costs one write.
    statuses: BTreeSet<Work>,
    timers: BTreeMap<Work, Timestamp>,
    /// How often in a row each piece of work has failed. The pause doubles each time.
    failures: BTreeMap<Work, u32>,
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
        let world = World::new(Install {
            namespace: "system".into(),
            image: "localpool".into(),
            scheduler_ignores_capacity: api.scheduler_ignores_capacity,
        });
        let (watch, queue, statuses, timers, failures, running) = Default::default();
        let mut controller =
            Self { world, watch, caught_up_at: 0, queue, statuses, timers, failures, running };
        let wakes = controller.world.set_snapshot_api(true);
        controller.wake(wakes);
        controller.catch_up(api);
        controller
    }

    pub fn catch_up(&mut self, api: &Api) {
        if self.caught_up_at != api.writes {
            KINDS.into_iter().for_each(|kind| self.receive_changes(api, kind, usize::MAX));
            self.caught_up_at = api.writes;
        }
    }

    /// Takes up to `limit` more changes of one kind into the cache.
    pub fn receive_changes(&mut self, api: &Api, kind: Kind, limit: usize) {
        for (key, object) in self.watch.advance(api, kind, limit) {
            let wakes = match object {
                Some(object) => self.world.put((*object).clone()),
                None => self.world.remove(kind, key),
            };
            self.wake(wakes);
        }
    }

    fn wake(&mut self, wakes: Wakes) {
        self.queue.extend(wakes.now);
        for work in wakes.soon {
            let is_status = matches!(work, Work::Pool(_) | Work::Config(_));
            if is_status {
                self.statuses.insert(work)
            } else {
                self.queue.insert(work)
            };
        }
    }

    /// Returns whether any were due.
    pub fn queue_statuses(&mut self) -> bool {
        let were_due = !self.statuses.is_empty();
        self.queue.append(&mut self.statuses);
        were_due
    }

    pub fn timers(&self) -> impl Iterator<Item = (&Work, Timestamp)> {
        self.timers.iter().map(|(work, time)| (work, *time))
    }

    /// Plans one piece of work, or carries out one effect. Returns whether there was anything to do.
    pub fn step(
        &mut self,
        api: &mut Api,
        executor: &mut Executor,
        rng: &mut fastrand::Rng,
    ) -> bool {
        let due = self.timers.extract_if(.., |_, time| *time <= api.now);
        self.queue.extend(due.map(|(work, _)| work));
        let idle = self.queue.iter().filter(|work| self.running.iter().all(|it| it.work != **work));
        let work = rng.choice(idle.collect::<Vec<_>>()).cloned();
        match work.filter(|_| rng.usize(..=self.running.len()) == 0) {
            Some(work) => {
                self.queue.remove(&work);
                let plan = dispatch::plan(&self.world, &work, api.now);
                let wakes = self.world.begin(&plan.memos);
                self.wake(wakes);
                self.running.push(Run { work, plan, next: 0, failed: false });
                if self.running.last().is_some_and(|run| run.plan.is_quiet()) {
                    self.advance(self.running.len() - 1, api, executor);
                }
            }
            None if self.running.is_empty() => return false,
            None => self.advance(rng.usize(..self.running.len()), api, executor),
        }
        true
    }

    /// The answer to a request is lost, so its plan goes no further.
    pub fn lose_an_answer(&mut self) {
        if let Some(run) = self.running.first_mut() {
            (run.failed, run.next) = (true, run.next.max(run.plan.effects.len()));
        }
    }

    fn advance(&mut self, index: usize, api: &mut Api, executor: &mut Executor) {
        let run = &mut self.running[index];
        let Some(effect) = run.plan.effects.iter().chain(&run.plan.reports).nth(run.next) else {
            let Run { work, plan, failed, .. } = self.running.remove(index);
            let wakes = self.world.end(&plan.memos);
            self.wake(wakes);
            let failures = self.failures.remove(&work).unwrap_or(0);
            let again = if failed {
                self.failures.insert(work.clone(), failures + 1);
                Some(after(api.now, Duration::from_secs(1 << failures.min(5))))
            } else {
                plan.wake_at
            };
            self.timers.remove(&work);
            return self.timers.extend(again.map(|time| (work, time)));
        };
        run.next += 1;
        if api.verbose {
            println!("{:?}: {effect:?}", run.work);
        }
        let wakes = match executor.execute(effect, Sender::Controller, api) {
            Ok(_) => {
                if let Effect::Event(event) = effect {
                    self.world.note_event(event);
                }
                Some(
                    effect
                        .admission_request()
                        .map(|it| self.world.note_admitted(it))
                        .unwrap_or_default(),
                )
            }
            Err(refusal) => {
                run.next = run.next.max(run.plan.effects.len());
                let message = match refusal {
                    // Like a quota's, the message differs each time.
                    Refusal::Forbidden => Some(format!("refusal number {}", api.refusals)),
                    Refusal::OverQuota(message) => Some(message),
                    _ => None,
                };
                let denial = effect.admission_request().zip(message);
                denial.map(|(request, message)| self.world.note_denied(request, &message, api.now))
            }
        };
        run.failed |= wakes.is_none();
        self.wake(wakes.unwrap_or_default());
    }
}
