//! Carries out one effect. It makes no choices.

use std::sync::Arc;

use http::Method;
use k8s_openapi::{
    List,
    api::core::v1::{Pod, ResourceQuota},
};
use localpool_plan::{
    Check, Effect, Kind, Part, Target, admission, saved,
    view::{self, Key, claims_of},
};
use serde_json::{Value, json};

use super::{events, lease::Lease};
use crate::{
    client::{ApiError, Client, Head, collection_path, kind_path, object_path, preconditions},
    metrics,
    watch::parse_version,
};

pub struct Executor {
    pub client: Client,
    pub lease: Arc<Lease>,
}

/// The watched kind that the effect changes.
pub fn written_kind(effect: &Effect) -> Option<Kind> {
    match effect {
        Effect::Confirm(_) | Effect::DryRun(_) | Effect::Announce(_) => None,
        Effect::Create(kind, _) | Effect::Recreate(kind, _) => Some(*kind),
        Effect::Merge(target, ..)
        | Effect::Raise(target, _)
        | Effect::SetSpec(target, _)
        | Effect::SetStatus(target, _)
        | Effect::Save { volume: target, .. }
        | Effect::Delete(target)
        | Effect::Evict(target) => Some(target.kind),
    }
}

fn key_of(object: &Value) -> Key {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    Key::new(text("namespace"), text("name"))
}

impl Executor {
    /// Returns the resourceVersion of what it wrote, where the API server tells.
    pub async fn execute(&self, effect: &Effect) -> Result<Option<u64>, ApiError> {
        if !self.lease.is_held() {
            return Err(ApiError::Unavailable("the lease has run out".into()));
        }
        let head = match effect {
            Effect::Confirm(check) => return self.confirm(check).await.map(|()| None),
            Effect::DryRun(target) => return self.dry_run(target).await.map(|()| None),
            Effect::Announce(notice) => {
                return events::write(&self.client, notice).await.map(|()| None);
            }
            Effect::Create(kind, object) => self.create(*kind, object).await?,
            Effect::Recreate(kind, object) => match self.create(*kind, object).await {
                Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => return Ok(Some(0)),
                Err(ApiError::Refused(why)) if why.contains("because it is being terminated") => {
                    return Ok(Some(0));
                }
                // Admission comes before the name is checked, and a namesake may have filled the quota.
                Err(ApiError::Refused(_))
                    if self.exists(&Target::named(*kind, key_of(object))).await? =>
                {
                    return Ok(Some(0));
                }
                other => other?,
            },
            Effect::Raise(target, size) => {
                let patch = json!({ "spec": { "resources": { "requests": { "storage": size } } } });
                self.merge(target, Part::Object, patch).await?
            }
            Effect::Merge(target, part, patch) => self.merge(target, *part, patch.clone()).await?,
            Effect::SetSpec(target, spec) => self.client.set(target, "spec", spec).await?,
            Effect::SetStatus(target, status) => self.client.set(target, "status", status).await?,
            Effect::Save { source, volume } => {
                let live = self.original(source).await?;
                self.merge(volume, Part::Object, saved::patch(source.kind, &live)).await?
            }
            Effect::Delete(target) => {
                tracing::info!(kind = ?target.kind, object = %target.key, "deleting");
                let options = json!({ "preconditions": preconditions(target) });
                self.client
                    .send(Method::DELETE, &object_path(target.kind, &target.key), Some(&options))
                    .await?
            }
            Effect::Evict(target) => {
                let eviction = json!({
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": { "name": target.key.name },
                    "deleteOptions": { "preconditions": preconditions(target) },
                });
                let path = object_path(target.kind, &target.key) + "/eviction";
                let head = self.client.send(Method::POST, &path, Some(&eviction)).await?;
                metrics::count_eviction();
                head
            }
        };
        Ok(head.metadata.resource_version.map(|version| parse_version(Some(&version))))
    }

    async fn create(&self, kind: Kind, object: &Value) -> Result<Head, ApiError> {
        let key = key_of(object);
        tracing::info!(?kind, object = %key, "creating");
        self.client.send(Method::POST, &kind_path(kind, &key.namespace), Some(object)).await
    }

    /// Reads an object that is to be copied. What somebody else is deleting must not be brought back.
    async fn original(&self, target: &Target) -> Result<Value, ApiError> {
        let live: Option<Value> = self.client.get(target.kind, &target.key).await?;
        let live = live.filter(|live| {
            let metadata = &live["metadata"];
            metadata["uid"].as_str() == target.uid.as_deref()
                && metadata["deletionTimestamp"].is_null()
        });
        live.ok_or_else(|| ApiError::NotFound(format!("{} is gone", target.key)))
    }

    async fn dry_run(&self, target: &Target) -> Result<(), ApiError> {
        let (kind, namespace) = (target.kind, &target.key.namespace);
        let copy = saved::copy(kind, &self.original(target).await?);
        let Some(status) = self.client.dry_run(kind, namespace, &copy).await? else {
            return Ok(());
        };
        let mut quotas = Vec::new();
        if admission::is_over_quota(&status.message) {
            let path = collection_path("v1", "resourcequotas", namespace);
            quotas = self.client.send::<List<ResourceQuota>>(Method::GET, &path, None).await?.items;
        }
        admission::judge(kind, &copy, &status.reason, &status.message, &quotas)
            .map_err(|refusal| ApiError::Refused(refusal.to_string()))
    }

    async fn merge(&self, target: &Target, part: Part, mut patch: Value) -> Result<Head, ApiError> {
        for (field, value) in preconditions(target) {
            patch["metadata"][field] = value;
        }
        let subresource = if part == Part::Status { "/status" } else { "" };
        self.client
            .send(
                Method::PATCH,
                &(object_path(target.kind, &target.key) + subresource),
                Some(&patch),
            )
            .await
    }

    async fn confirm(&self, check: &Check) -> Result<(), ApiError> {
        let holds = match check {
            Check::Present(target) => self.exists(target).await?,
            Check::Absent(target) => !self.exists(target).await?,
            Check::NotTerminating(target) => {
                self.find(target).await?.is_some_and(|it| it.metadata.deletion_timestamp.is_none())
            }
            Check::PodWaiting(target) => {
                let live: Option<Pod> = self.client.get(Kind::Pod, &target.key).await?;
                live.map(view::Pod::from)
                    .is_some_and(|pod| pod.meta.target() == *target && pod.is_waiting())
            }
            Check::NoUnscheduledPod(claim) => {
                !self.is_named_by_a_pod(claim, "spec.nodeName%3D").await?
            }
            Check::NoScheduledPod(claim) => {
                !self.is_named_by_a_pod(claim, "spec.nodeName%21%3D").await?
            }
        };
        holds.then_some(()).ok_or_else(|| ApiError::Conflict(format!("{check:?} does not hold")))
    }

    async fn exists(&self, target: &Target) -> Result<bool, ApiError> {
        Ok(self.find(target).await?.is_some())
    }

    /// The object that meets the target's name and preconditions.
    async fn find(&self, target: &Target) -> Result<Option<Head>, ApiError> {
        let live: Option<Head> = self.client.get(target.kind, &target.key).await?;
        Ok(live.filter(|Head { metadata }| {
            (target.uid.is_none() || target.uid == metadata.uid)
                && (target.version.is_none() || target.version == metadata.resource_version)
        }))
    }

    async fn is_named_by_a_pod(&self, claim: &Key, fields: &str) -> Result<bool, ApiError> {
        let path = format!("{}?fieldSelector={fields}", kind_path(Kind::Pod, &claim.namespace));
        let pods: List<Pod> = self.client.send(Method::GET, &path, None).await?;
        // A pod that ended without a node, as a deleted one does for a moment, will never get one.
        let counts = |pod: &&Pod| {
            let ended = matches!(
                pod.status.as_ref().and_then(|s| s.phase.as_deref()),
                Some("Failed" | "Succeeded")
            );
            !ended || pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())
        };
        Ok(pods.items.iter().filter(counts).flat_map(claims_of).any(|(name, _)| name == claim.name))
    }
}
