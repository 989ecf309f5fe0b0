//! The volume or snapshot that a new copy is filled from, and how long that may pause its pods.

use std::time::Duration;

use localpool_api::{
    Bytes, Cause, Incoming, PauseLimit, Phase, Reader, Reason, SnapshotRecord, names,
};

use super::{lineage::check_not_switching, moves::group::check_node};
use crate::model::{Binding, Claim, Clock, Key, Source, VolumeCopy, VolumeName, World, after};

/// A copy that has failed is tried again this long after it was begun.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// The same if the try has paused the source's pods, or may have read all of their data.
const COSTLY_RETRY_AFTER: Duration = Duration::from_secs(600);

/// What a claim is filled from.
#[derive(Clone, Copy, Debug)]
pub struct DataSource<'a> {
    pub copy: &'a VolumeCopy,
    /// The size of the volume that it is, or was taken of.
    pub size: Bytes,
}

fn waiting(message: String) -> Cause {
    Cause::new(Reason::WaitingForSource, message)
}

fn unavailable(message: String) -> Cause {
    Cause::new(Reason::SourceUnavailable, message)
}

/// Finds a claim's source, and checks that the claim can hold it. `is_under_way` says that the claim
/// is being filled already. Such a copy waits for a source that is away, or is being deleted.
pub(crate) fn of_claim<'a>(
    world: &'a World,
    claim: &Claim,
    is_under_way: bool,
) -> Result<Option<DataSource<'a>>, Cause> {
    let (Some(kind @ (Source::Clone | Source::Snapshot)), Some(key), Some(name)) =
        (claim.source, claim.source_key.as_deref(), &claim.source_name)
    else {
        return Ok(None);
    };
    let unsupported = |message| Err(Cause::new(Reason::UnsupportedClaim, message));
    if key.namespace != claim.meta.key.namespace {
        return unsupported(format!(
            "the data source is in namespace {}, and it must be in the same namespace as the \
             claim; create the claim there",
            key.namespace
        ));
    }
    let (copy, size, requested) = match kind {
        Source::Snapshot => {
            let (copy, record) = snapshot_named(world, key)?;
            (copy, record.restore_size, record.requested)
        }
        _ => {
            let (source, copy) = claim_named(world, key, is_under_way)?;
            check_is_same_volume(claim, source)?;
            (copy, copy.promised(), source.request)
        }
    };
    if claim.request < requested.min(size) {
        return unsupported(format!(
            "the claim asks for {}, less than the {size} of its data source {name}; create it with \
             at least that size",
            claim.request
        ));
    }
    if claim.block != copy.spec.volume.is_block() {
        let mode = if claim.block { "Filesystem" } else { "Block" };
        return unsupported(format!(
            "the data source {name} has volumeMode: {mode}; create the claim with the same \
             volumeMode"
        ));
    }
    if !is_under_way {
        check_readable(world, copy)?;
    }
    Ok(Some(DataSource { copy, size }))
}

/// The volume of a clone's source, if that is out of reach and the clone has yet to note it. Such a
/// source may be released, and its namesake would then give the clone an empty volume to copy.
pub(crate) fn volume_to_wait_for(world: &World, clone: &Claim) -> Option<VolumeName> {
    let is_waiting = clone.source == Some(Source::Clone) && clone.volume.is_none();
    let key = clone.source_key.as_deref().filter(|key| {
        is_waiting
            && key.namespace == clone.meta.key.namespace
            && clone.annotation(names::SOURCE_VOLUME).is_none()
    })?;
    let source = world.claim(key).filter(|source| source.binding != Binding::Pending)?;
    let copy = world.active_copy(&source.volume_name())?;
    let node = &copy.spec.node;
    (!world.is_node_ready(node) || world.is_node_lost(node) || copy.in_phase(Phase::Unavailable))
        .then(|| source.volume_name())
}

fn check_is_same_volume(clone: &Claim, source: &Claim) -> Result<(), Cause> {
    match clone.annotation(names::SOURCE_VOLUME) {
        Some(volume) if volume != source.volume_name().as_str() => Err(unavailable(format!(
            "the claim to clone, {}, was created again while this claim waited, and no longer has \
             the data of volume {volume}; to copy what it has now, remove this claim's annotation {}",
            source.meta.key,
            names::SOURCE_VOLUME
        ))),
        _ => Ok(()),
    }
}

fn claim_named<'a>(
    world: &'a World,
    key: &Key,
    is_under_way: bool,
) -> Result<(&'a Claim, &'a VolumeCopy), Cause> {
    // No finalizer can be added to a claim that is being deleted, and without one it is not read.
    let stays =
        |claim: &&Claim| !claim.meta.terminating || (is_under_way && claim.is_held_for_clone());
    let claim = world.claim(key).filter(stays).ok_or_else(|| {
        unavailable(format!("the claim to clone, {key}, does not exist or is being deleted; name another in dataSource"))
    })?;
    let volume = claim.volume_name();
    let copy =
        world.active_copy(&volume).filter(|copy| copy.spec.volume.claim.uid == claim.meta.uid);
    match copy.filter(|_| claim.binding != Binding::Pending) {
        Some(copy) => Ok((claim, copy)),
        None if world.pv(&volume).is_some_and(|pv| pv.ours.is_none()) => Err(unavailable(format!(
            "the claim to clone, {key}, belongs to another provisioner; `kubectl localpool adopt` \
             takes local and hostPath volumes over"
        ))),
        None => Err(waiting(format!("the claim to clone, {key}, has no volume yet"))),
    }
}

/// The copy behind a VolumeSnapshot that is ready to use.
pub fn snapshot_named<'a>(
    world: &'a World,
    key: &Key,
) -> Result<(&'a VolumeCopy, &'a SnapshotRecord), Cause> {
    let snapshot = world.snapshot(key).ok_or_else(|| match world.has_snapshot_api() {
        true => unavailable(format!(
            "there is no VolumeSnapshot {key}; see kubectl get volumesnapshots -n {}",
            key.namespace
        )),
        false => unavailable(format!(
            "VolumeSnapshot {key} cannot exist, since the cluster lacks the snapshot CRDs; install \
             the CRDs and snapshot-controller of kubernetes-csi/external-snapshotter"
        )),
    })?;
    let not_ready = || match &snapshot.error {
        Some(error) => unavailable(format!("VolumeSnapshot {key} has failed: {error}")),
        None => waiting(format!("VolumeSnapshot {key} is not ready to use yet")),
    };
    // Anybody can name another namespace's content, and only that content can name them back.
    let content = (snapshot.content.as_deref().and_then(|name| world.content(name)))
        .filter(|content| content.snapshot == *key && content.snapshot_uid == snapshot.meta.uid)
        .ok_or_else(not_ready)?;
    let handle = content.handle.as_ref().ok_or_else(|| {
        unavailable(format!(
            "VolumeSnapshot {key} belongs to another driver; restore it into a class of that driver"
        ))
    })?;
    match (world.kept_snapshot(handle), &content.status.error) {
        _ if content.is_released => {
            Err(unavailable(format!("VolumeSnapshot {key} is being deleted")))
        }
        (Some(copy), _)
            if let Some(record) = &copy.spec.volume.snapshot
                && snapshot.is_ready =>
        {
            Ok((copy, record))
        }
        (_, Some(error)) => {
            let why = error.message.as_deref().unwrap_or_default();
            Err(unavailable(format!("VolumeSnapshot {key} cannot be used: {why}")))
        }
        _ => Err(not_ready()),
    }
}

/// Fails unless the copy's agent could send it now. Only SourceUnavailable says that waiting is no cure.
pub fn check_readable(world: &World, source: &VolumeCopy) -> Result<(), Cause> {
    let node = &source.spec.node;
    let what = match source.is_snapshot() {
        true => format!("the snapshot of claim {}", source.claim_key()),
        false => format!("claim {}", source.claim_key()),
    };
    if check_not_switching(world, &source.name.volume()).is_err() {
        return Err(waiting(format!(
            "{what} is being moved, and is copied once the move has ended"
        )));
    }
    check_node(world, node).map_err(|Cause { reason, message }| match reason {
        Reason::NodeDeleted => unavailable(format!("{what} is on {node}, which has been deleted")),
        _ => Cause::new(reason, format!("{what} is on {node}, which {message}")),
    })?;
    match source.fault() {
        Some(fault) if fault.reason == Reason::DiskNotAnswering => Err(Cause::new(
            fault.reason,
            format!("{what} cannot be read on {node} now: {}", fault.message),
        )),
        Some(fault) if source.in_phase(Phase::Unavailable) => {
            Err(unavailable(format!("{what} cannot be read on {node}: {}", fault.message)))
        }
        _ if source.stage().is_in_service() && source.is_mountable() => Ok(()),
        _ if source.stage().is_in_removal() && !source.is_snapshot() => {
            Err(unavailable(format!("{what} has been deleted")))
        }
        _ => Err(waiting(format!("{what} is not ready yet"))),
    }
}

/// What asks a new copy for one instant of `source`.
pub fn incoming(world: &World, source: &VolumeCopy) -> Incoming {
    Incoming {
        from: source.place(),
        instant: Some(pause_limit(world, source)),
        ..Incoming::default()
    }
}

/// The pool's limit, shortened so that no liveness probe of the source's pods gives up.
fn pause_limit(world: &World, source: &VolumeCopy) -> PauseLimit {
    if source.is_snapshot() {
        return PauseLimit::default();
    }
    let policy = world.pool(&source.spec.volume.pool).map(|pool| pool.spec.snapshots);
    let of_pool = policy.unwrap_or_default().max_pause.duration();
    let key = source.claim_key();
    let pods = world.pods_naming(&key).filter(|pod| !pod.finished && pod.node.is_some());
    let probes: Vec<_> = pods
        .flat_map(|pod| {
            pod.probes.iter().filter(|it| it.claim == key.name).map(move |it| (pod, it))
        })
        .collect();
    let strictest = probes.iter().min_by_key(|(_, probe)| probe.longest_pause);
    let strictest = strictest.filter(|(_, probe)| probe.longest_pause < of_pool);
    let longest = strictest.map_or(of_pool, |(_, probe)| probe.longest_pause);
    let rest = probes.iter().map(|(_, probe)| probe.period).max().unwrap_or_default();
    PauseLimit {
        milliseconds: longest.as_millis().try_into().unwrap_or(u32::MAX),
        rest_seconds: rest.as_secs().try_into().unwrap_or(u32::MAX),
        probe_of: strictest.map(|(pod, _)| pod.meta.key.to_string()),
    }
}

/// Who is to be let read `source`. A clone is, once the source's claim cannot be deleted under it.
pub(crate) fn readers(world: &World, source: &VolumeCopy) -> Vec<Reader> {
    let is_held =
        || source.is_snapshot() || world.claim_of(source).is_some_and(|it| it.is_held_for_clone());
    let readers = world.readers_of(&source.name).filter(|reader| {
        reader.instant_source() == Some(&source.place()) && (reader.is_snapshot() || is_held())
    });
    let reader = |it: &VolumeCopy| Reader {
        name: it.name.to_string(),
        node: it.spec.node.clone(),
        pause: pause_limit(world, source),
    };
    readers.map(reader).collect()
}

/// What a copy that is not complete needs next.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NextForFill<'a> {
    GoOn,
    /// The pause that is allowed has changed.
    Update(Incoming),
    /// Its source is another by now, or it has failed and is due for another try.
    StartOver,
    Failed(&'a Cause),
}

pub(crate) fn next_for_fill<'a>(
    world: &World,
    copy: &'a VolumeCopy,
    source: &VolumeCopy,
    clock: &Clock,
) -> NextForFill<'a> {
    // The old copy of a snapshot that has moved stays for as long as it is read.
    let from = copy.instant_source().and_then(|it| world.snapshot_copy(&it.name.as_str().into()));
    let from = from.filter(|it| it.name.volume() == source.name.volume() && world.is_intact(it));
    let wanted = incoming(world, from.unwrap_or(source));
    let is_as_wanted = copy.spec.incoming.as_ref() == Some(&wanted);
    match copy.fault().filter(|_| copy.in_phase(Phase::Refused)) {
        _ if copy.instant_source() != Some(&wanted.from) => NextForFill::StartOver,
        Some(fault) if is_as_wanted && !is_due_for_retry(copy, clock) => NextForFill::Failed(fault),
        Some(_) => NextForFill::StartOver,
        None if is_as_wanted => NextForFill::GoOn,
        None => NextForFill::Update(wanted),
    }
}

pub(crate) fn is_due_for_retry(failed: &VolumeCopy, clock: &Clock) -> bool {
    let reason = failed.fault().map(|fault| fault.reason);
    let was_costly = matches!(reason, Some(Reason::PauseFailed | Reason::CopyFailed));
    clock.reached(after(failed.created, if was_costly { COSTLY_RETRY_AFTER } else { RETRY_AFTER }))
}

/// Whether a refusal is about the source's data, so that another disk or node would refuse as well.
pub(crate) fn is_about_the_data(refusal: &Cause) -> bool {
    use Reason::*;
    matches!(refusal.reason, PauseFailed | DoesNotFit | CopyFailed | NotMovable)
}
