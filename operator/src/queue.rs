//! A work queue: each key runs once at a time, with bounded concurrency and its own backoff.
//!
//! kube's `Controller` has such a queue inside, but only for objects of one kind, each kept whole in
//! a reflector. The work here spans several kinds, of which only slim views are kept.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::{JoinError, JoinSet},
    time::{Instant, sleep_until},
};

/// When a key that has run wants to run again. A wake-up always comes sooner.
pub enum Again {
    WhenWoken,
    After(Duration),
    /// After `first`, doubled for each failure in a row, up to `longest`.
    Backoff {
        first: Duration,
        longest: Duration,
    },
}

pub struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

struct State<K> {
    due: BTreeMap<K, Instant>,
    /// The keys of `due` that are not running, soonest first.
    order: BTreeSet<(Instant, K)>,
    running: BTreeSet<K>,
    /// Keys that are to run once, taking turns with those that are due.
    backlog: BTreeSet<K>,
    is_turn_of_backlog: bool,
    failures: HashMap<K, u32>,
}

impl<K: Clone + Ord + Hash + Send + 'static> Queue<K> {
    pub fn new() -> Self {
        let state = State {
            due: BTreeMap::new(),
            order: BTreeSet::new(),
            running: BTreeSet::new(),
            backlog: BTreeSet::new(),
            is_turn_of_backlog: false,
            failures: HashMap::new(),
        };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    pub fn wake(&self, key: K) {
        self.wake_in(Duration::ZERO, [key]);
    }

    /// Runs the keys within `delay`. An earlier time that is already set stands.
    pub fn wake_in(&self, delay: Duration, keys: impl IntoIterator<Item = K>) {
        const DAY: Duration = Duration::from_secs(86_400);
        let time = Instant::now() + delay.min(DAY);
        let mut state = self.state.lock();
        for key in keys {
            match state.due.get(&key).copied() {
                Some(earlier) if earlier <= time => continue,
                Some(later) => drop(state.order.remove(&(later, key.clone()))),
                None => {}
            }
            if !state.running.contains(&key) {
                state.order.insert((time, key.clone()));
            }
            state.due.insert(key, time);
            self.changed.notify_one();
        }
    }

    /// Moves the waiting keys to a backlog, except those that are urgent. A key that is woken later
    /// then waits behind one key of the backlog, and not behind all of them.
    pub fn put_behind(&self, is_urgent: impl Fn(&K) -> bool) {
        let mut state = self.state.lock();
        let (urgent, rest) =
            std::mem::take(&mut state.order).into_iter().partition(|(_, key)| is_urgent(key));
        state.order = urgent;
        for (_, key) in rest {
            state.due.remove(&key);
            state.backlog.insert(key);
        }
    }

    /// Runs due keys for ever. Dropping the future aborts those under way.
    pub async fn run<F>(&self, limit: usize, work: impl Fn(K) -> F) -> JoinError
    where
        F: Future<Output = Again> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        loop {
            let mut next = None;
            while tasks.len() < limit {
                match self.take_due() {
                    Ok(key) => {
                        // Tokio aligns a task to a cache line, and glibc cannot give the hole that
                        // one leaves to the next. Boxing the work keeps those holes small.
                        let task = Box::pin(work(key.clone()));
                        tasks.spawn(async move { (key, task.await) });
                    }
                    Err(time) => {
                        next = time;
                        break;
                    }
                }
            }
            tokio::select! {
                Some(done) = tasks.join_next() => match done {
                    Ok((key, again)) => self.finish(key, again),
                    Err(error) => return error,
                },
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                () = self.changed.notified() => {}
            }
        }
    }

    /// A key whose time has come, or else when the next one's does.
    fn take_due(&self) -> Result<K, Option<Instant>> {
        let mut state = self.state.lock();
        let time = state.order.first().map(|(time, _)| *time);
        let is_due = time.is_some_and(|time| time <= Instant::now());
        state.is_turn_of_backlog = !state.is_turn_of_backlog;
        let of_backlog = state.backlog.first().filter(|_| state.is_turn_of_backlog || !is_due);
        let due = state.order.first().filter(|_| is_due).map(|(_, key)| key);
        let key = of_backlog.or(due).cloned().ok_or(time)?;
        // This run serves both, and a key of the backlog is therefore never running.
        state.backlog.remove(&key);
        if let Some(time) = state.due.remove(&key) {
            state.order.remove(&(time, key.clone()));
        }
        state.running.insert(key.clone());
        Ok(key)
    }

    fn finish(&self, key: K, again: Again) {
        let mut state = self.state.lock();
        state.running.remove(&key);
        if let Some(&time) = state.due.get(&key) {
            state.order.insert((time, key.clone()));
        }
        let failures = state.failures.remove(&key).unwrap_or(0);
        let delay = match again {
            Again::WhenWoken => return,
            Again::After(delay) => delay,
            Again::Backoff { first, longest } => {
                state.failures.insert(key.clone(), failures + 1);
                (first * 2u32.pow(failures.min(16))).min(longest)
            }
        };
        drop(state);
        self.wake_in(delay, [key]);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// The milliseconds at which key 1 starts, when each run takes 10 ms and ends in `again`.
    async fn starts(wakes_at: &[u64], again: fn() -> Again) -> Vec<u128> {
        let (queue, log, begun) = (Queue::new(), Arc::new(Mutex::new(Vec::new())), Instant::now());
        let run = queue.run(4, |_: u8| {
            log.lock().push(begun.elapsed().as_millis());
            async move {
                tokio::time::sleep(Duration::from_millis(10)).await;
                again()
            }
        });
        let wakes = async {
            for time in wakes_at {
                sleep_until(begun + Duration::from_millis(*time)).await;
                queue.wake(1);
            }
            sleep_until(begun + Duration::from_secs(1)).await;
        };
        tokio::select! { error = run => panic!("{error}"), () = wakes => {} }
        log.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn wakes_during_a_run_cause_one_more_run_after_it() {
        assert_eq!(starts(&[0, 2, 4], || Again::WhenWoken).await, [0, 10]);
    }

    #[tokio::test(start_paused = true)]
    async fn backoff_doubles_up_to_its_limit() {
        let backoff = || Again::Backoff {
            first: Duration::from_millis(100),
            longest: Duration::from_millis(300),
        };
        assert_eq!(starts(&[0], backoff).await, [0, 110, 320, 630, 940]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_takes_turns_with_later_keys_and_each_key_runs_once() {
        let (queue, log) = (Queue::new(), Mutex::new(Vec::new()));
        queue.wake_in(Duration::ZERO, 1..=6);
        queue.put_behind(|key| *key == 6);
        queue.wake_in(Duration::ZERO, [5, 7]);
        let run = queue.run(1, |key: u8| {
            log.lock().push(key);
            async { Again::WhenWoken }
        });
        tokio::time::timeout(Duration::from_secs(1), run).await.unwrap_err();
        assert_eq!(*log.lock(), [1, 5, 2, 6, 3, 7, 4]);
    }
}
