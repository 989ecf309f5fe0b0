//! Starts a cluster with the options that a command asks for.

use super::lease::Lease;
use crate::host::error::{Error, Result};
use crate::host::process::{Run, check_interrupt, progress, wait_until};
use crate::sandbox::Sandbox;
use crate::state::{Shape, Step};
use crate::tools::{self, DEFAULT_KUBERNETES};

pub const DEFAULT_NODES: u8 = 3;

/// What was asked of a cluster. What was left unsaid goes by the running cluster, or the defaults.
#[derive(Debug, Default)]
pub struct Wish {
    pub nodes: Option<u8>,
    pub kubernetes: Option<String>,
    pub for_scale: bool,
}

impl Wish {
    fn resolve(&self, running: Option<Shape>) -> Result<Shape> {
        let Some(shape) = running else {
            return Ok(Shape {
                nodes: self.nodes.unwrap_or(DEFAULT_NODES),
                kubernetes: self.kubernetes.as_deref().unwrap_or(DEFAULT_KUBERNETES).into(),
                for_scale: self.for_scale,
            });
        };
        if self.for_scale {
            let (has, wanted) = ("default rate limits".into(), "raised ones".into());
            return Err(Error::OtherCluster { has, wanted });
        }
        if let Some(nodes) = self.nodes.filter(|nodes| *nodes != shape.nodes) {
            let has = format!("a node count of {}", shape.nodes);
            return Err(Error::OtherCluster { has, wanted: nodes.to_string() });
        }
        if let Some(wanted) = self.kubernetes.clone().filter(|it| *it != shape.kubernetes) {
            return Err(Error::OtherCluster {
                has: format!("Kubernetes {}", shape.kubernetes),
                wanted,
            });
        }
        Ok(shape)
    }
}

/// Makes a cluster, or completes the one that is up.
pub fn start_cluster(lease: &Lease, wish: &Wish) -> Result {
    let sandbox = &lease.sandbox;
    let running = lease.has_cluster().then(|| sandbox.dir.shape()).transpose()?;
    let is_new = running.is_none();
    let shape = wish.resolve(running)?;
    tools::fetch(&shape.kubernetes)?;
    tools::link_clients(&sandbox.dir, &shape.kubernetes)?;
    if is_new {
        Step::Sweep.run_as_root(&sandbox.dir)?;
        sandbox.dir.set_shape(&shape)?;
        progress(format!("Starting the control plane of Kubernetes {}", shape.kubernetes));
    }
    Step::StartControlPlane.run_as_root(&sandbox.dir)?;
    check_interrupt()?;
    if is_new {
        progress(format!("Starting {}", sandbox.nodes()?.join(", ")));
    }
    Step::StartNodes.run_as_root(&sandbox.dir)?;
    wait_until("the nodes to be Ready", 120, || Ok(ready_nodes(sandbox) >= shape.nodes.into()))?;
    // No pod is admitted before the controller manager has made this.
    wait_until("the default service account", 60, || {
        Ok(sandbox.kubectl().args(["get", "serviceaccount", "default"]).run().is_ok())
    })
}

fn ready_nodes(sandbox: &Sandbox) -> usize {
    let query = r#"--output=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}"#;
    let statuses = sandbox.kubectl().args(["get", "nodes", query]).run();
    statuses.unwrap_or_default().matches("True").count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_cluster_is_reused_unless_another_shape_was_asked_for() {
        let running = || Some(Shape { nodes: 1, kubernetes: "1.33.4".into(), for_scale: false });
        let more_nodes = Wish { nodes: Some(2), ..Wish::default() };
        let newer = Wish { kubernetes: Some("1.34.3".into()), ..Wish::default() };

        assert_eq!(Wish::default().resolve(running()).unwrap().nodes, 1);
        assert_eq!(more_nodes.resolve(None).unwrap().nodes, 2);
        assert!(matches!(more_nodes.resolve(running()), Err(Error::OtherCluster { .. })));
        assert!(matches!(newer.resolve(running()), Err(Error::OtherCluster { .. })));
    }
}
