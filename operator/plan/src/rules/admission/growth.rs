//! Whether a volume may grow past its claim's request, and if not, how far.
//!
//! A ResourceQuota counts the size in a claim's status, but admission never refuses a status. So a
//! dry run of raising the request asks for it.

use k8s_openapi::api::core::v1::ResourceQuota;
use localpool_api::Bytes;

use super::quota::{EXCEEDED, accounts_in};
use crate::model::{Claim, World};

const LIMIT_RANGE: &str = "maximum storage usage per PersistentVolumeClaim is ";

/// What a growth adds to a namespace's storage, and what its claims have before that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorageUse {
    pub added: Bytes,
    pub class: String,
    pub in_class: Bytes,
    pub in_namespace: Bytes,
}

impl StorageUse {
    /// Counts as a quota will once the growth that is under way has reached it.
    pub(crate) fn of(world: &World, claim: &Claim, size: Bytes) -> Self {
        let counted = |claim: &Claim| {
            let copy = world.active_copy_name(&claim.volume_name());
            let is_growing = claim.volume.is_some();
            let promise = world.promises().get(&copy).filter(|_| is_growing);
            let promised = promise.map(|(_, record)| record.size).unwrap_or_default();
            claim.request.max(claim.allocated).max(promised)
        };
        let claims = || world.claims_in(&claim.meta.key.namespace);
        Self {
            added: size - counted(claim),
            class: claim.class.clone(),
            in_class: claims().filter(|it| it.class == claim.class).map(counted).sum(),
            in_namespace: claims().map(counted).sum(),
        }
    }

    /// Fails if one of the namespace's quotas has no room by this count. A quota's own count lags,
    /// so a dry run alone would give the same room to all claims that fill up together.
    ///
    /// The message has the API server's form, so that [`refusal_of`] reads both.
    pub fn check(&self, claim: &str, quotas: &[ResourceQuota]) -> Result<(), String> {
        let of_class = format!("{}.storageclass.storage.k8s.io/requests.storage", self.class);
        for quota in quotas {
            // Only the API server knows which claims a scope selects.
            let unscoped = quota.spec.as_ref().filter(|spec| spec.scope_selector.is_none());
            let Some(hard) = unscoped.and_then(|spec| spec.hard.as_ref()) else { continue };
            for (resource, used) in
                [("requests.storage", self.in_namespace), (&of_class, self.in_class)]
            {
                if let Some(limit) = hard.get(resource)
                    && limit.0.parse().is_ok_and(|limit: Bytes| used + self.added > limit)
                {
                    return Err(format!(
                        "persistentvolumeclaims {claim:?}{EXCEEDED}{}, requested: {resource}={}, used: {resource}={}, limited: {resource}={}",
                        quota.metadata.name.as_deref().unwrap_or_default(),
                        self.added.quantity().0,
                        used.quantity().0,
                        limit.0
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Why a claim may not have a size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GrowthRefusal<'a> {
    /// The ResourceQuota of this name has room for the claim to be this large.
    Quota(&'a str, Bytes),
    /// A LimitRange lets no claim be larger than this.
    LimitRange(Bytes),
    /// Its class allows no expansion, or a policy or webhook has refused.
    Other,
}

impl GrowthRefusal<'_> {
    /// The largest size that the one who refused would allow, as far as that is known.
    pub fn ceiling(&self) -> Bytes {
        match self {
            Self::Quota(_, size) | Self::LimitRange(size) => *size,
            Self::Other => Bytes::ZERO,
        }
    }
}

/// Reads the API server's refusal to raise a claim's request to `size`.
pub fn refusal_of(size: Bytes, message: &str) -> GrowthRefusal<'_> {
    let of_quota = || {
        let accounts = accounts_in(message)?;
        let excess = accounts.iter().filter_map(|account| {
            let limit: Bytes = account.limit.parse().ok()?;
            Some(Bytes(account.used) + Bytes(account.requested) - limit)
        });
        Some(GrowthRefusal::Quota(accounts.first()?.quota, size - excess.max()?))
    };
    let of_limit_range = || {
        let (_, rest) = message.split_once(LIMIT_RANGE)?;
        rest.split_once(',')?.0.parse().ok().map(GrowthRefusal::LimitRange)
    };
    of_quota().or_else(of_limit_range).unwrap_or(GrowthRefusal::Other)
}
