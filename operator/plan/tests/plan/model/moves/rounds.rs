//! The rounds that fill a move's target. One reads its source at one instant and ends at another,
//! and in between the target holds rubbish.

use std::time::Duration;

use localpool_api::{Bytes, Cause, CopyPlace, Incoming, NodeName, Reason};
use localpool_plan::{
    agent::{Figures, RoundEnd, Rounds, Stored},
    model::{CopyName, Timestamp, VolumeCopy, after},
};

use crate::model::{
    Cluster,
    node::{Node, Sickness},
};

/// What an agent remembers of a copy that it fills.
#[derive(Default)]
pub struct Fill {
    pub rounds: Rounds,
    running: Option<Running>,
    received: Bytes,
    /// Whether the latest round that was not stopped has failed.
    has_failed: bool,
    /// When the agent has asked to look again.
    pub due: Option<Timestamp>,
}

struct Running {
    from: CopyPlace,
    /// The token of a last round.
    last: Option<String>,
    /// `None` until it has connected.
    read: Option<Reading>,
}

struct Reading {
    data: Option<String>,
    /// The source's agent ends the connection when this changes.
    session: (u32, Stored),
}

impl Fill {
    pub fn start(&mut self, copy: &VolumeCopy, last: Option<String>, now: Timestamp) {
        let from = copy.spec.incoming.as_ref().unwrap().from.clone();
        self.rounds.begin(last.clone(), copy.status.as_ref().and_then(|it| it.fill.as_ref()), now);
        self.running = Some(Running { from, last, read: None });
    }

    pub fn end(&mut self, end: RoundEnd, now: Timestamp) {
        if self.running.take().is_some() {
            if end != RoundEnd::Cancelled {
                self.has_failed = end != RoundEnd::Finished;
            }
            let size = Bytes::mib(1);
            self.received += if self.has_failed { Bytes::ZERO } else { size };
            let copied = self.received.min(size);
            self.rounds.end(end, Figures { copied, total: size, received: self.received }, now);
        }
    }
}

impl Cluster {
    /// The rounds that run, each by the index of its node and the name of its target.
    pub fn running_rounds(&self) -> Vec<(usize, CopyName)> {
        let nodes = self.nodes.iter().enumerate();
        let awake = nodes.filter(|(_, node)| !self.powered_off.contains(&node.name));
        let fills = awake.flat_map(|(index, node)| node.fills.iter().map(move |it| (index, it)));
        let running = fills.filter(|(_, (_, fill))| fill.running.is_some());
        running.map(|(index, (name, _))| (index, name.clone())).collect()
    }

    /// Has a round connect and read, or else end.
    pub fn advance_round(&mut self, index: usize, name: &CopyName) {
        let (now, node) = (self.api.now, &self.nodes[index]);
        let Some(running) = &node.fills[name].running else { return };
        let reading = self.read_source(node, name, &running.from, running.last.as_ref());
        let node = &mut self.nodes[index];
        let fill = node.fills.get_mut(name).unwrap();
        let (reading, target) = match (reading, node.disk.get_mut(name.as_str())) {
            (Ok(reading), Some(target)) => (reading, target),
            (reading, _) => {
                let gone = Cause::new(Reason::CopyFailed, "the copy has vanished");
                return fill.end(RoundEnd::Failed(reading.err().unwrap_or(gone)), now);
            }
        };
        assert_eq!(target.found.state, Stored::Filling, "a round writes to {name}");
        let running = fill.running.as_mut().unwrap();
        match running.read.take() {
            None => (running.read, target.data) = (Some(reading), Some("a partial copy".into())),
            Some(read) if read.session == reading.session => {
                target.data = read.data;
                fill.end(RoundEnd::Finished, now);
            }
            Some(_) => {
                let cause = Cause::new(Reason::PeerUnreachable, "the source has hung up");
                fill.end(RoundEnd::Failed(cause), now);
            }
        }
    }

    fn read_source(
        &self,
        to: &Node,
        name: &CopyName,
        from: &CopyPlace,
        last: Option<&String>,
    ) -> Result<Reading, Cause> {
        let unreachable = |why: &str| Cause::new(Reason::PeerUnreachable, why);
        let (source, source_name) = (self.node(&from.node), from.name.as_str().into());
        if !self.disk_works(&to.name) {
            return Err(Cause::new(Reason::CopyFailed, "the disk takes no writes"));
        }
        if self.powered_off.contains(&from.node) || (self.is_partitioned && from.node != to.name) {
            return Err(unreachable("the source's node does not answer"));
        }
        let allowed = source.inventory.check_reader(&source_name, &to.name, name);
        allowed.map_err(|refusal| unreachable(&refusal.to_string()))?;
        let is_readable = !source.disk_is_away && source.sickness != Some(Sickness::Hung);
        let stored = source.disk.get(&source_name).filter(|_| is_readable);
        let stored = stored.ok_or_else(|| unreachable("the source cannot be read"))?;
        let token = stored.found.superseded.as_ref().map(|mark| &mark.token);
        if last.is_some() && (stored.found.state, token) != (Stored::SetAside, last) {
            return Err(Cause::new(
                Reason::CopyFailed,
                "the source is not set aside with that token",
            ));
        }
        Ok(Reading { data: stored.data.clone(), session: (source.starts, stored.found.state) })
    }

    /// Runs each round to its end, and has its agent take that in.
    pub(in crate::model) fn finish_running_rounds(&mut self) {
        for (index, name) in self.running_rounds() {
            (0..2).for_each(|_| self.advance_round(index, &name));
            let node = &mut self.nodes[index];
            node.catch_up(&self.api);
            node.reconcile(name.as_str(), usize::MAX, &mut self.api, &self.executor.oracle);
        }
    }

    /// When an agent next runs a round that could make a difference. Rounds go on for as long as a
    /// move waits, and those that would end as the last one did do not keep the cluster from resting.
    pub(in crate::model) fn next_round_with_news(&self) -> Option<Timestamp> {
        let is_awake = |name: &NodeName| !self.powered_off.contains(name);
        let nodes = self.nodes.iter().filter(|node| is_awake(&node.name));
        let fills = nodes.flat_map(|node| node.fills.iter().map(move |it| (node, it)));
        let due = fills.filter_map(|(node, (name, fill))| {
            let copy = self.api.truth.copy(name)?;
            let Incoming { from, last_round, .. } = copy.spec.incoming.as_ref()?;
            let would_fail = self.read_source(node, name, from, last_round.as_ref());
            let is_known = match would_fail {
                Ok(_) => !fill.has_failed && copy.status.as_ref()?.fill.as_ref()?.caught_up,
                Err(_) => fill.has_failed && copy.fault().is_some(),
            };
            fill.due.filter(|_| !is_known || fill.running.is_some())
        });
        // The model's clock has whole seconds.
        let next_second = after(self.api.now, Duration::from_secs(1));
        due.min().map(|due| Timestamp::from_second(due.as_second()).unwrap().max(next_second))
    }
}
