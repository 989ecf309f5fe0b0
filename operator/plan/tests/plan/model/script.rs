//! What a test that tells one story does to the cluster, and reads from it.

use std::time::Duration;

use localpool_api::{ClaimState, Reason, names};
use localpool_plan::{
    model::{Claim, Key, Kind, Pod, Target, VolumeCopy, World, after},
    rules::claim::assess::explain,
};
use serde_json::{Value, json};

use super::{Api, Cluster, Sender, controller::Controller};
use crate::objects::{self, NAMESPACE};

impl Api {
    pub fn target(kind: Kind, name: &str) -> Target {
        let is_namespaced = matches!(
            kind,
            Kind::Claim
                | Kind::Pod
                | Kind::StatefulSet
                | Kind::Budget
                | Kind::Move
                | Kind::Snapshot
        );
        let namespace = if is_namespaced { NAMESPACE } else { "" };
        Target::named(kind, Key::new(namespace, name))
    }

    pub fn edit(&mut self, kind: Kind, name: &str, patch: Value) {
        self.merge(&Self::target(kind, name), &patch).unwrap();
    }

    pub fn annotate(&mut self, claim: &str, key: &str, value: &str) {
        self.edit(Kind::Claim, claim, json!({"metadata": {"annotations": {key: value}}}));
    }

    pub fn cordon(&mut self, node: &str) {
        self.edit(Kind::Node, node, json!({"spec": {"unschedulable": true}}));
    }

    /// Creates a claim for which a node has been chosen.
    pub fn place(&mut self, claim: &str, gib: u64, node: &str) {
        self.create(Kind::Claim, objects::claim(claim, gib)).unwrap();
        self.annotate(claim, names::SELECTED_NODE, node);
    }

    pub fn claim(&self, name: &str) -> Option<&Claim> {
        self.truth.claim(&Key::new(NAMESPACE, name))
    }

    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.truth.pod(&Key::new(NAMESPACE, name))
    }

    pub fn volume_of(&self, claim: &str) -> Option<&VolumeCopy> {
        self.truth.active_copy(&self.claim(claim)?.volume_name())
    }

    /// The node on which the pod has started.
    pub fn runs_on(&self, pod: &str) -> Option<&str> {
        Some(self.pod(pod).filter(|pod| pod.started)?.node.as_ref()?.as_str())
    }

    pub fn state(&self, claim: &str) -> (ClaimState, Reason) {
        let verdict = explain(&self.truth, self.claim(claim).unwrap(), self.now).unwrap();
        (verdict.state, verdict.cause.reason)
    }

    /// How many events about the object have these words.
    pub fn told(&self, object: &str, words: &str) -> usize {
        let about = self.events.iter().filter(|event| event.about.key.name == object);
        about.filter(|event| event.cause.message.contains(words)).count()
    }
}

impl Cluster {
    /// Has a pod write to the claim and leave.
    pub fn fill(&mut self, claim: &str) {
        self.api.create(Kind::Pod, objects::pod("writer", &[claim.into()])).unwrap();
        assert!(self.reaches(|api| api.runs_on("writer").is_some()));
        self.api.delete(&Api::target(Kind::Pod, "writer")).unwrap();
        self.settle();
    }

    /// Lets so many seconds pass, one at a time.
    pub fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.finish_rounds(&|_| false);
            self.advance_time(after(self.api.now, Duration::from_secs(1)));
        }
        self.finish_rounds(&|_| false);
    }

    pub fn restart_operator(&mut self) {
        self.controllers = vec![Controller::start(&self.api)];
        self.nodes.iter_mut().for_each(|node| node.restart_agent(&self.api));
    }

    /// Stops the controller, and runs the agents and Kubernetes until they have nothing left to do.
    pub fn run_without_controller(&mut self) {
        self.controllers.clear();
        assert!((0..200).any(|_| !self.round(&|_| false)), "writes go on while no time passes");
    }

    pub fn controllers_world(&mut self) -> &mut World {
        &mut self.controllers[0].world
    }

    /// Holds up the controller's next write for so many seconds.
    pub fn hold_up_next_write(&mut self, seconds: u64) {
        self.executor.next_delay = Some((Sender::Controller, Duration::from_secs(seconds)));
    }

    /// The controller acts on the cluster as it was before `change`.
    pub fn behind_the_controllers_back(&mut self, change: impl FnOnce(&mut Api)) {
        let Self { api, controllers, executor, rng, .. } = self;
        controllers[0].catch_up(api);
        change(api);
        while controllers[0].step(api, executor, rng) {}
    }
}
