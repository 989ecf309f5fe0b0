//! Runs the rounds that fill a copy from another. Each is a long job, whose end has the copy
//! reconciled again. When they run is decided by [`Rounds`].

use std::{
    collections::BTreeMap,
    io,
    os::unix::net::UnixStream,
    sync::{Arc, OnceLock},
    time::Instant,
};

use localpool_api::{Bytes, Cause, CopyPlace, Intent, Reason};
use localpool_disk::{Admit, Ending, Error, Meter, Progress, Reached, Round, SnapshotSize, Wanted};
use localpool_plan::{
    agent::{CopyOnPath, Figures, RoundEnd, Rounds, pause_advice},
    model::{Timestamp, VolumeCopy},
};
use parking_lot::Mutex;

use super::{
    Agent, Job, convert,
    long_jobs::{LongJob, Operation, Outcome},
    records::OpenPath,
    sending::pause_for,
    transport::{Request, carry, dial, socket_pair},
};
use crate::metrics;

/// What is kept of each copy that is being filled. An entry changes only under its copy's lock.
#[derive(Default)]
pub(super) struct Fills(Mutex<BTreeMap<CopyOnPath, Fill>>);

#[derive(Default)]
struct Fill {
    rounds: Rounds,
    meter: Arc<Meter>,
    running: Option<Running>,
    /// What the latest round has found a snapshot to hold.
    snapshot_size: SnapshotSize,
}

struct Running {
    job: Arc<LongJob>,
    begun: Instant,
    /// Why the source was not reached or was lost. It is set before the job finds its socket closed.
    lost: Arc<OnceLock<Cause>>,
    reached: Arc<OnceLock<Reached>>,
    /// What would help if its instant is spoiled.
    advice: String,
}

impl Fills {
    /// Takes in how far a copy's round has got, or how it has ended.
    pub fn rounds(&self, at: &CopyOnPath) -> Rounds {
        let mut fills = self.0.lock();
        let Some(Fill { rounds, meter, running, .. }) = fills.get_mut(at) else {
            return Rounds::default();
        };
        let outcome = running.as_ref().and_then(|running| running.job.outcome());
        let (copied, total, received) = (meter.copied(), meter.total(), meter.received());
        let figures =
            Figures { copied: Bytes(copied), total: Bytes(total), received: Bytes(received) };
        match outcome.and_then(|outcome| Some((outcome, running.take()?))) {
            Some((outcome, ended)) => rounds.end(ended.end(outcome), figures, Timestamp::now()),
            None => rounds.note_progress(figures, Timestamp::now()),
        }
        rounds.clone()
    }

    pub fn snapshot_size(&self, at: &CopyOnPath) -> SnapshotSize {
        self.0.lock().get(at).map(|fill| fill.snapshot_size).unwrap_or_default()
    }

    pub fn forget(&self, at: &CopyOnPath) {
        self.0.lock().remove(at);
    }
}

impl Running {
    fn end(self, outcome: Outcome) -> RoundEnd {
        let end = match outcome {
            Outcome::Finished => match self.reached.get() {
                None => RoundEnd::Finished,
                Some(Reached::Instant(time)) => RoundEnd::Instant(
                    Timestamp::try_from(*time).unwrap_or_else(|_| Timestamp::now()),
                ),
                Some(Reached::Spoiled(why)) => {
                    tracing::info!(volume = %self.job.copy.name, why, "a round did not get a \
                        point-in-time copy");
                    let message = format!(
                        "three tries to take a point-in-time copy of the source failed, since \
                         {why}; {}",
                        self.advice
                    );
                    RoundEnd::Spoiled(Cause::new(Reason::PauseFailed, message))
                }
            },
            Outcome::Cancelled => return RoundEnd::Cancelled,
            Outcome::Failed(error) => match *error {
                Error::DoesNotFit { .. } => {
                    RoundEnd::Refused(Cause::new(Reason::DoesNotFit, error.to_string()))
                }
                Error::Conflict { .. } => {
                    RoundEnd::Refused(Cause::new(Reason::DirectoryTaken, error.to_string()))
                }
                Error::CannotPause { .. } => {
                    RoundEnd::Refused(Cause::new(Reason::PauseFailed, error.to_string()))
                }
                Error::CannotKeep { .. } | Error::SnapshotDamaged(_) => {
                    RoundEnd::Refused(Cause::new(Reason::CopyFailed, error.to_string()))
                }
                _ => RoundEnd::Failed(
                    (self.lost.get().cloned())
                        .unwrap_or_else(|| Cause::new(Reason::CopyFailed, error.to_string())),
                ),
            },
        };
        metrics::count_operation(
            "round",
            self.begun,
            !matches!(end, RoundEnd::Finished | RoundEnd::Instant(_)),
        );
        tracing::debug!(volume = %self.job.copy.name, ?end, took = ?self.begun.elapsed(), "a round has ended");
        end
    }
}

/// Fills a copy on a thread of its disk.
type Work = Box<dyn FnOnce(&Progress) -> Result<Ending, Error> + Send>;

impl Agent {
    /// Applies a PoolVolume's bandwidth to its round, or stops the round if it is no longer asked for.
    /// The caller holds the copy's lock.
    pub(super) fn follow_incoming(&self, at: &CopyOnPath, copy: Option<&VolumeCopy>) {
        match copy.filter(|copy| copy.spec.intent == Intent::Fill) {
            Some(copy) => {
                if let Some(fill) = self.fills.0.lock().get(at) {
                    fill.meter.set_bandwidth(bandwidth(copy));
                }
            }
            None => {
                self.long_jobs.cancel(at, Operation::Receive);
                self.fills.forget(at);
            }
        }
    }

    /// Starts a round. The caller holds the copy's lock.
    pub(super) fn start_round(
        &self,
        path: &OpenPath,
        copy: &VolumeCopy,
        last: Option<String>,
        wanted: Wanted,
    ) -> Result<(), Cause> {
        let (at, name) = (CopyOnPath::of(copy), copy.name.to_string());
        let failed = |error: Error| convert::cause(&error, Reason::CopyFailed);
        let Some(from) = copy.spec.incoming.as_ref().map(|it| it.from.clone()) else {
            return Err(Cause::new(
                Reason::CopyFailed,
                format!("PoolVolume {name} names no source to copy from"),
            ));
        };
        // A job that is still stopping would be taken for this round.
        self.stop_job(&at, Operation::Receive).map_err(failed)?;
        let store = self.open_path(&path.path, &path.disk).map_err(failed)?.store;
        let meter = self.fills.0.lock().entry(at.clone()).or_default().meter.clone();
        meter.set_bandwidth(bandwidth(copy));
        let admit = copy.is_snapshot().then(|| self.admission(path, &at));
        let reached = Arc::<OnceLock<Reached>>::default();
        let round = Round { last: last.clone(), wanted, reached: reached.clone(), admit, meter };
        let request =
            Request { copy: from.name.clone(), reader: name.clone(), node: self.node.clone() };
        let lost = Arc::<OnceLock<Cause>>::default();

        // Between two disks each side gets a job of its own, so that one which hangs keeps no
        // thread of the other.
        let shares_disk = from.node == self.node
            && Arc::ptr_eq(&self.disks.of(&from.path), &self.disks.of(&at.path));
        let job = match shares_disk.then(|| self.lock_source(&request)) {
            // It may allow the round a moment later. The other way would then copy without reflinks.
            Some(Err(refusal)) => {
                let message = format!("cannot read {} on this node: {refusal}", from.name);
                lost.get_or_init(|| Cause::new(Reason::PeerUnreachable, message));
                let (action, source) = (format!("copy data to {name}"), io::Error::other(refusal));
                self.start_receive_job(&at, Box::new(move |_| Err(Error::Io { action, source })))
            }
            Some(Ok((_guard, source))) => {
                let (host, read) = (self.host.clone(), CopyOnPath::of(&source));
                let pause = pause_for(&source, &request);
                let receive = move |progress: &Progress| {
                    let record = source.spec.volume;
                    let opened = host.open(&record.path, &record.disk.into())?;
                    store.receive_local(
                        &name,
                        &opened,
                        source.name.as_str(),
                        pause,
                        &round,
                        progress,
                    )
                };
                let job = self.start_receive_job(&at, Box::new(receive));
                self.transfers.note_reader(&read, request, &job);
                job
            }
            None => {
                let (ours, theirs) = socket_pair().map_err(|source| {
                    failed(Error::Io {
                        action: format!("create a socket to copy data to {name}"),
                        source,
                    })
                })?;
                let receive =
                    move |progress: &Progress| store.receive(&name, theirs, &round, progress);
                let job = self.start_receive_job(&at, Box::new(receive));
                if let Some(agent) = self.this.upgrade() {
                    self.runtime.spawn(agent.join(from, request, ours, job.clone(), lost.clone()));
                }
                job
            }
        };
        let mut fills = self.fills.0.lock();
        let fill = fills.entry(at).or_default();
        let reported = copy.status.as_ref().and_then(|status| status.fill.as_ref());
        match wanted {
            Wanted::Files => fill.rounds.begin(last, reported, Timestamp::now()),
            _ => fill.rounds.begin_instant(wanted == Wanted::Instant, reported, Timestamp::now()),
        }
        fill.running =
            Some(Running { job, begun: Instant::now(), lost, reached, advice: pause_advice(copy) });
        Ok(())
    }

    /// Admits what a round is about to put in a snapshot, against free space as it is then.
    fn admission(&self, path: &OpenPath, at: &CopyOnPath) -> Admit {
        let (this, at, disk) = (self.this.clone(), at.clone(), path.disk.clone());
        Arc::new(move |size: SnapshotSize| {
            let agent = this.upgrade().ok_or("the agent is stopping")?;
            if let Some(entry) = agent.inventory.lock().entry_mut(&at) {
                entry.occupied = Bytes(if size.shares_blocks { 0 } else { size.held });
                // After a restart, what it has copied already must not count twice.
                entry.reserved = entry.reserved.max(entry.occupied);
            }
            let read = agent.open_path(&at.path, &disk).and_then(|path| agent.read_space(&path));
            read.map_err(|error| error.to_string())?;
            agent.inventory.lock().admit_snapshot(&at, Bytes(size.needed))?;
            if let Some(fill) = agent.fills.0.lock().get_mut(&at) {
                fill.snapshot_size = size;
            }
            Ok(())
        })
    }

    fn start_receive_job(&self, at: &CopyOnPath, work: Work) -> Arc<LongJob> {
        let (queue, reconcile) = (self.queue.clone(), Job::Volume(at.clone()));
        let (disk, on_end) = (self.disks.of(&at.path), move || queue.wake(reconcile));
        self.long_jobs.start(at, Operation::Receive, disk, work, on_end)
    }

    /// Joins a round's socket to its source, for as long as the round lasts.
    async fn join(
        self: Arc<Self>,
        from: CopyPlace,
        request: Request,
        socket: UnixStream,
        job: Arc<LongJob>,
        lost: Arc<OnceLock<Cause>>,
    ) {
        // `socket` stays open until the cause is noted.
        let outcome = match socket.try_clone() {
            Ok(socket) if from.node == self.node => (self.start_sending(request, socket).await)
                .map(drop)
                .map_err(|error| format!("cannot read {} on this node: {error}", from.name)),
            Ok(socket) => self.read_from_peer(&from, &request, socket, &job).await,
            Err(error) => Err(format!("cannot make a socket to read {}: {error}", from.name)),
        };
        if let Err(message) = outcome {
            lost.get_or_init(|| Cause::new(Reason::PeerUnreachable, message));
        }
    }

    async fn read_from_peer(
        &self,
        CopyPlace { name, node, .. }: &CopyPlace,
        request: &Request,
        socket: UnixStream,
        job: &LongJob,
    ) -> Result<(), String> {
        let endpoint = (self.live_endpoint(node).await)
            .map_err(|error| format!("cannot read the PoolNode of {node}, which has {name}: {error}"))?
            .ok_or_else(|| {
                format!("the agent on {node} has published no address to read {name} from; check that it runs this release")
            })?;
        let failed = |error: &dyn std::error::Error| {
            format!("cannot read {name} from the agent on {node} at {}: {error}", endpoint.address)
        };
        // Once the round has ended, its request would only put an end to the next one's.
        let connection = tokio::select! {
            biased;
            _ = job.ended() => return Ok(()),
            dialed = dial(&self.identity, &endpoint, request) => dialed.map_err(|it| failed(&it))?,
        };
        let round = async { drop(job.ended().await) };
        carry(connection, socket, round).await.map_err(|error| failed(&error))
    }
}

/// The limit in bytes per second. The last round has none, since a pod waits for it.
fn bandwidth(copy: &VolumeCopy) -> Option<u64> {
    let incoming = copy.spec.incoming.as_ref().filter(|it| it.last_round.is_none())?;
    incoming.bandwidth.map(|limit| limit.0).filter(|limit| *limit > 0)
}
