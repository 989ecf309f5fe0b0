//! Whether an object may be deleted in order to be created again.
//!
//! A server-side dry run of the create comes first. It meets the old object, so it hardly ever
//! succeeds, and its error has to be judged.

use k8s_openapi::api::core::v1::ResourceQuota;
use serde_json::Value;

use super::{
    quota::{self, is_over_quota},
    refusal::Refusal,
};
use crate::model::Kind;

/// Judges the error, given by its Status' `reason` and `message`, that a dry run of creating an
/// object got while its `original` exists.
///
/// The API server names only the first quota that is in the way. So if [`is_over_quota`], pass all
/// of the namespace's `quotas`.
pub fn judge(
    kind: Kind,
    original: &Value,
    reason: &str,
    message: &str,
    quotas: &[ResourceQuota],
) -> Result<(), Refusal> {
    // Quota is the last step of admission, and the name is checked after that.
    if reason == "AlreadyExists" {
        Ok(())
    } else if is_over_quota(message) {
        quota::judge(kind, original, message, quotas)
    } else {
        Err(Refusal::Other(message.into()))
    }
}
