//! Watches, so that times are taken when a change arrives and not at the next poll.

use std::{
    sync::mpsc::{Receiver, channel},
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, StreamExt};
use tokio::task::JoinHandle;

use crate::harness::*;

/// Calls back with each object that is added or changed, until it is dropped.
pub struct Watch(JoinHandle<()>);

impl Watch {
    pub fn new(collection: Collection, mut on_change: impl FnMut(Value) + Send + 'static) -> Self {
        let client = &*CLIENT;
        Self(RUNTIME.spawn(async move {
            let mut version = String::new();
            loop {
                let url = format!("{}?watch=1&resourceVersion={version}", collection.0);
                let stream = client.request_stream(request("GET", &url, JSON, &Value::Null)).await;
                let mut lines = std::pin::pin!(stream.unwrap().lines());
                while let Some(Ok(line)) = lines.next().await {
                    let mut event: Value = serde_json::from_str(&line).unwrap();
                    version = text(&event["object"]["metadata"]["resourceVersion"]).into();
                    if matches!(text(&event["type"]), "ADDED" | "MODIFIED") {
                        on_change(event["object"].take());
                    }
                }
            }
        }))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Stopwatch {
    changes: Receiver<(Instant, Value)>,
    _watch: Watch,
}

impl Stopwatch {
    pub fn on(collection: Collection) -> Self {
        let (sender, changes) = channel();
        let watch =
            Watch::new(collection, move |object| drop(sender.send((Instant::now(), object))));
        Self { changes, _watch: watch }
    }

    /// From the start of `act` to the first change for which `is_done` holds.
    pub fn time(&self, act: impl FnOnce(), is_done: impl FnMut(&Value) -> bool) -> Duration {
        self.changes_until(act, is_done).last().unwrap().0
    }

    /// Every change up to that one, each with its time from the start of `act`.
    pub fn changes_until(
        &self,
        act: impl FnOnce(),
        mut is_done: impl FnMut(&Value) -> bool,
    ) -> Vec<(Duration, Value)> {
        let (begun, mut changes) = (Instant::now(), Vec::new());
        act();
        loop {
            let (time, object) = self.changes.recv_timeout(TIMEOUT * 5).expect("nothing happens");
            let is_last = is_done(&object);
            changes.push((time - begun, object));
            if is_last {
                return changes;
            }
        }
    }
}

/// Sends a request in the background.
pub fn send(method: &'static str, url: String, body: Value) -> JoinHandle<kube::Result<String>> {
    let kind = if method == "PATCH" { "application/merge-patch+json" } else { JSON };
    let request = request(method, &url, kind, &body);
    RUNTIME.spawn(CLIENT.request_text(request))
}
