//! `purge`: erases an orphan, trash or a retained snapshot for good.

use localpool_api::{NodeAction, NodeCommand, NodeName, Stray, StrayKind};
use localpool_plan::{
    agent::LISTED_STRAYS,
    model::{Content, CopyName, Key, Pv, World},
    rules::lineage::{check_not_switching, latest_after},
};

use super::agent::ask_agent;
use crate::{
    cli::{Place, Purge},
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    foreign_pvs::ForeignPvs,
    output::note,
};

/// One copy of a volume.
struct Purging<'a> {
    node: NodeName,
    stray: &'a Stray,
    /// Where the volume is in use, if this is a second copy of it.
    original: Option<String>,
    /// Why it may be the volume's best copy, though it is not the one in use.
    warning: Option<String>,
}

impl Purging<'_> {
    /// Trash, and a source that a move has set aside, are no longer in their directory.
    fn has_left_its_directory(&self) -> bool {
        self.stray.kind == StrayKind::Trash || self.stray.superseded_by.is_some()
    }

    fn place(&self) -> String {
        format!("{}:{}", self.node, self.stray.volume.path)
    }
}

impl Task for Purging<'_> {
    fn subject(&self) -> String {
        format!("{} at {}", self.stray.name, self.place())
    }

    fn describe(&self) -> String {
        let (record, claim) = (&self.stray.volume, &self.stray.volume.claim);
        let owner = match claim.name.as_str() {
            "" => "an unknown claim".to_owned(),
            name => format!("claim {}/{name}", claim.namespace),
        };
        let kept = self.original.as_ref().map(|at| format!(" The copy in use, at {at}, stays."));
        let warning = self.warning.as_ref().map(|warning| format!("\n  warning: {warning}"));
        let age = if self.stray.superseded_by.is_some() { ", as it was before a move" } else { "" };
        // Another copy may have that directory by now.
        let what = match self.has_left_its_directory() {
            true => self.subject(),
            false => format!("{}:{}", self.node, record.location()),
        };
        format!(
            "Erase {what} for good: the {} {} of {owner}{age}.{}{}",
            record.size,
            if record.snapshot.is_some() { "snapshot" } else { "volume" },
            kept.unwrap_or_default(),
            warning.unwrap_or_default()
        )
    }
}

pub fn purge(cluster: &Cluster, options: &Purge) -> Result {
    let world = cluster.read_world()?;
    let foreign = ForeignPvs::read(cluster, &world)?;
    let from = options.from.as_ref();
    let named = options
        .volumes
        .iter()
        .filter_map(|it| plan(cluster, &world, &foreign, from, it).transpose());
    let plan =
        if options.trash { plan_trash(cluster, &world, &foreign, from) } else { named.collect() };
    options.consent.carry_out(plan, |Purging { node, stray, .. }| {
        ask_agent(cluster, node, "commands", |id, expires| NodeCommand {
            id,
            expires,
            action: NodeAction::Purge,
            path: stray.volume.path.clone(),
            disk: stray.volume.disk.clone(),
            volume: Some(stray.name.clone()),
        })
    })
}

/// A copy that may be its volume's best is erased only by its name.
fn plan_trash<'a>(
    cluster: &Cluster,
    world: &'a World,
    foreign: &ForeignPvs,
    from: Option<&Place>,
) -> Vec<Result<Purging<'a>>> {
    if world.pool_nodes().flat_map(|it| &it.status).any(|it| it.strays.len() >= LISTED_STRAYS) {
        note("A node has more in its trash than it lists at a time; run purge again afterwards.");
    }
    let trash = world
        .strays()
        .filter(|(_, it)| it.expires.is_some() && cluster.includes(&it.volume.claim.namespace));
    // Once its latest copy is in the trash, those from before a move are worth no more than that.
    let is_deleted = |name: &str| {
        let volume = CopyName::from(name).volume();
        world.strays().any(|(_, it)| {
            it.expires.is_some()
                && it.superseded_by.is_none()
                && CopyName::from(it.name.as_str()).volume() == volume
        })
    };
    let planned = trash.filter_map(|(pool_node, stray)| {
        let place =
            Place { node: pool_node.meta.name().into(), path: Some(stray.volume.path.clone()) };
        if from.is_some_and(|from| !from.includes(&place.node, &stray.volume.path)) {
            return None;
        }
        Some(match plan(cluster, world, foreign, Some(&place), &stray.name).transpose()? {
            Ok(copy) if is_deleted(&stray.name) => Ok(Purging { warning: None, ..copy }),
            Ok(Purging { warning: Some(why), .. }) => Err(Error::Refused(format!(
                "{name} stays: {why}. To erase it all the same, run `kubectl localpool purge \
                 {name} --from {place}`",
                name = stray.name
            ))),
            other => other,
        })
    });
    planned.collect()
}

/// `None` if it is purged already.
fn plan<'a>(
    cluster: &Cluster,
    world: &'a World,
    foreign: &ForeignPvs,
    from: Option<&Place>,
    name: &str,
) -> Result<Option<Purging<'a>>> {
    // A snapshot goes by its handle, also after it has moved.
    let has_handle = |stray: &Stray| CopyName::from(stray.name.as_str()).volume().as_str() == name;
    let snapshots = world.stray_snapshots().filter(|(_, it)| it.name == name || has_handle(it));
    let copies = (world.strays().filter(|(_, stray)| stray.name == name).chain(snapshots))
        .map(|(pool_node, stray)| Purging {
            node: pool_node.meta.name().into(),
            stray,
            original: None,
            warning: None,
        })
        .filter(|it| from.is_none_or(|at| at.includes(&it.node, &it.stray.volume.path)));
    let mut copies: Vec<Purging> = copies.collect();
    if copies.len() > 1 {
        let places: Vec<String> = copies.iter().map(Purging::place).collect();
        return Err(Error::Refused(format!(
            "{name} has several copies ({}); name the one to erase with --from NODE:PATH",
            places.join(", ")
        )));
    }
    let copy_name = CopyName::from(name);
    let volume_name = copy_name.volume();
    let is_active = world.active_copy_name(&volume_name) == copy_name;
    let pv = world.pv(&volume_name).filter(|_| is_active);
    let in_use = world.copy(&copy_name).map(|used| (used, &used.spec.node, &used.spec.volume));
    let Some(mut copy) = copies.pop() else {
        let is_meant = |(_, node, record): (_, _, &localpool_api::VolumeRecord)| {
            from.is_none_or(|at| at.includes(node, &record.path))
        };
        if let Some(content) = world
            .copies_of_snapshot(&volume_name)
            .next()
            .and(world.contents_of(&volume_name).next())
        {
            return Err(still_named(name, content));
        }
        if !is_active && in_use.is_some_and(is_meant) {
            return Err(Error::Refused(format!(
                "{name} is still used by a move or a restore, so nothing is erased; `kubectl localpool doctor` says what that waits for"
            )));
        }
        if in_use.map_or(pv.is_some(), is_meant) {
            // Whoever names a place is after a second copy, and must not be sent to the original.
            let advice = match from {
                Some(_) => "",
                None => "; to give up the data that is in use, delete its claim and then its PV",
            };
            return Err(Error::Refused(format!(
                "{name} still has its PV, so nothing is erased{advice}"
            )));
        }
        note(format!("No node reports an orphan or trash named {name}."));
        let others = world.strays().map(|(_, stray)| CopyName::from(stray.name.as_str()));
        for other in others.filter(|it| it.volume().as_str() == name && *it != copy_name) {
            note(format!(
                "The volume has a copy named {other}, which is erased only by that name."
            ));
        }
        return Ok(None);
    };
    let namespace = &copy.stray.volume.claim.namespace;
    if !cluster.includes(namespace) {
        return Err(Error::Refused(format!(
            "{name} is not a volume of namespace {}; to erase it, leave out --namespace",
            cluster.namespace()
        )));
    }
    if copy.stray.volume.snapshot.is_some() {
        let kept = world.kept_snapshot(&volume_name).filter(|it| world.is_intact(it));
        copy.original = kept.map(|it| format!("{}:{}", it.spec.node, it.spec.volume.location()));
        return match world.contents_of(&volume_name).next() {
            Some(content) if kept.is_none() => Err(still_named(name, content)),
            _ => Ok(Some(copy)),
        };
    }
    check_not_switching(world, &volume_name).map_err(Error::Refused)?;
    let awaits_it =
        |pv: &&Pv| pv.is_being_replaced() && pv.replaced_by.as_ref() == Some(&copy_name);
    if let Some(pv) = world.pvs().find(awaits_it) {
        return Err(Error::Refused(format!(
            "{name} is not erased, since `restore --replace` is giving it to claim {}; `kubectl \
             localpool doctor` says how to finish that, or go back",
            pv.claim_key()
        )));
    }
    let record = &copy.stray.volume;
    if !copy.has_left_its_directory() {
        foreign.check_apart(&copy.node, &record.path, &record.directory, "")?;
        if let Some(pod) = world.pod_left_on(&copy.node, record) {
            let pod = &pod.meta.key;
            return Err(Error::Refused(format!("pod {pod} may still use {name}; stop it first")));
        }
    }
    // The agent does not see a hostPath volume's mounts, so it could not refuse this.
    let claim = world.claim(&Key::new(namespace, &record.claim.name));
    if let Some(claim) = claim
        .filter(|it| it.volume.as_ref() == Some(&volume_name) && world.pv(&volume_name).is_none())
    {
        return Err(Error::Refused(format!(
            "claim {} still names {volume_name}, and its pods may be using it; run `kubectl localpool restore {volume_name}`, or delete the claim first",
            claim.meta.key
        )));
    }
    if let Some((used, node, record)) = in_use.filter(|_| pv.is_some()) {
        if !world.is_intact(used) {
            return Err(Error::Refused(format!(
                "PV {volume_name} cannot reach its data at {node}:{}, so the copy at {place} may be the only one; `kubectl localpool doctor` says what to do",
                record.location(),
                place = copy.place()
            )));
        }
        copy.original = Some(format!("{node}:{}", record.location()));
    } else {
        compare_with_other_epochs(world, &mut copy)?;
    }
    Ok(Some(copy))
}

fn still_named(name: &str, content: &Content) -> Error {
    let Key { namespace, name: snapshot } = &content.snapshot;
    Error::Refused(format!(
        "VolumeSnapshotContent {} still names {name}, so nothing is erased; to give it up, first run `kubectl delete volumesnapshot -n {namespace} {snapshot}`, and delete that content if it stays",
        content.meta.name()
    ))
}

/// Notes the copy that stays, or that none is known to. The successor of the copy in a PV is not erased.
fn compare_with_other_epochs(world: &World, copy: &mut Purging) -> Result {
    let name = CopyName::from(copy.stray.name.as_str());
    let volume = name.volume();
    let active = world.active_copy(&volume).filter(|it| it.name != name);
    let is_superseded = copy.stray.superseded_by.is_some();
    if let Some(used) = active.filter(|it| world.is_intact(it)) {
        copy.original = Some(format!("{}:{}", used.spec.node, used.spec.volume.location()));
        copy.warning = (!is_superseded).then(|| {
            "the copy in use was not moved from this one, which may have writes that it lacks"
                .into()
        });
    } else if is_superseded {
        let later = latest_after(world, &name);
        copy.warning = Some(match later {
            Some(later) if later.is_stray(world) => {
                format!(
                    "its successor, {later}, has no PV; restore that first, to see that it works"
                )
            }
            _ => format!(
                "its successor, {}, is not known to be intact, so this may be the volume's only copy",
                later.map_or("a later copy".into(), |it| it.to_string())
            ),
        });
    } else if world.pv(&volume).is_some_and(|pv| pv.ours.is_some() && pv.copy != name) {
        return Err(Error::Refused(format!(
            "PV {volume} cannot reach its data, so the copy at {} may be the only one, or the newest; `kubectl localpool doctor` says what to do",
            copy.place()
        )));
    }
    Ok(())
}
