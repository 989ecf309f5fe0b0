//! The real planners in a model of Kubernetes and of disks.

mod api;
mod controller;
mod executor;
mod kubernetes;
pub mod node;
mod oracle;
mod people;
mod script;

use std::{collections::BTreeMap, time::Duration};

use localpool_api::Reason;
use localpool_plan::{
    model::{Kind, Timestamp, Work, after},
    reconcile::dispatch,
    rules::{
        claim::assess::explain,
        invariants::{
            breach::{Breach, Holds},
            check::check,
        },
    },
};
use serde_json::Value;

use self::{controller::Controller, node::Node, oracle::Oracle};
use crate::objects;

pub use self::api::Api;

const NODES: [&str; 2] = ["node1", "node2"];

pub struct Cluster {
    pub api: Api,
    controllers: Vec<Controller>,
    pub nodes: Vec<Node>,
    oracle: Oracle,
    /// The pods that their owners keep alive, each with its claims.
    workloads: BTreeMap<String, Vec<String>>,
    pub rng: fastrand::Rng,
}

impl Cluster {
    pub fn new(seed: u64, pool: Value) -> Self {
        let mut api = Api::default();
        api.now = Timestamp::from_second(1_800_000_000).unwrap();
        api.create(Kind::Pool, objects::pool(pool)).unwrap();
        api.create(Kind::Config, objects::config()).unwrap();
        let mut cluster = Self {
            controllers: vec![Controller::start(&api)],
            api,
            nodes: NODES.map(Node::new).into(),
            oracle: Oracle::default(),
            workloads: BTreeMap::new(),
            rng: fastrand::Rng::with_seed(seed),
        };
        cluster.settle();
        cluster
    }

    /// One actor makes one move, or something fails.
    pub fn step(&mut self) {
        let Self { api, controllers, nodes, oracle, rng, .. } = self;
        let (index, leaders) = (rng.usize(..controllers.len()), controllers.len());
        let (controller, node) = (&mut controllers[index], rng.choice(nodes).unwrap());
        let limit = rng.choice([1, 2, usize::MAX]).unwrap();
        match rng.u8(..100) {
            0..35 => drop(controller.step(api, oracle, rng)),
            35..55 => controller.hear(api, rng.choice(controller::KINDS).unwrap(), limit),
            55..63 => {
                node.hear(api, rng.choice([Kind::PoolNode, Kind::PoolVolume]).unwrap(), limit)
            }
            63..73 => {
                if let Some(name) = rng.choice(node.volume_names()) {
                    node.tend(&name, rng.usize(..16), api, oracle);
                }
            }
            73..75 => node.report(api),
            75..95 => {
                let work = self.kubernetes_work();
                if let Some((kind, key)) = self.rng.choice(work) {
                    self.kubernetes_tends(kind, &key);
                }
            }
            95..98 => api.now = after(api.now, Duration::from_secs(rng.u64(..12))),
            98 => controller.lose_an_answer(),
            _ if rng.bool() => *controller = Controller::start(api),
            _ if leaders == 1 => controllers.push(Controller::start(api)),
            _ => drop(controllers.remove(index)),
        }
    }

    /// Everybody sees everything and makes one move, until `stop` holds. Returns whether anything was
    /// written.
    pub fn round(&mut self, stop: &dyn Fn(&Api) -> bool) -> bool {
        let before = self.api.writes;
        let Self { api, controllers, nodes, oracle, rng, .. } = self;
        for controller in controllers {
            controller.catch_up(api);
            let mut moves = 0;
            while !stop(api) && controller.step(api, oracle, rng) {
                controller.catch_up(api);
                moves += 1;
                assert!(moves < 5000, "the controller is in a hot loop");
            }
        }
        for node in nodes {
            node.catch_up(api);
            for name in node.volume_names() {
                if !stop(api) {
                    node.tend(&name, usize::MAX, api, oracle);
                }
            }
            if !stop(api) {
                node.report(api);
            }
        }
        for (kind, key) in self.kubernetes_work() {
            if !stop(&self.api) {
                self.kubernetes_tends(kind, &key);
            }
        }
        self.api.writes > before
    }

    /// Faults and refusals stop, disks and nodes come back, and time passes until nothing is left to do.
    pub fn settle(&mut self) {
        self.controllers.truncate(1);
        self.api.forbidden.clear();
        for node in &mut self.nodes {
            node.disk_is_away = false;
            self.api.create(Kind::Node, objects::node(node.name.as_str())).ok();
        }
        self.reaches(|_| false);
    }

    /// Runs without faults up to the write that makes `goal` true, or else until nothing is left to do.
    pub fn reaches(&mut self, goal: impl Fn(&Api) -> bool) -> bool {
        for _ in 0..200 {
            assert!((0..200).any(|_| !self.round(&goal)), "writes go on while no time passes");
            match self.controllers[0].next_timer() {
                _ if goal(&self.api) => return true,
                Some(time) => self.api.now = time.max(self.api.now),
                None => return false,
            }
        }
        panic!("the cluster never comes to rest");
    }

    pub fn assert_holds(&self, is_due: impl Fn(Breach) -> bool) {
        let mut violations = check(&self.api.truth, self.api.now);
        violations.retain(|violation| is_due(violation.kind));
        let each: Vec<_> = violations.iter().map(|it| format!("{:?}: {it}", it.kind)).collect();
        assert!(each.is_empty(), "{}", each.join("\n"));
    }

    pub fn assert_at_rest(&self, has_mistakes: bool) {
        use Breach::*;
        let (world, now) = (&self.controllers[0].world, self.api.now);
        // Users lower limits and ask for too much in every history.
        let by_users = |kind| matches!(kind, Unplaceable | SlotsExceeded | RoomExceeded);
        self.assert_holds(|it| {
            it.holds() < Holds::UnlessDisturbed || !(has_mistakes || by_users(it))
        });

        let volumes = [Kind::Pv, Kind::PoolVolume].map(|kind| world.keys(kind)).concat();
        let all_work = (world.keys(Kind::Claim).into_iter().map(Work::Claim))
            .chain(volumes.into_iter().map(|key| Work::Volume(key.name.into())))
            .chain(NODES.map(|name| Work::Node(name.into())))
            .chain([Work::Pool(objects::POOL.into()), Work::Config(objects::POOL.into())]);
        for work in all_work {
            let plan = dispatch::plan(world, &work, now);
            assert!(plan.is_quiet(), "planning {work:?} again yields {plan:#?}");
        }
        for node in &self.nodes {
            for (name, stored) in &node.disk {
                let is_known = world.copies_on(&node.name).any(|it| it.meta.name() == name)
                    || world.strays().any(|(_, stray)| stray.name == *name);
                assert!(is_known, "{name} is leaked on {}: {:?}", node.name, stored.found);
            }
        }
        for pod in world.pods().filter(|pod| !pod.started) {
            let is_explained = |key| match world.claim(&key).and_then(|it| explain(world, it, now))
            {
                Some(verdict) => {
                    verdict.cause.reason.is_fault()
                        || verdict.cause.reason == Reason::WaitingForScheduler
                            && world.nodes().all(|node| node.cordoned)
                }
                None => true,
            };
            assert!(pod.claim_keys().any(is_explained), "pod {} is stuck in silence", pod.meta.key);
        }
    }
}
