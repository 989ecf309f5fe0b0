//! The data that `restore` could bring back, and which of it the user means.

use localpool_api::{Intent, NodeName, Phase, Reason, StrayKind, VolumeRecord};
use localpool_plan::{
    World,
    view::{Key, Pv, PvPhase, Volume},
};

use crate::{
    cli::claim_name,
    cluster::Cluster,
    error::{Error, Result},
};

/// Data that no claim can reach.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub node: NodeName,
    pub record: VolumeRecord,
    /// Somebody deleted its claim, so it comes back only when it is named.
    pub deleted: bool,
    /// It holds no directory, so it can be given another than the one that it had.
    pub in_trash: bool,
}

impl Candidate<'_> {
    pub fn claim_key(&self) -> Key {
        Key::of_claim(&self.record.claim)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.node, self.record.path)
    }

    pub fn is_at(&self, pv: &Pv) -> bool {
        pv.ours.as_deref().is_some_and(|(node, of)| {
            (node, &of.disk, of.location())
                == (&self.node, &self.record.disk, self.record.location())
        })
    }

    /// The namespace of data that was recorded anew may be unknown. It then suits any.
    pub fn is_in_namespace_of(&self, cluster: &Cluster) -> bool {
        let namespace = &self.record.claim.namespace;
        namespace.is_empty() || cluster.includes(namespace)
    }
}

pub fn candidates(world: &World) -> Vec<Candidate<'_>> {
    let strays = world.strays().filter_map(|(site, stray)| {
        let in_trash = stray.kind == StrayKind::Trash;
        let is_being_erased = in_trash && stray.expires.is_none();
        (!is_being_erased).then(|| Candidate {
            name: &stray.name,
            node: site.meta.name().into(),
            record: stray.volume.clone(),
            deleted: stray.kind != StrayKind::Orphan,
            in_trash,
        })
    });
    let mut all: Vec<Candidate> = strays.collect();
    for candidate in world.volumes().filter_map(|volume| of_pool_volume(world, volume)) {
        let is_restoring =
            world.volume(candidate.name).is_some_and(|it| it.spec.intent == Intent::Adopt);
        match all.iter_mut().find(|it| it.name == candidate.name && it.place() == candidate.place())
        {
            None => all.push(candidate),
            // An interrupted restore has left its PoolVolume. The agent may take the data out of the
            // trash for it at any moment, or has done so and not reported it. So this run must ask
            // for the directory that the PoolVolume names.
            Some(trash) if trash.in_trash && is_restoring => {
                trash.record.directory = candidate.record.directory;
            }
            Some(_) => {}
        }
    }
    all
}

fn of_pool_volume<'a>(world: &World, volume: &'a Volume) -> Option<Candidate<'a>> {
    let name = volume.meta.name();
    let fault = volume.status.as_ref().and_then(|status| status.fault.as_ref());
    let in_trash = fault.is_some_and(|fault| fault.reason == Reason::DirectoryTaken);
    let pv = world.pv(name);
    let was_interrupted = pv.is_none() && volume.spec.intent == Intent::Adopt;
    // Setting its PV to Retain saves it, even while its disk does not answer.
    let awaits_erasing = volume.spec.intent == Intent::Erase && !volume.in_phase(Phase::Done);
    if !world.is_intact(volume) && !in_trash && !was_interrupted && !awaits_erasing {
        return None;
    }
    let deleted = match pv {
        None => {
            let claim = world.claim(&volume.claim_key());
            claim.filter(|claim| claim.volume.as_deref() == Some(name)).map(|_| false)
        }
        Some(pv) if pv.phase == PvPhase::Released => Some(true),
        Some(pv) => (in_trash && pv.ours.is_some()).then_some(false),
    }?;
    let (node, record) = (volume.spec.node.clone(), volume.spec.volume.clone());
    Some(Candidate { name, node, record, deleted, in_trash })
}

/// The candidate that a volume's name or `pvc/NAME` stands for. `None` if it is restored already.
pub fn choose<'a>(
    cluster: &Cluster,
    world: &World,
    all: &[Candidate<'a>],
    name: &str,
) -> Result<Option<Candidate<'a>>> {
    let claim = claim_name(name).map(|name| Key::new(cluster.namespace(), name));
    let named =
        |candidate: &&Candidate| candidate.name == name || Some(candidate.claim_key()) == claim;
    let found: Vec<_> = all.iter().filter(named).collect();
    if let Some(other) = found.iter().find(|candidate| !candidate.is_in_namespace_of(cluster)) {
        return Err(Error::Refused(format!(
            "{name} is the volume of claim {}, which is not in namespace {}",
            other.claim_key(),
            cluster.namespace()
        )));
    }
    let has_pv = world.pv(name).is_some()
        || claim.and_then(|key| world.claim(&key)).is_some_and(|c| c.volume.is_some());
    match (found.is_empty(), has_pv) {
        (false, _) => only(found).map(Some),
        (true, true) if let Some(fault) = world.volume(name).and_then(Volume::mendable_fault) => {
            Err(Error::Refused(format!("{name} has to be mended first: {}", fault.message)))
        }
        (true, true) => Ok(None),
        (true, false) => Err(Error::Refused(format!(
            "no node reports data of {name}; `kubectl localpool status` lists what can be restored, on the paths that a NodePathConfig names"
        ))),
    }
}

pub fn only<'a>(found: Vec<&Candidate<'a>>) -> Result<Candidate<'a>> {
    if let [only] = found.as_slice() {
        return Ok((*only).clone());
    }
    let each = found.iter().map(|it| format!("{} --from {}", it.name, it.place()));
    Err(Error::Refused(format!(
        "there are several volumes to choose from; name one of these: {}",
        each.collect::<Vec<_>>().join(", ")
    )))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::{
        api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::Time,
    };
    use localpool_api::{PoolNode, PoolNodeStatus, PoolVolume, PoolVolumeSpec, Stray};

    use super::*;

    #[test]
    fn a_second_restore_from_the_trash_keeps_the_directory_that_the_first_chose() {
        let mut record = VolumeRecord { directory: "db".into(), ..Default::default() };
        (record.claim.namespace, record.claim.name) = ("shop".into(), "db".into());
        let (kind, expires) = (StrayKind::Trash, Some(Time(Default::default())));
        let trash = Stray { name: "pvc-1".into(), kind, expires, volume: record.clone() };
        let mut node = PoolNode::new("node1", Default::default());
        node.status = Some(PoolNodeStatus { strays: vec![trash], ..Default::default() });
        let mut world = World::default();
        world.put(node);
        let directories = |world: &World| -> Vec<String> {
            candidates(world).into_iter().map(|it| it.record.directory).collect()
        };
        assert_eq!(directories(&world), ["db"]);

        let mut claim = PersistentVolumeClaim::default();
        (claim.metadata.namespace, claim.metadata.name) = (Some("shop".into()), Some("db".into()));
        claim.spec.get_or_insert_default().volume_name = Some("pvc-1".into());
        let volume = VolumeRecord { directory: "pvc-1_shop_db".into(), ..record };
        let (node, intent) = ("node1".into(), Intent::Adopt);
        let spec = PoolVolumeSpec { node, volume, intent, ..Default::default() };
        world.put(claim);
        world.put(PoolVolume::new("pvc-1", spec));

        assert_eq!(directories(&world), ["pvc-1_shop_db"]);
    }
}
