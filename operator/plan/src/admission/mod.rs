//! Whether a claim or a pod may be deleted in order to be created again.
//!
//! A server-side dry run of the create comes first. It meets the old object, so it hardly ever
//! succeeds, and its error has to be judged.

mod quota;

use k8s_openapi::{api::core::v1::ResourceQuota, apimachinery::pkg::apis::meta::v1::ObjectMeta};
pub use quota::is_over_quota;
use serde_json::Value;

use crate::Kind;

/// Why an object could not be created again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "ResourceQuota {quota} allows {limit} of {resource}, too little even with the old object gone"
    )]
    Quota { quota: String, resource: String, limit: String },
    /// The API server's own words.
    #[error("{0}")]
    Other(String),
}

/// Judges the error, given by its Status' `reason` and `message`, that a dry run of creating `copy`
/// got while the original exists.
///
/// The API server names only the first quota that is in the way. So if [`is_over_quota`], pass all
/// of the namespace's `quotas`.
pub fn judge(
    kind: Kind,
    copy: &Value,
    reason: &str,
    message: &str,
    quotas: &[ResourceQuota],
) -> Result<(), Refusal> {
    // Quota is the last step of admission, and the name is checked after that.
    if reason == "AlreadyExists" {
        Ok(())
    } else if is_over_quota(message) {
        quota::judge(kind, copy, message, quotas)
    } else {
        Err(Refusal::Other(message.into()))
    }
}

/// A finalizer that could hold up the object's deletion for ever. Kubernetes' own do not.
pub fn foreign_finalizer(metadata: &ObjectMeta) -> Option<&str> {
    const OF_KUBERNETES: [&str; 2] =
        ["kubernetes.io/pvc-protection", "batch.kubernetes.io/job-tracking"];
    let mut finalizers = metadata.finalizers.iter().flatten().map(String::as_str);
    finalizers.find(|finalizer| !OF_KUBERNETES.contains(finalizer))
}

const ADVICE: &str = "change the quota or policy that refuses it: ";

/// The end of a message about a refusal: the fix, and the refusal itself.
pub fn advice(refusal: &str) -> String {
    format!("{ADVICE}{refusal}")
}

/// The message without the refusal that it quotes, whose numbers may differ each time.
pub(crate) fn without_refusal(message: &str) -> &str {
    message.split_once(ADVICE).map_or(message, |(ours, _)| ours)
}
