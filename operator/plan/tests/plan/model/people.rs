//! What users and administrators do, mistakes included.

use localpool_plan::model::{Key, Kind, Target};
use serde_json::{Value, json};

use super::Cluster;
use crate::objects::{self, PATH, POOL};

/// Few, so that names are used again.
const WORKLOADS: [&str; 4] = ["a", "b", "c", "d"];

fn retain() -> Value {
    json!({"persistentVolumeReclaimPolicy": "Retain"})
}

impl Cluster {
    pub fn deploy(&mut self, name: &str, sizes: &[u64]) {
        let claims: Vec<_> = (0..sizes.len()).map(|index| format!("{name}{index}")).collect();
        for (claim, size) in claims.iter().zip(sizes) {
            self.api.create(Kind::Claim, objects::claim(claim, *size)).ok();
        }
        self.workloads.entry(name.into()).or_insert(claims);
    }

    fn any(&mut self, kind: Kind) -> Option<Target> {
        self.rng.choice(self.api.truth.keys(kind)).map(|key| Target::named(kind, key))
    }

    fn delete_any(&mut self, kind: Kind) -> Option<()> {
        let target = self.any(kind)?;
        self.api.delete(&target).ok()
    }

    fn edit_any(&mut self, kind: Kind, spec: Value) -> Option<()> {
        let target = self.any(kind)?;
        self.api.merge(&target, &json!({"spec": spec})).ok()
    }

    /// `None` if there was nothing to do it to.
    pub fn ordinary_use(&mut self) -> Option<()> {
        let (rng, number) = (&mut self.rng.fork(), self.rng.u64(1..=6));
        let name = rng.choice(WORKLOADS)?;
        match rng.u8(..16) {
            0..5 => self.deploy(name, &[number, rng.u64(1..=6)][..rng.usize(1..=2)]),
            5..7 => {
                let pod = Key::new(objects::NAMESPACE, name);
                let claims = self.workloads.remove(name)?;
                self.api.delete(&Target::named(Kind::Pod, pod.clone())).ok();
                for claim in claims.iter().filter(|_| rng.u8(..4) > 0) {
                    self.api.delete(&Target::named(Kind::Claim, pod.sibling(claim))).ok();
                }
            }
            7 => self.delete_any(Kind::Pod)?,
            8 => self.delete_any(Kind::Claim)?,
            9..11 => {
                let target = self.any(Kind::Claim)?;
                let claim = self.api.truth.claim(&target.key).filter(|it| it.volume.is_some())?;
                let resources = objects::requesting((claim.capacity.0 >> 30) + number);
                self.api.merge(&target, &json!({"spec": {"resources": resources}})).ok()?;
            }
            11..13 => self.edit_any(Kind::Node, json!({"unschedulable": rng.u8(..3) > 0}))?,
            13 => {
                let capacity = rng.bool().then(|| format!("{}Gi", number + 3));
                let path = json!({"path": PATH, "reserved": "0", "capacity": capacity});
                let limit = rng.bool().then(|| json!({"max": rng.u8(2..5), "reservedSlots": 1}));
                self.edit_any(Kind::Config, json!({"paths": [path], "volumeLimit": limit}))?;
            }
            14 => {
                let claim = self.any(Kind::Claim)?;
                let pv = self.api.truth.claim(&claim.key)?.volume_name().key();
                self.api.merge(&Target::named(Kind::Pv, pv), &json!({"spec": retain()})).ok()?;
            }
            _ => self.edit_any(Kind::Pool, json!({"trashRetention": rng.choice(["0s", "30s"])}))?,
        }
        Some(())
    }

    pub fn mistake(&mut self) -> Option<()> {
        match self.rng.u8(..10) {
            0 => self.delete_any(Kind::PoolVolume)?,
            1 => self.delete_any(Kind::PoolNode)?,
            2 => self.delete_any(Kind::Pv)?,
            3 => self.delete_any(Kind::Node)?,
            4 => self.reapply(Kind::Pool, Key::global(POOL))?,
            5 => {
                let pv = self.any(Kind::Pv)?;
                self.api.force(&pv);
            }
            6 => {
                // As when saved YAML is applied to a new cluster: the PV has a stale claim UID.
                let pv = self.any(Kind::Pv)?;
                let claim = self.api.truth.pv(&pv.key.name.as_str().into())?.claim_key();
                self.api.truth.pods_naming(&claim).next().is_none().then_some(())?;
                self.api.force(&Target::named(Kind::Claim, claim));
                self.reapply(Kind::Pv, pv.key)?;
            }
            // Perhaps after its claim has gone, and so perhaps too late.
            7 => self.edit_any(Kind::Pv, retain())?,
            8 => {
                let claim = self.any(Kind::Claim)?.key.name;
                if !self.api.forbidden.remove(&claim) {
                    self.api.forbidden.insert(claim);
                }
            }
            _ => self.rng.choice(&mut self.nodes)?.disk_is_away ^= true,
        }
        Some(())
    }

    fn reapply(&mut self, kind: Kind, key: Key) -> Option<()> {
        let target = Target::named(kind, key);
        let mut saved = self.api.get(&target).ok()?.clone();
        json_patch::merge(
            &mut saved,
            &json!({"status": null, "metadata": {"deletionTimestamp": null}}),
        );
        self.api.force(&target);
        self.api.create(kind, saved).ok()
    }
}
