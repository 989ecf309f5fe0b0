//! Conditions as kstatus reads them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use localpool_api::{Cause, Reason};

use crate::model::{Timestamp, first_few};

pub(crate) enum Health {
    Ready(Cause),
    /// Waits for something that is likely on its way.
    Reconciling(Cause),
    /// Gets no further without a person.
    Stalled(Cause),
}

/// Builds the list of conditions. Each keeps its transition time while its status holds, so a list in
/// which nothing has changed is equal to the one `before`.
pub(crate) fn conditions(
    health: &Health,
    problems: &[Cause],
    generation: i64,
    before: &[Condition],
    now: Timestamp,
) -> Vec<Condition> {
    let condition = |type_: &str, holds: bool, cause: &Cause| {
        let status = if holds { "True" } else { "False" };
        let same = before.iter().find(|old| old.type_ == type_ && old.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: cause.reason.to_string(),
            message: cause.message.clone(),
            observed_generation: Some(generation),
            last_transition_time: same.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    let (cause, abnormal) = match health {
        Health::Ready(cause) => (cause, None),
        Health::Reconciling(cause) => (cause, Some("Reconciling")),
        Health::Stalled(cause) => (cause, Some("Stalled")),
    };
    let degraded = Cause::new(
        problems.first().map_or(Reason::AsExpected, |first| first.reason),
        first_few(problems.iter().map(|problem| problem.message.clone())),
    );
    [
        condition("Ready", abnormal.is_none(), cause),
        condition("Degraded", !problems.is_empty(), &degraded),
    ]
    .into_iter()
    .chain(abnormal.map(|type_| condition(type_, true, cause)))
    .collect()
}
