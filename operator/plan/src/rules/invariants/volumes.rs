//! What must be true of PVs, PoolVolumes and claims.

use std::{collections::BTreeMap, path::Path};

use localpool_api::{ClaimState, NodeName, Phase, Reason, VolumeRecord, names};

use super::{
    audit::Audit,
    breach::{Breach, Violation},
};
use crate::{
    model::{ActiveCopy, Claim, Pv, Stage, VolumeCopy, World},
    rules::{claim::assess::explain, reclaim::still_in_use},
};

const READ_LOGS: &str = "if this lasts, read the logs of the controller and of the node's agent";

impl Audit<'_> {
    pub(super) fn undecodable(&mut self) {
        for (object, error) in self.world.undecodable() {
            let message = format!(
                "{:?} {} is left alone, since this release cannot read it ({error}); if a later release wrote it, upgrade localpool",
                object.kind, object.key
            );
            let namespace = object.key.namespace.clone();
            self.found.push(Violation { kind: Breach::Undecodable, object, namespace, message });
        }
    }

    /// Looks for directories that overlap. Goes by PVs, since the agent may yet refuse a PoolVolume that has none.
    pub(super) fn directories(&mut self) {
        let world = self.world;
        let erased =
            |pv: &Pv| world.active_copy(&pv.name).is_some_and(|it| it.stage().is_in_removal());
        let mut by_node: BTreeMap<_, Vec<(String, &Pv)>> = BTreeMap::new();
        for pv in world.pvs().filter(|pv| !erased(pv)) {
            if let Some(ActiveCopy { node, record }) = pv.ours.as_deref()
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
                        "PV {second_name} at {node}:{inner} overlaps PV {first_name} at {outer}; \
                         set both to Retain and copy the data of one of them to a new claim"
                    );
                    self.add(Breach::SharedDirectory, &second.meta, message);
                }
            }
        }
    }

    pub(super) fn pv(&mut self, pv: &Pv) {
        let Some(ActiveCopy { node, .. }) = pv.ours.as_deref() else { return };
        let name = &pv.name;
        let protected = pv.has_our_finalizer();
        if pv.meta.terminating && !protected {
            return;
        }
        if !protected {
            let message =
                format!("PV {name} lacks the finalizer {}; {READ_LOGS}", names::FINALIZER);
            self.add(Breach::MissingFinalizer, &pv.meta, message);
        }
        if pv.is_being_replaced() {
            let (claim, namespace) = (&pv.claim.name, &pv.claim.namespace);
            let message = format!(
                "claim {namespace}/{claim} waits for a replacement that has not finished; run \
                 `kubectl localpool restore pvc/{claim} -n {namespace} --replace` again. To go \
                 back to the volume that it had, delete the claim and its pods, and run `kubectl \
                 localpool restore {name}`"
            );
            self.add(Breach::Leftover, &pv.meta, message);
        }
        let Some(copy) = self.world.active_copy(name) else {
            if self.world.decoding_error(&pv.copy_name().target()).is_some() {
                return;
            }
            let message = format!("PV {name} has no PoolVolume; {READ_LOGS}");
            return self.add(Breach::PvWithoutVolume, &pv.meta, message);
        };
        let claimed = self.world.claim_bound_to(pv).is_some();
        if claimed || !(pv.is_deletable() || pv.meta.terminating) {
            return;
        }
        let (kind, why) = match copy.answer().and_then(|status| status.fault.as_ref()) {
            _ if self.world.node(node).is_none() => (
                Breach::NotDeleted,
                format!(
                    "{node} has been deleted; if it will not return, delete the PV, which erases \
                     nothing on its disk"
                ),
            ),
            Some(fault)
                if fault.reason == Reason::PartlyErased && copy.stage() == Stage::Erasing =>
            {
                (Breach::StuckReleased, fault.message.clone())
            }
            Some(fault) => (Breach::NotDeleted, fault.message.clone()),
            None if let Some(why) = still_in_use(self.world, pv, copy) => (Breach::NotDeleted, why),
            None => (Breach::StuckReleased, format!("it waits for {node}; {READ_LOGS}")),
        };
        self.add(kind, &pv.meta, format!("PV {name} has no claim and is not deleted: {why}"));
    }

    pub(super) fn copy(&mut self, copy: &VolumeCopy) {
        let (world, name, spec) = (self.world, &copy.name, &copy.spec);
        let (stage, has_pv) = (copy.stage(), world.pv(&name.volume()).is_some());
        let key = copy.claim_key();
        let claim = world.claim_of(copy);
        // A living claim is reported in its own right, as pending or lost.
        if !has_pv && claim.is_none() {
            let message = format!("PoolVolume {name} has neither PV nor claim; {READ_LOGS}");
            self.add(Breach::VolumeWithoutPv, &copy.meta, message);
        }
        if stage == Stage::ReplacingClaim
            && claim.is_some()
            && let Some(pod) = world.pods_naming(&key).find(|pod| pod.started && !pod.finished)
        {
            let message = format!(
                "claim {key} is being created again for another node while pod {} runs on it; set \
                 PV {name} to Retain and copy its data",
                pod.meta.name()
            );
            self.add(Breach::ReplacedInUse, &copy.meta, message);
        }
        let leftovers = [
            (
                matches!(stage, Stage::Fencing | Stage::Fenced) || copy.in_phase(Phase::Fenced),
                "a fence that blocks mounts",
            ),
            (copy.mounts_held_until().is_some(), "a temporary block on new mounts"),
            (stage == Stage::ReplacingClaim, "a saved claim that has not been created again"),
            (!spec.saved_pods.is_empty(), "a saved pod that has not been created again"),
        ];
        for (_, what) in leftovers.into_iter().filter(|(left, _)| *left) {
            let message = format!("PoolVolume {name} of claim {key} still has {what}; {READ_LOGS}");
            self.add(Breach::Leftover, &copy.meta, message);
        }
        // Without a saved PV it was rebuilt from an adopted one, and its claim is reported as lost.
        if stage.is_in_adoption() && !has_pv && copy.saved_pv.is_some() {
            let message = format!(
                "claim {key} waits for a restore or an adoption that has not finished; run that command again"
            );
            self.add(Breach::Leftover, &copy.meta, message);
        }
        if let Some(fault) = copy.why_unavailable()
            // A claim that is being deleted has no state, and a pod may keep it for ever.
            && claim.is_none_or(|claim| claim.meta.terminating)
            && !stage.is_in_removal()
        {
            let message = format!("volume {name} on {}: {}", spec.node, fault.message);
            self.add(Breach::Lost, &copy.meta, message);
        }
    }

    pub(super) fn claim(&mut self, claim: &Claim) {
        let Some(verdict) = explain(self.world, claim, self.now) else { return };
        let (state, reason) = (verdict.state, verdict.cause.reason);
        let copy = self.world.active_copy(&claim.volume_name());
        let has_scheduled_pod = self.world.pods_of(claim).iter().any(|pod| pod.node.is_some());
        let has_node = claim.selected_node().is_some() || has_scheduled_pod;
        let kind = match state {
            ClaimState::Lost => Breach::Lost,
            ClaimState::Pending if has_node && reason.is_fault() => Breach::Unplaceable,
            ClaimState::Pending if reason == Reason::Provisioning => Breach::StuckPending,
            // Its PoolVolume is reported.
            _ if reason == Reason::Undecodable => return,
            ClaimState::Degraded => Breach::Degraded,
            _ if reason.is_fault() => Breach::BlockedClaim,
            // The filesystem grows when a pod mounts it, and that is the scheduler's business.
            ClaimState::FsResizePending if !has_scheduled_pod => return,
            ClaimState::Resizing | ClaimState::FsResizePending
                if copy.is_some() && !reason.is_fault() && reason != Reason::WaitingForTurn =>
            {
                Breach::StuckResizing
            }
            _ => return,
        };
        let fix = if reason.is_fault() { String::new() } else { format!("; {READ_LOGS}") };
        let message = format!(
            "claim {} is {state} ({reason}): {}{fix}",
            claim.meta.key, verdict.cause.message
        );
        self.add(kind, &claim.meta, message);
    }
}

fn is_on_replaced_disk(world: &World, node: &NodeName, record: &VolumeRecord) -> bool {
    let found = world.pool_node(node).and_then(|pool_node| pool_node.report_on(&record.path));
    found.and_then(|found| found.disk.as_ref()).is_some_and(|disk| *disk != record.disk)
}
