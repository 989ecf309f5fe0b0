//! What a PoolVolume and a PoolNode say about filling one copy from another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bytes, NodeName};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CopyPlace {
    /// The name of the copy's PoolVolume.
    pub name: String,
    /// The node that holds it.
    pub node: NodeName,
    /// The configured path that holds it.
    pub path: String,
    /// The identity of that path.
    pub disk: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outgoing {
    /// The name of the PoolMove.
    pub pool_move: String,
    /// The one copy that may read this one.
    pub to: CopyPlace,
    /// What the agent is to do with this copy meanwhile.
    pub step: OutgoingStep,
}

/// Send: go on mounting it. Hold: refuse new mounts. SetAside: once it is idle, take it from its
/// directory and record it as superseded. Resume: undo that. Retire: put it in the trash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OutgoingStep {
    #[default]
    Send,
    Hold,
    SetAside,
    Resume,
    Retire,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Incoming {
    /// The name of the PoolMove. Empty for a clone, a snapshot or a claim that is made from one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pool_move: String,
    /// The copy to read.
    pub from: CopyPlace,
    /// The most that is copied in a second, before the last round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Bytes>,
    /// Asks for the last round, from a source that is set aside with this token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_round: Option<String>,
    /// Asks for one instant of a source that stays in use, and says how long that may pause it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instant: Option<PauseLimit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PauseLimit {
    /// The longest pause: the pool's snapshots.maxPause, or what a liveness probe allows.
    pub milliseconds: u32,
    /// How long the pods run between two long pauses, so that their probes get to succeed.
    #[serde(default)]
    pub rest_seconds: u32,
    /// The pod whose liveness probe allows less than the pool does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe_of: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reader {
    /// The name of the PoolVolume that is being filled.
    pub name: String,
    /// The node that holds it.
    pub node: NodeName,
    /// How long it may pause this copy's pods.
    pub pause: PauseLimit,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FillStatus {
    /// The bytes of the source's files that the copy has.
    pub copied: Bytes,
    /// The bytes of the source's files, as of the latest round.
    pub total: Bytes,
    /// What has been sent and compared in all rounds. It rises while a round gets further.
    pub received: Bytes,
    /// Whether the latest round succeeded, and was short or no shorter than the one before.
    pub caught_up: bool,
    /// The token of the last round, or the time of the instant, once that is verified and synced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub complete: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TransferEndpoint {
    /// The IP address and port on which the agent serves copies to other agents.
    pub address: String,
    /// The public half of the key that the agent made when it started, in Base64.
    pub public_key: String,
}
