//! The part of `restore` that gives a snapshot on a disk its VolumeSnapshot back.

use localpool_api::{Stray, names};
use localpool_client::ApiError;
use localpool_plan::{
    effect::Effect,
    model::{
        CopyName, Key, Kind, Snapshot, VolumeName, World,
        snapshot_api::{API_VERSION, VolumeSnapshot},
    },
    rules::moves::snapshots::describe_record,
};
use serde_json::json;

use crate::{
    cli::Place,
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
};

pub(super) struct SnapshotRestore {
    pub handle: VolumeName,
    key: Key,
    is_block: bool,
    origin: String,
}

impl Task for SnapshotRestore {
    fn subject(&self) -> String {
        format!("VolumeSnapshot {}", self.key)
    }

    fn describe(&self) -> String {
        format!("Create {} for {}, with the deletion policy Retain.", self.subject(), self.origin)
    }
}

/// One for each snapshot that no content names, within `--from` and `--namespace`.
pub(super) fn candidates(
    cluster: &Cluster,
    world: &World,
    from: Option<&Place>,
) -> Vec<SnapshotRestore> {
    let mut found: Vec<SnapshotRestore> = Vec::new();
    for (pool_node, stray) in world.stray_snapshots() {
        let (node, handle) = (pool_node.meta.name(), CopyName::from(stray.name.as_str()).volume());
        let namespace = &stray.volume.claim.namespace;
        if world.contents_of(&handle).next().is_none()
            && found.iter().all(|other| other.handle != handle)
            && from.is_none_or(|place| place.includes(&node.into(), &stray.volume.path))
            && (namespace.is_empty() || cluster.includes(namespace))
        {
            let own = earlier_key(cluster, stray);
            // A later snapshot may have been given the same name.
            let is_taken = found.iter().any(|other| other.key == own)
                || world
                    .snapshot(&own)
                    .is_some_and(|it| it.wanted_content != Some(content_name(&handle)));
            let key = if is_taken || !own.is_valid() { own.sibling(handle.as_str()) } else { own };
            let origin = format!("{} on {node}", describe_record(&stray.name, &stray.volume));
            found.push(SnapshotRestore { handle, key, is_block: stray.volume.is_block(), origin });
        }
    }
    found
}

/// A record that `mend` has written knows neither the namespace nor the name.
fn earlier_key(cluster: &Cluster, stray: &Stray) -> Key {
    let namespace = Some(stray.volume.claim.namespace.as_str()).filter(|it| !it.is_empty());
    let name = stray.volume.snapshot.as_ref().map(|it| it.name.as_str());
    Key::new(namespace.unwrap_or(cluster.namespace()), name.unwrap_or_default())
}

fn content_name(handle: &VolumeName) -> String {
    format!("localpool-{handle}")
}

impl SnapshotRestore {
    /// The content comes last, so that a run which was cut short leaves the snapshot a candidate.
    pub fn carry_out(&self, cluster: &Cluster) -> Result {
        let (Key { namespace, name }, content_name) = (&self.key, content_name(&self.handle));
        let snapshot = json!({
            "apiVersion": API_VERSION,
            "kind": "VolumeSnapshot",
            "metadata": { "namespace": namespace, "name": name },
            "spec": { "source": { "volumeSnapshotContentName": content_name } },
        });
        let content = json!({
            "apiVersion": API_VERSION,
            "kind": "VolumeSnapshotContent",
            "metadata": { "name": content_name },
            "spec": {
                "driver": names::DRIVER,
                "deletionPolicy": "Retain",
                "source": { "snapshotHandle": self.handle },
                "sourceVolumeMode": if self.is_block { "Block" } else { "Filesystem" },
                "volumeSnapshotRef": { "namespace": namespace, "name": name },
            },
        });
        cluster.execute(&Effect::CreateNamespace(namespace.clone()))?;
        match cluster.execute(&Effect::Create(Kind::Snapshot, snapshot)) {
            Ok(_) | Err(ApiError::Conflict(_)) => {}
            Err(error) => return Err(error.into()),
        }
        cluster.execute(&Effect::Create(Kind::Content, content))?;
        let ready = || {
            Ok(cluster
                .get::<VolumeSnapshot>(&self.key)?
                .map(Snapshot::from)
                .filter(|it| it.is_ready))
        };
        cluster.wait(&self.subject(), ready).map(drop).map_err(|error| match error {
            Error::TimedOut(_) => Error::Refused(format!(
                "it was created, but is not ready yet; check that snapshot-controller is running, \
                 and run `kubectl describe volumesnapshot -n {namespace} {name}`"
            )),
            other => other,
        })
    }
}
