//! Replaces an object that cannot be edited: saves what it is to become, deletes it, and creates that.
//!
//! It serves claims, PVs and bare pods, for the controller and for the plugin. The replacement is
//! stored in another object before the original is touched, and each step follows from what the
//! cluster shows. So whoever plans it again, after any crash, takes it up where it stopped.
//!
//! | Original | Replacement is saved in | For |
//! |---|---|---|
//! | Claim | PoolVolume `spec.savedClaim` | Re-placing |
//! | Claim | An annotation of its PV | `release` |
//! | PV | An annotation of its PoolVolume | `restore`, `adopt` |
//! | Bare pod | PoolVolume `spec.savedPods` | Resizes, and pods on the wrong node |
//! | PV, bare pod | PoolMove `spec.savedPvs`, `spec.savedPods` | Moves |

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    effect::{Check, Effect, Part, saved::Replacement},
    model::{Key, Kind, Meta, Pod, PoolMove, Pv, Target, VolumeCopy, VolumeName, World},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RebindStage {
    Unsaved,
    /// The original is untouched, so the rebind can still be called off.
    Saved,
    /// A finalizer or a grace period holds the original.
    Terminating,
    /// The replacement can be created. The caller then drops what was saved.
    Gone,
}

pub(crate) struct Rebind<'a> {
    /// The original's name and UID.
    original: Target,
    /// The original, if the world still shows it.
    seen: Option<&'a Meta>,
    replacement: Replacement,
    /// The object in which the replacement is saved.
    store: Option<&'a Meta>,
    saved: Option<&'a str>,
    /// Makes the effect that deletes the original.
    delete: fn(Target) -> Effect,
}

impl<'a> Rebind<'a> {
    /// The claim of a fenced copy, which comes back unbound.
    pub fn replaced_claim(world: &'a World, copy: &'a VolumeCopy) -> Self {
        Self {
            original: Target::with_uid(Kind::Claim, copy.claim_key(), &copy.spec.volume.claim.uid),
            seen: world.claim_of(copy).map(|claim| &claim.meta),
            replacement: Replacement::ReplacedClaim,
            store: Some(&copy.meta),
            saved: copy.spec.saved_claim.as_deref(),
            delete: Effect::Delete,
        }
    }

    /// A claim that gives up its PV. The caller says what is `saved`, since the PV may go first.
    pub fn released_claim(
        world: &'a World,
        claim: &Target,
        pv: Option<&'a Pv>,
        saved: Option<&'a str>,
    ) -> Self {
        let seen = world.claim(&claim.key).map(|claim| &claim.meta);
        Self {
            original: claim.clone(),
            seen: seen.filter(|seen| seen.target() == *claim),
            replacement: Replacement::ReleasedClaim,
            store: pv.map(|pv| &pv.meta),
            saved,
            delete: Effect::Delete,
        }
    }

    /// A PV that makes way for another of the same name. Its claim is Lost in between. The caller
    /// says what is `saved`, since the PoolVolume may be replaced too.
    pub fn pv(
        world: &'a World,
        pv: &Target,
        replacement: Replacement,
        saved: Option<&'a str>,
    ) -> Self {
        let name = VolumeName::from(pv.key.name.as_str());
        Self {
            original: pv.clone(),
            seen: world.pv(&name).map(|pv| &pv.meta).filter(|seen| seen.target() == *pv),
            replacement,
            store: world.active_copy(&name).map(|copy| &copy.meta),
            saved,
            delete: Effect::Delete,
        }
    }

    /// A pod of the copy's claim that no controller would replace.
    pub fn bare_pod(world: &'a World, copy: &'a VolumeCopy, name: &str, uid: &str) -> Self {
        let original = Target::with_uid(Kind::Pod, copy.claim_key().sibling(name), uid);
        Self::pod(world, original, &copy.meta, &copy.spec.saved_pods)
    }

    /// The PV of a volume that is being moved, whichever that is at the moment.
    pub fn moved_pv(
        world: &'a World,
        pool_move: &'a PoolMove,
        name: &VolumeName,
        replacement: Replacement,
    ) -> Self {
        let seen = world.pv(name).map(|pv| &pv.meta);
        Self {
            original: seen.map_or_else(|| name.target(), Meta::target),
            seen,
            replacement,
            store: Some(&pool_move.meta),
            saved: pool_move.spec.saved_pvs.get(name.as_str()).map(String::as_str),
            delete: Effect::Delete,
        }
    }

    /// A pod of a move's claims that no controller would replace.
    pub fn moved_pod(world: &'a World, pool_move: &'a PoolMove, name: &str, uid: &str) -> Self {
        let key = Key::new(&pool_move.spec.claim_namespace, name);
        Self::pod(
            world,
            Target::with_uid(Kind::Pod, key, uid),
            &pool_move.meta,
            &pool_move.spec.saved_pods,
        )
    }

    fn pod(
        world: &'a World,
        original: Target,
        store: &'a Meta,
        saved_pods: &'a BTreeMap<String, String>,
    ) -> Self {
        Self {
            seen: world
                .pod(&original.key)
                .map(|pod| &pod.meta)
                .filter(|it| it.target() == original),
            saved: original.uid.as_ref().and_then(|uid| saved_pods.get(uid)).map(String::as_str),
            original,
            replacement: Replacement::Pod,
            store: Some(store),
            delete: Effect::Delete,
        }
    }

    /// Has the replacement saved in another object than the usual one.
    pub fn saved_in(self, store: &'a Meta) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Has a pod deleted through the eviction API, which honours disruption budgets.
    pub fn by_eviction(self) -> Self {
        Self { delete: Effect::Evict, ..self }
    }

    pub fn stage(&self) -> RebindStage {
        match (self.seen, self.saved) {
            (None, _) => RebindStage::Gone,
            (Some(seen), _) if seen.terminating => RebindStage::Terminating,
            (Some(_), Some(_)) => RebindStage::Saved,
            (Some(_), None) => RebindStage::Unsaved,
        }
    }

    pub fn original(&self) -> &Target {
        &self.original
    }

    /// The replacement, as it was saved.
    pub fn saved(&self) -> Option<Value> {
        serde_json::from_str(self.saved?).ok()
    }

    /// Asks the API server whether it would take the replacement.
    pub fn dry_run(&self) -> Effect {
        Effect::DryRun(self.original.clone(), self.replacement.clone())
    }

    /// The next step, with the caller's own `checks` just before its first write.
    pub fn next(&self, checks: impl IntoIterator<Item = Check>) -> Vec<Effect> {
        let writes = self.writes();
        if writes.is_empty() {
            return writes;
        }
        let checks = checks.into_iter().map(Effect::Confirm);
        self.preconditions().into_iter().chain(checks).chain(writes).collect()
    }

    /// What must pass, by the API server's own word, before the next step writes anything.
    pub fn preconditions(&self) -> Vec<Effect> {
        match (self.stage(), self.store) {
            (RebindStage::Gone, _) => vec![Effect::Confirm(Check::Absent(self.original.clone()))],
            // A pod is not saved again, so its saved replacement must still be there.
            (RebindStage::Saved, Some(store)) if self.original.kind == Kind::Pod => {
                vec![self.dry_run(), Effect::Confirm(Check::Present(store.unchanged()))]
            }
            _ => vec![self.dry_run()],
        }
    }

    /// The writes of the next step. There are none while others have to act.
    pub fn writes(&self) -> Vec<Effect> {
        let Some(seen) = self.seen else {
            return self
                .saved()
                .map(|new| Effect::Recreate(self.original.kind, new))
                .into_iter()
                .collect();
        };
        let Some(store) = self.store else { return Vec::new() };
        let save = |source| Effect::Save {
            source,
            replacement: self.replacement.clone(),
            store: store.unchanged(),
        };
        let delete = (self.delete)(seen.unchanged());
        // A PV or a claim is saved anew before it is deleted, and is deleted only at the version that
        // was saved. So a change that somebody makes meanwhile, to Retain above all, is never undone.
        match (self.stage(), self.original.kind) {
            (RebindStage::Terminating, Kind::Pv) => {
                let patch = json!({ "metadata": { "finalizers": null } });
                vec![save(seen.unchanged()), Effect::Merge(seen.unchanged(), Part::Object, patch)]
            }
            (_, Kind::Pv) | (RebindStage::Saved, Kind::Claim) => {
                vec![save(seen.unchanged()), delete]
            }
            (RebindStage::Unsaved, _) => vec![save(seen.target())],
            (RebindStage::Saved, _) => vec![delete],
            (RebindStage::Terminating | RebindStage::Gone, _) => Vec::new(),
        }
    }
}

/// The bare pods that a PoolVolume has saved, each with its UID.
pub(crate) fn saved_pods<'a>(
    world: &'a World,
    copy: &'a VolumeCopy,
) -> impl Iterator<Item = (&'a str, Rebind<'a>)> {
    let saved = copy.spec.saved_pods.iter();
    saved.map(move |(uid, text)| (uid.as_str(), Rebind::bare_pod(world, copy, &name_in(text), uid)))
}

/// The same for a PoolMove.
pub(crate) fn moved_pods<'a>(
    world: &'a World,
    pool_move: &'a PoolMove,
) -> impl Iterator<Item = (&'a str, Rebind<'a>)> {
    pool_move.spec.saved_pods.iter().map(move |(uid, text)| {
        (uid.as_str(), Rebind::moved_pod(world, pool_move, &name_in(text), uid))
    })
}

fn name_in(saved: &str) -> String {
    Key::of_json(&serde_json::from_str(saved).unwrap_or_default()).name
}

/// Asks whether a pod could be created again, whether or not it has been saved.
pub(crate) fn pod_dry_run(pod: &Pod) -> Effect {
    Effect::DryRun(pod.meta.target(), Replacement::Pod)
}
