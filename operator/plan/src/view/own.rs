//! localpool's own kinds, without their metadata.

use localpool_api::{
    Bytes, Cause, ConfigStatus, LocalStoragePool, LocalStoragePoolSpec, NodePathConfig,
    NodePathConfigSpec, PathStatus, Phase, PoolNode, PoolNodeSpec, PoolNodeStatus, PoolStatus,
    PoolVolume, PoolVolumeSpec, PoolVolumeStatus, Reason, VolumeRecord,
};

use super::{Key, Meta};
use crate::{Effect, Kind, Timestamp, effect::to_json};

#[derive(Clone, Debug, PartialEq)]
pub struct Own<Spec, Status> {
    pub meta: Meta,
    pub generation: i64,
    pub created: Timestamp,
    pub spec: Spec,
    pub status: Option<Status>,
}

pub type Pool = Own<LocalStoragePoolSpec, PoolStatus>;
pub type Config = Own<NodePathConfigSpec, ConfigStatus>;
/// A PoolNode.
pub type Site = Own<PoolNodeSpec, PoolNodeStatus>;
/// A PoolVolume.
pub type Volume = Own<PoolVolumeSpec, PoolVolumeStatus>;

macro_rules! project {
    ($($source:ty => $view:ty, $kind:ident;)+) => {$(
        impl From<$source> for $view {
            fn from(object: $source) -> Self {
                Self {
                    meta: Meta::of(Kind::$kind, &object.metadata),
                    generation: object.metadata.generation.unwrap_or_default(),
                    created: object.metadata.creation_timestamp.map(|t| t.0).unwrap_or_default(),
                    spec: object.spec,
                    status: object.status,
                }
            }
        }
    )+};
}

project! {
    LocalStoragePool => Pool, Pool;
    NodePathConfig => Config, Config;
    PoolNode => Site, PoolNode;
    PoolVolume => Volume, PoolVolume;
}

impl Site {
    /// What the node's agent found at this path, if it has reported on it.
    pub fn report_on(&self, path: &str) -> Option<&PathStatus> {
        self.status.as_ref()?.path(path)
    }
}

impl Volume {
    pub fn claim_key(&self) -> Key {
        Key::of_claim(&self.spec.volume.claim)
    }

    /// Whether this copy, of those on the volume's node, is the volume.
    pub fn means(&self, copy: &VolumeRecord) -> bool {
        let own = &self.spec.volume;
        (&copy.path, &copy.disk, &copy.directory) == (&own.path, &own.disk, &own.directory)
    }

    /// The status, if it answers the present spec.
    pub fn answer(&self) -> Option<&PoolVolumeStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.generation)
    }

    pub fn answered(&self, phase: Phase) -> bool {
        self.answer().is_some_and(|status| status.phase == phase)
    }

    pub fn in_phase(&self, phase: Phase) -> bool {
        self.status.as_ref().is_some_and(|status| status.phase == phase)
    }

    /// Why it is unavailable, if that is only a damaged file of ours and its data is not gone.
    pub fn mendable_fault(&self) -> Option<&Cause> {
        let mendable = [Reason::RecordUnreadable, Reason::RecordMissing, Reason::IdentityDamaged];
        self.status.as_ref()?.fault.as_ref().filter(|fault| mendable.contains(&fault.reason))
    }

    /// Why the stray `name`, whose record names this volume's directory, is not restored or purged.
    pub fn describe_overlap(&self, name: &str) -> String {
        let (node, record) = (&self.spec.node, &self.spec.volume);
        let fault = self.status.as_ref().and_then(|status| status.fault.as_ref());
        let advice = fault.map(|fault| fault.message.clone()).unwrap_or(format!(
            "`kubectl localpool mend {node}:{}` sets a copied record aside",
            record.path
        ));
        format!(
            "{name} overlaps {node}:{}, the directory of claim {}; {advice}",
            record.location(),
            self.claim_key()
        )
    }

    /// The bytes that count against room. Growth that the agent refused reserves nothing.
    pub fn promised(&self) -> Bytes {
        let asked = self.spec.volume.size;
        let Some(status) = &self.status else { return asked };
        let Some(growth) = &status.growth else { return asked.max(status.size) };
        let is_refused = growth.target == asked
            && growth.fault.as_ref().is_some_and(|fault| fault.reason == Reason::NoRoom);
        // A PoolVolume that was rebuilt from its PV can ask for less than the storage has.
        if is_refused { growth.storage } else { asked.max(growth.storage) }
    }

    /// The write that makes `change` to the spec, if nobody else has written since.
    pub(crate) fn edit(&self, change: impl FnOnce(&mut PoolVolumeSpec)) -> Option<Effect> {
        let mut spec = self.spec.clone();
        change(&mut spec);
        (spec != self.spec).then(|| Effect::SetSpec(self.meta.unchanged(), to_json(&spec)))
    }
}
