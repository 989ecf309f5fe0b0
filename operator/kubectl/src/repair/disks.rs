//! `accept` and `purge`: commands that a node's agent checks and carries out.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{NodeAction, NodeCommand, PoolNode, Reason, names};
use localpool_plan::{
    Timestamp, World, after,
    view::{Key, Site},
};
use serde_json::json;

use crate::{
    cli::Place,
    cluster::Cluster,
    consent::{Consent, Task},
    error::{Error, Result},
};

const VALID_FOR: Duration = Duration::from_secs(300);

struct Order {
    node: String,
    action: NodeAction,
    path: String,
    disk: String,
    volume: Option<String>,
    plan: String,
}

impl Task for Order {
    fn subject(&self) -> String {
        self.volume.clone().unwrap_or_else(|| format!("{}:{}", self.node, self.path))
    }

    fn describe(&self) -> String {
        self.plan.clone()
    }
}

pub fn accept(cluster: &Cluster, place: &Place, consent: Consent) -> Result {
    let plan = acceptance(&cluster.snapshot()?, place).transpose();
    consent.carry_out(plan.into_iter().collect(), |order| send(cluster, order))
}

fn acceptance(world: &World, Place { node, path }: &Place) -> Result<Option<Order>> {
    let path = path
        .as_ref()
        .ok_or_else(|| Error::Refused(format!("name the path too, as {node}:/mnt/data")))?;
    let mut paths =
        world.site(node).into_iter().flat_map(|site| &site.status).flat_map(|s| &s.paths);
    let found = paths.find(|found| found.path == *path);
    let found = found.ok_or_else(|| Error::NotFound(format!("path {path} on {node}")))?;
    let Some(fault) = &found.fault else { return Ok(None) };
    let (Reason::DiskMissing | Reason::DiskChanged, Some(disk)) = (fault.reason, &found.disk)
    else {
        return Err(Error::Refused(format!(
            "accepting a disk would not mend this: {}",
            fault.message
        )));
    };
    let lost = world.volumes_on(node).filter(|volume| volume.spec.volume.disk == *disk);
    let lost: Vec<String> = lost.map(|volume| volume.claim_key().to_string()).collect();
    let plan = format!(
        "Accept whatever is at {node}:{path} now, in place of disk {disk}.\nThese claims stay lost until they are released or restored: [{}]",
        lost.join(", ")
    );
    let (node, path, disk) = (node.to_string(), path.clone(), disk.clone());
    Ok(Some(Order { node, action: NodeAction::Accept, path, disk, volume: None, plan }))
}

pub fn purge(cluster: &Cluster, volumes: &[String], consent: Consent) -> Result {
    let world = cluster.snapshot()?;
    let plan = volumes.iter().flat_map(|name| purges(&world, name)).collect();
    consent.carry_out(plan, |order| send(cluster, order))
}

fn purges(world: &World, name: &str) -> Vec<Result<Order>> {
    let copies = world.strays().filter(|(_, stray)| stray.name == name);
    let orders = copies.map(|(site, stray)| {
        let (node, record) = (site.meta.name(), &stray.volume);
        let plan = format!(
            "Erase {node}:{} for good: the {} volume of claim {}/{}.",
            record.location(),
            record.size,
            record.claim.namespace,
            record.claim.name
        );
        let (path, disk) = (record.path.clone(), record.disk.clone());
        Ok(Order {
            node: node.into(),
            action: NodeAction::Purge,
            path,
            disk,
            volume: Some(name.into()),
            plan,
        })
    });
    let orders: Vec<_> = orders.collect();
    if !orders.is_empty() {
        orders
    } else if world.pv(name).is_some() || world.volume(name).is_some() {
        vec![Err(Error::Refused(format!(
            "{name} is no orphan and not in the trash; delete its claim and PV first"
        )))]
    } else {
        crate::output::note(format!("No node reports an orphan or trash named {name}."));
        Vec::new()
    }
}

fn send(cluster: &Cluster, order: &Order) -> Result {
    let (key, now) = (Key::global(&order.node), Timestamp::now());
    let command = NodeCommand {
        id: names::digest(&format!("{now} {}", order.subject())),
        expires: Time(after(now, VALID_FOR)),
        action: order.action,
        path: order.path.clone(),
        disk: order.disk.clone(),
        volume: order.volume.clone(),
    };
    let refusal = cluster.wait(&format!("the agent on {key}"), || {
        let Some(site) = cluster.get::<PoolNode>(&key)?.map(Site::from) else { return Ok(None) };
        if !site.spec.commands.iter().any(|sent| sent.id == command.id) {
            let commands = [site.spec.commands.as_slice(), std::slice::from_ref(&command)].concat();
            let unchanged = json!({ "resourceVersion": site.meta.version });
            let patch = json!({ "metadata": unchanged, "spec": { "commands": commands } });
            match cluster.patch::<PoolNode>(&site.meta, patch) {
                Err(error) if !error.has_code(409) => return Err(error),
                _ => {}
            }
        }
        let mut answers = site.status.into_iter().flat_map(|status| status.answers);
        Ok(answers.find(|answer| answer.id == command.id).map(|answer| answer.refusal))
    })?;
    refusal.map_or(Ok(()), |why| Err(Error::Refused(format!("the agent on {key} refused: {why}"))))
}
