//! Requests to a node's agent, which checks each for itself before it carries it out.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{NodeName, names};
use localpool_client::ApiError;
use localpool_plan::{
    effect::Effect,
    model::{Key, PoolNode, Timestamp, after},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

const VALID_FOR: Duration = Duration::from_secs(300);

/// Adds what `request` makes of an ID and an expiry to `list` in the PoolNode's spec, and waits for
/// the answer.
pub fn ask_agent<T: Serialize>(
    cluster: &Cluster,
    node: &NodeName,
    list: &str,
    request: impl FnOnce(String, Time) -> T,
) -> Result {
    let (key, now) = (Key::global(node.as_str()), Timestamp::now());
    let id = names::digest(&format!("{now} {}", std::process::id()));
    let request = json!(request(id.clone(), Time(after(now, VALID_FOR))));
    let refusal = cluster.wait(&format!("the agent on {node}"), || {
        let live = cluster.get::<localpool_api::PoolNode>(&key)?;
        let Some(pool_node) = live.map(PoolNode::from) else { return Ok(None) };
        let before = json!(pool_node.spec);
        let mut sent = before[list].as_array().cloned().unwrap_or_default();
        if !sent.iter().any(|sent| sent["id"] == id) {
            sent.push(request.clone());
            let mut spec = before.clone();
            spec[list] = sent.into();
            match cluster.execute(&Effect::set_spec(&pool_node.meta, &before, &spec)) {
                Ok(_) | Err(ApiError::Conflict(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let mut answers = pool_node.status.into_iter().flat_map(|status| status.answers);
        Ok(answers.find(|answer| answer.id == id).map(|answer| answer.refusal))
    })?;
    refusal.map_or(Ok(()), |why| Err(Error::Refused(format!("the agent on {node} refused: {why}"))))
}
