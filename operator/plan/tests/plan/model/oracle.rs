//! The promises, judged from what pods really wrote, which no planner gets to see.

use std::collections::BTreeSet;

use localpool_plan::model::{Kind, Owner, Target, World};

use super::Api;

#[derive(Default)]
pub struct Oracle {
    /// The UIDs of claims that hold data.
    written: BTreeSet<String>,
    /// The UIDs of PVs that Kubernetes has bound.
    pub bound: BTreeSet<String>,
}

impl Oracle {
    /// `data` is the UID of the claim whose data the volume holds.
    pub fn pod_starts(&mut self, claim: &str, data: &mut Option<String>) {
        let expected = self.written.get(claim);
        assert_eq!(data.as_ref(), expected, "a pod of claim {claim} starts on other data");
        *data = Some(claim.into());
        self.written.insert(claim.into());
    }

    pub fn controller_deletes(&self, target: &Target, api: &Api) {
        let holds_data = target.uid.as_ref().is_none_or(|uid| self.written.contains(uid));
        assert!(target.kind != Kind::Claim || !holds_data, "a claim that holds data is deleted");
        let must_come_back = match target.kind {
            Kind::Pod => api.truth.pod(&target.key).is_some_and(|pod| pod.owner == Owner::None),
            kind => kind == Kind::Claim,
        };
        let has_passed = target.uid.as_ref().is_some_and(|uid| api.recreatable.contains(uid));
        assert!(!must_come_back || has_passed, "{} is deleted without a dry run", target.key);
    }

    pub fn agent_deletes(&self, truth: &World, name: &str, data: Option<&String>) {
        let Some(owner) = data else { return };
        assert!(truth.claims().all(|it| it.meta.uid != *owner), "a living claim's data is deleted");
        let pv = truth.pv(&name.into()).expect("data is deleted without a PV");
        assert!(pv.is_deletable(), "data is deleted whose PV is not Released with policy Delete");
        assert!(self.bound.contains(&pv.meta.uid), "data is deleted for a PV that was never bound");
    }
}
