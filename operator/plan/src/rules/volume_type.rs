//! The type of a claim's PV: the claim's choice, else its class's, else its pool's.

use localpool_api::{Backend, Cause, Reason, TypeSource, VolumeType, names};

use crate::model::{Claim, Class, Pool, resembles_type_key};

/// The type and who chose it, or the mistake in the choice.
pub fn choose(
    claim: &Claim,
    class: Option<&Class>,
    pool: &Pool,
) -> Result<(VolumeType, TypeSource), Cause> {
    let (chosen, by) = match asked_by_claim(claim)? {
        Some(asked) => (asked, TypeSource::Claim),
        None => match class.map(asked_by_class).transpose()?.flatten() {
            Some(asked) => (asked, TypeSource::Class),
            None => (pool.spec.volume_type, TypeSource::Pool),
        },
    };
    if pool.spec.backend == Backend::Image && chosen != VolumeType::Csi {
        let message = format!(
            "the {by} asks for a {chosen} volume, and the Image backend of pool {} makes csi ones only; remove the annotation or use another pool",
            pool.meta.name()
        );
        return Err(Cause::new(Reason::InvalidVolumeType, message));
    }
    Ok((chosen, by))
}

pub(crate) fn asked_by_claim(claim: &Claim) -> Result<Option<VolumeType>, Cause> {
    asked(claim.annotations.iter(), names::VOLUME_TYPE, "the claim")
}

fn asked_by_class(class: &Class) -> Result<Option<VolumeType>, Cause> {
    let annotations = class.annotations().iter().map(|(key, value)| (&**key, &**value));
    asked(annotations, names::DEFAULT_VOLUME_TYPE, &format!("class {}", class.meta.name()))
}

/// The type that `annotations` ask for under `key`. `owner` names their object in messages.
fn asked<'a>(
    annotations: impl Iterator<Item = (&'a str, &'a str)>,
    key: &str,
    owner: &str,
) -> Result<Option<VolumeType>, Cause> {
    let candidates = annotations.filter(|(found, _)| resembles_type_key(found));
    let problem = match candidates.min_by_key(|(found, _)| *found != key) {
        None => return Ok(None),
        Some((slip, _)) if slip != key => format!("the annotation {slip}; rename it to {key}"),
        Some((_, value)) => match VolumeType::from_annotation(value) {
            Some(asked) => return Ok(Some(asked)),
            None => format!("{key}: {value:?}; write csi, local or hostPath"),
        },
    };
    Err(Cause::new(Reason::InvalidVolumeType, format!("{owner} has {problem}")))
}
