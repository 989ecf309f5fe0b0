//! Which annotations the views keep.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use localpool_api::names;

const PREFIX: &str = "localpool.dev/";
/// A PoolNode lists hundreds of records, and has to stay far below etcd's limit.
const RECORDED_BYTES: usize = 2048;
const RECORDED_BYTES_EACH: usize = 1024;

pub(crate) fn is_our_key(key: &str) -> bool {
    key.starts_with(PREFIX)
}

/// The object's annotation keys in localpool's domain, known or not.
pub(super) fn our_keys(metadata: &ObjectMeta) -> Box<[Box<str>]> {
    let keys = metadata.annotations.iter().flat_map(BTreeMap::keys);
    keys.filter(|key| is_our_key(key)).map(|key| key.as_str().into()).collect()
}

/// The annotations of a claim that a restored one should have again, as far as there is room.
/// Short ones go first: those are the ones by which Helm and others know their objects.
pub(super) fn worth_recording<'a>(
    annotations: impl Iterator<Item = (&'a str, &'a str)>,
) -> BTreeMap<String, String> {
    let length = |(key, value): &(&str, &str)| key.len() + value.len();
    let mut wanted: Vec<_> = annotations
        .filter(|it| length(it) <= RECORDED_BYTES_EACH && is_set_by_users(it.0))
        .collect();
    wanted.sort_by_key(length);
    let mut total = 0;
    let fitting = wanted.into_iter().take_while(|it| {
        total += length(it);
        total <= RECORDED_BYTES
    });
    fitting.map(|(key, value)| (key.into(), value.into())).collect()
}

/// Whether it is one of our settings that users put on a claim, or on a StatefulSet for all its claims.
pub(crate) fn is_claim_setting(key: &str) -> bool {
    [names::AUTO_GROW, names::RELEASE_AFTER].contains(&key)
}

fn is_set_by_users(key: &str) -> bool {
    is_claim_setting(key) || !(is_our_key(key) || is_of_kubernetes(key))
}

/// These describe one binding or one `kubectl apply`.
fn is_of_kubernetes(key: &str) -> bool {
    let domain = key.split_once('/').and_then(|(domain, _)| domain.strip_suffix(".kubernetes.io"));
    matches!(domain, Some("pv" | "volume" | "volume.beta" | "volume.alpha" | "kubectl"))
}
