//! What must be true of a cluster. The simulation, the fault run and `doctor` share this checker.

mod nodes;

use std::{collections::BTreeMap, fmt, path::Path};

use localpool_api::{ClaimState, Intent, NodeName, Phase, Reason, VolumeRecord, names};

use crate::{
    Kind, Target, Timestamp, World, explain,
    view::{Claim, Meta, Pv, Volume},
    volume::still_in_use,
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
    /// Data that looks like a volume has neither a record nor a PV.
    Unrecorded,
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
            Orphan | Lost | BadPath | UnreadableRecord | Unrecorded | Unplaceable | NotDeleted
            | SlotsExceeded | RoomExceeded | VersionSkew => Holds::UnlessDisturbed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kind: Breach,
    pub object: Target,
    /// The namespace of the claim that it concerns. Empty if it concerns a node or a disk.
    pub namespace: String,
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
        let of_claim = match object.target().kind {
            Kind::Pv => self.world.pv(object.name()).map(Pv::claim_key),
            Kind::PoolVolume => self.world.volume(object.name()).map(Volume::claim_key),
            _ => None,
        };
        let namespace = &of_claim.as_ref().unwrap_or(&object.key).namespace;
        self.add_about(kind, object, namespace, message);
    }

    fn add_about(&mut self, kind: Breach, object: &Meta, namespace: &str, message: String) {
        let (object, namespace) = (object.target(), namespace.to_owned());
        self.found.push(Violation { kind, object, namespace, message });
    }

    /// Goes by PVs, since the agent may yet refuse a PoolVolume that has none.
    fn directories(&mut self) {
        let world = self.world;
        let erased = |pv: &Pv| world.volume(pv.meta.name()).is_some_and(is_ending);
        let mut by_node: BTreeMap<_, Vec<(String, &Pv)>> = BTreeMap::new();
        for pv in world.pvs().filter(|pv| !erased(pv)) {
            if let Some((node, record)) = pv.ours.as_deref()
                && !is_on_replaced_disk(world, node, record)
            {
                by_node.entry(node).or_default().push((record.location(), pv));
            }
        }
        for (node, mut places) in by_node {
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
            None if let Some(why) = still_in_use(self.world, pv, volume) => {
                (Breach::NotDeleted, why)
            }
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
        if spec.intent == Intent::Adopt && world.pv(name).is_none() {
            let message = format!(
                "claim {key} waits for a restore or an adoption that has not finished; run that command again"
            );
            self.add(Breach::Leftover, &volume.meta, message);
        }
        let unavailable = volume.status.as_ref().filter(|s| s.phase == Phase::Unavailable);
        if let Some(fault) = unavailable.and_then(|status| status.fault.as_ref())
            // A claim that is being deleted has no state, and a pod may keep it for ever.
            && claim.is_none_or(|claim| claim.meta.terminating)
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
}

fn is_ending(volume: &Volume) -> bool {
    matches!(volume.spec.intent, Intent::Erase | Intent::Discard)
}

fn is_on_replaced_disk(world: &World, node: &NodeName, record: &VolumeRecord) -> bool {
    let found = world.site(node).and_then(|site| site.report_on(&record.path));
    found.and_then(|found| found.disk.as_ref()).is_some_and(|disk| *disk != record.disk)
}
