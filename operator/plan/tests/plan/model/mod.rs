//! The real planners in a model of Kubernetes and of disks.
//!
//! | Part | Modules |
//! |---|---|
//! | localpool | `controller`, `node`, `plugin`, `commands`, `executor` |
//! | Kubernetes | `api`, `kubernetes`, `binder`, `scheduler`, `kubelet`, `workloads`, `budget` |
//! | What happens to them | `people`, `hardware`, `script`, and the faults in [`Cluster::step`] |
//! | All of that for moves | `moves` |
//! | And for snapshots and clones | `snapshots` |
//! | And for automatic growth and release | `unattended` |
//! | The judges | `oracle`, `at_rest`, `one_truth`, `obstacles`, `milestone` |

mod api;
mod at_rest;
mod binder;
mod budget;
mod commands;
mod controller;
mod executor;
mod hardware;
mod kubelet;
mod kubernetes;
mod milestone;
mod moves;
pub mod node;
mod obstacles;
mod one_truth;
mod oracle;
mod people;
mod plugin;
mod scheduler;
mod script;
mod snapshots;
mod unattended;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use localpool_api::{Bytes, NodeName, Reason};
use localpool_plan::model::{Kind, Timestamp, after};
use serde_json::Value;

use self::{
    controller::Controller,
    executor::{Executor, REQUEST_TIMEOUT},
    node::Node,
    plugin::Plugin,
    workloads::StatefulSet,
};
use crate::objects;

pub use self::{
    api::{Api, Backup},
    executor::Sender,
    hardware::HARDWARE_FAULTS,
    milestone::Milestone,
    moves::people::{AROUND_ETCD_RESTORE, AROUND_MOVES, EVACUATION, MISTAKES_WITH_MOVES, MOVES},
    people::{Action, DEPLOYMENTS, MISTAKES, ORDINARY_USE},
    plugin::{Command, Exit, Verb},
    snapshots::people::{AROUND_SNAPSHOTS, COPYING},
    unattended::UNATTENDED,
};

const NODES: [&str; 2] = ["node1", "node2"];

pub struct Cluster {
    pub api: Api,
    controllers: Vec<Controller>,
    pub nodes: Vec<Node>,
    plugin: Option<Plugin>,
    /// The plugin's commands that have begun their work and not finished it.
    unfinished: BTreeSet<Command>,
    executor: Executor,
    /// The pods that their owners keep alive, each with its claims.
    workloads: BTreeMap<String, Vec<String>>,
    stateful_sets: BTreeMap<String, StatefulSet>,
    powered_off: BTreeSet<NodeName>,
    /// The nodes whose Ready condition has yet to follow their power.
    stale_conditions: BTreeSet<NodeName>,
    /// What has been wrong with each node's disk at some time.
    past_disk_faults: BTreeSet<(NodeName, Reason)>,
    /// What things other than volumes take on each node's disk.
    used_by_others: BTreeMap<NodeName, Bytes>,
    /// Whether the agents cannot reach each other.
    pub is_partitioned: bool,
    /// A node that the scheduler refuses by a rule which localpool does not know, like topology spread.
    pub shunned: Option<NodeName>,
    pub rng: fastrand::Rng,
}

impl Cluster {
    pub fn new(seed: u64, pool: Value) -> Self {
        let mut api = Api::default();
        api.verbose = std::env::var_os("LOCALPOOL_TRACE").is_some();
        api.now = Timestamp::from_second(1_800_000_000).unwrap();
        api.truth.set_snapshot_api(true);
        api.create(Kind::Pool, objects::pool(pool)).unwrap();
        api.create(Kind::Config, objects::config()).unwrap();
        let mut cluster = Self {
            controllers: vec![Controller::start(&api)],
            api,
            nodes: NODES.map(Node::new).into(),
            plugin: None,
            unfinished: BTreeSet::new(),
            executor: Executor::default(),
            workloads: BTreeMap::new(),
            stateful_sets: BTreeMap::new(),
            powered_off: BTreeSet::new(),
            stale_conditions: BTreeSet::new(),
            past_disk_faults: BTreeSet::new(),
            used_by_others: BTreeMap::new(),
            is_partitioned: false,
            shunned: None,
            rng: fastrand::Rng::with_seed(seed),
        };
        cluster.settle();
        cluster
    }

    /// One actor makes one move, or something fails.
    pub fn step(&mut self) {
        self.step_anybody();
        self.assert_snapshots_are_safe();
        self.assert_moved_data_is_safe();
    }

    fn step_anybody(&mut self) {
        if self.plugin.is_some() && self.rng.bool() {
            return self.step_or_disturb_plugin();
        }
        match self.rng.u8(..100) {
            0..2 if self.close_budget_of_leaving_pod().is_some() => {}
            2 if self.rng.u8(..3) == 0 && self.restore_any_volume().is_some() => {}
            3..6 => self.pods_write(),
            16..22 if self.kill_agent_in_a_pause().is_some() => {}
            6..8 if self.disturb_any_pod().is_some() => {}
            8..10 if self.schedule_by_old_pvs().is_some() => {}
            10..16 if let Some((node, name)) = self.rng.choice(self.running_rounds()) => {
                self.advance_round(node, &name);
            }
            0..57 => self.step_controller(),
            57..77 => self.step_agent(),
            77..97 => {
                let work = self.kubernetes_work();
                if let Some((kind, key)) = self.rng.choice(work) {
                    self.kubernetes_syncs(kind, &key);
                }
            }
            _ => {
                let passed = Duration::from_secs(self.rng.u64(..12));
                self.advance_time(after(self.api.now, passed));
            }
        }
    }

    fn step_controller(&mut self) {
        let Self { api, controllers, executor, rng, .. } = self;
        let (index, leaders) = (rng.usize(..controllers.len()), controllers.len());
        let controller = &mut controllers[index];
        match rng.u8(..100) {
            0..60 => drop(controller.step(api, executor, rng)),
            60..95 => {
                let limit = rng.choice([1, 2, usize::MAX]).unwrap();
                controller.receive_changes(api, rng.choice(controller::KINDS).unwrap(), limit);
            }
            95..97 => self.delay_next_write(Sender::Controller),
            97 => controller.lose_an_answer(),
            98 => *controller = Controller::start(api),
            _ if leaders == 1 => controllers.push(Controller::start(api)),
            _ => drop(controllers.remove(index)),
        }
    }

    fn step_agent(&mut self) {
        let Self { api, nodes, executor, powered_off, rng, .. } = self;
        let Some(node) = rng.choice(nodes).filter(|node| !powered_off.contains(&node.name)) else {
            return;
        };
        match rng.u8(..10) {
            0..4 => {
                let limit = rng.choice([1, 2, usize::MAX]).unwrap();
                node.receive_changes(
                    api,
                    rng.choice([Kind::PoolNode, Kind::PoolVolume]).unwrap(),
                    limit,
                );
            }
            4..9 => {
                if let Some(name) = rng.choice(node.volume_names()) {
                    node.reconcile(&name, rng.usize(..16), api, &executor.oracle);
                }
            }
            _ => node.report(api),
        }
    }

    fn step_or_disturb_plugin(&mut self) {
        let terminating =
            self.api.truth.pvs().find(|pv| pv.meta.terminating).map(|pv| pv.name.clone());
        match self.rng.u8(..100) {
            0 => self.kill_plugin(),
            1 => self.delay_next_write(Sender::Plugin),
            // A repair must never undo a change to Retain, even one at the last moment.
            2 => _ = self.retain_any_pv(),
            3..13 if let Some(volume) = terminating => _ = self.retain(&volume),
            _ => drop(self.step_plugin()),
        }
    }

    fn delay_next_write(&mut self, sender: Sender) {
        let delay = Duration::from_secs(self.rng.u64(1..REQUEST_TIMEOUT.as_secs()));
        self.executor.next_delay = Some((sender, delay));
    }

    /// Sets the clock. The late writes that are due by then arrive.
    fn advance_time(&mut self, time: Timestamp) {
        self.api.now = time.max(self.api.now);
        self.executor.deliver_until(time, &mut self.api);
    }

    /// Everybody but the plugin sees everything and makes one move, until `stop` holds. Returns
    /// whether anything was written.
    pub fn round(&mut self, stop: &dyn Fn(&Api) -> bool) -> bool {
        let before = self.api.writes;
        let Self { api, controllers, nodes, executor, powered_off, rng, .. } = self;
        for controller in controllers {
            controller.catch_up(api);
            let mut moves = 0;
            while !stop(api) && controller.step(api, executor, rng) {
                controller.catch_up(api);
                moves += 1;
                assert!(moves < 5000, "the controller is in a hot loop");
            }
        }
        for node in nodes.iter_mut().filter(|node| !powered_off.contains(&node.name)) {
            node.catch_up(api);
            for name in node.volume_names() {
                if !stop(api) {
                    node.reconcile(&name, usize::MAX, api, &executor.oracle);
                }
            }
            if !stop(api) {
                node.report(api);
            }
        }
        self.assert_snapshots_are_safe();
        let has_move = self.api.truth.pool_moves().next().is_some();
        if (has_move || !self.running_rounds().is_empty()) && !stop(&self.api) {
            self.finish_running_rounds();
            self.assert_snapshots_are_safe();
            self.pods_write();
        }
        self.assert_moved_data_is_safe();
        for (kind, key) in self.kubernetes_work() {
            if !stop(&self.api) {
                self.kubernetes_syncs(kind, &key);
            }
        }
        self.api.writes > before
    }

    /// Crashes and delays stop, and so does a running command. What is broken stays broken.
    pub fn stop_faults(&mut self) {
        self.controllers.truncate(1);
        self.executor.next_delay = None;
        self.kill_plugin();
    }

    /// Faults and refusals stop, disks and nodes come back, and time passes until nothing is left to do.
    pub fn settle(&mut self) {
        self.stop_faults();
        self.api.forbidden.clear();
        self.api.storage_quota = None;
        self.mend_hardware();
        self.stop_pods_in_the_way_of_rescues();
        self.reaches(|_| false);
        while self.follow_advice().is_some() {
            self.reaches(|_| false);
        }
    }

    /// Runs without faults up to the write that makes `goal` true, or else until nothing is left to do.
    pub fn reaches(&mut self, goal: impl Fn(&Api) -> bool) -> bool {
        // What takes room for long. Once that changes, a copy that has failed needs another try.
        let holders = |it: &Self| (it.committed_copies(), it.api.truth.pool_moves().count());
        let mut last_change = (holders(self), self.api.now);
        for _ in 0..400 {
            self.finish_rounds(&goal);
            if last_change.0 != holders(self) {
                last_change = (holders(self), self.api.now);
            }
            let only_retries = self.only_retries_are_left(last_change.1);
            match self.next_timer() {
                _ if goal(&self.api) => return true,
                Some(time) if !only_retries => self.advance_time(time),
                _ => return false,
            }
        }
        panic!("the cluster never comes to rest");
    }

    /// The same, and no longer than about `time`.
    pub fn run_until(&mut self, time: Duration, goal: impl Fn(&Api) -> bool) -> bool {
        let end = after(self.api.now, time);
        loop {
            self.finish_rounds(&goal);
            match self.next_timer().filter(|next| *next <= end) {
                Some(next) if !goal(&self.api) => self.advance_time(next),
                _ => return goal(&self.api),
            }
        }
    }

    /// Runs without faults for about this long, and on to a moment when nothing is about to happen.
    /// Returns whether nothing is left to do: a refused request is retried for ever.
    pub fn rests_within(&mut self, time: Duration) -> bool {
        let end = after(self.api.now, time);
        let mut last_write = (self.api.writes, self.api.now);
        for _ in 0..400 {
            self.finish_rounds(&|_| false);
            if self.api.writes != last_write.0 {
                last_write = (self.api.writes, self.api.now);
            } else if self.api.now > end.max(after(last_write.1, REQUEST_TIMEOUT)) {
                // Several claims look again in turns, and none of them finds anything to do.
                return false;
            }
            let soon = end.max(after(self.api.now, Duration::from_secs(3)));
            match self.next_timer() {
                Some(time) if time <= soon => self.advance_time(time),
                later => return later.is_none(),
            }
        }
        panic!("the cluster never pauses");
    }

    /// Makes rounds until nothing more happens without time passing.
    fn finish_rounds(&mut self, stop: &dyn Fn(&Api) -> bool) {
        let is_quiet = |_| !self.round(stop) && !self.controllers[0].queue_statuses();
        assert!((0..200).any(is_quiet), "writes go on while no time passes");
    }

    fn next_timer(&self) -> Option<Timestamp> {
        let others = [self.executor.next_arrival(), self.next_round_with_news()];
        let timers = self.controllers[0].timers().map(|(_, time)| time);
        timers.chain(others.into_iter().flatten()).min()
    }
}
