//! Carries out effects for as long as this replica holds the lease, and counts them.

use std::sync::Arc;

use localpool_client::{ApiError, Applied, Client};
use localpool_plan::effect::Effect;

use super::lease::Lease;
use crate::metrics;

pub struct Leader {
    pub client: Client,
    pub lease: Arc<Lease>,
}

impl Leader {
    pub async fn execute(&self, effect: &Effect) -> Result<Applied, ApiError> {
        if !self.lease.is_held() {
            return Err(ApiError::Unavailable("the lease has run out".into()));
        }
        let outcome = self.client.execute(effect).await;
        match (effect, &outcome) {
            (Effect::Evict(_), Ok(_)) => metrics::count_eviction(),
            (Effect::Event(event), Ok(_)) => metrics::count_event(event.cause.reason),
            // A namespace that is going takes no events, and that must hold up nothing.
            (Effect::Event(_), Err(error @ (ApiError::Refused(_) | ApiError::NotFound(_)))) => {
                tracing::warn!(%error, "an event was refused");
                return Ok(Applied::default());
            }
            _ => {}
        }
        outcome
    }
}
