//! Prometheus metrics. Counts of what happened are kept; states are read afresh at each scrape, so
//! a deleted claim leaves no series behind.

use std::{
    fmt::Display,
    sync::{LazyLock, atomic::AtomicU64},
    time::Instant,
};

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use localpool_api::Reason;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Labels = Vec<(&'static str, String)>;

struct Activity {
    durations: Family<Labels, Histogram>,
    errors: Family<Labels, Counter>,
    events: Family<Labels, Counter>,
    pods_recreated: Counter,
    automatic_growths: Counter,
    automatic_releases: Counter,
    transferred: Family<[(&'static str, &'static str); 1], Counter>,
}

static ACTIVITY: LazyLock<Activity> = LazyLock::new(|| Activity {
    durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 3., 12))),
    errors: Family::default(),
    events: Family::default(),
    pods_recreated: Counter::default(),
    automatic_growths: Counter::default(),
    automatic_releases: Counter::default(),
    transferred: Family::default(),
});

pub fn count_operation(operation: &'static str, begun: Instant, failed: bool) {
    let labels = vec![("operation", operation.to_owned())];
    ACTIVITY.durations.get_or_create(&labels).observe(begun.elapsed().as_secs_f64());
    // The series exists from the first success, so that `rate` sees the first error.
    ACTIVITY.errors.get_or_create(&labels).inc_by(failed.into());
}

pub fn count_event(reason: Reason) {
    ACTIVITY.events.get_or_create(&vec![("reason", reason.to_string())]).inc();
    // These exist from the start, so that `increase` sees the first one too.
    ACTIVITY.automatic_growths.inc_by((reason == Reason::GrowingAutomatically).into());
    ACTIVITY.automatic_releases.inc_by((reason == Reason::ReleasedAutomatically).into());
}

pub fn count_eviction() {
    ACTIVITY.pods_recreated.inc();
}

#[derive(Clone, Copy)]
pub enum Direction {
    Sent,
    Received,
}

/// Counts bytes that have passed between this agent and another.
pub fn count_transfer(direction: Direction, bytes: usize) {
    let direction = match direction {
        Direction::Sent => "sent",
        Direction::Received => "received",
    };
    ACTIVITY.transferred.get_or_create(&[("direction", direction)]).inc_by(bytes as u64);
}

/// The answer to one scrape.
pub struct Page(Registry);

/// The series of one gauge.
pub struct Gauges(Family<Labels, Gauge<u64, AtomicU64>>);

impl Page {
    pub fn new(component: &str) -> Self {
        let mut page = Self(Registry::with_prefix("localpool"));
        let Activity { durations, errors, .. } = &*ACTIVITY;
        page.add("operation_duration_seconds", "How long operations took", durations);
        page.add("operation_errors", "Operations that failed", errors);
        let build = page.gauge("build_info", "The running release");
        build.add(&[("component", &component), ("version", &localpool_api::VERSION)], 1u64);
        page
    }

    pub fn with_events(mut self) -> Self {
        self.add("events", "Kubernetes events written", &ACTIVITY.events);
        self.add("pods_recreated", "Pods evicted to finish a resize", &ACTIVITY.pods_recreated);
        self.add(
            "automatic_growths",
            "Steps by which volumes have grown by themselves",
            &ACTIVITY.automatic_growths,
        );
        self.add(
            "automatic_releases",
            "Claims released because their node was lost",
            &ACTIVITY.automatic_releases,
        );
        self
    }

    pub fn with_transfers(mut self) -> Self {
        // The series exist from the start, so that `rate` sees the first bytes.
        [Direction::Sent, Direction::Received].into_iter().for_each(|way| count_transfer(way, 0));
        self.add("transfer_bytes", "Bytes exchanged with other agents", &ACTIVITY.transferred);
        self
    }

    pub fn gauge(&mut self, name: &str, help: &str) -> Gauges {
        let family = Family::default();
        self.add(name, help, &family);
        Gauges(family)
    }

    fn add(&mut self, name: &str, help: &str, metric: &(impl Metric + Clone)) {
        self.0.register(name, help, metric.clone());
    }
}

impl Gauges {
    pub fn add(&self, labels: &[(&'static str, &dyn Display)], value: impl Into<u64>) {
        let labels = labels.iter().map(|(name, value)| (*name, value.to_string())).collect();
        self.0.get_or_create(&labels).inc_by(value.into());
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        let mut body = String::new();
        match text::encode(&mut body, &self.0) {
            Ok(()) => ([(CONTENT_TYPE, FORMAT)], body).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_with_quotes_stays_one_label_value() {
        let (mut page, mut body) = (Page::new("agent"), String::new());
        page.gauge("room", "Room").add(&[("path", &"/a\"} 1\nb\\")], 7u64);
        text::encode(&mut body, &page.0).unwrap();
        assert!(body.contains(r#"localpool_room{path="/a\"} 1\nb\\"} 7"#), "{body}");
    }
}
