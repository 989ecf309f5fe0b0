//! `snapshot`: creates a VolumeSnapshot, and waits until it is ready.

use std::time::{Duration, Instant};

use localpool_api::{VolumeType, names};
use localpool_plan::{
    effect::Effect,
    model::{
        Key, Kind, Snapshot, Timestamp, World, csi_advice,
        snapshot_api::{API_VERSION, VolumeSnapshot},
    },
    rules::{data_source, moves::group::Member},
};
use serde_json::json;

use crate::{
    cli,
    cluster::Cluster,
    error::{Error, Result},
    output::{note, say, spinner},
};

/// snapshot-controller answers within a second when it runs.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How often it is asked what a slow snapshot waits for.
const EXPLAIN_EVERY: Duration = Duration::from_secs(15);

pub fn snapshot(cluster: &Cluster, options: &cli::Snapshot) -> Result {
    let claim = Key::new(cluster.namespace(), cli::claim_argument(&options.claim)?);
    let world = cluster.read_world()?;
    cluster.require_snapshot_api()?;
    let member = Member::of(&world, &claim).map_err(|it| Error::Refused(it.cause.message))?;
    let volume_type = member.copy.spec.volume.volume_type;
    if volume_type != VolumeType::Csi {
        return Err(Error::Refused(csi_advice(&claim, volume_type)));
    }

    let key = claim.sibling(&options.name.clone().unwrap_or_else(|| default_name(&world, &claim)));
    let existing = world.snapshot(&key);
    match existing {
        _ if !key.is_valid() => {
            return Err(Error::Refused(format!(
                "{:?} is not a valid name for a snapshot; use lower-case letters, digits, - and .",
                key.name
            )));
        }
        Some(other) if other.claim.as_ref() != Some(&claim.name) || other.meta.terminating => {
            return Err(Error::Refused(format!(
                "VolumeSnapshot {key} is not a snapshot of claim {}, or is being deleted; choose \
                 another --name",
                claim.name
            )));
        }
        Some(done) if done.is_ready => {
            return say(format!(
                "Nothing to do: VolumeSnapshot {key} was taken earlier. For a new one, choose another --name."
            ));
        }
        Some(_) => say(format!("Wait for VolumeSnapshot {key}, which is being taken."))?,
        None => {
            let limit = data_source::incoming(&world, member.copy).instant.unwrap_or_default();
            let (pause, node) = (Duration::from_millis(limit.milliseconds.into()), member.node());
            say(format!(
                "Take VolumeSnapshot {key} of claim {}, on {node}. Its writers may be paused for up to {pause:?}.",
                claim.name
            ))?;
        }
    }
    if !options.consent.confirm(existing.is_none())? {
        return Ok(());
    }
    if existing.is_none() {
        cluster.execute(&create(&world, &key, &claim))?;
    }
    wait_until_ready(cluster, &key, &claim)?;
    say(format!("VolumeSnapshot {key} is ready."))
}

/// That of an earlier run which has not finished, or else one with the time in it.
fn default_name(world: &World, claim: &Key) -> String {
    let prefix = format!("{}-", names::shortened(&claim.name, 200));
    let is_unfinished = |it: &&Snapshot| {
        it.claim.as_ref() == Some(&claim.name)
            && it.meta.name().starts_with(&prefix)
            && !it.is_ready
            && it.error.is_none()
            && !it.meta.terminating
    };
    match world.snapshots_in(&claim.namespace).find(is_unfinished) {
        Some(earlier) => earlier.meta.name().into(),
        None => format!("{prefix}{}", Timestamp::now().strftime("%Y%m%d-%H%M%S")),
    }
}

fn create(world: &World, key: &Key, claim: &Key) -> Effect {
    let default = world.snapshot_classes().find(|class| class.is_our_default);
    let class = default.map_or(names::SNAPSHOT_CLASS, |class| class.meta.name());
    let object = json!({
        "apiVersion": API_VERSION,
        "kind": "VolumeSnapshot",
        "metadata": { "namespace": key.namespace, "name": key.name },
        "spec": { "volumeSnapshotClassName": class, "source": { "persistentVolumeClaimName": claim.name } },
    });
    Effect::Create(Kind::Snapshot, object)
}

fn wait_until_ready(cluster: &Cluster, key: &Key, claim: &Key) -> Result {
    let _progress = spinner(format!("taking {key}"));
    let (began, mut explained) = (Instant::now(), Instant::now());
    loop {
        let snapshot = cluster.get::<VolumeSnapshot>(key)?.map(Snapshot::from);
        let snapshot = snapshot.ok_or_else(|| Error::NotFound(format!("VolumeSnapshot {key}")))?;
        let is_late = began.elapsed() > CONTROLLER_PATIENCE;
        match (snapshot.error, snapshot.content) {
            _ if snapshot.is_ready => return Ok(()),
            // Before it is bound, snapshot-controller reports its own conflicts as errors too.
            (Some(error), content) if content.is_some() || is_late => {
                return Err(Error::Refused(format!(
                    "the snapshot has failed: {error}. It is tried again later; to stop that: kubectl delete volumesnapshot -n {} {}",
                    key.namespace, key.name
                )));
            }
            (_, None) if is_late => return Err(Error::NoSnapshotController(key.to_string())),
            _ => std::thread::sleep(LOOK_EVERY),
        }
        if explained.elapsed() > EXPLAIN_EVERY {
            explained = Instant::now();
            let world = cluster.read_world()?;
            let source = world.claim(claim).and_then(|it| world.active_copy(&it.volume_name()));
            let obstacle = source.and_then(|it| data_source::check_readable(&world, it).err());
            obstacle.into_iter().for_each(|cause| note(format!("waiting: {}", cause.message)));
        }
    }
}
