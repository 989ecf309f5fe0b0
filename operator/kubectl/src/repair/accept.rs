//! `accept`: gives up the disk that a path should hold, for the one that is there.

use localpool_api::{NodeAction, NodeCommand, NodeName, PathStatus, Reason};
use localpool_plan::model::{VolumeCopy, World};

use super::{agent::ask_agent, mend};
use crate::{
    cli::{Mend, Place},
    cluster::Cluster,
    consent::{Consent, Task},
    error::{Error, Result},
    output::note,
};

struct Acceptance {
    node: NodeName,
    path: String,
    /// The identity that is given up.
    disk: String,
    lost_claims: Vec<String>,
}

impl Task for Acceptance {
    fn subject(&self) -> String {
        format!("{}:{}", self.node, self.path)
    }

    fn describe(&self) -> String {
        format!(
            "Accept whatever is at {} now, in place of disk {}.\nThese claims stay lost until they are released or restored: [{}]",
            self.subject(),
            self.disk,
            self.lost_claims.join(", ")
        )
    }
}

pub fn accept(cluster: &Cluster, place: &Place, consent: Consent) -> Result {
    let node = &place.node;
    let path = (place.path.as_ref())
        .ok_or_else(|| Error::Refused(format!("name the path too, as {node}:/mnt/data")))?;
    let world = cluster.wait(&format!("the agent on {node} to report on {path}"), || {
        Ok(Some(cluster.read_world()?).filter(|world| !is_report_behind(world, node, path)))
    })?;
    let found = world.pool_node(node).and_then(|pool_node| pool_node.report_on(path));
    let found = found.ok_or_else(|| Error::NotFound(format!("path {path} on {node}")))?;
    let plan = match (&found.fault, &found.disk) {
        (None, _) => Vec::new(),
        (Some(fault), _) if fault.reason == Reason::IdentityDamaged => {
            note("The disk's identity is only damaged, so it is repaired and no volume is lost.");
            return mend(cluster, &Mend { place: place.clone(), directories: Vec::new(), consent });
        }
        (Some(fault), Some(disk))
            if matches!(fault.reason, Reason::DiskMissing | Reason::DiskChanged) =>
        {
            vec![plan(cluster, &world, node, path, disk)]
        }
        (Some(fault), _) => {
            let why = format!("accepting a disk would not fix this: {}", fault.message);
            return Err(Error::Refused(why));
        }
    };
    consent.carry_out(plan, |acceptance| {
        ask_agent(cluster, node, "commands", |id, expires| NodeCommand {
            id,
            expires,
            action: NodeAction::Accept,
            path: acceptance.path.clone(),
            disk: acceptance.disk.clone(),
            volume: None,
        })
    })
}

/// Whether a volume already says that the path's disk is gone, and the node's report does not yet.
/// That volume's claim advises this command, which must not answer that there is nothing to do.
fn is_report_behind(world: &World, node: &NodeName, path: &str) -> bool {
    let found = world.pool_node(node).and_then(|pool_node| pool_node.report_on(path));
    let Some(PathStatus { fault: None, disk: Some(disk), .. }) = found else {
        return false;
    };
    let of_disks = [Reason::DiskMissing, Reason::DiskChanged, Reason::IdentityDamaged];
    world
        .copies_on(node)
        .filter(|copy| copy.spec.volume.path == path && copy.spec.volume.disk == *disk)
        .filter_map(VolumeCopy::why_unavailable)
        .any(|fault| of_disks.contains(&fault.reason))
}

fn plan(
    cluster: &Cluster,
    world: &World,
    node: &NodeName,
    path: &str,
    disk: &str,
) -> Result<Acceptance> {
    let lost = world.copies_on(node).filter(|copy| copy.spec.volume.disk == disk);
    let lost: Vec<_> = lost.map(|copy| copy.claim_key()).collect();
    if let Some(other) = lost.iter().find(|claim| !cluster.includes(&claim.namespace)) {
        return Err(Error::Refused(format!(
            "the old disk also holds claim {other}, of another namespace; to accept a disk for all of them, leave out --namespace"
        )));
    }
    let lost_claims = lost.iter().map(ToString::to_string).collect();
    Ok(Acceptance { node: node.clone(), path: path.into(), disk: disk.into(), lost_claims })
}

#[cfg(test)]
mod tests {
    use localpool_api::{
        Cause, Phase, PoolNode, PoolNodeStatus, PoolVolume, PoolVolumeSpec, PoolVolumeStatus,
        VolumeRecord,
    };

    use super::*;

    /// A volume on disk `old`, in a path where the node's report expects `disk`.
    fn world(of_volume: Reason, disk: &str, of_path: Option<Reason>) -> World {
        let (path, cause) = (String::from("/mnt/a"), |reason| Cause::new(reason, ""));
        let record = VolumeRecord { path: path.clone(), disk: "old".into(), ..Default::default() };
        let spec = PoolVolumeSpec { node: "node1".into(), volume: record, ..Default::default() };
        let (phase, fault) = (Phase::Unavailable, Some(cause(of_volume)));
        let mut volume = PoolVolume::new("pvc-1", spec);
        volume.status = Some(PoolVolumeStatus { phase, fault, ..Default::default() });

        let (disk, fault) = (Some(disk.into()), of_path.map(cause));
        let paths = vec![PathStatus { path, disk, fault, ..Default::default() }];
        let mut node = PoolNode::new("node1", Default::default());
        node.status = Some(PoolNodeStatus { paths, ..Default::default() });

        let mut world = World::default();
        world.put(volume);
        world.put(node);
        world
    }

    #[test]
    fn a_report_is_awaited_only_while_it_lacks_a_fault_of_the_disk_that_a_volume_has() {
        let table = [
            (Reason::DiskMissing, "old", None, true),
            (Reason::DiskChanged, "old", None, true),
            (Reason::IdentityDamaged, "old", None, true),
            (Reason::DiskMissing, "old", Some(Reason::DiskMissing), false),
            (Reason::DiskMissing, "old", Some(Reason::IdentityDamaged), false),
            (Reason::DiskChanged, "accepted", None, false),
            (Reason::DataMissing, "old", None, false),
        ];
        for (of_volume, disk, of_path, expected) in table {
            let world = world(of_volume, disk, of_path);
            let is_behind = is_report_behind(&world, &"node1".into(), "/mnt/a");
            assert_eq!(is_behind, expected, "{of_volume}, {disk}, {of_path:?}");
        }
    }
}
