//! A move on one node, of the volume in [`scene`].

use localpool_api::{
    CopyPlace, Incoming, Intent, MovedCopy, Outgoing, OutgoingStep, Phase, PoolVolumeStatus, Reason,
};
use localpool_plan::{
    agent::*,
    model::{ActiveCopy, Pv, Uncommitted, VolumeCopy},
};

pub use crate::agent_decisions::scene::*;

pub const TOKEN: &str = "t1";

/// A step, or the phase and the reason that are reported.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Do(Step),
    Say(Phase, Option<Reason>),
}

pub fn place(copy: &VolumeCopy) -> CopyPlace {
    let (name, node) = (copy.name.to_string(), copy.spec.node.clone());
    CopyPlace {
        name,
        node,
        path: copy.spec.volume.path.clone(),
        disk: copy.spec.volume.disk.clone(),
    }
}

pub fn present(found: &Found) -> Lookup {
    Lookup::Found(Box::new(found.clone()))
}

pub fn read(pv: Option<&Pv>) -> Findings {
    Findings { pv: Some(pv.cloned()), ..Findings::default() }
}

pub fn failed(reason: Reason) -> Findings {
    Findings { failure: Some(cause(reason)), ..Findings::default() }
}

impl Scene {
    /// The target's PoolVolume, before the agent has answered.
    pub fn target(&self, intent: Intent, last_round: Option<&str>) -> VolumeCopy {
        let mut target = VolumeCopy { name: self.second_name(), status: None, ..self.copy.clone() };
        let (from, last_round) = (place(&self.copy), last_round.map(Into::into));
        let incoming = Incoming { from, last_round, ..Incoming::default() };
        target.spec.incoming = (intent == Intent::Fill).then_some(incoming);
        target.spec.intent = intent;
        target.spec.volume.directory = "second".into();
        target.spec.volume.pv_uid = (intent != Intent::Fill).then(|| "new".into());
        target
    }

    pub fn target_in(&self, state: Stored) -> Found {
        let mut found = self.reserved(state);
        found.manifest.volume.directory = "second".into();
        found.manifest.volume.pv_uid = (state == Stored::Ready).then(|| "new".into());
        Found { filled_from: (state == Stored::Filled).then(|| TOKEN.into()), ..found }
    }

    pub fn source(&self, step: OutgoingStep) -> VolumeCopy {
        let (mut source, to) = (self.copy.clone(), place(&self.target(Intent::Fill, None)));
        source.spec.outgoing = Some(Outgoing { to, step, ..Outgoing::default() });
        source
    }

    pub fn superseded_in(&self, state: Stored) -> Found {
        let successor = Some(place(&self.target(Intent::Fill, None)));
        let superseded = Some(Superseded { token: TOKEN.into(), successor });
        Found { superseded, ..self.found_in(state) }
    }

    pub fn committed_pv(&self) -> Pv {
        let VolumeCopy { name, spec, .. } = self.target(Intent::Keep, None);
        let ours = Some(Box::new(ActiveCopy { node: spec.node, record: spec.volume }));
        let mut pv = Pv { copy: name, ours, ..self.pv.clone() };
        pv.meta.uid = "new".into();
        pv
    }

    pub fn uncommitted_pv(&self) -> Pv {
        let source = MovedCopy { name: self.copy.name.to_string(), ..MovedCopy::default() };
        let uncommitted = Some(Box::new(Uncommitted { source, ..Uncommitted::default() }));
        Pv { uncommitted, ..self.committed_pv() }
    }

    pub fn answer(&self, copy: &VolumeCopy, lookup: &Lookup, findings: &Findings) -> Answer {
        match next(copy, lookup, findings, self.now) {
            Next::Do(step) => Answer::Do(step),
            Next::Report(status) => Answer::Say(status.phase, status.fault.map(|it| it.reason)),
        }
    }

    pub fn status(
        &self,
        copy: &VolumeCopy,
        found: &Found,
        findings: &Findings,
    ) -> PoolVolumeStatus {
        match next(copy, &present(found), findings, self.now) {
            Next::Do(step) => panic!("{step:?} is still to do"),
            Next::Report(status) => status,
        }
    }

    /// Puts a copy on the node's disk, and its PoolVolume in the agent's cache.
    pub fn put(&mut self, copy: &VolumeCopy, found: Option<Found>) {
        self.inventory.note_record(&CopyOnPath::of(copy), found, None);
        self.inventory.pool_volumes.insert(copy.name.clone(), copy.clone());
    }
}

pub fn in_phase(copy: &VolumeCopy, phase: Phase) -> VolumeCopy {
    VolumeCopy { status: Some(PoolVolumeStatus { phase, ..Default::default() }), ..copy.clone() }
}
