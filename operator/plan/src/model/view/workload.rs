//! PodDisruptionBudgets and StatefulSets.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1 as apps, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use localpool_api::{Bytes, names};

use super::{
    annotations::{is_claim_setting, our_keys},
    fields::storage_bytes,
};
use crate::model::object::{Kind, Meta};

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub meta: Meta,
    /// A budget without a selector covers no pod.
    pub selector: Option<LabelSelector>,
    /// How many Ready pods may be evicted now.
    pub allowed: usize,
    /// Whether a pod that is not Ready may be evicted whatever `allowed` says.
    pub allows_unready: bool,
}

impl From<PodDisruptionBudget> for Budget {
    fn from(budget: PodDisruptionBudget) -> Self {
        let (spec, status) = (budget.spec.unwrap_or_default(), budget.status.unwrap_or_default());
        let current = status.observed_generation == budget.metadata.generation;
        let allowed = usize::try_from(status.disruptions_allowed).unwrap_or(0);
        Self {
            meta: Meta::of(Kind::Budget, &budget.metadata),
            selector: spec.selector,
            allowed: if current { allowed } else { 0 },
            allows_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
                || status.current_healthy >= status.desired_healthy,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StatefulSet {
    pub meta: Meta,
    /// The size annotations as written, by claim template.
    pub sizes: BTreeMap<String, String>,
    /// Its [`names::AUTO_GROW`] and [`names::RELEASE_AFTER`] annotations, which hold for all of its claims.
    pub for_claims: BTreeMap<String, String>,
    /// The templates' own requests.
    pub templates: BTreeMap<String, Bytes>,
    /// Whether it creates a pod only while those of all lower ordinals are Ready.
    pub is_ordered: bool,
    pub first_ordinal: i32,
    /// The keys of its annotations in localpool's domain.
    pub our_annotations: Box<[Box<str>]>,
}

impl From<apps::StatefulSet> for StatefulSet {
    fn from(set: apps::StatefulSet) -> Self {
        let meta = Meta::of(Kind::StatefulSet, &set.metadata);
        let our_annotations = our_keys(&set.metadata);
        let mut for_claims = set.metadata.annotations.clone().unwrap_or_default();
        for_claims.retain(|key, _| is_claim_setting(key));
        let sizes = (set.metadata.annotations.into_iter().flatten())
            .filter_map(|(key, size)| Some((key.strip_prefix(names::SIZE_PREFIX)?.into(), size)));
        let spec = set.spec.unwrap_or_default();
        let templates = spec.volume_claim_templates.into_iter().flatten().filter_map(|template| {
            Some((
                template.metadata.name?,
                storage_bytes(template.spec?.resources?.requests.as_ref()),
            ))
        });
        Self {
            meta,
            our_annotations,
            for_claims,
            sizes: sizes.collect(),
            templates: templates.collect(),
            is_ordered: spec.pod_management_policy.as_deref() != Some("Parallel"),
            first_ordinal: spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0),
        }
    }
}
