//! A move's plan, and what is in its way, in words.

use std::collections::BTreeSet;

use localpool_api::{Cause, MovedCopy, MovedVolume, Reason, RestartPods, VolumeRecord, VolumeType};
use localpool_plan::{
    model::World,
    rules::{data_source::snapshot_named, moves::preview::Preview},
};

pub fn plan(preview: &Preview) -> String {
    let mut lines: Vec<String> =
        preview.volumes.iter().flat_map(|volume| of_volume(preview, volume)).collect();
    let pods = preview.pods.join(", ");
    let plural = if preview.pods.len() == 1 { "" } else { "s" };
    lines.push(match preview.spec.restart_pods {
        _ if pods.is_empty() => "  no pod is restarted".into(),
        RestartPods::Never => format!("  the move keeps copying until you stop pod{plural} {pods}"),
        _ => format!("  restart pod{plural} {pods} once the data is copied"),
    });
    lines.push("  Kubernetes logs a ClaimLost event during the switch; you can ignore it".into());
    lines.extend(
        preview
            .delay
            .iter()
            .map(|it| format!("  unless something changes, the move then waits: {}", it.message)),
    );
    lines.join("\n")
}

fn of_volume(
    preview: &Preview,
    MovedVolume { source, target, snapshot }: &MovedVolume,
) -> Vec<String> {
    let (old, new) = (&source.volume, &target.volume);
    let place = |copy: &MovedCopy| format!("{}:{}", copy.node, copy.volume.path);
    let claim = &new.claim;
    let role = match preview.spec.claims.contains(&claim.name) {
        true => "",
        false => ", since its pods need it on the same node",
    };
    let mut lines = vec![format!(
        "Move claim {}/{} ({}) from {} to {}{role}.",
        claim.namespace,
        claim.name,
        old.size,
        place(source),
        place(target)
    )];
    if let Some(name) = preview.spec.snapshot.as_ref().filter(|_| snapshot.is_some()) {
        lines = vec![format!("Roll claim {}/{} back to snapshot {name}, on {}.", claim.namespace, claim.name, place(target)),
 "  what it holds now goes to the trash, for the pool's trashRetention and at least an hour".into()];
    }
    let changes = [
        ("pool", old.pool.clone(), new.pool.clone()),
        ("backend", backend(old), backend(new)),
        ("volume type", old.volume_type.to_string(), new.volume_type.to_string()),
        ("size", old.size.to_string(), new.size.to_string()),
    ];
    let changes = changes.into_iter().filter(|(_, old, new)| old != new);
    lines.extend(
        changes.map(|(what, old, new)| format!("  its {what} changes from {old} to {new}")),
    );
    if old.volume_type == VolumeType::HostPath && new.volume_type != VolumeType::HostPath {
        lines.push(format!(
            "  warning: kubelet applies a pod's fsGroup to {} volumes and not to hostPath ones, so the files' group and mode may change",
            new.volume_type
        ));
    }
    lines
}

fn backend(record: &VolumeRecord) -> String {
    match record.fs_type {
        Some(fs_type) => format!("{} ({fs_type})", record.backend),
        None => record.backend.to_string(),
    }
}

/// What a person must know before a rollback. Empty for another move.
pub fn rollback(world: &World, preview: &Preview) -> Vec<String> {
    let Some((name, claim)) = preview.spec.snapshot.as_ref().zip(preview.spec.claims.first())
    else {
        return Vec::new();
    };
    let Ok((copy, record)) = snapshot_named(world, &preview.key.sibling(name)) else {
        return Vec::new();
    };
    let (key, origin) = (preview.key.sibling(claim), copy.claim_key());
    let mut lines = Vec::from_iter(
        record.taken.as_ref().map(|it| format!("  the snapshot was taken at {}", it.0)),
    );
    if origin != key && !origin.name.is_empty() {
        lines.push(format!("  warning: it is a snapshot of another claim, {origin}"));
    }
    let pods = world.pods_naming(&key);
    let others: BTreeSet<_> = pods.flat_map(|pod| &pod.claims).filter(|it| *it != claim).collect();
    lines.extend(others.iter().map(|other| {
        format!("  warning: its pods also use claim {other}, which is not rolled back")
    }));
    lines.push(format!(
        "  to be able to undo this, first run `kubectl localpool snapshot pvc/{claim} -n {}`",
        key.namespace
    ));
    lines
}

/// The controller's message, and the flags that stand for the fields which it names.
pub fn obstacle(cause: &Cause) -> String {
    match cause.reason {
        Reason::RestartNotAllowed => format!("{}; see --restart-pods", cause.message),
        _ => cause.message.clone(),
    }
}
