//! Finds annotations that are meant for localpool, and have no effect where they are.

use localpool_api::{Cause, Reason, names};

use crate::model::{Class, Kind, is_claim_setting, is_our_key, resembles_type_key};

/// The keys that people set: each with how it is written, and the objects that it goes on.
const FOR_USERS: [(&str, &str, &str); 5] = [
    (
        names::SIZE_PREFIX,
        "localpool.dev/size.TEMPLATE",
        "a StatefulSet, with the name of a claim template",
    ),
    (names::UNSTICK_RESIZE, names::UNSTICK_RESIZE, "another driver's claim or class"),
    (names::AUTO_GROW, names::AUTO_GROW, "a claim or a StatefulSet"),
    (names::RELEASE_AFTER, names::RELEASE_AFTER, "a claim, a StatefulSet or a class"),
    ("localpool.dev/volumeType", names::VOLUME_TYPE, "a claim"),
];

const ON_CLAIMS: [&str; 17] = [
    names::AUTO_GROW,
    names::RELEASE_AFTER,
    names::GROWN_TO,
    names::RELEASED_AT,
    names::UNSTICK_RESIZE,
    names::REASON,
    names::MESSAGE,
    names::FACTS,
    names::HANDED_BACK,
    names::REPLACED,
    names::NOT_REPLACED,
    names::RELEASED_SOURCE,
    names::SOURCE_VOLUME,
    names::RESTART,
    names::RAISED_TO,
    names::MOVED_AT,
    names::NUDGE,
];

/// A warning for each of an object's annotation keys that localpool ignores.
pub fn ignored(kind: Kind, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Cause> {
    let ours = keys.into_iter().filter(|key| is_our_key(key.as_ref()));
    ours.filter(|key| !is_read(kind, key.as_ref())).map(|key| warning(key.as_ref())).collect()
}

/// A warning for each annotation with which local-path-provisioner would set an owner or a mode.
pub fn owner_patterns(class: &Class) -> Vec<Cause> {
    let is_set = |key: &&str| class.annotations().get(*key).is_some_and(|it| !it.is_empty());
    let warn = |key| {
        let message = format!(
            "the annotation {key} of class {} has no effect; set uid, gid and mode in its pool's \
             directory field, and remove the annotation",
            class.meta.name()
        );
        Cause::new(Reason::InvalidAnnotation, message)
    };
    names::OWNER_PATTERNS
        .into_iter()
        .filter(|key| class.is_ours() && is_set(key))
        .map(warn)
        .collect()
}

fn is_read(kind: Kind, key: &str) -> bool {
    match kind {
        // A slip in the name of the type's key is refused with a message of its own.
        Kind::Claim => ON_CLAIMS.contains(&key) || resembles_type_key(key),
        Kind::Class => {
            [names::UNSTICK_RESIZE, names::RELEASE_AFTER, names::MOUNT_OPTIONS_FROM_POOL]
                .contains(&key)
                || resembles_type_key(key)
        }
        Kind::StatefulSet => key.starts_with(names::SIZE_PREFIX) || is_claim_setting(key),
        _ => false,
    }
}

fn warning(key: &str) -> Cause {
    let distance = |known: &str| {
        // What follows the size's prefix is the user's own text.
        let end = if known == names::SIZE_PREFIX { known.len() } else { key.len() };
        strsim::damerau_levenshtein(&key[..key.floor_char_boundary(end)], known)
    };
    let nearest = FOR_USERS.iter().min_by_key(|(known, ..)| distance(known));
    let (_, written, place) = nearest.unwrap_or(&FOR_USERS[0]);
    let message = format!(
        "the annotation {key} has no effect here; the nearest known one is {written}, which goes \
         on {place}"
    );
    Cause::new(Reason::InvalidAnnotation, message)
}
