//! `mend`: has an agent write its damaged or missing files anew. It changes no data.

use localpool_api::{NodeName, PathStatus, Reason, Repair};
use localpool_plan::{
    model::{Stage, VolumeCopy, World, mend_advice},
    rules::agent_version::check_agent_version,
};

use super::agent::ask_agent;
use crate::{
    cli::{Mend, Place},
    cluster::Cluster,
    consent::Task,
    error::{Error, Result},
    foreign_pvs::ForeignPvs,
};

struct Mending {
    node: NodeName,
    /// `None` on a node without paths, where only `paths.json` can be damaged.
    path: Option<String>,
    directories: Vec<String>,
    /// What the agent has reported so far. It looks again for itself.
    findings: Vec<String>,
}

impl Task for Mending {
    fn subject(&self) -> String {
        self.path.as_ref().map_or(self.node.to_string(), |path| format!("{}:{path}", self.node))
    }

    fn describe(&self) -> String {
        let findings: String = self.findings.iter().map(|it| format!("\n  {it}")).collect();
        format!(
            "Check localpool's own files for {}, and rewrite those that are damaged or \
             missing.{findings}",
            self.subject()
        )
    }
}

pub fn mend(cluster: &Cluster, Mend { place, directories, consent }: &Mend) -> Result {
    let Place { node, path } = place;
    let world = cluster.read_world()?;
    check_agent_version(&world, node).map_err(Error::Refused)?;
    let status = world.pool_node(node).and_then(|pool_node| pool_node.status.as_ref());
    let paths = status.iter().flat_map(|status| &status.paths);
    let paths: Vec<_> = paths.filter(|found| place.includes(node, &found.path)).collect();
    match path {
        Some(path) if paths.is_empty() => {
            return Err(Error::NotFound(format!("path {path} on {node}")));
        }
        None if !directories.is_empty() => {
            return Err(Error::Refused(format!(
                "--directory needs the path too, as {node}:/mnt/data"
            )));
        }
        _ => {}
    }
    let relative = |directory: &String| {
        let inside = path.as_ref().and_then(|path| directory.strip_prefix(&format!("{path}/")));
        inside.unwrap_or(directory).trim_end_matches('/').to_owned()
    };
    let directories: Vec<String> = directories.iter().map(relative).collect();
    if let Some(path) = path {
        let foreign = ForeignPvs::read(cluster, &world)?;
        directories.iter().try_for_each(|it| foreign.check_apart(node, path, it, ""))?;
    }
    let mending = |found: Option<&PathStatus>| {
        let of_node =
            status.and_then(|it| it.fault.as_ref()).map(|_| "write paths.json".to_owned());
        let of_path = found.map(|found| findings(cluster, &world, node, found, &directories));
        Ok(Mending {
            node: node.clone(),
            path: found.map(|found| found.path.clone()),
            directories: directories.clone(),
            findings: of_node.into_iter().chain(of_path.unwrap_or_default()).collect(),
        })
    };
    let plan = match paths.is_empty() {
        true => vec![mending(None)],
        false => paths.into_iter().map(Some).map(mending).collect(),
    };
    consent.carry_out(plan, |mending| {
        ask_agent(cluster, node, "repairs", |id, expires| Repair {
            id,
            expires,
            path: mending.path.clone(),
            namespace: cluster.chosen_namespace.clone(),
            directories: mending.directories.clone(),
        })
    })
}

fn findings(
    cluster: &Cluster,
    world: &World,
    node: &NodeName,
    found: &PathStatus,
    directories: &[String],
) -> Vec<String> {
    let mut findings = Vec::new();
    // The target of a move gets no record from `mend`, and no pod starts on it.
    let copies = || {
        let on_path = world.copies_on(node).filter(|it| it.spec.volume.path == found.path);
        on_path.filter(|it| it.stage() != Stage::Filling)
    };
    if found.fault.as_ref().is_some_and(|fault| fault.reason == Reason::IdentityDamaged) {
        findings.push(match directories {
            [] => "write the disk's identity, if its records show which disk it is".to_owned(),
            _ => {
                let claims: Vec<_> = copies().map(|copy| copy.claim_key().to_string()).collect();
                format!(
                    "treat this as the disk of claims [{}], without proof; their pods start on \
                     whatever each directory holds, even if it is empty",
                    claims.join(", ")
                )
            }
        });
    }
    for copy in copies() {
        let (name, claim) = (&copy.name, copy.claim_key());
        let fault = copy.fault();
        // A deletion that the record holds up has another reason, and gives the same advice.
        let lacks_record =
            fault.is_some_and(|it| it.message.contains(&mend_advice(node, &found.path)));
        if lacks_record && found.fault.is_none() && cluster.includes(&claim.namespace) {
            let pv = world.pv(&name.volume());
            let fate = match pv.is_some_and(|pv| pv.is_committed_to(name) && pv.is_deletable()) {
                true => "; that claim is deleted, so the volume's deletion then goes on",
                false => "",
            };
            findings.push(format!(
                "write a record for volume {name} of claim {claim} as the cluster describes \
                 it{fate}"
            ));
        }
    }
    let record =
        |directory| format!("write a record for {directory}, which can then be restored or purged");
    let unrecorded = world
        .pool_node(node)
        .into_iter()
        .flat_map(|pool_node| world.unrecorded_in(pool_node, found));
    for (directory, origin) in unrecorded {
        if cluster.includes(origin.claim.map_or("", |(namespace, _)| namespace)) {
            findings.push(record(directory));
        }
    }
    for directory in directories {
        let is_there = |copy: &&VolumeCopy| {
            let of = &copy.spec.volume;
            (&of.path, Some(&of.disk), &of.directory)
                == (&found.path, found.disk.as_ref(), directory)
        };
        findings.push(match copies().find(is_there) {
            Some(copy) => format!(
                "treat {directory} as the data of claim {}, without proof; its pods then start on \
                 it",
                copy.claim_key()
            ),
            None => record(directory),
        });
    }
    findings
}
