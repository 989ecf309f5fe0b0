//! What a released claim passes on to the next claim of its name, which a StatefulSet or git may create.
//!
//! That claim gets its settings, and is kept from its data source, whose data is as old as the claim.

use std::collections::BTreeMap;

use localpool_api::{Cause, Reason, names};

use crate::model::{Claim, Pv, World};

/// The annotations by which a user tells localpool how to treat one claim.
const SETTINGS: [&str; 3] = [names::AUTO_GROW, names::RELEASE_AFTER, names::VOLUME_TYPE];

/// The settings that a claim without a volume lacks, and that its released namesake had.
pub(crate) fn inherited_settings(world: &World, claim: &Claim) -> BTreeMap<&'static str, String> {
    let is_of_namesake = |pv: &&Pv| {
        pv.claim.uid != claim.meta.uid && !pv.meta.terminating && pv.replaced_by.is_none()
    };
    let old = world.pvs_with_saved(&claim.meta.key).find(is_of_namesake);
    let Some(old) = old.filter(|_| claim.volume.is_none()) else { return BTreeMap::new() };
    let lacking = SETTINGS.into_iter().filter(|name| claim.annotation(name).is_none());
    lacking.filter_map(|name| Some((name, old.saved_annotation(name)?))).collect()
}

/// Why no volume is made, if the claim or the one that it is to fill has its old data source back.
pub(super) fn stale_source(world: &World, claim: &Claim) -> Option<Cause> {
    let claim = filled_by(world, claim).unwrap_or(claim);
    let (key, source) = (&claim.meta.key, claim.source_name.as_deref()?);
    let own = claim.annotation(names::RELEASED_SOURCE).map(String::from);
    let released = own.or_else(|| inherited_source(world, claim))?;
    (released == source).then(|| {
        let message = format!(
            "claim {key} was released, and its data source {source} would bring back the data that it began with; create it without dataSource and dataSourceRef to start empty, or remove its annotation {} to accept that data",
            names::RELEASED_SOURCE
        );
        Cause::new(Reason::StaleDataSource, message)
    })
}

/// The data source that an earlier claim of this name had when it was released, if this claim has
/// that source again and is not yet marked.
///
/// While `release` is at work, the old claim's PV has it. After that only the controller's memory
/// does, between the deletion of a marked claim and the creation of the next.
pub(crate) fn inherited_source(world: &World, claim: &Claim) -> Option<String> {
    let source = claim.source_name.as_deref()?;
    if claim.annotation(names::RELEASED_SOURCE).is_some() {
        return None;
    }
    let is_saved_with_source = |pv: &Pv| {
        pv.claim.uid != claim.meta.uid
            && !pv.meta.terminating
            && pv.saved_annotation(names::RELEASED_SOURCE).is_some_and(|it| it == source)
    };
    let key = &claim.meta.key;
    let is_inherited = world.remembered_released_source(key) == Some(source)
        || world.pvs_with_saved(key).any(is_saved_with_source);
    is_inherited.then(|| source.to_owned())
}

/// The claim that a populator fills through `prime`, a claim of its own named `…prime-<UID>`.
fn filled_by<'a>(world: &'a World, prime: &Claim) -> Option<&'a Claim> {
    let (_, uid) = prime.meta.name().rsplit_once("prime-")?;
    world.claims_in_class(&prime.class).find(|claim| claim.meta.uid == uid)
}
