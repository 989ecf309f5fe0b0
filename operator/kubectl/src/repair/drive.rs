//! Carries out a repair that `localpool-plan` decides step by step.

use localpool_client::ApiError;
use localpool_plan::{
    effect::Effect,
    reconcile::repair::planner::{RepairPlanner, RepairStep},
};

use crate::{
    cluster::Cluster,
    error::{Error, Result},
    output::note,
};

pub fn drive(cluster: &Cluster, mut repair: impl RepairPlanner) -> Result {
    let mut step = look(cluster, &mut repair)?;
    loop {
        step = match step {
            RepairStep::Done => return Ok(()),
            RepairStep::Refused(why) => return Err(Error::Refused(why)),
            RepairStep::Note(text) => {
                note(text);
                look(cluster, &mut repair)?
            }
            RepairStep::Apply { effects, waiting_for } => {
                apply(cluster, &mut repair, &effects)?;
                // Each thing that the repair waits for gets the whole timeout.
                cluster.wait(&waiting_for, || match look(cluster, &mut repair)? {
                    RepairStep::Apply { effects, waiting_for: now } if now == waiting_for => {
                        apply(cluster, &mut repair, &effects).map(|()| None)
                    }
                    other => Ok(Some(other)),
                })?
            }
        };
    }
}

fn look(cluster: &Cluster, repair: &mut impl RepairPlanner) -> Result<RepairStep> {
    Ok(repair.next(&cluster.read_for_repair(&repair.reads())?))
}

/// Applies effects up to the first that fails. Fails itself only if trying again would not help.
pub fn apply(cluster: &Cluster, repair: &mut impl RepairPlanner, effects: &[Effect]) -> Result {
    for effect in effects {
        match cluster.execute(effect) {
            Ok(applied) => repair.applied(effect, applied.saved.as_ref()),
            Err(ApiError::NotFound(_) | ApiError::Conflict(_)) => break,
            Err(ApiError::Refused(refusal)) => {
                return repair
                    .explain_refusal(effect, &refusal)
                    .map_or(Ok(()), |why| Err(Error::Refused(why)));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
