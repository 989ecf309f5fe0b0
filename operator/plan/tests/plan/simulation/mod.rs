//! Seeded histories of the real planners against a model of Kubernetes and of disks.
//!
//! `LOCALPOOL_HISTORIES=1000000` runs more of them, and `LOCALPOOL_SEED=N` replays one, printing
//! every write.

mod api;
mod controller;
mod kubernetes;
mod node;
mod oracle;
mod people;

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::catch_unwind,
    sync::Mutex,
    thread,
    time::Duration,
};

use localpool_api::Reason;
use localpool_plan::{
    Kind, Timestamp, Work, after, explain,
    invariants::{self, Breach, Holds},
};
use serde_json::{Value, json};

use self::{api::Api, controller::Controller, node::Node, oracle::Oracle};
use crate::objects;

const HISTORIES: u64 = 3000;
const NODES: [&str; 2] = ["node1", "node2"];

pub struct Cluster {
    pub api: Api,
    controllers: Vec<Controller>,
    nodes: Vec<Node>,
    oracle: Oracle,
    /// The pods that their owners keep alive, each with its claims.
    workloads: BTreeMap<String, Vec<String>>,
    rng: fastrand::Rng,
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
    fn step(&mut self) {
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

    /// Everybody sees everything and makes one move. Returns whether anything was written.
    fn round(&mut self) -> bool {
        let before = self.api.writes;
        let Self { api, controllers, nodes, oracle, rng, .. } = self;
        for controller in controllers {
            controller.catch_up(api);
            let mut moves = 0;
            while controller.step(api, oracle, rng) {
                controller.catch_up(api);
                moves += 1;
                assert!(moves < 5000, "the controller is in a hot loop");
            }
        }
        for node in nodes {
            node.catch_up(api);
            node.volume_names().iter().for_each(|name| node.tend(name, usize::MAX, api, oracle));
            node.report(api);
        }
        for (kind, key) in self.kubernetes_work() {
            self.kubernetes_tends(kind, &key);
        }
        self.api.writes > before
    }

    /// Faults stop, disks and nodes come back, and time passes until nothing is left to do.
    pub fn settle(&mut self) {
        self.controllers.truncate(1);
        for node in &mut self.nodes {
            node.disk_is_away = false;
            self.api.create(Kind::Node, objects::node(node.name.as_str())).ok();
        }
        for _ in 0..200 {
            assert!((0..200).any(|_| !self.round()), "writes go on while no time passes");
            match self.controllers[0].next_timer() {
                Some(time) => self.api.now = time.max(self.api.now),
                None => return,
            }
        }
        panic!("the cluster never comes to rest");
    }

    fn assert_holds(&self, is_due: impl Fn(Breach) -> bool) {
        let mut violations = invariants::check(&self.api.truth, self.api.now);
        violations.retain(|violation| is_due(violation.kind));
        let each: Vec<_> = violations.iter().map(|it| format!("{:?}: {it}", it.kind)).collect();
        assert!(each.is_empty(), "{}", each.join("\n"));
    }

    fn assert_at_rest(&self, has_mistakes: bool) {
        use Breach::*;
        let (world, now) = (&self.controllers[0].world, self.api.now);
        // Users lower limits and ask for too much in every history.
        let by_users = |kind| matches!(kind, Unplaceable | SlotsExceeded | RoomExceeded);
        self.assert_holds(|it| {
            it.holds() < Holds::UnlessDisturbed || !(has_mistakes || by_users(it))
        });

        let volumes = [Kind::Pv, Kind::PoolVolume].map(|kind| world.keys(kind)).concat();
        let all_work = (world.keys(Kind::Claim).into_iter().map(Work::Claim))
            .chain(volumes.into_iter().map(|key| Work::Volume(key.name)))
            .chain(NODES.map(|name| Work::Node(name.into())))
            .chain([Work::Pool(objects::POOL.into()), Work::Config(objects::POOL.into())]);
        for work in all_work {
            let plan = localpool_plan::plan(world, &work, now);
            assert!(plan.is_quiet(), "planning {work:?} again yields {plan:#?}");
        }
        for node in &self.nodes {
            for (name, stored) in &node.disk {
                let is_known = world.volumes_on(&node.name).any(|it| it.meta.name() == name)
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

fn history(seed: u64, verbose: bool) -> BTreeSet<Reason> {
    let pool = if seed.is_multiple_of(3) {
        json!({"backend": "Image", "fsType": "ext4"})
    } else {
        json!({})
    };
    let (mut cluster, has_mistakes) = (Cluster::new(seed, pool), seed.is_multiple_of(2));
    cluster.api.verbose = verbose;
    for _ in 0..16 {
        if has_mistakes && cluster.rng.u8(..4) == 0 {
            cluster.mistake();
        } else {
            cluster.ordinary_use();
        }
        // Calm rounds take volumes far into their lives, so that faults meet them there too.
        for _ in 0..cluster.rng.u8(..3) {
            cluster.round();
            (0..cluster.rng.u8(..60)).for_each(|_| cluster.step());
            cluster.assert_holds(|kind| kind.holds() == Holds::Always);
        }
    }
    cluster.settle();
    cluster.assert_at_rest(has_mistakes);
    cluster.api.told
}

#[test]
fn no_history_loses_data_overfills_a_node_or_ends_stuck() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = number("LOCALPOOL_SEED") {
        return drop(history(seed, true));
    }
    let count = number("LOCALPOOL_HISTORIES").unwrap_or(HISTORIES);
    let threads = thread::available_parallelism().unwrap().get();
    let told = Mutex::new(BTreeSet::new());
    let fails = |seed: &u64| {
        catch_unwind(|| history(*seed, false)).map(|it| told.lock().unwrap().extend(it)).is_err()
    };
    let failures = |first: usize| {
        let seeds = (first as u64..count).step_by(threads);
        seeds.filter(fails).take(5).collect()
    };
    let failed: Vec<Vec<u64>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|it| scope.spawn(move || failures(it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.concat().is_empty(), "replay with LOCALPOOL_SEED= one of {:?}", failed.concat());
    let told = told.into_inner().unwrap();
    use Reason::*;
    for reason in
        [HandedBack, Replacing, NoRoom, NoSlot, Resized, PodEvicted, OrphanHoldsName, NotDeleted]
    {
        assert!(told.contains(&reason), "no history got as far as {reason}");
    }
}
