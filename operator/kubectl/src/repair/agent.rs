//! Requests to a node's agent, which checks each for itself before it carries it out.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{NodeName, PoolNode, VERSION, names};
use localpool_plan::{
    Timestamp, World, after,
    view::{Key, Site},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

const VALID_FOR: Duration = Duration::from_secs(300);

/// Fails unless the node's agent is of this release, since an earlier one ignores what is new.
pub fn check_agent_version(world: &World, node: &NodeName) -> Result {
    match world.site(node).and_then(|site| site.status.as_ref()) {
        Some(status) if status.version == VERSION => Ok(()),
        Some(status) => Err(Error::Refused(format!(
            "the agent on {node} is version {}, and this needs {VERSION}; finish the upgrade first",
            status.version
        ))),
        None => Err(Error::NotFound(format!("a report from the agent on {node}"))),
    }
}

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
        let Some(site) = cluster.get::<PoolNode>(&key)?.map(Site::from) else { return Ok(None) };
        let mut sent = json!(site.spec)[list].as_array().cloned().unwrap_or_default();
        if !sent.iter().any(|sent| sent["id"] == id) {
            sent.push(request.clone());
            let unchanged = json!({ "resourceVersion": site.meta.version });
            let patch = json!({ "metadata": unchanged, "spec": { list: sent } });
            match cluster.patch::<PoolNode>(&site.meta, patch) {
                Err(error) if !error.has_code(409) => return Err(error),
                _ => {}
            }
        }
        let mut answers = site.status.into_iter().flat_map(|status| status.answers);
        Ok(answers.find(|answer| answer.id == id).map(|answer| answer.refusal))
    })?;
    refusal.map_or(Ok(()), |why| Err(Error::Refused(format!("the agent on {node} refused: {why}"))))
}
