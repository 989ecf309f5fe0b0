//! The part of `drain` that takes snapshots to other disks, one at a time.

use std::time::Duration;

use localpool_api::{Bytes, Reason};
use localpool_client::ApiError;
use localpool_plan::{
    effect::Plan,
    model::{CopyName, Stage, Timestamp},
    reconcile::snapshot::relocate::begin_move,
    rules::{
        data_source::check_readable,
        moves::snapshots::{awaits_move, describe, obstacle},
    },
};

use crate::{
    cli::Place,
    cluster::Cluster,
    error::{Error, Result},
    output::{say, spinner},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// An agent that restarts is a fault for a few seconds.
const LOOKS_AT_A_FAULT: u32 = 20;

/// Returns once the copy `name` has left its disk.
pub fn move_away(
    cluster: &Cluster,
    name: &CopyName,
    place: &Place,
    bandwidth: Option<Bytes>,
) -> Result {
    let _progress = spinner(format!("moving {name}"));
    let mut faults = 0;
    loop {
        let world = cluster.read_world()?;
        let Some(copy) = world.snapshot_copy(name) else {
            return say(format!("{name}: has left {place}"));
        };
        let mut plan = Plan::default();
        let fault = match copy.stage() {
            _ if awaits_move(&world, copy) => {
                begin_move(&world, copy, place, bandwidth, Timestamp::now(), &mut plan).err()
            }
            Stage::InService => obstacle(&world, copy),
            _ => copy.fault().cloned().or(check_readable(&world, copy).err()),
        };
        // A conflict means that somebody else is at work on it, which the next look shows.
        match plan.effects.iter().try_for_each(|effect| cluster.execute(effect).map(drop)) {
            Ok(()) | Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let fault = fault.filter(|it| it.reason.is_fault() && it.reason != Reason::PartlyErased);
        faults = if fault.is_some() { faults + 1 } else { 0 };
        if let Some(cause) = fault.filter(|_| faults >= LOOKS_AT_A_FAULT) {
            return Err(Error::Refused(format!(
                "{} cannot be moved: {}",
                describe(copy),
                cause.message
            )));
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
