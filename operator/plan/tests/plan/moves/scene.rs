//! The workload that the stories move, and what they ask about it.

use localpool_api::{MovePhase, MoveStage, Phase, Reason};
use localpool_plan::{
    agent::Stored,
    model::{Key, Kind, Move, Pv, VolumeCopy},
};
use serde_json::{Value, json};

use crate::{
    model::{Api, Cluster},
    objects::NAMESPACE,
};

/// Pod `a` runs on node1 with claims of these sizes, from `a0` on.
pub fn running_with(pool: Value, sizes: &[u64]) -> Cluster {
    let mut cluster = Cluster::new(0, pool);
    cluster.deploy("a", sizes);
    cluster.settle();
    assert_eq!(cluster.api.runs_on("a"), Some("node1"));
    cluster
}

pub fn running() -> Cluster {
    running_with(json!({}), &[1])
}

/// The same, with the VolumeMove `m` of `a0` run up to the write that makes `goal` true.
pub fn moving_until(goal: impl Fn(&Api) -> bool) -> Cluster {
    let mut cluster = running();
    cluster.api.move_a0(json!({}));
    assert!(cluster.reaches(goal));
    cluster
}

impl Api {
    /// Creates the VolumeMove `m`, with these other fields.
    pub fn move_a0(&mut self, mut spec: Value) {
        spec["claims"] = json!(["a0"]);
        self.ask_move("m", spec);
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        self.delete(&Self::target(kind, name)).unwrap();
    }

    pub fn volume_move(&self, name: &str) -> &Move {
        self.truth.volume_move(&Key::new(NAMESPACE, name)).unwrap()
    }

    pub fn progress(&self, name: &str) -> Option<(MovePhase, Reason)> {
        let status = &self.volume_move(name).status;
        status.phase.zip(status.reason)
    }

    pub fn is_in(&self, stage: MoveStage) -> bool {
        self.truth.pool_moves().any(|it| it.spec.stage == stage)
    }

    pub fn pv_of(&self, claim: &str) -> &Pv {
        self.truth.pv(&self.claim(claim).unwrap().volume_name()).unwrap()
    }

    pub fn target_copy(&self) -> Option<&VolumeCopy> {
        self.truth.copies().find(|copy| copy.spec.incoming.is_some())
    }

    pub fn has_set_aside(&self) -> bool {
        self.truth.copies().any(|copy| copy.in_phase(Phase::SetAside))
    }

    pub fn has_finished_last_round(&self) -> bool {
        let fill = self.target_copy().and_then(|it| it.status.as_ref()?.fill.as_ref());
        fill.is_some_and(|fill| fill.complete.is_some())
    }

    pub fn evictions(&self) -> usize {
        self.events.iter().filter(|event| event.cause.reason == Reason::PodEvicted).count()
    }
}

impl Cluster {
    /// The copies on each node's disk, but for the trash.
    pub fn kept(&self) -> Vec<Vec<Stored>> {
        let states = self.nodes.iter().map(|node| node.disk.values().map(|it| it.found.state));
        states.map(|all| all.filter(|it| !matches!(it, Stored::Trashed { .. })).collect()).collect()
    }

    /// Settles, and checks that pod `a` runs on `node` with all of its data, and that no other copy
    /// and no record of a move is left.
    pub fn assert_ends_on(&mut self, node: &str) {
        self.settle();
        self.assert_at_rest(false);
        assert_eq!(self.api.runs_on("a"), Some(node));
        assert_eq!(self.api.truth.pool_moves().count(), 0);
        let claims = self.api.truth.claims().count();
        assert_eq!(self.kept().concat(), vec![Stored::Ready; claims]);
        assert_eq!(self.api.truth.copies().count(), claims);
    }
}
