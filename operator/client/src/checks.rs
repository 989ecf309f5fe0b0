//! Asks the API server itself whether a check holds, and whether an object would be admitted.

use k8s_openapi::api::core::v1 as core;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use localpool_api::{Bytes, NodeName};
use localpool_plan::{
    effect::Check,
    model::{Key, Kind, Node, Pod, Target},
    rules::admission::{dry_run, growth::StorageUse, quota},
};
use serde_json::{Value, json};

use crate::{
    client::{Client, Head, requests},
    error::ApiError,
    resource::resource_of,
};

impl Client {
    pub(crate) async fn confirm(&self, check: &Check) -> Result<(), ApiError> {
        let holds = match check {
            Check::Present(target) => self.find(target).await?.is_some(),
            Check::Absent(target) => self.find(target).await?.is_none(),
            Check::NotTerminating(target) => {
                self.find(target).await?.is_some_and(|it| it.metadata.deletion_timestamp.is_none())
            }
            Check::PodWaiting(target) => {
                let live: Option<core::Pod> = self.get(Kind::Pod, &target.key).await?;
                live.map(Pod::from)
                    .is_some_and(|pod| pod.meta.target() == *target && pod.is_waiting())
            }
            Check::PodServing(target) => {
                let live: Option<core::Pod> = self.get(Kind::Pod, &target.key).await?;
                match live.map(Pod::from).filter(|pod| pod.meta.target() == *target) {
                    Some(ref pod @ Pod { node: Some(ref name), .. }) => {
                        self.live_node(name).await?.is_some_and(|node| node.serves(pod))
                    }
                    _ => false,
                }
            }
            Check::NodeLost(name) => {
                self.live_node(name).await?.is_none_or(|node| node.is_out_of_service())
            }
            Check::NoUnscheduledPod(claim) => {
                // A pod that ended without a node, as a deleted one does for a moment, will never get one.
                !self.is_named_by_a_pod(claim, "spec.nodeName=", |pod| !pod.finished).await?
            }
            Check::NoScheduledPod(claim) => {
                !self.is_named_by_a_pod(claim, "spec.nodeName!=", |_| true).await?
            }
            Check::NoOtherPod { claim, node, uids } => {
                let is_other = |pod: &Pod| !pod.finished && !uids.contains(&pod.meta.uid);
                !self.is_named_by_a_pod(claim, &format!("spec.nodeName={node}"), is_other).await?
            }
        };
        holds.then_some(()).ok_or_else(|| {
            ApiError::Conflict(format!(
                "the cluster changed before the write; this is no longer true: {check:?}"
            ))
        })
    }

    /// The object that meets the target's name and preconditions.
    pub(crate) async fn find(&self, target: &Target) -> Result<Option<Head>, ApiError> {
        let live: Option<Head> = self.get(target.kind, &target.key).await?;
        Ok(live.filter(|Head { metadata }| {
            target.is_met_by(metadata.uid.as_deref(), metadata.resource_version.as_deref())
        }))
    }

    async fn live_node(&self, name: &NodeName) -> Result<Option<Node>, ApiError> {
        Ok(self.get::<core::Node>(Kind::Node, &Key::global(name.as_str())).await?.map(Node::from))
    }

    async fn is_named_by_a_pod(
        &self,
        claim: &Key,
        fields: &str,
        counts: impl Fn(&Pod) -> bool,
    ) -> Result<bool, ApiError> {
        let mut is_named = false;
        let look_at = |pod: core::Pod| {
            let pod = Pod::from(pod);
            is_named |= counts(&pod) && pod.claims.contains(&claim.name);
        };
        self.for_each(&claim.namespace, ListParams::default().fields(fields), look_at).await?;
        Ok(is_named)
    }

    /// Asks whether the claim's request could be raised to `size`, and stores nothing.
    pub(crate) async fn dry_run_growth(
        &self,
        claim: &Target,
        size: Bytes,
        storage: &StorageUse,
    ) -> Result<(), ApiError> {
        let Key { namespace, name } = &claim.key;
        let patch = json!({
            "metadata": { "uid": claim.uid },
            "spec": { "resources": { "requests": { "storage": size } } },
        });
        let options = PatchParams::default().dry_run();
        let raise = requests(&resource_of(Kind::Claim), namespace).patch(
            name,
            &options,
            &Patch::Merge(patch),
        );
        self.send::<Head>(raise).await?;
        let mut quotas: Vec<core::ResourceQuota> = Vec::new();
        self.for_each(namespace, ListParams::default(), |it| quotas.push(it)).await?;
        storage.check(name, &quotas).map_err(ApiError::Refused)
    }

    /// Has the API server check a create and store nothing. It may meet the object that is to be
    /// replaced, so its objection has to be judged.
    pub(crate) async fn dry_run(
        &self,
        kind: Kind,
        object: &Value,
        original: &Value,
    ) -> Result<(), ApiError> {
        let namespace = Key::of_json(object).namespace;
        let options = PostParams { dry_run: true, ..PostParams::default() };
        let create =
            requests(&resource_of(kind), &namespace).create(&options, object.to_string().into());
        let status = match self.exchange::<Head>(create).await? {
            Ok(_) => return Ok(()),
            // A webhook can refuse with any code. These say only that the server is busy.
            Err(kube::Error::Api(status)) if !matches!(status.code, 429 | 503 | 504) => status,
            Err(error) => return Err(error.into()),
        };
        let mut quotas: Vec<core::ResourceQuota> = Vec::new();
        if quota::is_over_quota(&status.message) {
            self.for_each(&namespace, ListParams::default(), |it| quotas.push(it)).await?;
        }
        dry_run::judge(kind, original, &status.reason, &status.message, &quotas)
            .map_err(|refusal| ApiError::Refused(refusal.to_string()))
    }
}
