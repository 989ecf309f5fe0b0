//! Whether a node's agent understands what this release asks of it.

use localpool_api::{Cause, NodeName, Reason, VERSION};

use crate::model::World;

/// Fails unless the node's agent is of this release, since an earlier one ignores what is new.
pub fn check_agent_version(world: &World, node: &NodeName) -> Result<(), String> {
    match world.pool_node(node).and_then(|pool_node| pool_node.status.as_ref()) {
        Some(status) if status.version == VERSION => Ok(()),
        Some(status) => Err(format!(
            "the agent on {node} is version {}, and this needs {VERSION}; finish the upgrade first",
            status.version
        )),
        None => Err(format!(
            "no agent has reported from {node}; check the name of the node, and that its agent pod \
             is running"
        )),
    }
}

/// Fails unless the node's agent can send and receive copies. An earlier one would ignore the new
/// fields. Messages follow the node's name.
pub fn check_agent_copies(world: &World, node: &NodeName) -> Result<(), Cause> {
    match world.pool_node(node).and_then(|pool_node| pool_node.status.as_ref()) {
        Some(status) if status.version == VERSION && status.transfer.is_some() => Ok(()),
        Some(status) => {
            let message = format!(
                "has an agent of version {} that cannot take part in copying; finish the upgrade \
                 to {VERSION}",
                status.version
            );
            Err(Cause::new(Reason::AgentOutdated, message))
        }
        None => Err(Cause::new(Reason::WaitingForAgents, "has no report from a localpool agent")),
    }
}
