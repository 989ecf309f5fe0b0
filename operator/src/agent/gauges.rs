//! The node's paths and volumes as metrics, and the usage that the plugin asks for.

use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};

use axum::{Router, routing::get};
use futures::future::join_all;
use localpool_api::{Backend, Bytes, VolumeRecord};
use localpool_disk::Usage;
use localpool_plan::{
    agent::{CopyOnPath, Stored},
    model::CopyName,
};

use super::{Agent, disks::Lane};
use crate::metrics::Page;

/// A volume that is busy for longer is left out of this answer.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);
/// So are the volumes of a path whose disk is slower than this.
const DISK_PATIENCE: Duration = Duration::from_secs(3);

/// A copy, and its use if that could be read.
type Reading = (CopyName, VolumeRecord, Option<Usage>);

pub(super) fn routes(agent: &Arc<Agent>) -> Router {
    let (for_metrics, for_usage) = (agent.clone(), agent.clone());
    let metrics = async move || for_metrics.page(for_metrics.usages().await);
    // Plugins of earlier releases ask for this; ours asks for `/df`.
    let usage = async move || used_bytes(for_usage.usages().await);
    let for_df = agent.clone();
    let df = async move || used_and_available(for_df.usages().await);
    Router::new().route("/metrics", get(metrics)).route("/usage", get(usage)).route("/df", get(df))
}

/// A JSON object of volume names and quantities.
pub(super) fn used_bytes(readings: Vec<Reading>) -> String {
    let known = readings
        .into_iter()
        .filter_map(|(name, _, it)| Some((name.volume(), Bytes(it?.used_bytes))));
    serde_json::json!(known.collect::<BTreeMap<_, _>>()).to_string()
}

/// The same with what is left, as the bytes that `df` shows.
fn used_and_available(readings: Vec<Reading>) -> String {
    let known = readings.into_iter().filter_map(|(name, _, usage)| {
        let Usage { used_bytes, available_bytes, .. } = usage?;
        Some((
            name.volume(),
            serde_json::json!({ "used": used_bytes, "available": available_bytes }),
        ))
    });
    serde_json::json!(known.collect::<BTreeMap<_, _>>()).to_string()
}

impl Agent {
    pub(super) fn page(&self, readings: Vec<Reading>) -> Page {
        let mut page = Page::new("agent").with_transfers();
        self.add_paths(&mut page);
        self.add_volumes(&mut page, readings);
        self.add_long_jobs(&mut page);
        page
    }

    fn add_paths(&self, page: &mut Page) {
        let healthy =
            page.gauge("path_healthy", "Whether the path holds its disk, and that takes writes");
        let size = page.gauge("path_size_bytes", "The size of the path's filesystem");
        let available = page.gauge("path_available_bytes", "Unwritten bytes on that filesystem");
        let free = page.gauge("path_free_bytes", "Bytes that a pool can still promise on the path");
        let strays = page.gauge("stray_bytes", "The sizes of volumes that have no PV");
        let snapshots =
            page.gauge("snapshot_bytes", "What a snapshot of the claim holds, shared or not");
        let node: (_, &dyn Display) = ("node", &self.node);
        let inventory = self.inventory.lock();
        for (path, state) in &inventory.paths {
            let labels = [node, ("path", path)];
            let faults = [&state.fault, &state.hang, &state.write_failure];
            healthy.add(&labels, faults.iter().all(|fault| fault.is_none()));
            if let Some(filesystem) = &state.filesystem {
                size.add(&labels, filesystem.total.0);
                available.add(&labels, state.available.0);
            }
        }
        let status = inventory.report();
        let ledger = inventory.ledger(&status);
        for wanted in &inventory.spec().paths {
            let room = ledger.free(&wanted.pool, Some(&wanted.path));
            free.add(&[node, ("path", &wanted.path), ("pool", &wanted.pool)], room.0);
        }
        for (name, entry) in
            inventory.entries().filter(|(_, it)| it.found.state == Stored::Snapshot)
        {
            let record = &entry.found.manifest.volume;
            let labels: [(_, &dyn Display); 5] = [
                node,
                ("pool", &record.pool),
                ("snapshot", &name.volume()),
                ("claim_namespace", &record.claim.namespace),
                ("claim", &record.claim.name),
            ];
            snapshots.add(&labels, record.size.0);
        }
        for stray in inventory.strays() {
            let kind = format!("{:?}", stray.kind);
            strays.add(&[node, ("pool", &stray.volume.pool), ("kind", &kind)], stray.volume.size.0);
        }
    }

    fn add_long_jobs(&self, page: &mut Page) {
        let entries =
            page.gauge("long_job_entries", "Files and directories that a job has handled");
        let bytes = page.gauge("long_job_bytes", "Bytes that a job has handled");
        for job in self.long_jobs.running() {
            let labels: [(_, &dyn Display); 4] = [
                ("node", &self.node),
                ("operation", &job.operation.name()),
                ("path", &job.copy.path),
                ("volume", &job.copy.name.volume()),
            ];
            entries.add(&labels, job.progress.entries());
            bytes.add(&labels, job.progress.bytes());
        }
    }

    fn add_volumes(&self, page: &mut Page, readings: Vec<Reading>) {
        let size = page.gauge("volume_size_bytes", "The size of the claim's volume");
        let used = page.gauge("volume_used_bytes", "Bytes written in the volume");
        let available = page.gauge("volume_available_bytes", "Bytes left within its size");
        let inodes = page.gauge("volume_used_inodes", "Files and directories in the volume");
        for (name, record, usage) in readings {
            let labels: [(_, &dyn Display); 5] = [
                ("node", &self.node),
                ("pool", &record.pool),
                ("volume", &name.volume()),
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

    /// Asks all paths at once, so that one disk that hangs delays no other's figures.
    pub(super) async fn usages(self: &Arc<Self>) -> Vec<Reading> {
        let mut by_path: BTreeMap<String, Vec<Reading>> = BTreeMap::new();
        {
            let inventory = self.inventory.lock();
            for (name, entry) in inventory.entries() {
                // While a volume moves, only the copy that pods use stands for it.
                let copy = inventory.pool_volumes.get(name).filter(|it| entry.found.belongs_to(it));
                if copy.is_some_and(|copy| !copy.is_snapshot() && !inventory.is_out_of_sight(copy))
                {
                    let record = entry.found.manifest.volume.clone();
                    by_path.entry(record.path.clone()).or_default().push((
                        name.clone(),
                        record,
                        None,
                    ));
                }
            }
        }
        let readings = by_path.into_iter().map(async |(path, unread)| {
            let mut readings = unread.clone();
            let read = self.on_disk(&path, Lane::Call, move |agent| {
                for (name, record, usage) in &mut readings {
                    *usage = agent.usage_unless_busy(name, record);
                }
                readings
            });
            let read = tokio::time::timeout(DISK_PATIENCE, read).await;
            read.ok().and_then(Result::ok).unwrap_or(unread)
        });
        join_all(readings).await.into_iter().flatten().collect()
    }

    fn usage_unless_busy(&self, name: &CopyName, record: &VolumeRecord) -> Option<Usage> {
        let _guard = self.lock_copy_within(&CopyOnPath::new(&record.path, name), LOCK_PATIENCE)?;
        match record.backend {
            // Unmounted or raw, an image does not tell what is in it.
            Backend::Image => self.open(record).ok()?.usage(name.as_str()).ok()?,
            _ => self.read_usage(name, record).ok(),
        }
    }
}
