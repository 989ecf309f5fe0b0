//! Asks for a move, and follows it.

use serde_json::Value;

use super::fixture::Case;
use crate::harness::cluster::api::*;
use crate::harness::cluster::objects::{With, object};

impl Case {
    /// Applies a VolumeMove.
    pub fn start_move(&self, name: &str, spec: Value) {
        self.apply(object(VOLUME_MOVE, name).spec(spec));
    }

    /// Waits until a VolumeMove has this phase and reason, and returns its message. Fails at once if
    /// it ends otherwise.
    #[track_caller]
    pub fn move_is(&self, name: &str, phase: &str, reason: &str) -> String {
        let is_it = |it: &Value| it["status"]["phase"] == phase && it["status"]["reason"] == reason;
        let has_ended = |it: &Value| ["Done", "Failed"].contains(&text(&it["status"]["phase"]));
        let seen = self.wait(VOLUME_MOVE, name, |it| is_it(it) || has_ended(it));
        assert!(is_it(&seen), "VolumeMove {name} is not {phase} ({reason}): {}", seen["status"]);
        text(&seen["status"]["message"]).into()
    }

    /// Applies a VolumeMove, and waits until it is Done.
    #[track_caller]
    pub fn run_move(&self, name: &str, spec: Value) {
        self.start_move(name, spec);
        self.move_is(name, "Done", "Moved");
    }

    /// The PoolMoves of this test's namespace.
    pub fn pool_moves(&self) -> Vec<Value> {
        let mut all = POOL_MOVE.all().list();
        all.retain(|it| it["spec"]["claimNamespace"] == self.name);
        all
    }
}
