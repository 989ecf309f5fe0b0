//! `restore --replace`: checks every claim before the first is changed, since a pod needs all of its
//! claims on one node.

use localpool_plan::{
    model::{Owner, Timestamp, World},
    reconcile::repair::replace::Replace,
};

use super::{
    drive::{apply, drive},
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
    let world = cluster.read_world()?;
    let mut all: Vec<Replace> = Vec::new();
    for name in &options.volumes {
        let (subject, from) = (subject(cluster, name), options.from.as_ref());
        let planned = Replace::new(&world, &subject, from, cluster.namespace(), Timestamp::now());
        let Some(mut replace) = planned.map_err(Error::Refused)? else {
            say(format!(
                "Nothing to do for {name}: it is restored already. To swap in other data, name a volume that `kubectl localpool status` lists."
            ))?;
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
    all.iter().try_for_each(|replace| say(describe(replace)))?;
    if all.is_empty() || !options.consent.confirm(true)? {
        return Ok(());
    }

    // No pod may start while only some of its claims have their earlier data.
    let progress = spinner("replacing".into());
    all.iter().filter_map(|it| it.release.clone()).try_for_each(|it| drive(cluster, it))?;
    all.iter().filter_map(|it| it.restore.clone()).try_for_each(|it| drive(cluster, it))?;
    all.iter().flat_map(|it| it.trashings.clone()).try_for_each(|it| drive(cluster, it))?;
    progress.finish_and_clear();
    all.iter().try_for_each(|replace| say(format!("claim {}: done", replace.claim)))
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
    for pod in replace.release.iter().flat_map(|release| &release.pods) {
        let fate = if pod.owner == Owner::None { ", which nothing will create again" } else { "" };
        lines.push(format!("  delete pod {}{fate}", pod.meta.name()));
    }
    for trashing in &replace.trashings {
        let (copy, retention) = (&trashing.copy, trashing.retention);
        lines.push(format!(
            "  put {copy}, the volume that it replaces, in the trash. It is erased after {retention}; until then `kubectl localpool restore {copy} --replace` swaps it back"
        ));
    }
    lines.join("\n")
}
