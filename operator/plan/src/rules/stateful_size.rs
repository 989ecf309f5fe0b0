//! The size that a StatefulSet's annotations ask for its claims.

use localpool_api::Bytes;

use crate::model::{Claim, StatefulSet, World};

/// The size for the claims of one template, or what is wrong with its annotation.
pub(crate) fn size_for_template(set: &StatefulSet, template: &str) -> Result<Bytes, String> {
    let text = set.sizes.get(template).map_or("", |text| text.trim());
    let Some(&in_template) = set.templates.get(template) else {
        let known: Vec<&str> = set.templates.keys().map(String::as_str).collect();
        return Err(format!("it names no volumeClaimTemplate; there are [{}]", known.join(", ")));
    };
    let size: Bytes = text.parse().map_err(|error| format!("{error}"))?;
    match size < in_template {
        true => Err(format!(
            "{text} is smaller than the template's {in_template}, and volumes cannot shrink"
        )),
        false => Ok(size),
    }
}

pub(crate) fn annotated_size(world: &World, claim: &Claim) -> Option<Bytes> {
    let (set, template) = world.sized_by(&claim.meta.key)?;
    size_for_template(set, template).ok()
}
