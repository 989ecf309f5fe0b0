//! The rounds that fill a copy. One reads its source at one instant and ends at another,
//! and in between the target holds rubbish.

use std::time::Duration;

use localpool_api::{Bytes, Cause, CopyPlace, Incoming, NodeName, Reason};
use localpool_plan::{
    agent::{CopyOnPath, Figures, RoundEnd, Rounds, Stored, pause_limit},
    model::{CopyName, Timestamp, VolumeCopy, after},
};

use crate::{
    model::{
        Cluster, Milestone,
        node::{Node, SNAPSHOT_SIZE, Sickness},
    },
    objects::PATH,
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
    /// Set in a round towards an instant.
    may_pause: Option<bool>,
    /// `None` until it has connected.
    read: Option<Reading>,
}

struct Reading {
    data: Option<String>,
    /// The source's agent ends the connection when this changes.
    session: (u32, Stored),
    has_writers: bool,
    /// Whether the source's PoolVolume allows a pause at all.
    can_pause: bool,
}

impl Fill {
    pub fn start(&mut self, copy: &VolumeCopy, last: Option<String>, now: Timestamp) {
        let from = copy.spec.incoming.as_ref().unwrap().from.clone();
        self.rounds.begin(last.clone(), copy.status.as_ref().and_then(|it| it.fill.as_ref()), now);
        self.running = Some(Running { from, last, may_pause: None, read: None });
    }

    pub fn start_instant(&mut self, copy: &VolumeCopy, may_pause: bool, now: Timestamp) {
        let from = copy.instant_source().unwrap().clone();
        self.rounds.begin_instant(
            may_pause,
            copy.status.as_ref().and_then(|it| it.fill.as_ref()),
            now,
        );
        self.running = Some(Running { from, last: None, may_pause: Some(may_pause), read: None });
    }

    pub fn end(&mut self, end: RoundEnd, now: Timestamp) {
        if self.running.take().is_some() {
            if end != RoundEnd::Cancelled {
                self.has_failed = matches!(end, RoundEnd::Failed(_) | RoundEnd::Refused(_));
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
            None => {
                (running.read, target.data) = (Some(reading), Some("a partial copy".into()));
                let at = CopyOnPath::new(PATH, name);
                if target.found.is_snapshot()
                    && let Err(lack) = node.inventory.admit_snapshot(&at, SNAPSHOT_SIZE)
                {
                    fill.end(RoundEnd::Refused(Cause::new(Reason::DoesNotFit, lack)), now);
                }
            }
            Some(read)
                if read.session == reading.session
                    && let Some(may_pause) = running.may_pause =>
            {
                let source = running.from.name.as_str().into();
                let is_undisturbed = !reading.has_writers && read.data == reading.data;
                let (data, end) = if is_undisturbed || (may_pause && reading.can_pause) {
                    (self.note_instant(name, &source, reading.data), RoundEnd::Instant(now))
                } else if may_pause {
                    (
                        read.data,
                        RoundEnd::Spoiled(Cause::new(
                            Reason::PauseFailed,
                            "three tries were too slow",
                        )),
                    )
                } else {
                    (read.data, RoundEnd::Finished)
                };
                let node = &mut self.nodes[index];
                node.disk.get_mut(name.as_str()).unwrap().data = data;
                node.fills.get_mut(name).unwrap().end(end, now);
            }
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
        let copy = allowed.map_err(|refusal| unreachable(&refusal.to_string()))?;
        let can_pause = pause_limit(copy, &to.name, name).is_some_and(|it| it.milliseconds > 0);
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
        Ok(Reading {
            data: stored.data.clone(),
            session: (source.starts, stored.found.state),
            has_writers: !stored.mounts.is_empty(),
            can_pause,
        })
    }

    /// Kills an agent that has paused the writers of one of its volumes.
    pub(in crate::model) fn kill_agent_in_a_pause(&mut self) -> Option<()> {
        let mut rounds =
            self.nodes.iter().flat_map(|node| node.fills.values()).flat_map(|it| &it.running);
        let pausing = rounds.find(|it| {
            it.may_pause == Some(true) && it.read.as_ref().is_some_and(|it| it.has_writers)
        })?;
        let name = Some(pausing.from.node.clone()).filter(|it| !self.powered_off.contains(it))?;
        self.nodes.iter_mut().find(|node| node.name == name)?.restart_agent(&self.api);
        self.executor.oracle.reached.insert(Milestone::AgentKilledInPause);
        Some(())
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
            let copy = self.api.truth.copy(name).or(self.api.truth.snapshot_copy(name))?;
            let Incoming { from, last_round, .. } = copy.spec.incoming.as_ref()?;
            let would_fail = self.read_source(node, name, from, last_round.as_ref());
            let is_known = match would_fail {
                Ok(_) if copy.instant_source().is_some() => false,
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
