//! One watch, as a series of changes that keeps a cache equal to the API server.

use std::{collections::BTreeSet, fmt::Debug, time::Duration};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use localpool_client::Decoded;
use localpool_plan::model::Key;
use serde::de::DeserializeOwned;

/// The pause after a failed watch doubles up to this. kube's own backoff starts afresh at every
/// attempt to list, so it would not grow while the API server refuses lists.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub enum Change<K> {
    Put(K),
    Removed(Key),
    /// One such object must not stall the rest.
    Undecodable(Box<ObjectMeta>, String),
    /// A list is complete. Whatever it lacks was deleted while nobody watched.
    Listed(BTreeSet<Key>),
    /// The cluster has no such kind, or localpool may not list it. Only an optional kind says so.
    Absent,
}

/// Calls `on_change` for ever, each time with the resourceVersion that the cache then reflects.
pub async fn watch<K, V>(
    api: Api<Decoded<K, V>>,
    config: watcher::Config,
    is_optional: bool,
    mut on_change: impl FnMut(Change<V>, u64),
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Into<V> + 'static,
    V: Clone + Debug + Send + 'static,
{
    let start = || Box::pin(watcher::watcher(api.clone(), config.clone()));
    let mut events = start();
    let (mut listed, mut listed_version, mut pause) = (BTreeSet::new(), 0, Duration::ZERO);
    let version = |object: &Decoded<K, V>| parse_version(object.meta().resource_version.as_deref());
    let put = |object: Decoded<K, V>| match object.view {
        Ok(view) => Change::Put(view),
        Err(error) => Change::Undecodable(Box::new(object.metadata), error),
    };
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                (listed, listed_version) = (BTreeSet::new(), 0);
                continue;
            }
            Ok(Event::InitApply(object)) => {
                listed.insert(Key::of(object.meta()));
                listed_version = listed_version.max(version(&object));
                on_change(put(object), 0);
            }
            Ok(Event::InitDone) => {
                on_change(Change::Listed(std::mem::take(&mut listed)), listed_version)
            }
            Ok(Event::Apply(object)) => {
                let version = version(&object);
                on_change(put(object), version);
            }
            Ok(Event::Delete(object)) => {
                on_change(Change::Removed(Key::of(object.meta())), version(&object))
            }
            Err(error) if is_optional && is_absent(&error) => {
                on_change(Change::Absent, 0);
                tokio::time::sleep(LONGEST_PAUSE).await;
                // A new CRD has none of the old one's versions.
                events = start();
            }
            Err(error) => {
                pause = (pause * 2).clamp(Duration::from_millis(250), LONGEST_PAUSE);
                tracing::warn!(kind = %K::kind(&()), %error, "the watch failed, and is started again");
                tokio::time::sleep(pause).await;
                continue;
            }
        }
        pause = Duration::ZERO;
    }
}

fn is_absent(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchError(status) => matches!(status.code, 403 | 404),
        _ => false,
    }
}

/// Versions of one kind compare as numbers. They are used for pacing only, never for safety.
pub fn parse_version(version: Option<&str>) -> u64 {
    version.and_then(|version| version.parse().ok()).unwrap_or(0)
}
