//! Collects the violations that the checks find.

use super::breach::{Breach, Violation};
use crate::model::{Kind, Meta, Pv, Timestamp, VolumeCopy, World};

pub(super) struct Audit<'a> {
    pub world: &'a World,
    pub now: Timestamp,
    pub found: Vec<Violation>,
}

impl Audit<'_> {
    pub fn add(&mut self, kind: Breach, object: &Meta, message: String) {
        let of_claim = match object.target().kind {
            Kind::Pv => self.world.pv(&object.name().into()).map(Pv::claim_key),
            Kind::PoolVolume => self.world.copy(&object.name().into()).map(VolumeCopy::claim_key),
            _ => None,
        };
        let namespace = &of_claim.as_ref().unwrap_or(&object.key).namespace;
        self.add_about(kind, object, namespace, message);
    }

    pub fn add_about(&mut self, kind: Breach, object: &Meta, namespace: &str, message: String) {
        let (object, namespace) = (object.target(), namespace.to_owned());
        self.found.push(Violation { kind, object, namespace, message });
    }
}
