//! What must be true of a cluster. The simulation, the fault run and `doctor` share this checker.

use std::{collections::BTreeMap, fmt, path::Path};

use localpool_api::{
    Bytes, ClaimState, Intent, NodeName, Phase, PoolNodeStatus, Reason, StrayKind, VERSION,
    VolumeRecord, names,
};

use crate::{
    Target, Timestamp, World, explain,
    ledger::weight,
    offer,
    view::{Claim, Meta, Pv, Site, Volume},
};

/// A way in which a cluster can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Breach {
    /// Two volumes have one directory, or one lies inside the other.
    SharedDirectory,
    /// A claim is being re-placed under a pod that has started.
    ReplacedInUse,

    PvWithoutVolume,
    VolumeWithoutPv,
    MissingFinalizer,
    /// A claim has a node that can take it, and no volume.
    StuckPending,
    /// A PV is to go, and nothing says why it has not.
    StuckReleased,
    /// A claim is below its size, and nothing says why.
    StuckResizing,
    /// A fence, a hold on mounts, or a saved claim or pod.
    Leftover,

    Orphan,
    /// The volume's PV, node or data is gone.
    Lost,
    /// A path's disk is away or is another one, or the path cannot be used.
    BadPath,
    UnreadableRecord,
    /// The node that was chosen for a claim cannot take it.
    Unplaceable,
    /// A released volume is kept, for a reason that its PoolVolume gives.
    NotDeleted,
    SlotsExceeded,
    RoomExceeded,
    VersionSkew,
}

/// When a [`Breach`] must be absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    /// At every instant.
    Always,
    /// Once faults have stopped and the controller and every agent have caught up.
    OnceSettled,
    /// The same, unless a person or the hardware caused it: a lowered limit, a lost disk, a PV
    /// removed by force. It then takes a person to mend it.
    UnlessDisturbed,
}

impl Breach {
    pub const fn holds(self) -> Holds {
        use Breach::*;
        match self {
            SharedDirectory | ReplacedInUse => Holds::Always,
            PvWithoutVolume | VolumeWithoutPv | MissingFinalizer | StuckPending | StuckReleased
            | StuckResizing | Leftover => Holds::OnceSettled,
            Orphan | Lost | BadPath | UnreadableRecord | Unplaceable | NotDeleted
            | SlotsExceeded | RoomExceeded | VersionSkew => Holds::UnlessDisturbed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kind: Breach,
    pub object: Target,
    /// Names the object, and ends with the fix.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Everything that is wrong now, the gravest first. [`Breach::holds`] tells what may yet pass.
pub fn check(world: &World, now: Timestamp) -> Vec<Violation> {
    let mut audit = Audit { world, now, found: Vec::new() };
    audit.directories();
    world.pvs().for_each(|pv| audit.pv(pv));
    world.volumes().for_each(|volume| audit.volume(volume));
    world.claims().for_each(|claim| audit.claim(claim));
    for (site, status) in world.sites().filter_map(|site| Some((site, site.status.as_ref()?))) {
        audit.disks(site, status);
        audit.limits(site, status);
    }
    audit.found.sort_by_key(|violation| violation.kind);
    audit.found
}

const READ_LOGS: &str = "if this lasts, read the logs of the controller and of the node's agent";

struct Audit<'a> {
    world: &'a World,
    now: Timestamp,
    found: Vec<Violation>,
}

impl Audit<'_> {
    fn add(&mut self, kind: Breach, object: &Meta, message: String) {
        self.found.push(Violation { kind, object: object.target(), message });
    }

    /// Goes by PVs, since the agent may yet refuse a PoolVolume that has none.
    fn directories(&mut self) {
        let world = self.world;
        let erased = |pv: &Pv| world.volume(pv.meta.name()).is_some_and(is_ending);
        let mut by_disk: BTreeMap<_, Vec<(String, &Pv)>> = BTreeMap::new();
        for pv in world.pvs().filter(|pv| !erased(pv)) {
            if let Some((node, record)) = pv.ours.as_deref() {
                by_disk.entry((node, &record.disk)).or_default().push((record.location(), pv));
            }
        }
        for ((node, _), mut places) in by_disk {
            // In this order a directory is followed at once by whatever lies inside it.
            places.sort_by(|a, b| Path::new(&a.0).cmp(Path::new(&b.0)));
            for ((outer, first), (inner, second)) in places.iter().zip(places.iter().skip(1)) {
                if Path::new(inner).starts_with(outer) {
                    let (first_name, second_name) = (first.meta.name(), second.meta.name());
                    let message = format!(
                        "PV {second_name} at {node}:{inner} overlaps PV {first_name} at {outer}; set both to Retain and copy one's data to a new claim"
                    );
                    self.add(Breach::SharedDirectory, &second.meta, message);
                }
            }
        }
    }

    fn pv(&mut self, pv: &Pv) {
        let Some((node, _)) = pv.ours.as_deref() else { return };
        let name = pv.meta.name();
        let protected = pv.finalizers.iter().any(|held| held == names::FINALIZER);
        if pv.meta.terminating && !protected {
            return;
        }
        if !protected {
            let message =
                format!("PV {name} lacks the finalizer {}; {READ_LOGS}", names::FINALIZER);
            self.add(Breach::MissingFinalizer, &pv.meta, message);
        }
        let Some(volume) = self.world.volume(name) else {
            let message = format!("PV {name} has no PoolVolume; {READ_LOGS}");
            return self.add(Breach::PvWithoutVolume, &pv.meta, message);
        };
        let claimed = self.world.claim(&pv.claim_key()).is_some_and(|c| c.meta.uid == pv.claim.uid);
        if claimed || !(pv.is_deletable() || pv.meta.terminating) {
            return;
        }
        let (kind, why) = match volume.answer().and_then(|status| status.fault.as_ref()) {
            _ if self.world.node(node).is_none() => (
                Breach::NotDeleted,
                format!("{node} has been deleted; delete the PV to forget the volume"),
            ),
            Some(fault) => (Breach::NotDeleted, fault.message.clone()),
            None => (Breach::StuckReleased, format!("it waits for {node}; {READ_LOGS}")),
        };
        self.add(kind, &pv.meta, format!("PV {name} has no claim and is not deleted: {why}"));
    }

    fn volume(&mut self, volume: &Volume) {
        let (world, name, spec) = (self.world, volume.meta.name(), &volume.spec);
        let key = volume.claim_key();
        let claim = world.claim(&key).filter(|claim| claim.meta.uid == spec.volume.claim.uid);
        // A living claim is reported in its own right, as pending or lost.
        if world.pv(name).is_none() && claim.is_none() {
            let message = format!("PoolVolume {name} has neither PV nor claim; {READ_LOGS}");
            self.add(Breach::VolumeWithoutPv, &volume.meta, message);
        }
        if spec.saved_claim.is_some()
            && claim.is_some()
            && let Some(pod) = world.pods_naming(&key).find(|pod| pod.started && !pod.finished)
        {
            let message = format!(
                "claim {key} is being re-placed while pod {} runs on it; set PV {name} to Retain and copy its data",
                pod.meta.name()
            );
            self.add(Breach::ReplacedInUse, &volume.meta, message);
        }
        let leftovers = [
            (spec.intent == Intent::Fence || volume.in_phase(Phase::Fenced), "a fence"),
            (spec.hold_mounts_until.is_some(), "a hold on mounts"),
            (spec.saved_claim.is_some(), "a saved claim"),
            (!spec.saved_pods.is_empty(), "a saved pod"),
        ];
        for (_, what) in leftovers.into_iter().filter(|(left, _)| *left) {
            let message = format!("PoolVolume {name} of claim {key} has {what}; {READ_LOGS}");
            self.add(Breach::Leftover, &volume.meta, message);
        }
        let unavailable = volume.status.as_ref().filter(|s| s.phase == Phase::Unavailable);
        if let Some(fault) = unavailable.and_then(|status| status.fault.as_ref())
            && claim.is_none()
            && !is_ending(volume)
        {
            let message = format!("volume {name} on {}: {}", spec.node, fault.message);
            self.add(Breach::Lost, &volume.meta, message);
        }
    }

    fn claim(&mut self, claim: &Claim) {
        let Some(verdict) = explain(self.world, claim, self.now) else { return };
        let (state, reason) = (verdict.state, verdict.cause.reason);
        let volume = self.world.volume(&claim.volume_name());
        let has_node = claim.selected_node().is_some()
            || self.world.pods_of(claim).iter().any(|pod| pod.node.is_some());
        let kind = match state {
            ClaimState::Lost => Breach::Lost,
            ClaimState::Pending if has_node && reason.is_fault() => Breach::Unplaceable,
            ClaimState::Pending if reason == Reason::Provisioning => Breach::StuckPending,
            ClaimState::Resizing | ClaimState::FsResizePending
                if volume.is_some() && !reason.is_fault() && reason != Reason::WaitingForTurn =>
            {
                Breach::StuckResizing
            }
            _ => return,
        };
        let fix = if reason.is_fault() { String::new() } else { format!("; {READ_LOGS}") };
        let message =
            format!("claim {} is {state}: {}{fix}", claim.meta.key, verdict.cause.message);
        self.add(kind, &claim.meta, message);
    }

    fn disks(&mut self, site: &Site, status: &PoolNodeStatus) {
        let node = site.meta.name();
        if status.version != VERSION {
            let message = format!(
                "the agent on {node} is version {}, and this is {VERSION}; finish the upgrade",
                status.version
            );
            self.add(Breach::VersionSkew, &site.meta, message);
        }
        for path in &status.paths {
            if let Some(fault) = &path.fault {
                self.add(Breach::BadPath, &site.meta, format!("{node}: {}", fault.message));
            }
            for record in &path.unreadable {
                let message = format!(
                    "{node}:{}: {record}; run the version that wrote it, or restore it from a backup",
                    path.path
                );
                self.add(Breach::UnreadableRecord, &site.meta, message);
            }
        }
        for stray in self.world.strays_at(site).filter(|stray| stray.kind == StrayKind::Orphan) {
            let (name, claim) = (&stray.name, &stray.volume.claim);
            // Then it only lacks its PoolVolume, which is reported as that.
            let of_pv = self.world.pv(name).and_then(|pv| pv.ours.as_deref());
            if of_pv.is_some_and(|(on, of)| on.as_str() == node && of.disk == stray.volume.disk) {
                continue;
            }
            let message = format!(
                "{node}:{} holds the data of claim {}/{}, and no PV refers to it; run `kubectl localpool restore {name}` or `kubectl localpool purge {name}`",
                stray.volume.location(),
                claim.namespace,
                claim.name
            );
            self.add(Breach::Orphan, &site.meta, message);
        }
    }

    /// Counts what the agent has made, not what the controller has asked for.
    fn limits(&mut self, site: &Site, status: &PoolNodeStatus) {
        let node = NodeName::from(site.meta.name());
        let made: Vec<(&VolumeRecord, Bytes)> = (self.world.volumes_on(&node))
            .filter_map(|volume| {
                let status = volume.status.as_ref()?;
                let size = status.growth.as_ref().map_or(status.size, |growth| growth.storage);
                matches!(status.phase, Phase::Ready | Phase::Used | Phase::Fenced)
                    .then_some((&volume.spec.volume, size))
            })
            .collect();
        if let Some(slots) = site.spec.slots.filter(|slots| made.len() > *slots as usize) {
            let message = format!(
                "{node} has {} volumes and {slots} slots; delete volumes or raise volumeLimit",
                made.len()
            );
            self.add(Breach::SlotsExceeded, &site.meta, message);
        }
        let Some(ledger) = offer::ledger(self.world, &node) else { return };
        for wanted in site.spec.paths.iter().filter(|wanted| ledger.check(wanted).is_ok()) {
            let here = made.iter().filter(|(r, _)| r.pool == wanted.pool && r.path == wanted.path);
            let promised: Bytes = here.map(|(_, size)| *size).sum();
            if let Some(capacity) = wanted.capacity.filter(|capacity| promised > *capacity) {
                let message = format!(
                    "{node}:{} has promised {promised} of its capacity of {capacity}; delete volumes or raise it in config {}",
                    wanted.path, wanted.config
                );
                self.add(Breach::RoomExceeded, &site.meta, message);
            }
        }
        for filesystem in &status.filesystems {
            let paths: Vec<&str> = (status.paths.iter())
                .filter(|path| path.filesystem.as_ref() == Some(&filesystem.id))
                .map(|path| path.path.as_str())
                .collect();
            let here = made.iter().filter(|(record, _)| paths.contains(&record.path.as_str()));
            let promised: Bytes = here.map(|(r, size)| weight(&site.spec, &r.pool, *size)).sum();
            if promised > filesystem.usable {
                let message = format!(
                    "the filesystem of {node}:{} can deliver {} of the {promised} promised; free some room on it",
                    paths.join(", "),
                    filesystem.usable
                );
                self.add(Breach::RoomExceeded, &site.meta, message);
            }
        }
    }
}

fn is_ending(volume: &Volume) -> bool {
    matches!(volume.spec.intent, Intent::Erase | Intent::Discard)
}
