//! One test's share of the cluster: a namespace, a pool and a path, all named after the test.

use std::cell::RefCell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::{Value, json};

use crate::harness::cluster::api::*;
use crate::harness::cluster::node::{Disk, NODES, remove_trees, set_node_spec};
use crate::harness::cluster::objects::*;
use crate::harness::cluster::operator::await_operator;
use crate::harness::cluster::shell::run_shell;
use crate::harness::wait::{eventually, until};

static CLUSTER: RwLock<()> = RwLock::new(());

#[expect(dead_code, reason = "held until the case is dropped")]
enum Turn {
    Shared(RwLockReadGuard<'static, ()>),
    Alone(RwLockWriteGuard<'static, ()>),
}

pub struct Case {
    pub name: String,
    /// A directory on the root filesystem of every node. No earlier run has used it.
    pub path: String,
    made: RefCell<Vec<(Kind, String)>>,
    disks: RefCell<Vec<Disk>>,
    turn: Turn,
}

impl Case {
    pub fn new(name: &str) -> Self {
        Self::begin(name, Turn::Shared(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// For a test that changes nodes or the operator.
    pub fn alone(name: &str) -> Self {
        Self::begin(name, Turn::Alone(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn begin(name: &str, turn: Turn) -> Self {
        until("an earlier run's namespace to go", || NAMESPACE.all().get(name), Value::is_null);
        let path = format!("/opt/{name}-{:04x}", fastrand::u16(..));
        let (made, disks) = Default::default();
        let case = Self { name: name.into(), path, made, disks, turn };
        case.apply(object(NAMESPACE, name));
        case.apply(object(ACCOUNT, "default"));
        case
    }

    pub fn all(&self, kind: Kind) -> Collection {
        kind.within(&self.name)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.all(kind).get(name)
    }

    pub fn apply(&self, object: Value) -> Value {
        let kind = Kind::of(&object);
        if !kind.namespaced {
            self.own(kind, name_of(&object));
        }
        self.all(kind).apply(&object)
    }

    /// Has a cluster-scoped object deleted when the test ends.
    pub fn own(&self, kind: Kind, name: &str) {
        self.made.borrow_mut().push((kind, name.into()));
    }

    pub fn disk(&self, node: &str, name: &str, filesystem: &str, size: &str) -> Disk {
        let path = format!("{}-{name}", self.path.replace("/opt/", "/mnt/"));
        let disk = Disk::new(node, &path, filesystem, size);
        self.disks.borrow_mut().push(disk.clone());
        disk
    }

    /// A claim on this case's pool.
    pub fn claim(&self, name: &str, size: &str) -> Value {
        claim(name, &self.name, size)
    }

    /// Another namespace, which is deleted when the test ends. Returns its name.
    pub fn second_namespace(&self) -> String {
        let name = format!("{}-2", self.name);
        until("an earlier run's namespace to go", || NAMESPACE.all().get(&name), Value::is_null);
        self.apply(object(NAMESPACE, &name));
        name
    }

    fn tell_why_it_failed(&self) {
        let ours = "pools,nodepathconfigs,poolvolumes";
        for arguments in ["events", "get pods,pvc -owide --show-labels", &format!("get {ours}")] {
            let output = run_shell(&self.name, &format!("kubectl {arguments}"));
            eprintln!("{}", output.unwrap_or_else(|error| error));
        }
    }

    fn clean_up(&self) {
        self.disks.borrow().iter().for_each(Disk::thaw);
        if matches!(self.turn, Turn::Alone(_)) {
            for node in NODES {
                SANDBOX.start_node(node).unwrap();
                set_node_spec(node, json!({"unschedulable": false, "taints": []}));
            }
            await_operator();
        }
        for kind in [STATEFUL_SET, DEPLOYMENT, JOB, BUDGET, POD, CLAIM] {
            self.all(kind).delete_all();
        }
        eventually("the pods and claims to go", || {
            self.all(POD).delete_all();
            self.all(POD).list().is_empty() && self.all(CLAIM).list().is_empty()
        });
        until("the PVs to go", || self.delete_released_pvs(), Vec::is_empty);
        for (kind, name) in self.made.borrow().iter().rev() {
            drop(kind.all().try_delete(name));
        }
        self.disks.borrow().iter().for_each(Disk::remove);
        for node in NODES {
            let paths = || POOL_NODE.all().get(node)["status"]["paths"].to_string();
            remove_trees(node, &format!("{0} {0}-*", self.path));
            let stem = self.path.trim_start_matches("/opt");
            until("the agent to drop the path", paths, |paths| !paths.contains(stem));
        }
    }

    /// Returns the names of those that were still there.
    pub fn delete_released_pvs(&self) -> Vec<String> {
        let mut pvs = PV.all().list();
        pvs.retain(|pv| pv["spec"]["claimRef"]["namespace"] == self.name);
        for pv in &pvs {
            drop(PV.all().try_delete(name_of(pv)));
        }
        pvs.iter().map(|pv| name_of(pv).to_owned()).collect()
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return self.clean_up();
        }
        self.tell_why_it_failed();
        // A second panic that left this function would abort the other tests.
        drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.clean_up())));
    }
}
