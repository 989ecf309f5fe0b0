//! Why a claim waits whose volume is being filled from its data source.

use localpool_api::{Cause, Reason};

use super::{facts::ClaimFacts, placement::Provisioning};
use crate::rules::{
    data_source::{self, NextForFill, is_about_the_data},
    moves::group::check_node,
    request::Request,
};

/// `None` if the claim's copy is complete or has yet to be made, or if another disk may take it.
pub(super) fn assess<'a>(
    facts: &ClaimFacts<'a>,
    request: &Request<'a>,
) -> Option<(Cause, Provisioning<'a>)> {
    let ClaimFacts { world, claim, clock, .. } = *facts;
    let (copy, source) = facts.copy.zip(request.source)?;
    let (node, name) = (&copy.spec.node, claim.source_name.as_deref()?);
    let of_agent = |fault: &Cause| {
        Cause::new(fault.reason, format!("copying {name} to {node}: {}", fault.message))
    };
    let copying = || {
        let fill = copy.status.as_ref().and_then(|status| status.fill.as_ref());
        let progress =
            fill.map(|it| format!(", {} of {}", it.copied, it.total)).unwrap_or_default();
        Cause::new(Reason::Copying, format!("copying {name} to {node}{progress}"))
    };
    Some(match data_source::next_for_fill(world, copy, source.copy, clock) {
        NextForFill::Failed(fault) if is_about_the_data(fault) => {
            (of_agent(fault), Provisioning::Wait)
        }
        NextForFill::Failed(_) => return None,
        NextForFill::StartOver => (copying(), Provisioning::GiveUp),
        NextForFill::Update(incoming) => (copying(), Provisioning::UpdateIncoming(copy, incoming)),
        // An agent that has never answered is given up as it is for any claim.
        NextForFill::GoOn if copy.status.is_none() => return None,
        NextForFill::GoOn => {
            let of_target = check_node(world, node)
                .map_err(|it| Cause::new(it.reason, format!("{node} {}", it.message)));
            let obstacle = data_source::check_readable(world, source.copy).and(of_target).err();
            (obstacle.or(copy.fault().map(of_agent)).unwrap_or_else(copying), Provisioning::Wait)
        }
    })
}
