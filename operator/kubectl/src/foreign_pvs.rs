//! The local and hostPath PVs that are not localpool's. No agent knows of their directories, so the
//! commands that take a directory over, or erase one, look for them here.

use std::path::Path;

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::ListParams;
use localpool_api::NodeName;
use localpool_plan::{
    model::{Pv, World, overlap},
    rules::{place::Place, selector},
};

use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

pub struct ForeignPvs<'a> {
    world: &'a World,
    /// Each with its directory.
    pvs: Vec<(Pv, String)>,
}

/// The directory of a `local` or `hostPath` PV.
pub fn directory_of(pv: &PersistentVolume) -> Option<&str> {
    let spec = pv.spec.as_ref()?;
    let directory = (spec.local.as_ref().map(|local| &local.path))
        .or(spec.host_path.as_ref().map(|host| &host.path))?;
    Some(directory.trim_end_matches('/'))
}

impl<'a> ForeignPvs<'a> {
    pub fn read(cluster: &Cluster, world: &'a World) -> Result<Self> {
        let all = cluster.list::<PersistentVolume>(ListParams::default())?.into_iter();
        let on_nodes = all.filter_map(|pv| {
            let directory = directory_of(&pv)?.to_owned();
            Some((Pv::from(pv), directory))
        });
        Ok(Self { world, pvs: on_nodes.filter(|(pv, _)| pv.ours.is_none()).collect() })
    }

    /// A sentence for each that is tied to the node, and would go with it or with its path.
    pub fn describe_those_on(&self, place: &Place) -> Vec<String> {
        let node = self.world.node(&place.node);
        let here = self.pvs.iter().filter(|(pv, directory)| {
            let is_tied = pv.node_affinity.as_ref().zip(node);
            is_tied.is_some_and(|(affinity, node)| selector::matches_node(affinity, node))
                && place.path.as_ref().is_none_or(|path| Path::new(directory).starts_with(path))
        });
        let describe = |(pv, directory): &(Pv, String)| {
            format!(
                "PV {} at {directory} belongs to another provisioner; `kubectl localpool adopt` \
                 takes it over",
                pv.name
            )
        };
        here.map(describe).collect()
    }

    /// Fails if a PV other than `own` is, holds or lies in a directory of a path. One that shows the
    /// whole path, as for a backup, owns nothing in it.
    pub fn check_apart(&self, node: &NodeName, path: &str, directory: &str, own: &str) -> Result {
        let location = format!("{path}/{directory}");
        let is_on_node = |pv: &Pv| match (&pv.node_affinity, self.world.node(node)) {
            (Some(affinity), Some(node)) => selector::matches_node(affinity, node),
            _ => true,
        };
        let rival = self.pvs.iter().find(|(pv, theirs)| {
            pv.name.as_str() != own
                && overlap(theirs, &location)
                && !Path::new(path).starts_with(theirs)
                && is_on_node(pv)
        });
        rival.map_or(Ok(()), |(pv, theirs)| {
            Err(Error::Refused(format!(
                "{node}:{location} overlaps {theirs}, the directory of PV {}, so erasing it would \
                 damage that PV's data; move one of the two, or delete that PV if you no longer \
                 need its data",
                pv.name
            )))
        })
    }
}
