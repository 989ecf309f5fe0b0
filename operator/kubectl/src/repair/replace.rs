//! `restore --replace`: checks every claim before the first is changed, since a pod needs all of its
//! claims on one node.

use localpool_plan::{
    model::{CopyName, Timestamp, World},
    reconcile::repair::replace::Replace,
    rules::claim::earlier_data::{replace_command, siblings_with_earlier_data},
};

use super::{
    drive::{apply, drive},
    release::pod_deletion,
    restore::{check_namespace, subject},
};
use crate::{
    cli,
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    output::{say, spinner},
};

pub fn replace(cluster: &Cluster, options: &cli::Restore) -> Result {
    let (shown, notes) = plan(cluster, options)?;
    notes.iter().try_for_each(say)?;
    shown.iter().try_for_each(|replace| say(describe(replace)))?;
    if shown.is_empty() || !options.consent.confirm(true)? {
        return Ok(());
    }
    // The question may have been open for long enough for the trash to expire.
    let (all, _) = plan(cluster, options)?;
    if !all.iter().map(volumes_in).eq(shown.iter().map(volumes_in)) {
        return Err(Error::Refused("the volumes have changed since the plan was shown, so nothing was done; run this again".into()));
    }

    // No pod may start while only some of its claims have their earlier data.
    let progress = spinner("replacing".into());
    all.iter().filter_map(|it| it.release.clone()).try_for_each(|it| drive(cluster, it))?;
    all.iter().filter_map(|it| it.restore.clone()).try_for_each(|it| drive(cluster, it))?;
    all.iter().flat_map(|it| it.trashings.clone()).try_for_each(|it| drive(cluster, it))?;
    progress.finish_and_clear();
    all.iter().try_for_each(|replace| say(format!("claim {}: done", replace.claim)))
}

/// What is to be done for each name, and what to say besides.
fn plan(cluster: &Cluster, options: &cli::Restore) -> Result<(Vec<Replace>, Vec<String>)> {
    let world = cluster.read_world()?;
    let (mut all, mut notes): (Vec<Replace>, _) = (Vec::new(), Vec::new());
    for name in &options.volumes {
        let (subject, from) = (subject(cluster, name), options.from.as_ref());
        let planned = Replace::new(&world, &subject, from, cluster.namespace(), Timestamp::now());
        let Some(mut replace) = planned.map_err(Error::Refused)? else {
            notes.push(format!(
                "Nothing to do for {name}: it is restored already. To swap in other data, name a \
                 volume that `kubectl localpool status` lists."
            ));
            continue;
        };
        check_namespace(cluster, name, &replace.claim)?;
        if all.iter().any(|other| other.claim == replace.claim) {
            return Err(Error::Refused(format!(
                "claim {} is meant twice; name one volume for it",
                replace.claim
            )));
        }
        dry_run(cluster, &world, &mut replace)?;
        all.push(replace);
    }
    for Replace { claim, .. } in &all {
        let siblings = siblings_with_earlier_data(&world, claim);
        let Some(left_out) = siblings.iter().find(|key| all.iter().all(|it| it.claim != **key))
        else {
            continue;
        };
        let danger = format!(
            "a pod of claim {claim} also uses claim {left_out}, which has earlier data too"
        );
        // Whoever names volumes has chosen each one.
        if options.volumes.iter().all(|name| cli::claim_name(name).is_some()) {
            return Err(Error::Refused(format!(
                "{danger}, and would start on a mix of old and new data. Run `{}`. To restore \
                 only one, name its volume",
                replace_command(&world, claim)
            )));
        }
        notes.push(format!("warning: {danger}, and is not restored"));
    }
    Ok((all, notes))
}

/// The copy that is restored, and those that go to the trash.
fn volumes_in(replace: &Replace) -> Vec<&CopyName> {
    let restored = replace.restore.iter().map(|restore| &restore.candidate.name);
    restored.chain(replace.trashings.iter().map(|trashing| &trashing.copy)).collect()
}

/// Fails unless the API server would take the new claim and the new PV.
fn dry_run(cluster: &Cluster, world: &World, replace: &mut Replace) -> Result {
    if let (Some(release), Some(restore)) = (&mut replace.release, &mut replace.restore) {
        let of_claim = release.check(world).map_err(Error::Refused)?;
        apply(cluster, release, of_claim.as_slice())?;
        let of_pv = restore.dry_run();
        apply(cluster, restore, &[of_pv])?;
    }
    Ok(())
}

fn describe(replace: &Replace) -> String {
    let mut lines = vec![
        replace
            .restore
            .as_ref()
            .map_or(format!("Claim {} has its earlier data.", replace.claim), Task::describe),
    ];
    lines.extend(replace.release.iter().flat_map(|release| &release.pods).map(pod_deletion));
    for trashing in &replace.trashings {
        let (copy, retention) = (&trashing.copy, trashing.retention);
        lines.push(format!(
            "  put {copy}, the volume that it replaces, in the trash. It is erased after \
             {retention}; until then `kubectl localpool restore {copy} --replace` swaps it back"
        ));
    }
    lines.join("\n")
}
