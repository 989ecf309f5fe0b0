//! What the stories do to the claim `a0` of [`running`], and ask about it.

use localpool_plan::{
    agent::Stored,
    model::{Content, Key},
};

pub use crate::moves::scene::running;
use crate::{
    model::{Api, Cluster},
    objects::NAMESPACE,
};

/// As [`running`], with the VolumeSnapshot `s` of `a0` ready. The pod has written since.
pub fn with_snapshot() -> Cluster {
    let mut cluster = running();
    cluster.api.take_snapshot("s", "a0");
    cluster.settle();
    assert_eq!(cluster.api.content_for("s").status.ready_to_use, Some(true));
    cluster.pods_write();
    cluster
}

impl Api {
    pub fn content_for(&self, snapshot: &str) -> &Content {
        self.content_of(self.truth.snapshot(&Key::new(NAMESPACE, snapshot)).unwrap()).unwrap()
    }
}

impl Cluster {
    /// The states of the snapshots on each node's disk.
    pub fn snapshots(&self) -> Vec<Vec<Stored>> {
        let copies = self.nodes.iter().map(|node| node.disk.values().map(|it| &it.found));
        copies.map(|all| all.filter(|it| it.is_snapshot()).map(|it| it.state).collect()).collect()
    }

    pub fn settle_and_check(&mut self) {
        self.settle();
        self.assert_at_rest(false);
    }
}
