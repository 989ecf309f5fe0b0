//! Carries out one effect.

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams, Preconditions, Request};
use localpool_plan::{
    effect::{Effect, Part, saved::Replacement, transition},
    model::{Key, Kind, Target},
};
use serde_json::{Value, json};

use crate::{
    client::{Client, Head, requests},
    error::ApiError,
    resource::resource_of,
};

/// What an effect has led to.
#[derive(Debug, Default)]
pub struct Applied {
    /// The resourceVersion of what it wrote, where the API server tells. It is `"0"` for a write
    /// that turned out not to be needed.
    pub version: Option<String>,
    /// What an [`Effect::Save`] has stored.
    pub saved: Option<Value>,
}

impl From<Head> for Applied {
    fn from(head: Head) -> Self {
        Self { version: head.metadata.resource_version, saved: None }
    }
}

impl Client {
    pub async fn execute(&self, effect: &Effect) -> Result<Applied, ApiError> {
        let nothing_written = |()| Applied::default();
        match effect {
            Effect::Confirm(check) => self.confirm(check).await.map(nothing_written),
            Effect::DryRun(original, replacement) => {
                let old = self.original(original, replacement).await?;
                self.dry_run(original.kind, &replacement.build(&old), &old)
                    .await
                    .map(nothing_written)
            }
            Effect::DryRunNew(kind, object) => {
                self.dry_run(*kind, object, object).await.map(nothing_written)
            }
            Effect::DryRunGrowth(claim, size, storage) => {
                self.dry_run_growth(claim, *size, storage).await.map(nothing_written)
            }
            Effect::Event(event) => self.write_event(event).await.map(nothing_written),
            Effect::Create(kind, object) => self.create(*kind, object).await,
            Effect::CreateNamespace(name) => self.create_namespace(name).await.map(nothing_written),
            Effect::Recreate(kind, object) => self.recreate(*kind, object).await,
            Effect::Save { source, replacement, store } => {
                let new = replacement.build(&self.original(source, replacement).await?);
                let patch = transition::save_patch(
                    replacement,
                    source.uid.as_deref().unwrap_or_default(),
                    &new,
                );
                Ok(Applied { saved: Some(new), ..self.merge(store, Part::Object, patch).await? })
            }
            Effect::SetRequest(target, size) => {
                self.merge(target, Part::Object, Effect::request_patch(*size)).await
            }
            Effect::Merge(target, part, patch) => self.merge(target, *part, patch.clone()).await,
            Effect::Patch(target, part, operations) => {
                self.json_patch(target, *part, operations).await
            }
            Effect::Delete(target) => self.delete(target, delete_options(target)).await,
            Effect::ForceDelete(target) => {
                self.delete(target, delete_options(target).grace_period(0)).await
            }
            Effect::Evict(target) => {
                let options = EvictParams {
                    delete_options: Some(delete_options(target)),
                    ..Default::default()
                };
                self.send::<Head>(requests_of(target).evict(&target.key.name, &options))
                    .await
                    .map(Into::into)
            }
        }
    }

    /// Reads the object that a replacement is made of.
    async fn original(
        &self,
        target: &Target,
        replacement: &Replacement,
    ) -> Result<Value, ApiError> {
        let live: Option<Value> = self.get(target.kind, &target.key).await?;
        let live = live.filter(|live| {
            let metadata = &live["metadata"];
            target.is_met_by(metadata["uid"].as_str(), metadata["resourceVersion"].as_str())
                && (metadata["deletionTimestamp"].is_null() || replacement.allows_terminating())
        });
        live.ok_or_else(|| ApiError::NotFound(format!("{} is gone, or has changed", target.key)))
    }

    async fn create(&self, kind: Kind, object: &Value) -> Result<Applied, ApiError> {
        let key = Key::of_json(object);
        tracing::info!(?kind, object = %key, "creating");
        let create = requests(&resource_of(kind), &key.namespace)
            .create(&Default::default(), object.to_string().into());
        self.send::<Head>(create).await.map(Into::into)
    }

    async fn recreate(&self, kind: Kind, object: &Value) -> Result<Applied, ApiError> {
        let not_needed = Ok(Applied { version: Some("0".into()), saved: None });
        let namesake = Target::named(kind, Key::of_json(object));
        match self.create(kind, object).await {
            Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => not_needed,
            Err(ApiError::Refused(why)) if why.contains("because it is being terminated") => {
                not_needed
            }
            // Admission comes before the name is checked, and a namesake may have filled the quota.
            Err(ApiError::Refused(_)) if self.find(&namesake).await?.is_some() => not_needed,
            other => other,
        }
    }

    async fn create_namespace(&self, name: &str) -> Result<(), ApiError> {
        let body = json!({ "metadata": { "name": name } }).to_string();
        let create = Self::requests_for::<Namespace>("").create(&Default::default(), body.into());
        match self.send::<Head>(create).await {
            Ok(_) | Err(ApiError::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn delete(&self, target: &Target, options: DeleteParams) -> Result<Applied, ApiError> {
        tracing::info!(kind = ?target.kind, object = %target.key, "deleting");
        self.send::<Head>(requests_of(target).delete(&target.key.name, &options))
            .await
            .map(Into::into)
    }

    async fn merge(
        &self,
        target: &Target,
        part: Part,
        mut patch: Value,
    ) -> Result<Applied, ApiError> {
        for (field, value) in preconditions(target) {
            patch["metadata"][field] = json!(value);
        }
        self.patch(target, part, &Patch::Merge(patch)).await
    }

    async fn json_patch(
        &self,
        target: &Target,
        part: Part,
        operations: &[Value],
    ) -> Result<Applied, ApiError> {
        // Writing the expected UID and version makes the API server answer a change with a conflict.
        let expectations = preconditions(target).map(|(field, value)| {
            json!({ "op": "replace", "path": format!("/metadata/{field}"), "value": value })
        });
        // Field managers are half of a PoolVolume, and most of what it costs the API server to list
        // one. Nobody applies a PoolVolume, so this ends their tracking for good.
        let no_managers = (target.kind == Kind::PoolVolume && part == Part::Object)
            .then(|| json!({ "op": "add", "path": "/metadata/managedFields", "value": [{}] }));
        let all = expectations.chain(no_managers).chain(operations.iter().cloned()).collect();
        let all =
            serde_json::from_value(all).map_err(|error| ApiError::Refused(error.to_string()))?;
        match self.patch(target, part, &Patch::Json(all)).await {
            // The operations are applied before the version is compared, and may not suit another.
            Err(ApiError::Refused(why)) if self.find(target).await?.is_none() => {
                Err(ApiError::Conflict(why))
            }
            other => other,
        }
    }

    async fn patch(
        &self,
        target: &Target,
        part: Part,
        patch: &Patch<Value>,
    ) -> Result<Applied, ApiError> {
        let (requests, name, options) =
            (requests_of(target), &target.key.name, PatchParams::default());
        let request = match part {
            Part::Object => requests.patch(name, &options, patch),
            Part::Status => requests.patch_subresource("status", name, &options, patch),
        };
        self.send::<Head>(request).await.map(Into::into)
    }
}

fn requests_of(target: &Target) -> Request {
    requests(&resource_of(target.kind), &target.key.namespace)
}

/// The target's UID and resourceVersion, by their field names.
fn preconditions(target: &Target) -> impl Iterator<Item = (&'static str, &String)> {
    let fields = [("uid", &target.uid), ("resourceVersion", &target.version)];
    fields.into_iter().filter_map(|(field, value)| Some((field, value.as_ref()?)))
}

fn delete_options(target: &Target) -> DeleteParams {
    let (uid, resource_version) = (target.uid.clone(), target.version.clone());
    DeleteParams::default().preconditions(Preconditions { uid, resource_version })
}
