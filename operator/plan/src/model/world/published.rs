//! The part of the controller's memory that a claim's verdict rests on.
//!
//! The controller writes it on the claim together with the verdict, and the plugin reads it back, so
//! both assess a claim on the same facts. The controller never reads it: a claim's owner can edit it.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Bytes, Cause, NodeName, names};
use serde::{Deserialize, Serialize};

use super::{
    memory::{AdmissionRequest, AgentRefusal, Denial, LastVerdict},
    tables::World,
};
use crate::model::{time::Timestamp, view::claim::Claim};

/// The value of a claim's [`names::FACTS`] annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PublishedFacts {
    /// The node whose agent refuses the claim, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_by: Option<(NodeName, Cause)>,
    /// By UID, the claim's pods that admission control would not let be created again, and why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub denied_pods: BTreeMap<String, String>,
    /// The sizes that admission control does not let its volume grow to by itself, and why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub denied_growth: BTreeMap<Bytes, String>,
    /// When the claim came into its state, if the verdict depends on how long ago that is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_since: Option<Time>,
}

impl PublishedFacts {
    /// What is on the claim.
    pub fn on(claim: &Claim) -> Self {
        let text = claim.annotation(names::FACTS);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Whether both lead to the same reason. Their messages may quote other numbers.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let refusal = |it: &Self| it.refused_by.clone().map(|(node, cause)| (node, cause.reason));
        refusal(self) == refusal(other)
            && self.denied_pods.keys().eq(other.denied_pods.keys())
            && self.denied_growth.keys().eq(other.denied_growth.keys())
            && self.state_since.is_some() == other.state_since.is_some()
    }
}

impl World {
    /// Fills the memory from what the controller has published. Each fact stands for as long as it is
    /// on its claim.
    pub fn recall_published_facts(&mut self) {
        for (key, claim) in &self.claims {
            let PublishedFacts { refused_by, denied_pods, denied_growth, state_since } =
                PublishedFacts::on(claim);
            if let Some((node, cause)) = refused_by {
                let (until, failed_paths) = (Timestamp::MAX, Vec::new());
                let refusal =
                    AgentRefusal { node, cause, until, count: 0, failed_paths, last_copy: None };
                self.memory.agent_refusals.insert(key.clone(), refusal);
            }
            let of_pods =
                denied_pods.into_iter().map(|(uid, why)| (uid, AdmissionRequest::Recreate, why));
            let of_growth = (denied_growth.into_iter())
                .map(|(size, why)| (claim.meta.uid.clone(), AdmissionRequest::Grow(size), why));
            for (uid, request, message) in of_pods.chain(of_growth) {
                let denial =
                    Denial { message, pause: Duration::ZERO, ask_again_at: Timestamp::MAX };
                self.memory.denials.entry(uid).or_default().insert(request, denial);
            }
            if let Some((Time(since), (state, reason))) = state_since.zip(claim.mark()) {
                let verdict =
                    LastVerdict { state, state_since: since, reason, reason_since: since };
                self.memory.verdicts.insert(key.clone(), verdict);
            }
        }
    }
}
