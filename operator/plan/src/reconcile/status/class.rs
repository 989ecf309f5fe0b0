//! Keeps the pool's own StorageClass, and never touches anybody else's.

use localpool_api::{Cause, Reason, names};
use serde_json::json;

use crate::{
    effect::{Effect, Part, Plan, objects},
    model::{Kind, Pool, World},
};

/// Returns whether the class is as it should be, or the conflict that keeps it from that.
pub(super) fn plan(world: &World, pool: &Pool, plan: &mut Plan) -> Result<bool, Cause> {
    let name = pool.meta.name();
    let mut wanted = objects::storage_class(pool);
    let Some(class) = world.class(name) else {
        plan.push(Effect::create(Kind::Class, &wanted));
        return Ok(false);
    };
    let found = &class.object;
    if !class.is_pools_own() {
        let message = format!(
            "StorageClass {name} (provisioner {}) was not made by this pool; delete it, which keeps its volumes, or rename the pool",
            found.provisioner
        );
        return Err(Cause::new(Reason::ClassConflict, message));
    }
    if found.reclaim_policy != wanted.reclaim_policy {
        // The field is immutable. Whatever people added to the class carries over.
        wanted.metadata.labels = found.metadata.labels.clone();
        let added = class.annotations().iter().filter(|(key, _)| *key != names::DEFAULT_CLASS);
        wanted
            .metadata
            .annotations
            .get_or_insert_default()
            .extend(added.map(|(k, v)| (k.clone(), v.clone())));
        wanted.mount_options = found.mount_options.clone();
        wanted.allowed_topologies = found.allowed_topologies.clone();
        plan.push(Effect::Delete(class.meta.unchanged()));
        plan.push(Effect::create(Kind::Class, &wanted));
        return Ok(false);
    }
    let is_default = class.annotations().get(names::DEFAULT_CLASS).is_some_and(|v| v == "true");
    let in_step = is_default == pool.spec.default_class
        && found.metadata.owner_references == wanted.metadata.owner_references
        && found.allow_volume_expansion == Some(true);
    if !in_step {
        let patch = json!({
            "metadata": {
                "annotations": { names::DEFAULT_CLASS: pool.spec.default_class.then_some("true") },
                "ownerReferences": wanted.metadata.owner_references,
            },
            "allowVolumeExpansion": true,
        });
        plan.push(Effect::Merge(class.meta.unchanged(), Part::Object, patch));
    }
    Ok(in_step)
}
