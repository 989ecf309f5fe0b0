//! `version`: who runs which release.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{ResourceExt, api::ListParams};
use localpool_api::{PoolNode, VERSION, names};
use localpool_plan::model::Timestamp;
use serde::Serialize;

use crate::{
    cluster::Cluster,
    error::{Error, Result},
    output::View,
};

/// Far longer than the lease lasts, since this machine's clock may be off.
const STALE_AFTER_SECONDS: i64 = 60;

#[derive(Serialize)]
pub struct Versions {
    plugin: &'static str,
    /// Of the leader, if there is one.
    pub controller: Option<String>,
    /// The nodes, by their agent's version.
    agents: BTreeMap<String, Vec<String>>,
}

impl Versions {
    pub fn read(cluster: &Cluster) -> Result<Self> {
        let by_name = ListParams::default().fields(&format!("metadata.name={}", names::LEASE));
        let is_held = |lease: &&Lease| {
            let held = lease.spec.as_ref().filter(|spec| spec.holder_identity.is_some());
            let renewed = held.and_then(|spec| spec.renew_time.as_ref());
            renewed.is_some_and(|at| {
                Timestamp::now().duration_since(at.0).as_secs() < STALE_AFTER_SECONDS
            })
        };
        let leases = cluster.list::<Lease>(by_name).map_err(Error::of_reading)?;
        let leader = leases.iter().find(is_held);
        let controller = leader.and_then(|lease| lease.annotations().get(names::VERSION).cloned());
        let mut agents = BTreeMap::<_, Vec<_>>::new();
        for pool_node in cluster.list::<PoolNode>(ListParams::default())? {
            if let Some(status) = &pool_node.status {
                agents.entry(status.version.clone()).or_default().push(pool_node.name_any());
            }
        }
        Ok(Self { plugin: VERSION, controller, agents })
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let controller = self.controller.as_deref().unwrap_or("not running");
        write!(f, "plugin {}, controller {controller}", self.plugin)?;
        self.agents.iter().try_for_each(|(version, nodes)| match nodes.as_slice() {
            [node] => write!(f, ", agent {version} on {node}"),
            _ => write!(f, ", agents {version} on {} nodes", nodes.len()),
        })
    }
}

pub fn version(cluster: &Cluster, view: View) -> Result {
    view.show(&Versions::read(cluster)?, Versions::to_string)
}
