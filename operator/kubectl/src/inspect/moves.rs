//! Moves, conversions and evacuations, as the commands that only look show them.

use localpool_api::{Bytes, MovePhase, MoveStage, Reason};
use localpool_plan::{
    model::{Key, Move, Pool, PoolMove, World},
    rules::moves::proposal::describe_places,
};
use serde::Serialize;

use crate::output::{coloured, table};

#[derive(Serialize)]
pub struct MoveRow {
    pub namespace: String,
    name: String,
    claims: Vec<String>,
    phase: MovePhase,
    reason: Option<Reason>,
    message: String,
    from: String,
    to: String,
    copied: Option<Bytes>,
    total: Option<Bytes>,
}

impl MoveRow {
    fn of(volume_move: &Move) -> Self {
        let Move { meta, spec, status, .. } = volume_move;
        Self {
            namespace: meta.key.namespace.clone(),
            name: meta.name().into(),
            claims: if status.claims.is_empty() { &spec.claims } else { &status.claims }.clone(),
            phase: volume_move.phase(),
            reason: status.reason,
            message: match status.phase {
                Some(_) => status.message.clone(),
                None => "the controller has not seen it yet".into(),
            },
            from: status.from.clone(),
            to: status.to.clone(),
            copied: status.copied,
            total: status.total,
        }
    }

    /// For a move that goes on without its VolumeMove, or whose VolumeMove the user may not read.
    fn of_record(record: &PoolMove) -> Self {
        let (phase, reason, message) = match record.spec.stage {
            MoveStage::Copying => (MovePhase::Copying, Reason::Copying, "copying"),
            MoveStage::Cancelling => (
                MovePhase::Switching,
                Reason::MoveCancelled,
                "cancelled; waiting for the old copy to be usable again",
            ),
            MoveStage::Committed => (
                MovePhase::Switching,
                Reason::Switching,
                "committed; waiting for the new copy to be ready",
            ),
            _ => (MovePhase::Switching, Reason::Switching, "switching"),
        };
        let volumes = &record.spec.volumes;
        Self {
            namespace: record.spec.claim_namespace.clone(),
            name: record.spec.volume_move.clone(),
            claims: record.claim_keys().map(|key| key.name).collect(),
            phase,
            reason: Some(reason),
            message: message.into(),
            from: describe_places(volumes.iter().map(|it| &it.source)),
            to: describe_places(volumes.iter().map(|it| &it.target)),
            copied: None,
            total: None,
        }
    }

    pub fn claim_keys(&self) -> impl Iterator<Item = Key> {
        self.claims.iter().map(|name| Key::new(&self.namespace, name))
    }

    /// The phase and the figures, as in `Copying 1Gi/4Gi`.
    pub fn progress(&self) -> String {
        let phase = coloured(self.phase, self.reason.is_some_and(Reason::is_fault));
        match self.copied.zip(self.total) {
            Some((copied, total)) => format!("{phase} {copied}/{total}"),
            None => phase,
        }
    }

    pub fn sentence(&self) -> String {
        let Self { namespace, name, message, from, to, .. } = self;
        let route = if to.is_empty() { String::new() } else { format!(", from {from} to {to}") };
        let reason = self.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("VolumeMove {namespace}/{name} is {}{reason}{route}: {message}", self.progress())
    }
}

pub fn unfinished(world: &World) -> Vec<MoveRow> {
    let bare = world.pool_moves().filter(|record| world.move_behind(record).is_none());
    world.unfinished_moves().map(MoveRow::of).chain(bare.map(MoveRow::of_record)).collect()
}

pub fn unfinished_of(world: &World, claim: &Key) -> Option<MoveRow> {
    world.unfinished_move_of(claim).map(MoveRow::of).or_else(|| {
        let record = world.pool_move_of(world.claim(claim)?.volume.as_ref()?)?;
        world.move_behind(record).is_none().then(|| MoveRow::of_record(record))
    })
}

/// The claim's latest move, if that has failed.
pub fn failure_of(world: &World, claim: &Key) -> Option<MoveRow> {
    let created = world.claim(claim)?.created;
    let own = world.volume_moves().filter(|it| it.claim_keys().any(|key| key == *claim));
    let latest = own.filter(|it| it.created >= created).max_by_key(|it| it.created)?;
    (latest.phase() == MovePhase::Failed).then(|| MoveRow::of(latest))
}

pub fn render(rows: &[MoveRow]) -> String {
    let or_dash = |text: &str| if text.is_empty() { "-".to_owned() } else { text.to_owned() };
    let cells = |row: &MoveRow| {
        vec![
            row.namespace.clone(),
            or_dash(&row.name),
            row.claims.join(","),
            row.progress(),
            or_dash(&row.from),
            or_dash(&row.to),
            row.message.clone(),
        ]
    };
    table("NAMESPACE NAME CLAIMS PHASE FROM TO MESSAGE", 7, rows.iter().map(cells))
}

/// What is left to convert after a change of the pool's backend.
pub fn to_convert(pool: &Pool) -> Option<String> {
    let (name, count) = (pool.meta.name(), pool.status.as_ref()?.volumes_of_other_backends?);
    Some(format!(
        "Volumes of pool {name} whose backend is not {}: {count}. `kubectl localpool volumes -A -o \
         wide` shows them, and `kubectl localpool move pvc/NAME --pool {name}` converts one.",
        pool.spec.backend
    ))
}
