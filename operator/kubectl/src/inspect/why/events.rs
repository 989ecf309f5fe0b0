//! The Warning events about an object.

use std::fmt;

use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use localpool_api::Span;
use localpool_plan::model::{Meta, Timestamp};

use crate::{cluster::Cluster, output::note};

pub struct Warning {
    pub reason: String,
    pub message: String,
    time: Timestamp,
}

impl Warning {
    pub fn age(&self) -> Span {
        let seconds = Timestamp::now().duration_since(self.time).as_secs();
        Span::seconds(seconds.max(1).try_into().unwrap_or_default())
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Its last warning, {} ago ({}): {}", self.age(), self.reason, self.message)
    }
}

/// The oldest first. The rest of an answer is worth having even if events cannot be read.
pub fn warnings(cluster: &Cluster, about: &Meta) -> Vec<Warning> {
    let selection =
        ListParams::default().fields(&format!("involvedObject.uid={},type=Warning", about.uid));
    let events =
        cluster.list_in::<Event>(&about.key.namespace, selection).unwrap_or_else(|error| {
            note(format!("warning: cannot read events: {error}"));
            Vec::new()
        });
    let warnings = events.into_iter().map(|event| Warning {
        time: event
            .last_timestamp
            .or(event.metadata.creation_timestamp)
            .map(|it| it.0)
            .unwrap_or_default(),
        reason: event.reason.unwrap_or_default(),
        message: event.message.unwrap_or_default(),
    });
    let mut warnings: Vec<_> = warnings.collect();
    warnings.sort_by_key(|warning| warning.time);
    warnings
}
