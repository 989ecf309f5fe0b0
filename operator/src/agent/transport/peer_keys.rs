//! Reads the keys of other agents from the API server, at a pace that no peer can raise.

use std::{collections::BTreeMap, time::Duration};

use localpool_api::NodeName;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

/// The least time between two reads of one node's key.
pub(super) const BETWEEN_READS: Duration = Duration::from_millis(100);

/// A node's key if it has published one, or why that cannot be told.
pub type KeyReading = Result<Option<String>, String>;

/// The latest reading for each node that a copy was to be sent to, and when it began.
#[derive(Default)]
pub(super) struct PeerKeys(Mutex<BTreeMap<NodeName, (Instant, KeyReading)>>);

impl PeerKeys {
    /// Gives a reading that began after this call. Callers that wait at the same time share one.
    pub async fn live(
        &self,
        node: &NodeName,
        read: impl Future<Output = KeyReading>,
    ) -> KeyReading {
        let asked = Instant::now();
        let mut readings = self.0.lock().await;
        match readings.get(node) {
            Some((began, reading)) if *began > asked => return reading.clone(),
            Some((began, _)) => sleep_until(*began + BETWEEN_READS).await,
            None => {}
        }
        let began = Instant::now();
        let reading = read.await;
        readings.insert(node.clone(), (began, reading.clone()));
        reading
    }
}
