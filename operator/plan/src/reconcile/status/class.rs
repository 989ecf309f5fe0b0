//! Keeps the pool's own StorageClass, and never touches anybody else's.

use localpool_api::{Cause, Reason, names};
use serde_json::json;

use crate::{
    effect::{Effect, Part, Plan, objects},
    model::{Class, Kind, Pool, World},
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
    // Options that somebody has added to the class stay, unless the pool has its own.
    let has_pools_options = wanted.mount_options.is_some();
    if !has_pools_options && !class.has_options_from_pool() {
        wanted.mount_options = found.mount_options.clone();
    }
    if found.reclaim_policy != wanted.reclaim_policy {
        // The field is immutable. Whatever people added to the class carries over.
        wanted.metadata.labels = found.metadata.labels.clone();
        let ours = [names::DEFAULT_CLASS, names::MOUNT_OPTIONS_FROM_POOL];
        let added = class.annotations().iter().filter(|(key, _)| !ours.contains(&key.as_str()));
        wanted
            .metadata
            .annotations
            .get_or_insert_default()
            .extend(added.map(|(k, v)| (k.clone(), v.clone())));
        wanted.allowed_topologies = found.allowed_topologies.clone();
        plan.push(Effect::Delete(class.meta.unchanged()));
        plan.push(Effect::create(Kind::Class, &wanted));
        tell_of_revert(pool, None, "its reclaim policy", Some("reclaimPolicy"), plan);
        return Ok(false);
    }

    let differences = [
        (
            class.is_default() != pool.spec.default_class,
            "whether it is the default",
            Some("defaultClass"),
        ),
        (
            class.mount_options() != wanted.mount_options.as_deref().unwrap_or_default(),
            "its mount options",
            Some("mountOptions"),
        ),
        (found.allow_volume_expansion != Some(true), "allowVolumeExpansion", None),
    ];
    let in_step = differences.iter().all(|(differs, ..)| !differs)
        && found.metadata.owner_references == wanted.metadata.owner_references
        && class.has_options_from_pool() == has_pools_options;
    if !in_step {
        let patch = json!({
            "metadata": {
                "annotations": {
                    names::DEFAULT_CLASS: pool.spec.default_class.then_some("true"),
                    names::MOUNT_OPTIONS_FROM_POOL: has_pools_options.then_some("true"),
                },
                "ownerReferences": wanted.metadata.owner_references,
            },
            "allowVolumeExpansion": true,
            "mountOptions": wanted.mount_options,
        });
        plan.push(Effect::Merge(class.meta.unchanged(), Part::Object, patch));
    }
    for (_, what, field) in differences.into_iter().filter(|(differs, ..)| *differs) {
        tell_of_revert(pool, Some(class), what, field, plan);
    }
    Ok(in_step)
}

/// Says that an edit by hand was undone, unless the class only follows a change to the pool.
fn tell_of_revert(
    pool: &Pool,
    class: Option<&Class>,
    what: &str,
    field: Option<&str>,
    plan: &mut Plan,
) {
    let was_in_step = pool.status.as_ref().is_some_and(|status| {
        let is_writing =
            status.conditions.iter().any(|it| it.reason == Reason::Provisioning.to_string());
        status.observed_generation == pool.generation && !is_writing
    });
    if !was_in_step {
        return;
    }
    let name = pool.meta.name();
    let fix = match field {
        Some(field) => format!("set spec.{field} in LocalStoragePool {name} instead"),
        None => "for other settings, create a class of your own that names the pool".into(),
    };
    let message =
        format!("an edit to StorageClass {name} was undone, since the pool decides {what}; {fix}");
    for about in class.map(|class| &class.meta).into_iter().chain([&pool.meta]) {
        plan.tell(about, Reason::ClassReverted, &message);
    }
}
