//! Whether ResourceQuotas would admit an object's copy once the object itself has gone.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use localpool_api::parse_scaled;
use serde::Deserialize;
use serde_json::Value;

use super::refusal::Refusal;
use crate::model::{Claim, Kind, Resources};

pub(super) const EXCEEDED: &str = " is forbidden: exceeded quota: ";

/// Whether the API server's message says that a ResourceQuota has no room.
pub fn is_over_quota(message: &str) -> bool {
    message.contains(EXCEEDED)
}

/// One resource of one quota.
pub(super) struct Account<'a> {
    pub quota: &'a str,
    resource: &'a str,
    /// What the copy would take, which defaults can make more than the original takes.
    pub requested: u64,
    /// With the original.
    pub used: u64,
    pub limit: &'a str,
}

pub(super) fn judge(
    kind: Kind,
    original: &Value,
    message: &str,
    quotas: &[core::ResourceQuota],
) -> Result<(), Refusal> {
    let not_understood = || Refusal::Other(message.into());
    let original = usage(kind, original).ok_or_else(not_understood)?;
    let named = accounts_in(message).ok_or_else(not_understood)?;
    let others = quotas.iter().flat_map(|quota| accounts_of(quota, &original));
    for Account { quota, resource, requested, used, limit } in named.into_iter().chain(others) {
        let freed = original.get(resource).copied().unwrap_or(0).min(requested);
        let needed = used.saturating_add(requested - freed);
        if amount(resource, limit).is_none_or(|limit| needed > limit) {
            let (quota, resource, limit) = (quota.into(), resource.into(), limit.into());
            return Err(Refusal::Quota { quota, resource, limit });
        }
    }
    Ok(())
}

/// Reads `exceeded quota: NAME, requested: a=1,b=2, used: a=3,b=4, limited: a=3,b=5`.
pub(super) fn accounts_in(message: &str) -> Option<Vec<Account<'_>>> {
    let (_, rest) = message.split_once(EXCEEDED)?;
    let (quota, rest) = rest.split_once(", requested: ")?;
    let (requested, rest) = rest.split_once(", used: ")?;
    let (used, limited) = rest.split_once(", limited: ")?;
    let accounts = limited.split(',').map(|entry| {
        let (resource, limit) = entry.split_once('=')?;
        let amount_in = |list: &str| {
            let mut entries = list.split(',').filter_map(|entry| entry.split_once('='));
            amount(resource, entries.find(|(name, _)| *name == resource)?.1)
        };
        let (requested, used) = (amount_in(requested)?, amount_in(used)?);
        Some(Account { quota, resource, requested, used, limit })
    });
    accounts.collect()
}

/// The quota's resources that the object takes. Scopes are ignored, which errs towards refusing.
fn accounts_of<'a>(
    quota: &'a core::ResourceQuota,
    usage: &BTreeMap<String, u64>,
) -> Vec<Account<'a>> {
    let Some(status) = &quota.status else { return Vec::new() };
    let quota = quota.metadata.name.as_deref().unwrap_or_default();
    let accounts = status.hard.iter().flatten().filter_map(|(resource, limit)| {
        let requested = usage.get(resource).copied().filter(|amount| *amount > 0)?;
        let used = amount(resource, &status.used.as_ref()?.get(resource)?.0)?;
        Some(Account { quota, resource, requested, used, limit: &limit.0 })
    });
    accounts.collect()
}

/// In the units of [`Resources`].
fn amount(resource: &str, quantity: &str) -> Option<u64> {
    let is_cpu = matches!(resource, "cpu" | "requests.cpu" | "limits.cpu");
    parse_scaled(quantity, if is_cpu { 3 } else { 0 }).ok()
}

/// What a claim or a pod takes, by the names that quotas use.
fn usage(kind: Kind, object: &Value) -> Option<BTreeMap<String, u64>> {
    if kind == Kind::Claim {
        let claim = Claim::from(core::PersistentVolumeClaim::deserialize(object).ok()?);
        let of_class = format!("{}.storageclass.storage.k8s.io", claim.class);
        let storage = claim.request.max(claim.allocated).0;
        return Some(BTreeMap::from([
            ("count/persistentvolumeclaims".into(), 1),
            ("persistentvolumeclaims".into(), 1),
            (format!("{of_class}/persistentvolumeclaims"), 1),
            ("requests.storage".into(), storage),
            (format!("{of_class}/requests.storage"), storage),
        ]));
    }
    let spec = core::Pod::deserialize(object).ok()?.spec?;
    let mut usage = BTreeMap::from([("count/pods".into(), 1), ("pods".into(), 1)]);
    for (resource, amount) in Resources::requested_by(&spec).0 {
        usage.insert(format!("requests.{resource}"), amount);
        usage.insert(resource, amount);
    }
    for (resource, amount) in Resources::limits_of(&spec).0 {
        usage.insert(format!("limits.{resource}"), amount);
    }
    Some(usage)
}
