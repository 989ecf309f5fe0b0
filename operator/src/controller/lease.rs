//! Leader election on a Lease.
//!
//! Only this process's own clock is trusted: a candidate waits until it has seen the lease unchanged
//! for its whole duration, and the leader stops writing well before that could have passed. If the
//! holder's pod is gone too, one missed renewal is enough: the planners are safe under two leaders.
//!
//! kube has no leader election, and the takeover after one missed renewal is particular to localpool.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{self as coordination, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::api::{Patch, Request};
use localpool_api::{
    VERSION,
    names::{self, LEASE},
};
use localpool_client::{ApiError, Client, Head};
use localpool_plan::model::{Key, Kind, Timestamp};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

const DURATION: Duration = Duration::from_secs(15);
/// How long after a renewal was sent the leader still writes.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_secs(1);

pub struct Lease {
    client: Client,
    namespace: String,
    identity: String,
    held_until: Mutex<Instant>,
    /// The lease's resourceVersion, and when it was first seen.
    observed: Mutex<(Option<String>, Instant)>,
}

impl Lease {
    pub fn new(client: Client, namespace: &str, identity: &str) -> Self {
        Self {
            client,
            namespace: namespace.into(),
            identity: identity.into(),
            held_until: Mutex::new(Instant::now()),
            observed: Mutex::new((None, Instant::now())),
        }
    }

    pub fn is_held(&self) -> bool {
        Instant::now() < *self.held_until.lock()
    }

    pub async fn acquire(&self) {
        while !self.try_to_hold().await {
            sleep(RETRY_EVERY).await;
        }
    }

    /// Renews the lease, and returns when it can no longer be trusted.
    pub async fn keep(&self) {
        loop {
            let held_until = *self.held_until.lock();
            let renewal = async {
                sleep(RENEW_EVERY).await;
                self.acquire().await;
            };
            tokio::select! {
                biased;
                () = sleep_until(held_until) => return,
                () = renewal => {}
            }
        }
    }

    /// Lets the next leader start at once.
    pub async fn release(&self) {
        if !self.is_held() {
            return;
        }
        *self.held_until.lock() = Instant::now();
        let patch = json!([
            { "op": "test", "path": "/spec/holderIdentity", "value": self.identity },
            { "op": "remove", "path": "/spec/holderIdentity" },
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(patch).unwrap_or_default());
        let request = self.requests().patch(LEASE, &Default::default(), &patch);
        if let Err(error) = self.client.send::<Head>(request).await {
            tracing::warn!(%error, "cannot release the lease");
        }
    }

    async fn try_to_hold(&self) -> bool {
        let sent = Instant::now();
        match self.write_if_free().await {
            Ok(true) => *self.held_until.lock() = sent + TRUSTED_FOR,
            Ok(false) | Err(ApiError::Conflict(_)) => return false,
            Err(error) => {
                tracing::warn!(%error, "cannot take or renew the lease");
                return false;
            }
        }
        true
    }

    async fn write_if_free(&self) -> Result<bool, ApiError> {
        let mut lease =
            match self.client.send(self.requests().get(LEASE, &Default::default())).await {
                Err(ApiError::NotFound(_)) => coordination::Lease::default(),
                other => other?,
            };
        let before = lease.spec.take().unwrap_or_default();
        let holder = before.holder_identity.filter(|holder| !holder.is_empty());
        let ours = holder.as_ref() == Some(&self.identity);
        if let Some(holder) = holder.filter(|_| !ours) {
            *self.held_until.lock() = Instant::now();
            if !self.is_abandoned(&holder, &lease.metadata.resource_version).await? {
                return Ok(false);
            }
        }
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(LEASE.into());
        let annotations = lease.metadata.annotations.get_or_insert_default();
        annotations.insert(names::VERSION.into(), VERSION.into());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: DURATION.as_secs().try_into().ok(),
            acquire_time: if ours { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                before.lease_transitions.unwrap_or(0).saturating_add(i32::from(!ours)),
            ),
            ..LeaseSpec::default()
        });
        let (options, body) = (Default::default(), json!(lease).to_string().into());
        let request = match lease.metadata.resource_version {
            Some(_) => self.requests().replace(LEASE, &options, body),
            None => self.requests().create(&options, body),
        };
        self.client.send::<Head>(request).await.map(|_| true)
    }

    fn requests(&self) -> Request {
        Client::requests_for::<coordination::Lease>(&self.namespace)
    }

    async fn is_abandoned(&self, holder: &str, version: &Option<String>) -> Result<bool, ApiError> {
        let (silence, pod) = (self.unchanged_for(version), Key::new(&self.namespace, holder));
        Ok(silence >= DURATION
            || (silence > RENEW_EVERY + RETRY_EVERY
                && self.client.get::<Head>(Kind::Pod, &pod).await?.is_none()))
    }

    fn unchanged_for(&self, version: &Option<String>) -> Duration {
        let mut observed = self.observed.lock();
        if observed.0 != *version {
            *observed = (version.clone(), Instant::now());
        }
        observed.1.elapsed()
    }
}
