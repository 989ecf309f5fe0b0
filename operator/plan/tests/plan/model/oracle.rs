//! The promises about data and deletions, judged as things happen.
//!
//! The oracle knows what pods really wrote and what people really did. No planner gets to see that.

use std::collections::{BTreeMap, BTreeSet};

use localpool_api::{NodeName, ReclaimPolicy};
use localpool_plan::model::{
    Claim, CopyName, Key, Kind, Owner, Pod, Pv, Source, Target, Timestamp, VolumeName, World,
};

use super::{Api, executor::Sender, milestone::Milestone, snapshots::safety::Instants};

/// A volume's data is a text that no other write has.
#[derive(Default)]
pub struct Oracle {
    /// What the next pod of a claim must find, by the claim's UID.
    data_of_claims: BTreeMap<String, String>,
    data_of_volumes: BTreeMap<VolumeName, String>,
    /// Each volume that a person has asked to have restored, with the claim that is to get it.
    pub restores: BTreeSet<(VolumeName, Key)>,
    /// The UIDs of PVs that Kubernetes has bound.
    pub bound: BTreeSet<String>,
    /// The volumes whose PV a person has set to Retain.
    pub retained: BTreeSet<VolumeName>,
    /// The volumes whose claim `release` has deleted.
    pub released: BTreeSet<VolumeName>,
    /// Those of them that `restore --replace` is to put in the trash.
    pub replaced: BTreeSet<VolumeName>,
    /// The volumes whose PV a command of the plugin has deleted.
    pub pvs_deleted_by_plugin: BTreeSet<VolumeName>,
    /// The volumes whose PV a person has deleted.
    pub deleted_pvs: BTreeSet<VolumeName>,
    /// The volumes whose PoolVolume a person has deleted.
    pub deleted_pool_volumes: BTreeSet<VolumeName>,
    /// The volumes whose files a person or a disk has destroyed.
    pub destroyed: BTreeSet<VolumeName>,
    /// The volumes that have got a PV from a write that arrived late.
    pub late_pvs: BTreeSet<VolumeName>,
    /// The volumes that another provisioner has made.
    pub foreign: BTreeSet<VolumeName>,
    /// The volumes that have had a second copy on a disk.
    pub moved: BTreeSet<VolumeName>,
    /// The moved volumes whose PV was Released under Delete before their new copy could serve.
    pub deleted_in_move: BTreeSet<VolumeName>,
    /// The volumes whose PoolMove a person has removed by force.
    pub lost_pool_moves: BTreeSet<VolumeName>,
    /// The UIDs of the pods that still ran when etcd was restored to a time before them.
    pub forgotten_pods: BTreeSet<String>,
    /// Whether a person has deleted a Node, after which nobody waits for its disks.
    pub has_deleted_node: bool,
    /// When each node was first deleted, or put out of service.
    pub nodes_lost_at: BTreeMap<NodeName, Timestamp>,
    pub instants: Instants,
    writes: u64,
    to_come_back: Vec<Deleted>,
    pub reached: BTreeSet<Milestone>,
}

/// A claim or a bare pod that localpool has deleted in order to create it again.
struct Deleted {
    object: Target,
    /// Its replacement is saved in a PV or a PoolVolume of one of these.
    volumes: Vec<VolumeName>,
    by: Sender,
}

impl Oracle {
    /// The pod reads the volume's `data`, and writes its own.
    pub fn pod_starts(&mut self, pod: &str, claim: &Claim, pv: &Pv, data: &mut Option<String>) {
        let Claim { meta, .. } = claim;
        let is_restored = self.restores.contains(&(pv.name.clone(), meta.key.clone()));
        let expected = match is_restored {
            true => self.data_of_volumes.get(&pv.name),
            false => self.data_of_claims.get(&meta.uid),
        };
        assert_eq!(data.as_ref(), expected, "a pod of claim {} starts on other data", meta.key);
        if claim.is_copied() && !is_restored {
            let is_filled = self.instants.filled.contains(&pv.name);
            assert!(is_filled, "a pod of claim {} starts without the data of its source", meta.key);
            let kind =
                if claim.source == Some(Source::Clone) { Kind::Claim } else { Kind::Snapshot };
            self.reached.extend(data.as_ref().map(|_| Milestone::PodReadCopiedData(kind)));
        }
        if data.is_some() {
            self.reached.extend(is_restored.then_some(Milestone::PodReadRestoredData));
            self.reached.extend(pv.adopted.then_some(Milestone::PodReadAdoptedData));
        }
        self.note_write(data.insert(format!("{pod} in {}", pv.name)), claim);
    }

    /// A pod that has the volume mounted writes to it again.
    pub fn pod_writes(&mut self, volume: &VolumeName, data: &mut Option<String>) {
        assert_eq!(data.as_ref(), self.latest_data(volume), "a pod writes to an outdated {volume}");
        self.writes += 1;
        let new = format!("write {} in {volume}", self.writes);
        let of_claims = self.data_of_claims.values_mut().filter(|it| Some(&**it) == data.as_ref());
        of_claims.for_each(|it| it.clone_from(&new));
        self.data_of_volumes.insert(volume.clone(), new.clone());
        *data = Some(new);
    }

    /// The last write to the volume that was acknowledged.
    pub fn latest_data(&self, volume: &VolumeName) -> Option<&String> {
        self.data_of_volumes.get(volume)
    }

    pub fn note_write(&mut self, data: &str, claim: &Claim) {
        self.data_of_claims.insert(claim.meta.uid.clone(), data.into());
        self.data_of_volumes.insert(claim.volume_name(), data.into());
    }

    /// The volume has been filled from a data source, or rolled back.
    pub fn replace_data(&mut self, volume: &VolumeName, claim_uid: &str, data: Option<&String>) {
        self.data_of_claims.remove(claim_uid);
        self.data_of_volumes.remove(volume);
        self.data_of_claims.extend(data.map(|it| (claim_uid.into(), it.clone())));
        self.data_of_volumes.extend(data.map(|it| (volume.clone(), it.clone())));
    }

    pub fn has_data(&self, volume: &VolumeName) -> bool {
        self.data_of_volumes.contains_key(volume)
    }

    /// `restore` has told the user that the claim has the volume.
    pub fn restore_finishes(&mut self, volume: &VolumeName, claim: &Claim) {
        assert_eq!(claim.volume.as_ref(), Some(volume), "restore leaves another volume bound");
        if let Some(data) = self.data_of_volumes.get(volume) {
            self.data_of_claims.insert(claim.meta.uid.clone(), data.clone());
        }
    }

    pub fn localpool_deletes(&mut self, target: &Target, by: Sender, api: &Api) {
        let truth = &api.truth;
        let is_released = |pod: &Pod| {
            let mut pvs =
                pod.claim_keys().flat_map(|claim| truth.pvs_with_saved(&claim).collect::<Vec<_>>());
            pvs.any(|pv| pv.releasing.is_some())
        };
        // The controller may do what `release` does.
        let by = match target.kind {
            Kind::Claim
                if by == Sender::Controller
                    && self.is_automatic_release(truth.claim(&target.key).unwrap(), api) =>
            {
                Sender::Plugin
            }
            Kind::Pod if is_released(truth.pod(&target.key).unwrap()) => Sender::Plugin,
            Kind::Pv if truth.pv(&target.key.name.as_str().into()).unwrap().releasing.is_some() => {
                Sender::Plugin
            }
            _ => by,
        };
        let (meta, volumes) = match target.kind {
            Kind::Claim => {
                let claim = truth.claim(&target.key).unwrap();
                let holds_data = self.data_of_claims.contains_key(&claim.meta.uid);
                // `adopt --directory` takes back the claim that it has made for a directory that is refused.
                let volume = claim.volume_name();
                if volume.as_str().starts_with("adopted-") && truth.pv(&volume).is_none() {
                    return assert!(!holds_data && by == Sender::Plugin);
                }
                match by {
                    Sender::Controller => {
                        assert!(!holds_data, "a claim that holds data is deleted")
                    }
                    Sender::Plugin => drop(self.released.insert(claim.volume_name())),
                }
                (&claim.meta, vec![claim.volume_name()])
            }
            // `release` deletes the pods of a lost volume, and says that a bare one will not return.
            Kind::Pod if by == Sender::Controller => {
                let pod = truth.pod(&target.key).unwrap();
                assert!(!api.budget_needs(pod), "deleting pod {} breaks its budget", target.key);
                if pod.owner != Owner::None {
                    return;
                }
                let claims = pod.claim_keys().filter_map(|key| truth.claim(&key));
                (&pod.meta, claims.map(Claim::volume_name).collect())
            }
            Kind::Pv if by == Sender::Plugin => {
                self.pvs_deleted_by_plugin.insert(target.key.name.as_str().into());
                return;
            }
            _ => return,
        };
        if !meta.terminating {
            assert!(
                api.recreatable.contains(&meta.uid),
                "{} is deleted without a dry run",
                meta.key
            );
            self.to_come_back.push(Deleted { object: meta.target(), volumes, by });
        }
    }

    pub fn localpool_replaces_pv(&mut self, name: &VolumeName, by: Sender, api: &Api) {
        let pv = api.truth.pv(name).unwrap();
        // A move's PV stands for the one that it replaces, even if the claim has gone in between.
        let mut earlier =
            api.history(Kind::Pv).map(|it| it.meta()).filter(|it| it.key == pv.meta.key);
        if by == Sender::Controller && earlier.any(|it| self.bound.contains(&it.uid)) {
            self.bound.insert(pv.meta.uid.clone());
        }
        let policy = pv.reclaim_policy;
        let is_undone = self.retained.contains(name) && policy != ReclaimPolicy::Retain;

        // A late write brings back a PV that has been given up. It cannot erase the data.
        let is_given_up = self.deleted_pvs.contains(name) || self.released.contains(name);
        assert!(!is_undone || is_given_up, "the Retain of PV {name} is undone");
    }

    /// Whether a person has removed the volume's PV, and a late write has brought its first one back.
    pub fn has_first_pv_again(&self, name: &VolumeName) -> bool {
        self.deleted_pvs.contains(name) && self.late_pvs.contains(name)
    }

    pub fn agent_deletes(&self, truth: &World, copy: &CopyName, data: Option<&String>) {
        // A clone that no pod has written to has nothing of its own.
        let is_only_cloned =
            |it: &String| copy.epoch() == 0 && it.ends_with(&format!("copied to {copy}"));
        if data.is_none() {
            return;
        }
        let name = &copy.volume();
        let has_it = |claim: &Claim| self.data_of_claims.get(&claim.meta.uid) == data;
        assert!(!truth.claims().any(has_it), "a living claim's data is deleted");
        // A person who removes the PV by force removes its Retain, and a late write brings Delete back.
        let has_first_pv_again = self.has_first_pv_again(name);
        let is_released =
            self.released.contains(name) && !has_first_pv_again && !self.replaced.contains(name);
        assert!(!is_released, "the data of a released claim is deleted");
        let pv = truth.pv(name).expect("data is deleted without a PV");
        assert!(pv.is_committed_to(copy), "data is deleted for a PV that names another copy");
        assert!(pv.is_deletable(), "data is deleted whose PV is not Released with policy Delete");
        let was_bound = self.bound.contains(&pv.meta.uid);
        assert!(
            was_bound || data.is_some_and(is_only_cloned),
            "data is deleted for a PV that was never bound"
        );
    }

    /// Returns the kinds of object that have come back.
    pub fn assert_deleted_objects_came_back(&self, api: &Api) -> Vec<Milestone> {
        let mut reached = Vec::new();
        for Deleted { object, volumes, by } in &self.to_come_back {
            let namesakes = api.history(object.kind).filter(|it| it.meta().key == object.key);
            if namesakes.last().unwrap().meta().target() != *object {
                let is_pod = object.kind == Kind::Pod;
                reached.push(if is_pod {
                    Milestone::BarePodCameBack
                } else {
                    Milestone::ClaimCameBack
                });
                continue;
            }
            // A person who deletes the object in which a replacement is saved deletes that too.
            let stores = match by {
                Sender::Controller => &self.deleted_pool_volumes,
                Sender::Plugin => &self.deleted_pvs,
            };
            // So does one who restores the volume of a half-released claim under another name.
            let is_restored = |volume: &VolumeName| self.restores.iter().any(|it| it.0 == *volume);
            let is_excused = (volumes.iter()).any(|it| {
                stores.contains(it)
                    || self.lost_pool_moves.contains(it)
                    || (*by == Sender::Plugin && is_restored(it))
            });
            assert!(is_excused, "{:?} {} was deleted and never came back", object.kind, object.key);
        }
        reached
    }
}
