//! The node's paths and volumes as metrics, and the usage that the plugin asks for.

use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};

use axum::{Router, http::StatusCode, routing::get};
use localpool_api::{Backend, Bytes, VolumeRecord};
use localpool_disk::Usage;
use localpool_plan::Timestamp;

use super::Agent;
use crate::metrics::Page;

/// A volume that is busy for longer is left out of this answer.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

pub(super) fn routes(agent: &Arc<Agent>) -> Router {
    let (for_metrics, for_usage) = (agent.clone(), agent.clone());
    let failed = |_| StatusCode::INTERNAL_SERVER_ERROR;
    let metrics = async move || for_metrics.blocking(Agent::page).await.map_err(failed);
    let usage = async move || for_usage.blocking(Agent::used_bytes).await.map_err(failed);
    Router::new().route("/metrics", get(metrics)).route("/usage", get(usage))
}

impl Agent {
    fn page(&self) -> Page {
        let mut page = Page::new("agent");
        self.add_paths(&mut page);
        self.add_volumes(&mut page);
        page
    }

    fn add_paths(&self, page: &mut Page) {
        let healthy = page.gauge("path_healthy", "Whether the path holds the disk that it should");
        let size = page.gauge("path_size_bytes", "The size of the path's filesystem");
        let available = page.gauge("path_available_bytes", "Unwritten bytes on that filesystem");
        let free = page.gauge("path_free_bytes", "Bytes that a pool can still promise on the path");
        let strays = page.gauge("stray_bytes", "The sizes of volumes that have no PV");
        let node: (_, &dyn Display) = ("node", &self.node);
        let inventory = self.inventory.lock();
        for (path, state) in &inventory.paths {
            let labels = [node, ("path", path)];
            healthy.add(&labels, state.fault.is_none());
            if let Some(filesystem) = &state.filesystem {
                size.add(&labels, filesystem.total.0);
                available.add(&labels, state.available.0);
            }
        }
        let status = inventory.report(Timestamp::now());
        let ledger = inventory.ledger(&status);
        for wanted in &inventory.spec().paths {
            let room = ledger.free(&wanted.pool, Some(&wanted.path));
            free.add(&[node, ("path", &wanted.path), ("pool", &wanted.pool)], room.0);
        }
        for stray in inventory.strays(Timestamp::now()) {
            let kind = format!("{:?}", stray.kind);
            strays.add(&[node, ("pool", &stray.volume.pool), ("kind", &kind)], stray.volume.size.0);
        }
    }

    fn add_volumes(&self, page: &mut Page) {
        let size = page.gauge("volume_size_bytes", "The size of the claim's volume");
        let used = page.gauge("volume_used_bytes", "Bytes written in the volume");
        let available = page.gauge("volume_available_bytes", "Bytes left within its size");
        let inodes = page.gauge("volume_used_inodes", "Files and directories in the volume");
        for (name, record, usage) in self.usages() {
            let labels: [(_, &dyn Display); 5] = [
                ("node", &self.node),
                ("pool", &record.pool),
                ("volume", &name),
                ("claim_namespace", &record.claim.namespace),
                ("claim", &record.claim.name),
            ];
            size.add(&labels, record.size.0);
            let Some(usage) = usage else { continue };
            used.add(&labels, usage.used_bytes);
            available.add(&labels, usage.available_bytes);
            usage.used_inodes.into_iter().for_each(|count| inodes.add(&labels, count));
        }
    }

    /// A JSON object of volume names and quantities.
    fn used_bytes(&self) -> String {
        let known = self.usages().filter_map(|(name, _, it)| Some((name, Bytes(it?.used_bytes))));
        serde_json::json!(known.collect::<BTreeMap<_, _>>()).to_string()
    }

    fn usages(&self) -> impl Iterator<Item = (String, VolumeRecord, Option<Usage>)> {
        let records: Vec<_> = {
            let inventory = self.inventory.lock();
            let meant =
                inventory.entries().filter(|(name, it)| !inventory.is_stray(name, &it.found));
            meant.map(|(name, it)| (name.clone(), it.found.manifest.volume.clone())).collect()
        };
        records.into_iter().map(|(name, record)| {
            let usage = self.volume_locks.lock_within(&name, LOCK_PATIENCE).and_then(|_guard| {
                match record.backend {
                    // Unmounted or raw, an image does not tell what is in it.
                    Backend::Image => self.open(&name).ok()?.0.usage(&name).ok()?,
                    _ => self.read_usage(&name).ok(),
                }
            });
            (name, record, usage)
        })
    }
}
