//! The status of a LocalStoragePool.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{Backend, Bytes, Cause, PoolStatus, Reason, StrayKind, names};

use super::{
    attention::Attention,
    class,
    conditions::{Health, conditions},
    survey::Survey,
};
use crate::{
    effect::{Effect, Plan},
    model::{Clock, CopyName, Event, Kind, Node, VolumeCopy, VolumeName, World},
    rules::{annotations, offer::PoolRoom},
};

pub(crate) fn plan_pool(world: &World, name: &str, clock: &Clock, plan: &mut Plan) {
    // A change to any class wakes the pool of its name, even if there is none.
    if let Some(class) = world.class(name) {
        plan.warn_of_ignored(world, &class.meta, class.annotations().keys());
        for cause in annotations::owner_patterns(class) {
            plan.warn(world, &class.meta, cause);
        }
    }
    let Some(pool) = world.pool(name) else { return };
    plan.warn_of_ignored(world, &pool.meta, &pool.our_annotations);
    let (mut survey, mut attention) = (Survey::default(), Attention::default());
    let PoolRoom { allocated, free, largest } = PoolRoom::of(world, name);
    let mut used = Bytes::ZERO;
    for node in world.nodes_of(name) {
        if world
            .pool_node(&node.name)
            .is_some_and(|pool_node| pool_node.spec.paths.iter().any(|path| path.pool == name))
        {
            survey.add(world, node, |path| path.pool == name, clock);
        }
        used += inspect_disks(world, node, name, &mut attention);
    }
    for problem in &survey.problems {
        let down = matches!(problem.reason, Reason::NodeNotReady | Reason::AgentUnavailable);
        attention.add(
            if down { "node down" } else { "bad path" },
            problem.reason,
            problem.message.clone(),
        );
    }
    let copies: Vec<&VolumeCopy> =
        world.copies().filter(|copy| copy.spec.volume.pool == name).collect();
    let claims = count_claims(world, name, &copies, &mut attention);
    for copy in copies.iter().filter(|v| v.stage().is_in_removal()) {
        let fault = copy.answer().and_then(|status| status.fault.as_ref());
        // The agent says that while it erases.
        if let Some(fault) = fault.filter(|fault| fault.reason != Reason::PartlyErased) {
            let message = format!("released PV {} is kept: {}", copy.name.volume(), fault.message);
            attention.add("not deleted", fault.reason, message);
        }
    }

    let snapshots = count_snapshots(world, name, &mut attention);
    let no_nodes =
        format!("no node has a path; apply a NodePathConfig with pool: {name} that matches one");
    let health = match (class::plan(world, pool, plan), survey.health(no_nodes)) {
        (Err(conflict), _) => {
            attention.add("class conflict", conflict.reason, conflict.message.clone());
            Health::Stalled(conflict)
        }
        (Ok(false), Health::Ready(_)) => {
            Health::Reconciling(Cause::new(Reason::Provisioning, "writing the pool's StorageClass"))
        }
        (Ok(_), health) => health,
    };
    let volumes: BTreeSet<VolumeName> = copies.iter().map(|copy| copy.name.volume()).collect();
    let other_backends: Vec<Backend> = (copies.iter().filter(|copy| is_active(world, copy)))
        .map(|copy| copy.spec.volume.backend)
        .filter(|backend| *backend != pool.spec.backend)
        .collect();
    let before = pool.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let status = PoolStatus {
        observed_generation: pool.generation,
        conditions: conditions(&health, &attention.problems, pool.generation, before, clock.now),
        nodes: survey.column(),
        capacity: (allocated + free).to_string(),
        allocated: allocated.to_string(),
        free: free.to_string(),
        used: used.to_string(),
        largest: largest.to_string(),
        volumes: volumes.len().try_into().ok(),
        volumes_of_other_backends: other_backends.len().try_into().ok().filter(|count| *count > 0),
        sizes_enforced: Some(
            pool.spec.backend != Backend::Directory
                && !other_backends.contains(&Backend::Directory),
        ),
        snapshots,
        claims,
        attention: attention.column(),
    };
    if pool.status.as_ref() != Some(&status) {
        plan.reports.push(Effect::set_status(&pool.meta, pool.status.as_ref(), &status));
        let news = attention.news(pool.status.as_ref(), &status).into_iter();
        plan.reports
            .extend(news.map(|cause| Effect::Event(Event { about: pool.meta.target(), cause })));
    }
}

/// Only the copy of a move can be another than its volume's active one, which saves most lookups.
fn is_active(world: &World, copy: &VolumeCopy) -> bool {
    (copy.spec.outgoing.is_none() && copy.spec.incoming.is_none())
        || world.active_copy_name(&copy.name.volume()) == copy.name
}

/// Notes what the agent found besides the configured paths. Returns the pool's bytes in use.
fn inspect_disks(world: &World, node: &Node, pool: &str, attention: &mut Attention) -> Bytes {
    let name = &node.name;
    let Some((pool_node, status)) =
        world.pool_node(name).and_then(|s| Some((s, s.status.as_ref()?)))
    else {
        return Bytes::ZERO;
    };
    if let Some(fault) = &status.fault {
        attention.add("bad file", fault.reason, format!("{name}: {}", fault.message));
    }
    let mut used = Bytes::ZERO;
    for found in &status.paths {
        let Some(share) = found.pools.iter().find(|share| share.pool == pool) else { continue };
        let path = &found.path;
        used += share.used;
        let configured =
            pool_node.spec.paths.iter().any(|wanted| wanted.pool == pool && wanted.path == *path);
        let on_path = |v: &&VolumeCopy| v.spec.volume.pool == pool && v.spec.volume.path == *path;
        let held = if configured {
            0
        } else {
            world.copies_on(name).chain(world.snapshot_copies_on(name)).filter(on_path).count()
        };
        if held > 0 {
            let message =
                format!("{name}:{path} has left the configs and still serves {held} volumes");
            attention.add("retired path", Reason::PathRetired, message);
        }
        for record in &found.unreadable {
            attention.add(
                "bad record",
                Reason::RecordUnreadable,
                format!("{name}:{path}: {record}"),
            );
        }
    }
    // An agent takes a copy for an orphan if it cannot decode its PoolVolume. Its claim tells of that.
    let orphans = world.strays_at(pool_node).filter(|stray| {
        let object = CopyName::from(stray.name.as_str()).target();
        stray.kind == StrayKind::Orphan
            && stray.volume.pool == pool
            && world.decoding_error(&object).is_none()
    });
    for orphan in orphans {
        let message = format!(
            "{name}:{} has no PV; `kubectl localpool doctor` says how to restore or purge it",
            orphan.volume.location()
        );
        attention.add("orphan", Reason::Orphan, message);
    }
    used
}

/// The pool's snapshots and what they hold, or nothing if it has none.
fn count_snapshots(world: &World, pool: &str, attention: &mut Attention) -> String {
    for content in world.contents() {
        let Some((handle, error)) = content.handle.as_ref().zip(content.status.error.as_ref())
        else {
            continue;
        };
        let source = content.volume.as_ref().and_then(|volume| world.active_copy(volume));
        if world
            .copies_of_snapshot(handle)
            .next()
            .or(source)
            .is_some_and(|it| it.spec.volume.pool == pool)
        {
            let message = format!(
                "VolumeSnapshot {} cannot be used: {}",
                content.snapshot,
                error.message.as_deref().unwrap_or_default()
            );
            attention.add("bad snapshot", Reason::SourceUnavailable, message);
        }
    }
    let kept = world.snapshot_copies().filter(|copy| copy.stage().is_in_service());
    let records =
        kept.map(|copy| &copy.spec.volume).chain(world.stray_snapshots().map(|(_, it)| &it.volume));
    let sizes: Vec<Bytes> = records.filter(|it| it.pool == pool).map(|it| it.size).collect();
    match sizes.len() {
        0 => String::new(),
        count => format!("{count} ({})", sizes.into_iter().sum::<Bytes>()),
    }
}

/// Counts claims by their labels, so that the status and `kubectl get pvc` agree.
fn count_claims(
    world: &World,
    pool: &str,
    copies: &[&VolumeCopy],
    attention: &mut Attention,
) -> BTreeMap<String, u32> {
    let unbound = (world
        .classes_of(pool)
        .flat_map(|class| world.claims_in_class(class.meta.name())))
    .filter(|claim| {
        // It may name a PV that belongs to another claim, or to an earlier one of its name.
        world.pv(&claim.volume_name()).is_none_or(|pv| {
            pv.claim_key() != claim.meta.key
                || (!pv.claim.uid.is_empty() && pv.claim.uid != claim.meta.uid)
        })
    });
    let with_volume = (copies.iter().filter(|copy| is_active(world, copy))).filter_map(|v| {
        world.claim(&v.claim_key()).filter(|claim| claim.volume_name() == v.name.volume())
    });
    let unreadable = world.undecodable().filter_map(|(object, _)| {
        let name = (object.kind == Kind::PoolVolume).then(|| CopyName::from(object.key.name))?;
        let pv = world.pv(&name.volume())?;
        world
            .claim_bound_to(pv)
            .filter(|_| pv.ours.as_ref().is_some_and(|it| it.record.pool == pool))
    });
    let (mut counts, mut counted) = (BTreeMap::new(), BTreeSet::new());
    for claim in with_volume
        .chain(unbound)
        .chain(unreadable)
        .filter(|c| !c.meta.terminating && counted.insert(&c.meta.key))
    {
        let Some((state, reason)) = claim.mark() else { continue };
        *counts.entry(state.to_string()).or_default() += 1;
        if reason.is_fault() {
            let why =
                claim.annotation(names::MESSAGE).map(|it| format!(": {it}")).unwrap_or_default();
            let message = format!("claim {} is {state} ({reason}){why}", claim.meta.key);
            attention.add(&state.to_string(), reason, message);
        }
    }
    counts
}
