//! Creates a VolumeMove, or takes up one that exists.

use localpool_api::{Bytes, VolumeMove};
use localpool_client::ApiError;
use localpool_plan::{
    effect::{Effect, Part},
    model::{Kind, Move},
    rules::moves::preview::Preview,
};
use serde_json::json;

use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

pub fn create(cluster: &Cluster, Preview { key, spec, .. }: &Preview) -> Result {
    let mut object = VolumeMove::new(&key.name, spec.clone());
    object.metadata.namespace = Some(key.namespace.clone());
    match cluster.execute(&Effect::Create(Kind::Move, json!(object))) {
        Ok(_) => Ok(()),
        Err(ApiError::Conflict(_)) => Err(Error::Refused(format!(
            "somebody has just created VolumeMove {key}; run the command again to follow it"
        ))),
        Err(error) => Err(Error::of_moves(error)),
    }
}

/// An unfinished move that a command follows in place of starting another.
pub struct Resumption<'a> {
    pub volume_move: &'a Move,
    /// The bandwidth that was asked for, if the move has another.
    bandwidth: Option<Bytes>,
}

impl<'a> Resumption<'a> {
    pub fn new(volume_move: &'a Move, bandwidth: Option<Bytes>) -> Self {
        let bandwidth = bandwidth.filter(|it| volume_move.spec.bandwidth != Some(*it));
        Self { volume_move, bandwidth }
    }

    pub fn changes_something(&self) -> bool {
        self.bandwidth.is_some()
    }

    pub fn describe(&self) -> String {
        let Move { meta, spec, .. } = self.volume_move;
        let change = self.bandwidth.map(|it| format!(" Set its bandwidth to {it} a second."));
        format!(
            "Follow VolumeMove {} of {}, which is under way with restartPods {:?}.{}",
            meta.key,
            spec.claims.join(", "),
            spec.restart_pods,
            change.unwrap_or_default()
        )
    }

    pub fn apply(&self, cluster: &Cluster) -> Result {
        let Some(bandwidth) = self.bandwidth else { return Ok(()) };
        let patch = json!({ "spec": { "bandwidth": bandwidth } });
        let change = Effect::Merge(self.volume_move.meta.target(), Part::Object, patch);
        cluster.execute(&change).map(drop).map_err(Error::of_moves)
    }
}
